//! What a scenario knows of the live infrastructure that its configuration describes.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::yaml::{checked_text, is_default};

/// The scenario was taken from a folder with a state or a backend, so its names are those of real
/// objects. Creating one of them again could overwrite it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LiveInfrastructure {
    /// The state was not read, so any object may exist, and none is created in a real account.
    #[serde(skip_serializing_if = "is_default")]
    pub unread_state: bool,
    /// Fingerprints of the addresses, ids and names in the state. Such an object is never created
    /// in a real account.
    #[serde(skip_serializing_if = "is_default")]
    pub objects: BTreeSet<Fingerprint>,
}

impl LiveInfrastructure {
    /// Infrastructure of which nothing is known but that it exists.
    pub fn unread() -> Self {
        Self {
            unread_state: true,
            objects: BTreeSet::new(),
        }
    }
}

checked_text!(
    /// A short hash by which an object is recognised without being named.
    Fingerprint,
    "[0-9a-f]{12}",
    "a fingerprint of twelve hexadecimal digits"
);
