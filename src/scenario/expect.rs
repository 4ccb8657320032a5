//! `expect` rules: what cells should show.

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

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

/// The errors or the warnings that a rule expects.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum DiagnosticRule {
    /// One of them has this text.
    One(TextMatch),
    /// Each of these is in one of them. An empty list means that there are none.
    Each(Vec<TextMatch>),
}

impl DiagnosticRule {
    /// The texts that have to be found.
    pub fn texts(&self) -> &[TextMatch] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Each(texts) => texts,
        }
    }
}

impl<'de> Deserialize<'de> for DiagnosticRule {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct AnyForm;

        impl<'de> Visitor<'de> for AnyForm {
            type Value = DiagnosticRule;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a substring, { regex: ... }, or a list of them; [] means none")
            }
            fn visit_unit<E: de::Error>(self) -> Result<DiagnosticRule, E> {
                Ok(DiagnosticRule::Each(Vec::new()))
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<DiagnosticRule, E> {
                TextMatch::from_short(text)
                    .map(DiagnosticRule::One)
                    .map_err(E::custom)
            }
            fn visit_bool<E: de::Error>(self, value: bool) -> Result<DiagnosticRule, E> {
                self.visit_str(&value.to_string())
            }
            fn visit_i64<E: de::Error>(self, value: i64) -> Result<DiagnosticRule, E> {
                self.visit_str(&value.to_string())
            }
            fn visit_u64<E: de::Error>(self, value: u64) -> Result<DiagnosticRule, E> {
                self.visit_str(&value.to_string())
            }
            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<DiagnosticRule, A::Error> {
                TextMatch::deserialize(MapAccessDeserializer::new(map)).map(DiagnosticRule::One)
            }
            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<DiagnosticRule, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(DiagnosticRule::Each)
            }
        }
        input.deserialize_any(AnyForm)
    }
}

/// Whoever writes `warning: null` means no warnings, and not that anything goes.
fn even_if_null<'de, D: Deserializer<'de>>(input: D) -> Result<Option<DiagnosticRule>, D::Error> {
    DiagnosticRule::deserialize(input).map(Some)
}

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
            /// Found in an error's summary and detail. An empty list means no errors.
            #[serde(skip_serializing_if = "is_default", deserialize_with = "even_if_null")]
            pub error: Option<DiagnosticRule>,
            /// Found in a warning's summary and detail. An empty list means no warnings.
            #[serde(skip_serializing_if = "is_default", deserialize_with = "even_if_null")]
            pub warning: Option<DiagnosticRule>,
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

impl Expectation {
    /// Whether any run could fail it.
    pub fn checks_something(&self) -> bool {
        let mut rest = self.clone();
        // Every text holds the empty one.
        rest.stdout.take_if(|text| text.finds(""));
        !is_default(&rest)
    }
}

impl Rule {
    /// What the rule expects of the whole cell, and of each step that it names.
    pub fn expectations(&self) -> Vec<Expectation> {
        [self.overall()]
            .into_iter()
            .chain(self.steps.values().cloned())
            .collect()
    }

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

impl ChangeAction {
    /// Whether it changes or removes an object that exists.
    pub fn alters_existing(self) -> bool {
        matches!(self, Self::Update | Self::Replace | Self::Delete)
    }
}
