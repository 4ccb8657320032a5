//! `tfrepro run`.

use std::path::PathBuf;

use anyhow::Result;

use super::{Context, Exit};
use crate::report::Report;
use crate::suite::{self, RunResult, Shard, SnapshotMode};

const EXAMPLES: &str = "\
Examples:
  tfrepro run                                            everything in scenarios/
  tfrepro run bug.yaml --set 'image=[alpine, ubuntu]'
  tfrepro run bug.yaml --set hashicorp/random=./terraform-provider-random
  tfrepro run --shard 2/4 --format json > shard-2.json";

/// Run every cell of some scenarios, and check their rules and snapshots
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    /// Scenario files, .tf files or folders [default: scenarios/]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// Write these cells into the snapshots
    #[arg(long, conflicts_with_all = ["shard", "fast"])]
    update: bool,
    /// Run one part of the cells; `tfrepro report` merges the parts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Exit as `git bisect run` wants: 0 good, 1 bad, 125 skip
    #[arg(long, conflicts_with_all = ["shard", "update"])]
    pub git_bisect: bool,
}

impl Run {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let (files, session) = (context.scenarios(&self.scenarios)?, context.session()?);
        let mode = if self.update {
            SnapshotMode::Update
        } else {
            SnapshotMode::Compare
        };
        let mut result = suite::run(session, &files, self.shard, mode).await?;
        result.provenance.command = context.command_line()?;
        let verdict = self.git_bisect.then(|| verdict(&result));
        let exit = context.emit(&Report::Run(result))?;
        session.save_lock(&files)?;
        Ok(verdict.unwrap_or(exit))
    }
}

/// Bad is the symptom where there is a `match`, else a broken rule where there are rules, else any
/// failure. A cell that fails in another way than the symptom is skipped.
fn verdict(result: &RunResult) -> Exit {
    use crate::outcome::Symptom;
    let of_cells = result.by_scenario().flat_map(|(scenario, cells)| {
        cells
            .into_iter()
            .map(|cell| match &result.outcomes[&cell.outcome] {
                _ if cell.status == crate::scenario::Status::Unavailable => Exit::CouldNotRun,
                outcome if outcome.symptom == Some(Symptom::Unknown) => Exit::CouldNotRun,
                outcome if outcome.symptom == Some(Symptom::Absent) => Exit::Matched,
                outcome
                    if outcome.symptom.is_none()
                        && scenario.expects
                        && cell.mismatches.is_empty() =>
                {
                    Exit::Matched
                }
                outcome if outcome.is_fine() && cell.mismatches.is_empty() => Exit::Matched,
                _ => Exit::Differs,
            })
    });
    let all: Vec<Exit> = of_cells.collect();
    [Exit::Differs, Exit::CouldNotRun, Exit::Matched]
        .into_iter()
        .find(|exit| all.contains(exit))
        .unwrap_or(Exit::CouldNotRun)
}
