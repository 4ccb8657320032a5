//! Destroys what a cell created: in its own worker if that works, else in new ones with other
//! versions, since the bug under study may be that this version cannot.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::location::{StateLocation, WORKSPACE};
use super::{LiveResources, Object, plan, versions};
use crate::axis::Axis;
use crate::engine::protocol::{Run, SCRATCH};
use crate::matrix::Cell;
use crate::runner::{CellRun, RunOverrides, Session};
use crate::text::count;

/// The time that each command has, whatever the scenario's own limit.
pub(super) const CLEAN_UP_TIMEOUT: Duration = Duration::from_mins(30);
const SIGKILL: i32 = 9;

impl CellRun<'_> {
    /// Destroys the cell's objects where they are. Ctrl-C does not stop it; a second one does.
    pub(in crate::runner) async fn clean_up(&mut self, account: &LiveResources) {
        self.network.pause_recording(true);
        account.catch_up(&self.lease).await;
        for (location, objects) in account.owned() {
            let _task = self.session.events.task(format!(
                "Destroying the {} that the cell created",
                count(objects.len(), "resource")
            ));
            if let Err(error) = self.destroy(account, &location, &objects).await {
                writeln!(self.log, "[clean-up: {error:#}]\n").ok();
            }
            account.catch_up(&self.lease).await;
        }
    }

    async fn destroy(
        &mut self,
        account: &LiveResources,
        location: &StateLocation,
        objects: &[Object],
    ) -> Result<()> {
        let file = format!("{SCRATCH}/clean-up");
        let targets = objects
            .iter()
            .map(|object| format!("-target={}", object.address))
            .unique();
        let plan = ["plan", "-destroy", "-no-color", &format!("-out={file}")].map(str::to_owned);
        let step = account.tracked().step;
        self.run_core(
            location,
            plan.into_iter()
                .chain(account.variables(&location.folder, step))
                .chain(targets),
        )
        .await?;
        // A target takes whatever depends on it along.
        let shown = self
            .run_core(location, ["show", "-json", &file].map(str::to_owned))
            .await?;
        let writes = plan::writes(&shown).context("cannot read the plan")?;
        ensure!(
            writes.iter().all(
                |write| matches!(write, plan::Write::Destroy(object) if objects.contains(object))
            ),
            "the plan would destroy more than the cell created"
        );
        let applied = self
            .run_core(location, ["apply", "-no-color", &file].map(str::to_owned))
            .await;
        applied.map(drop)
    }

    async fn run_core(
        &mut self,
        location: &StateLocation,
        words: impl IntoIterator<Item = String>,
    ) -> Result<Vec<u8>> {
        let words = words.into_iter().collect_vec();
        let mut run = self.command(self.core_argv([&location.folder[..], &words].concat()));
        run.env
            .push((WORKSPACE.to_owned(), location.workspace.clone()));
        writeln!(self.log, "$ {}", run.argv.join(" "))?;
        let process = self
            .lease
            .spawn(Run {
                max_output: run.max_output * 8,
                ..run
            })
            .await?;
        let Ok(finished) = tokio::time::timeout(CLEAN_UP_TIMEOUT, process.finish()).await else {
            self.lease.signal_all(SIGKILL).await?;
            anyhow::bail!("it timed out");
        };
        let finished = finished?;
        if words[0] != "show" {
            self.observe_stdout(&finished.stdout);
            self.log +=
                &String::from_utf8_lossy(&[&finished.stdout[..], &finished.stderr].concat());
        }
        ensure!(finished.exit.code == 0, "exit {}", finished.exit.code);
        Ok(finished.stdout)
    }
}

impl Session {
    /// Destroys what the cell's own worker could not. Says which versions did, if others had to.
    pub(in crate::runner) async fn clean_up_elsewhere(
        &self,
        account: &Arc<LiveResources>,
    ) -> Option<String> {
        if account.owned().is_empty() {
            return None;
        }
        let own = account.destroyer().axes;
        let of_steps = account
            .steps
            .iter()
            .rev()
            .map(|step| versions(step).collect_vec());
        let matrix = self
            .matrix(&account.cell.file)
            .await
            .and_then(|matrix| matrix.cells())
            .unwrap_or_default();
        let ends = [matrix.last(), matrix.first()]
            .into_iter()
            .flatten()
            .map(|cell| {
                let all = cell
                    .axes
                    .iter()
                    .filter(|(axis, _)| matches!(axis, Axis::Version(_)));
                all.map(|(axis, value)| (axis.clone(), value.clone()))
                    .collect_vec()
            });
        let others = of_steps.chain(ends).map(|versions| {
            versions
                .into_iter()
                .fold(own.clone(), |axes, (axis, value)| axes.with(&axis, value))
        });
        for axes in [own.clone()]
            .into_iter()
            .chain(others)
            .unique()
            .collect_vec()
        {
            let cell = Cell {
                axes,
                ..account.destroyer()
            };
            let destroy = async {
                let prepared = self.prepare(&cell).await?;
                let overrides = RunOverrides {
                    cleans: Some(account.clone()),
                    ..RunOverrides::default()
                };
                let mut bench = CellRun::open(self, &prepared, overrides).await?;
                let steps = bench.run_steps().await;
                bench.close(steps.unwrap_or_default()).await
            };
            Box::pin(destroy).await.ok();
            if account.owned().is_empty() {
                return (cell.axes != own).then(|| {
                    format!(
                        "Its own versions could not destroy what the cell created; {} did.",
                        cell.axes
                    )
                });
            }
        }
        None
    }
}
