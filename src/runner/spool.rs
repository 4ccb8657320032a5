//! Keeps runs on disk, so that a command's memory does not grow with what its cells print.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::{Attempt, Digests};
use crate::outcome::StepResult;

/// The first runs stay in memory, so that a small command writes nothing.
const KEPT_IN_MEMORY: u64 = 256 << 10;
/// The most that stays in memory: distinct outcomes, and runs that cannot be written.
const MAX_MEMORY: ByteSize = ByteSize::gib(1);

pub(super) struct AttemptSpool {
    folder: PathBuf,
    /// It has no name, so nothing of it outlives the process.
    file: Option<Arc<File>>,
    end: u64,
    max_file_size: ByteSize,
    in_memory: u64,
    digests: HashSet<Digests>,
}

pub(super) enum SpooledAttempt {
    InMemory(Box<Attempt>),
    OnDisk(SpoolRange),
}

#[derive(Clone)]
pub(super) struct SpoolRange {
    file: Arc<File>,
    start: u64,
    length: usize,
}

impl SpoolRange {
    fn read(&self) -> Result<Attempt> {
        let mut json = vec![0; self.length];
        self.file.read_exact_at(&mut json, self.start)?;
        Ok(serde_json::from_slice(&json)?)
    }
}

impl SpooledAttempt {
    /// `steps`, which came from this run, as they are held for a report.
    pub fn hold(&self, steps: Vec<StepResult>) -> Steps {
        match self {
            Self::InMemory(_) => steps.into(),
            Self::OnDisk(range) => Steps {
                range: Some(range.clone()),
                read: OnceLock::new(),
            },
        }
    }
}

impl AttemptSpool {
    pub fn new(folder: PathBuf, max_file_size: ByteSize) -> Self {
        Self {
            folder,
            file: None,
            end: 0,
            max_file_size,
            in_memory: 0,
            digests: HashSet::new(),
        }
    }

    /// A run that cannot be written stays in memory.
    pub fn put(&mut self, attempt: Attempt) -> Result<SpooledAttempt> {
        let json = serde_json::to_vec(&attempt)?;
        let size = json.len() as u64;
        if self.in_memory + size > KEPT_IN_MEMORY {
            let fits = self.end + size <= self.max_file_size.as_u64();
            ensure!(
                fits,
                "the results of this command exceed {}; raise `limits.store`",
                self.max_file_size
            );
            if let Ok(range) = self.write(&attempt, &json) {
                return Ok(SpooledAttempt::OnDisk(range));
            }
        }
        self.charge(size)
            .map(|()| SpooledAttempt::InMemory(attempt.into()))
    }

    /// Counts `size` more bytes as kept in memory.
    pub fn charge(&mut self, size: u64) -> Result<()> {
        let fits = self.in_memory + size <= MAX_MEMORY.as_u64();
        ensure!(
            fits,
            "the outcomes of this command exceed {MAX_MEMORY}; run fewer cells, or watch less"
        );
        self.in_memory += size;
        Ok(())
    }

    fn write(&mut self, attempt: &Attempt, json: &[u8]) -> Result<SpoolRange> {
        // A value may be nested too deeply to be read again, or be a number that is rounded.
        ensure!(serde_json::from_slice::<Attempt>(json)?.steps == attempt.steps);
        let file = self
            .file
            .clone()
            .map_or_else(|| tempfile::tempfile_in(&self.folder).map(Arc::new), Ok)?;
        let start = self.end;
        self.file.insert(file.clone()).write_all_at(json, start)?;
        self.end += json.len() as u64;
        Ok(SpoolRange {
            file,
            start,
            length: json.len(),
        })
    }

    /// Runs of the same programs come back with one table of digests.
    pub fn get(&mut self, kept: &SpooledAttempt) -> Result<Attempt> {
        let attempt = match kept {
            SpooledAttempt::InMemory(attempt) => (**attempt).clone(),
            SpooledAttempt::OnDisk(range) => range.read()?,
        };
        let digests = self
            .digests
            .get(&attempt.digests)
            .unwrap_or(&attempt.digests)
            .clone();
        self.digests.insert(digests.clone());
        Ok(Attempt { digests, ..attempt })
    }
}

/// A cell's steps, to use as a slice. Those of a large run stay on disk until they are looked at.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "Vec<StepResult>")]
pub struct Steps {
    range: Option<SpoolRange>,
    read: OnceLock<Box<[StepResult]>>,
}

impl Steps {
    /// For one look, after which they leave memory again.
    pub fn peek(&self) -> Result<Cow<'_, [StepResult]>> {
        Ok(match (self.read.get(), &self.range) {
            (None, Some(range)) => range.read()?.steps.into(),
            (read, _) => read.map_or(&[][..], |steps| steps).into(),
        })
    }
}

impl From<Vec<StepResult>> for Steps {
    fn from(steps: Vec<StepResult>) -> Self {
        Self {
            range: None,
            read: steps.into_boxed_slice().into(),
        }
    }
}

impl Deref for Steps {
    type Target = [StepResult];

    fn deref(&self) -> &[StepResult] {
        let read = || {
            self.peek()
                .expect("an open file that was read once can be read again")
                .into()
        };
        self.read.get_or_init(read)
    }
}

impl<'a> IntoIterator for &'a Steps {
    type Item = &'a StepResult;
    type IntoIter = std::slice::Iter<'a, StepResult>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl Serialize for Steps {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.peek()
            .map_err(serde::ser::Error::custom)?
            .serialize(out)
    }
}

impl fmt::Debug for Steps {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(f)
    }
}
