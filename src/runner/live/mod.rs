//! Cells that reach a real account. A [`LiveRun`] wraps a plain run: it holds each step to the
//! [`Policy`], keeps track of what the cell creates, and destroys that afterwards.

mod clean_up;
mod created;
mod destroyer;
mod guard;
mod hooks;
mod journal;
mod ledger;
mod location;
mod object;
mod plan;
mod policy;
mod resources;
mod state;

use std::sync::Arc;

use anyhow::Result;
pub use journal::{notices, remove_if_complete as remove_journal_if_complete};
pub use object::without_keys;
pub use policy::Policy;
use serde_json::Value;
pub use state::fingerprints;
use tokio_util::sync::CancellationToken;

use self::hooks::{CleanUpHooks, GuardHooks};
use self::resources::LiveResources;
use super::cell::{CellRun, PLAIN_ID, WorkerSettings};
use super::{Attempt, CellRunner, Prepared, Resolver, RunOverrides};
use crate::matrix::Cell;
use crate::message::{Finding, FindingKind};
use crate::outcome::StepResult;

/// One run of a cell that reaches a real host.
pub struct LiveRun<'a> {
    runner: &'a CellRunner,
    prepared: &'a Prepared,
    resources: Arc<LiveResources>,
}

impl<'a> LiveRun<'a> {
    pub fn new(runner: &'a CellRunner, prepared: &'a Prepared) -> Result<Self> {
        let resources = Arc::new(LiveResources::open(&runner.context, prepared)?);
        Ok(Self {
            runner,
            prepared,
            resources,
        })
    }

    /// Gives `visit` the guarded cell, and cleans up however that ends. With the attempt comes a
    /// notice of what is left in the account, if anything is.
    pub async fn run(
        self,
        overrides: &RunOverrides,
        visit: impl AsyncFnOnce(&mut CellRun) -> Result<Vec<StepResult>>,
    ) -> (Result<Attempt>, Option<String>) {
        let mut attempt = self.run_guarded(overrides, visit).await;
        let other_versions = Box::pin(self.clean_up_in_new_workers()).await;
        let leftover = self.resources.notice();
        if let Ok(attempt) = &mut attempt {
            let texts = other_versions.into_iter().chain(leftover.clone());
            attempt
                .findings
                .extend(texts.map(|text| Finding::new(FindingKind::CleanUp, text)));
            // With the same id in every result, names made from it do not set outcomes apart.
            for step in &mut attempt.steps {
                step.visit_text_mut(&mut |value| replace_id(value, &self.resources.id));
            }
        }
        (attempt, leftover)
    }

    async fn run_guarded(
        &self,
        overrides: &RunOverrides,
        visit: impl AsyncFnOnce(&mut CellRun) -> Result<Vec<StepResult>>,
    ) -> Result<Attempt> {
        if let Some(recorder) = &overrides.recorder {
            recorder.set_id(&self.resources.id);
        }
        let resources = self.resources.clone();
        let observer = move |stdout: &[u8]| {
            // A step that gets as far as changing something has a configuration that works.
            if resources.observe_stdout(stdout) {
                resources.mark_step_as_working();
            }
        };
        let settings = WorkerSettings {
            id: self.resources.id.clone(),
            stdout_observer: Some(Arc::new(observer)),
            ..WorkerSettings::new(&self.runner.context, overrides)
        };
        let hooks = Box::new(GuardHooks::new(self.resources.clone()));
        let mut run = CellRun::open(self.runner, self.prepared, settings, hooks).await?;
        match visit(&mut run).await {
            Ok(steps) => run.close(steps).await,
            Err(reason) => {
                let reason = run.redacted(reason);
                // Closing is what cleans up, so it happens after a failure too.
                let closed = run.close(Vec::new()).await.unwrap_or_default();
                Ok(Attempt {
                    unavailable: Some(format!("{reason:#}")),
                    ..closed
                })
            }
        }
    }

    /// Destroys what the cell's own worker could not. The bug under study may be that this version
    /// cannot, so others are tried too. If it took one of those, this says which.
    async fn clean_up_in_new_workers(&self) -> Option<String> {
        if self.resources.owned().is_empty() {
            return None;
        }
        let matrix = Resolver::new(self.runner.context.clone())
            .matrix(&self.prepared.cell.file)
            .await;
        let matrix_cells = matrix.and_then(|matrix| matrix.cells()).unwrap_or_default();
        for (index, axes) in destroyer::versions_to_try(&self.resources, &matrix_cells)
            .into_iter()
            .enumerate()
        {
            let cell = Cell {
                axes,
                ..destroyer::cell(&self.resources)
            };
            // Whether it worked shows in what is left.
            self.run_destroyer(&cell).await.ok();
            if self.resources.owned().is_empty() {
                let text = format!(
                    "Its own versions could not destroy what the cell created; {} did.",
                    cell.axes
                );
                return (index > 0).then_some(text);
            }
        }
        None
    }

    async fn run_destroyer(&self, cell: &Cell) -> Result<Attempt> {
        let prepared = self.runner.provisioner.prepare(cell).await?;
        let resources = self.resources.clone();
        let settings = WorkerSettings {
            id: self.resources.id.clone(),
            // One Ctrl-C does not stop a clean-up.
            interrupt: CancellationToken::new(),
            stdout_observer: Some(Arc::new(move |stdout| _ = resources.observe_stdout(stdout))),
            overrides: RunOverrides::default(),
        };
        let hooks = Box::new(CleanUpHooks::new(self.resources.clone()));
        let mut run = CellRun::open(self.runner, &prepared, settings, hooks).await?;
        let steps = run.run_steps().await;
        run.close(steps.unwrap_or_default()).await
    }
}

/// Puts [`PLAIN_ID`] wherever `id` is, in keys too.
fn replace_id(value: &mut Value, id: &str) {
    match value {
        Value::String(text) => *text = text.replace(id, PLAIN_ID),
        Value::Array(items) => {
            for item in items {
                replace_id(item, id);
            }
        }
        Value::Object(fields) => {
            for (key, mut item) in std::mem::take(fields) {
                replace_id(&mut item, id);
                fields.insert(key.replace(id, PLAIN_ID), item);
            }
        }
        _ => {}
    }
}
