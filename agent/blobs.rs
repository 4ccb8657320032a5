//! The worker's binaries, named by digest, and the stage: the folder that links to a step's own.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::protocol::{MOUNTED, RECEIVED, Staged};
use crate::reset::{self, WRITABLE_STAGE};

/// Past this many bytes, received blobs that the next cell does not need are dropped.
const KEPT_BYTES: u64 = 2 << 30;

fn find(digest: &str) -> Option<PathBuf> {
    [MOUNTED, RECEIVED]
        .into_iter()
        .map(|folder| Path::new(folder).join(digest))
        .find(|path| path.exists())
}

/// Removes the received blobs other than `needed`, if they take too much space.
fn evict_unneeded(needed: &[String]) {
    let agent = std::env::current_exe().unwrap_or_default();
    let (mut unneeded, mut bytes) = (Vec::new(), 0);
    for file in fs::read_dir(RECEIVED).into_iter().flatten().flatten() {
        if file.path() != agent && !needed.iter().any(|digest| file.file_name() == **digest) {
            bytes += file.metadata().map_or(0, |metadata| metadata.len());
            unneeded.push(file.path());
        }
    }
    if bytes > KEPT_BYTES {
        for path in unneeded {
            fs::remove_file(path).ok();
        }
    }
}

/// Those of `digests` that the host has to send.
pub fn missing(digests: Vec<String>) -> Vec<String> {
    evict_unneeded(&digests);
    digests
        .into_iter()
        .filter(|digest| find(digest).is_none())
        .collect()
}

pub fn receive(digest: &str, data: &[u8], last: bool) -> io::Result<()> {
    let partial = Path::new(RECEIVED).join("partial");
    File::options()
        .create(true)
        .append(true)
        .open(&partial)?
        .write_all(data)?;
    if last {
        fs::set_permissions(&partial, PermissionsExt::from_mode(0o555))?;
        fs::rename(partial, Path::new(RECEIVED).join(digest))?;
    }
    Ok(())
}

pub fn stage(entries: &[(String, Staged)]) -> io::Result<()> {
    reset::empty(WRITABLE_STAGE)?;
    for (name, entry) in entries {
        let path = Path::new(WRITABLE_STAGE).join(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        match entry {
            Staged::File { data } => fs::write(path, data)?,
            Staged::Blob { digest } => symlink(find(digest).ok_or(io::ErrorKind::NotFound)?, path)?,
            Staged::Folder => fs::create_dir_all(path)?,
        }
    }
    Ok(())
}
