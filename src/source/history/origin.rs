//! Where a program's source repository is, and how far git may be trusted with it.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::axis::Profile;
use crate::matrix::{Grants, Sources};
use crate::source::access::Access;
use crate::source::commits::without_password;
use crate::source::git::Trust;
use crate::text::regex;

/// The host of the cores' repositories, and of every provider in the public registries.
const PUBLIC_HOST: &str = "github.com";

/// A git repository that may be read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// A URL, or an absolute path.
    remote: String,
    pub(super) trust: Trust,
}

impl Origin {
    /// The repository part of a Go module's path, such as `github.com/hashicorp/hcl` for
    /// `github.com/hashicorp/hcl/v2`.
    pub fn repository_of(module: &str) -> Option<&str> {
        let repository =
            regex!(r"^[a-z0-9][a-z0-9-]*(?:\.[a-z0-9-]+)+(?:/[A-Za-z0-9_][A-Za-z0-9_.-]*){2}");
        Some(repository.find(module)?.as_str())
    }

    /// A `repository` such as `github.com/a/b` that a binary names. A binary may be a stranger's,
    /// so the host has to be allowed as for any other source.
    pub fn named_by_binary(
        repository: &str,
        profile: Profile,
        sources: &Sources,
        grants: &Grants,
    ) -> Result<Self> {
        let (host, _) = repository.split_once('/').context("it names no host")?;
        let access = Access::new(profile, sources, grants);
        // Releases come from GitHub anyway, unless the project says where else to get things.
        let uses_public_sources = profile == Profile::Upstream && !sources.has_mirrors();
        if !(uses_public_sources && host == PUBLIC_HOST) {
            access.check(host)?;
        }
        Ok(Self {
            remote: format!("https://{repository}"),
            trust: Trust::Foreign {
                credentials: access.lends_credentials(host),
                // GitHub redirects a renamed repository, whose binaries keep the old name. Another
                // host could redirect to one that is not allowed.
                redirects: host == PUBLIC_HOST,
            },
        })
    }

    pub(in crate::source) fn remote(&self) -> &str {
        &self.remote
    }

    /// Its folder, if it is on this machine.
    pub(super) fn path(&self) -> Option<&Path> {
        self.remote
            .starts_with('/')
            .then(|| Path::new(&self.remote))
    }
}

/// A path or a URL that the user gave.
impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = text.strip_prefix("file://").unwrap_or(text);
        let remote = match Path::new(path).canonicalize() {
            Ok(path) if path.is_dir() => path.to_string_lossy().into_owned(),
            _ if path.contains(':') && !path.starts_with(['-', '/']) => text.to_owned(),
            _ => {
                return Err(format!(
                    "`{text}` is neither a folder nor the URL of a git repository"
                ));
            }
        };
        Ok(Self {
            remote,
            trust: Trust::User,
        })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&without_password(&self.remote))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(Profile::Upstream, "{}", "github.com/a/b", true)]
    #[case(Profile::Upstream, "{}", "git.example.com/a/b", false)]
    #[case(
        Profile::Upstream,
        "{ terraform: { url: 'https://mirror.test' } }",
        "github.com/a/b",
        false
    )]
    #[case(Profile::StandIn, "{}", "github.com/a/b", false)]
    #[case(Profile::StandIn, "{ allow: [github.com] }", "github.com/a/b", true)]
    fn a_binary_leads_only_to_an_allowed_host(
        #[case] profile: Profile,
        #[case] sources: &str,
        #[case] repository: &str,
        #[case] is_allowed: bool,
    ) {
        let (sources, _) = crate::yaml::parse(sources, "sources").unwrap();
        let origin = Origin::named_by_binary(repository, profile, &sources, &Grants::default());
        assert_eq!(origin.is_ok(), is_allowed);
    }
}
