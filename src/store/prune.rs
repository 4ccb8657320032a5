//! Keeps the store within its size: least recently used first, and never what is in use.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use itertools::Itertools;

use super::Store;
use super::package::Index;
use crate::host::OrLog;
use crate::text::short_regex;

/// While the store fits, the logs of this many runs are kept, and those of any run in the last day.
const KEPT_RUNS: usize = 20;
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);
/// A scratch folder is locked a moment after it is made.
const GRACE_PERIOD: Duration = Duration::from_secs(10);

/// What to remove.
#[derive(Debug, Clone, Copy)]
pub struct PrunePolicy {
    pub max_size: ByteSize,
    /// Also remove what has not been used for this long.
    pub max_idle: Option<Duration>,
}

/// What was removed, and what is left.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pruned {
    pub files: usize,
    pub freed: ByteSize,
    pub left: ByteSize,
}

/// A file or a folder that counts towards the store's size.
struct Prunable {
    idle: Duration,
    size: u64,
    path: PathBuf,
}

impl Store {
    /// Prunes to `max_size`. Measuring the store costs more than a quick cell's overhead, so it is
    /// skipped if the store fitted within the last day and has gained nothing since.
    pub fn trim(&self, max_size: ByteSize) {
        let key = format!("fits in {}", max_size.as_u64());
        let gained = ["blobs", "roots", "repositories"]
            .iter()
            .filter_map(|folder| age(&self.root.join(folder)))
            .min();
        if self
            .recall::<()>(&key)
            .is_some_and(|((), since)| since < DAY && Some(since + GRACE_PERIOD) < gained)
        {
            return;
        }
        if self
            .prune(PrunePolicy {
                max_size,
                max_idle: None,
            })
            .is_ok_and(|pruned| pruned.left <= max_size)
        {
            self.remember(&key, &())
                .or_log("cannot note that the store fits");
        }
    }

    pub fn prune(&self, policy: PrunePolicy) -> Result<Pruned> {
        let prunable = self
            .prunable()
            .sorted_by_key(|prunable| Reverse(prunable.idle))
            .collect_vec();
        let mut pruned = Pruned {
            left: ByteSize(prunable.iter().map(|prunable| prunable.size).sum()),
            ..Pruned::default()
        };
        for Prunable { idle, size, path } in prunable {
            if (pruned.left > policy.max_size || policy.max_idle.is_some_and(|limit| idle >= limit))
                && let Some(_unused) = claim(&path)
                && self.remove(&path).is_ok()
            {
                tracing::debug!(path = %path.display(), size, "pruned");
                pruned.files += 1;
                pruned.freed += size;
                pruned.left -= size;
            }
        }
        if pruned.files > 0 {
            self.drop_dangling_packages();
        }
        let dead = entries(&self.root.join("tmp")).filter(|path| age(path) > Some(GRACE_PERIOD));
        let runs = entries(&self.runs())
            .sorted_by_cached_key(|path| age(path))
            .skip(KEPT_RUNS);
        for folder in dead.chain(runs.filter(|path| age(path) > Some(DAY))) {
            if let Some(_unused) = claim(&folder) {
                fs::remove_dir_all(folder).or_log("cannot remove an old folder of the store");
            }
        }
        if let Some(limit) = policy.max_idle {
            let notes = entries(&self.root.join("notes")).filter(|path| age(path) >= Some(limit));
            for path in notes {
                fs::remove_file(path).or_log("cannot remove an old note of the store");
            }
        }
        Ok(pruned)
    }

    fn prunable(&self) -> impl Iterator<Item = Prunable> {
        let prunable = |used: &Path, size, path| Prunable {
            idle: age(used).unwrap_or_default(),
            size,
            path,
        };
        let blobs = entries(&self.blobs()).filter_map(move |path| {
            Some(prunable(
                &self.stamp_of(&path),
                path.metadata().ok()?.len(),
                path,
            ))
        });
        let roots = entries(&self.root.join("roots")).filter_map(move |path| {
            let record = path.join("size");
            Some(prunable(
                &record,
                fs::read_to_string(&record).ok()?.trim().parse().ok()?,
                path,
            ))
        });
        // Keep recent runs, since the user has just been told where their logs are.
        let runs = entries(&self.runs()).filter(|path| age(path) > Some(HOUR));
        let folders = entries(&self.root.join("repositories"))
            .chain(runs)
            .map(move |path| {
                let files = walkdir::WalkDir::new(&path).into_iter().flatten();
                prunable(
                    &path.clone(),
                    files
                        .filter_map(|file| Some(file.metadata().ok()?.len()))
                        .sum(),
                    path,
                )
            });
        blobs.chain(roots).chain(folders)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        if path.is_dir() {
            // Rename it first, so that no other process finds it half deleted.
            return Ok(fs::rename(path, self.scratch()?.path().join("pruned"))?);
        }
        fs::remove_file(path)?;
        fs::remove_file(self.stamp_of(path)).ok();
        Ok(())
    }

    fn stamp_of(&self, blob: &Path) -> PathBuf {
        self.root
            .join("stamps")
            .join(blob.file_name().unwrap_or_default())
    }

    fn drop_dangling_packages(&self) {
        for path in entries(&self.root.join("packages")) {
            let index = fs::read(&path)
                .ok()
                .and_then(|json| serde_json::from_slice::<Index>(&json).ok());
            if index.is_some_and(|index| !self.blobs().join(index.main.as_str()).exists()) {
                fs::remove_file(path).or_log("cannot remove the record of a pruned package");
            }
        }
    }
}

/// The entries of `folder` that have a name of the store's making. The store's root may be a folder
/// in which the user already had a `tmp` or `notes`.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let made = short_regex!(
        r"^(?:[0-9a-f]{32}){1,2}$|^tfrepro-scratch-|^(?:journal|[0-9T-]{17}Z)-[0-9a-f]{8,24}$"
    );
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(|entry| made.is_match(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
}

fn age(path: &Path) -> Option<Duration> {
    Some(
        path.metadata()
            .ok()?
            .modified()
            .ok()?
            .elapsed()
            .unwrap_or_default(),
    )
}

/// Locks `path`, unless someone is using it.
fn claim(path: &Path) -> Option<File> {
    File::open(path).ok().filter(|file| file.try_lock().is_ok())
}
