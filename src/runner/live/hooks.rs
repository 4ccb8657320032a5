//! Where a [`LiveRun`](super::LiveRun) steps into a plain run.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use tokio_util::task::AbortOnDropHandle;

use super::guard::{self, Decision};
use super::policy::Effect;
use super::{LiveResources, clean_up};
use crate::outcome::StepResult;
use crate::runner::cell::{CellWorker, StepHooks};
use crate::scenario::CommandLine;

/// Keeps the journal up to date with a worker's states while its steps run.
struct StateFollower {
    resources: Arc<LiveResources>,
    task: Option<AbortOnDropHandle<()>>,
}

impl StateFollower {
    fn start(&mut self, worker: &CellWorker) {
        if self.task.is_none() {
            let follow = self.resources.clone().follow(worker.lease.clone());
            self.task = Some(AbortOnDropHandle::new(tokio::spawn(follow)));
        }
    }

    /// Ends the task, and reads the states a last time.
    async fn stop(&mut self, worker: &CellWorker<'_>) {
        if let Some(task) = self.task.take() {
            task.abort();
            task.await.ok();
        }
        self.resources.catch_up(&worker.lease).await;
    }
}

/// The hooks of the scenario's own steps: each is guarded, and what they create is destroyed.
pub struct GuardHooks {
    resources: Arc<LiveResources>,
    follower: StateFollower,
    /// Whether the current step was replaced by a `plan`, because its own plan had failed.
    only_planning: bool,
}

impl GuardHooks {
    pub fn new(resources: Arc<LiveResources>) -> Self {
        Self {
            follower: StateFollower {
                resources: resources.clone(),
                task: None,
            },
            resources,
            only_planning: false,
        }
    }
}

#[async_trait(?Send)]
impl StepHooks for GuardHooks {
    async fn before_entering(&mut self, worker: &CellWorker<'_>, index: usize) {
        self.follower.start(worker);
        self.resources.enter(index, &worker.lease).await;
    }

    async fn before_running(&mut self, worker: &mut CellWorker<'_>) -> Result<Option<CommandLine>> {
        let decision = guard::decide(worker, &self.resources).await?;
        self.only_planning = matches!(decision, Decision::OnlyPlan(_));
        Ok(match decision {
            Decision::Run => None,
            Decision::RunWithoutLock(line) | Decision::OnlyPlan(line) => Some(line),
        })
    }

    fn after_running(&mut self, result: &StepResult) -> Result<()> {
        if result.worked() {
            // The plan failed by chance the first time, so the step has shown nothing.
            ensure!(!self.only_planning, guard::unchecked(&result.id));
            if result.command.reports_outputs() {
                self.resources.mark_step_as_working();
            }
        }
        Ok(())
    }

    async fn before_shell(&mut self, worker: &CellWorker<'_>) -> Result<()> {
        self.resources.catch_up(&worker.lease).await;
        self.resources.check_effect("a shell", Effect::Unchecked)
    }

    async fn before_closing(&mut self, worker: &mut CellWorker<'_>) {
        self.follower.stop(worker).await;
        clean_up::in_place(worker, &self.resources).await;
    }

    fn allows_reuse(&self) -> bool {
        false
    }
}

/// The hooks of a cell that only destroys what another left. It needs no guard, since its states
/// hold nothing else.
pub struct CleanUpHooks(StateFollower);

impl CleanUpHooks {
    pub fn new(resources: Arc<LiveResources>) -> Self {
        Self(StateFollower {
            resources,
            task: None,
        })
    }
}

#[async_trait(?Send)]
impl StepHooks for CleanUpHooks {
    async fn before_entering(&mut self, worker: &CellWorker<'_>, _index: usize) {
        self.0.start(worker);
    }

    async fn before_closing(&mut self, worker: &mut CellWorker<'_>) {
        self.0.stop(worker).await;
    }

    fn allows_reuse(&self) -> bool {
        false
    }
}
