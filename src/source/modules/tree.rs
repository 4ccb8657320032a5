//! Reads a module's archive into memory. Nothing of it is written to the host under its own name.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use itertools::Itertools;

use crate::configuration::join;
use crate::scenario::{File, FilePath, Files};

/// A module's package is often a whole repository of modules, with their documentation.
pub const MAX_SIZE: ByteSize = ByteSize::mib(128);
/// A file has to fit in one frame to the agent.
const MAX_FILE_SIZE: ByteSize = ByteSize::mib(32);
const MAX_FILES: usize = 10_000;
/// How many links may lead to one another.
const MAX_HOPS: usize = 4;

/// The entries of an archive that have been read so far.
#[derive(Default)]
struct Tree {
    files: BTreeMap<FilePath, File>,
    /// Each link's target, from the top.
    links: Vec<(FilePath, String)>,
    entries: usize,
    size: u64,
}

/// The files of a zip, or of a gzipped tar archive.
pub fn from_archive(path: &Path) -> Result<Files> {
    let mut file = BufReader::new(std::fs::File::open(path)?);
    match file.fill_buf()? {
        [b'P', b'K', ..] => from_zip(file),
        [0x1f, 0x8b, ..] => from_tar(flate2::read::GzDecoder::new(file)),
        _ => bail!("it is neither a zip nor a .tar.gz"),
    }
}

fn from_zip(file: BufReader<std::fs::File>) -> Result<Files> {
    let (mut zip, mut tree) = (zip::ZipArchive::new(file)?, Tree::default());
    for index in 0..zip.len() {
        let entry = zip.by_index(index)?;
        let (name, mode) = (
            entry.name()?.into_owned(),
            entry.unix_mode().unwrap_or_default(),
        );
        if entry.is_symlink() {
            tree.link(&name, &std::io::read_to_string(entry.take(4096))?)?;
        } else if !entry.is_dir() {
            tree.file(&name, mode, entry)?;
        }
    }
    tree.finish()
}

pub fn from_tar(archive: impl Read) -> Result<Files> {
    // Headers and entries of other kinds count too.
    let (mut archive, mut tree) = (
        tar::Archive::new(archive.take(2 * MAX_SIZE.as_u64())),
        Tree::default(),
    );
    for entry in archive.entries()? {
        let entry = entry?;
        let (name, kind) = (
            entry.path()?.to_string_lossy().into_owned(),
            entry.header().entry_type(),
        );
        if kind.is_symlink() {
            tree.link(
                &name,
                &entry.link_name()?.unwrap_or_default().to_string_lossy(),
            )?;
        } else if kind.is_file() {
            tree.file(&name, entry.header().mode()?, entry)?;
        } else if kind.is_hard_link() {
            bail!("its entry `{name}` is a hard link");
        }
    }
    // The size limit may have cut the archive between two entries, which looks like its end.
    let mut rest = archive.into_inner();
    std::io::copy(&mut rest, &mut std::io::sink())?;
    ensure!(
        rest.limit() > 0,
        "it is larger than the limit of {MAX_SIZE}"
    );
    tree.finish()
}

impl Tree {
    fn count(&mut self, name: &str, size: usize) -> Result<FilePath> {
        (self.entries, self.size) = (self.entries + 1, self.size + size as u64);
        ensure!(
            self.entries <= MAX_FILES,
            "it has more than the limit of {MAX_FILES} files"
        );
        ensure!(
            self.size <= MAX_SIZE.as_u64(),
            "it is larger than the limit of {MAX_SIZE}"
        );
        name.parse()
            .ok()
            .with_context(|| format!("its entry `{name}` is not a path inside the module"))
    }

    fn file(&mut self, name: &str, mode: u32, content: impl Read) -> Result<()> {
        let mut bytes = Vec::new();
        content
            .take(MAX_FILE_SIZE.as_u64() + 1)
            .read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= MAX_FILE_SIZE.as_u64(),
            "its file `{name}` is larger than the limit of {MAX_FILE_SIZE}"
        );
        let path = self.count(name, bytes.len())?;
        self.files.insert(
            path,
            File {
                content: bytes.into(),
                executable: mode & 0o100 != 0,
            },
        );
        Ok(())
    }

    fn link(&mut self, name: &str, target: &str) -> Result<()> {
        let path = self.count(name, 0)?;
        let inside = if target.starts_with('/') {
            None
        } else {
            join(path.folder(), target)
        };
        let inside =
            inside.with_context(|| format!("its link `{name}` leads out of the module"))?;
        self.links.push((path, inside));
        Ok(())
    }

    /// Replaces each link with a copy of what it leads to.
    fn finish(mut self) -> Result<Files> {
        let mut links = std::mem::take(&mut self.links);
        // A link to a folder that holds it would never end.
        links.retain(|(link, target)| below(link.as_str(), target).is_none());
        for (link, target) in std::iter::repeat_n(&links, MAX_HOPS).flatten() {
            let start = target.parse::<FilePath>().map_err(anyhow::Error::msg)?;
            let reached = self
                .files
                .range(start..)
                .take_while(|(path, _)| path.as_str().starts_with(target));
            let copies = reached.filter_map(|(path, file)| {
                let name = join(link.as_str(), below(path.as_str(), target)?)?;
                let new = name
                    .parse::<FilePath>()
                    .is_ok_and(|name| !self.files.contains_key(&name));
                new.then(|| (name, file.clone()))
            });
            for (name, file) in copies.collect_vec() {
                let path = self.count(&name, file.content.len())?;
                self.files.insert(path, file);
            }
        }
        Ok(Files(self.files.into_iter().collect()))
    }
}

/// The rest of `path`, if it is `folder` or lies in it.
pub fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    Path::new(path).strip_prefix(folder).ok()?.to_str()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(sizes_in_mib: &[u64]) -> Result<Files> {
        let mut archive = tar::Builder::new(Vec::new());
        for (index, size) in sizes_in_mib.iter().enumerate() {
            let mut header = tar::Header::new_gnu();
            header.set_size(size << 20);
            header.set_mode(0o644);
            archive.append_data(
                &mut header,
                index.to_string(),
                &vec![0; (size << 20) as usize][..],
            )?;
        }
        from_tar(&archive.into_inner()?[..])
    }

    #[test]
    fn a_package_may_be_larger_than_any_of_its_files() {
        assert_eq!(read(&[20, 20]).unwrap().0.len(), 2);
        let error = |sizes| read(sizes).unwrap_err().to_string();
        assert_eq!(
            error(&[33]),
            "its file `0` is larger than the limit of 32.0 MiB"
        );
        assert_eq!(error(&[30; 5]), "it is larger than the limit of 128.0 MiB");
    }
}
