//! `hosts`: mock servers and their faults.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::yaml::{checked_text, is_default};

checked_text!(
    /// A host's name, or `*.suffix` for every name under it.
    HostPattern,
    r"(?:\*\.)?[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*",
    "a host name or `*.suffix`: leave out the scheme, the port and the path"
);

pub type Hosts = IndexMap<HostPattern, Host>;

/// A mock server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Host {
    /// The default is 80 and 443.
    #[serde(skip_serializing_if = "is_default")]
    pub ports: Vec<u16>,
}
