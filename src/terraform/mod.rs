//! What differs between core versions: their flags, and the shapes of what they print.

mod command;
mod crash;
mod diagnostic;
mod diff;
mod mirror;
mod plan_file;
pub mod plugin;
mod schema;
mod show;
mod stack;
mod stream;
mod subcommand;
mod text;

use std::collections::BTreeMap;

pub use command::{Core, Invocation, OutputFormat};
pub use diagnostic::{Diagnostic, Severity, mentions_lost_provider};
pub use diff::{AttributeDiff, Diffs};
pub use mirror::{Layout, MirrorEntry};
pub use plan_file::{MAX_PLAN, read_planned_outputs};
pub use schema::{Attribute, Block, Function, Nested, ProviderSchema, read_schemas};
use serde::{Deserialize, Serialize};
pub use show::{read_outputs, read_plan, read_state};
pub use stack::{CrashSite, Frame, read_stack};
pub use subcommand::Subcommand;

use crate::scenario::ChangeAction;

/// In place of a value that the core marks sensitive.
pub const SENSITIVE: &str = "(sensitive)";
/// In place of a value that a plan does not know.
pub const UNKNOWN: &str = "(known after apply)";

/// Values by name or by address.
pub type Values = BTreeMap<String, serde_json::Value>;

/// A planned action on one resource.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Change {
    pub address: String,
    pub action: ChangeAction,
    /// The attributes that force the replacement.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forced_by: Vec<String>,
    /// The other attributes that change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<String>,
    /// Whether a replacement makes the new object before it destroys the old. Only a saved plan says.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub create_first: bool,
}

impl Change {
    /// The line with which a printed plan introduces this change.
    pub fn heading(&self) -> String {
        let verb = match self.action {
            ChangeAction::Create => "will be created",
            ChangeAction::Update => "will be updated in-place",
            ChangeAction::Replace => "must be replaced",
            ChangeAction::Delete => "will be destroyed",
            ChangeAction::Read => "will be read during apply",
            ChangeAction::Move => "has moved",
            ChangeAction::Import => "will be imported",
            ChangeAction::Forget => "will no longer be managed by Terraform",
            ChangeAction::NoOp => "is unchanged",
        };
        format!("# {} {verb}", self.address)
    }

    fn new(address: &str, action: ChangeAction) -> Self {
        Self {
            address: address.to_owned(),
            action,
            forced_by: Vec::new(),
            attributes: Vec::new(),
            create_first: false,
        }
    }
}

/// What one command said, in the same shape for every version.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ParsedOutput {
    pub diagnostics: Vec<Diagnostic>,
    /// The panic message of the core or of a provider.
    pub crash: Option<String>,
    pub changes: Vec<Change>,
    /// The objects that a refresh found changed or deleted.
    pub drift: Vec<Change>,
    /// The addresses of the `action` blocks that the plan invokes.
    pub actions: Vec<String>,
    /// `None` if the command may have outputs that it did not print with their values.
    pub outputs: Option<Values>,
    /// Standard output as a person would have seen it: a JSON stream's messages, else the text.
    pub stdout: String,
    /// One line for each run of `test`.
    pub verdicts: Vec<String>,
}

/// Reads what a command printed. No part of it is trusted to be what the flags asked for: a crash
/// is text in any mode, and some versions mix text into their streams.
pub fn read(output_format: OutputFormat, exit: i32, stdout: &str, stderr: &str) -> ParsedOutput {
    let (stdout, stderr) = (text::plain(stdout), text::plain(stderr));
    let mut parsed = match output_format {
        OutputFormat::Stream => stream::read(&stdout, exit),
        OutputFormat::Validation => stream::read_validation(&stdout),
        OutputFormat::Text => text::read(&stdout),
        OutputFormat::Data => ParsedOutput {
            stdout: stdout.into_owned(),
            ..ParsedOutput::default()
        },
    };
    parsed.diagnostics.extend(text::diagnostics(&stderr));
    parsed.crash = crash::message(&stderr, &parsed.stdout, exit);
    parsed.diagnostics.retain(|found| {
        !(found.is_harness_noise() || (parsed.crash.is_some() && found.is_crash_echo()))
    });
    diagnostic::merge_undeclared(&mut parsed.diagnostics);
    parsed.diagnostics.sort();
    parsed.diagnostics.dedup();
    parsed.changes.sort();
    parsed.drift.sort();
    parsed.actions.sort();
    parsed
}
