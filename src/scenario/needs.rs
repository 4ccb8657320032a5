//! What a scenario asks of the person who runs it. Asking grants nothing.

use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Env, EnvName, HostPattern, Period, Text};
use crate::yaml::{as_text, checked_text, is_default};

/// Without these grants, the scenario's cells are unavailable.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Needs {
    /// Real hosts, for `--allow-host`.
    #[serde(skip_serializing_if = "is_default")]
    pub hosts: Vec<Endpoint>,
    /// The user's environment variables, for `--pass-env`.
    #[serde(skip_serializing_if = "is_default")]
    pub env: Vec<EnvName>,
}

/// `NAME` or `*.SUFFIX`, with `:PORT` unless it is 80 and 443.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    pub host: HostPattern,
    pub port: Option<u16>,
}

impl Endpoint {
    pub fn ports(&self) -> &[u16] {
        if self.port.is_some() {
            self.port.as_slice()
        } else {
            &super::WEB_PORTS
        }
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (host, port) = match text.split_once(':') {
            None => (text, None),
            Some((host, port)) => match port.parse() {
                Ok(port @ 1..) => (host, Some(port)),
                _ => return Err(format!("`{text}` is not NAME or NAME:PORT")),
            },
        };
        Ok(Self {
            host: host.parse()?,
            port,
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.host)?;
        if let Some(port) = self.port {
            write!(f, ":{port}")?;
        }
        Ok(())
    }
}

as_text!(Endpoint);

checked_text!(
    /// An image, with a tag or a digest if it needs one.
    ImageName,
    "[a-z0-9][A-Za-z0-9._/:@-]*",
    "an image's name"
);

/// Real servers, by the name that reaches them.
pub type Services = IndexMap<HostPattern, Service>;

/// A real server in a container beside the cell, for `--allow-service`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub image: ImageName,
    /// Arguments for the image's entry point.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command: Vec<Text>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Env,
    /// It is ready once it listens on all of these.
    pub ports: Vec<u16>,
    /// If set, it is ready only once it has also printed this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready: Option<Text>,
    /// How long it has to get ready. The default is 1m.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<Period>,
}
