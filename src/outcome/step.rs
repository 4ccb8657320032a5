//! What one step did, as it was seen.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::axis::StepId;
use crate::network::NetworkLog;
use crate::scenario::{FilePath, Status};
use crate::terraform::{Change, CrashSite, Diagnostic, Diffs, Severity, Subcommand, Values};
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

/// What one step of a cell did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepResult {
    pub id: StepId,
    /// The subcommand, or `shell`.
    pub command: Subcommand,
    /// `None` if the program did not start, or had to be stopped.
    pub exit: Option<i32>,
    pub status: Status,
    pub crash: Option<String>,
    /// Where the program panicked, even if it caught the panic and reported an error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub crash_site: Option<CrashSite>,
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
    /// The values that the changes of a `plan` alter.
    #[serde(default, skip_serializing_if = "is_default")]
    pub diffs: Diffs,
    /// With `-refresh-only`, the objects that were found changed or deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift: Vec<Change>,
    /// The `action` blocks that its plan invokes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub actions: Vec<String>,
    /// The files that the step is about, and that its core does not read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unread_files: Vec<FilePath>,
    /// With `match`, the plan as a terminal shows it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub printed_plan: String,
    /// Attributes by resource, with `watch: [values]`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Values,
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: NetworkLog,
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

    /// Whether it plans a change to an object that exists, or finds one changed.
    pub(crate) fn alters_existing(&self) -> bool {
        !self.drift.is_empty()
            || self
                .changes
                .iter()
                .any(|change| change.action.alters_existing())
    }

    /// Calls `visit` with every text that the cell had a part in: whatever could hold a secret.
    pub(crate) fn visit_text_mut(&mut self, visit: &mut dyn FnMut(&mut Value)) {
        let mut texts = vec![&mut self.stdout, &mut self.printed_plan, &mut self.log];
        texts.extend(&mut self.actions);
        texts.extend(&mut self.crash);
        if let Some(site) = &mut self.crash_site {
            texts.extend([&mut site.function, &mut site.file]);
            texts.extend(&mut site.link);
        }
        for diagnostic in &mut self.diagnostics {
            texts.extend([
                &mut diagnostic.summary,
                &mut diagnostic.detail,
                &mut diagnostic.block,
                &mut diagnostic.place,
            ]);
        }
        for change in self.changes.iter_mut().chain(&mut self.drift) {
            texts.push(&mut change.address);
        }
        texts.extend(
            self.network
                .lookups
                .iter_mut()
                .map(|lookup| &mut lookup.name),
        );
        texts.extend(
            self.network
                .handshakes
                .iter_mut()
                .map(|handshake| &mut handshake.host),
        );
        texts.extend(&mut self.network.notes);
        for request in &mut self.network.requests {
            texts.extend([&mut request.method, &mut request.url, &mut request.detail]);
            texts.extend(&mut request.label);
        }
        let mut diffs: Vec<_> = std::mem::take(&mut self.diffs).into_iter().collect();
        for (address, altered) in &mut diffs {
            texts.push(address);
            for diff in altered {
                // Each value is visited under its attribute's name, which can say that it is secret.
                let mut named =
                    serde_json::json!({ &diff.path: [diff.before.take(), diff.after.take()] });
                visit(&mut named);
                if let Some(pair) = named
                    .as_object_mut()
                    .and_then(|named| named.values_mut().next())
                {
                    (diff.before, diff.after) = (pair[0].take(), pair[1].take());
                }
                texts.push(&mut diff.path);
            }
        }
        for text in texts {
            let mut value = Value::String(std::mem::take(text));
            visit(&mut value);
            if let Value::String(visited) = value {
                *text = visited;
            }
        }
        self.diffs = diffs.into_iter().collect();
        // These stay whole, since a value's name can say that it is secret.
        for values in [&mut self.outputs, &mut self.values] {
            let mut object = Value::Object(std::mem::take(values).into_iter().collect());
            visit(&mut object);
            if let Value::Object(visited) = object {
                *values = visited.into_iter().collect();
            }
        }
    }

    /// A step that has shown nothing yet.
    pub fn blank(id: StepId, command: Subcommand) -> Self {
        Self {
            id,
            command,
            exit: None,
            status: Status::Ok,
            crash: None,
            crash_site: None,
            limit: None,
            stdout: String::new(),
            stdout_is_result: false,
            outputs: Values::new(),
            diagnostics: Vec::new(),
            changes: Vec::new(),
            diffs: Diffs::new(),
            drift: Vec::new(),
            actions: Vec::new(),
            unread_files: Vec::new(),
            printed_plan: String::new(),
            values: Values::new(),
            network: NetworkLog::default(),
            usage: Usage::default(),
            log: String::new(),
        }
    }
}
