//! Reading and writing the user's files. Reads have a size limit, and writes are atomic.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use tempfile::NamedTempFile;

use crate::error::bad_input;

/// The largest scenario, project file or issue text that is read.
pub const MAX_INPUT: ByteSize = ByteSize::mib(16);

/// Reads a file that the user named.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    read_up_to(path, MAX_INPUT)
}

pub fn read_up_to(path: &Path, limit: ByteSize) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| bad_input!("cannot read {name}: {error}"))?;
    read_from(file, &name, limit)
}

/// Reads up to `limit`, and refuses more.
pub fn read_from(source: impl Read, name: &str, limit: ByteSize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = source.take(limit.as_u64() + 1).read_to_end(&mut bytes);
    if read.map_err(|error| bad_input!("cannot read {name}: {error}"))? as u64 > limit.as_u64() {
        return Err(bad_input!("{name} is larger than the limit of {limit}"));
    }
    Ok(bytes)
}

/// Decodes UTF-8, or UTF-16 with a byte-order mark, as editors and PowerShell save it.
pub fn decode(bytes: &[u8], name: &str) -> Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            let line = text
                .lines()
                .take_while(|line| !line.contains('\u{fffd}'))
                .count()
                + 1;
            Err(bad_input!(
                "{name}:{line}: this is not UTF-8 text; save the file as UTF-8"
            ))
        }
    }
}

/// [`read`], then [`decode`].
pub fn read_text(path: &Path) -> Result<String> {
    decode(&read(path)?, &path.display().to_string())
}

/// Who may read a file that is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    /// Whoever the umask allows, or the mode of the file that is replaced.
    Anyone,
    /// Mode 600, for a file that holds real secrets.
    Owner,
}

/// Replaces `path` atomically and keeps its mode, making its folder if need be.
pub fn replace(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    create(path, content, true)
}

/// Writes a file for the user, and leaves an existing one alone unless `overwrite` is set.
pub fn create(path: &Path, content: impl AsRef<[u8]>, overwrite: bool) -> Result<()> {
    create_for(Readers::Anyone, path, content, overwrite)
}

/// Like [`create`], with a choice of who may read the file.
pub fn create_for(
    readers: Readers,
    path: &Path,
    content: impl AsRef<[u8]>,
    overwrite: bool,
) -> Result<()> {
    refuse_existing(path, overwrite)?;
    // /dev/stdout is a link, which can lead to a regular file.
    if path.metadata().is_ok_and(|old| !old.is_file())
        || (path.starts_with("/dev") && path.is_symlink())
    {
        return Err(bad_input!(
            "{} is not a regular file, so it cannot be written",
            path.display()
        ));
    }
    let write = || -> Result<()> {
        let file = staged(path, content.as_ref(), readers)?;
        if overwrite {
            file.persist(path)?
        } else {
            file.persist_noclobber(path)?
        };
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Fails as [`create`] would, so that a command can refuse before it does its work.
pub fn refuse_existing(path: &Path, overwrite: bool) -> Result<()> {
    if !overwrite && path.symlink_metadata().is_ok() {
        return Err(bad_input!(
            "{} exists; pass --force to overwrite it",
            path.display()
        ));
    }
    Ok(())
}

fn staged(path: &Path, content: &[u8], readers: Readers) -> Result<NamedTempFile> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mode = if readers == Readers::Owner {
        0o600
    } else {
        0o666
    };
    let mut file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(mode))
        .tempfile_in(folder)?;
    if readers == Readers::Anyone
        && let Some(old) = path
            .symlink_metadata()
            .ok()
            .filter(std::fs::Metadata::is_file)
    {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(content)?;
    Ok(file)
}
