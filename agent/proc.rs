//! Reads `/proc`.

use std::fs;
use std::path::{Path, PathBuf};

/// The text of a kernel file. It is empty if the file is gone or the agent may not read it.
pub fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The number after `key`, in one of the kernel's tables.
pub fn field(table: &str, key: &str) -> Option<u64> {
    table.lines().find_map(|line| {
        line.strip_prefix(key)?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    })
}

/// The numbered folders in `folder`, except the agent's.
fn numbered(folder: impl AsRef<Path>) -> impl Iterator<Item = (u32, PathBuf)> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            (id != 1).then(|| (id, entry.path()))
        })
}

/// The folder of each process except the agent.
pub fn folders() -> impl Iterator<Item = PathBuf> {
    numbered("/proc").map(|(_, folder)| folder)
}

/// The folder of each thread of the process in `folder`.
pub fn threads(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    numbered(folder.join("task")).map(|(_, folder)| folder)
}

/// Each process except the agent, with the fields of its `stat` from the third on.
pub fn processes() -> impl Iterator<Item = (u32, Vec<String>)> {
    let fields = |stat: &str| {
        Some(
            stat.rsplit_once(") ")?
                .1
                .split(' ')
                .map(str::to_owned)
                .collect(),
        )
    };
    numbered("/proc")
        .filter_map(move |(pid, folder)| Some((pid, fields(&read(folder.join("stat")))?)))
}

/// One column of the table of System V objects of a `kind`.
pub fn ipc_column(kind: &str, column: usize) -> Vec<u64> {
    let table = read(format!("/proc/sysvipc/{kind}"));
    table
        .lines()
        .filter_map(|row| row.split_whitespace().nth(column)?.parse().ok())
        .collect()
}
