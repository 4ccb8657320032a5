//! The agent's other face: small jobs that it runs as a step.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::protocol::{NewFile, Process, Tool, WORKING_FOLDER};
use crate::{limits, receive, send, sys};

pub fn main() -> io::Result<()> {
    let tool = receive()?.ok_or(io::ErrorKind::UnexpectedEof)?;
    let full = |path: &str| Path::new(WORKING_FOLDER).join(path);
    match tool {
        Tool::Write { files } => files.iter().try_for_each(|(path, file)| {
            write(&full(path), file.as_ref()).map_err(|error| io::Error::other(format!("{path}: {error}")))
        }),
        // Opening a pipe or a device could block for ever.
        Tool::Read { path, .. } if !full(&path).is_file() => Err(io::ErrorKind::NotFound.into()),
        Tool::Read { path, limit } => {
            io::copy(&mut File::open(full(&path))?.take(limit), &mut io::stdout())?;
            io::stdout().flush()
        }
        Tool::Processes => {
            send(&limits::processes().filter_map(|(pid, stat)| process(pid, &stat)).collect::<Vec<_>>());
            Ok(())
        }
        Tool::ClearIpc => ipc_objects().try_for_each(|(kind, id)| sys::remove_ipc(kind, id)),
    }
}

fn write(path: &Path, file: Option<&NewFile>) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(old) if old.is_dir() => fs::remove_dir_all(path)?,
        Ok(_) => fs::remove_file(path)?,
        Err(_) => {}
    }
    let Some(file) = file else { return Ok(()) };
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mode = if file.executable { 0o755 } else { 0o644 };
    File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(&file.data)
}

fn process(pid: u32, stat: &[String]) -> Option<Process> {
    let command = fs::read(format!("/proc/{pid}/cmdline")).ok().filter(|_| pid != std::process::id())?;
    Some(Process {
        pid,
        parent: stat.get(1)?.parse().ok()?,
        command: String::from_utf8_lossy(&command).replace('\0', " ").trim().chars().take(400).collect(),
        executable: fs::read_link(format!("/proc/{pid}/exe")).ok()?.to_string_lossy().into_owned(),
    })
}

/// The System V objects in the worker, by kind and id.
pub fn ipc_objects() -> impl Iterator<Item = (&'static str, i32)> {
    ["shm", "msg", "sem"].into_iter().flat_map(|kind| {
        let table = fs::read_to_string(format!("/proc/sysvipc/{kind}")).unwrap_or_default();
        let ids = table.lines().filter_map(|row| row.split_whitespace().nth(1)?.parse().ok());
        ids.map(|id| (kind, id)).collect::<Vec<_>>()
    })
}
