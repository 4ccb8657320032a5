//! The runs of a bisect so far, so that one that was interrupted goes on where it stopped.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::range::VersionRange;
use crate::axis::{Axes, Revision};
use crate::runner::{Attempt, Session};
use crate::store::Digest;

/// Tags and mutable sources move, so older runs are not trusted.
const LIFE: Duration = Duration::from_hours(24);

/// One line of JSON for each run. A line that a kill cut short does not parse, and is passed over.
pub struct Journal {
    file: File,
    folder: PathBuf,
    /// On the folder, which also keeps it from being pruned.
    _lock: File,
}

impl Journal {
    /// The journal of this very bisect, and the runs in it. There is none if a local build takes
    /// part, since that may have been rebuilt, or if the same bisect is running elsewhere.
    pub fn open(session: &Session, range: &VersionRange) -> Option<(Self, Vec<(Axes, Attempt)>)> {
        let mut values = range.cells.iter().flat_map(|cell| cell.axes.iter());
        if values.any(|(_, value)| matches!(value.revision(), Some(Revision::Local(_)))) {
            return None;
        }
        let options = &session.options;
        let scenario = serde_json::to_string(range.cells[0].scenario()).ok()?;
        let settings = (
            session.profile,
            &session.project.settings,
            options.platform,
            options.fast,
            &options.grants,
            &options.engine,
        );
        let key = format!(
            "{} {scenario} {} {} {settings:?} {:?}",
            env!("CARGO_PKG_VERSION"),
            range.axis,
            range.fixed(),
            range.matrix.selections.get(&range.axis)
        );
        let folder = session
            .store
            .runs()
            .join(format!("journal-{}", Digest::of(key).short(24)));
        fs::create_dir_all(&folder).ok()?;
        let lock = File::open(&folder)
            .ok()
            .filter(|folder| folder.try_lock().is_ok())?;
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(folder.join("runs.jsonl"))
            .ok()?;
        if file
            .metadata()
            .ok()?
            .modified()
            .ok()?
            .elapsed()
            .is_ok_and(|age| age > LIFE)
        {
            file.set_len(0).ok()?;
        }
        let lines = BufReader::new(&file).split(b'\n').map_while(Result::ok);
        let runs = lines
            .filter_map(|line| serde_json::from_slice(&line).ok())
            .collect();
        writeln!(file).ok()?;
        Some((
            Self {
                file,
                folder,
                _lock: lock,
            },
            runs,
        ))
    }

    /// A run that cannot be written is only made again.
    pub fn add(&self, axes: &Axes, attempt: &Attempt) {
        if let (None, Ok(json)) = (
            &attempt.unavailable,
            serde_json::to_string(&(axes, attempt)),
        ) {
            (&self.file).write_all((json + "\n").as_bytes()).ok();
        }
    }

    /// The next bisect starts afresh.
    pub fn finish(&self) {
        fs::remove_dir_all(&self.folder).ok();
    }
}
