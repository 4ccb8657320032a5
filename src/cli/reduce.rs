//! `tfrepro reduce`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::output::Output;
use super::{Context, Exit};
use crate::axis::{Axis, Selection, Selections};
use crate::capture::Draft;
use crate::error::bad_input;
use crate::reduce::{self, Request};
use crate::runner::parse_set;
use crate::scenario::{Pattern, Period, ScenarioFile};
use crate::text::count;

const EXAMPLES: &str = "\
Examples:
  tfrepro reduce bug.yaml -o small.yaml
  tfrepro reduce bug.yaml -o small.yaml --match 'forces replacement'
  tfrepro reduce slow.yaml -o small.yaml --against hashicorp/aws=5.60.0";

/// Remove all that the bug does not need: files, blocks, attributes, steps, variables, routes and state
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Reduce {
    /// A scenario file, a .tf file or a folder
    scenario: PathBuf,
    #[command(flatten)]
    output: Output,
    /// Keep only this symptom, in place of the scenario's `match`
    #[arg(long = "match", value_name = "REGEX")]
    symptom: Option<Pattern>,
    /// Keep the difference from the cell with this value, which does not have the bug
    #[arg(long, value_name = "AXIS=VALUE", value_parser = parse_set)]
    against: Vec<(Axis, Selection)>,
    /// Finish within this long, with what has been reached
    #[arg(long, value_name = "TIME", default_value = "15m")]
    time_limit: Period,
}

impl Reduce {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let started = std::time::Instant::now();
        self.output.check()?;
        let (file, session) = (ScenarioFile::load(&self.scenario)?, context.session()?);
        // It would run half-removed configurations by the hundred against a real account.
        if !session
            .options
            .grants
            .for_scenario(&file, &session.project)
            .allow_host
            .is_empty()
        {
            return Err(bad_input!(
                "`reduce` reaches no real host; `tfrepro record` the scenario, and reduce the recording"
            ));
        }
        let mut scenario = (*session
            .resolver
            .matrix(&Arc::new(file.clone()))
            .await?
            .file
            .scenario)
            .clone();
        if scenario != *file.scenario {
            context.tell(
                "Remote modules are reduced too, so the result holds what is left of their code.",
            );
        }
        scenario.symptom = self.symptom.or(scenario.symptom);
        let file = Arc::new(file.with(scenario.clone()));

        // Secrets go first, so that what is run and confirmed is what is written.
        let mut draft = Draft {
            scenario,
            notes: Vec::new(),
        };
        let (cell, _) = session.resolver.matrix(&file).await?.reported_cell()?;
        self.output.scrub(
            &mut draft,
            crate::runner::sensitive_attributes(session, &cell).await?,
            context,
        )?;
        if draft.scenario != *file.scenario
            && !reduce::ends_alike(session, &file, &draft.scenario).await?
        {
            return Err(bad_input!(
                "with made-up secrets the scenario ends in another way; --keep NAME keeps one, and --keep-secrets all"
            ));
        }
        let request = Request {
            against: Selections(self.against.into_iter().collect()),
            time_limit: self.time_limit.0.saturating_sub(started.elapsed()),
        };
        let reduced =
            reduce::reduce(session, &Arc::new(file.with(draft.scenario)), &request).await?;

        let [before, after] = [&*file.scenario, &reduced.scenario].map(reduce::lines);
        self.output.write(&Draft {
            scenario: reduced.scenario,
            notes: Vec::new(),
        })?;
        for note in &reduced.notes {
            context.tell(note);
        }
        let (path, runs) = (self.output.path.display(), count(reduced.runs, "run"));
        let size = format!("{} of {before}", count(after, "line"));
        context.print(&format!(
            "Wrote {path}: {size}, after {runs} ({} profile).\nIt shows {}",
            session.profile, reduced.kept
        ))?;
        Ok(Exit::Matched)
    }
}
