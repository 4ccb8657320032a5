//! Single files, named by their SHA-256.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use sha2::{Digest as _, Sha256};

use super::Store;
use crate::disk;
use crate::yaml::checked_text;

checked_text!(
    /// A SHA-256, in hex.
    Digest,
    "[0-9a-f]{64}",
    "a SHA-256 digest"
);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::from(Sha256::new_with_prefix(bytes))
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        let mut reader = BufReader::with_capacity(1 << 18, File::open(path)?);
        let mut hasher = Sha256::new();
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hasher.update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
        Ok(hasher.into())
    }

    pub fn short(&self, length: usize) -> &str {
        &self.0[..length]
    }
}

impl From<Sha256> for Digest {
    fn from(hasher: Sha256) -> Self {
        Self(hex::encode(hasher.finalize()).into())
    }
}

/// A file in the store. While a clone of this lives, `prune` leaves the file alone.
#[derive(Debug, Clone)]
pub struct Blob {
    pub digest: Digest,
    pub path: PathBuf,
    pub size: u64,
    stamp: String,
    _lease: Arc<File>,
}

impl Blob {
    /// Whether the file is still as it was when it was last hashed.
    pub fn is_intact(&self) -> bool {
        self.path
            .metadata()
            .is_ok_and(|metadata| stamp(&metadata) == self.stamp)
    }
}

/// Fails if one of `blobs` has changed. What was made of it meanwhile is not to be kept or believed.
pub fn ensure_intact<'a>(blobs: impl IntoIterator<Item = &'a Blob>) -> Result<()> {
    ensure!(
        blobs.into_iter().all(Blob::is_intact),
        "a stored binary changed while it was in use"
    );
    Ok(())
}

/// Hashing a gigabyte for each run would cost more than most cells. No write can keep a file's
/// change time, so a file is hashed again only when this differs.
pub fn stamp(metadata: &fs::Metadata) -> String {
    format!(
        "{} {} {}.{}",
        metadata.ino(),
        metadata.len(),
        metadata.ctime(),
        metadata.ctime_nsec()
    )
}

impl Store {
    /// The blob with `digest`, if it is there and whole. A damaged one is removed. This blocks
    /// while it hashes a file that has changed.
    pub fn blob(&self, digest: &Digest) -> Option<Blob> {
        let path = self.blobs().join(digest.as_str());
        let file = File::open(&path).ok()?;
        file.lock_shared().ok()?;
        let metadata = file
            .metadata()
            .ok()
            .filter(|metadata| metadata.nlink() > 0)?;
        let (stamp, stamp_path) = (stamp(&metadata), self.stamp_path(digest));
        if fs::read_to_string(&stamp_path).ok().as_ref() != Some(&stamp) {
            if metadata.mode() & 0o555 != 0o555 || Digest::of_file(&path).ok()? != *digest {
                fs::remove_file(&path).ok();
                return None;
            }
            disk::replace(&stamp_path, &stamp).ok();
        }
        if let Ok(used) = File::open(stamp_path)
            && used
                .metadata()
                .and_then(|used| used.modified())
                .is_ok_and(is_stale)
        {
            used.set_modified(SystemTime::now()).ok();
        }
        Some(Blob {
            digest: digest.clone(),
            path,
            size: metadata.len(),
            stamp,
            _lease: Arc::new(file),
        })
    }

    /// Moves the file at `path`, which has to be in a [`super::Scratch`], into the store.
    pub fn adopt(&self, path: &Path) -> Result<Blob> {
        rewrite(path).ok();
        let digest = Digest::of_file(path)?;
        // Two that adopt the same bytes must not replace a file that the first is already using.
        let gate = File::open(self.root.join("stamps"))?;
        gate.lock()?;
        if let Some(blob) = self.blob(&digest) {
            return Ok(blob);
        }
        fs::set_permissions(path, PermissionsExt::from_mode(0o555))?;
        let lease = File::open(path)?;
        lease.lock_shared()?;
        let target = self.blobs().join(digest.as_str());
        fs::rename(path, &target)?;
        disk::replace(&self.stamp_path(&digest), stamp(&target.metadata()?))?;
        self.blob(&digest).context("a file vanished from the store")
    }

    /// Stores `bytes`.
    pub fn put(&self, bytes: &[u8]) -> Result<Blob> {
        if let Some(blob) = self.blob(&Digest::of(bytes)) {
            return Ok(blob);
        }
        let scratch = self.scratch()?;
        let path = scratch.path().join("blob");
        fs::write(&path, bytes).context("cannot write to the store")?;
        self.adopt(&path)
    }

    pub(super) fn stamp_path(&self, digest: &Digest) -> PathBuf {
        self.root.join("stamps").join(digest.as_str())
    }
}

/// Linux caches a file in pieces as large as the writes that made it, and maps a program piece by
/// piece at each start. Unpackers write small ones. From large ones, a core starts a sixth sooner.
fn rewrite(path: &Path) -> io::Result<()> {
    const PIECE: u64 = 4 << 20;
    // Past this, the copy costs more than the few starts that such a provider gets would save.
    const LARGEST: u64 = 256 << 20;
    let mut original = File::open(path)?;
    if (PIECE..LARGEST).contains(&original.metadata()?.len()) {
        let mut copy = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        let mut piece = Vec::new();
        while (&mut original).take(PIECE).read_to_end(&mut piece)? > 0 {
            copy.write_all(&piece)?;
            piece.clear();
        }
        copy.persist(path)?;
    }
    Ok(())
}

fn is_stale(used: SystemTime) -> bool {
    used.elapsed().is_ok_and(|age| age > Duration::from_secs(1))
}
