//! The user's own builds: executables on the host, and the commits of git ranges.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::commits::{Commit, short};
use crate::axis::{CommitId, Component, GitRange, Platform, Revision};
use crate::error::bad_input;
use crate::store::{Fetched, Package, Store, stamp};

/// How many git ranges of a program are remembered between runs.
const RECENT_RANGES: usize = 8;

/// The full path or commit behind each short name on an axis.
#[derive(Default)]
struct Named {
    paths: HashMap<(Component, PathBuf), PathBuf>,
    commits: HashMap<(Component, CommitId), Commit>,
}

/// Finds and stores builds that are not releases.
pub struct OwnBuilds {
    store: Store,
    offline: bool,
    named_builds: Mutex<Named>,
}

impl OwnBuilds {
    pub fn new(store: Store, offline: bool) -> Self {
        Self {
            store,
            offline,
            named_builds: Mutex::default(),
        }
    }

    /// Notes that `path` is relative to `base`. The axis keeps it as written, as snapshots need.
    pub fn add_path(&self, component: &Component, path: &Path, base: &Path) -> Result<Revision> {
        let whole = base.join(path);
        if !whole.is_file() {
            return Err(bad_input!("{component}: {} is not a file", whole.display()));
        }
        self.named_builds
            .lock()
            .paths
            .insert((component.clone(), path.to_owned()), whole);
        Ok(Revision::Local(path.to_owned()))
    }

    pub async fn add_range(
        &self,
        component: &Component,
        range: &GitRange,
        base: &Path,
    ) -> Result<Vec<Revision>> {
        let commits = Commit::list(range, base, &self.store, self.offline).await?;
        self.add_commits(component, commits).await
    }

    /// Makes `commits` usable as values of an axis.
    pub async fn add_commits(
        &self,
        component: &Component,
        commits: Vec<Commit>,
    ) -> Result<Vec<Revision>> {
        let _only_writer = self.store.exclusive(&recent_key(component)).await?;
        let mut recent = self.recent(component);
        recent.retain(|earlier| *earlier != commits);
        recent.insert(0, commits.clone());
        recent.truncate(RECENT_RANGES);
        self.store.remember(&recent_key(component), &recent)?;
        let revisions = commits
            .iter()
            .map(|commit| Revision::Commit(commit.id()))
            .collect();
        self.named_builds.lock().commits.extend(
            commits
                .into_iter()
                .map(|commit| ((component.clone(), commit.id()), commit)),
        );
        Ok(revisions)
    }

    /// The ranges that were last given for `component`, the latest first.
    fn recent(&self, component: &Component) -> Vec<Vec<Commit>> {
        self.store
            .recall(&recent_key(component))
            .map(|(ranges, _)| ranges)
            .unwrap_or_default()
    }

    /// A commit of this run's ranges, else of a recent one, so that one cell of a result can be
    /// run again by its name.
    pub fn commit(&self, component: &Component, id: &CommitId) -> Result<Commit> {
        let named = |commit: &Commit| commit.hash.as_str().starts_with(id.as_str());
        let earlier = || self.recent(component).into_iter().flatten().find(named);
        self.named_builds
            .lock()
            .commits
            .get(&(component.clone(), short(id)))
            .cloned()
            .or_else(earlier)
            .ok_or_else(|| {
                bad_input!(
                    "git:{id} is in no range of {component}; give one, as in \
                 --set '{component}={{git: REPOSITORY, from: {id}, to: {id}, build: COMMAND}}'"
                )
            })
    }

    /// A commit that has been built.
    pub async fn built(
        &self,
        component: &Component,
        id: &CommitId,
        platform: Platform,
    ) -> Result<Package> {
        let key = self.commit(component, id)?.key(platform);
        self.store
            .stored(&key)
            .await
            .with_context(|| format!("{component} git:{id} has not been built"))
    }

    /// A copy of an executable on the host, taken again whenever the file has changed.
    pub async fn local(&self, component: &Component, path: &Path) -> Result<Package> {
        let whole = self
            .named_builds
            .lock()
            .paths
            .get(&(component.clone(), path.to_owned()))
            .cloned();
        let path = whole.as_deref().unwrap_or(path).canonicalize()?;
        let key = format!("{} as {}", path.display(), stamp(&path.metadata()?));
        let copy = async |folder: PathBuf| {
            tokio::fs::copy(&path, folder.join("build")).await?;
            Ok(Fetched::built(folder.join("build")))
        };
        self.store.package(&key, copy).await
    }
}

fn recent_key(component: &Component) -> String {
    format!("recent git ranges of {component}")
}
