//! `tfrepro run`.

use std::path::PathBuf;

use anyhow::Result;

use super::{Context, Exit};
use crate::outcome::Presence;
use crate::report::Report;
use crate::suite::{self, Shard, SnapshotMode};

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
        let mut verdict = None;
        if self.git_bisect {
            verdict = Some(
                match suite::git_bisect::presence(session, &files, &result).await? {
                    Presence::Absent => Exit::Matched,
                    Presence::Present => Exit::Differs,
                    Presence::Unknown => Exit::CouldNotRun,
                },
            );
        }
        let exit = context.emit(&Report::Run(result))?;
        session.save_lock(&files)?;
        Ok(verdict.unwrap_or(exit))
    }
}
