//! matrix.yaml: a project's images, default axes, exclusions, sources and limits.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ProjectGrants, Sources};
use crate::axis::{Name, Platform, Profile, ProviderId, Selections, Version};
use crate::disk;
use crate::format::StoredFormat;
use crate::scenario::{Period, Tag};
use crate::yaml::{self, KeyPath, Shorthand, deserialize_shorthand};

/// The contents of matrix.yaml. Every key is optional.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub format: Option<u32>,
    /// A profile, or a list: the first whose programs are installed is used.
    pub profile: ProfileChoice,
    /// The axes of every scenario that does not name its own.
    pub matrix: Selections,
    pub exclude: Vec<Selections>,
    /// Images besides the built-in five.
    pub images: IndexMap<Name, ImageSettings>,
    /// Tags for base images, by repository: `alpine: "3.20"`.
    pub tags: BTreeMap<String, Tag>,
    pub platform: Option<Platform>,
    pub sources: Sources,
    /// What the stand-in profile uses in place of things that conda-forge lacks.
    pub stand_ins: StandIns,
    pub limits: Limits,
    /// What the project's own scenarios may reach, if they ask for it.
    pub grants: ProjectGrants,
}

/// Profiles in order of preference.
#[derive(Debug, Clone, Default, JsonSchema)]
pub struct ProfileChoice(#[schemars(extend("type" = ["array", "string"]))] pub Vec<Profile>);

impl Shorthand for ProfileChoice {
    type Long = Vec<Profile>;
    const EXPECTED: &'static str = "a profile, or a list of profiles";

    fn from_short(text: &str) -> Result<Self, String> {
        let profile = text
            .parse::<Profile>()
            .map_err(|_| format!("`{text}` is not a profile: use upstream or stand-in"))?;
        Ok(Self(vec![profile]))
    }
    fn from_long(profiles: Vec<Profile>) -> Result<Self, String> {
        Ok(Self(profiles))
    }
}
deserialize_shorthand!(ProfileChoice);

/// An image that the project defines.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ImageSettings {
    /// The image to start from. A Dockerfile gets it as the argument `BASE`.
    pub base: Option<String>,
    /// Relative to matrix.yaml. Its folder is the build context.
    pub dockerfile: Option<PathBuf>,
}

/// Replacements that the stand-in profile uses for providers and service images.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct StandIns {
    pub providers: BTreeMap<ProviderId, StandInProvider>,
    /// By the image's repository. Its tag is the version.
    pub services: BTreeMap<String, StandInService>,
}

/// A service's image, as one conda-forge program over the stand-in glibc base.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StandInService {
    pub package: String,
    /// The entry point.
    pub program: Name,
}

/// A provider that the project builds itself.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StandInProvider {
    pub versions: Vec<Version>,
    /// A shell command, run beside matrix.yaml, that writes `$VERSION` to the file `$OUT`.
    pub build: String,
    /// The folder of its sources. It is built again when a file there changes.
    pub sources: PathBuf,
}

/// What one cell may use, and how large the store may grow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Limits {
    /// Files that the cell writes count too.
    #[schemars(with = "String")]
    pub memory: ByteSize,
    /// Processes and threads.
    pub processes: u32,
    /// Each of the working folder and /tmp.
    #[schemars(with = "String")]
    pub disk: ByteSize,
    /// What one step prints.
    #[schemars(with = "String")]
    pub output: ByteSize,
    /// All steps together, whatever `timeout` the scenario asks for.
    pub time: Period,
    #[schemars(with = "String")]
    pub store: ByteSize,
}

impl Default for Limits {
    /// Wide enough for the AWS provider: 1 GB on disk when packed, and about as much in memory.
    fn default() -> Self {
        Self {
            memory: ByteSize::gib(6),
            processes: 2048,
            disk: ByteSize::gib(2),
            output: ByteSize::mib(16),
            time: Period(Duration::from_mins(30)),
            store: ByteSize::gib(30),
        }
    }
}

/// A matrix.yaml and its folder, or the built-in defaults.
#[derive(Debug, Clone, Default)]
pub struct Project {
    /// The file's path, if there is a file.
    pub file: Option<PathBuf>,
    pub settings: Settings,
}

impl Project {
    /// The nearest matrix.yaml at or above `folder`. It can run commands on the host, so it is
    /// looked for from the user's working folder, never beside a scenario that they were sent.
    pub fn find(folder: &Path) -> Result<Self> {
        let mut files = folder.ancestors().map(|folder| folder.join("matrix.yaml"));
        files
            .find(|file| file.is_file())
            .map_or_else(|| Ok(Self::default()), |file| Self::load(&file))
    }

    pub fn load(file: &Path) -> Result<Self> {
        let (text, name) = (disk::read_text(file)?, file.display().to_string());
        StoredFormat::Project.check_yaml(&text, &name)?;
        let (settings, places): (Option<Settings>, _) = yaml::parse(&text, &name)?;
        let settings = settings.unwrap_or_default();
        for (name, image) in &settings.images {
            if image.base.is_none() && image.dockerfile.is_none() {
                let at = KeyPath::from("images").join_key(name.as_str());
                return Err(places.error(&at, "an image needs `base`, `dockerfile` or both"));
            }
        }
        Ok(Self {
            file: Some(file.canonicalize()?),
            settings,
        })
    }

    /// The folder that paths in the file are relative to.
    pub fn root(&self) -> Option<&Path> {
        self.file.as_deref()?.parent()
    }

    /// A path written in the file, as the host sees it.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.root().unwrap_or(Path::new(".")).join(path)
    }

    /// Whether `path` lies in the project's `scenarios` folder. A stranger's file is often saved
    /// elsewhere in a checkout.
    pub fn has_scenario(&self, path: &Path) -> bool {
        let inside = |(root, path): (&Path, PathBuf)| path.starts_with(root.join("scenarios"));
        self.root()
            .zip(path.canonicalize().ok())
            .is_some_and(inside)
    }

    /// Whether `path` lies in the project's folder.
    pub fn contains(&self, path: &Path) -> bool {
        self.root()
            .zip(path.canonicalize().ok())
            .is_some_and(|(root, path)| path.starts_with(root))
    }
}
