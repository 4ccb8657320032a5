//! What one step did, as it was seen.

use serde::{Deserialize, Serialize};

use crate::axis::StepId;
use crate::network::NetworkLog;
use crate::scenario::Status;
use crate::terraform::{Change, Diagnostic, Severity, Values};
use crate::yaml::is_default;

/// A limit that a step ran into.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Limit {
    Time,
    Memory,
    #[strum(to_string = "process")]
    Processes,
    Disk,
    Output,
}

impl Limit {
    pub fn status(self) -> Status {
        if self == Self::Time {
            Status::Timeout
        } else {
            Status::Error
        }
    }
}

/// What a step cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub millis: u64,
    pub cpu_millis: u64,
    /// The largest resident size of any one process, in bytes.
    pub peak_memory: u64,
    /// Whether it spent a while waiting, with no use for a processor.
    pub waited: bool,
    /// The `init` before the step and the `show` after it, which the figures above leave out.
    pub harness_millis: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StepResult {
    pub id: StepId,
    /// The subcommand, or `shell`.
    pub command: String,
    /// `None` if the program did not start, or had to be stopped.
    pub exit: Option<i32>,
    pub status: Status,
    pub crash: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: Option<Limit>,
    /// For a command that prints a JSON stream, its messages.
    pub stdout: String,
    /// Whether `stdout` is the step's result, as for `console`, rather than narration.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stdout_is_result: bool,
    pub outputs: Values,
    pub diagnostics: Vec<Diagnostic>,
    pub changes: Vec<Change>,
    /// Attributes by resource, with `watch: [values]`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Values,
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: NetworkLog,
    #[serde(default)]
    pub usage: Usage,
    /// The start and end of the raw log, in the first cell of each outcome. All are on disk.
    #[serde(default, skip_serializing_if = "is_default")]
    pub log: String,
}

impl StepResult {
    /// Whether a core did what it was asked, whatever exit codes the scenario accepts.
    pub fn worked(&self) -> bool {
        matches!(self.exit, Some(0 | 2))
            && self.crash.is_none()
            && self
                .diagnostics
                .iter()
                .all(|found| found.severity != Severity::Error)
    }

    /// A step that has shown nothing yet.
    pub fn blank(id: StepId, command: &str) -> Self {
        Self {
            id,
            command: command.to_owned(),
            exit: None,
            status: Status::Ok,
            crash: None,
            limit: None,
            stdout: String::new(),
            stdout_is_result: false,
            outputs: Values::new(),
            diagnostics: Vec::new(),
            changes: Vec::new(),
            values: Values::new(),
            network: NetworkLog::default(),
            usage: Usage::default(),
            log: String::new(),
        }
    }
}
