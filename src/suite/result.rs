//! The result of `run`, which is also its JSON form.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{ShardRecord, Snapshots};
use crate::axis::Profile;
use crate::engine::EngineKind;
use crate::explain::{self, Condition};
use crate::format::StoredFormat;
use crate::outcome::{Noise, Outcome, OutcomeId};
use crate::runner::{CellResult, Session};
use crate::scenario::{ScenarioFile, ScenarioName, Status};
use crate::yaml::is_default;

/// What made a result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Provenance {
    pub format: u32,
    pub profile: Profile,
    pub engine: EngineKind,
    /// The version of tfrepro.
    pub tfrepro: String,
    /// Whether `--fast` changed what was under test.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fast: bool,
    /// The command that repeats it, if a command made it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command: String,
}

impl Provenance {
    pub async fn of(session: &Session) -> Result<Self> {
        Ok(Self {
            format: StoredFormat::Result.version(),
            profile: session.profile,
            engine: session.provisioner.pool().await?.engine().kind(),
            tfrepro: env!("CARGO_PKG_VERSION").to_owned(),
            fast: session.options.fast,
            command: String::new(),
        })
    }
}

/// What a run showed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunResult {
    #[serde(flatten)]
    pub provenance: Provenance,
    /// Set in a part of a run, which `report` merges with the others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<ShardRecord>,
    pub scenarios: Vec<ScenarioResult>,
    pub outcomes: BTreeMap<OutcomeId, Outcome>,
    pub cells: Vec<CellResult>,
    /// What cells have left in real accounts, and how to remove it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leftovers: Vec<String>,
}

/// What holds for a scenario as a whole.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScenarioResult {
    pub name: ScenarioName,
    pub path: PathBuf,
    pub title: Option<String>,
    pub issue: Option<String>,
    /// Whether it has `expect` rules.
    pub expects: bool,
    /// Whether it has no `watch`, and so watches what this release does by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub default_watch: bool,
    /// Whether `--set` replaced any axis.
    pub narrowed: bool,
    /// Where each outcome is seen.
    pub conditions: Vec<Condition>,
    /// Failures that belong to no one cell, such as a rule that fits none.
    pub problems: Vec<String>,
    pub snapshot: SnapshotState,
    /// The values that were seen to vary between runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub noise: Noise,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum SnapshotState {
    /// There is none, or none for these cells.
    #[default]
    Absent,
    /// There is one, which is compared when the shards are merged.
    Deferred,
    Matches,
    Differs {
        path: PathBuf,
        diff: String,
    },
    Written {
        path: PathBuf,
    },
    /// It was to be written, but a cell could not run.
    Withheld,
}

impl ScenarioResult {
    pub fn new(file: &ScenarioFile, session: &Session) -> Self {
        Self {
            name: file.name.clone(),
            path: file.path.clone(),
            title: file.scenario.title.clone(),
            issue: file.scenario.issue.clone(),
            expects: !file.scenario.expect.is_empty(),
            default_watch: file.scenario.watch.is_none(),
            narrowed: !session.options.set.is_empty(),
            conditions: Vec::new(),
            problems: Vec::new(),
            snapshot: SnapshotState::Absent,
            noise: Noise::default(),
        }
    }
}

impl RunResult {
    pub fn new(provenance: Provenance) -> Self {
        Self {
            provenance,
            shard: None,
            scenarios: Vec::new(),
            outcomes: BTreeMap::new(),
            cells: Vec::new(),
            leftovers: Vec::new(),
        }
    }

    /// Each scenario with its cells.
    pub fn by_scenario(&self) -> impl Iterator<Item = (&ScenarioResult, Vec<&CellResult>)> {
        let mut cells = self.cells.iter().into_group_map_by(|cell| &cell.scenario);
        self.scenarios
            .iter()
            .map(move |scenario| (scenario, cells.remove(&scenario.name).unwrap_or_default()))
    }

    /// Whether an expectation or a snapshot differs.
    pub fn differs(&self) -> bool {
        self.cells.iter().any(|cell| !cell.mismatches.is_empty())
            || self
                .scenarios
                .iter()
                .any(|scenario| !scenario.problems.is_empty())
    }

    /// Whether a cell could not be run, or left something in a real account. A whole run with no
    /// cell is not a pass either.
    pub fn is_incomplete(&self) -> bool {
        self.cells
            .iter()
            .any(|cell| cell.status == Status::Unavailable)
            || !self.leftovers.is_empty()
            || (self.cells.is_empty() && self.shard.is_none())
    }

    /// Does what needs all of a scenario's cells: its conditions, and its snapshot.
    pub(super) fn conclude(&mut self, snapshots: &Snapshots) -> Result<()> {
        let complete = !self.is_incomplete();
        let mut by_scenario = self
            .cells
            .iter_mut()
            .into_group_map_by(|cell| cell.scenario.clone());
        for scenario in &mut self.scenarios {
            let mut cells = by_scenario.remove(&scenario.name).unwrap_or_default();
            let ran = cells
                .iter()
                .filter(|cell| cell.status != Status::Unavailable);
            let grid = ran.map(|cell| (&cell.axes, &cell.outcome)).collect_vec();
            scenario.conditions = explain::conditions(&grid, |id| {
                self.outcomes.get(id).is_some_and(Outcome::is_fine)
            });
            scenario.snapshot = snapshots.check(
                scenario,
                &self.provenance,
                &mut cells,
                &self.outcomes,
                complete,
            )?;
        }
        Ok(())
    }
}
