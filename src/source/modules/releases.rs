//! The versions of a module call: those of its registry, or the tags of its repository.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::Modules;
use super::address::{Address, Remote};
use super::calls::{Call, calls};
use crate::axis::{Constraint, ModuleName, Pick, Product, Version};
use crate::error::bad_input;
use crate::scenario::Files;
use crate::text::regex;

/// A call of a registry or git module that has versions.
#[derive(Debug, Clone)]
pub struct VersionedCall {
    pub name: ModuleName,
    address: Address,
    /// What its `version` or its `ref` allows. A branch or a commit allows no version.
    pub written: Option<Constraint>,
}

impl VersionedCall {
    pub(super) fn of(call: &Call, core: Product) -> Option<Self> {
        let address = Address::parse(&call.source, core).ok()??;
        let written = match (&address.package, &call.version) {
            (Remote::Registry { .. }, None) => Some(Constraint::default()),
            (Remote::Registry { .. }, Some(version)) => Some(version.parse().ok()?),
            (Remote::Git { reference, .. }, None) => {
                split_tag(reference).and_then(|(_, version)| version.to_string().parse().ok())
            }
            _ => return None,
        };
        Some(Self {
            name: call.name.parse().ok()?,
            address,
            written,
        })
    }

    /// Those in `files`, one for each name.
    pub fn all(files: &Files, core: Product) -> Vec<Self> {
        let all = files.texts().flat_map(|(path, text)| calls(path, text));
        all.filter_map(|call| Self::of(&call, core))
            .unique_by(|call| call.name.clone())
            .collect()
    }

    /// Whether `other` calls the same module, at whatever version.
    pub fn has_source_of(&self, other: &Self) -> bool {
        let is_same_package = match (&self.address.package, &other.address.package) {
            (Remote::Git { url: one, .. }, Remote::Git { url: other, .. }) => one == other,
            (one, other) => one == other,
        };
        is_same_package && self.address.folder == other.address.folder
    }
}

/// The text before the version in a tag, such as `v` or `vpc/v`, and the version.
fn split_tag(tag: &str) -> Option<(&str, Version)> {
    let parts = regex!(r"^(\w[\w./-]*?)??([0-9]+\.[0-9]+\.[0-9]+(?:-[\w.-]+)?)$").captures(tag)?;
    let prefix = parts.get(1).map_or("", |prefix| prefix.as_str());
    Some((prefix, parts[2].parse().ok()?))
}

/// The versions of one call, each with the address that it is fetched from.
pub(super) type Releases = BTreeMap<Version, Address>;

impl Modules {
    /// Every version of `call`, oldest first.
    pub async fn versions(&self, call: &VersionedCall) -> Result<Vec<Version>> {
        Ok(self.releases(call).await?.into_keys().collect())
    }

    async fn releases(&self, call: &VersionedCall) -> Result<Releases> {
        let address = &call.address;
        self.registries.access.check(&address.package.host())?;
        let mut releases = Releases::new();
        match &address.package {
            Remote::Registry { host, path } => {
                for version in self.published_versions(host, path).await? {
                    releases.insert(version, address.clone());
                }
            }
            Remote::Git {
                url,
                remote,
                reference,
            } => {
                // A repository of several modules has a series of tags for each.
                let series = split_tag(reference).map_or("", |(prefix, _)| prefix);
                for tag in self.tags(url, remote).await? {
                    let Some((prefix, version)) = split_tag(&tag) else {
                        continue;
                    };
                    if prefix.trim_end_matches('v') == series.trim_end_matches('v') {
                        let (url, remote) = (url.clone(), remote.clone());
                        let package = Remote::Git {
                            url,
                            remote,
                            reference: tag,
                        };
                        releases.insert(
                            version,
                            Address {
                                package,
                                ..address.clone()
                            },
                        );
                    }
                }
            }
            Remote::Archive(_) => {}
        }
        Ok(releases)
    }

    /// The versions of `call` that any of `picks` selects. Each has to select one.
    pub(super) async fn select(&self, call: &VersionedCall, picks: &[Pick]) -> Result<Releases> {
        let package = &call.address.package;
        let all = self.releases(call).await;
        let all = all.with_context(|| format!("cannot list the versions of {package}"))?;
        let mut selected = Releases::new();
        for pick in picks {
            let versions = pick.among(all.keys());
            if versions.is_empty() {
                return Err(bad_input!(
                    "module.{}: there is no version {pick}",
                    call.name
                ));
            }
            selected.extend(versions.into_iter().map(|at| (at.clone(), all[at].clone())));
        }
        Ok(selected)
    }

    /// The version that `call` gets as it is written: the newest that it allows.
    pub async fn written_version(&self, call: &VersionedCall) -> Result<Option<Version>> {
        let Some(constraint) = &call.written else {
            return Ok(None);
        };
        if let Some(version) = constraint.exact() {
            return Ok(Some(version.clone()));
        }
        let versions = self.versions(call).await?;
        Ok(versions
            .into_iter()
            .rfind(|version| constraint.selects(version)))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("v1.2.3", Some(("v", "1.2.3")))]
    #[case("10.2.3", Some(("", "10.2.3")))]
    #[case("vpc/v11.0.0-rc1", Some(("vpc/v", "11.0.0-rc1")))]
    #[case("s3-1.0.0", Some(("s3-", "1.0.0")))]
    #[case("main", None)]
    fn a_tag_is_a_series_and_a_version(#[case] tag: &str, #[case] want: Option<(&str, &str)>) {
        let want = want.map(|(prefix, version)| (prefix, version.parse().unwrap()));
        assert_eq!(split_tag(tag), want);
    }
}
