//! Collects the files of a scenario, and decides which files may be captured.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use itertools::Itertools;

use crate::disk;
use crate::error::bad_input;
use crate::scenario::{File, FilePath, Files};
use crate::text::regex;

/// Where `init` puts remote modules, and where a scenario has them.
pub(super) const DOWNLOADED: &str = ".terraform/modules";
const COPIED: &str = "remote-modules";

/// The files that have been captured so far, and notes on those that were left out.
pub(super) struct Folder {
    /// The root module.
    pub root: PathBuf,
    /// Files may come from here and from the modules' folders: the repository, if there is one.
    bounds: Vec<PathBuf>,
    files: BTreeMap<PathBuf, File>,
    bytes: u64,
    rules: HashMap<PathBuf, Gitignore>,
    /// How many folders' names the modules that were not captured may read.
    levels_named_remotely: usize,
    pub notes: Vec<String>,
}

/// `path` without `.` and `..`, as Terraform reads a module's source: with no regard to links.
pub(crate) fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = tidy.pop(),
            Component::CurDir => {}
            _ => tidy.push(part),
        }
    }
    tidy
}

/// The relative path from the folder `from` to `to`.
pub(crate) fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from
        .components()
        .zip(to.components())
        .take_while(|(left, right)| left == right)
        .count();
    from.components()
        .skip(shared)
        .map(|_| Component::ParentDir)
        .chain(to.components().skip(shared))
        .collect()
}

fn is_binary(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    let file = std::fs::File::open(path)
        .map_err(|error| bad_input!("cannot read {}: {error}", path.display()))?;
    file.take(8192).read_to_end(&mut start)?;
    Ok(start.contains(&0) && encoding_rs::Encoding::for_bom(&start).is_none())
}

/// How many folders, from the root module up, have names that the configuration `text` may read.
fn levels_named_in(text: &str) -> usize {
    let reads = text
        .lines()
        .filter(|line| regex!(r"\bpath\.cwd\b|\babspath\(").is_match(line));
    let levels =
        reads.map(|line| 1 + line.matches("dirname(").count() + line.matches("/..").count());
    levels.max().unwrap_or(0)
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let root = path
            .canonicalize()
            .map_err(|error| bad_input!("cannot read {}: {error}", path.display()))?;
        if !root.is_dir() {
            return Err(bad_input!("{} is not a folder", path.display()));
        }
        // A home folder under git is not a project.
        let is_repository = |folder: &&Path| {
            folder.join(".git").exists() && Some(*folder) != dirs::home_dir().as_deref()
        };
        let bounds = vec![
            root.ancestors()
                .find(is_repository)
                .unwrap_or(&root)
                .to_owned(),
        ];
        Ok(Self {
            root,
            bounds,
            files: BTreeMap::new(),
            bytes: 0,
            rules: HashMap::new(),
            levels_named_remotely: 0,
            notes: Vec::new(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn has(&self, path: &Path) -> bool {
        self.files.contains_key(&self.root.join(path))
    }

    /// The root module's own configuration files, by their names.
    pub fn root_sources(&self) -> Vec<(FilePath, File)> {
        let own = self
            .files
            .iter()
            .filter(|(path, _)| path.parent() == Some(&self.root));
        own.filter_map(|(path, file)| {
            Some((path.file_name()?.to_str()?.parse().ok()?, file.clone()))
        })
        .filter(|(name, _): &(FilePath, File)| name.is_configuration())
        .collect()
    }

    /// Lets files come from the folder of a module.
    pub fn admit(&mut self, module: &Path) {
        self.bounds.extend(module.canonicalize());
    }

    /// Sets the file at `path`, which may be relative to the root module.
    pub fn add(&mut self, path: &Path, file: File) {
        self.files.insert(tidy(&self.root.join(path)), file);
    }

    /// Takes the file at `path`, unless there is a reason not to. Returns it if it is new.
    pub fn take(&mut self, path: &Path) -> Result<Option<File>> {
        if self.files.contains_key(path) || !path.is_file() {
            return Ok(None);
        }
        let (shown, real) = (relative(&self.root, path), path.canonicalize()?);
        let shown = shown.display();
        let below = real
            .strip_prefix(self.root.join(DOWNLOADED))
            .map_or_else(|_| relative(&self.root, &real), Path::to_owned);
        if regex!(r"\.tfstate(?:\.|$)|(?:^|/)\.(?:git|terraform)/")
            .is_match(&below.to_string_lossy())
        {
            return Ok(None);
        }
        let is_code = real
            .extension()
            .is_some_and(|end| end == "tf" || end == "tofu");
        let reason = if !is_code && !self.bounds.iter().any(|bound| real.starts_with(bound)) {
            "is outside the project"
        } else if self.is_ignored(path) {
            "is ignored"
        } else if is_binary(path)? {
            // Secrets cannot be found in it. Most such files are only hashed or uploaded, so an empty one works.
            self.add(path, File::plain(""));
            self.notes.push(format!(
                "{shown} is not text, so it was emptied. If the bug needs it, pass --include {shown}"
            ));
            return Ok(None);
        } else {
            return self.read(path).map(Some);
        };
        self.notes.push(format!(
            "{shown} {reason}, so it was left out. If the bug needs it, pass --include {shown}"
        ));
        Ok(None)
    }

    /// Takes a file that the person named, or all those of a folder.
    pub fn include(&mut self, path: &Path) -> Result<()> {
        let fault =
            |error: &dyn std::fmt::Display| bad_input!("--include {}: {error}", path.display());
        let (parent, name) = path
            .parent()
            .zip(path.file_name())
            .ok_or_else(|| fault(&"name a file or a folder"))?;
        let top = parent
            .canonicalize()
            .map_err(|error| fault(&error))?
            .join(name);
        let entries = walkdir::WalkDir::new(top).into_iter();
        for entry in entries
            .filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != ".terraform")
        {
            let entry = entry.map_err(|error| fault(&error))?;
            if entry.file_type().is_file() || (entry.depth() == 0 && entry.path().is_file()) {
                self.read(entry.path())?;
                let note = format!("--include {}", relative(&self.root, entry.path()).display());
                self.notes.retain(|earlier| !earlier.ends_with(&note));
            }
        }
        Ok(())
    }

    fn read(&mut self, path: &Path) -> Result<File> {
        let metadata = path.metadata()?;
        self.bytes += metadata.len();
        if self.bytes > disk::MAX_INPUT.as_u64() {
            let (path, limit) = (path.display(), disk::MAX_INPUT);
            return Err(bad_input!(
                "with {path} the files pass the limit of {limit}; list what the bug does not need in .terraformignore"
            ));
        }
        let file = File {
            content: disk::read(path)?.into(),
            executable: metadata.permissions().mode() & 0o100 != 0,
        };
        self.add(path, file.clone());
        Ok(file)
    }

    /// Whether git or Terraform would pass over `path`. That the root module itself lies in an
    /// ignored folder says nothing about its files.
    pub fn is_ignored(&mut self, path: &Path) -> bool {
        let top = self.bounds[0].clone();
        let downloaded = path.starts_with(self.root.join(DOWNLOADED));
        let root = self.root.clone();
        let mut entries = path
            .ancestors()
            .take_while(|entry| !downloaded && !root.starts_with(entry));
        entries.any(|entry| {
            let above = entry
                .ancestors()
                .skip(1)
                .take_while(|folder| folder.starts_with(&top) || !root.starts_with(folder));
            let mut verdicts = above.map(|folder| {
                let rules = self.rules.entry(folder.to_owned()).or_insert_with(|| {
                    let mut rules = GitignoreBuilder::new(folder);
                    if folder == top
                        && let Some(global) = ignore::gitignore::gitconfig_excludes_path()
                    {
                        rules.add(global);
                    }
                    for name in [".git/info/exclude", ".gitignore", ".terraformignore"] {
                        rules.add(folder.join(name));
                    }
                    rules.build().unwrap_or_else(|_| Gitignore::empty())
                });
                rules
                    .matched(entry, entry != path || path.is_dir())
                    .map(|_| ())
            });
            verdicts
                .find(|verdict| !verdict.is_none())
                .is_some_and(|verdict| verdict.is_ignore())
        })
    }

    /// The path in the scenario of the local file at `path`.
    pub fn place_of(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.root.join(DOWNLOADED))
            .map_or(path.to_owned(), |rest| self.root.join(COPIED).join(rest))
    }

    /// Keeps the folder names that a remote module may read. `sources` are its files, if this
    /// machine has them. A module that cannot be looked at may read the root module's name.
    pub fn keep_names_for_remote_module(&mut self, sources: &[String]) {
        let levels = sources.iter().map(|text| levels_named_in(text)).max();
        self.levels_named_remotely = self.levels_named_remotely.max(levels.unwrap_or(1));
    }

    /// How many folders, from the root module up, have names that the configuration may read.
    fn named_levels(&self) -> usize {
        let sources = self.files.iter().filter(|(path, _)| {
            regex!(r"\.(?:tf|tofu)(?:\.json)?$").is_match(&path.to_string_lossy())
        });
        let texts = sources.filter_map(|(_, file)| file.text());
        let levels = texts.map(levels_named_in).max().unwrap_or(0);
        levels.max(self.levels_named_remotely)
    }

    /// The files below the deepest folder that holds them all. If the configuration reads the name
    /// of its folder, that folder and `start`, where the command was typed, are kept too.
    pub fn finish(self, start: &Path) -> Result<Finished> {
        let levels = self.named_levels();
        let above = |folder: &'_ Path| {
            folder
                .ancestors()
                .take(levels + 1)
                .last()
                .map(Path::to_owned)
        };
        let has_start = self.files.keys().any(|path| path.starts_with(start));
        let start = if levels > 0 && has_start {
            start
        } else {
            &self.root
        };
        let kept = [above(&self.root), above(start)];
        let holds_all = |folder: &&Path| {
            let mut paths = self.files.keys().chain(kept.iter().flatten());
            paths.all(|path| path.starts_with(folder))
        };
        let top = self.root.ancestors().find(holds_all).unwrap_or(&self.root);
        let mut files = Files::default();
        for (path, file) in self
            .files
            .iter()
            .sorted_by_key(|(path, _)| path.parent() != Some(&self.root))
        {
            let inside = relative(top, &self.place_of(path));
            let name = inside
                .to_str()
                .ok_or_else(|| bad_input!("{inside:?} is not a UTF-8 name"))?;
            files.0.insert(
                name.parse().map_err(|error| bad_input!("{error}"))?,
                file.clone(),
            );
        }
        let start_in = relative(top, start).display().to_string();
        Ok(Finished {
            files,
            chdir: relative(top, &self.root).display().to_string(),
            start_in: if levels > 0 {
                start_in.parse().ok()
            } else {
                None
            },
            notes: self.notes.iter().unique().cloned().collect(),
        })
    }
}

/// The captured files, as a scenario has them.
pub(super) struct Finished {
    pub files: Files,
    /// The root module's folder among them.
    pub chdir: String,
    pub start_in: Option<FilePath>,
    pub notes: Vec<String>,
}
