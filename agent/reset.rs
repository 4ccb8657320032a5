//! Makes a used worker look new.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::sync::mpsc;

use crate::blobs::OWN_STAGE;
use crate::protocol::{HOME, RECEIVED, Run, SCRATCH, STEP_USER, TOOL, Tool, WORK, WORKING_FOLDER};
use crate::wire::Wire;
use crate::{children, run, sys, tool};

/// Sets the modes that a mount takes from the image's folder under it.
pub fn prepare() -> io::Result<()> {
    for (folder, mode) in [(WORK, 0o755), (OWN_STAGE, 0o755), ("/tmp", 0o1777), (RECEIVED, 0o711)] {
        if Path::new(folder).is_dir() {
            fs::set_permissions(folder, PermissionsExt::from_mode(mode))?;
        }
    }
    wipe()
}

/// Call it with no step running.
pub fn wipe() -> io::Result<()> {
    // Podman mounts the last two itself.
    let optional = ["/dev/shm", "/dev/mqueue", "/var/tmp", "/run/lock"];
    let optional = optional.into_iter().filter(|folder| sys::is_mounted(folder));
    [WORK, OWN_STAGE, "/tmp"].into_iter().chain(optional).try_for_each(empty)?;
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
    fs::read_dir(folder)?.try_for_each(|entry| {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::remove_dir_all(entry.path())
        } else {
            fs::remove_file(entry.path())
        }
    })
}

/// Only their creator may remove them, and the agent lacks the capability that overrides this.
fn clear_ipc() -> io::Result<()> {
    let mut command = run::command(&Run { argv: vec![TOOL.into()], ..Run::default() })?;
    let (reader, mut writer) = io::pipe()?;
    writer.write_all(&Tool::ClearIpc.frame())?;
    command.stdin(reader).stdout(io::stderr());
    let (report, ended) = mpsc::channel();
    children::spawn(command, move |child| report.send(child.code).unwrap_or_default())?;
    if ended.recv() == Ok(0) { Ok(()) } else { Err(io::Error::other("System V objects are left")) }
}
