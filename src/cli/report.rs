//! `tfrepro report`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{Context, Exit};
use crate::disk;
use crate::error::bad_input;
use crate::report::Report;
use crate::suite::{self, SnapshotMode, Snapshots};

const EXAMPLES: &str = "\
Examples:
  tfrepro report result.json --format html > result.html
  tfrepro report shard-*.json --format markdown";

/// Render a saved result again, or merge shards and check them as one run
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Render {
    /// What `--format json` printed
    #[arg(required = true, value_name = "RESULT.json")]
    results: Vec<PathBuf>,
    /// Write the merged cells into the snapshots
    #[arg(long)]
    update: bool,
}

impl Render {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut shards = Vec::new();
        for path in &self.results {
            let name = path.display().to_string();
            // A result grows with its run, so it is not held to the limit of other inputs.
            let bytes =
                std::fs::read(path).map_err(|error| bad_input!("cannot read {name}: {error}"))?;
            match Report::from_json(&disk::decode(&bytes, &name)?, &name)? {
                Report::Run(result) if result.shard.is_some() || self.results.len() > 1 => {
                    shards.push((name, result))
                }
                Report::Bisect(_) if self.results.len() > 1 => {
                    bail!("{name} is a bisect, not a shard")
                }
                _ if self.update => {
                    return Err(bad_input!(
                        "--update takes shards; for a whole run, pass it to `run`"
                    ));
                }
                whole => return context.emit(&whole),
            }
        }
        // A result can come from anyone, and its paths say where snapshots are written.
        let (project, here) = (&context.session()?.project, std::env::current_dir()?);
        let is_ours = |path: &Path| {
            project.contains(path)
                || path
                    .canonicalize()
                    .is_ok_and(|path| path.starts_with(&here))
        };
        let mut scenarios = shards.iter().flat_map(|(_, shard)| &shard.scenarios);
        if self.update
            && let Some(foreign) = scenarios.find(|scenario| !is_ours(&scenario.path))
        {
            return Err(bad_input!(
                "{} is not in this project, so its snapshot is not written",
                foreign.path.display()
            ));
        }
        let mode = if self.update {
            SnapshotMode::Update
        } else {
            SnapshotMode::Compare
        };
        context.emit(&Report::Run(suite::merge(
            shards,
            &Snapshots::new(project, mode),
        )?))
    }
}
