//! `reduce`: the smallest scenario that still shows the same bug.

mod blocks;
mod cut;
mod goal;
mod hcl;
mod inline;
mod instances;
mod leftovers;
mod level;
mod placeholders;
mod prune_matrix;
mod search;
mod sweep;
mod trace;
mod values;

use std::num::NonZero;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::future::try_join_all;
use itertools::Itertools;

use self::goal::Goal;
use self::search::{Candidate, Search};
use crate::axis::Selections;
use crate::error::bad_input;
use crate::matrix::{Cell, Matrix};
use crate::runner::{Attempt, RunOverrides, SHORTCUTS_DISAGREE, Session};
use crate::scenario::{LiveInfrastructure, Scenario, ScenarioFile};

/// How many more times the reduced scenario is checked before it is written.
const CONFIRMATIONS: usize = 3;
/// The most neighbouring cells that are tried as a comparison.
const MAX_OTHERS: usize = 6;

/// The options of one reduction.
#[derive(Debug, Clone)]
pub struct Request {
    /// What to change in the reported cell to get one that does not show the bug.
    pub against: Selections,
    /// The search ends in time to confirm its result within this long.
    pub time_limit: Duration,
}

/// The result of a reduction.
#[derive(Debug, Clone)]
pub struct Reduced {
    pub scenario: Scenario,
    /// What it shows, in words.
    pub kept: String,
    pub runs: usize,
    pub notes: Vec<String>,
}

/// The lines of the configuration that a scenario starts with.
pub fn lines(scenario: &Scenario) -> usize {
    scenario
        .files
        .texts()
        .filter(|(path, _)| path.is_configuration())
        .map(|(_, text)| text.lines().count())
        .sum()
}

/// Whether the reported cell ends with the same status and kinds of diagnostic in `file` and in
/// `edited`, a copy whose secrets were replaced.
pub async fn ends_alike(
    session: &Session,
    file: &Arc<ScenarioFile>,
    edited: &Scenario,
) -> Result<bool> {
    let (cell, _) = session.resolver.matrix(file).await?.reported_cell()?;
    let (other, overrides) = (
        cell.edited(|scenario| *scenario = edited.clone()),
        RunOverrides::default(),
    );
    let ending = |run: Attempt| {
        let summaries = run
            .steps
            .iter()
            .flat_map(|step| &step.diagnostics)
            .map(|found| found.summary.split([':', '"']).next().map(str::to_owned));
        (run.status(), summaries.sorted().collect_vec())
    };
    let (original, other) = tokio::try_join!(
        session.runner.attempt(&cell, &overrides),
        session.runner.attempt(&other, &overrides)
    )?;
    Ok(ending(original) == ending(other))
}

/// Reduces `file` at its reported cell.
pub async fn reduce(
    session: &Session,
    file: &Arc<ScenarioFile>,
    request: &Request,
) -> Result<Reduced> {
    let started = Instant::now();
    let (matrix, cell) = session.resolver.reported(file).await?;
    let others = others(&matrix, &cell, &request.against)?;
    // Fetching is done first, so that the time to learn the goal is that of its runs.
    let mut shortcuts = session.runner.has_shortcuts(&cell).await;
    let learning = Instant::now();
    let (goal, trace) = Goal::learn(session, &cell, others, !request.against.is_empty()).await?;
    // Confirming takes about twice the rounds of runs that learning did.
    let time_to_search = request.time_limit.saturating_sub(2 * learning.elapsed());
    session.events.note(format!("Keeping {}", goal.describe()));

    let mut start = cell.scenario().clone();
    // Drop the fingerprints, which would reveal resources that the reduction removes. An unread
    // state is stricter: it lets no step create anything in a real account.
    if start.live_infrastructure.is_some() {
        start.live_infrastructure = Some(LiveInfrastructure::unread());
    }
    prune_matrix::keep_variants(
        &mut start,
        &goal.cells().map(|cell| &cell.axes).collect_vec(),
    );
    if shortcuts {
        // A flaky bug may be a race that a warm provider does not have.
        shortcuts = goal.repeat().is_none() && goal.check(&start, true).await?.is_some();
    }
    let start = Candidate {
        document: serde_json::to_value(&start)?,
        trace: Rc::new(trace),
    };

    let mut notes = Vec::new();
    let (mut scenario, held) = 'search: loop {
        let search = Search::new(session, &goal, start.clone(), shortcuts);
        let remaining = time_to_search.saturating_sub(started.elapsed());
        let mut results = Vec::new();
        match tokio::time::timeout(remaining, search.run()).await {
            Ok(finished) => finished?,
            Err(_) => {
                notes =
                    vec!["The time limit ended the search, so more may be able to go.".to_owned()];
                results.push(search.best_tidied());
            }
        }
        results.push(search.best());
        for result in results.into_iter().dedup() {
            let scenario: Scenario = serde_json::from_value(result)?;
            let checks = (0..CONFIRMATIONS).map(|_| goal.check(&scenario, false));
            let held = try_join_all(checks).await?.iter().flatten().count();
            if held == CONFIRMATIONS || (held > 0 && !shortcuts) {
                break 'search (scenario, held);
            }
        }
        if !shortcuts {
            bail!(
                "the reduced scenario did not show the bug again, so it was not written; if the bug comes and goes, pass --repeat 20"
            );
        }
        session.events.note(SHORTCUTS_DISAGREE);
        shortcuts = false;
    };
    prune_matrix::anchor(&mut scenario, &cell.axes, &session.resolver.set());
    scenario.repeat = scenario.repeat.max(
        goal.repeat()
            .and_then(|tries| NonZero::new(tries.try_into().ok()?)),
    );
    if held < CONFIRMATIONS {
        notes.push(format!(
            "The reduced scenario showed the bug in only {held} of {CONFIRMATIONS} further checks."
        ));
    }
    if scenario.expect.len() > 1 {
        notes.push(
            "Only the reported cell was held to `expect`; `tfrepro run` checks the others."
                .to_owned(),
        );
    }
    Ok(Reduced {
        scenario,
        kept: goal.describe(),
        runs: goal.runs.load(Ordering::Relaxed),
        notes,
    })
}

/// Cells that may not show the bug: the one that was named, else some that differ on one axis.
fn others(matrix: &Matrix, cell: &Cell, against: &Selections) -> Result<Vec<Cell>> {
    if !against.is_empty() {
        let moved = against
            .0
            .iter()
            .try_fold(cell.clone(), |cell, (axis, selection)| {
                let known =
                    axis.is_core() || cell.axes.get(axis).is_some() || axis.step().is_some();
                let value = if known { selection.single() } else { None };
                value
                    .map(|value| cell.at(axis, value.clone()))
                    .ok_or_else(|| {
                        bad_input!(
                            "--against {axis}: name one exact value on an axis of {}",
                            cell.axes
                        )
                    })
            });
        return Ok(vec![moved?]);
    }
    let near = matrix.values.iter().flat_map(|(axis, values)| {
        let at = values
            .iter()
            .position(|value| cell.axes.get(axis) == Some(value))
            .unwrap_or(0);
        let picks = [
            at.saturating_sub(1),
            0,
            values.len().saturating_sub(1),
            at + 1,
        ];
        picks
            .into_iter()
            .filter_map(|index| values.get(index))
            .map(move |value| cell.at(axis, value.clone()))
    });
    let near = near
        .filter(|other| other.axes != cell.axes && matrix.includes(&other.axes))
        .unique_by(|other| other.axes.clone());
    // Versions first: most bugs are regressions.
    Ok(near
        .sorted_by_key(|other| other.axes.image() != cell.axes.image())
        .take(MAX_OTHERS)
        .collect())
}
