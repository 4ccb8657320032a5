//! What may explain a boundary.

use serde::{Deserialize, Serialize};

use crate::yaml::is_default;

/// A difference between the two sides of a boundary.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    #[serde(default)]
    pub kind: CauseKind,
    pub text: String,
    /// Whether repeated experiments showed that it decides the outcome.
    pub confirmed: bool,
    /// Nothing connects it to the symptom, so only JSON and HTML reports have it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub background: bool,
}

/// What a [`Cause`] is about.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum CauseKind {
    /// A commit that was built and run.
    Commit,
    /// A dynamic loader that the image lacks.
    Loader,
    /// Go's runtime settings.
    Godebug,
    /// A finding that only the failing side has.
    Finding,
    /// A change in the provider's schema.
    Schema,
    /// Requests or TLS handshakes that differ.
    Traffic,
    /// A Go module that changed its version.
    Dependency,
    /// The version of Go.
    Toolchain,
    /// Static or dynamic linking, or cgo.
    Linkage,
    /// The result that holds it does not say, or names a kind that this version lacks.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Cause {
    /// A difference that was seen, and not tested.
    pub(super) fn candidate(kind: CauseKind, text: String) -> Self {
        Self {
            kind,
            text,
            confirmed: false,
            background: false,
        }
    }

    pub(crate) fn confirmed(kind: CauseKind, text: String) -> Self {
        Self {
            confirmed: true,
            ..Self::candidate(kind, text)
        }
    }

    /// Moves this to the background unless the symptom could involve it.
    pub(super) fn relevant_if(self, is_relevant: bool) -> Self {
        Self {
            background: !is_relevant,
            ..self
        }
    }
}
