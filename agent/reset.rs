//! Wipes a used worker, so that the next cell finds nothing of the last.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use crate::protocol::{HOME, RECEIVED, SCRATCH, STEP_USER, Tool, WORK, WORKING_FOLDER};
use crate::wire::Wire;
use crate::{children, run, sys, tool};

/// The agent writes the stage as its current folder, since in a sandbox its path is read-only.
pub const WRITABLE_STAGE: &str = ".";
/// Writable in every container, where the runtime mounts them.
const SHARED: [&str; 2] = ["/dev/shm", "/dev/mqueue"];

/// Removes steps' write access to mounts that the runtime adds and a reset does not wipe, such as
/// Podman's `/run` and `/var/tmp`, an image's volumes, and the kubelet's `/dev/termination-log`.
pub fn close_other_mounts() -> io::Result<()> {
    for row in fs::read_to_string("/proc/mounts")?.lines() {
        let [_, point, _, options, ..] = row.split(' ').collect::<Vec<_>>()[..] else {
            continue;
        };
        let path = PathBuf::from(point.replace("\\040", " "));
        let known = ["/proc", "/sys", "/dev/pts", "/tfrepro", "/tmp", WORK]
            .into_iter()
            .chain(SHARED);
        if options.starts_with("rw")
            && point != "/dev"
            && !known.into_iter().any(|top| path.starts_with(top))
        {
            close(&path)?;
        }
    }
    Ok(())
}

fn close(path: &Path) -> io::Result<()> {
    // A mount that another covers may have no path.
    let Ok(metadata) = path.symlink_metadata() else {
        return Ok(());
    };
    if metadata.is_dir() {
        for entry in fs::read_dir(path)? {
            close(&entry?.path())?;
        }
    }
    if (metadata.is_dir() || metadata.is_file())
        && (metadata.mode() & 0o022 != 0 || metadata.uid() == STEP_USER)
    {
        let closed = chown(path, Some(0), None).and_then(|()| {
            fs::set_permissions(path, PermissionsExt::from_mode(metadata.mode() & !0o022))
        });
        if let Err(error) = closed
            && error.kind() != io::ErrorKind::ReadOnlyFilesystem
        {
            return Err(error);
        }
    }
    Ok(())
}

/// Sets the mode of each mount, which would otherwise be that of the image's folder, and wipes it.
pub fn prepare() -> io::Result<()> {
    for (folder, mode) in [
        (WORK, 0o755),
        (WRITABLE_STAGE, 0o755),
        ("/tmp", 0o1777),
        (RECEIVED, 0o711),
    ] {
        if Path::new(folder).is_dir() {
            fs::set_permissions(folder, PermissionsExt::from_mode(mode))?;
        }
    }
    wipe()
}

/// Empties everything that a step can write. No step may be running.
pub fn wipe() -> io::Result<()> {
    let shared = SHARED.into_iter().filter(|folder| sys::is_mounted(folder));
    for folder in [WORK, WRITABLE_STAGE, "/tmp"].into_iter().chain(shared) {
        empty(folder)?;
    }
    for folder in [WORKING_FOLDER, HOME, SCRATCH] {
        fs::create_dir(folder)?;
        chown(folder, Some(STEP_USER), Some(STEP_USER))?;
    }
    if tool::ipc_objects().next().is_some() {
        clear_ipc()?;
    }
    Ok(())
}

pub fn empty(folder: &str) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::remove_dir_all(entry.path())?;
        } else {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Removes System V objects in a process with a step's user. Only their creator may remove them,
/// and the agent lacks the capability that overrides this.
fn clear_ipc() -> io::Result<()> {
    let mut command = run::tool_command()?;
    let (reader, mut writer) = io::pipe()?;
    writer.write_all(&Tool::ClearIpc.frame())?;
    command.stdin(reader).stdout(io::stderr());
    let (report, ended) = mpsc::channel();
    children::spawn(command, move |child| {
        report.send(child.code).unwrap_or_default()
    })?;
    if ended.recv() == Ok(0) {
        Ok(())
    } else {
        Err(io::Error::other("System V objects are left"))
    }
}
