//! `run`: every cell of some scenarios, held to their rules and snapshots.

pub mod git_bisect;
mod result;
mod shard;
mod snapshot;
mod snapshot_file;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
pub use result::{Provenance, RunResult, ScenarioResult, SnapshotState};
pub use shard::{Shard, ShardRecord, merge};
pub use snapshot::{SnapshotMode, Snapshots};

use crate::axis::{Axes, Selections};
use crate::error::BadInput;
use crate::matrix::Cell;
use crate::outcome::{Noise, Outcome, OutcomeId};
use crate::runner::{Attempt, Care, CellResult, Scheduler, Session};
use crate::scenario::ScenarioFile;

/// In a matrix this small, running each cell again costs little.
const FEW_CELLS: usize = 16;

/// The cells of one scenario, or why they cannot be listed.
pub struct Planned {
    pub file: Arc<ScenarioFile>,
    pub cells: Result<Vec<Cell>>,
}

/// Expands each of `files`. Bad input fails them all. A source that cannot be asked fails only the
/// scenarios that need it.
pub async fn plan(session: &Session, files: &[Arc<ScenarioFile>]) -> Result<Vec<Planned>> {
    let mut matrices = futures::future::join_all(
        files
            .iter()
            .map(|file| session.resolver.matrix(file))
            .collect_vec(),
    )
    .await;
    if let Some(at) = matrices
        .iter()
        .position(|matrix| matrix.as_ref().is_err_and(BadInput::caused))
    {
        matrices.swap_remove(at)?;
    }
    if matrices.iter().all(Result::is_ok) {
        session.resolver.check_set(matrices.iter().flatten())?;
    }
    let planned = files.iter().zip(matrices).map(|(file, matrix)| {
        let cells = match matrix {
            Ok(matrix) => Ok(matrix.cells()?),
            Err(reason) => Err(reason),
        };
        Ok(Planned {
            file: file.clone(),
            cells,
        })
    });
    planned.collect()
}

/// Runs `files`, or one shard of their cells.
pub async fn run(
    session: &Session,
    files: &[Arc<ScenarioFile>],
    shard: Option<Shard>,
    mode: SnapshotMode,
) -> Result<RunResult> {
    let (planned, engine) = tokio::join!(plan(session, files), Provenance::of(session));
    let mut planned = planned?;
    let mut result = RunResult::new(engine?);
    for scenario in &planned {
        let mut described = ScenarioResult::new(&scenario.file, session);
        described.problems = unfit_rules(session, scenario).await?;
        result.scenarios.push(described);
    }
    result.shard = shard.map(|shard| shard.keep(&mut planned));

    let snapshots = Snapshots::new(&session.project, mode);
    let run_one = |(planned, described): (_, &ScenarioResult)| {
        let has_snapshot = snapshots.path(described, session.profile).exists();
        run_scenario(session, planned, mode, has_snapshot)
    };
    let runs = stream::iter(planned.iter().zip(&result.scenarios))
        .map(run_one)
        .buffered(session.lookahead());
    let runs: Vec<_> = runs.try_collect().await?;
    for (
        described,
        Ran {
            mut cells,
            outcomes,
            noise,
        },
    ) in result.scenarios.iter_mut().zip(runs)
    {
        described.noise = noise;
        for (id, outcome) in outcomes {
            result.outcomes.entry(id).or_insert(outcome);
        }
        // Moving the first list spares a copy of what may be very many cells.
        if result.cells.is_empty() {
            result.cells = cells;
        } else {
            result.cells.append(&mut cells);
        }
    }
    result.leftovers = session.runner.leftovers();
    if shard.is_none() {
        result.conclude(&snapshots)?;
        return Ok(result);
    }
    for scenario in &mut result.scenarios {
        if snapshots.path(scenario, session.profile).exists() {
            scenario.snapshot = SnapshotState::Deferred;
        }
    }
    Ok(result)
}

#[derive(Default)]
struct Ran {
    cells: Vec<CellResult>,
    outcomes: BTreeMap<OutcomeId, Outcome>,
    noise: Noise,
}

async fn run_scenario(
    session: &Session,
    planned: &Planned,
    mode: SnapshotMode,
    has_snapshot: bool,
) -> Result<Ran> {
    let scheduler = Scheduler::new(session, planned.file.scenario.clone());
    // With no matrix there are no cells, so one without axes stands for them.
    let whole = [Cell {
        file: planned.file.clone(),
        axes: Axes::default(),
    }];
    let cells = match &planned.cells {
        Ok(cells) => {
            scheduler.observe_all(cells).await?;
            let care = if mode == SnapshotMode::Update {
                Care::Snapshot
            } else if has_snapshot || cells.len() <= FEW_CELLS {
                Care::EachMaskedCell
            } else {
                Care::Sample
            };
            scheduler.rerun_unconfirmed(cells, care).await?;
            &cells[..]
        }
        Err(reason) => {
            scheduler
                .observations
                .record(&whole[0].axes, Attempt::unavailable(reason));
            &whole
        }
    };
    let mut ran = Ran {
        noise: scheduler.observations.noise(),
        cells: Vec::with_capacity(cells.len()),
        ..Ran::default()
    };
    for (result, outcome) in cells.iter().map(|cell| scheduler.observations.result(cell)) {
        ran.outcomes.entry(outcome.id.clone()).or_insert(outcome);
        ran.cells.push(result);
    }
    Ok(ran)
}

/// A sentence for each rule that fits no cell of the scenario's whole matrix.
async fn unfit_rules(session: &Session, planned: &Planned) -> Result<Vec<String>> {
    let Ok(cells) = &planned.cells else {
        return Ok(Vec::new());
    };
    let fits = |when: &Selections, cells: &[Cell]| {
        cells
            .iter()
            .any(|cell| when.fits(&cell.axes, session.profile))
    };
    let rules = planned.file.scenario.expect.iter().zip(1..);
    let mut unfit = rules
        .filter(|(rule, _)| rule.when.allows_profile(session.profile) && !fits(&rule.when, cells))
        .collect_vec();
    if !unfit.is_empty() && !session.options.set.is_empty() {
        let whole = session
            .resolver
            .matrix_with(&planned.file, &Selections::default())
            .await;
        let Ok(whole) = whole.and_then(|whole| whole.cells()) else {
            return Ok(Vec::new());
        };
        unfit.retain(|(rule, _)| !fits(&rule.when, &whole));
    }
    Ok(unfit
        .iter()
        .map(|(rule, number)| {
            format!(
                "`expect` rule {number}, for {}, fits no cell of the matrix",
                rule.when
            )
        })
        .collect())
}
