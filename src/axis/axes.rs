//! A cell's coordinates: one value on each axis.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Axis, Component, Name, Product, Version};
use crate::yaml::{as_text, checked_text};

checked_text!(
    /// A commit's hash.
    CommitId,
    "[0-9a-f]{7,64}",
    "a commit hash"
);

/// A value on an ordered axis: which version of a program, or of anything else with releases.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Revision {
    Release(Version),
    /// A commit of a git range, written `git:HASH`.
    Commit(CommitId),
    /// An executable on the host, written as a path that starts with `/`, `./` or `../`.
    Local(PathBuf),
}

impl Revision {
    pub fn release(&self) -> Option<&Version> {
        match self {
            Self::Release(version) => Some(version),
            Self::Commit(_) | Self::Local(_) => None,
        }
    }

    /// The release's version. A build from source counts as newer than every release.
    pub fn version(&self) -> Version {
        self.release().cloned().unwrap_or(Version::UNRELEASED)
    }

    /// The tag or commit that this was built from. Terraform, OpenTofu and the public registries
    /// all tag a release as `v1.2.3`.
    pub fn git_reference(&self) -> Option<String> {
        match self {
            Self::Release(version) => Some(format!("v{version}")),
            Self::Commit(commit) => Some(commit.to_string()),
            Self::Local(_) => None,
        }
    }

    /// Sorts releases from oldest to newest, followed by commits and local builds, which keep
    /// their order. Duplicates are dropped.
    pub fn in_order(revisions: impl IntoIterator<Item = Self>) -> Vec<Self> {
        revisions
            .into_iter()
            .unique()
            .sorted_by_key(|revision| (revision.release().is_none(), revision.release().cloned()))
            .collect()
    }

    pub(super) fn looks_local(text: &str) -> bool {
        ["/", "./", "../"]
            .iter()
            .any(|start| text.starts_with(start))
    }
}

impl FromStr for Revision {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_prefix("git:") {
            Some(commit) => commit.parse().map(Self::Commit),
            None if Self::looks_local(text) => Ok(Self::Local(text.into())),
            None => text.parse().map(Self::Release),
        }
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Release(version) => version.fmt(f),
            Self::Commit(commit) => write!(f, "git:{commit}"),
            Self::Local(path) => path.display().fmt(f),
        }
    }
}

as_text!(Revision);

/// A position on an axis.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(untagged)]
pub enum Value {
    Name(Name),
    Revision(Revision),
}

impl Value {
    pub fn parse(axis: &Axis, text: &str) -> Result<Self, String> {
        if axis.is_ordered() {
            text.parse().map(Self::Revision)
        } else {
            text.parse().map(Self::Name)
        }
    }

    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Name(name) => Some(name),
            Self::Revision(_) => None,
        }
    }

    pub fn revision(&self) -> Option<&Revision> {
        match self {
            Self::Revision(revision) => Some(revision),
            Self::Name(_) => None,
        }
    }

    pub fn release(&self) -> Option<&Version> {
        self.revision()?.release()
    }
}

impl From<Version> for Value {
    fn from(version: Version) -> Self {
        Self::Revision(Revision::Release(version))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Revision(revision) => revision.fmt(f),
        }
    }
}

/// One value on each axis, written `image=alpine terraform=1.9.8`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "BTreeMap<Axis, String>")]
pub struct Axes(
    /// Sorted by axis. The pairs are shared, since a run can have a million cells.
    Arc<[Arc<(Axis, Value)>]>,
);

impl Axes {
    pub fn get(&self, axis: &Axis) -> Option<&Value> {
        self.iter()
            .find(|(candidate, _)| *candidate == axis)
            .map(|(_, value)| value)
    }

    /// The axis and value in the same dimension as `axis`. For a core, that may be the other core.
    pub fn in_dimension(&self, axis: &Axis) -> Option<(&Axis, &Value)> {
        self.iter()
            .find(|(candidate, _)| candidate.is_same_dimension(axis))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Axis, &Value)> {
        self.0.iter().map(|pair| (&pair.0, &pair.1))
    }

    /// These coordinates with `axis` at `value`. One core replaces the other.
    pub fn with(&self, axis: &Axis, value: Value) -> Self {
        self.apart_from(axis)
            .chain([Arc::new((axis.clone(), value))])
            .collect()
    }

    /// These coordinates with no value on `axis`.
    pub fn without(&self, axis: &Axis) -> Self {
        self.apart_from(axis).collect()
    }

    /// These coordinates, and those of `other` on the axes that these lack.
    pub fn or(self, other: &Self) -> Self {
        let lacking = other
            .0
            .iter()
            .filter(|pair| self.in_dimension(&pair.0).is_none());
        match lacking.collect_vec() {
            lacking if lacking.is_empty() => self,
            lacking => self.0.iter().chain(lacking).cloned().collect(),
        }
    }

    fn apart_from(&self, axis: &Axis) -> impl Iterator<Item = Arc<(Axis, Value)>> {
        self.0
            .iter()
            .filter(|pair| !pair.0.is_same_dimension(axis))
            .cloned()
    }

    pub fn image(&self) -> Option<&Name> {
        self.get(&Axis::Image)?.name()
    }

    pub fn variant(&self) -> Option<&Name> {
        self.get(&Axis::Variant)?.name()
    }

    pub fn core(&self) -> Option<(Product, &Revision)> {
        self.iter().find_map(|(axis, value)| match axis {
            Axis::Version(Component::Core(product)) => Some((*product, value.revision()?)),
            _ => None,
        })
    }
}

impl<Pair: Into<Arc<(Axis, Value)>>> FromIterator<Pair> for Axes {
    fn from_iter<I: IntoIterator<Item = Pair>>(pairs: I) -> Self {
        Self(
            pairs
                .into_iter()
                .map(Into::into)
                .sorted_by(|a, b| a.0.cmp(&b.0))
                .collect(),
        )
    }
}

impl TryFrom<BTreeMap<Axis, String>> for Axes {
    type Error = String;

    fn try_from(texts: BTreeMap<Axis, String>) -> Result<Self, String> {
        let pair = |(axis, text): (Axis, String)| Ok((axis.clone(), Value::parse(&axis, &text)?));
        texts.into_iter().map(pair).collect()
    }
}

impl Serialize for Axes {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.iter())
    }
}

impl fmt::Display for Axes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pairs = self
            .iter()
            .format_with(" ", |(axis, value), f| f(&format_args!("{axis}={value}")));
        write!(f, "{pairs}")
    }
}

impl FromStr for Axes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let pair = |word: &str| {
            let (axis, value) = word
                .split_once('=')
                .ok_or_else(|| format!("`{word}` is not AXIS=VALUE"))?;
            let axis = axis.parse()?;
            Value::parse(&axis, value).map(|value| (axis, value))
        };
        text.split_whitespace().map(pair).collect()
    }
}
