//! The history of a program's source repository.
//!
//! A repository on this machine is read where it is. Of a remote one, only what is needed is
//! fetched into the store: first commits, then the trees of those in a range, then the files that
//! they change. Any file may be missing, as it is in a partial clone.

mod diff;
mod log;
mod origin;

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
pub use diff::ChangedLine;
use itertools::Itertools;
pub use log::{CommitRange, LoggedCommit};
pub use origin::Origin;

use super::git::Git;
use crate::axis::CommitId;
use crate::store::Store;
use crate::text::list;

/// The filter that fetches commits alone.
const NO_TREES: &str = "tree:0";
/// The filter that fetches trees, and only the files that are asked for by their hash.
const NO_FILES: &str = "blob:none";

/// The store's partial copy of a repository. `prune` leaves it alone while this lives.
pub struct History {
    git: Git,
    origin: Origin,
    store: Store,
    offline: bool,
    _lease: File,
}

impl History {
    pub async fn open(store: &Store, origin: &Origin, offline: bool) -> Result<Self> {
        let key = Self::key(origin);
        let _only_writer = store.exclusive(&key).await?;
        let (folder, lease) = store.repository(&key)?;
        let git = Git::open(&folder, origin.trust).await?;
        if let Some(path) = origin.path() {
            git.borrow_objects(path).await?;
        }
        Ok(Self {
            git,
            origin: origin.clone(),
            store: store.clone(),
            offline,
            _lease: lease,
        })
    }

    /// What was fetched with the user's credentials is kept apart from what was fetched without.
    fn key(origin: &Origin) -> String {
        format!("history of {} {:?}", origin.remote(), origin.trust)
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The commit of the first of the tags `names` that the repository has.
    pub async fn tagged(&self, names: &[String]) -> Result<CommitId> {
        let references = names
            .iter()
            .map(|name| format!("refs/tags/{name}"))
            .collect_vec();
        for reference in &references {
            if let Ok(hash) = self.git.commit(reference).await {
                return parse_hash(&hash);
            }
        }
        if self.origin.path().is_none() {
            self.check_online()?;
        }
        let mut arguments = vec!["ls-remote", "--", self.origin.remote()];
        arguments.extend(references.iter().map(String::as_str));
        let listed = self.git.run(&arguments).await?;
        let listed: HashMap<&str, &str> = listed
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .map(|(hash, reference)| (reference, hash))
            .collect();
        let (reference, object) = references
            .iter()
            .find_map(|reference| Some((reference, *listed.get(reference.as_str())?)))
            .with_context(|| format!("it has no tag {}", list(names, "or")))?;
        self.fetch(NO_TREES, &[format!("+{reference}:{reference}")])
            .await?;
        parse_hash(&self.git.commit(object).await?)
    }

    /// The commit whose hash starts with `id`.
    pub async fn commit(&self, id: &CommitId) -> Result<CommitId> {
        if self.git.commit(id.as_str()).await.is_err() {
            // A server gives out a single commit only by its whole hash.
            self.fetch(NO_TREES, &["+refs/heads/*:refs/heads/*"])
                .await?;
        }
        parse_hash(&self.git.commit(id.as_str()).await?)
    }

    /// Whether `commit` is `descendant` or one of its ancestors.
    pub async fn is_ancestor(&self, commit: &CommitId, descendant: &CommitId) -> bool {
        let ask = [
            "merge-base",
            "--is-ancestor",
            commit.as_str(),
            descendant.as_str(),
        ];
        self.git.run(&ask).await.is_ok()
    }

    /// Writes the files of `commit` to `target`, as a tar archive with everything under `src/`.
    /// Files that the repository lacks are left out.
    pub(super) async fn archive(&self, commit: &CommitId, target: &Path) -> Result<()> {
        self.fetch_trees(&[commit]).await?;
        let listing = self
            .git
            .run(&["ls-tree", "-r", "-z", commit.as_str()])
            .await?;
        let files = listing
            .split('\0')
            .filter_map(|entry| {
                let (fields, path) = entry.split_once('\t')?;
                let (_mode, kind, hash) = fields.split(' ').collect_tuple()?;
                (kind == "blob").then_some((hash, path))
            })
            .collect_vec();
        let sizes = self
            .fetch_objects(files.iter().map(|(hash, _)| *hash))
            .await?;
        let missing = files.iter().filter(|(hash, _)| !sizes.contains_key(*hash));
        let left_out = missing.map(|(_, path)| excluding(path)).collect_vec();
        let output = format!("--output={}", target.display());
        let mut arguments = vec![
            "archive",
            "--format=tar",
            "--prefix=src/",
            &output,
            commit.as_str(),
            "--",
        ];
        arguments.extend(left_out.iter().map(String::as_str));
        self.git.run(&arguments).await.map(drop)
    }

    async fn fetch_trees(&self, commits: &[&CommitId]) -> Result<()> {
        let mut trees = Vec::new();
        let arguments = ["log", "--no-walk", "--stdin", "--format=%T"];
        self.git
            .stream(&arguments, lines(commits), |tree| {
                trees.push(tree.to_owned())
            })
            .await?;
        self.fetch_objects(trees.iter().map(String::as_str))
            .await
            .map(drop)
    }

    /// Fetches those of `objects` that are missing, and returns the size of each that is now there.
    async fn fetch_objects(
        &self,
        objects: impl Iterator<Item = &str>,
    ) -> Result<HashMap<String, u64>> {
        let objects = objects.unique().collect_vec();
        let sizes = self.sizes(&objects).await?;
        let missing = objects
            .iter()
            .filter(|hash| !sizes.contains_key(**hash))
            .collect_vec();
        if missing.is_empty() || self.origin.path().is_some() {
            return Ok(sizes);
        }
        self.fetch(NO_FILES, &missing).await?;
        self.sizes(&objects).await
    }

    async fn sizes(&self, objects: &[&str]) -> Result<HashMap<String, u64>> {
        let mut sizes = HashMap::new();
        let add = |line: &str| {
            // For an object that is not there, git prints `missing` in place of its size.
            if let Some((hash, size)) = line.split_once(' ')
                && let Ok(size) = size.parse()
            {
                sizes.insert(hash.to_owned(), size);
            }
        };
        let arguments = [
            "cat-file",
            "--buffer",
            "--batch-check=%(objectname) %(objectsize)",
        ];
        self.git.stream(&arguments, lines(objects), add).await?;
        Ok(sizes)
    }

    /// Fetches refspecs or hashes. The remote is named only for this one command, so that no other
    /// command fetches a missing object by itself.
    async fn fetch(&self, filter: &str, wanted: &[impl std::fmt::Display]) -> Result<()> {
        if self.origin.path().is_some() {
            return Ok(());
        }
        self.check_online()?;
        let _only_writer = self.store.exclusive(&Self::key(&self.origin)).await?;
        let url = format!("remote.origin.url={}", self.origin.remote());
        let default_filter = format!("remote.origin.partialclonefilter={filter}");
        let mut arguments = vec![
            "-c",
            &url,
            "-c",
            "remote.origin.promisor=true",
            "-c",
            &default_filter,
        ];
        if filter == NO_FILES {
            // Otherwise the server would take our commits to mean that we have their files.
            arguments.extend(["-c", "fetch.negotiationAlgorithm=noop"]);
        }
        let filter = format!("--filter={filter}");
        arguments.extend([
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--no-auto-maintenance",
            &filter,
            "--stdin",
            "origin",
        ]);
        self.git.stream(&arguments, lines(wanted), |_| {}).await
    }

    fn check_online(&self) -> Result<()> {
        ensure!(
            !self.offline,
            "it is not in the store, and --offline forbids fetching it"
        );
        Ok(())
    }
}

fn parse_hash(text: &str) -> Result<CommitId> {
    text.parse().map_err(anyhow::Error::msg)
}

fn lines(items: &[impl std::fmt::Display]) -> String {
    items.iter().map(|item| format!("{item}\n")).collect()
}

/// The pathspec that leaves out exactly `path`.
fn excluding(path: &str) -> String {
    format!(":(exclude,literal){path}")
}
