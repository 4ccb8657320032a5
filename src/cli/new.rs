//! `tfrepro new`.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::output::Output;
use super::{Context, Exit};
use crate::capture::{self, Request};
use crate::outcome::{Kind, Presence};
use crate::runner::Scheduler;
use crate::scenario::{Pattern, ScenarioFile, Status};
use crate::symptom::health;
use crate::text::regex;

const EXAMPLES: &str = "\
Examples:
  tfrepro new -o bug.yaml                                this folder, and `plan`
  tfrepro new infra -o bug.yaml -- tofu apply -var-file=test.tfvars
  tfrepro new -o bug.yaml --state aws_s3_bucket.logs     with one resource's state";

/// Capture a failing folder as one scenario, with its secrets replaced
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct New {
    #[command(flatten)]
    output: Output,
    /// Text of the failure, which becomes the scenario's symptom
    #[arg(long = "match", value_name = "REGEX")]
    symptom: Option<Pattern>,
    /// Run the scenario that was written, and say whether it fails
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    request: Request,
}

impl New {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        self.output.check()?;
        let mut draft = capture::capture(&self.request).await?;
        draft.scenario.symptom = self.symptom;
        self.output.deliver(draft, context)?;
        if self.check {
            check(&self.output.path, context).await
        } else {
            Ok(Exit::Matched)
        }
    }
}

/// Runs the reported cell of the scenario at `path`.
async fn check(path: &Path, context: &Context) -> Result<Exit> {
    let (session, file) = (context.session()?, Arc::new(ScenarioFile::load(path)?));
    let (cell, _) = session.resolver.matrix(&file).await?.reported_cell()?;
    let scheduler = Scheduler::new(session, file.scenario.clone());
    scheduler.observe(&cell, 1).await?;
    let (_, outcome) = scheduler.observations.result(&cell);
    let lacks_something = regex!(
        "No value for required variable|External Program Lookup Failed|Unable to find remote state|Error loading state"
    );
    let has_gap = outcome.facts.iter().any(|fact| {
        fact.kind == Kind::Error
            && (lacks_something.is_match(&fact.text)
                || fact.subject.contains("terraform_remote_state"))
    });
    let (verdict, exit) = match (outcome.symptom, health::what_happens(&outcome)) {
        _ if outcome.status == Status::Unavailable => {
            ("It could not be run.".to_owned(), Exit::CouldNotRun)
        }
        (Some(Presence::Present), _) => ("It fails as reported.".to_owned(), Exit::Matched),
        _ if has_gap => (
            "It stops for lack of something that was not captured; see the notes above.".to_owned(),
            Exit::Differs,
        ),
        (Some(_), _) => (
            "It does not show the reported text.".to_owned(),
            Exit::Differs,
        ),
        (None, None) => ("It does not fail.".to_owned(), Exit::Differs),
        (None, Some(what)) => (
            format!("It {what}. Compare that with what you saw:"),
            Exit::Matched,
        ),
    };
    context.print(&format!("{verdict}\n  {}", outcome.summary))?;
    Ok(exit)
}
