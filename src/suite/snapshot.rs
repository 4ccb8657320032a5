//! Snapshots: one insta file for a scenario and profile, compared and updated cell by cell.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use itertools::Itertools;

use super::{Provenance, ScenarioResult, SnapshotState};
use crate::axis::{Axes, Profile};
use crate::disk;
use crate::error::bad_input;
use crate::format::StoredFormat;
use crate::matrix::Project;
use crate::message::{Mismatch, MismatchKind};
use crate::outcome::{Noise, Outcome, OutcomeId};
use crate::runner::CellResult;
use crate::scenario::{ScenarioFile, Status};
use crate::text::escape_control;

/// What to do with a snapshot that differs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SnapshotMode {
    #[default]
    Compare,
    /// Compare, and leave a `.snap.new` for `cargo insta review`.
    Propose,
    Update,
}

/// For each cell, its outcome as the file shows it: a heading, then the facts.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Snapshot(BTreeMap<Axes, Block>);

/// Shared by the cells of one outcome.
type Block = Rc<[String]>;

const MAX_SIZE: ByteSize = ByteSize::mib(256);
const HEADING: &str = "== ";
const CELL: &str = "in ";
const FACT: &str = " |";

impl Snapshot {
    fn parse(text: &str, path: &Path) -> Result<Self> {
        let name = path.display();
        let body = text
            .lines()
            .zip(1..)
            .skip(1)
            .skip_while(|(line, _)| line.trim_end() != "---")
            .skip(1);
        let mut blocks: Vec<(Vec<Axes>, Vec<String>)> = Vec::new();
        for (line, number) in body.map(|(line, number)| (line.trim_end(), number)) {
            let fault = |reason: &str| bad_input!("{name}:{number}: {reason}");
            match (line.strip_prefix(CELL), blocks.last_mut()) {
                _ if line.starts_with(HEADING) => blocks.push((Vec::new(), vec![line.to_owned()])),
                (Some(axes), Some((cells, _))) => {
                    cells.push(axes.parse().map_err(|reason: String| fault(&reason))?)
                }
                (_, Some((_, lines))) if line.starts_with(FACT) => lines.push(line.to_owned()),
                _ if line.is_empty() || line.starts_with("profile: ") => {}
                _ if let Some(Ok(version)) = line.strip_prefix("format: ").map(str::parse) => {
                    StoredFormat::Snapshot
                        .check(version)
                        .map_err(|reason| fault(&reason))?;
                }
                _ => {
                    return Err(fault(
                        "this line is no part of a snapshot; if it is left from a merge, `run --update` mends it",
                    ));
                }
            }
        }
        let cells = blocks.into_iter().flat_map(|(cells, lines)| {
            cells.into_iter().zip(std::iter::repeat(Block::from(lines)))
        });
        Ok(Self(cells.collect()))
    }

    fn block(outcome: &Outcome) -> Block {
        let facts = escape_control(&outcome.lines());
        let facts = facts
            .lines()
            .map(|line| format!("{FACT} {line}").trim_end().to_owned());
        [format!("{HEADING}{} {}", outcome.status, outcome.id)]
            .into_iter()
            .chain(facts)
            .collect()
    }

    /// Whether `recorded` is `outcome` without values that were seen to vary in other cells.
    fn differs_by_noise(outcome: &Outcome, recorded: &Block) -> bool {
        let lines = recorded.iter().filter_map(|line| line.strip_prefix(FACT));
        let shown = lines
            .map(|line| line.strip_prefix(' ').unwrap_or(line))
            .join("\n");
        let facts = Noise::shown_in(&shown, &outcome.facts).apply(&outcome.facts);
        Self::block(&Outcome::new(outcome.status, facts)) == *recorded
    }

    fn body(&self, profile: Profile) -> String {
        let mut blocks: indexmap::IndexMap<&[String], Vec<&Axes>> = indexmap::IndexMap::new();
        self.0
            .iter()
            .for_each(|(axes, lines)| blocks.entry(lines).or_default().push(axes));
        let blocks = blocks.iter().map(|(lines, cells)| {
            let cells = cells.iter().map(|axes| format!("{CELL}{axes}"));
            lines[..1]
                .iter()
                .cloned()
                .chain(cells)
                .chain(lines[1..].iter().cloned())
                .join("\n")
        });
        format!(
            "format: {}\nprofile: {profile}\n\n{}\n",
            StoredFormat::Snapshot.version(),
            blocks.format("\n\n")
        )
    }
}

/// The scenario that the snapshot `text` in `folder` was written for, if that is still there.
fn source(text: &str, folder: &Path) -> Option<PathBuf> {
    #[derive(serde::Deserialize)]
    struct Header {
        source: PathBuf,
    }
    let header = text
        .lines()
        .skip(1)
        .take_while(|line| line.trim_end() != "---")
        .join("\n");
    let (Header { source }, _) = crate::yaml::parse(&header, "the header").ok()?;
    folder.parent()?.join(source).canonicalize().ok()
}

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
            SnapshotMode::Update => std::fs::create_dir_all(&folder)?,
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
        let own = scenario.path.canonicalize().ok();
        if let Some(other) =
            source(&text, &folder).filter(|other| own.as_ref().is_some_and(|own| own != other))
        {
            if self.mode != SnapshotMode::Update {
                return Ok(SnapshotState::Absent);
            }
            let (other, own) = (other.display(), scenario.path.display());
            return Err(bad_input!(
                "{shown} is the snapshot of {other}; give {own} another name"
            ));
        }
        // Only a run of the whole matrix can know that a cell is no longer in it.
        let whole = complete && !scenario.narrowed && cells.iter().all(|cell| is_released(cell));
        let afresh = whole && self.mode == SnapshotMode::Update;
        let mended = afresh && text.contains("\n<<<<<<<");
        let old = Snapshot::parse(if mended { "" } else { &text }, &path)?;
        let mut new = if afresh {
            Snapshot::default()
        } else {
            old.clone()
        };
        let skips_cells = scenario.narrowed
            && cells
                .iter()
                .filter(|cell| old.0.contains_key(&cell.axes))
                .count()
                < old.0.len();
        let (mut compared, mut differs, mut blocks) = (false, false, BTreeMap::new());
        for cell in cells
            .iter_mut()
            .filter(|cell| cell.status != Status::Unavailable && is_released(cell))
        {
            let Some(outcome) = outcomes.get(&cell.outcome) else {
                continue;
            };
            let block = &*blocks
                .entry(&outcome.id)
                .or_insert_with(|| Snapshot::block(outcome));
            let same = |recorded: &&Block| {
                skips_cells && *recorded != block && Snapshot::differs_by_noise(outcome, recorded)
            };
            let block = old.0.get(&cell.axes).filter(same).unwrap_or(block).clone();
            let mismatch = match old.0.get(&cell.axes) {
                _ if self.mode == SnapshotMode::Update => None,
                None if scenario.narrowed => continue,
                None => Some("the snapshot lacks this cell"),
                Some(recorded) => {
                    (*recorded != block).then_some("the outcome differs from the snapshot")
                }
            };
            (compared, differs) = (true, differs || mismatch.is_some());
            cell.mismatches
                .extend(mismatch.map(|text| Mismatch::new(MismatchKind::Snapshot, text)));
            new.0.insert(cell.axes.clone(), block);
        }
        let write = |path: &Path| {
            let source = own.clone().unwrap_or_default();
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
