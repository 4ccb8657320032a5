//! Reads a scenario from a YAML file, a bare `.tf` file or a folder.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::{File, FilePath, Files, Scenario, validate};
use crate::disk;
use crate::error::bad_input;
use crate::format::StoredFormat;
use crate::yaml::{self, checked_text};

checked_text!(
    /// What results and snapshots call a scenario: its path below `scenarios/`, else its file's
    /// name, without the extension.
    ScenarioName,
    r"[^[:cntrl:]]+",
    "a scenario's name"
);

/// A scenario, and where it came from.
#[derive(Debug, Clone)]
pub struct ScenarioFile {
    pub name: ScenarioName,
    /// The path as the user gave it.
    pub path: PathBuf,
    pub scenario: Arc<Scenario>,
}

impl Scenario {
    /// Parses and checks the text of a scenario file, which errors call `name`.
    pub fn parse(text: &str, name: &str) -> Result<Self> {
        StoredFormat::Scenario.check_yaml(text, name)?;
        let (scenario, places) = super::Pattern::of_one_file(|| yaml::parse(text, name))?;
        validate::check(&scenario, &places)?;
        Ok(scenario)
    }

    pub fn to_yaml(&self) -> Result<String> {
        yaml::render(self)
    }
}

impl ScenarioFile {
    /// Loads a scenario file, a bare configuration file, or a folder of configuration.
    pub fn load(path: &Path) -> Result<Self> {
        let shown = path.display().to_string();
        let bare = file_path(Path::new(path.file_name().unwrap_or_default()));
        let scenario = if path.is_dir() {
            Scenario {
                files: folder_files(path)?,
                ..Scenario::default()
            }
        } else if let Some(name) = bare.ok().filter(FilePath::is_configuration) {
            let files = Files([(name, File::plain(disk::read(path)?))].into());
            Scenario {
                files,
                ..Scenario::default()
            }
        } else {
            Scenario::parse(&disk::read_text(path)?, &shown)?
        };
        let full = path.canonicalize()?;
        let below = Self::scenarios_folder(&full).and_then(|top| full.strip_prefix(top).ok());
        let name = below.unwrap_or(Path::new(full.file_name().unwrap_or("root".as_ref())));
        let name = if path.is_dir() {
            name.to_owned()
        } else {
            name.with_extension("")
        };
        let name = name
            .to_string_lossy()
            .parse()
            .map_err(|error| bad_input!("{shown}: {error}"))?;
        Ok(Self {
            name,
            path: path.to_owned(),
            scenario: Arc::new(scenario),
        })
    }

    /// Loads each path. A folder with no configuration at its top is searched for scenario files.
    pub fn load_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut loaded: Vec<Self> = Vec::new();
        for path in paths {
            for path in scenarios_at(path)? {
                let file = Self::load(&path)?;
                match loaded.iter().find(|other| other.name == file.name) {
                    None => loaded.push(file),
                    Some(other) if other.path.canonicalize()? == path.canonicalize()? => {}
                    Some(other) => {
                        let (first, second) = (other.path.display(), path.display());
                        return Err(bad_input!(
                            "{first} and {second} have the same name; rename one"
                        ));
                    }
                }
            }
        }
        Ok(loaded)
    }

    /// The nearest folder called `scenarios` above `path`.
    pub fn scenarios_folder(path: &Path) -> Option<&Path> {
        path.ancestors()
            .skip(1)
            .find(|folder| folder.ends_with("scenarios"))
    }

    /// The same file with another scenario in it.
    pub fn with(&self, scenario: Scenario) -> Self {
        Self {
            scenario: Arc::new(scenario),
            ..self.clone()
        }
    }
}

/// The scenarios that `path` names: itself, or the YAML files below it.
fn scenarios_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let configuration = path.read_dir()?.flatten().map(|entry| entry.file_name());
    let configuration = configuration
        .filter(|name| file_path(Path::new(name)).is_ok_and(|name| name.is_configuration()))
        .min();
    if configuration.is_some() && !path.canonicalize()?.ends_with("scenarios") {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    for entry in ignore::WalkBuilder::new(path)
        .parents(false)
        .sort_by_file_name(Ord::cmp)
        .build()
    {
        let entry = entry?.into_path();
        let yaml = entry
            .extension()
            .is_some_and(|end| end == "yaml" || end == "yml");
        if yaml && entry.is_file() && !entry.ends_with("matrix.yaml") {
            found.push(entry);
        }
    }
    match (configuration, found.is_empty()) {
        (None, false) => Ok(found),
        (None, true) => Err(bad_input!(
            "{} holds no scenario and no .tf file",
            path.display()
        )),
        (Some(_), true) => Ok(vec![path.to_owned()]),
        (Some(stray), false) => Err(bad_input!(
            "{} would make its folder one configuration, and {} would not run; move it",
            path.join(stray).display(),
            found[0].display()
        )),
    }
}

fn file_path(relative: &Path) -> Result<FilePath> {
    let text = relative
        .to_str()
        .ok_or_else(|| bad_input!("{relative:?} is not a UTF-8 name"))?;
    text.parse().map_err(|error| bad_input!("{error}"))
}

/// The files of a folder, without `.git`, `.terraform` and snapshots. A stranger's folder may link
/// to anything on the host, so links are followed only while they stay inside it.
pub fn folder_files(folder: &Path) -> Result<Files> {
    let top = folder.canonicalize()?;
    let mut files = Files::default();
    let mut total = 0;
    let entries = walkdir::WalkDir::new(&top)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    let wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_snapshot = entry
            .path()
            .parent()
            .is_some_and(|folder| folder.ends_with("snapshots"))
            && (name.ends_with(".snap") || name.ends_with(".snap.new"));
        entry.depth() == 0 || !(is_snapshot || matches!(&*name, ".git" | ".terraform"))
    };
    for entry in entries.filter_entry(wanted) {
        let entry =
            entry.map_err(|error| bad_input!("cannot read {}: {error}", folder.display()))?;
        let relative = entry.path().strip_prefix(&top)?;
        if !entry.path().canonicalize()?.starts_with(&top) {
            let link = folder.join(relative);
            return Err(bad_input!(
                "{} is a link that leaves the folder",
                link.display()
            ));
        }
        // Folders count towards the limit too, since links can multiply a few into billions.
        let file = if entry.file_type().is_file() {
            Some(entry.path().metadata()?)
        } else {
            None
        };
        total += file.as_ref().map_or(0, std::fs::Metadata::len) + 256;
        if total > disk::MAX_INPUT.as_u64() {
            let limit = disk::MAX_INPUT;
            return Err(bad_input!(
                "{} holds more than the limit of {limit}",
                folder.display()
            ));
        }
        if let Some(metadata) = file {
            let executable = metadata.permissions().mode() & 0o100 != 0;
            let content = disk::read(entry.path())?.into();
            files.0.insert(
                file_path(relative)?,
                File {
                    content,
                    executable,
                },
            );
        }
    }
    Ok(files)
}
