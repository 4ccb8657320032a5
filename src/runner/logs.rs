//! Raw logs on disk: a folder for each command, and a file for each run of a cell.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::SystemTime;

use bytesize::ByteSize;

use crate::matrix::Cell;
use crate::store::Store;
use crate::text::{short_regex, shorten};

pub(super) struct Logs {
    folder: PathBuf,
    count: AtomicU32,
    /// How many more bytes may be written.
    remaining_bytes: AtomicU64,
}

impl Logs {
    pub fn new(store: &Store, remaining_bytes: ByteSize) -> Self {
        let now = humantime::format_rfc3339_seconds(SystemTime::now())
            .to_string()
            .replace(':', "");
        Self {
            folder: store
                .runs()
                .join(format!("{now}-{:08x}", rand::random::<u32>())),
            count: 0.into(),
            remaining_bytes: remaining_bytes.as_u64().into(),
        }
    }

    /// Writes the log of one run, and its `TF_LOG` output if there is any. A log that cannot be
    /// written does not make the run's result any less true, so that is not an error.
    pub fn write(&self, cell: &Cell, log: &str, debug: &str) -> Option<PathBuf> {
        let take =
            |remaining_bytes: u64| remaining_bytes.checked_sub((log.len() + debug.len()) as u64);
        self.remaining_bytes
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, take)
            .ok()?;
        let number = self.count.fetch_add(1, Ordering::Relaxed) + 1;
        let words = cell
            .axes
            .iter()
            .fold(cell.file.name.to_string(), |name, (_, value)| {
                format!("{name}-{value}")
            });
        let name = shorten(
            &short_regex!("[^A-Za-z0-9.-]+").replace_all(&words, "_"),
            150,
        );
        let path = self.folder.join(format!("{number}-{name}.log"));
        std::fs::create_dir_all(&self.folder).ok()?;
        std::fs::write(&path, log).ok()?;
        if !debug.is_empty() {
            std::fs::write(path.with_extension("debug.log"), debug).ok()?;
        }
        Some(path)
    }
}
