//! Binaries by digest, and the stage that shows a step just its own.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::protocol::{MOUNTED, RECEIVED, Staged};
use crate::reset;

/// The stage is the agent's current folder. In a sandbox, its path leads to a read-only view.
pub const OWN_STAGE: &str = ".";
/// Past this many bytes, received blobs that the next cell does not need are dropped.
const KEPT_BYTES: u64 = 2 << 30;

fn find(digest: &str) -> Option<PathBuf> {
    [MOUNTED, RECEIVED]
        .into_iter()
        .map(|folder| Path::new(folder).join(digest))
        .find(|path| path.exists())
}

/// Those of `digests` that the host has to send.
pub fn missing(digests: Vec<String>) -> Vec<String> {
    let own = std::env::current_exe().unwrap_or_default();
    let received = fs::read_dir(RECEIVED).into_iter().flatten().flatten();
    let spare: Vec<_> = received
        .filter(|file| {
            file.path() != own && !digests.iter().any(|digest| file.file_name() == **digest)
        })
        .collect();
    if spare
        .iter()
        .filter_map(|file| file.metadata().ok())
        .map(|file| file.len())
        .sum::<u64>()
        > KEPT_BYTES
    {
        spare
            .iter()
            .for_each(|file| drop(fs::remove_file(file.path())));
    }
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
    reset::empty(OWN_STAGE)?;
    for (name, entry) in entries {
        let path = Path::new(OWN_STAGE).join(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        match entry {
            Staged::File { data } => fs::write(path, data)?,
            Staged::Blob { digest } => symlink(find(digest).ok_or(io::ErrorKind::NotFound)?, path)?,
            Staged::Folder => fs::create_dir_all(path)?,
        }
    }
    Ok(())
}
