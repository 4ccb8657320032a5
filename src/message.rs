//! Sentences for people that also say, as a type, what they are about.
//!
//! Code decides by a message's kind and never by its text, so any text can be reworded freely.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A sentence and its kind. It reads as a `str`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message<Kind> {
    /// What it is about.
    pub kind: Kind,
    /// The sentence.
    pub text: String,
}

/// Something that the harness noticed in a cell, beyond what the cell printed.
pub type Finding = Message<FindingKind>;

/// One way in which a cell differs from its `expect` rule or its snapshot.
pub type Mismatch = Message<MismatchKind>;

impl<Kind> Message<Kind> {
    pub(crate) fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self {
            kind,
            text: text.into(),
        }
    }
}

impl<Kind> std::ops::Deref for Message<Kind> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl<Kind> fmt::Display for Message<Kind> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// What a [`Finding`] is about.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FindingKind {
    /// A program needs a dynamic loader that the image lacks.
    MissingLoader,
    /// A script needs an interpreter that the image lacks.
    MissingInterpreter,
    /// A program needs a shared library that the image lacks.
    MissingLibrary,
    /// A file could not be written because a process was running it.
    BusyFile,
    /// A step found no space left.
    DiskFull,
    /// What the mocks saw, or a connection that reached none.
    Network,
    /// The processes that were running when a step timed out.
    Hang,
    /// A version constraint or lock file entry gave way to the matrix.
    PinOverridden,
    /// A command of the harness failed, so a step's values are missing.
    MissingValues,
    /// A value differs between runs, so it is left out of the outcome.
    NoiseMasked,
    /// Secrets were replaced in what the cell printed.
    SecretsRedacted,
    /// How the cell's objects in a real account were cleaned up, or what is left of them.
    CleanUp,
    /// An emulator answered in place of a real cloud.
    Emulated,
    /// A provider could not sign in to a cloud that the scenario does not name under `cloud`.
    CloudNeeded,
    /// Why the cell could not run.
    Unavailable,
    /// The result that holds it does not say, or names a kind that this version lacks.
    #[default]
    #[serde(other)]
    Unknown,
}

impl FindingKind {
    /// Whether it says what a program lacked in order to start.
    pub fn is_about_starting(self) -> bool {
        matches!(
            self,
            Self::MissingLoader | Self::MissingInterpreter | Self::MissingLibrary
        )
    }

    /// Whether it says what the harness did to the cell, and not what happened in the cell.
    pub fn is_about_harness(self) -> bool {
        !matches!(
            self,
            Self::MissingLoader
                | Self::MissingInterpreter
                | Self::MissingLibrary
                | Self::BusyFile
                | Self::DiskFull
                | Self::Network
        )
    }
}

/// What a [`Mismatch`] is about.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum MismatchKind {
    /// The cell breaks the `expect` rule that fits it.
    Rule,
    /// The scenario has rules, and none fits the cell.
    NoRule,
    /// The cell's outcome is not the one in the snapshot.
    Snapshot,
    /// No version of a bisect showed the symptom.
    SymptomNotSeen,
    /// The result that holds it does not say, or names a kind that this version lacks.
    #[default]
    #[serde(other)]
    Unknown,
}

/// Declares a module for `#[serde(flatten, with = ..)]` that stores messages as two lists of the
/// same order: their texts, and their kinds. Results of the first release have only the texts.
macro_rules! stored_as_two_lists {
    ($module:ident, $kind:ty, $texts:literal, $kinds:literal, $($skip_texts:literal)?) => {
        pub(crate) mod $module {
            use super::*;

            #[derive(Serialize, Deserialize)]
            struct Lists {
                #[serde(rename = $texts, default $(, skip_serializing_if = $skip_texts)?)]
                texts: Vec<String>,
                #[serde(rename = $kinds, default, skip_serializing_if = "Vec::is_empty")]
                kinds: Vec<$kind>,
            }

            pub fn serialize<S: serde::Serializer>(messages: &[Message<$kind>], out: S) -> Result<S::Ok, S::Error> {
                let (texts, kinds) = messages.iter().map(|message| (message.text.clone(), message.kind)).unzip();
                Lists { texts, kinds }.serialize(out)
            }

            pub fn deserialize<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<Message<$kind>>, D::Error> {
                let Lists { texts, kinds } = Lists::deserialize(input)?;
                let kinds = kinds.into_iter().chain(std::iter::repeat(<$kind>::default()));
                Ok(texts.into_iter().zip(kinds).map(|(text, kind)| Message { kind, text }).collect())
            }
        }
    };
}

stored_as_two_lists!(stored_findings, FindingKind, "findings", "finding_kinds",);
stored_as_two_lists!(
    stored_mismatches,
    MismatchKind,
    "mismatches",
    "mismatch_kinds",
);
stored_as_two_lists!(
    stored_mismatches_if_any,
    MismatchKind,
    "mismatches",
    "mismatch_kinds",
    "Vec::is_empty"
);
