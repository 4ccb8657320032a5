//! The scenario's typed scalars.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use indexmap::IndexMap;

use crate::yaml::{as_text, checked_text};

checked_text!(
    /// The name of an environment variable.
    EnvName,
    r"[^=\s[:cntrl:]]+",
    "a variable's name"
);
checked_text!(
    /// Any scalar, as it was typed: `true` and `8080` are text here.
    Text,
    r"[^\x00]*",
    "text: it holds a NUL character"
);
checked_text!(
    /// An image's tag.
    Tag,
    "[A-Za-z0-9_][A-Za-z0-9_.-]*",
    "an image tag"
);

/// Environment variables.
pub type Env = IndexMap<EnvName, Text>;

/// A length of time such as `90s` or `5m`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = humantime::parse_duration(text).map(Self);
        parsed.map_err(|_| format!("`{text}` is not a time with a unit, such as 500ms, 90s or 5m"))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

as_text!(Period);
