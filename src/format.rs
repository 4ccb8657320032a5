//! The version of each format that tfrepro stores. Each can change without the others.

use anyhow::Result;
use serde::Deserialize;

use crate::yaml;

/// A kind of file that a later release has to be able to open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoredFormat {
    Scenario,
    /// matrix.yaml.
    Project,
    /// matrix.lock.
    Lock,
    Snapshot,
    /// What `run` and `bisect` print with `--format json`.
    Result,
    /// What `list` prints with `--format json`.
    List,
    /// What `doctor` prints with `--format json`.
    Doctor,
}

impl StoredFormat {
    /// The version that this release writes.
    pub const fn version(self) -> u32 {
        match self {
            // Version 2 also holds warnings by default, drift, actions and unread files.
            Self::Snapshot => 2,
            Self::Scenario
            | Self::Project
            | Self::Lock
            | Self::Result
            | Self::List
            | Self::Doctor => 1,
        }
    }

    /// Fails unless this release reads a file of the version `found`. It reads every earlier one.
    pub fn check(self, found: u32) -> Result<(), String> {
        if (1..=self.version()).contains(&found) {
            Ok(())
        } else {
            Err(format!(
                "this is format {found}, and this tfrepro reads format {} and older",
                self.version()
            ))
        }
    }

    /// Refuses a YAML file of a newer version, before its unknown keys can give a misleading error.
    pub fn check_yaml(self, text: &str, name: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        if text.contains("format")
            && let Ok((Versioned { format }, places)) = yaml::parse(text, name)
        {
            self.check(format)
                .map_err(|message| places.error(&"format".into(), message))?;
        }
        Ok(())
    }
}
