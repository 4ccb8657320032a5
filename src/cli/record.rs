//! `tfrepro record`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::{Context, Exit};
use crate::disk::{self, Readers};
use crate::error::bad_input;
use crate::record::{self, RecordOptions, Recording};
use crate::scenario::{Scenario, ScenarioFile};
use crate::text::count;

const EXAMPLES: &str = "\
Examples:
  tfrepro record bug.yaml -o recorded.yaml --allow-host '*.amazonaws.com' \\
      --pass-env AWS_ACCESS_KEY_ID --pass-env AWS_SECRET_ACCESS_KEY
  tfrepro record apply.yaml -o recorded.yaml --allow-write --allow-host ...
  tfrepro record bug.yaml -o recorded.yaml --extend --set hashicorp/aws=5.70.0 --allow-host ...";

/// Run one cell against real hosts, and write a scenario that replays them offline
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Record {
    /// A scenario file, a .tf file or a folder. Its reported cell is run, unless --set names another
    scenario: PathBuf,
    /// The scenario file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Overwrite it if it exists
    #[arg(long)]
    force: bool,
    /// It is an earlier recording of this scenario: add what it lacks
    #[arg(long, conflicts_with = "force")]
    extend: bool,
    #[command(flatten)]
    options: RecordOptions,
}

impl Record {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let (name, overwrite) = (self.output.display().to_string(), self.force || self.extend);
        disk::refuse_existing(&self.output, overwrite)?;
        let earlier = self
            .extend
            .then(|| Scenario::parse(&disk::read_text(&self.output)?, &name))
            .transpose()?;
        if earlier
            .as_ref()
            .is_some_and(|own| own.hosts.values().all(|host| host.recorded.is_empty()))
        {
            return Err(bad_input!("--extend: {name} is no recording"));
        }
        let (file, session) = (
            Arc::new(ScenarioFile::load(&self.scenario)?),
            context.session()?,
        );
        let (_, cell) = session.resolver.reported(&file).await?;
        context.tell(&format!(
            "Recording {} ({} profile)",
            cell.axes, session.profile
        ));
        let Recording {
            scenario,
            outcome,
            added,
            differences,
            notes,
        } = Box::pin(record::record(
            session,
            &file.scenario,
            &cell,
            earlier.as_ref(),
            &self.options,
        ))
        .await?;
        notes.iter().for_each(|note| context.tell(note));

        let yaml = scenario.to_yaml()?;
        if yaml.len() as u64 > disk::MAX_INPUT.as_u64() {
            return Err(bad_input!(
                "{name} would be larger than the limit of {}",
                disk::MAX_INPUT
            ));
        }
        Scenario::parse(&yaml, &name)?;
        let differences = differences
            .iter()
            .map(|line| format!("\n  {line}"))
            .join("");
        if self.extend && !differences.is_empty() {
            context.print(&format!(
                "{name} is unchanged, since its replay would differ from the real run:{differences}"
            ))?;
            return Ok(Exit::Differs);
        }
        let readers = if self.options.keep.is_empty() {
            Readers::Anyone
        } else {
            Readers::Owner
        };
        disk::create_for(readers, &self.output, yaml, overwrite)?;
        let wrote = format!("Wrote {name} with {}.", count(added, "new exchange"));
        if !differences.is_empty() {
            context.print(&format!(
                "{wrote} Its replay differs from the real run:{differences}"
            ))?;
            return Ok(Exit::Differs);
        }
        let shown = format!("{} {}", outcome.status, outcome.summary);
        context.print(&format!(
            "{wrote} Replayed offline, it has the same outcome:\n  {shown}\nRead it before you share it."
        ))?;
        Ok(Exit::Matched)
    }
}
