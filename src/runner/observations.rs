//! The runs of one scenario's cells, and the outcomes that they add up to. Nothing here runs a cell.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::cost::Cost;
use super::spool::{AttemptSpool, SpooledAttempt};
use super::{Attempt, CellResult};
use crate::axis::{Axes, Profile};
use crate::matrix::Cell;
use crate::message::{Finding, FindingKind};
use crate::outcome::{self, Noise, Outcome, OutcomeId};
use crate::scenario::{Scenario, Status};
use crate::text::collapse;

/// Past this many distinct outcomes, a run that differs only by noise keeps no log in memory.
const OUTCOMES_WITH_LOGS: usize = 100;

/// The runs of one cell that showed exactly the same.
struct AlikeRuns {
    /// Their outcome before learned noise is taken out. Cells that showed the same share it.
    raw: Arc<Outcome>,
    has_symptom: bool,
    first: SpooledAttempt,
    count: u32,
}

/// All runs of one cell.
#[derive(Default)]
struct History {
    runs: Vec<AlikeRuns>,
    /// The least that a successful run cost.
    cost: Option<Cost>,
    last_run: Option<Instant>,
    unavailable: Option<String>,
}

#[derive(Default)]
struct Recorded {
    cells: HashMap<Axes, History>,
    raw_outcomes: HashMap<OutcomeId, Arc<Outcome>>,
    noise: Noise,
    cheapest: Option<Cost>,
}

/// What the cells of one scenario have shown. Cells are told apart by their axes.
pub struct Observations {
    scenario: Arc<Scenario>,
    profile: Profile,
    spool: Arc<Mutex<AttemptSpool>>,
    recorded: Mutex<Recorded>,
}

impl Observations {
    pub(super) fn new(
        scenario: Arc<Scenario>,
        profile: Profile,
        spool: Arc<Mutex<AttemptSpool>>,
    ) -> Self {
        Self {
            scenario,
            profile,
            spool,
            recorded: Mutex::default(),
        }
    }

    pub fn scenario(&self) -> &Scenario {
        &self.scenario
    }

    /// Makes room for this many more cells at once.
    pub(super) fn reserve(&self, cells: usize) {
        self.recorded.lock().cells.reserve(cells);
    }

    /// Adds one run of the cell at `axes`.
    pub fn record(&self, axes: &Axes, mut attempt: Attempt) {
        let (raw, has_symptom) = self.read(&attempt);
        let recorded = &mut *self.recorded.lock();
        let history = recorded.cells.entry(axes.clone()).or_default();
        if attempt.unavailable.is_some() {
            history.unavailable = attempt.unavailable;
            return;
        }
        history.last_run = Some(Instant::now());
        if raw.status == Status::Ok {
            let cost = Cost::of(&attempt.steps);
            history.cost = Some(history.cost.map_or(cost, |least| least.least(cost)));
            recorded.cheapest = Some(recorded.cheapest.map_or(cost, |least| least.least(cost)));
        }
        let is_alike =
            |runs: &&mut AlikeRuns| runs.raw.id == raw.id && runs.has_symptom == has_symptom;
        if let Some(alike) = history.runs.iter_mut().find(is_alike) {
            alike.count += 1;
            return;
        }
        for earlier in history.runs.iter().take(4) {
            recorded.noise.learn(&earlier.raw.facts, &raw.facts);
        }
        // Logs are most of a result's size, so only the first run of each outcome keeps them.
        let is_known = recorded.raw_outcomes.contains_key(&raw.id);
        if is_known
            || (recorded.raw_outcomes.len() > OUTCOMES_WITH_LOGS
                && recorded.noise.apply(&raw.facts) != raw.facts)
        {
            for step in &mut attempt.steps {
                step.log = String::new();
            }
        }
        let sizes = raw
            .facts
            .iter()
            .map(|fact| size_of_val(fact) + fact.subject.len() + fact.text.len());
        let new_bytes = if is_known {
            0
        } else {
            sizes.sum::<usize>() as u64
        };
        let mut spool = self.spool.lock();
        match spool.charge(new_bytes).and_then(|()| spool.put(attempt)) {
            Ok(first) => {
                let raw = recorded
                    .raw_outcomes
                    .entry(raw.id.clone())
                    .or_insert_with(|| Arc::new(raw))
                    .clone();
                // Nearly every cell has just one entry, and there may be very many cells.
                history.runs.reserve_exact(1);
                history.runs.push(AlikeRuns {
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
            let printed = attempt.steps.iter().flat_map(|step| {
                let crash = step.crash.iter().map(|message| format!("panic: {message}"));
                step.diagnostics
                    .iter()
                    .map(ToString::to_string)
                    .chain(crash)
                    .chain([step.stdout.clone()])
            });
            facts
                .chain(printed)
                .any(|text| pattern.is_match(&text) || pattern.is_match(&collapse(&text)))
        });
        (raw, has_symptom)
    }

    /// The outcome that `attempt` would have here, without adding it.
    pub fn outcome_of(&self, attempt: &Attempt) -> Outcome {
        if let Some(reason) = &attempt.unavailable {
            return Outcome::unavailable(reason);
        }
        let (raw, has_symptom) = self.read(attempt);
        let cost = (raw.status == Status::Ok).then(|| Cost::of(&attempt.steps));
        self.refine(&self.recorded.lock(), &raw, has_symptom, cost)
    }

    /// Takes the learned noise out of `raw`, and adds what its cost says beside the cheapest cell's.
    fn refine(
        &self,
        recorded: &Recorded,
        raw: &Outcome,
        has_symptom: bool,
        cost: Option<Cost>,
    ) -> Outcome {
        let mut facts = recorded.noise.apply(&raw.facts);
        if let (Some(cost), Some(cheapest)) = (cost, recorded.cheapest) {
            facts.extend(cost.facts(cheapest, &self.scenario));
        }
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
        let recorded = self.recorded.lock();
        let history = recorded.cells.get(axes)?;
        // A cell that could not finish its repeats has no outcome, whatever its first runs showed.
        if let Some(reason) = &history.unavailable {
            return Some(Outcome::unavailable(reason));
        }
        let refine =
            |runs: &AlikeRuns| self.refine(&recorded, &runs.raw, runs.has_symptom, history.cost);
        Outcome::of_runs(history.runs.iter().map(refine).collect())
    }

    /// How often the cell at `axes` has run.
    pub fn runs(&self, axes: &Axes) -> u32 {
        let recorded = self.recorded.lock();
        recorded.cells.get(axes).map_or(0, |history| {
            history.runs.iter().map(|runs| runs.count).sum()
        })
    }

    /// Whether the cell has run fewer than `times` times, and is neither flaky nor unavailable so far.
    pub fn wants_run(&self, axes: &Axes, times: u32) -> bool {
        let is_decided =
            |outcome: Outcome| matches!(outcome.status, Status::Flaky | Status::Unavailable);
        self.runs(axes) < times && !self.outcome(axes).is_some_and(is_decided)
    }

    /// How long ago the cell's last run ended.
    pub(super) fn since_run(&self, axes: &Axes) -> Option<Duration> {
        Some(self.recorded.lock().cells.get(axes)?.last_run?.elapsed())
    }

    pub fn noise(&self) -> Noise {
        self.recorded.lock().noise.clone()
    }

    /// Everything about `cell` that goes into a report, with its outcome.
    pub fn result(&self, cell: &Cell) -> (CellResult, Outcome) {
        let mut outcome = self
            .outcome(&cell.axes)
            .unwrap_or_else(|| Outcome::unavailable("it was not run"));
        let recorded = self.recorded.lock();
        let never_run = History::default();
        let history = recorded.cells.get(&cell.axes).unwrap_or(&never_run);
        let severity = |runs: &&AlikeRuns| {
            (
                runs.has_symptom,
                runs.raw.status,
                recorded.noise.apply(&runs.raw.facts),
            )
        };
        let mut worst = None;
        let mut attempt = Attempt::default();
        if outcome.status != Status::Unavailable
            && let Some(runs) = history.runs.iter().rev().max_by_key(severity)
        {
            match self.spool.lock().get(&runs.first) {
                Ok(first) => (attempt, worst) = (first, Some(runs)),
                Err(error) => {
                    outcome = Outcome::unavailable(&format!("its result was lost: {error:#}"))
                }
            }
        }
        let Attempt {
            steps,
            mut findings,
            digests,
            log,
            ..
        } = attempt;
        let mut failing_runs = None;
        if let Some(worst) = worst {
            let left_out = recorded.noise.findings(&worst.raw.facts);
            findings.extend(
                left_out
                    .into_iter()
                    .map(|text| Finding::new(FindingKind::NoiseMasked, text)),
            );
            if outcome.status == Status::Flaky {
                let as_bad = history
                    .runs
                    .iter()
                    .filter(|runs| severity(runs) == severity(&worst));
                failing_runs = Some(as_bad.map(|runs| runs.count).sum());
            }
        }
        if let Some(reason) = &history.unavailable {
            findings.push(Finding::new(FindingKind::Unavailable, reason));
        }
        let result = CellResult {
            scenario: cell.file.name.clone(),
            axes: cell.axes.clone(),
            status: outcome.status,
            outcome: outcome.id.clone(),
            mismatches: outcome::judge(
                &cell.scenario().expect,
                &cell.axes,
                self.profile,
                outcome.status,
                &steps,
            ),
            failing_runs,
            findings,
            steps: worst
                .map(|worst| worst.first.hold(steps))
                .unwrap_or_default(),
            runs: history.runs.iter().map(|runs| runs.count).sum(),
            digests,
            log,
        };
        (result, outcome)
    }
}
