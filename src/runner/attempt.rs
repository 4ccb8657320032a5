//! One run of one cell. A fault of the harness is retried or reported, and never becomes an outcome.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::account::{self, LiveResources};
use super::{CellRun, Digests, Prepared, Session};
use crate::axis::StepId;
use crate::matrix::Cell;
use crate::network::Recorder;
use crate::outcome::StepResult;
use crate::scenario::Status;
use crate::store::ensure_intact;
use crate::terraform::Diagnostic;

/// The waits before each try, the last long enough for a daemon to restart.
const TRIES: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_millis(200),
    Duration::from_secs(3),
];

/// The person asked to stop.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// Departures from an ordinary run.
#[derive(Debug, Clone, Default)]
pub struct RunOverrides {
    /// In this step, deleting a file does nothing.
    pub keep_files_in: Option<StepId>,
    /// Cancelled when the cell starts to wait for something.
    pub waiting: Option<CancellationToken>,
    /// Keeps what real hosts reply.
    pub recorder: Option<Recorder>,
    /// The cell is run to destroy what another left in this account.
    pub cleans: Option<Arc<LiveResources>>,
}

/// What one run showed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Attempt {
    /// Why the harness could not run the cell.
    pub unavailable: Option<String>,
    pub steps: Vec<StepResult>,
    pub findings: Vec<String>,
    pub digests: Digests,
    pub log: Option<PathBuf>,
}

impl Attempt {
    pub fn status(&self) -> Status {
        let worst = self.steps.iter().map(|step| step.status).max();
        worst
            .filter(|_| self.unavailable.is_none())
            .unwrap_or(Status::Unavailable)
    }

    /// Whether a provider died, and its core did not say why.
    fn lacks_trace(&self) -> bool {
        let failed = self
            .steps
            .iter()
            .filter(|step| step.status == Status::Error && step.limit.is_none());
        failed
            .flat_map(|step| &step.diagnostics)
            .any(Diagnostic::is_crash_echo)
    }

    pub fn unavailable(reason: &anyhow::Error) -> Self {
        Self {
            unavailable: Some(format!("{reason:#}")),
            ..Self::default()
        }
    }
}

impl Session {
    /// What stops a run. One that cleans a real account up goes on.
    pub(super) fn interrupt_of(&self, overrides: &RunOverrides) -> CancellationToken {
        if overrides.cleans.is_some() {
            CancellationToken::new()
        } else {
            self.interrupt.clone()
        }
    }

    /// Runs `cell` once. It fails only if there is no engine, or on [`Interrupted`].
    pub async fn attempt(&self, cell: &Cell, overrides: &RunOverrides) -> Result<Attempt> {
        self.pool().await?;
        if let Err(reason) = self.check_grants(cell) {
            return Ok(Attempt::unavailable(&reason));
        }
        let result = self.attempt_with_retries(cell, overrides).await;
        if result.is_err() {
            // The error will drop the other cells, which may still be writing their state.
            self.drained().await;
        }
        result
    }

    async fn attempt_with_retries(&self, cell: &Cell, overrides: &RunOverrides) -> Result<Attempt> {
        let mut last = Attempt::default();
        for wait in TRIES
            .into_iter()
            .take(if self.is_live(cell) { 1 } else { TRIES.len() })
        {
            let prepare = async {
                if !wait.is_zero() {
                    tokio::time::sleep(wait).await;
                }
                self.prepare(cell).await
            };
            let prepared = match self
                .interrupt
                .run_until_cancelled(prepare)
                .await
                .ok_or(Interrupted)?
            {
                Ok(prepared) => prepared,
                // Sources do their own retrying.
                Err(reason) => return Ok(Attempt::unavailable(&reason)),
            };
            match Box::pin(self.run_prepared(&prepared, overrides)).await {
                _ if self.interrupt.is_cancelled() => return Err(Interrupted.into()),
                // On a busy machine, a core may exit before it has read its provider's panic.
                Ok(attempt) if attempt.lacks_trace() && !self.is_live(cell) => {
                    match Box::pin(self.run_prepared(&prepared, overrides)).await {
                        _ if self.interrupt.is_cancelled() => return Err(Interrupted.into()),
                        Ok(again) => {
                            return Ok(if again.status() == Status::Crash {
                                again
                            } else {
                                attempt
                            });
                        }
                        Err(reason) => last = Attempt::unavailable(&reason),
                    }
                }
                Ok(attempt) => return Ok(attempt),
                Err(reason) => last = Attempt::unavailable(&reason),
            }
        }
        Ok(last)
    }

    async fn run_prepared(&self, prepared: &Prepared, overrides: &RunOverrides) -> Result<Attempt> {
        let mut bench = CellRun::open(self, prepared, overrides.clone()).await?;
        let live = bench.reach.account.is_some();
        let steps = match bench.run_steps().await {
            Ok(steps) => steps,
            Err(reason) => {
                let reason = bench.redactor.text(&format!("{reason:#}")).into_owned();
                ensure!(live, reason);
                let closed = bench.close(Vec::new()).await.unwrap_or_default();
                return Ok(Attempt {
                    unavailable: Some(reason),
                    ..closed
                });
            }
        };
        let vanished = bench.vanished.take().filter(|_| !live);
        let mut attempt = bench.close(steps).await?;
        ensure_intact(&prepared.blobs())?;

        // A program that failed to start is already deleted. Run again, and keep it this time.
        if let Some(step) = vanished.filter(|_| overrides.keep_files_in.is_none()) {
            let overrides = RunOverrides {
                keep_files_in: Some(step),
                ..RunOverrides::default()
            };
            let mut bench = CellRun::open(self, prepared, overrides).await?;
            bench.run_steps().await?;
            attempt.findings.append(&mut bench.loader_findings);
            bench.close(Vec::new()).await?;
        }
        if live && attempt.status() == Status::Ok {
            account::settle(&prepared.cell.file.path);
        }
        attempt.findings = attempt.findings.into_iter().unique().collect();
        Ok(attempt)
    }
}
