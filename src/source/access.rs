//! Which hosts a scenario may make tfrepro fetch from.

use std::collections::BTreeSet;

use anyhow::Result;
use url::Url;

use crate::axis::{Product, Profile};
use crate::error::bad_input;
use crate::matrix::{Grants, Sources};

/// The hosts that may be fetched from, and those for which git may use the user's credentials.
#[derive(Debug, Clone)]
pub struct Access {
    hosts: BTreeSet<String>,
    with_credentials: BTreeSet<String>,
}

impl Access {
    pub fn new(profile: Profile, sources: &Sources, grants: &Grants) -> Self {
        // The stand-in profile is for machines that cannot reach the public registries.
        let public = match profile {
            Profile::Upstream => Product::ALL.map(Product::registry).to_vec(),
            Profile::StandIn => Vec::new(),
        };
        let named = sources
            .registries
            .keys()
            .chain(&sources.allow)
            .chain(&sources.git_credentials);
        let granted = grants.allow_source.iter().map(|host| host.as_str());
        Self {
            hosts: named
                .map(|host| host.as_str())
                .chain(granted)
                .chain(public)
                .map(normalized)
                .collect(),
            with_credentials: sources
                .git_credentials
                .iter()
                .map(|host| normalized(host.as_str()))
                .collect(),
        }
    }

    pub fn check(&self, host: &str) -> Result<()> {
        if self.hosts.contains(&normalized(host)) {
            return Ok(());
        }
        Err(bad_input!(
            "fetching from {host} is not allowed; pass `--allow-source {host}`, \
             or add it to `sources.allow` in matrix.yaml"
        ))
    }

    /// Whether git may use the user's own settings and keys for `host`.
    pub fn lends_credentials(&self, host: &str) -> bool {
        self.with_credentials.contains(&normalized(host))
    }
}

/// The host of `url` as it is written in a grant.
pub fn host_of(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port()
        .map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
}

fn normalized(host: &str) -> String {
    host.trim_end_matches(":443").to_lowercase()
}
