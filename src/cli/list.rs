//! `tfrepro list`.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::Serialize;

use super::{Context, Exit};
use crate::axis::{Axes, Profile};
use crate::error::bad_input;
use crate::format::StoredFormat;
use crate::report::Format;
use crate::scenario::ScenarioName;
use crate::suite::{self, Shard};
use crate::text::escape_control;

const EXAMPLES: &str = "\
Examples:
  tfrepro list bug.yaml --set 'terraform=>= 1.5'
  tfrepro list --shards 8 --format json | jq -c .shards      for a CI matrix";

/// Print the cells that `run` would run
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct List {
    /// Scenario files, .tf files or folders [default: scenarios/]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// Only the cells of this shard
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// In JSON, also name up to N shards, and no more than there are cells
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "shard", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    shards: u16,
}

#[derive(Serialize)]
struct Listing<'a> {
    format: u32,
    profile: Profile,
    shards: Vec<Shard>,
    cells: Vec<Listed<'a>>,
}

#[derive(Serialize)]
struct Listed<'a> {
    scenario: &'a ScenarioName,
    path: &'a Path,
    axes: &'a Axes,
}

impl List {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let (files, session) = (context.scenarios(&self.scenarios)?, context.session()?);
        let mut planned = suite::plan(session, &files).await?;
        if let Some(shard) = self.shard {
            shard.keep(&mut planned);
        }
        let all = planned.into_iter().map(|scenario| {
            scenario
                .cells
                .with_context(|| scenario.file.path.display().to_string())
        });
        let all = all.collect::<Result<Vec<_>>>()?;
        let cells = all.iter().flatten().map(|cell| Listed {
            scenario: &cell.file.name,
            path: &cell.file.path,
            axes: &cell.axes,
        });
        let cells: Vec<_> = cells.collect();
        context.progress.clear();
        let mut out = BufWriter::new(std::io::stdout().lock());
        match context.format {
            Format::Text => {
                let lines: String = cells
                    .iter()
                    .map(|cell| format!("{} {}\n", cell.scenario, cell.axes))
                    .collect();
                out.write_all(escape_control(&lines).as_bytes())?;
                context.tell(&format!(
                    "{} ({} profile)",
                    crate::text::count(cells.len(), "cell"),
                    session.profile
                ));
            }
            Format::Json => {
                let count = usize::from(self.shards).min(cells.len());
                let shards = self.shard.map_or_else(
                    || (1..=count).map(|index| Shard { index, count }).collect(),
                    |shard| vec![shard],
                );
                serde_json::to_writer(
                    &mut out,
                    &Listing {
                        format: StoredFormat::List.version(),
                        profile: session.profile,
                        shards,
                        cells,
                    },
                )?;
                writeln!(out)?;
            }
            _ => return Err(bad_input!("`list` prints text or json")),
        }
        out.flush()?;
        session.save_lock(&files)?;
        Ok(Exit::Matched)
    }
}
