//! The points at which something outside a [`CellRun`](super::CellRun) can watch it or step in.

use anyhow::Result;
use async_trait::async_trait;

use super::CellWorker;
use crate::outcome::StepResult;
use crate::scenario::CommandLine;

/// Called around each step of a cell. A cell that reaches a real account is guarded through these.
#[async_trait(?Send)]
pub trait StepHooks {
    /// The worker is about to be laid out for the step at `index`.
    async fn before_entering(&mut self, _worker: &CellWorker<'_>, _index: usize) {}

    /// The current step is about to run. An error stops the cell, and a command runs in the step's place.
    async fn before_running(
        &mut self,
        _worker: &mut CellWorker<'_>,
    ) -> Result<Option<CommandLine>> {
        Ok(None)
    }

    /// The current step has run. An error stops the cell.
    fn after_running(&mut self, _result: &StepResult) -> Result<()> {
        Ok(())
    }

    /// A person is about to get a shell in the cell. An error refuses that.
    async fn before_shell(&mut self, _worker: &CellWorker<'_>) -> Result<()> {
        Ok(())
    }

    /// No more steps will run, however the cell ended, and the worker is still there.
    async fn before_closing(&mut self, _worker: &mut CellWorker<'_>) {}

    /// Whether the worker may serve another cell afterwards.
    fn allows_reuse(&self) -> bool {
        true
    }
}

/// The hooks of a cell that reaches no real host.
pub struct NoHooks;

impl StepHooks for NoHooks {}
