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
use crate::host::OrLog;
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

/// Fails if one of `blobs` has changed. Anything that was built from it must then be discarded.
pub fn ensure_intact<'a>(blobs: impl IntoIterator<Item = &'a Blob>) -> Result<()> {
    ensure!(
        blobs.into_iter().all(Blob::is_intact),
        "a stored binary changed while it was in use"
    );
    Ok(())
}

/// A file's inode, size and change time. Hashing a gigabyte in each run would cost more than most
/// cells, so a file is hashed again only when its stamp differs. Every write alters the change time.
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
    /// The blob with `digest`, if the store has it undamaged. A damaged one is removed. This blocks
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
                tracing::debug!(%digest, "removing a damaged file from the store");
                fs::remove_file(&path).or_log("cannot remove it");
                return None;
            }
            disk::replace(&stamp_path, &stamp).or_log("cannot save a stamp");
        }
        if let Ok(used) = File::open(stamp_path)
            && used
                .metadata()
                .and_then(|used| used.modified())
                .is_ok_and(is_stale)
        {
            used.set_modified(SystemTime::now())
                .or_log("cannot mark a stored file as used");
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
        rewrite(path).or_log("cannot rewrite a file in large pieces");
        let digest = Digest::of_file(path)?;
        // If two processes add the same bytes, the second must not replace the file that the first uses.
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

/// Copies a file with large writes, which makes a core start about a sixth faster. Linux caches a
/// file in pieces as large as the writes that made it, and maps a program piece by piece at each
/// start. Unpackers make small writes.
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
