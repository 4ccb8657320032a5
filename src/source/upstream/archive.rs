//! Unpacks a release. No name in an archive is ever used as a path on the host.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytesize::ByteSize;
use itertools::Itertools;
use sha2::{Digest as _, Sha256};

use crate::axis::Component;
use crate::scenario::FilePath;
use crate::store::{Digest, Fetched};

pub const MAX_DOWNLOAD: ByteSize = ByteSize::gib(2);
const MAX_UNPACKED: ByteSize = ByteSize::gib(3);
const MAX_ENTRIES: usize = 500;

/// A release's files, in a scratch folder.
pub struct Unpacked {
    files: BTreeMap<FilePath, PathBuf>,
    folders: Vec<String>,
    /// The checksum of the zip, if the files came from one.
    pub checksum: Option<Digest>,
}

impl Unpacked {
    pub fn from_zip(zip: &Path, checksum: Digest, into: &Path) -> Result<Self> {
        let mut zip = zip::ZipArchive::new(BufReader::new(File::open(zip)?))?;
        check_size(
            zip.len(),
            zip.decompressed_size()
                .unwrap_or_default()
                .try_into()
                .unwrap_or(u64::MAX),
        )?;
        let (mut files, mut folders, mut size) = (BTreeMap::new(), Vec::new(), 0);
        for index in 0..zip.len() {
            let entry = zip.by_index(index)?;
            let name = entry.name()?.into_owned();
            if entry.is_dir() {
                folders.push(name);
                continue;
            }
            ensure!(!entry.is_symlink(), "its entry `{name}` is a link");
            let path = into.join(index.to_string());
            files.insert(entry_path(&name)?, path.clone());
            // The sizes that it declares may be false.
            let mut file = BufWriter::with_capacity(1 << 18, File::create(path)?);
            size += std::io::copy(&mut entry.take(MAX_UNPACKED.as_u64() + 1 - size), &mut file)?;
            file.flush()?;
            check_size(0, size)?;
        }
        Ok(Self {
            files,
            folders,
            checksum: Some(checksum),
        })
    }

    /// Copies the files under `folder`.
    pub fn from_folder(folder: &Path, into: &Path) -> Result<Self> {
        let (mut files, mut size) = (BTreeMap::new(), 0);
        for entry in walkdir::WalkDir::new(folder).follow_links(true) {
            let from = entry?.into_path();
            if from.is_file() {
                let to = into.join(files.len().to_string());
                size += std::fs::copy(&from, &to)?;
                files.insert(
                    entry_path(&from.strip_prefix(folder)?.to_string_lossy())?,
                    to,
                );
                check_size(files.len(), size)?;
            }
        }
        Ok(Self {
            files,
            folders: Vec::new(),
            checksum: None,
        })
    }

    /// Its two possible `h1:` hashes. Terraform counts a zip's entries for folders, but not folders
    /// on disk, and a mirror may list either result.
    pub fn content_hashes(&self) -> Result<[String; 2]> {
        let files = self
            .files
            .iter()
            .map(|(name, path)| anyhow::Ok((name.as_str(), Digest::of_file(path)?)));
        let files: Vec<_> = files.try_collect()?;
        let hash = |folders: &[String]| {
            let folders = folders.iter().map(|name| (name.as_str(), Digest::of("")));
            let entries = files.iter().cloned().chain(folders).sorted();
            let lines = entries
                .map(|(name, digest)| format!("{digest}  {name}\n"))
                .join("");
            format!("h1:{}", BASE64_STANDARD.encode(Sha256::digest(lines)))
        };
        Ok([hash(&self.folders), hash(&[])])
    }

    /// Picks the executable of `component` as a core does.
    pub fn into_package(self, component: &Component) -> Result<Fetched> {
        let program = component.program();
        let is_program = |(name, _): &(FilePath, PathBuf)| {
            let rest = name.as_str().strip_prefix(&program);
            name.folder().is_empty()
                && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.']))
        };
        let (mut programs, mut others): (BTreeMap<_, _>, _) =
            self.files.into_iter().partition(is_program);
        let (_, main) = programs
            .pop_first()
            .with_context(|| format!("it holds no {program}"))?;
        if matches!(component, Component::Core(_)) {
            others.clear();
        }
        let checksum = self.checksum.map_or_else(|| Digest::of_file(&main), Ok)?;
        Ok(Fetched {
            main,
            others,
            checksum: Some(checksum),
        })
    }
}

fn entry_path(name: &str) -> Result<FilePath> {
    name.parse()
        .map_err(|_| anyhow!("its entry `{name}` is not a path inside the archive"))
}

fn check_size(entries: usize, bytes: u64) -> Result<()> {
    ensure!(
        entries <= MAX_ENTRIES,
        "it has more than the limit of {MAX_ENTRIES} entries"
    );
    ensure!(
        bytes <= MAX_UNPACKED.as_u64(),
        "it unpacks to more than the limit of {MAX_UNPACKED}"
    );
    Ok(())
}
