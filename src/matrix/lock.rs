//! matrix.lock: what ranges, downloads and tags resolved to, for each profile.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, bail};
use itertools::Itertools;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::{ImageMirrors, Project};
use crate::axis::{Profile, Version};
use crate::disk;
use crate::error::bad_input;
use crate::format::StoredFormat;
use crate::yaml::{self, is_default};

/// How the lock file is treated.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LockMode {
    /// Follow it, and add what it lacks.
    #[default]
    Extend,
    /// Follow it, and fail if it lacks anything.
    Strict,
    /// Resolve ranges and tags anew.
    Refresh,
}

/// What is pinned for one profile.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Entries {
    /// Versions, separated by spaces, by program and range.
    #[serde(skip_serializing_if = "is_default")]
    ranges: BTreeMap<String, String>,
    /// The SHA-256 of the download, by program, version and platform.
    #[serde(skip_serializing_if = "is_default")]
    checksums: BTreeMap<String, String>,
    /// Digests by reference.
    #[serde(skip_serializing_if = "is_default")]
    images: BTreeMap<String, String>,
    /// A registry module's version by its constraint, and a git module's commit by its ref.
    #[serde(skip_serializing_if = "is_default")]
    modules: BTreeMap<String, String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LockFile {
    format: u32,
    profiles: BTreeMap<Profile, Entries>,
}

impl LockFile {
    fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self {
                format: StoredFormat::Lock.version(),
                ..Self::default()
            });
        }
        let (text, name) = (disk::read_text(path)?, path.display().to_string());
        StoredFormat::Lock.check_yaml(&text, &name)?;
        Ok(yaml::parse(&text, &name)?.0)
    }
}

/// One profile's part of the lock file. Without a project it lives in memory for one run.
#[derive(Debug, Default)]
pub struct Lock {
    path: Option<PathBuf>,
    profile: Profile,
    mode: LockMode,
    saved: Entries,
    added: Mutex<Entries>,
    image_mirrors: ImageMirrors,
}

impl Lock {
    pub fn open(project: &Project, profile: Profile, mode: LockMode) -> Result<Self> {
        let path = project
            .file
            .as_ref()
            .map(|file| file.with_extension("lock"));
        let file = path.as_deref().map(LockFile::read).transpose()?;
        let mut saved = file
            .and_then(|mut file| file.profiles.remove(&profile))
            .unwrap_or_default();
        if mode == LockMode::Refresh {
            // Keep the checksums, so that a release whose bytes changed is still refused.
            saved = Entries {
                checksums: saved.checksums,
                ..Entries::default()
            };
        }
        let image_mirrors = project.settings.sources.images.clone();
        Ok(Self {
            path,
            profile,
            mode,
            saved,
            added: Mutex::default(),
            image_mirrors,
        })
    }

    pub fn mode(&self) -> LockMode {
        self.mode
    }

    /// The versions that `range` is pinned to.
    pub fn range(&self, range: &str) -> Result<Option<Vec<Version>>> {
        let pinned = self.lookup(range, |entries| &entries.ranges)?;
        let parse = |text: String| text.split_whitespace().map(str::parse).try_collect();
        pinned
            .map(parse)
            .transpose()
            .map_err(|error| bad_input!("matrix.lock, `{range}`: {error}"))
    }

    pub fn pin_range(&self, range: &str, versions: &[Version]) {
        self.added()
            .ranges
            .insert(range.to_owned(), versions.iter().join(" "));
    }

    /// Fails unless `download` has the checksum that it had before.
    pub fn check_download(&self, download: &str, checksum: &str) -> Result<()> {
        match self.lookup(download, |entries| &entries.checksums)? {
            Some(pinned) if pinned != checksum => {
                bail!("{download} has the checksum {checksum}, but matrix.lock says {pinned}")
            }
            Some(_) => {}
            None => {
                self.added()
                    .checksums
                    .insert(download.to_owned(), checksum.to_owned());
            }
        }
        Ok(())
    }

    /// The digest that `reference` is pinned to.
    pub fn image(&self, reference: &str) -> Result<Option<String>> {
        self.lookup(reference, |entries| &entries.images)
    }

    pub fn pin_image(&self, reference: &str, digest: &str) {
        self.added()
            .images
            .insert(reference.to_owned(), digest.to_owned());
    }

    /// Where images are pulled from. Entries keep an image's own name, so they hold for any mirror.
    pub fn image_mirrors(&self) -> &ImageMirrors {
        &self.image_mirrors
    }

    /// The version or commit that `module` is pinned to.
    pub fn module<T: FromStr<Err = String>>(&self, module: &str) -> Result<Option<T>> {
        let pinned = self
            .lookup(module, |entries| &entries.modules)?
            .map(|text| text.parse());
        pinned
            .transpose()
            .map_err(|error| bad_input!("matrix.lock, `{module}`: {error}"))
    }

    pub fn pin_module(&self, module: &str, revision: &impl ToString) {
        self.added()
            .modules
            .insert(module.to_owned(), revision.to_string());
    }

    /// Adds this run's new entries to the file, keeping what other runs wrote meanwhile.
    pub fn save(&self) -> Result<()> {
        let added = self.added().clone();
        if is_default(&added) {
            return Ok(());
        }
        let Some(path) = self.path.as_deref() else {
            return Ok(());
        };
        // The file is replaced by a rename, so its folder is what gets locked.
        let folder = File::open(path.parent().unwrap_or(path))?;
        folder.lock()?;
        let mut file = LockFile::read(path)?;
        let entries = file.profiles.entry(self.profile).or_default();
        entries.ranges.extend(added.ranges);
        entries.checksums.extend(added.checksums);
        entries.images.extend(added.images);
        entries.modules.extend(added.modules);
        let header = "# Written by tfrepro. Commit it; `tfrepro run --refresh` resolves it anew.\n";
        disk::replace(path, format!("{header}{}", yaml::render(&file)?))
    }

    fn lookup(
        &self,
        key: &str,
        table: fn(&Entries) -> &BTreeMap<String, String>,
    ) -> Result<Option<String>> {
        let found = table(&self.saved)
            .get(key)
            .cloned()
            .or_else(|| table(&self.added()).get(key).cloned());
        if found.is_none() && self.mode == LockMode::Strict {
            bail!("matrix.lock has no entry for `{key}`, and --locked forbids adding one");
        }
        Ok(found)
    }

    fn added(&self) -> MutexGuard<'_, Entries> {
        self.added.lock()
    }
}
