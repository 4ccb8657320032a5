//! Git ranges: which commits they hold, and the sources of each. The runner builds them.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::git::{Git, Trust};
use super::{History, Origin};
use crate::axis::{CommitId, GitRange, Platform};
use crate::error::bad_input;
use crate::store::Store;
use crate::text::regex;

/// How much of a hash names a commit on an axis.
const SHORT: usize = 12;

/// One commit, with the command and image that build it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    /// A URL, or an absolute path.
    remote: String,
    pub hash: CommitId,
    pub build: String,
    pub image: Option<String>,
    /// Set for a commit between two releases, of which only the files that are needed are fetched.
    #[serde(default)]
    origin: Option<Origin>,
}

/// The store's copy of a repository, which `prune` leaves alone while this lives.
struct LocalCopy {
    git: Git,
    _lease: File,
}

impl LocalCopy {
    /// Opens the copy of `remote`, and brings it up to date unless it has the commit `needed`.
    async fn open(
        store: &Store,
        remote: &str,
        needed: Option<&CommitId>,
        offline: bool,
    ) -> Result<Self> {
        let _only_writer = store.exclusive(&format!("repository {remote}")).await?;
        let (folder, lease) = store.repository(remote)?;
        let git = Git::open(&folder, Trust::User).await?;
        let has_needed = match needed {
            Some(commit) => git.commit(commit.as_str()).await.is_ok(),
            None => false,
        };
        if !has_needed && (!offline || Path::new(remote).is_absolute()) {
            git.fetch_all(remote).await?;
        }
        Ok(Self { git, _lease: lease })
    }
}

impl Commit {
    /// The commits of `range` along first parents, oldest first. A path in it is relative to `base`.
    pub(super) async fn list(
        range: &GitRange,
        base: &Path,
        store: &Store,
        offline: bool,
    ) -> Result<Vec<Self>> {
        let (from, to, name) = (&range.from, &range.to, without_password(&range.git));
        let remote = match base.join(&range.git).canonicalize() {
            Ok(path) => path.to_string_lossy().into_owned(),
            Err(_) if range.git.contains(':') => range.git.clone(),
            Err(error) => return Err(bad_input!("there is no repository at {name}: {error}")),
        };
        let copy = LocalCopy::open(store, &remote, None, offline).await;
        let git = &copy
            .as_ref()
            .map_err(|error| anyhow::anyhow!("cannot fetch {name}: {error:#}"))?
            .git;
        let end = async |reference| {
            git.commit(reference)
                .await
                .map_err(|error| bad_input!("{name}: {error}"))
        };
        let (oldest, newest) = (end(from).await?, end(to).await?);
        let later = git
            .run(&[
                "rev-list",
                "--first-parent",
                "--reverse",
                &format!("{oldest}..{newest}"),
            ])
            .await?;
        if later.is_empty() && oldest != newest {
            return Err(bad_input!(
                "{name}: `{to}` is older than `{from}`; `from` is the oldest commit"
            ));
        }
        // A release is often tagged on a release branch. Include the commit where that branch forked,
        // or the next commit would be blamed for every difference between the two branches.
        let fork = match later.lines().next() {
            Some(first) => git
                .commit(&format!("{first}~"))
                .await
                .ok()
                .filter(|parent| *parent != oldest),
            None => None,
        };
        let hashes = [oldest.as_str()]
            .into_iter()
            .chain(fork.as_deref())
            .chain(later.lines());
        let commit = |hash: &str| {
            let hash = hash.parse().map_err(anyhow::Error::msg)?;
            Ok(Self {
                remote: remote.clone(),
                hash,
                build: range.build.clone(),
                image: range.image.clone(),
                origin: None,
            })
        };
        hashes.map(commit).collect()
    }

    /// A commit of a repository whose [`History`] has been read.
    pub fn in_history(origin: &Origin, hash: CommitId, build: &str, image: &str) -> Self {
        Self {
            remote: origin.remote().to_owned(),
            hash,
            build: build.to_owned(),
            image: Some(image.to_owned()),
            origin: Some(origin.clone()),
        }
    }

    pub fn id(&self) -> CommitId {
        short(&self.hash)
    }

    /// The store's key for its build.
    pub fn key(&self, platform: Platform) -> String {
        format!(
            "commit {} {platform} built by {:?} in {:?}",
            self.hash, self.build, self.image
        )
    }

    /// Identifies the repository that the commit belongs to.
    pub fn repository(&self) -> crate::store::Digest {
        crate::store::Digest::of(&self.remote)
    }

    /// Writes its files into `folder`, as a tar archive with everything under `src/`.
    pub async fn archive(&self, store: &Store, offline: bool, folder: &Path) -> Result<PathBuf> {
        let write = async {
            let path = folder.join("source.tar");
            if let Some(origin) = &self.origin {
                let history = History::open(store, origin, offline).await?;
                history.archive(&self.hash, &path).await?;
                return Ok(path);
            }
            let copy = LocalCopy::open(store, &self.remote, Some(&self.hash), offline).await?;
            let output = format!("--output={}", path.display());
            copy.git
                .run(&[
                    "archive",
                    "--format=tar",
                    "--prefix=src/",
                    &output,
                    self.hash.as_str(),
                ])
                .await?;
            anyhow::Ok(path)
        };
        write.await.with_context(|| {
            format!(
                "cannot read {} from {}",
                self.id(),
                without_password(&self.remote)
            )
        })
    }
}

/// `id` at the length that axes use.
pub(super) fn short(id: &CommitId) -> CommitId {
    id.as_str()
        .get(..SHORT)
        .and_then(|start| start.parse().ok())
        .unwrap_or_else(|| id.clone())
}

pub(super) fn without_password(text: &str) -> String {
    regex!("://[^/]*@").replace_all(text, "://").into_owned()
}
