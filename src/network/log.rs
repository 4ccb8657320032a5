//! What a cell did on its network.

use std::collections::BTreeSet;
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::yaml::is_default;

/// The most entries of each kind that one step keeps.
const MAX_ENTRIES: usize = 5000;
/// Only this many requests of a step keep their headers and body.
const MAX_DETAILED: usize = 500;
const MAX_NOTES: usize = 20;

/// The network activity of one step.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkLog {
    /// Each name once.
    pub lookups: Vec<Lookup>,
    pub handshakes: Vec<Handshake>,
    pub requests: Vec<Exchange>,
    /// Findings that the entries above do not show.
    #[serde(skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    /// The recorded replies that were served: each host, with a position in its recording.
    #[serde(skip)]
    pub replayed: BTreeSet<(String, usize)>,
}

/// A DNS lookup.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lookup {
    pub name: String,
    pub found: bool,
}

/// The start of a TLS connection.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handshake {
    pub host: String,
    /// The size of the ClientHello.
    pub hello_bytes: usize,
    /// Whether a fault left it unanswered.
    pub dropped: bool,
}

/// A request that a mock saw. Its `Display` is the line that stands for it in an outcome.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exchange {
    pub method: String,
    /// With its query sorted, and without signatures and other parameters that vary.
    pub url: String,
    /// The route's label, else the operation that the request names.
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// `None` if the connection was reset, or the client gave up.
    pub status: Option<u16>,
    /// The start of its headers and body. A request to a real host keeps none.
    #[serde(skip_serializing_if = "is_default")]
    pub detail: String,
}

impl Exchange {
    /// The text in which `expect` looks for a request.
    pub fn searchable(&self) -> String {
        format!("{self}\n{}", self.detail)
    }
}

impl fmt::Display for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.method, self.url)?;
        if let Some(label) = &self.label {
            write!(f, " ({label})")?;
        }
        if let Some(status) = self.status {
            write!(f, " -> {status}")?;
        }
        Ok(())
    }
}

impl NetworkLog {
    /// What a person should know about it.
    pub fn findings(&self) -> Vec<String> {
        let dropped = self
            .handshakes
            .iter()
            .filter(|handshake| handshake.dropped)
            .unique_by(|handshake| &handshake.host);
        let dropped = dropped.take(MAX_NOTES).map(
            |Handshake {
                 host, hello_bytes, ..
             }| {
                format!("The fault on {host} dropped a ClientHello of {hello_bytes} bytes.")
            },
        );
        dropped.chain(self.notes.iter().cloned()).collect()
    }

    pub(super) fn note(&mut self, note: String) {
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn lookup(&mut self, lookup: Lookup) {
        if self.lookups.len() < MAX_ENTRIES && !self.lookups.contains(&lookup) {
            self.lookups.push(lookup);
        }
    }

    pub(super) fn handshake(&mut self, handshake: Handshake) {
        if self.handshakes.len() < MAX_ENTRIES {
            self.handshakes.push(handshake);
        }
    }

    pub(super) fn request(&mut self, exchange: Exchange) {
        match self.requests.len() {
            ..MAX_DETAILED => self.requests.push(exchange),
            MAX_DETAILED..MAX_ENTRIES => self.requests.push(Exchange {
                detail: String::new(),
                ..exchange
            }),
            _ => self.note(format!(
                "A step made more than {MAX_ENTRIES} requests; the rest are not logged."
            )),
        }
    }
}
