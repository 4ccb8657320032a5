//! Keeps the runs of a large study on disk until the report needs them.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};

use super::Attempt;
use crate::store::Store;

/// So many runs stay in memory. A bisect seldom has more, and looks at each again and again.
const IN_MEMORY: usize = 64;

#[derive(Default)]
pub(super) struct Shelf {
    /// It has no name, so nothing of it outlives the process.
    file: Option<File>,
    end: u64,
    count: usize,
}

pub(super) enum Kept {
    Here(Box<Attempt>),
    Shelved { start: u64, length: usize },
}

impl Shelf {
    /// A run that cannot be written stays in memory.
    pub fn put(&mut self, attempt: Attempt, store: &Store) -> Kept {
        self.count += 1;
        let shelved = (self.count > IN_MEMORY).then(|| self.write(&attempt, store).ok());
        shelved.flatten().unwrap_or_else(|| Kept::Here(attempt.into()))
    }

    fn write(&mut self, attempt: &Attempt, store: &Store) -> Result<Kept> {
        let (json, start) = (serde_json::to_vec(attempt)?, self.end);
        // A value may be nested too deeply to be read again, or be a number that is rounded.
        ensure!(serde_json::from_slice::<Attempt>(&json)?.steps == attempt.steps);
        let file = self.file.take().map_or_else(|| tempfile::tempfile_in(store.runs()), Ok)?;
        self.file.insert(file).write_all_at(&json, start)?;
        self.end += json.len() as u64;
        Ok(Kept::Shelved { start, length: json.len() })
    }

    pub fn get(&self, kept: &Kept) -> Result<Attempt> {
        match *kept {
            Kept::Here(ref attempt) => Ok((**attempt).clone()),
            Kept::Shelved { start, length } => {
                let mut json = vec![0; length];
                self.file.as_ref().context("nothing was shelved")?.read_exact_at(&mut json, start)?;
                let mut attempt: Attempt = serde_json::from_slice(&json)?;
                attempt.steps.shrink_to_fit();
                Ok(attempt)
            }
        }
    }
}
