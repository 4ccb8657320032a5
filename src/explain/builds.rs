//! What changed between two executables, by their Go build information and ELF headers.

use std::fmt;
use std::fs::File;

use itertools::Itertools;

use super::side::differing_lines;
use super::{Cause, CauseKind, Side, godebug};
use crate::binary::{BuildInfo, Linkage, Module};
use crate::terraform::Frame;
use crate::text::{list, list_first, regex};

/// How many changed dependencies are named in one sentence.
const MAX_NAMED: usize = 8;
/// A dependency further than this from a panic only passed the call on.
const NEAR_FRAMES: usize = 6;

/// How an executable was built.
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
}

/// A Go module that differs between two builds.
pub struct DependencyChange<'a> {
    /// The path that code imports.
    pub path: &'a str,
    pub old: Option<&'a Module>,
    pub new: Option<&'a Module>,
}

impl DependencyChange<'_> {
    /// The position in `stack` of this module's innermost frame, if that is near the panic. A
    /// module that merely called the program's own code does not count.
    pub fn depth_in(&self, stack: &[Frame]) -> Option<usize> {
        let inner = stack.iter().take_while(|frame| !frame.is_in_main_module());
        inner.take(NEAR_FRAMES).position(|frame| {
            let folder = frame.package.strip_prefix(self.path);
            folder.is_some_and(|folder| folder.is_empty() || folder.starts_with('/'))
        })
    }
}

impl fmt::Display for DependencyChange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let version = |module: &Module| {
            if module.path == self.path {
                module.version.clone()
            } else {
                format!("{} {}", module.path, module.version)
            }
        };
        match (self.old.map(version), self.new.map(version)) {
            (Some(old), Some(new)) => write!(f, "{} went from {old} to {new}", self.path),
            (None, Some(new)) => write!(f, "{} was added at {new}", self.path),
            (_, None) => write!(f, "{} was removed", self.path),
        }
    }
}

/// Each module that differs. A build with no module information has none.
pub fn changed_dependencies<'a>(before: &'a Side, after: &'a Side) -> Vec<DependencyChange<'a>> {
    let (Some(old), Some(new)) = (before.go(), after.go()) else {
        return Vec::new();
    };
    let (old, new) = (&old.dependencies, &new.dependencies);
    if old.is_empty() || new.is_empty() {
        return Vec::new();
    }
    old.keys()
        .merge(new.keys())
        .dedup()
        .map(|path| DependencyChange {
            path,
            old: old.get(path),
            new: new.get(path),
        })
        .filter(|change| change.old != change.new)
        .collect()
}

/// The changed dependencies that are near either side's panic, each with its depth, nearest first.
pub fn implicated<'a>(before: &'a Side, after: &'a Side) -> Vec<(usize, DependencyChange<'a>)> {
    let stacks = [before.stack(), after.stack()];
    changed_dependencies(before, after)
        .into_iter()
        .filter_map(|change| {
            let depths = stacks.iter().filter_map(|stack| change.depth_in(stack));
            Some((depths.min()?, change))
        })
        .sorted_by_key(|(depth, _)| *depth)
        .collect()
}

pub fn dependencies_in_stack(before: &Side, after: &Side) -> Vec<Cause> {
    implicated(before, after)
        .into_iter()
        .map(|(_, change)| format!("{change}, and is in the panic's stack"))
        .map(|text| Cause::candidate(CauseKind::Dependency, text))
        .collect()
}

/// "built with Go 1.23.0 instead of 1.22.6", if the toolchain changed.
pub fn toolchain_change(before: &Side, after: &Side) -> Option<String> {
    let (old, new) = (&before.go()?.toolchain, &after.go()?.toolchain);
    (old != new).then(|| format!("built with Go {new} instead of {old}"))
}

/// Every other difference between the builds. Those that the symptom cannot involve are background.
pub fn differences(before: &Side, after: &Side) -> Vec<Cause> {
    let (Some(old), Some(new)) = (&before.build, &after.build) else {
        return Vec::new();
    };
    let symptom = differing_lines(before, after);
    let used_network = before.used_network() || after.used_network();
    let failed_to_start = [before, after]
        .iter()
        .flat_map(|side| &side.result.findings)
        .any(|finding| finding.kind.is_about_starting());

    let settings = match (&old.go, &new.go) {
        (Some(old), Some(new)) => godebug::differences(old, new),
        _ => Vec::new(),
    };
    let (related_settings, other_settings): (Vec<_>, Vec<_>) = settings
        .iter()
        .partition(|setting| setting.could_explain(&symptom, used_network));

    let mut causes = Vec::new();
    if let Some(text) = toolchain_change(before, after) {
        let cause = Cause::candidate(CauseKind::Toolchain, text);
        causes.push(cause.relevant_if(!related_settings.is_empty()));
    }
    for text in linkage_changes(old, new) {
        // With cgo, Go also resolves names through the C library.
        let is_relevant = failed_to_start || symptom.contains("lookup ");
        causes.push(Cause::candidate(CauseKind::Linkage, text).relevant_if(is_relevant));
    }
    for (settings, is_relevant) in [(related_settings, true), (other_settings, false)] {
        if !settings.is_empty() {
            let text = format!("GODEBUG defaults differ: {}", settings.iter().join(", "));
            causes.push(Cause::candidate(CauseKind::Godebug, text).relevant_if(is_relevant));
        }
    }

    // Terraform's own libraries decide most behaviour, so they come first.
    let is_terraforms = |change: &DependencyChange| {
        regex!("terraform|hashicorp/hcl|cty|opentofu").is_match(change.path)
    };
    let (clients, others): (Vec<_>, Vec<_>) = changed_dependencies(before, after)
        .into_iter()
        .sorted_by_key(|change| !is_terraforms(change))
        .partition(|change| used_network && is_client_of_called_host(change, [before, after]));
    for (changes, is_relevant) in [(clients, true), (others, false)] {
        if !changes.is_empty() {
            let text = format!("dependencies: {}", list_first(&changes, MAX_NAMED));
            causes.push(Cause::candidate(CauseKind::Dependency, text).relevant_if(is_relevant));
        }
    }
    causes
}

/// Whether a module's last name is a label of a host that a side looked up, as `service/sts` is of
/// `sts.us-east-1.amazonaws.com`.
fn is_client_of_called_host(change: &DependencyChange, sides: [&Side; 2]) -> bool {
    let name = change.path.rsplit('/').next().unwrap_or_default();
    sides
        .iter()
        .flat_map(|side| &side.steps)
        .flat_map(|step| &step.network.lookups)
        .any(|lookup| lookup.name.split('.').any(|label| label == name))
}

fn linkage_changes(old: &Build, new: &Build) -> Vec<String> {
    let describe = |linkage: &Linkage| match &linkage.loader {
        None => "static".to_owned(),
        Some(loader) => {
            let needs = [loader].into_iter().chain(&linkage.libraries);
            format!("dynamic ({})", list(needs, "and"))
        }
    };
    let mut changes = Vec::new();
    if old.linkage != new.linkage {
        let (old, new) = (describe(&old.linkage), describe(&new.linkage));
        changes.push(format!("linkage went from {old} to {new}"));
    }
    let cgo = [old, new].map(|build| build.go.as_ref()?.settings.get("CGO_ENABLED"));
    if let [Some(old), Some(new)] = cgo
        && old != new
    {
        changes.push(format!("built with CGO_ENABLED={new} instead of {old}"));
    }
    changes
}

/// The source changes between two releases, if the main module is on GitHub.
pub fn compare_link(before: &Side, after: &Side) -> Option<String> {
    let main_module = after.go()?.main.as_ref()?;
    let repository = regex!(r"^github\.com/[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+").find(main_module)?;
    Some(format!(
        "https://{}/compare/{}...{}",
        repository.as_str(),
        before.revision.git_reference()?,
        after.revision.git_reference()?
    ))
}
