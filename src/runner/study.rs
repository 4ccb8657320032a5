//! The runs of one scenario's cells, and the outcomes that they add up to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use smallvec::SmallVec;

use super::cost::Cost;
use super::spool::SpooledAttempt;
use super::{Attempt, CellResult, RunOverrides, Session};
use crate::axis::Axes;
use crate::event::Event;
use crate::matrix::Cell;
use crate::outcome::{self, Noise, Outcome, OutcomeId};
use crate::scenario::{Scenario, Status};
use crate::text::collapse;

/// The runs of one cell that showed exactly the same.
struct Seen {
    /// Before learned noise is taken out. Cells that showed the same share it.
    raw: Arc<Outcome>,
    has_symptom: bool,
    first: SpooledAttempt,
    count: u32,
}

#[derive(Default)]
struct History {
    /// The first is in place, so that a cell that runs takes no new memory.
    seen: SmallVec<[Seen; 1]>,
    cost: Option<Cost>,
    last_run: Option<Instant>,
    unavailable: Option<String>,
}

#[derive(Default)]
struct Knowledge {
    cells: HashMap<Axes, History>,
    raw: HashMap<OutcomeId, Arc<Outcome>>,
    noise: Noise,
    cheapest: Option<Cost>,
}

/// Cells are told apart by their axes, so all have to be of the same scenario.
pub struct Study<'a> {
    session: &'a Session,
    pub(super) scenario: Arc<Scenario>,
    knowledge: Mutex<Knowledge>,
    listener: Option<Listener<'a>>,
}

type Listener<'a> = &'a (dyn Fn(&Axes, &Attempt) + Sync);

impl<'a> Study<'a> {
    pub fn new(session: &'a Session, scenario: Arc<Scenario>) -> Self {
        Self {
            session,
            scenario,
            knowledge: Mutex::default(),
            listener: None,
        }
    }

    /// Has `listener` told of each run that the study makes.
    pub fn telling(self, listener: Listener<'a>) -> Self {
        Self {
            listener: Some(listener),
            ..self
        }
    }

    /// Runs `cell` once more.
    pub async fn run(&self, cell: &Cell, overrides: &RunOverrides) -> Result<()> {
        let attempt = self.session.attempt(cell, overrides).await?;
        self.listener
            .iter()
            .for_each(|listener| listener(&cell.axes, &attempt));
        self.record(&cell.axes, attempt);
        Ok(())
    }

    /// Whether `cell` may be run more often than was asked. Each run in a real account costs money.
    pub fn may_rerun(&self, cell: &Cell) -> bool {
        !self.session.is_live(cell)
    }

    pub fn session(&self) -> &'a Session {
        self.session
    }

    /// How often the person or the scenario wants each cell run.
    pub fn repeat(&self) -> u32 {
        self.session
            .options
            .repeat
            .or(self.scenario.repeat)
            .map_or(1, |repeat| repeat.get().into())
    }

    /// Runs `cell` until it has run `times` times, or until its runs disagree.
    pub async fn observe(&self, cell: &Cell, times: u32) -> Result<()> {
        while self.wants_run(&cell.axes, times) {
            self.run(cell, &RunOverrides::default()).await?;
        }
        Ok(())
    }

    /// Whether the cell has run fewer than `times` times, with nothing to stop at.
    pub fn wants_run(&self, axes: &Axes, times: u32) -> bool {
        let ended =
            |outcome: Outcome| matches!(outcome.status, Status::Flaky | Status::Unavailable);
        self.runs(axes) < times
            && !self.outcome(axes).is_some_and(ended)
            && !self.could_not_run(axes)
    }

    /// Observes each of `cells` as often as asked, in parallel, and reports progress.
    pub async fn observe_all(&self, cells: &[Cell]) -> Result<()> {
        self.session.events.emit(Event::CellsPlanned(cells.len()));
        self.knowledge().cells.reserve(cells.len());
        let observe = async |cell: &Cell| {
            self.observe(cell, self.repeat()).await?;
            self.announce(cell);
            Ok(())
        };
        // Cells come image by image. Dealt out as one stretch for each job, they need the fewest workers.
        let stretch = cells.len().div_ceil(self.session.jobs()).max(1);
        let dealt = (0..stretch).flat_map(|turn| cells.iter().skip(turn).step_by(stretch));
        // Else the image that is ready first would take every job.
        let first_images = join_all(
            cells
                .iter()
                .step_by(stretch)
                .map(|cell| self.session.image(cell))
                .collect_vec(),
        );
        self.session
            .interrupt
            .run_until_cancelled(first_images)
            .await;
        stream::iter(dealt)
            .map(observe)
            .buffer_unordered(self.session.lookahead())
            .try_collect()
            .await
    }

    pub fn announce(&self, cell: &Cell) {
        let status = self
            .outcome(&cell.axes)
            .map_or(Status::Unavailable, |outcome| outcome.status);
        self.session.events.emit(Event::CellFinished {
            line: format!("{} {}: {status}", cell.file.name, cell.axes),
        });
    }

    /// Adds one run of the cell at `axes`.
    pub fn record(&self, axes: &Axes, mut attempt: Attempt) {
        let (raw, has_symptom) = self.read(&attempt);
        let knowledge = &mut *self.knowledge();
        let history = knowledge.cells.entry(axes.clone()).or_default();
        if attempt.unavailable.is_some() {
            history.unavailable = attempt.unavailable;
            return;
        }
        history.last_run = Some(Instant::now());
        if raw.status == Status::Ok {
            let cost = Cost::of(&attempt.steps);
            history.cost = Some(history.cost.map_or(cost, |least| least.least(cost)));
            knowledge.cheapest = Some(knowledge.cheapest.map_or(cost, |least| least.least(cost)));
        }
        if let Some(same) = history
            .seen
            .iter_mut()
            .find(|seen| (&seen.raw.id, seen.has_symptom) == (&raw.id, has_symptom))
        {
            same.count += 1;
            return;
        }
        for earlier in history.seen.iter().take(4) {
            knowledge.noise.learn(&earlier.raw.facts, &raw.facts);
        }
        // Logs are most of a result's size. One for each outcome is enough to keep in memory.
        if knowledge.raw.contains_key(&raw.id)
            || (!knowledge.noise.apply(&raw.facts).eq(&raw.facts) && knowledge.raw.len() > 100)
        {
            attempt
                .steps
                .iter_mut()
                .for_each(|step| step.log = String::new());
        }
        let size = raw
            .facts
            .iter()
            .map(|fact| size_of_val(fact) + fact.subject.len() + fact.text.len());
        let size = if knowledge.raw.contains_key(&raw.id) {
            0
        } else {
            size.sum::<usize>() as u64
        };
        let mut spool = self.session.spool();
        match spool.charge(size).and_then(|()| spool.put(attempt)) {
            Ok(first) => {
                let raw = knowledge
                    .raw
                    .entry(raw.id.clone())
                    .or_insert_with(|| Arc::new(raw))
                    .clone();
                history.seen.push(Seen {
                    raw,
                    has_symptom,
                    first,
                    count: 1,
                });
            }
            Err(reason) => history.unavailable = Some(reason.to_string()),
        }
    }

    /// What one run showed, and whether the symptom is anywhere in it.
    fn read(&self, attempt: &Attempt) -> (Outcome, bool) {
        let scenario = &*self.scenario;
        let raw = Outcome::new(
            attempt.status(),
            outcome::facts(&attempt.steps, scenario, |kind| scenario.watches(kind)),
        );
        let has_symptom = scenario.symptom.as_ref().is_some_and(|pattern| {
            let facts = outcome::facts(&attempt.steps, scenario, |_| true)
                .into_iter()
                .map(|fact| fact.to_string());
            let said = attempt.steps.iter().flat_map(|step| {
                let crash = step.crash.iter().map(|message| format!("panic: {message}"));
                step.diagnostics
                    .iter()
                    .map(ToString::to_string)
                    .chain(crash)
                    .chain([step.stdout.clone()])
            });
            facts
                .chain(said)
                .any(|text| pattern.is_match(&text) || pattern.is_match(&collapse(&text)))
        });
        (raw, has_symptom)
    }

    /// The outcome that `attempt` would have in this study, without adding it.
    pub fn outcome_of(&self, attempt: &Attempt) -> Outcome {
        if let Some(reason) = &attempt.unavailable {
            return Outcome::unavailable(reason);
        }
        let (raw, has_symptom) = self.read(attempt);
        let cost = (raw.status == Status::Ok).then(|| Cost::of(&attempt.steps));
        self.refine(&self.knowledge(), &raw, has_symptom, cost)
    }

    fn refine(
        &self,
        knowledge: &Knowledge,
        raw: &Outcome,
        has_symptom: bool,
        cost: Option<Cost>,
    ) -> Outcome {
        let mut facts = knowledge.noise.apply(&raw.facts);
        facts.extend(
            cost.zip(knowledge.cheapest)
                .into_iter()
                .flat_map(|(own, cheapest)| own.facts(cheapest, &self.scenario)),
        );
        let outcome = if facts == raw.facts {
            raw.clone()
        } else {
            Outcome::new(raw.status, facts)
        };
        match &self.scenario.symptom {
            Some(pattern) => outcome.following(pattern.as_str(), has_symptom),
            None => outcome,
        }
    }

    /// The outcome of the cell at `axes`, by all that is known now. `None` if it has not run.
    pub fn outcome(&self, axes: &Axes) -> Option<Outcome> {
        let knowledge = self.knowledge();
        let history = knowledge.cells.get(axes)?;
        // A cell that could not finish its repeats has no outcome, whatever its first runs showed.
        if let Some(reason) = &history.unavailable {
            return Some(Outcome::unavailable(reason));
        }
        Outcome::of_runs(
            history
                .seen
                .iter()
                .map(|seen| self.refine(&knowledge, &seen.raw, seen.has_symptom, history.cost))
                .collect(),
        )
    }

    pub fn runs(&self, axes: &Axes) -> u32 {
        self.knowledge().cells.get(axes).map_or(0, |history| {
            history.seen.iter().map(|seen| seen.count).sum()
        })
    }

    /// How long ago the cell's last run ended.
    pub(super) fn since_run(&self, axes: &Axes) -> Option<Duration> {
        Some(self.knowledge().cells.get(axes)?.last_run?.elapsed())
    }

    fn could_not_run(&self, axes: &Axes) -> bool {
        self.knowledge()
            .cells
            .get(axes)
            .is_some_and(|history| history.unavailable.is_some())
    }

    pub fn noise(&self) -> Noise {
        self.knowledge().noise.clone()
    }

    /// Everything about `cell` that goes into a report, with its outcome.
    pub fn result(&self, cell: &Cell) -> (CellResult, Outcome) {
        let outcome = self
            .outcome(&cell.axes)
            .unwrap_or_else(|| Outcome::unavailable("it was not run"));
        let runs = self.runs(&cell.axes);
        let knowledge = self.knowledge();
        let history = knowledge.cells.get(&cell.axes);
        let seen = history
            .filter(|_| outcome.status != Status::Unavailable)
            .map_or(&[][..], |history| &history.seen);
        let severity = |seen: &&Seen| {
            (
                seen.has_symptom,
                seen.raw.status,
                knowledge.noise.apply(&seen.raw.facts),
            )
        };
        let worst = seen.iter().rev().max_by_key(severity);
        let (mut attempt, outcome) = match worst
            .map(|seen| self.session.spool().get(&seen.first))
            .transpose()
        {
            Ok(attempt) => (attempt.unwrap_or_default(), outcome),
            Err(error) => (
                Attempt::default(),
                Outcome::unavailable(&format!("its result was lost: {error:#}")),
            ),
        };
        attempt.findings.extend(
            worst
                .into_iter()
                .flat_map(|seen| knowledge.noise.findings(&seen.raw.facts)),
        );
        attempt
            .findings
            .extend(history.and_then(|history| history.unavailable.clone()));
        let alike = seen
            .iter()
            .filter(|own| Some(severity(own)) == worst.as_ref().map(severity));
        let Attempt {
            steps,
            findings,
            digests,
            log,
            ..
        } = attempt;
        let result = CellResult {
            scenario: cell.file.name.clone(),
            axes: cell.axes.clone(),
            status: outcome.status,
            outcome: outcome.id.clone(),
            mismatches: outcome::judge(
                &cell.scenario().expect,
                &cell.axes,
                self.session.profile,
                outcome.status,
                &steps,
            ),
            failing_runs: (outcome.status == Status::Flaky)
                .then(|| alike.map(|seen| seen.count).sum()),
            findings,
            steps: worst
                .filter(|_| !steps.is_empty())
                .map(|seen| seen.first.hold(steps))
                .unwrap_or_default(),
            runs,
            digests,
            log,
        };
        (result, outcome)
    }

    fn knowledge(&self) -> MutexGuard<'_, Knowledge> {
        self.knowledge
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
