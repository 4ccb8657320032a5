//! `reduce`: the smallest scenario that still shows the same bug.

mod blocks;
mod cut;
mod goal;
mod level;
mod placeholders;
mod prune_matrix;
mod search;

use std::cell::RefCell;
use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::Value as Document;

use self::goal::Goal;
use self::level::Level;
use crate::axis::Selections;
use crate::error::bad_input;
use crate::matrix::{Cell, Matrix};
use crate::runner::{Attempt, RunOverrides, Session};
use crate::scenario::{LiveInfrastructure, Scenario, ScenarioFile};
use crate::store::Digest;
use crate::text::count;

/// How many more times the reduced scenario is checked before it is written.
const CONFIRMATIONS: usize = 3;
/// The most neighbouring cells that are tried as a comparison.
const MAX_OTHERS: usize = 6;

/// The options of one reduction.
#[derive(Debug, Clone)]
pub struct Request {
    /// What to change in the reported cell to get one that does not show the bug.
    pub against: Selections,
    /// After this long, the smallest scenario so far is the result.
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
    let matrix = session.resolver.matrix(file).await?;
    session.resolver.check_set([&matrix])?;
    let (cell, _) = matrix.reported_cell()?;
    let others = others(&matrix, &cell, &request.against)?;
    let goal = Goal::learn(session, &cell, others, !request.against.is_empty()).await?;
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
    let deadline = Instant::now().checked_add(request.time_limit);
    let search = Search {
        session,
        goal: &goal,
        deadline,
        verdicts: RefCell::default(),
        used_placeholders: false.into(),
    };
    let mut scenario: Scenario =
        serde_json::from_value(search.run(serde_json::to_value(&start)?).await?)?;
    scenario.made_up_values |= search.used_placeholders.get();
    prune_matrix::anchor(&mut scenario, &cell.axes, &session.resolver.set());
    scenario.repeat = scenario.repeat.max(
        goal.repeat()
            .and_then(|tries| NonZero::new(tries.try_into().ok()?)),
    );

    let mut notes = Vec::new();
    if search.is_late() {
        notes.push("The time limit ended the search, so more may be able to go.".to_owned());
    }
    let checks =
        futures::future::try_join_all((0..CONFIRMATIONS).map(|_| goal.holds(&scenario))).await?;
    let held = checks.iter().filter(|held| **held).count();
    ensure!(
        held > 0,
        "the reduced scenario did not show the bug again, so it was not written; if the bug comes and goes, pass --repeat 20"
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

/// The search for a smaller scenario, with the verdicts on the candidates tried so far.
struct Search<'a> {
    session: &'a Session,
    goal: &'a Goal<'a>,
    deadline: Option<Instant>,
    verdicts: RefCell<HashMap<Digest, bool>>,
    used_placeholders: std::cell::Cell<bool>,
}

impl Search<'_> {
    async fn run(&self, mut document: Document) -> Result<Document> {
        // Removing one thing can make others unnecessary, so repeat until nothing more goes.
        loop {
            let smaller = self.pass(document.clone(), &level::levels()).await?;
            if smaller == document {
                // Comments and blanks go last: removing them changes every candidate's digest,
                // which would waste the cached verdicts.
                return self.pass(document, &[Level::Comments, Level::Blanks]).await;
            }
            document = smaller;
        }
    }

    async fn pass(&self, mut document: Document, levels: &[Level]) -> Result<Document> {
        let mut task = None;
        for level in levels {
            // These take a run or two, and after a search that was cut short they remove the most.
            let is_stopped = || self.is_late() && !matches!(level, Level::Comments | Level::Blanks);
            if is_stopped() {
                break;
            }
            let offer = level.offer(&document, &self.goal.clues());
            let holds = async |chosen: Vec<usize>| {
                // Past the limit, only one try is left for each level: to remove all that it offers.
                if is_stopped() || (self.is_late() && chosen.len() < offer.size()) {
                    return Ok(false);
                }
                let candidate = offer.without(&chosen);
                Ok(candidate != document && self.holds(candidate, *level).await?)
            };
            let removed = search::sweep(offer.size(), self.session.jobs(), holds).await?;
            if !removed.is_empty() {
                document = offer.without(&removed);
                if matches!(level, Level::FileTexts | Level::Strings) {
                    self.used_placeholders.set(true);
                }
                let left = count(lines(&serde_json::from_value(document.clone())?), "line");
                let runs = count(self.goal.runs.load(Ordering::Relaxed), "run");
                task.replace(
                    self.session
                        .events
                        .task(format!("{left} left after {runs}")),
                );
            }
        }
        Ok(document)
    }

    async fn holds(&self, candidate: Document, level: Level) -> Result<bool> {
        let digest = Digest::of(candidate.to_string());
        if let Some(verdict) = self.verdicts.borrow().get(&digest) {
            return Ok(*verdict);
        }
        let verdict = match serde_json::from_value::<Scenario>(candidate) {
            // A rule or an axis may name the step that went.
            Ok(scenario)
                if level != Level::Steps || Scenario::parse(&scenario.to_yaml()?, "").is_ok() =>
            {
                self.goal.holds(&scenario).await?
            }
            _ => false,
        };
        self.verdicts.borrow_mut().insert(digest, verdict);
        Ok(verdict)
    }

    fn is_late(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| Instant::now() > deadline)
    }
}
