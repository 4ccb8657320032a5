//! What changed between two executables, by their Go build information and ELF headers.

use std::fs::File;

use itertools::Itertools;

use super::godebug;
use crate::axis::Revision;
use crate::binary::{BuildInfo, Linkage, Module};
use crate::text::{list, regex};

/// How many changed dependencies are named in one sentence.
const NAMED: usize = 8;

pub struct Build {
    linkage: Linkage,
    pub go: Option<BuildInfo>,
}

impl Build {
    pub fn read(file: &File) -> Option<Self> {
        Some(Self {
            linkage: Linkage::read(file)?,
            go: BuildInfo::read(file),
        })
    }

    /// "built with Go 1.23.0 instead of 1.22.6", if `new` has another toolchain.
    pub fn toolchain_change(&self, new: &Self) -> Option<String> {
        let (old, new) = (&self.go.as_ref()?.toolchain, &new.go.as_ref()?.toolchain);
        (old != new).then(|| format!("built with Go {new} instead of {old}"))
    }

    /// The changed dependencies that have a frame in `trace`, the nearest to the panic first.
    pub fn dependencies_in(&self, new: &Self, trace: &str) -> Vec<String> {
        let frame = |path: &str| {
            ["/", "."]
                .iter()
                .filter_map(|next| trace.find(&format!("{path}{next}")))
                .min()
        };
        let changed = self
            .changed_dependencies(new)
            .into_iter()
            .filter_map(|(path, change)| Some((frame(path)?, path, change)));
        changed
            .sorted()
            .map(|(_, path, change)| format!("{path} {change}, and is in the panic's stack"))
            .collect()
    }

    /// Everything else that differs, a sentence for each kind.
    pub fn differences(&self, new: &Self) -> Vec<String> {
        let linked = |build: &Self| match &build.linkage {
            Linkage { loader: None, .. } => "static".to_owned(),
            Linkage {
                loader: Some(loader),
                libraries,
            } => {
                format!(
                    "dynamic ({})",
                    list([loader].into_iter().chain(libraries), "and")
                )
            }
        };
        let mut found = Vec::new();
        found.extend(self.toolchain_change(new));
        found.extend(
            (self.linkage != new.linkage)
                .then(|| format!("linkage went from {} to {}", linked(self), linked(new))),
        );
        let (Some(old_go), Some(new_go)) = (&self.go, &new.go) else {
            return found;
        };
        if let [Some(old), Some(new)] = [old_go, new_go].map(|go| go.settings.get("CGO_ENABLED"))
            && old != new
        {
            found.push(format!("built with CGO_ENABLED={new} instead of {old}"));
        }
        let settings = godebug::differences(old_go, new_go)
            .iter()
            .map(|setting| {
                format!(
                    "{} {} -> {}",
                    setting.name, setting.values[0], setting.values[1]
                )
            })
            .join(", ");
        found
            .extend((!settings.is_empty()).then(|| format!("GODEBUG defaults differ: {settings}")));

        // Terraform's own libraries decide most behaviour, so they come first.
        let changed = self.changed_dependencies(new);
        let changed = changed.iter().sorted_by_key(|(path, _)| {
            !regex!("terraform|hashicorp/hcl|cty|opentofu").is_match(path)
        });
        let more = changed
            .len()
            .checked_sub(NAMED)
            .filter(|more| *more > 0)
            .map(|more| format!("and {more} more"));
        let named = changed
            .take(NAMED)
            .map(|(path, change)| {
                format!(
                    "{} {}",
                    path.trim_start_matches("github.com/"),
                    change.trim_start_matches("went from ")
                )
            })
            .chain(more)
            .join("; ");
        found.extend((!named.is_empty()).then(|| format!("dependencies: {named}")));
        found
    }

    /// Each module that differs, with how. A build with no module information has none.
    fn changed_dependencies<'a>(&'a self, new: &'a Self) -> Vec<(&'a str, String)> {
        let modules = |build: &'a Self| {
            build
                .go
                .as_ref()
                .map(|go| &go.dependencies)
                .filter(|modules| !modules.is_empty())
        };
        let (Some(old), Some(new)) = (modules(self), modules(new)) else {
            return Vec::new();
        };
        let change = |path: &'a String| {
            let name = |module: &Module| {
                if module.path == *path {
                    module.version.clone()
                } else {
                    format!("{} {}", module.path, module.version)
                }
            };
            let text = match (old.get(path), new.get(path)) {
                (Some(old), Some(new)) if old != new => {
                    format!("went from {} to {}", name(old), name(new))
                }
                (None, Some(new)) => format!("was added at {}", name(new)),
                (Some(_), None) => "was removed".to_owned(),
                _ => return None,
            };
            Some((path.as_str(), text))
        };
        old.keys()
            .merge(new.keys())
            .dedup()
            .filter_map(change)
            .collect()
    }

    /// The source changes between two releases, where the main module is on GitHub.
    pub fn compare_link(&self, before: &Revision, after: &Revision) -> Option<String> {
        let repository = regex!(r"^github\.com/[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+")
            .find(self.go.as_ref()?.main.as_ref()?)?;
        let name = |revision: &Revision| match revision {
            Revision::Release(version) => Some(format!("v{version}")),
            Revision::Commit(commit) => Some(commit.to_string()),
            Revision::Local(_) => None,
        };
        Some(format!(
            "https://{}/compare/{}...{}",
            repository.as_str(),
            name(before)?,
            name(after)?
        ))
    }
}
