//! The record of one run of one cell.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::Digests;
use crate::axis::StepId;
use crate::message::Finding;
use crate::network::Recorder;
use crate::outcome::StepResult;
use crate::scenario::Status;
use crate::terraform::Diagnostic;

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
    /// A GODEBUG setting for one of the cell's programs.
    pub godebug: Option<super::ScopedGodebug>,
    /// No other cell runs at the same time.
    pub alone: bool,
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
