//! Splits a run between machines, and puts the parts together again.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::{Planned, Provenance, RunResult, Snapshots};
use crate::axis::Axis;
use crate::matrix::Cell;
use crate::outcome::Outcome;
use crate::scenario::{Status, Watch};
use crate::store::Digest;
use crate::text::list;
use crate::yaml::as_text;

/// Part `index` of `count`, from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let shard =
            numbers.filter(|(index, count)| (1..=*count).contains(index) && *count <= 10_000);
        shard
            .map(|(index, count)| Self { index, count })
            .ok_or_else(|| format!("`{text}` is not a shard such as 1/4"))
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

as_text!(Shard);

/// What lets [`merge`] tell that some shards make one run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardRecord {
    pub part: Shard,
    /// Of every scenario's text and every cell of the whole run.
    pub plan: Digest,
    /// Where each of this shard's cells stands in the whole run.
    pub positions: Vec<usize>,
    pub total: usize,
}

impl Shard {
    /// Drops the cells of other shards. Cells are ordered by their binaries, providers first since
    /// those are the large ones, and cut into equal stretches, so each shard fetches few.
    pub fn keep(self, planned: &mut [Planned]) -> ShardRecord {
        let mut plan = Sha256::new();
        for scenario in &*planned {
            plan.update(serde_json::to_vec(&*scenario.file.scenario).unwrap_or_default());
            for cell in scenario.cells.iter().flatten() {
                plan.update(format!("{} {}\n", scenario.file.name, cell.axes));
            }
        }
        let cells = planned
            .iter()
            .flat_map(|scenario| scenario.cells.iter().flatten())
            .collect_vec();
        let total = cells.len();
        // Costs are compared within one machine, so such a scenario's cells all follow its first.
        let leader = |cell: &Cell| {
            let compares =
                cell.scenario().watches(Watch::Time) || cell.scenario().watches(Watch::Memory);
            compares.then(|| cell.file.name.clone())
        };
        let binaries = |cell: &Cell| {
            let versions = cell
                .axes
                .iter()
                .filter(|(axis, _)| matches!(axis, Axis::Version(_)));
            versions
                .sorted_by_key(|(axis, _)| axis.is_core())
                .map(|(axis, value)| (axis.clone(), value.clone()))
                .collect_vec()
        };
        let order =
            (0..total).sorted_by_cached_key(|at| (leader(cells[*at]), binaries(cells[*at]), *at));
        let (mut kept, mut previous) = (HashSet::new(), (None, 0));
        for (rank, at) in order.enumerate() {
            let group = leader(cells[at]);
            let index = if group.is_some() && group == previous.0 {
                previous.1
            } else {
                rank * self.count / total + 1
            };
            previous = (group, index);
            if index == self.index {
                kept.insert(at);
            }
        }
        let mut positions = 0..;
        for cells in planned.iter_mut().flat_map(|scenario| &mut scenario.cells) {
            cells.retain(|_| positions.next().is_some_and(|at| kept.contains(&at)));
        }
        ShardRecord {
            part: self,
            plan: plan.into(),
            positions: kept.into_iter().sorted().collect(),
            total,
        }
    }
}

/// The result that one run would have given. It refuses shards that do not add up to that.
pub fn merge(shards: Vec<(String, RunResult)>, snapshots: &Snapshots) -> Result<RunResult> {
    let (first_name, first) = shards.first().context("there is no result to merge")?;
    let record = |name: &str, shard: &RunResult| {
        shard
            .shard
            .clone()
            .with_context(|| format!("{name} is a whole run, not a shard"))
    };
    let expected = record(first_name, first)?;
    let origin = |shard: &RunResult| Provenance {
        command: String::new(),
        engine: first.provenance.engine,
        ..shard.provenance.clone()
    };
    let mut seen = HashSet::new();
    for (name, shard) in &shards {
        let of_shard = record(name, shard)?;
        if let Some(cell) = shard
            .cells
            .iter()
            .find(|cell| cell.axes == crate::axis::Axes::default())
        {
            bail!(
                "{name} could not list the cells of {}: {}",
                cell.scenario,
                cell.findings.iter().join("; ")
            );
        }
        ensure!(
            (&of_shard.plan, of_shard.part.count, origin(shard))
                == (&expected.plan, expected.part.count, origin(first)),
            "{name} and {first_name} are shards of different runs: their scenarios, versions, profile or count differ"
        );
        ensure!(
            seen.insert(of_shard.part.index),
            "shard {} is given twice, the second time as {name}",
            of_shard.part
        );
        ensure!(
            of_shard.positions.len() == shard.cells.len(),
            "{name} lacks some of its cells"
        );
    }
    let missing = (1..=expected.part.count)
        .filter(|index| !seen.contains(index))
        .collect_vec();
    ensure!(
        missing.is_empty(),
        "shard {} of {} is missing",
        list(missing, "and"),
        expected.part.count
    );

    let command = crate::text::regex!(r" --shard[ =]\S+")
        .replace(&first.provenance.command, "")
        .into_owned();
    let mut whole = RunResult::new(Provenance {
        command,
        ..first.provenance.clone()
    });
    whole.scenarios.clone_from(&first.scenarios);
    let (mut cells, mut outcomes) = (Vec::new(), std::collections::BTreeMap::new());
    for (_, shard) in shards {
        whole.leftovers.extend(shard.leftovers);
        for (merged, of_shard) in whole.scenarios.iter_mut().zip(&shard.scenarios) {
            merged.noise.merge(&of_shard.noise);
        }
        cells.extend(
            shard
                .shard
                .into_iter()
                .flat_map(|record| record.positions)
                .zip(shard.cells),
        );
        outcomes.extend(shard.outcomes);
    }
    cells.sort_by_key(|(position, _)| *position);
    ensure!(
        cells
            .iter()
            .map(|(position, _)| *position)
            .eq(0..expected.total),
        "the shards do not cover the run"
    );
    for (_, mut cell) in cells {
        let mut outcome: Outcome = outcomes
            .get(&cell.outcome)
            .context("a shard lacks an outcome")?
            .clone();
        // A value that one shard saw vary is left out of the others' cells too. Where there is a
        // snapshot, each shard has looked at every cell again, and the snapshot says what varies.
        let scenario = whole
            .scenarios
            .iter()
            .find(|scenario| scenario.name == cell.scenario);
        let scenario = scenario.context("a shard lacks a scenario")?;
        let facts = scenario.noise.apply(&outcome.facts);
        if facts != outcome.facts
            && outcome.status != Status::Flaky
            && scenario.snapshot != super::SnapshotState::Deferred
        {
            outcome = Outcome {
                symptom: outcome.symptom,
                ..Outcome::new(outcome.status, facts)
            };
        }
        cell.outcome = outcome.id.clone();
        whole.outcomes.entry(outcome.id.clone()).or_insert(outcome);
        whole.cells.push(cell);
    }
    whole.conclude(snapshots)?;
    Ok(whole)
}
