//! The store: binaries by content, shared by every process on the machine.
//!
//! ```text
//! blobs/DIGEST      a file, read-only; the only folder that workers mount
//! stamps/DIGEST     its inode, size and change time when last hashed; its date is the last use
//! packages/KEY      which blobs make up one download
//! locks/KEY         held while that download is made
//! notes/KEY         small cached values, such as version lists
//! repositories/KEY  bare copies of the repositories of git ranges
//! roots/KEY         the embedded engine's unpacked images
//! tmp/, runs/       unfinished work, and the raw logs of recent runs
//! ```
//!
//! Every file is moved into place by a rename, so a killed process leaves nothing half written.

mod blob;
mod package;
mod prune;

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub use blob::{Blob, Digest, ensure_intact, stamp};
pub use package::{Fetched, Package};
pub use prune::{PrunePolicy, Pruned};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::disk;

/// Fails under `--offline`. Call it just before fetching `what`, which the store lacks.
pub fn ensure_online(offline: bool, what: impl Display) -> Result<()> {
    ensure!(
        !offline,
        "{what} is not in the store, and --offline forbids fetching it"
    );
    Ok(())
}

/// A handle on the store. Clones are cheap.
#[derive(Debug, Clone)]
pub struct Store {
    root: Arc<Path>,
}

/// A temporary folder in the store. It is locked, so that `prune` can tell it from a dead one.
#[derive(Debug)]
pub struct Scratch {
    folder: TempDir,
    _lock: File,
}

impl Scratch {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Store {
    /// The folder `tfrepro` in the user's cache folder.
    pub fn default_root() -> Result<PathBuf> {
        let cache = dirs::cache_dir()
            .context("there is no home folder for the store; set TFREPRO_CACHE")?;
        Ok(cache.join("tfrepro"))
    }

    /// Opens the store at `root`, creating it if needed.
    pub fn open(root: &Path) -> Result<Self> {
        // Each blob that is in use holds a descriptor.
        crate::host::raise_open_file_limit();
        let prepare = || -> std::io::Result<PathBuf> {
            for folder in [
                "blobs",
                "stamps",
                "packages",
                "locks",
                "notes",
                "repositories",
                "tmp",
                "runs",
            ] {
                let path = root.join(folder);
                if !path.is_dir() {
                    fs::create_dir_all(&path)?;
                    // A step may run a blob that it is given a link to, but not list the others.
                    let mode = if folder == "blobs" { 0o711 } else { 0o700 };
                    fs::set_permissions(path, PermissionsExt::from_mode(mode))?;
                }
            }
            root.canonicalize()
        };
        let root =
            prepare().with_context(|| format!("cannot make the store in {}", root.display()))?;
        Ok(Self { root: root.into() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn blobs(&self) -> PathBuf {
        self.root.join("blobs")
    }

    /// Where each run keeps its raw logs, in a folder of its own.
    pub fn runs(&self) -> PathBuf {
        self.root.join("runs")
    }

    pub fn scratch(&self) -> Result<Scratch> {
        let folder = TempDir::with_prefix_in("tfrepro-scratch-", self.root.join("tmp"));
        let folder = folder.context("cannot write to the store")?;
        let lock = File::open(folder.path())?;
        lock.lock_shared()?;
        Ok(Scratch {
            folder,
            _lock: lock,
        })
    }

    /// Waits until no other process or task holds `key`. It is held until the file is dropped.
    pub async fn exclusive(&self, key: &str) -> Result<File> {
        let file = File::create(self.keyed("locks", key)).context("cannot write to the store")?;
        loop {
            // Polling, unlike a blocking lock, can be cancelled.
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => {
                    tokio::time::sleep(Duration::from_millis(20)).await
                }
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
    }

    /// What [`Self::remember`] saved under `key`, and its age.
    pub fn recall<T: DeserializeOwned>(&self, key: &str) -> Option<(T, Duration)> {
        let path = self.keyed("notes", key);
        let age = path
            .metadata()
            .ok()?
            .modified()
            .ok()?
            .elapsed()
            .unwrap_or_default();
        Some((serde_json::from_slice(&fs::read(path).ok()?).ok()?, age))
    }

    pub fn remember(&self, key: &str, value: &impl Serialize) -> Result<()> {
        disk::replace(&self.keyed("notes", key), serde_json::to_vec(value)?)
    }

    /// The value under `key` if it is younger than `max_age`. Otherwise the result of `ask`, which
    /// is saved. Other callers with the same key wait, and do not ask again.
    pub async fn cached<T>(
        &self,
        key: &str,
        max_age: Duration,
        ask: impl Future<Output = Result<T>>,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        let _only_asker = self.exclusive(key).await?;
        if let Some((value, _)) = self.recall(key).filter(|(_, age)| *age < max_age) {
            return Ok(value);
        }
        let value = ask.await?;
        self.remember(key, &value)?;
        Ok(value)
    }

    /// The folder for a copy of the repository `remote`, and a lease that keeps `prune` from it.
    pub fn repository(&self, remote: &str) -> Result<(PathBuf, File)> {
        let folder = self.keyed("repositories", remote);
        loop {
            fs::create_dir_all(&folder).context("cannot write to the store")?;
            let lease = File::open(&folder)?;
            lease.lock_shared()?;
            // It was pruned while this waited.
            if folder.is_dir() {
                lease.set_modified(std::time::SystemTime::now())?;
                return Ok((folder, lease));
            }
        }
    }

    pub fn forget(&self, key: &str) {
        fs::remove_file(self.keyed("notes", key)).ok();
    }

    fn keyed(&self, folder: &str, key: &str) -> PathBuf {
        self.root.join(folder).join(Digest::of(key).short(32))
    }
}
