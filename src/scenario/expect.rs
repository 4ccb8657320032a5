//! `expect` rules: what cells should show.

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Pattern;
use crate::axis::{Selections, StepId};
use crate::text::collapse;
use crate::yaml::{Shorthand, deserialize_shorthand, is_default};

/// How a cell ended, from best to worst.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Ok,
    /// An error diagnostic or a non-zero exit.
    Error,
    Crash,
    Timeout,
    /// Repeated runs differ in more than their values.
    Flaky,
    /// The harness could not run the cell. It is never evidence about the bug.
    Unavailable,
}

/// A substring, or `{ regex: ... }`. Line breaks and runs of spaces count as one space.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum TextMatch {
    Contains(super::Text),
    Regex(RegexMatch),
}

/// The long form of a text match.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RegexMatch {
    pub regex: Pattern,
}

impl TextMatch {
    pub fn finds(&self, text: &str) -> bool {
        match self {
            Self::Contains(part) => collapse(text).contains(&collapse(part.as_str())),
            Self::Regex(RegexMatch { regex }) => {
                regex.is_match(text) || regex.is_match(&collapse(text))
            }
        }
    }
}

impl fmt::Display for TextMatch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Contains(part) => write!(f, "\"{part}\""),
            Self::Regex(RegexMatch { regex }) => write!(f, "/{regex}/"),
        }
    }
}

impl Shorthand for TextMatch {
    type Long = RegexMatch;
    const EXPECTED: &'static str = "a substring, or { regex: ... }";

    fn from_short(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Contains)
    }
    fn from_long(regex: RegexMatch) -> Result<Self, String> {
        Ok(Self::Regex(regex))
    }
}
deserialize_shorthand!(TextMatch);

/// Declares a struct with the keys of an expectation. `#[serde(flatten)]` is not used, since it
/// accepts unknown keys and loses line numbers.
macro_rules! with_expectation_keys {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, default)]
        pub struct $name {
            $($(#[$field_doc])* #[serde(skip_serializing_if = "is_default")] pub $field: $type,)*
            #[serde(skip_serializing_if = "is_default")]
            pub status: Option<Status>,
            /// The exit code; for a cell, that of the last step that ran.
            #[serde(skip_serializing_if = "is_default")]
            pub exit: Option<i32>,
            /// Found in an error's summary and detail.
            #[serde(skip_serializing_if = "is_default")]
            pub error: Option<TextMatch>,
            #[serde(skip_serializing_if = "is_default")]
            pub warning: Option<TextMatch>,
            /// Found in the panic message.
            #[serde(skip_serializing_if = "is_default")]
            pub crash: Option<TextMatch>,
            #[serde(skip_serializing_if = "is_default")]
            pub stdout: Option<TextMatch>,
            /// Output values by name.
            #[serde(skip_serializing_if = "is_default")]
            pub outputs: IndexMap<String, serde_json::Value>,
            /// The action for each named address. An empty map means no changes at all.
            #[serde(skip_serializing_if = "is_default")]
            pub changes: Option<IndexMap<String, ChangeAction>>,
            /// Each is found in a request that the mocks saw. An empty list means no requests.
            #[serde(skip_serializing_if = "is_default")]
            pub requests: Option<Vec<TextMatch>>,
        }
    };
}

with_expectation_keys! {
    /// What one step should show.
    Expectation {}
}

with_expectation_keys! {
    /// What the cells that fit `when` should show.
    Rule {
        /// Any axis, or `profile`. Absent, the rule fits every cell.
        when: Selections,
        /// Expectations for single steps, by id.
        steps: IndexMap<StepId, Expectation>,
    }
}

impl Rule {
    /// What the rule expects of the cell as a whole.
    pub fn overall(&self) -> Expectation {
        let Self {
            status,
            exit,
            error,
            warning,
            crash,
            stdout,
            outputs,
            changes,
            requests,
            ..
        } = self.clone();
        Expectation {
            status,
            exit,
            error,
            warning,
            crash,
            stdout,
            outputs,
            changes,
            requests,
        }
    }
}

/// What a plan does with a resource.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ChangeAction {
    #[serde(alias = "noop", alias = "none")]
    #[strum(to_string = "no-op", serialize = "noop")]
    NoOp,
    Create,
    Read,
    Update,
    Replace,
    Delete,
    Move,
    Import,
    #[serde(alias = "remove")]
    #[strum(to_string = "forget", serialize = "remove")]
    Forget,
}
