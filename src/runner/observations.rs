//! The runs of one scenario's cells, and the outcomes that they add up to. Nothing here runs a cell.

mod result;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use parking_lot::Mutex;

use super::Attempt;
use super::cost::Cost;
use super::spool::{AttemptSpool, SpooledAttempt};
use crate::axis::{Axes, Profile};
use crate::message::Mismatch;
use crate::outcome::{self, CellRuns, Fact, Noise, Outcome, OutcomeId};
use crate::scenario::{Scenario, Status};
use crate::symptom::Evidence;
use crate::terraform::Change;
use crate::text::collapse;

/// Past this many distinct outcomes, a run that differs only by noise keeps no log in memory.
const OUTCOMES_WITH_LOGS: usize = 100;
/// A new run is compared with this many earlier ones to find what varies.
const COMPARED_RUNS: usize = 4;
const MAX_MISMATCHES: usize = 10;
/// A clock shows another second after this long.
const TICK: Duration = Duration::from_millis(1100);

/// The runs of one cell that showed exactly the same.
struct AlikeRuns {
    /// Their outcome before learned noise is taken out. Cells that showed the same share it.
    raw: Arc<Outcome>,
    has_symptom: bool,
    /// Whether they met their rule, which may be about more than the outcome holds.
    meets_rule: bool,
    first: SpooledAttempt,
    count: u32,
}

/// All runs of one cell.
#[derive(Default)]
struct History {
    runs: Vec<AlikeRuns>,
    /// What varied among them.
    noise: Noise,
    /// Its facts that vary in other cells, and were shown not to here.
    steady: BTreeSet<Fact>,
    /// The ways in which any run broke its rule.
    mismatches: Vec<Mismatch>,
    /// The least that a successful run cost.
    cost: Option<Cost>,
    /// When its first run ended, and when its last did.
    ended: Option<(Instant, Instant)>,
    unavailable: Option<String>,
}

impl History {
    /// Learns what varies from one more distinct run with `facts`, and adds that to `of_scenario`.
    fn learn(&mut self, facts: &[Fact], of_scenario: &mut Noise) {
        for earlier in self.runs.iter().take(COMPARED_RUNS) {
            self.noise.learn(&earlier.raw.facts, facts);
            of_scenario.learn(&earlier.raw.facts, facts);
        }
        // Two plain words may be two messages. A third in the same place shows that it is a name.
        if let Some((first, wider)) = self.noise_with_plain_words()
            && wider.apply(facts) == wider.apply(first)
            && self
                .runs
                .iter()
                .all(|earlier| self.noise.apply(&earlier.raw.facts) != self.noise.apply(facts))
        {
            of_scenario.merge(&wider);
            self.noise = wider;
        }
    }

    /// If two runs differ in plain words alone: the facts of one, and the noise that covers both.
    fn noise_with_plain_words(&self) -> Option<(&[Fact], Noise)> {
        let (first, rest) = self.runs.split_first()?;
        let mut alike = rest
            .iter()
            .take(COMPARED_RUNS)
            .filter(|other| other.raw.status == first.raw.status);
        let wider = alike.find_map(|other| {
            self.noise
                .with_plain_words(&first.raw.facts, &other.raw.facts)
        })?;
        Some((&first.raw.facts, wider))
    }

    fn mask(&self, facts: &[Fact], of_scenario: &Noise) -> Vec<Fact> {
        of_scenario.apply_in_cell(facts, &self.noise, &self.steady)
    }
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
        let now = Instant::now();
        history.ended = Some((history.ended.map_or(now, |(first, _)| first), now));
        let mismatches = outcome::judge(
            &self.scenario.expect,
            axes,
            self.profile,
            raw.status,
            &attempt.steps,
        );
        let meets_rule = mismatches.is_empty();
        for mismatch in mismatches {
            if history.mismatches.len() < MAX_MISMATCHES && !history.mismatches.contains(&mismatch)
            {
                history.mismatches.push(mismatch);
            }
        }
        if raw.status == Status::Ok {
            let cost = Cost::of(&attempt.steps);
            history.cost = Some(history.cost.map_or(cost, |least| least.least(cost)));
            recorded.cheapest = Some(recorded.cheapest.map_or(cost, |least| least.least(cost)));
        }
        let is_alike = |runs: &&mut AlikeRuns| {
            runs.raw.id == raw.id
                && runs.has_symptom == has_symptom
                && runs.meets_rule == meets_rule
        };
        if let Some(alike) = history.runs.iter_mut().find(is_alike) {
            alike.count += 1;
            return;
        }
        history.learn(&raw.facts, &mut recorded.noise);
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
                    meets_rule,
                    first,
                    count: 1,
                });
            }
            Err(reason) => history.unavailable = Some(reason.to_string()),
        }
    }

    /// Adds a run as [`Self::record`] does, and makes it the one that reports show of the cell.
    pub(super) fn record_first(&self, axes: &Axes, attempt: Attempt) {
        let id = self.read(&attempt).0.id;
        self.record(axes, attempt.clone());
        let mut recorded = self.recorded.lock();
        if let Some(history) = recorded.cells.get_mut(axes)
            && let Some(index) = history.runs.iter().position(|runs| runs.raw.id == id)
            && let Ok(first) = self.spool.lock().put(attempt)
        {
            history.runs[index].first = first;
            history.runs.swap(0, index);
        }
    }

    /// Whether `attempt` has the outcome that the cell at `axes` has so far.
    pub(super) fn agrees(&self, axes: &Axes, attempt: &Attempt) -> bool {
        let Some(outcome) = self.outcome(axes) else {
            return true;
        };
        if attempt.unavailable.is_some() {
            return outcome.status == Status::Unavailable;
        }
        let (raw, has_symptom) = self.read(attempt);
        let recorded = self.recorded.lock();
        self.refine(&recorded, &recorded.cells[axes], &raw, has_symptom)
            .id
            == outcome.id
    }

    /// Forgets every run, and the noise that was learned from them.
    pub(super) fn forget(&self) {
        *self.recorded.lock() = Recorded::default();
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
                    .chain(step.changes.iter().map(Change::heading))
                    .chain([step.stdout.clone(), step.printed_plan.clone()])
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
        self.refine(
            &self.recorded.lock(),
            &History {
                cost,
                ..History::default()
            },
            &raw,
            has_symptom,
        )
    }

    /// Takes the learned noise out of `raw`, and adds what its cost says beside the cheapest cell's.
    fn refine(
        &self,
        recorded: &Recorded,
        history: &History,
        raw: &Outcome,
        has_symptom: bool,
    ) -> Outcome {
        let mut facts = history.mask(&raw.facts, &recorded.noise);
        if let (Some(cost), Some(cheapest)) = (history.cost, recorded.cheapest) {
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
            |runs: &AlikeRuns| self.refine(&recorded, history, &runs.raw, runs.has_symptom);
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

    /// How long it is until a clock has moved on since the cell's first run.
    pub(super) fn until_tick(&self, axes: &Axes) -> Duration {
        let ended = self
            .recorded
            .lock()
            .cells
            .get(axes)
            .and_then(|history| history.ended);
        ended.map_or(Duration::ZERO, |(first, _)| {
            TICK.saturating_sub(first.elapsed())
        })
    }

    /// Whether the cell's runs differ in a plain word, which one more run may show to be random.
    pub(super) fn may_have_random_word(&self, axes: &Axes) -> bool {
        self.recorded
            .lock()
            .cells
            .get(axes)
            .is_some_and(|history| history.noise_with_plain_words().is_some())
    }

    /// Decides which masked values of `cells` are steady after all. It returns the positions of the
    /// cells that have to run again before that is known, each with how long to wait first.
    pub(super) fn review_noise(&self, cells: &[&Axes], thorough: bool) -> Vec<(usize, Duration)> {
        let mut recorded = self.recorded.lock();
        if recorded.noise.is_empty() {
            return Vec::new();
        }
        let never_run = History::default();
        let runs_of = |axes: &&Axes| {
            let history = recorded
                .cells
                .get(*axes)
                .filter(|history| history.unavailable.is_none())
                .unwrap_or(&never_run);
            CellRuns {
                runs: history
                    .runs
                    .iter()
                    .map(|runs| (&runs.raw.facts[..], runs.count))
                    .collect(),
                noise: &history.noise,
                spans_a_tick: history
                    .ended
                    .is_some_and(|(first, last)| last - first >= TICK),
            }
        };
        let verdicts = outcome::review(
            &recorded.noise,
            &cells.iter().map(runs_of).collect_vec(),
            thorough,
        );
        let mut wanted = Vec::new();
        for (index, verdict) in verdicts.into_iter().enumerate() {
            if let Some(history) = recorded.cells.get_mut(cells[index]) {
                history.steady = verdict.steady;
            }
            if verdict.wants_run {
                wanted.push((index, verdict.after_a_tick));
            }
        }
        drop(recorded);
        let wait = |(index, after_a_tick): (usize, bool)| {
            (
                index,
                if after_a_tick {
                    self.until_tick(cells[index])
                } else {
                    Duration::ZERO
                },
            )
        };
        wanted.into_iter().map(wait).collect()
    }

    /// What the cell at `axes` showed, for a symptom to judge. `None` if it has not run.
    pub fn evidence(&self, axes: &Axes) -> Option<Evidence> {
        let outcome = self.outcome(axes)?;
        let recorded = self.recorded.lock();
        let attempts = recorded.cells[axes]
            .runs
            .iter()
            .filter_map(|runs| self.spool.lock().get(&runs.first).ok());
        Some(Evidence {
            axes: axes.clone(),
            outcome,
            runs: attempts.map(|attempt| attempt.steps).collect(),
        })
    }

    pub fn noise(&self) -> Noise {
        self.recorded.lock().noise.clone()
    }
}
