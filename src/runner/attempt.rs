//! The record of one run of one cell.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::Digests;
use crate::axis::StepId;
use crate::message::Finding;
use crate::network::{Recorder, SharedReads};
use crate::outcome::StepResult;
use crate::scenario::{Scenario, Status};
use crate::terraform::{Diagnostic, Subcommand};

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
    /// Answers a read with what the real host replied to an earlier cell.
    pub shared_reads: Option<SharedReads>,
    /// A GODEBUG setting for one of the cell's programs.
    pub godebug: Option<super::ScopedGodebug>,
    /// No other cell runs at the same time.
    pub alone: bool,
    /// Each `apply` prints for a person, and not as JSON.
    pub apply_as_text: bool,
    /// The run is a try of a search, so it takes the shortcuts that apply to its cell.
    pub shortcuts: bool,
}

impl RunOverrides {
    /// A plain run, or one with shortcuts.
    pub fn with_shortcuts(shortcuts: bool) -> Self {
        Self {
            shortcuts,
            ..Self::default()
        }
    }
}

/// What one run showed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Attempt {
    /// Why the harness could not run the cell.
    pub unavailable: Option<String>,
    pub steps: Vec<StepResult>,
    pub findings: Vec<Finding>,
    pub digests: Digests,
    pub log: Option<PathBuf>,
}

impl Attempt {
    pub fn unavailable(reason: &anyhow::Error) -> Self {
        Self {
            unavailable: Some(format!("{reason:#}")),
            ..Self::default()
        }
    }

    /// The status of the step that ended worst.
    pub fn status(&self) -> Status {
        if self.unavailable.is_some() {
            return Status::Unavailable;
        }
        self.steps
            .iter()
            .map(|step| step.status)
            .max()
            .unwrap_or(Status::Unavailable)
    }

    /// Whether a step timed out that had work to do. One that only waited would not have been any
    /// quicker with the processors to itself.
    pub(super) fn timed_out_while_busy(&self) -> bool {
        const LEAST_BUSY_SHARE: u64 = 30;
        let mut timed_out = self
            .steps
            .iter()
            .filter(|step| step.status == Status::Timeout);
        timed_out.any(|step| step.usage.cpu_millis * LEAST_BUSY_SHARE >= step.usage.millis)
    }

    /// Whether `-json` may have hidden a crash of the code that prints the plan of an `apply`.
    pub(super) fn may_hide_crash_in_apply(&self, scenario: &Scenario) -> bool {
        let mut applies = self
            .steps
            .iter()
            .filter(|step| step.command == Subcommand::Apply && step.worked());
        self.status() < Status::Crash
            && applies.any(|step| step.alters_existing() || scenario.expects_crash())
    }

    /// Whether a provider died, and its core did not print its panic.
    pub(super) fn lacks_provider_panic(&self) -> bool {
        let failed = self
            .steps
            .iter()
            .filter(|step| step.status == Status::Error && step.limit.is_none());
        failed
            .flat_map(|step| &step.diagnostics)
            .any(Diagnostic::is_crash_echo)
    }
}
