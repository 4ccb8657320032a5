//! What a cell did on its network.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkLog {
    pub lookups: Vec<Lookup>,
    pub handshakes: Vec<Handshake>,
    pub requests: Vec<Exchange>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lookup {
    pub name: String,
    pub found: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handshake {
    pub host: String,
    /// The size of the ClientHello.
    pub hello_bytes: usize,
    /// Whether a fault swallowed it.
    pub dropped: bool,
}

/// A request that a mock saw. Its `Display` is the line that stands for it in an outcome.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exchange {
    pub method: String,
    pub url: String,
    pub status: Option<u16>,
}

impl Exchange {
    /// The text in which `expect` looks for a request.
    pub fn searchable(&self) -> String {
        self.to_string()
    }
}

impl fmt::Display for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.method, self.url)?;
        self.status.map_or(Ok(()), |status| write!(f, " -> {status}"))
    }
}

impl NetworkLog {
    /// What a person should know about it.
    pub fn findings(&self) -> Vec<String> {
        let unknown = self.lookups.iter().filter(|lookup| !lookup.found).map(|lookup| &lookup.name).unique();
        unknown.map(|name| format!("The cell called {name}, which is not mocked under `hosts`.")).collect()
    }
}
