//! The commits between two versions.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::{History, NO_TREES, lines, parse_hash};
use crate::axis::CommitId;

/// The most commits between two versions that are read, counting those on merged branches.
const MAX_COMMITS: usize = 50_000;
/// How much of a commit's message is kept, in bytes.
const MAX_MESSAGE: usize = 4000;

/// A commit on the main line. A merged pull request is one such commit.
#[derive(Debug, Clone)]
pub struct LoggedCommit {
    pub hash: CommitId,
    /// The first parent.
    pub parent: CommitId,
    pub message: String,
    /// For a merge, the hash and message of each commit that it brings in.
    pub merged: Vec<(CommitId, String)>,
}

/// What lies between an older and a newer version.
#[derive(Debug, Clone)]
pub struct CommitRange {
    /// The newer version's first parents that the older lacks, oldest first.
    pub commits: Vec<LoggedCommit>,
    /// The messages of the commits that only the older has, as on a release branch.
    pub only_in_older: Vec<String>,
}

/// One entry of `git log`.
struct Entry {
    parents: Vec<CommitId>,
    message: String,
}

impl History {
    pub async fn between(&self, older: &CommitId, newer: &CommitId) -> Result<CommitRange> {
        let mut entries = self.log(older, newer).await?;
        let mut main_line = Vec::new();
        let mut next = Some(newer.clone());
        while let Some((hash, entry)) = next.and_then(|hash| entries.remove_entry(&hash)) {
            next = entry.parents.first().cloned();
            main_line.push((hash, entry));
        }

        let mut commits = Vec::new();
        for (hash, entry) in main_line.into_iter().rev() {
            let (parent, others) = entry
                .parents
                .split_first()
                .context("the two versions share no history")?;
            let (mut merged, mut pending) = (Vec::new(), others.to_vec());
            while let Some(hash) = pending.pop() {
                if let Some(entry) = entries.remove(&hash) {
                    pending.extend(entry.parents);
                    merged.push((hash, entry.message));
                }
            }
            commits.push(LoggedCommit {
                hash,
                parent: parent.clone(),
                message: entry.message,
                merged,
            });
        }
        let only_in_older = self.log(newer, older).await?.into_values();
        Ok(CommitRange {
            commits,
            only_in_older: only_in_older.map(|entry| entry.message).collect(),
        })
    }

    /// The messages of those of `commits` that can be had. Each is named by its whole hash.
    pub async fn messages(&self, commits: &[CommitId]) -> Result<HashMap<CommitId, String>> {
        let hashes = commits.iter().map(CommitId::as_str).collect_vec();
        let present = self.sizes(&hashes).await?;
        let missing = hashes.iter().filter(|hash| !present.contains_key(**hash));
        let refspecs = missing
            .map(|hash| format!("+{hash}:refs/commits/{hash}"))
            .collect_vec();
        if !refspecs.is_empty() {
            // A message may name a commit of a fork or a deleted branch, which is no fault.
            self.fetch(NO_TREES, &refspecs).await.ok();
        }
        let present = self.sizes(&hashes).await?.into_keys().collect_vec();
        if present.is_empty() {
            return Ok(HashMap::new());
        }
        let entries = self
            .entries(&["--no-walk", "--stdin"], lines(&present))
            .await?;
        Ok(entries
            .into_iter()
            .map(|(hash, entry)| (hash, entry.message))
            .collect())
    }

    /// The commits that `newer` has and `older` lacks.
    async fn log(&self, older: &CommitId, newer: &CommitId) -> Result<HashMap<CommitId, Entry>> {
        let (range, limit) = (
            format!("{older}..{newer}"),
            format!("--max-count={}", MAX_COMMITS + 1),
        );
        let entries = self.entries(&[&limit, &range], String::new()).await?;
        ensure!(
            entries.len() <= MAX_COMMITS,
            "more than {MAX_COMMITS} commits lie between the two versions"
        );
        Ok(entries)
    }

    /// Runs `git log` with the options in `selection`.
    async fn entries(&self, selection: &[&str], input: String) -> Result<HashMap<CommitId, Entry>> {
        // A message cannot hold a NUL, so one marks the line that starts each entry.
        let start = ["log", "--no-show-signature", "--format=%x00%H %P%n%B"];
        let arguments = [&start, selection].concat();
        let mut read: Vec<(String, String)> = Vec::new();
        let add = |line: &str| match (line.strip_prefix('\0'), read.last_mut()) {
            (Some(hashes), _) => read.push((hashes.to_owned(), String::new())),
            (None, Some((_, message))) if message.len() < MAX_MESSAGE => {
                message.extend([&line[..line.floor_char_boundary(MAX_MESSAGE)], "\n"]);
            }
            _ => {}
        };
        self.git.stream(&arguments, input, add).await?;
        let entry = |(hashes, message): (String, String)| {
            let mut parents: Vec<CommitId> =
                hashes.split_whitespace().map(parse_hash).try_collect()?;
            ensure!(!parents.is_empty(), "git printed a commit with no hash");
            Ok((parents.remove(0), Entry { parents, message }))
        };
        read.into_iter().map(entry).collect()
    }
}
