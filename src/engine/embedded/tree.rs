//! An image's files while it is built. Its paths and links are untrusted, so each is resolved as it
//! would be inside the image, and none can lead out of the tree.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tar::EntryType;
use walkdir::WalkDir;

use crate::store::Scratch;

/// The kernel follows this many symbolic links in one path.
const MAX_LINKS: usize = 40;
const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..opq";

/// A temporary folder that is the root of an image.
#[derive(Clone)]
pub struct Tree {
    path: PathBuf,
    _scratch: Arc<Scratch>,
}

/// The kind of a tar archive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Archive {
    /// A layer of an image, whose whiteouts delete what earlier layers made.
    Layer,
    Plain,
}

impl Tree {
    pub fn create(scratch: Arc<Scratch>, name: &str) -> io::Result<Self> {
        let path = scratch.path().join(name);
        fs::create_dir_all(&path)?;
        set_mode(&path, 0o755)?;
        Ok(Self {
            path,
            _scratch: scratch,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where `inside` is on the machine. No part of the result is a link.
    pub fn resolve(&self, inside: &Path) -> Result<PathBuf> {
        let parts = |path: &Path| {
            path.iter()
                .rev()
                .map(OsStr::to_owned)
                .collect::<Vec<OsString>>()
        };
        let (mut pending, mut reached, mut links) = (parts(inside), self.path.clone(), 0);
        while let Some(part) = pending.pop() {
            match part.as_bytes() {
                b"/" => reached.clone_from(&self.path),
                b".." if reached != self.path => drop(reached.pop()),
                b"." | b".." => {}
                _ => match fs::read_link(reached.join(&part)) {
                    Ok(target) => {
                        links += 1;
                        ensure!(
                            links <= MAX_LINKS,
                            "{} is a loop of links",
                            inside.display()
                        );
                        pending.extend(parts(&target));
                    }
                    Err(_) => reached.push(part),
                },
            }
        }
        Ok(reached)
    }

    /// Makes the folder `inside` and those above it.
    pub fn folder(&self, inside: &Path) -> Result<PathBuf> {
        let folder = self.resolve(inside)?;
        let missing: Vec<_> = folder
            .ancestors()
            .take_while(|folder| !folder.is_dir())
            .collect();
        for ancestor in missing.into_iter().rev() {
            make_folder(ancestor, 0o755)?;
        }
        Ok(folder)
    }

    /// The host path of the entry `inside`, without following a link at its end. It creates the
    /// parent folders.
    fn place(&self, inside: &Path) -> Result<PathBuf> {
        let (folder, name) = inside
            .parent()
            .zip(inside.file_name())
            .context("it names no file")?;
        Ok(self.folder(folder)?.join(name))
    }

    pub fn write(&self, inside: &str, content: impl AsRef<[u8]>) -> Result<()> {
        self.add(Path::new(inside), content.as_ref(), 0o644)
    }

    /// Replaces whatever is at `inside` with a file.
    pub fn add(&self, inside: &Path, mut content: impl Read, mode: u32) -> Result<()> {
        let path = self.place(inside)?;
        remove(&path)?;
        io::copy(&mut content, &mut File::create_new(&path)?)?;
        Ok(set_mode(&path, mode)?)
    }

    /// Fills an empty tree with a copy of `source`.
    pub fn copy_from(&self, source: &Path) -> Result<()> {
        let mut linked: HashMap<u64, PathBuf> = HashMap::new();
        for entry in WalkDir::new(source).min_depth(1) {
            let entry = entry?;
            let (path, metadata) = (
                self.path.join(entry.path().strip_prefix(source)?),
                entry.path().symlink_metadata()?,
            );
            if metadata.is_dir() {
                make_folder(&path, metadata.mode())?;
            } else if metadata.is_symlink() {
                symlink(fs::read_link(entry.path())?, path)?;
            } else if let Some(first) = linked.get(&metadata.ino()) {
                fs::hard_link(first, path)?;
            } else if metadata.is_file() {
                fs::copy(entry.path(), &path)?;
                if metadata.nlink() > 1 {
                    linked.insert(metadata.ino(), path);
                }
            }
        }
        Ok(())
    }

    /// Unpacks a tar archive, plain or gzipped, in the folder `under`.
    pub fn unpack(&self, archive: impl Read, under: &Path, kind: Archive) -> Result<()> {
        let mut archive = tar::Archive::new(decompressed(archive)?);
        // A whiteout hides only files of earlier layers, wherever it stands in this one.
        let mut in_this_layer = HashSet::new();
        for entry in archive.entries()? {
            let mut entry = entry?;
            let name = under.join(entry.path()?.strip_prefix("/").unwrap_or(&entry.path()?));
            let Some(last) = name.file_name() else {
                continue;
            };
            let done = match last.as_bytes().strip_prefix(WHITEOUT) {
                Some(hidden) if kind == Archive::Layer => {
                    self.white_out(&name, hidden, &in_this_layer)
                }
                _ => self.extract(&mut entry, &name, under).map(|path| {
                    for ancestor in path.ancestors() {
                        if !in_this_layer.insert(ancestor.to_owned()) {
                            break;
                        }
                    }
                }),
            };
            done.with_context(|| format!("cannot unpack {:?}", name.display().to_string()))?;
        }
        Ok(())
    }

    fn white_out(
        &self,
        name: &Path,
        hidden: &[u8],
        in_this_layer: &HashSet<PathBuf>,
    ) -> Result<()> {
        ensure!(!matches!(hidden, b"" | b"." | b".."), "it hides no file");
        let marker = self.place(name)?;
        let (top, depth) = match marker.parent() {
            Some(folder) if hidden == OPAQUE => (folder.to_owned(), 1),
            _ => (marker.with_file_name(OsStr::from_bytes(hidden)), 0),
        };
        let all = WalkDir::new(top)
            .follow_root_links(false)
            .min_depth(depth)
            .into_iter()
            .flatten();
        let older: Vec<_> = all
            .map(walkdir::DirEntry::into_path)
            .filter(|path| !in_this_layer.contains(path))
            .collect();
        for path in older {
            remove(&path)?;
        }
        Ok(())
    }

    fn extract(
        &self,
        entry: &mut tar::Entry<impl Read>,
        name: &Path,
        under: &Path,
    ) -> Result<PathBuf> {
        let (path, mode) = (self.place(name)?, entry.header().mode()?);
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match entry.header().entry_type() {
            EntryType::Directory => make_folder(&path, mode)?,
            EntryType::Symlink => remove(&path).and_then(|()| symlink(target, &path))?,
            EntryType::Link => {
                remove(&path)?;
                fs::hard_link(self.place(&under.join(target))?, &path)?;
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                self.add(name, entry, mode)?
            }
            // Devices and pipes are skipped, since a sandbox has a /dev already.
            _ => {}
        }
        Ok(path)
    }
}

fn decompressed<'a>(archive: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut archive = BufReader::with_capacity(1 << 18, archive);
    let gzipped = archive.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    Ok(if gzipped {
        Box::new(flate2::bufread::MultiGzDecoder::new(archive))
    } else {
        Box::new(archive)
    })
}

/// Whether `ADD` would unpack the file: Docker, too, goes by its contents.
pub fn is_archive(path: &Path) -> io::Result<bool> {
    let mut archive = tar::Archive::new(decompressed(File::open(path)?)?);
    Ok(archive.entries()?.next().is_some_and(|first| first.is_ok()))
}

/// Sets `mode`, less set-user and set-group bits, plus what its owner needs to copy and remove it.
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let needed = if path.is_dir() { 0o700 } else { 0o400 };
    fs::set_permissions(path, PermissionsExt::from_mode(mode & 0o1777 | needed))
}

/// Keeps a folder that is there, and replaces anything else.
pub fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    if !path
        .symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir())
    {
        remove(path)?;
        fs::create_dir(path)?;
    }
    set_mode(path, mode)
}

pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::store::Store;

    /// An archive of `path` (a file), `path/`, `path -> link` and `path => hard link` entries.
    fn layer(entries: &[impl AsRef<str>]) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for entry in entries.iter().map(AsRef::as_ref) {
            let (kind, path, target) = match entry.split(' ').collect_vec()[..] {
                [path, "->", target] => (EntryType::Symlink, path, target),
                [path, "=>", target] => (EntryType::Link, path, target),
                _ if entry.ends_with('/') => (EntryType::Directory, entry, ""),
                _ => (EntryType::Regular, entry, ""),
            };
            let mut header = crate::image::tar_header(0, 0o6755);
            header.set_entry_type(kind);
            // The setters refuse hostile names.
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_cksum();
            archive.append(&header, io::empty()).unwrap();
        }
        archive.into_inner().unwrap()
    }

    fn listing(folder: &Path) -> String {
        let entries = WalkDir::new(folder)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter()
            .flatten();
        entries
            .map(|entry| {
                entry
                    .path()
                    .strip_prefix(folder)
                    .unwrap()
                    .display()
                    .to_string()
            })
            .join(" ")
    }

    fn tree(home: &Path) -> Tree {
        Tree::create(
            Arc::new(Store::open(home).unwrap().scratch().unwrap()),
            "files",
        )
        .unwrap()
    }

    #[rstest::rstest]
    #[case(&["a/x", "a/y"], &["a/.wh.x"], "a a/y")]
    #[case(&["a/x", "a/b/y"], &["a/b/z", "a/.wh..wh..opq"], "a a/b a/b/z")]
    #[case(&["a/x", "l -> a"], &[".wh.l"], "a a/x")]
    #[case(&["a/x"], &["a"], "a")]
    #[case(&["lib -> /usr/lib"], &["lib/x", "../../y"], "lib usr usr/lib usr/lib/x y")]
    fn layers_apply_in_order(#[case] lower: &[&str], #[case] upper: &[&str], #[case] want: &str) {
        let home = tempfile::tempdir().unwrap();
        let tree = tree(home.path());
        for entries in [lower, upper] {
            tree.unpack(&layer(entries)[..], Path::new("/"), Archive::Layer)
                .unwrap();
        }
        assert_eq!(listing(tree.path()), want);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn no_archive_reaches_outside(entries in prop::collection::vec(
            r"/?((a|b|\.\.|out)/){0,2}(a|b|\.\.|secret|\.wh\.secret|\.wh\.\.\.|\.wh\.\.wh\.\.opq)(/| [-=]> (OUT|\.\./out|\.\.|a)(/secret)?)?",
            1..6,
        )) {
            let home = tempfile::tempdir().unwrap();
            let tree = tree(home.path());
            let outside = tree.path().with_file_name("out");
            fs::create_dir(&outside).unwrap();
            fs::write(outside.join("secret"), "kept").unwrap();
            let mode = outside.metadata().unwrap().mode();
            for entry in &entries {
                let entry = entry.replace("OUT", outside.to_str().unwrap());
                tree.unpack(&layer(&[entry])[..], Path::new("/"), Archive::Layer).ok();
            }
            let mut files = WalkDir::new(tree.path()).into_iter().flatten().map(|entry| entry.path().symlink_metadata().unwrap());
            prop_assert!(files.all(|file| file.mode() & 0o6000 == 0));
            prop_assert_eq!(fs::read_dir(outside.parent().unwrap()).unwrap().count(), 2);
            prop_assert_eq!((listing(&outside), outside.metadata().unwrap().mode()), ("secret".into(), mode));
            prop_assert_eq!(fs::read_to_string(outside.join("secret")).unwrap(), "kept");
            prop_assert_eq!(outside.join("secret").metadata().unwrap().nlink(), 1);
        }
    }
}
