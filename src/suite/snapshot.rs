//! Snapshots: one insta file for a scenario and profile, compared and updated cell by cell.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;

use super::snapshot_file::{self, Snapshot};
use super::{Provenance, ScenarioResult, SnapshotState};
use crate::axis::Profile;
use crate::disk;
use crate::error::bad_input;
use crate::matrix::Project;
use crate::message::{Mismatch, MismatchKind};
use crate::outcome::{Outcome, OutcomeId};
use crate::runner::CellResult;
use crate::scenario::{ScenarioFile, Status};

/// What to do with a snapshot that differs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SnapshotMode {
    #[default]
    Compare,
    /// Compare, and leave a `.snap.new` for `cargo insta review`.
    Propose,
    Update,
}

const MAX_SIZE: ByteSize = ByteSize::mib(256);

/// A path or a commit on this machine means nothing in a shared file.
fn is_released(cell: &CellResult) -> bool {
    cell.axes
        .iter()
        .all(|(axis, value)| axis.component().is_none() || value.release().is_some())
}

/// Finds and checks the snapshots of scenarios.
pub struct Snapshots<'a> {
    project: &'a Project,
    mode: SnapshotMode,
}

impl<'a> Snapshots<'a> {
    pub fn new(project: &'a Project, mode: SnapshotMode) -> Self {
        Self { project, mode }
    }

    /// `snapshots/` beside the `scenarios/` that holds `scenario`, else in its project, else
    /// beside the scenario itself.
    pub fn folder(&self, scenario: &Path) -> PathBuf {
        let full = scenario
            .canonicalize()
            .unwrap_or_else(|_| scenario.to_owned());
        let in_project = self.project.root().filter(|root| full.starts_with(root));
        let parent = ScenarioFile::scenarios_folder(&full)
            .and_then(Path::parent)
            .or(in_project)
            .or(full.parent());
        parent.unwrap_or(&full).join("snapshots")
    }

    pub(super) fn path(&self, scenario: &ScenarioResult, profile: Profile) -> PathBuf {
        self.folder(&scenario.path).join(format!(
            "{}@{profile}.snap",
            scenario.name.as_str().replace('/', "__")
        ))
    }

    /// Whether any scenario beside `scenario` has a snapshot for `profile`.
    pub fn any_for(&self, scenario: &Path, profile: Profile) -> bool {
        let mut files = std::fs::read_dir(self.folder(scenario))
            .into_iter()
            .flatten()
            .flatten();
        files.any(|file| {
            file.file_name()
                .to_string_lossy()
                .ends_with(&format!("@{profile}.snap"))
        })
    }

    /// Compares `cells` with the scenario's snapshot, or writes them into it. Nothing is written
    /// unless the run is `complete`, in every scenario.
    pub(super) fn check(
        &self,
        scenario: &ScenarioResult,
        provenance: &Provenance,
        cells: &mut [&mut CellResult],
        outcomes: &BTreeMap<OutcomeId, Outcome>,
        complete: bool,
    ) -> Result<SnapshotState> {
        if provenance.fast && self.mode == SnapshotMode::Update {
            return Err(bad_input!(
                "--fast changes what is under test, so no snapshot is written from such a run"
            ));
        }
        let profile = provenance.profile;
        let folder = self.folder(&scenario.path);
        let path = self.path(scenario, profile);
        let shown = path.display();
        ensure!(
            scenario.snapshot != SnapshotState::Deferred || path.exists(),
            "{shown} is not here; merge in a checkout"
        );
        match self.mode {
            SnapshotMode::Update if !complete => return Ok(SnapshotState::Withheld),
            SnapshotMode::Update => std::fs::create_dir_all(&folder).with_context(|| {
                format!("cannot make the folder {} for snapshots", folder.display())
            })?,
            _ if !path.exists() => return Ok(SnapshotState::Absent),
            _ => {}
        }
        // Two runs that update different cells must both land.
        let gate = File::open(&folder)?;
        gate.lock()?;
        let bytes = if path.exists() {
            disk::read_up_to(&path, MAX_SIZE)?
        } else {
            Vec::new()
        };
        let text = disk::decode(&bytes, &shown.to_string())?;
        let scenario_path = scenario.path.canonicalize().ok();
        if let (Some(other), Some(this)) = (snapshot_file::source(&text, &folder), &scenario_path)
            && other != *this
        {
            if self.mode != SnapshotMode::Update {
                return Ok(SnapshotState::Absent);
            }
            let (other, this) = (other.display(), scenario.path.display());
            return Err(bad_input!(
                "{shown} is the snapshot of {other}; give {this} another name"
            ));
        }
        // Only a run of the whole matrix can drop the cells that are gone, or change the format.
        let whole = complete && !scenario.narrowed && cells.iter().all(|cell| is_released(cell));
        let afresh = whole && self.mode == SnapshotMode::Update;
        let has_conflict = afresh && text.contains("\n<<<<<<<");
        let old = Snapshot::parse(if has_conflict { "" } else { &text }, &path)?;
        let mut new = if afresh { Snapshot::new() } else { old.clone() };
        let (mut compared, mut differs, mut blocks) = (false, false, BTreeMap::new());
        for cell in cells
            .iter_mut()
            .filter(|cell| cell.status != Status::Unavailable && is_released(cell))
        {
            let Some(outcome) = outcomes.get(&cell.outcome) else {
                continue;
            };
            let (outcome, block) = &*blocks.entry(&outcome.id).or_insert_with(|| {
                let outcome = new.restrict(outcome, scenario.default_watch);
                let block = snapshot_file::block(&outcome);
                (outcome, block)
            });
            let recorded = old.cells.get(&cell.axes);
            let block = match recorded {
                Some(recorded)
                    if !afresh
                        && recorded != block
                        && snapshot_file::differs_only_by_noise(outcome, recorded) =>
                {
                    recorded
                }
                _ => block,
            };
            let mismatch = match recorded {
                _ if self.mode == SnapshotMode::Update => None,
                None if scenario.narrowed => continue,
                None => Some("the snapshot lacks this cell"),
                Some(recorded) if recorded != block => {
                    Some("the outcome differs from the snapshot")
                }
                Some(_) => None,
            };
            compared = true;
            if let Some(text) = mismatch {
                differs = true;
                cell.mismatches
                    .push(Mismatch::new(MismatchKind::Snapshot, text));
            }
            new.cells.insert(cell.axes.clone(), block.clone());
        }
        let write = |path: &Path| {
            let source = scenario_path.clone().unwrap_or_default();
            let source = source
                .strip_prefix(folder.parent().unwrap_or(&folder))
                .unwrap_or(&scenario.path);
            let header = crate::yaml::render(&BTreeMap::from([("source", source)]))?;
            let text = format!("---\n{header}---\n{}", new.body(profile));
            ensure!(
                text.len() as u64 <= MAX_SIZE.as_u64(),
                "{shown} would be larger than the limit of {MAX_SIZE}"
            );
            disk::replace(path, text)
        };
        if self.mode == SnapshotMode::Update && new != old {
            write(&path)?;
            return Ok(SnapshotState::Written { path });
        }
        if !differs {
            return Ok(if compared {
                SnapshotState::Matches
            } else {
                SnapshotState::Absent
            });
        }
        if self.mode == SnapshotMode::Propose && complete && !provenance.fast {
            write(&path.with_extension("snap.new"))?;
        }
        let (before, after) = (old.body(profile), new.body(profile));
        let diff = similar::TextDiff::from_lines(&before, &after)
            .unified_diff()
            .header("snapshot", "this run")
            .to_string();
        Ok(SnapshotState::Differs { path, diff })
    }
}
