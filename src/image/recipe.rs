//! Everything that decides an image's contents.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::Reference;
use crate::axis::Platform;
use crate::store::{Blob, Digest, Store};
use crate::text::short_regex;

/// What a Dockerfile gets as its `BASE` argument.
#[derive(Debug, Clone)]
pub enum Base {
    /// Nothing: the Dockerfile names its own base, or `scratch`.
    Unmanaged,
    Pulled(Reference),
    Built(Box<Recipe>),
}

/// How to build one image.
#[derive(Debug, Clone)]
pub struct Recipe {
    /// It has only characters that an image's repository name allows.
    pub name: String,
    pub dockerfile: String,
    /// The files that the Dockerfile can copy. Each has mode 755.
    pub context: BTreeMap<String, Blob>,
    /// More such files, which are too small, many or private for the store.
    pub literals: BTreeMap<String, Arc<[u8]>>,
    pub base: Base,
    pub platform: Platform,
    /// Whether a `RUN` may need the network. Docker gives it none otherwise.
    pub needs_network: bool,
}

impl Recipe {
    pub fn new(name: &str, dockerfile: &str, base: Base, platform: Platform) -> Self {
        let name = short_regex!("[^a-z0-9]+")
            .replace_all(&name.to_lowercase(), "-")
            .trim_matches('-')
            .to_owned();
        let name = if name.is_empty() {
            "image".to_owned()
        } else {
            name
        };
        Self {
            name,
            dockerfile: dockerfile.to_owned(),
            context: BTreeMap::new(),
            literals: BTreeMap::new(),
            base,
            platform,
            needs_network: true,
        }
    }

    /// Adds the files under `folder` that no `.dockerignore` or `.gitignore` leaves out. A stranger's
    /// scenario reads the image, so a hidden file, such as `.env`, is added only if the Dockerfile names it.
    pub fn add_folder(&mut self, folder: &Path, store: &Store) -> Result<()> {
        let words = self
            .dockerfile
            .split(|c: char| c.is_whitespace() || "/\",[]".contains(c));
        let named: Vec<String> = words.map(str::to_owned).collect();
        let mut walk = ignore::WalkBuilder::new(folder);
        walk.add_custom_ignore_filename(".dockerignore")
            .hidden(false)
            .filter_entry(move |entry| {
                let name = entry.file_name().to_string_lossy();
                !name.starts_with('.') || named.iter().any(|word| *word == name)
            });
        for entry in walk.build() {
            let path = entry?.into_path();
            if path.is_file() {
                let name = path.strip_prefix(folder)?.to_string_lossy().into_owned();
                self.context
                    .insert(name, store.put(&std::fs::read(&path)?)?);
            }
        }
        Ok(())
    }

    /// Identifies the image that this builds over the base with the id `base`.
    pub fn digest(&self, base: &str) -> Digest {
        let stored = self
            .context
            .iter()
            .map(|(name, blob)| (name, blob.digest.to_string()));
        let literal = self
            .literals
            .iter()
            .map(|(name, bytes)| (name, Digest::of(bytes).to_string()));
        let files: Vec<_> = stored.chain(literal).collect();
        Digest::of(format!(
            "{} {base} {:?} {files:?}",
            self.platform, self.dockerfile
        ))
    }

    /// Writes the build context as a tar archive.
    pub fn write_context(&self, out: impl Write) -> std::io::Result<()> {
        let mut archive = tar::Builder::new(out);
        for (name, blob) in self
            .context
            .iter()
            .filter(|(name, _)| *name != "Dockerfile")
        {
            archive.append_data(&mut header(blob.size, 0o755), name, File::open(&blob.path)?)?;
        }
        for (name, bytes) in &self.literals {
            archive.append_data(&mut header(bytes.len() as u64, 0o755), name, &**bytes)?;
        }
        let dockerfile = self.dockerfile.as_bytes();
        archive.append_data(
            &mut header(dockerfile.len() as u64, 0o644),
            "Dockerfile",
            dockerfile,
        )?;
        archive.finish()
    }
}

/// The header of a file that root owns.
pub fn header(size: u64, mode: u32) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header
}
