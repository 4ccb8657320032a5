//! Recognises an issue about a module by the name of its repository.

use itertools::Itertools;

use super::upgrade::versions;
use crate::axis::Version;
use crate::text::regex;

/// The module whose repository has the issue.
#[derive(Debug, Clone)]
pub struct ReportedModule {
    /// Its address in the registry.
    pub source: String,
    pub version: Option<Version>,
    /// Every version number in the issue. One of them may be a release that is said to work.
    pub mentioned: Vec<Version>,
}

impl ReportedModule {
    /// The registry requires a module's repository to be called `terraform-PROVIDER-NAME`.
    pub(super) fn of(issue_url: &str, text: &str) -> Option<Self> {
        let repository =
            regex!(r"/([\w-]+)/terraform-([a-z0-9]+)-([\w-]+)/issues/").captures(issue_url)?;
        let (_, [namespace, provider, name]) = repository.extract();
        if provider == "provider" || provider == "plugin" {
            return None;
        }
        let source = format!("{namespace}/{name}/{provider}");
        let labelled = regex!(r"(?i)module version[^0-9\n]{0,30}\n?[^0-9\n]{0,12}([0-9.]+)");
        let after_label = labelled.captures(text).map(|found| found[1].to_owned());
        let after_address = text
            .split_once(&source)
            .and_then(|(_, rest)| rest.lines().next());
        let version = [after_label.as_deref(), after_address]
            .into_iter()
            .flatten()
            .find_map(|text| versions(text).into_iter().next());
        Some(Self {
            source,
            version,
            mentioned: versions(text).into_iter().unique().collect(),
        })
    }
}
