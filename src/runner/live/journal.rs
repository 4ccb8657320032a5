//! What a cell has in a real account, kept on the host for as long as any of it is there.
//!
//! A journal is not in the store, which may be deleted at any time. Its folder is locked while its
//! cell runs, so one that is not locked was left by a run that failed to clean up or was killed.

use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::disk;

const NOTICE: &str = "left.txt";
/// Exists while the scenario would destroy everything that the notice lists.
const COMPLETE: &str = "complete";
const SCENARIO: &str = "destroy.yaml";

pub struct Journal {
    folder: PathBuf,
    _lock: File,
}

fn root() -> Result<PathBuf> {
    let base = dirs::state_dir().or_else(dirs::data_local_dir);
    Ok(base
        .context("there is no home folder to keep a real account's state in; set XDG_STATE_HOME")?
        .join("tfrepro"))
}

impl Journal {
    pub fn open(id: &str) -> Result<Self> {
        let folder = root()?.join(id);
        let lock = || {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&folder)?;
            let lock = File::open(&folder)?;
            lock.lock().map(|()| lock)
        };
        Ok(Self {
            _lock: lock().with_context(|| format!("cannot make {}", folder.display()))?,
            folder,
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where the scenario that destroys what is left is.
    pub fn scenario(&self) -> PathBuf {
        self.folder.join(SCENARIO)
    }

    pub fn write(&self, notice: &str, scenario: &str, complete: bool) -> Result<()> {
        if complete {
            File::create(self.folder.join(COMPLETE))?;
        } else {
            fs::remove_file(self.folder.join(COMPLETE)).ok();
        }
        disk::replace(&self.scenario(), scenario)?;
        disk::replace(&self.folder.join(NOTICE), notice)
    }

    pub fn clear(&self) {
        for name in [NOTICE, SCENARIO, COMPLETE] {
            // Most journals never had the file.
            fs::remove_file(self.folder.join(name)).ok();
        }
    }
}

impl Drop for Journal {
    /// Only an empty folder goes.
    fn drop(&mut self) {
        fs::remove_dir(&self.folder).ok();
    }
}

/// What earlier runs left in real accounts, and how to remove it.
pub fn notices() -> Vec<String> {
    let folders = root()
        .ok()
        .and_then(|root| root.read_dir().ok())
        .into_iter()
        .flatten()
        .flatten();
    let notice = |folder: PathBuf| {
        File::open(&folder).ok()?.try_lock_shared().ok()?;
        fs::read_to_string(folder.join(NOTICE)).ok()
    };
    folders.filter_map(|entry| notice(entry.path())).collect()
}

/// The scenario at `path` has run to its end. If it is a journal's, and destroys all that the
/// journal lists, this removes the journal.
pub fn remove_if_complete(path: &Path) {
    let (Ok(root), Ok(path)) = (
        root().and_then(|root| Ok(root.canonicalize()?)),
        path.canonicalize(),
    ) else {
        return;
    };
    if let Some(folder) = path.parent()
        && folder.parent() == Some(&root)
        && folder.join(COMPLETE).exists()
    {
        fs::remove_dir_all(folder).ok();
    }
}
