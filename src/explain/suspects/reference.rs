//! Finds the commit of a release, or of a Go module's version.

use anyhow::Result;
use itertools::Itertools;

use crate::axis::{CommitId, Version};
use crate::binary::Module;
use crate::source::History;
use crate::text::regex;

/// How a version is found in its repository.
#[derive(Debug, PartialEq, Eq)]
pub enum Reference {
    /// The first of these that exists.
    Tags(Vec<String>),
    Commit(CommitId),
}

impl Reference {
    pub fn of_release(version: &Version) -> Self {
        Self::Tags(vec![format!("v{version}"), version.to_string()])
    }

    pub fn of_module(module: &Module) -> Self {
        let version = module.version.trim_end_matches("+incompatible");
        // A version that was never tagged ends with the time and the start of its commit's hash.
        let pseudo_version = regex!(r"[0-9]{14}-([0-9a-f]{12})$").captures(version);
        if let Some(commit) = pseudo_version.and_then(|parts| parts[1].parse().ok()) {
            return Self::Commit(commit);
        }
        // A module in a folder of its repository has that folder in its tags.
        let path = regex!(r"/v[0-9]+$").replace(&module.path, "");
        let tag = path.split('/').skip(3).chain([version]).join("/");
        Self::Tags(vec![tag])
    }

    pub async fn resolve(&self, history: &History) -> Result<CommitId> {
        match self {
            Self::Tags(names) => history.tagged(names).await,
            Self::Commit(id) => history.commit(id).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("github.com/a/b/v2", "v2.1.0", Reference::Tags(vec!["v2.1.0".into()]))]
    #[case("github.com/a/b/service/c", "v1.2.0", Reference::Tags(vec!["service/c/v1.2.0".into()]))]
    #[case("github.com/a/b", "v1.2.1-0.20241111215639-63279be090d7", Reference::Commit("63279be090d7".parse().unwrap()))]
    fn a_modules_version_leads_to_a_tag_or_commit(
        #[case] path: &str,
        #[case] version: &str,
        #[case] want: Reference,
    ) {
        let (path, version) = (path.to_owned(), version.to_owned());
        assert_eq!(Reference::of_module(&Module { path, version }), want);
    }
}
