//! Root filesystems, unpacked in the store.
//!
//! ```text
//! roots/KEY/           locked while in use
//!           files/     the image
//!           frames/N/  a mount root: the mount points of one sandbox
//!           index      its settings, and the size and date of each file
//!           size       its size in bytes, for `prune`; the date is the last use
//! ```

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use walkdir::WalkDir;

use super::dockerfile::Settings;
use super::tree::{self, Tree};
use crate::engine::{CheckDepth, HOSTNAME, NAME_FILES};
use crate::host::OrLog;
use crate::store::{Digest, Store};

/// Part of every key: raise it when what goes into a root changes.
const LAYOUT: u32 = 2;
/// The top-level folders that a sandbox covers with its own.
pub const MOUNT_POINTS: [&str; 5] = ["dev", "proc", "tfrepro", "tmp", "work"];
/// Files of this size, such as an image's own core, are checked even for [`CheckDepth::Quick`].
const LARGE: u64 = 1 << 20;
const SECOND: Duration = Duration::from_secs(1);

/// An image's settings, and the path, size and modification time of each of its files.
#[derive(Serialize, Deserialize)]
struct Index {
    settings: Settings,
    files: Vec<(PathBuf, u64, i64)>,
}

/// An unpacked image in the store. While this value lives, `prune` leaves the image alone.
pub struct Root {
    pub name: String,
    folder: PathBuf,
    index: Index,
    _lease: File,
}

/// The folder that becomes `/` in one sandbox. The image's own folder cannot serve, because
/// starting a sandbox creates mount points in it.
pub struct MountRoot {
    pub path: PathBuf,
    _lock: File,
}

impl Root {
    /// The root called `key`, if the store has it undamaged.
    pub fn stored(store: &Store, key: &str) -> Option<Arc<Self>> {
        let (name, folder) = locate(store, key);
        let lease = File::open(&folder).ok()?;
        lease.lock_shared().ok()?;
        let index = serde_json::from_slice(&fs::read(folder.join("index")).ok()?).ok()?;
        File::open(folder.join("size"))
            .ok()?
            .set_modified(SystemTime::now())
            .or_log("cannot mark an image as used");
        let root = Self {
            name,
            folder,
            index,
            _lease: lease,
        };
        root.is_intact(CheckDepth::Thorough).then(|| Arc::new(root))
    }

    /// The root called `key`. If the store lacks it, `fill` makes it while other callers wait.
    pub async fn obtain<F>(
        store: &Store,
        key: &str,
        fill: impl FnOnce(Tree) -> F,
    ) -> Result<Arc<Self>>
    where
        F: Future<Output = Result<Settings>>,
    {
        if let Some(root) = Self::stored(store, key) {
            return Ok(root);
        }
        let _only_maker = store.exclusive(key).await?;
        if let Some(root) = Self::stored(store, key) {
            return Ok(root);
        }
        let scratch = Arc::new(store.scratch()?);
        let tree = Tree::create(scratch.clone(), "root/files")?;
        let settings = fill(tree.clone()).await?;
        let target = locate(store, key).1;
        let move_into_store = move || {
            let made = scratch.path().join("root");
            finish(&tree, &made, settings)?;
            let lease = File::open(&made)?;
            lease.lock_shared()?;
            fs::DirBuilder::new()
                .mode(0o700)
                .recursive(true)
                .create(target.parent().unwrap_or(&target))?;
            // Move a damaged copy out of the way. Usually there is none.
            fs::rename(&target, scratch.path().join("damaged")).ok();
            fs::rename(made, target)?;
            anyhow::Ok(lease)
        };
        let _until_leased = spawn_blocking(move_into_store)
            .await?
            .context("cannot write to the store")?;
        Self::stored(store, key).context("an image vanished from the store")
    }

    pub fn files(&self) -> PathBuf {
        self.folder.join("files")
    }

    /// What the image set when it was made.
    pub fn settings(&self) -> &Settings {
        &self.index.settings
    }

    /// Compares sizes and modification times, since any write changes the time.
    pub fn is_intact(&self, depth: CheckDepth) -> bool {
        let top = self.files();
        let mut files = self
            .index
            .files
            .iter()
            .filter(|(_, size, _)| depth == CheckDepth::Thorough || *size >= LARGE);
        top.is_dir()
            && files.all(|(path, size, date)| {
                top.join(path)
                    .metadata()
                    .is_ok_and(|now| (now.len(), now.mtime()) == (*size, *date))
            })
    }

    /// A mount root that no sandbox is using. They are reused, so that a cell creates no files.
    pub fn mount_root(&self) -> Result<MountRoot> {
        for number in 0_u32.. {
            let path = self.folder.join("frames").join(number.to_string());
            fs::create_dir_all(&path)?;
            let lock = File::open(&path)?;
            match lock.try_lock() {
                Err(fs::TryLockError::WouldBlock) => {}
                locked => {
                    locked?;
                    self.prepare_mount_root(&path)?;
                    return Ok(MountRoot { path, _lock: lock });
                }
            }
        }
        unreachable!("descriptors run out first")
    }

    /// Adds what cannot be mounted: the image's top-level links. It also sets modes, whatever the umask.
    fn prepare_mount_root(&self, mount_root: &Path) -> io::Result<()> {
        // This folder is created last, so it shows that the mount root is complete.
        let last = mount_root.join("tfrepro");
        if last.exists() {
            // A sandbox that is killed while it starts leaves these folders.
            for entry in fs::read_dir(mount_root)?.flatten() {
                if entry
                    .file_name()
                    .as_encoded_bytes()
                    .starts_with(b".oldproc-")
                {
                    fs::remove_dir(entry.path()).or_log("cannot remove a stale mount point");
                }
            }
            return Ok(());
        }
        tree::set_mode(mount_root, 0o755)?;
        for entry in fs::read_dir(self.files())? {
            let entry = entry?;
            if let Ok(target) = fs::read_link(entry.path()) {
                tree::remove(&mount_root.join(entry.file_name()))?;
                symlink(target, mount_root.join(entry.file_name()))?;
            }
        }
        tree::make_folder(&last, 0o755)
    }
}

fn locate(store: &Store, key: &str) -> (String, PathBuf) {
    let name = Digest::of(format!("{key} {LAYOUT}")).short(32).to_owned();
    let folder = store.root().join("roots").join(&name);
    (name, folder)
}

/// Makes each mount point a real folder. Mounts are made from outside the sandbox, so a symbolic
/// link there could lead to a folder of the host.
pub fn make_mount_points(tree: &Tree) -> Result<()> {
    for name in ["tfrepro", ".oldrootfs"] {
        tree::remove(&tree.path().join(name))?;
    }
    for name in MOUNT_POINTS {
        let path = tree.path().join(name);
        if !path
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.is_dir())
        {
            tree::make_folder(&path, if name == "tmp" { 0o1777 } else { 0o755 })?;
        }
    }
    Ok(())
}

/// Adds the files that a container runtime would, and writes the index.
fn finish(tree: &Tree, folder: &Path, settings: Settings) -> Result<()> {
    make_mount_points(tree)?;
    for (path, text) in NAME_FILES {
        tree.write(path, text)?;
    }
    tree.write("/etc/hostname", format!("{HOSTNAME}\n"))?;
    let (mut size, mut files) = (0, Vec::new());
    for entry in WalkDir::new(tree.path()) {
        let entry = entry?;
        let metadata = entry.path().symlink_metadata()?;
        if !metadata.is_symlink() {
            tree::set_mode(entry.path(), metadata.mode())?;
        }
        let hard_links = if metadata.is_file() {
            metadata.nlink()
        } else {
            1
        };
        size += metadata.len() / hard_links;
        let name = entry.path().strip_prefix(tree.path())?;
        if metadata.is_file() && name.to_str().is_some() {
            // The index holds whole seconds, so backdate a new file. Otherwise a write in the same
            // second as the build would go unnoticed.
            let is_new = metadata.modified()?.elapsed().is_ok_and(|age| age < SECOND);
            let date = metadata.mtime() - i64::from(is_new);
            if is_new {
                File::open(entry.path())?.set_modified(metadata.modified()? - SECOND)?;
            }
            files.push((name.to_owned(), metadata.len(), date));
        }
    }
    fs::write(
        folder.join("index"),
        serde_json::to_vec(&Index { settings, files })?,
    )?;
    Ok(fs::write(folder.join("size"), size.to_string())?)
}
