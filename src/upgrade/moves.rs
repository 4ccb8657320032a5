//! Which versions move, and from where to where.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::Request;
use crate::axis::{Axis, Component, Pick, Product, Selection, Selections, Version};
use crate::capture::{Capture, read_version_file, relative, version_files};
use crate::configuration::{LOCK_FILE, Requirements, registry_of};
use crate::disk;
use crate::error::bad_input;
use crate::runner::Session;
use crate::scenario::{Action, File, Files, Scenario};
use crate::source::{ProgramRef, VersionedCall};

/// One upgrade.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Move {
    pub axis: Axis,
    pub from: Version,
    pub to: Version,
}

type Versions = BTreeMap<Axis, Version>;

/// The upgrades in the order core, providers, modules; and the matrix with every other axis held.
pub(super) async fn find(
    session: &Session,
    request: &Request,
    capture: &Capture,
) -> Result<(Vec<Move>, Selections)> {
    let scenario = &capture.draft.scenario;
    let set = session.resolver.set();
    let mut held = scenario.matrix.clone();
    held.overlay(&set);
    let product = held.default_core();
    let core = Axis::Version(Component::Core(product));

    let working = Tree {
        capture,
        revision: None,
    };
    let base = Tree {
        capture,
        revision: Some(request.base.as_deref().unwrap_or("HEAD")),
    };
    let mut new = working
        .versions(session, product, request.to.as_deref())
        .await?;
    let old_tree = if base.exists().await {
        &base
    } else if let Some(revision) = &request.base {
        return Err(bad_input!(
            "--base {revision}: git knows no such commit in {}",
            capture.home.display()
        ));
    } else {
        &working
    };
    let mut old = old_tree
        .versions(session, product, request.from.as_deref())
        .await?;
    // What the folder does not pin is what the capture found: on PATH, or in `.terraform`.
    for (axis, selection) in &held.0 {
        if let Some(version) = selection.single().and_then(|value| value.release()) {
            new.entry(axis.clone()).or_insert(version.clone());
        }
    }
    for (axis, selection) in set.0.iter().filter(|(axis, _)| axis.is_ordered()) {
        // The person's own build is held, and has no place among the releases.
        if selection
            .single()
            .is_some_and(|value| value.release().is_none())
        {
            new.remove(axis);
            continue;
        }
        let (from, to) = ends(axis, selection)?;
        old.insert(axis.clone(), from);
        new.insert(axis.clone(), to);
    }
    let has_moved = new
        .iter()
        .any(|(axis, to)| old.get(axis).is_some_and(|from| from != to));
    // With no version file, the state tells which core was used before.
    if !old.contains_key(&core)
        && let Some(writer) = state_writer(capture)
        && new.get(&core).is_some_and(|to| writer < *to)
        && releases(session, scenario, &core).await?.contains(&writer)
    {
        old.insert(core, writer);
    }

    let mut moves = Vec::new();
    for (axis, mut to) in new {
        let from = old.get(&axis).unwrap_or(&to).clone();
        if !has_moved && request.to.is_none() && set.get(&axis).is_none() {
            let mut all = releases(
                session,
                &Scenario {
                    matrix: held.clone(),
                    ..scenario.clone()
                },
                &axis,
            )
            .await?;
            to = all.pop().filter(|newest| *newest > to).unwrap_or(to);
        }
        if from != to {
            moves.push(Move { axis, from, to });
        } else if !matches!(axis, Axis::Module(..)) || set.get(&axis).is_some() {
            held.0.insert(axis, Selection::exactly(to.into()));
        }
    }
    Ok((moves, held))
}

/// The old and the new version that a `--set` gives. One version holds the axis.
fn ends(axis: &Axis, selection: &Selection) -> Result<(Version, Version)> {
    let release = |pick: &Pick| match pick {
        Pick::Exact(value) if axis.step().is_none() => value.release().cloned(),
        _ => None,
    };
    let ends = match &selection.0[..] {
        [only] => release(only).zip(release(only)),
        [from, to] => release(from).zip(release(to)),
        _ => None,
    };
    ends.ok_or_else(|| {
        bad_input!("--set {axis}: `upgrade` takes one release to hold, or two as '[OLD, NEW]'")
    })
}

fn state_writer(capture: &Capture) -> Option<Version> {
    let file = capture
        .draft
        .scenario
        .files
        .0
        .get(capture.state.as_ref()?)?;
    let state: serde_json::Value = serde_json::from_slice(&file.content).ok()?;
    state["terraform_version"].as_str()?.parse().ok()
}

/// The releases on `axis`, oldest first, without prereleases.
pub(super) async fn releases(
    session: &Session,
    scenario: &Scenario,
    axis: &Axis,
) -> Result<Vec<Version>> {
    let product = scenario.matrix.default_core();
    let mut versions = Vec::new();
    if let Some(component) = axis.component() {
        let core = registry_of(component, product, &scenario.files);
        let listed = session
            .catalog
            .releases(ProgramRef { component, core })
            .await?;
        versions.extend(listed.iter().map(|release| release.version.clone()));
    }
    for call in VersionedCall::all(&scenario.files, product) {
        if *axis == Axis::Module(call.name.clone(), None) {
            versions = session.resolver.modules().versions(&call).await?;
        }
    }
    versions.retain(|version| !version.is_prerelease());
    Ok(versions)
}

/// The captured folder as it is on disk, or as a commit has it.
struct Tree<'a> {
    capture: &'a Capture,
    revision: Option<&'a str>,
}

impl Tree<'_> {
    async fn git(&self, arguments: &[&str]) -> Option<Vec<u8>> {
        let mut git = tokio::process::Command::new("git");
        git.args(arguments).current_dir(&self.capture.home);
        crate::host::run(&mut git).await.ok()
    }

    async fn exists(&self) -> bool {
        let commit = format!("{}^{{commit}}", self.revision.unwrap_or_default());
        self.git(&["rev-parse", "--verify", "--end-of-options", &commit])
            .await
            .is_some()
    }

    async fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let Some(revision) = self.revision else {
            return std::fs::read(path).ok();
        };
        let object = format!(
            "{revision}:./{}",
            relative(&self.capture.home, path).display()
        );
        self.git(&["cat-file", "blob", "--end-of-options", &object])
            .await
    }

    /// The configuration files of the capture, as this tree has them.
    async fn configuration(&self) -> Files {
        let scenario = &self.capture.draft.scenario;
        let chdir = match scenario.steps.first().map(|step| &step.action) {
            Some(Action::Core(line)) => crate::capture::tidy(Path::new(line.folder())),
            _ => Default::default(),
        };
        let mut files = Files::default();
        for path in scenario
            .files
            .0
            .keys()
            .filter(|path| path.is_configuration())
        {
            let on_disk = self
                .capture
                .root
                .join(relative(&chdir, Path::new(path.as_str())));
            if let Some(content) = self.read(&crate::capture::tidy(&on_disk)).await {
                files.0.insert(path.clone(), File::plain(content));
            }
        }
        files
    }

    /// The versions that this tree asks for. Those of the providers come from `lock`, if it is given.
    async fn versions(
        &self,
        session: &Session,
        product: Product,
        lock: Option<&Path>,
    ) -> Result<Versions> {
        let files = self.configuration().await;
        let required = Requirements::of(&files);
        let mut versions = Versions::new();
        let providers = required.providers.iter().cloned().map(Component::Provider);
        for component in providers.chain([Component::Core(product)]) {
            if let Some(version) = required.constraint(&component).exact() {
                versions.insert(Axis::Version(component), version.clone());
            }
        }
        if let Some(version) = self.pinned_core(product).await {
            versions.insert(Axis::Version(Component::Core(product)), version);
        }
        let content = match lock {
            Some(path) => disk::read_text(path)?.into_bytes(),
            None => self
                .read(&self.capture.home.join(LOCK_FILE))
                .await
                .unwrap_or_default(),
        };
        let name = LOCK_FILE.parse().map_err(anyhow::Error::msg)?;
        let locked = Requirements::of(&Files([(name, File::plain(content))].into())).locked;
        if let Some(path) = lock
            && locked.is_empty()
        {
            return Err(bad_input!(
                "{} is not a dependency lock file, or has no provider",
                path.display()
            ));
        }
        for (provider, version) in locked {
            versions.insert(Axis::Version(Component::Provider(provider)), version);
        }
        let modules = session.resolver.modules();
        for call in VersionedCall::all(&files, product) {
            if let Some(version) = modules.written_version(&call).await? {
                versions.insert(Axis::Module(call.name, None), version);
            }
        }
        Ok(versions)
    }

    /// The core's version in a version manager's file, up to the top of the repository.
    async fn pinned_core(&self, product: Product) -> Option<Version> {
        for folder in self.capture.home.ancestors() {
            for name in version_files(product) {
                if let Some(content) = self.read(&folder.join(name)).await
                    && let Some(version) =
                        read_version_file(&String::from_utf8_lossy(&content), product)
                {
                    return Some(version);
                }
            }
            if folder.join(".git").exists() {
                break;
            }
        }
        None
    }
}
