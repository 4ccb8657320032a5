//! Runs one cell once. A fault of the harness is retried or reported, and never becomes an outcome.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::cell::{CellRun, NoHooks, WorkerSettings};
use super::live::{self, LiveRun};
use super::logs::Logs;
use super::{
    Attempt, ExternalAccess, Interrupted, Prepared, Provisioner, RunOverrides, SessionContext,
};
use crate::axis::StepId;
use crate::matrix::Cell;
use crate::message::Finding;
use crate::outcome::StepResult;
use crate::scenario::Status;
use crate::store::ensure_intact;

/// The wait before each try. The last is long enough for a daemon to restart.
const WAITS: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_millis(200),
    Duration::from_secs(3),
];

/// Runs cells, and knows what they have left in real accounts.
pub struct CellRunner {
    pub(super) context: Arc<SessionContext>,
    pub(super) provisioner: Arc<Provisioner>,
    pub(super) logs: Logs,
    /// The cells that have yet to clean up a real account.
    live_cells: TaskTracker,
    /// A notice for each cell that has left something in a real account.
    leftovers: Mutex<Vec<String>>,
    /// How many runs have started, and how many have ended. They tell whether a run had company.
    started: AtomicU64,
    ended: AtomicU64,
}

impl CellRunner {
    pub(super) fn new(context: Arc<SessionContext>, provisioner: Arc<Provisioner>) -> Self {
        let live_cells = TaskTracker::new();
        // A tracker can be waited for only once it is closed. It still takes new cells.
        live_cells.close();
        let logs = Logs::new(&context.store, context.disk_allowance());
        Self {
            context,
            provisioner,
            logs,
            live_cells,
            leftovers: Mutex::default(),
            started: AtomicU64::new(0),
            ended: AtomicU64::new(0),
        }
    }

    /// Runs the steps of `cell` once. It fails only if there is no engine, or on [`Interrupted`].
    pub async fn attempt(&self, cell: &Cell, overrides: &RunOverrides) -> Result<Attempt> {
        self.provisioner.pool().await?;
        let access = ExternalAccess::of(cell, &self.context);
        if let Err(reason) = access.check() {
            return Ok(Attempt::unavailable(&reason));
        }
        let result = self
            .attempt_with_retries(cell, overrides, access.is_live())
            .await;
        if result.is_err() {
            // The error will drop the other cells, which may still be writing their state.
            self.drained().await;
        }
        result
    }

    /// Whether a search's tries of `cell` would take shortcuts, and so have to be confirmed.
    pub async fn has_shortcuts(&self, cell: &Cell) -> bool {
        let prepare = self.provisioner.prepare(cell);
        match self.context.interrupt.run_until_cancelled(prepare).await {
            Some(Ok(prepared)) => super::shortcuts::apply_to(&prepared, &self.context),
            Some(Err(_)) | None => false,
        }
    }

    /// Gives `visit` the open cell, to run what it likes in place of the steps, and closes the cell.
    pub async fn visit(
        &self,
        prepared: &Prepared,
        overrides: &RunOverrides,
        visit: impl AsyncFnOnce(&mut CellRun) -> Result<Vec<StepResult>>,
    ) -> Result<Attempt> {
        let access = ExternalAccess::of(&prepared.cell, &self.context);
        access.check()?;
        if access.is_live() {
            let _until_clean = self.live_cells.token();
            let (attempt, leftover) =
                Box::pin(LiveRun::new(self, prepared)?.run(overrides, visit)).await;
            self.leftovers.lock().extend(leftover);
            return attempt;
        }
        let settings = WorkerSettings::new(&self.context, overrides);
        let mut run = CellRun::open(self, prepared, settings, Box::new(NoHooks)).await?;
        match visit(&mut run).await {
            Ok(steps) => run.close(steps).await,
            Err(reason) => Err(run.abandon(reason)),
        }
    }

    /// What cells have left in real accounts, and how to remove it.
    pub fn leftovers(&self) -> Vec<String> {
        self.leftovers.lock().clone()
    }

    /// Ends when no cell holds a worker, or has a real account to clean up.
    pub async fn drained(&self) {
        self.live_cells.wait().await;
        self.provisioner.drained().await;
    }

    async fn attempt_with_retries(
        &self,
        cell: &Cell,
        overrides: &RunOverrides,
        is_live: bool,
    ) -> Result<Attempt> {
        let interrupt = &self.context.interrupt;
        let tries = if is_live { 1 } else { WAITS.len() };
        let mut last = Attempt::default();
        for wait in WAITS.into_iter().take(tries) {
            let prepare = async {
                if !wait.is_zero() {
                    tokio::time::sleep(wait).await;
                }
                let mut prepared = self.provisioner.prepare(cell).await?;
                if let Some(godebug) = &overrides.godebug {
                    prepared.launchers = godebug.launchers(&prepared, &self.context.store)?;
                }
                anyhow::Ok(prepared)
            };
            let prepared = match interrupt
                .run_until_cancelled(prepare)
                .await
                .ok_or(Interrupted)?
            {
                Ok(prepared) => prepared,
                // Sources do their own retrying.
                Err(reason) => return Ok(Attempt::unavailable(&reason)),
            };
            let result = Box::pin(self.run_prepared(&prepared, overrides, is_live)).await;
            if interrupt.is_cancelled() {
                return Err(Interrupted.into());
            }
            match result {
                Ok(attempt) => return Ok(attempt),
                Err(reason) => last = Attempt::unavailable(&reason),
            }
        }
        Ok(last)
    }

    async fn run_prepared(
        &self,
        prepared: &Prepared,
        overrides: &RunOverrides,
        is_live: bool,
    ) -> Result<Attempt> {
        let started_before = self.started.fetch_add(1, Ordering::Relaxed);
        let others_running = started_before > self.ended.load(Ordering::Relaxed);
        let first = self.run_steps(prepared, overrides).await;
        let had_company =
            others_running || self.started.load(Ordering::Relaxed) > started_before + 1;
        self.ended.fetch_add(1, Ordering::Relaxed);
        let (mut attempt, mut deleted_in) = first?;
        if is_live {
            if attempt.status() == Status::Ok {
                live::remove_journal_if_complete(&prepared.cell.file.path);
            }
            return Ok(attempt);
        }
        if had_company && attempt.timed_out_while_busy() {
            let alone = RunOverrides {
                alone: true,
                ..overrides.clone()
            };
            (attempt, deleted_in) = self.run_steps(prepared, &alone).await?;
        }
        // Two kinds of crash can go unseen. On a busy machine, a core may exit before it has read
        // its provider's panic. And with `-json`, an apply never prints its plan.
        let apply_as_text = attempt.may_hide_crash_in_apply(prepared.cell.scenario());
        if attempt.lacks_provider_panic() || apply_as_text {
            let (again, _) = self
                .run_steps(
                    prepared,
                    &RunOverrides {
                        apply_as_text,
                        ..overrides.clone()
                    },
                )
                .await?;
            if again.status() == Status::Crash {
                return Ok(again);
            }
        }
        if let Some(step) = deleted_in {
            attempt
                .findings
                .extend(self.examine_deleted_program(prepared, step).await?);
            attempt.findings = attempt.findings.into_iter().unique().collect();
        }
        Ok(attempt)
    }

    /// With the attempt comes the step, if any, in which a program failed to start and was deleted.
    async fn run_steps(
        &self,
        prepared: &Prepared,
        overrides: &RunOverrides,
    ) -> Result<(Attempt, Option<StepId>)> {
        let mut deleted_in = None;
        let steps = async |run: &mut CellRun| {
            let steps = run.run_steps().await;
            deleted_in = run.deleted_program_in();
            steps
        };
        let attempt = Box::pin(self.visit(prepared, overrides, steps)).await?;
        ensure_intact(&prepared.blobs())?;
        Ok((attempt, deleted_in))
    }

    /// Runs the cell again with no file deleted in `step`, to see what the program lacked.
    async fn examine_deleted_program(
        &self,
        prepared: &Prepared,
        step: StepId,
    ) -> Result<Vec<Finding>> {
        let overrides = RunOverrides {
            keep_files_in: Some(step),
            ..RunOverrides::default()
        };
        let (mut attempt, _) = self.run_steps(prepared, &overrides).await?;
        attempt
            .findings
            .retain(|finding| finding.kind.is_about_starting());
        Ok(attempt.findings)
    }
}
