//! Small jobs that the agent does with a step's rights.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use crate::pipe::receive;
use crate::protocol::{HOME, NewFile, Process, SCRATCH, Tool, WORK, WORKING_FOLDER};
use crate::wire::Wire;
use crate::{children, proc, sys};

/// Performs the job on standard input, in a process that has a step's rights.
pub fn main() -> io::Result<()> {
    perform(
        &receive()?.ok_or(io::ErrorKind::UnexpectedEof)?,
        &mut io::stdout(),
    )
}

pub fn perform(tool: &Tool, out: &mut impl Write) -> io::Result<()> {
    match tool {
        Tool::Write { files } => {
            for (path, file) in files {
                write(&full(path), file.as_ref())
                    .map_err(|error| io::Error::other(format!("{path}: {error}")))?;
            }
        }
        // Opening a pipe or a device could block for ever.
        Tool::Read { path, .. } if !full(path).is_file() => {
            return Err(io::ErrorKind::NotFound.into());
        }
        Tool::Read { path, limit } => {
            io::copy(&mut File::open(full(path))?.take(*limit), out)?;
        }
        Tool::Processes => {
            let all: Vec<_> = proc::processes()
                .filter_map(|(pid, stat)| process(pid, &stat))
                .collect();
            out.write_all(&all.frame())?;
        }
        Tool::ClearIpc => {
            for (kind, id) in ipc_objects() {
                sys::remove_ipc(kind, id)?;
            }
        }
        Tool::Empty { kept } => {
            let kept: Vec<_> = kept.iter().map(|folder| full(folder)).collect();
            for folder in [WORKING_FOLDER, HOME, SCRATCH] {
                empty(Path::new(folder), &kept)?;
            }
        }
    }
    out.flush()
}

/// Whether the agent can perform `tool` itself. That saves starting a process, which costs as much
/// as the rest of its work for a cell. But a link could lead the agent through `/proc/self` to its
/// own pipe or memory. So the path must have no link, and no process may be left to make one.
pub fn is_safe_in_agent(tool: &Tool) -> bool {
    let is_plain = |path: &String| {
        let path = full(path);
        path.starts_with(WORK)
            && !path.components().any(|part| part == Component::ParentDir)
            && !path.ancestors().any(Path::is_symlink)
    };
    !children::any()
        && match tool {
            Tool::Write { files } => files.iter().all(|(path, _)| is_plain(path)),
            Tool::Read { path, .. } => is_plain(path),
            Tool::Processes | Tool::ClearIpc | Tool::Empty { .. } => false,
        }
}

fn full(path: &str) -> PathBuf {
    Path::new(WORKING_FOLDER).join(path)
}

fn empty(folder: &Path, kept: &[PathBuf]) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if kept.iter().any(|kept| kept.starts_with(&path)) {
            empty(&path, kept)?;
        } else {
            write(&path, None)?;
        }
    }
    Ok(())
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
    File::options()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(path)?
        .write_all(&file.data)
}

fn process(pid: u32, stat: &[String]) -> Option<Process> {
    if pid == std::process::id() {
        return None;
    }
    let command = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    Some(Process {
        pid,
        parent: stat.get(1)?.parse().ok()?,
        command: String::from_utf8_lossy(&command)
            .replace('\0', " ")
            .trim()
            .chars()
            .take(400)
            .collect(),
        executable: fs::read_link(format!("/proc/{pid}/exe"))
            .ok()?
            .to_string_lossy()
            .into_owned(),
    })
}

/// The System V objects in the worker, by kind and id.
pub fn ipc_objects() -> impl Iterator<Item = (&'static str, i32)> {
    let of_kind = |kind| {
        proc::ipc_column(kind, 1)
            .into_iter()
            .map(move |id| (kind, id as i32))
    };
    ["shm", "msg", "sem"].into_iter().flat_map(of_kind)
}
