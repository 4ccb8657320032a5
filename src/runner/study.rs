//! The runs of one scenario's cells, and the outcomes that they add up to.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::cost::Cost;
use super::{Attempt, CellResult, Session, Tweaks};
use crate::axis::Axes;
use crate::event::Event;
use crate::matrix::Cell;
use crate::outcome::{self, Fact, Kind, Noise, Outcome, OutcomeId};
use crate::scenario::{Scenario, Status};
use crate::text::{collapse, regex};

/// A clock shows another second after this long.
const TICK: Duration = Duration::from_millis(1100);
/// How often a costly cell is run before its cost is believed.
const COST_RUNS: u32 = 3;

/// The runs of one cell that showed exactly the same.
struct Seen {
    /// Before learned noise is taken out. Cells that showed the same share it.
    raw: Arc<Outcome>,
    has_symptom: bool,
    first: Attempt,
    count: u32,
}

#[derive(Default)]
struct History {
    seen: Vec<Seen>,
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
    scenario: Arc<Scenario>,
    knowledge: Mutex<Knowledge>,
    listener: Option<Listener<'a>>,
}

type Listener<'a> = &'a (dyn Fn(&Axes, &Attempt) + Sync);

impl<'a> Study<'a> {
    pub fn new(session: &'a Session, scenario: Arc<Scenario>) -> Self {
        Self { session, scenario, knowledge: Mutex::default(), listener: None }
    }

    /// Has `listener` told of each run that the study makes.
    pub fn telling(self, listener: Listener<'a>) -> Self {
        Self { listener: Some(listener), ..self }
    }

    /// Runs `cell` once more.
    pub async fn run(&self, cell: &Cell, tweaks: &Tweaks) -> Result<()> {
        let attempt = self.session.attempt(cell, tweaks).await?;
        self.listener.iter().for_each(|listener| listener(&cell.axes, &attempt));
        self.record(&cell.axes, attempt);
        Ok(())
    }

    /// Whether `cell` may be run more often than the answer strictly needs.
    pub fn may_rerun(&self, _cell: &Cell) -> bool {
        true
    }

    pub fn session(&self) -> &'a Session {
        self.session
    }

    /// How often the person or the scenario wants each cell run.
    pub fn repeat(&self) -> u32 {
        self.session.options.repeat.or(self.scenario.repeat).map_or(1, |repeat| repeat.get().into())
    }

    /// Runs `cell` until it has run `times` times, or until its runs disagree.
    pub async fn observe(&self, cell: &Cell, times: u32) -> Result<()> {
        while self.wants_run(&cell.axes, times) {
            self.run(cell, &Tweaks::default()).await?;
        }
        Ok(())
    }

    /// Whether the cell has run fewer than `times` times, with nothing to stop at.
    pub fn wants_run(&self, axes: &Axes, times: u32) -> bool {
        let ended = |outcome: Outcome| matches!(outcome.status, Status::Flaky | Status::Unavailable);
        self.runs(axes) < times && !self.outcome(axes).is_some_and(ended) && !self.could_not_run(axes)
    }

    /// Observes each of `cells` as often as asked, in parallel, and reports progress.
    pub async fn observe_all(&self, cells: &[Cell]) -> Result<()> {
        self.session.events.emit(Event::CellsPlanned(cells.len()));
        let observe = async |cell: &Cell| {
            self.observe(cell, self.repeat()).await?;
            self.announce(cell);
            Ok(())
        };
        stream::iter(cells).map(observe).buffer_unordered(self.session.lookahead()).try_collect().await
    }

    pub fn announce(&self, cell: &Cell) {
        let status = self.outcome(&cell.axes).map_or(Status::Unavailable, |outcome| outcome.status);
        self.session
            .events
            .emit(Event::CellFinished { line: format!("{} {}: {status}", cell.file.name, cell.axes) });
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
        if let Some(same) =
            history.seen.iter_mut().find(|seen| (&seen.raw.id, seen.has_symptom) == (&raw.id, has_symptom))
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
            attempt.steps.iter_mut().for_each(|step| step.log = String::new());
        }
        let raw = knowledge.raw.entry(raw.id.clone()).or_insert_with(|| Arc::new(raw)).clone();
        history.seen.push(Seen { raw, has_symptom, first: attempt, count: 1 });
    }

    /// What one run showed, and whether the symptom is anywhere in it.
    fn read(&self, attempt: &Attempt) -> (Outcome, bool) {
        let scenario = &*self.scenario;
        let raw = Outcome::new(
            attempt.status(),
            outcome::facts(&attempt.steps, scenario, |kind| scenario.watches(kind)),
        );
        let has_symptom = scenario.symptom.as_ref().is_some_and(|pattern| {
            let facts =
                outcome::facts(&attempt.steps, scenario, |_| true).into_iter().map(|fact| fact.to_string());
            let said = attempt.steps.iter().flat_map(|step| {
                let crash = step.crash.iter().map(|message| format!("panic: {message}"));
                step.diagnostics.iter().map(ToString::to_string).chain(crash).chain([step.stdout.clone()])
            });
            facts.chain(said).any(|text| pattern.0.is_match(&text) || pattern.0.is_match(&collapse(&text)))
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

    fn refine(&self, knowledge: &Knowledge, raw: &Outcome, has_symptom: bool, cost: Option<Cost>) -> Outcome {
        let mut facts = knowledge.noise.apply(&raw.facts);
        facts.extend(
            cost.zip(knowledge.cheapest)
                .into_iter()
                .flat_map(|(own, cheapest)| own.facts(cheapest, &self.scenario)),
        );
        let outcome = if facts == raw.facts { raw.clone() } else { Outcome::new(raw.status, facts) };
        match &self.scenario.symptom {
            Some(pattern) => outcome.following(pattern.0.as_str(), has_symptom),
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
        self.knowledge().cells.get(axes).map_or(0, |history| history.seen.iter().map(|seen| seen.count).sum())
    }

    fn could_not_run(&self, axes: &Axes) -> bool {
        self.knowledge().cells.get(axes).is_some_and(|history| history.unavailable.is_some())
    }

    pub fn noise(&self) -> Noise {
        self.knowledge().noise.clone()
    }

    /// Runs again just enough of `cells` to find the values that vary and the costs that were
    /// chance: in general one cell for each outcome.
    pub async fn settle(&self, cells: &[Cell]) -> Result<()> {
        loop {
            let doubtful = self.doubtful(cells);
            if doubtful.is_empty() {
                return Ok(());
            }
            let again = async |(cell, wait): (&Cell, Duration)| {
                tokio::time::sleep(wait).await;
                self.run(cell, &Tweaks::default()).await
            };
            // What a few teach usually settles the rest.
            futures::future::try_join_all(doubtful.into_iter().take(self.session.jobs()).map(again)).await?;
        }
    }

    /// The cells to run again, each with how long to wait first.
    fn doubtful<'c>(&self, cells: &'c [Cell]) -> Vec<(&'c Cell, Duration)> {
        let groups = cells
            .iter()
            .filter_map(|cell| Some((self.outcome(&cell.axes)?, cell)))
            .map(|(outcome, cell)| (outcome.id, cell));
        let groups =
            groups.into_group_map().into_iter().sorted_by_key(|(_, members)| &members[0].axes).collect_vec();
        let mut doubtful = Vec::new();
        for (_, members) in &groups {
            let Some(outcome) =
                self.outcome(&members[0].axes).filter(|outcome| outcome.status < Status::Timeout)
            else {
                continue;
            };
            if outcome.facts.iter().any(|fact| fact.kind == Kind::Cost) {
                doubtful.extend(
                    members
                        .iter()
                        .filter(|cell| self.wants_run(&cell.axes, COST_RUNS))
                        .map(|cell| (*cell, Duration::ZERO)),
                );
                continue;
            }
            let open = outcome.facts.iter().filter(|fact| fact.kind.is_open_ended()).collect_vec();
            let foreign = open.iter().filter(|fact| !self.is_literal(fact)).collect_vec();
            let clock = regex!(r"[0-9]{2}:[0-9]{2}:[0-9]{2}|(?-u:\b)(?:1[0-9]{9}|2[0-9]{13})(?-u:\b)");
            let since =
                |cell: &Cell| self.knowledge().cells[&cell.axes].last_run.map_or(TICK, |at| at.elapsed());
            let most_runs = members.iter().map(|cell| self.runs(&cell.axes)).max().unwrap_or(0);
            if foreign.iter().any(|fact| clock.is_match(&fact.text)) {
                // Runs within one second agree on the time. One more is made after it.
                if most_runs < self.repeat() + 1 {
                    doubtful.push((members[0], TICK.saturating_sub(since(members[0]))));
                }
                continue;
            }
            // Two cells that agree are as good as two runs, unless a value with few possibilities
            // is what divides the groups.
            let in_doubt = match (groups.len(), members.len()) {
                (1, 1) => !foreign.is_empty(),
                (_, 1) => !open.is_empty(),
                (1, _) => false,
                _ => open.iter().any(|fact| fact.kind.is_value()),
            };
            if in_doubt && most_runs < 2 {
                doubtful.push((members[0], Duration::ZERO));
            }
        }
        doubtful
    }

    /// Whether the value in `fact` is a constant of the scenario's, or of the harness's.
    fn is_literal(&self, fact: &Fact) -> bool {
        let value = fact.text.trim_matches('"');
        let constants: HashSet<&str> = [crate::terraform::SENSITIVE, crate::terraform::UNKNOWN].into();
        let written = |(_, text): (_, &str)| {
            text.contains(&format!("= {}", fact.text)) || text.contains(&format!("\"{value}\""))
        };
        fact.kind.is_value() && (constants.contains(value) || self.scenario.files.texts().any(written))
    }

    /// Everything about `cell` that goes into a report, with its outcome.
    pub fn result(&self, cell: &Cell) -> (CellResult, Outcome) {
        let outcome = self.outcome(&cell.axes).unwrap_or_else(|| Outcome::unavailable("it was not run"));
        let runs = self.runs(&cell.axes);
        let knowledge = self.knowledge();
        let history = knowledge.cells.get(&cell.axes);
        let seen = history
            .filter(|_| outcome.status != Status::Unavailable)
            .map_or(&[][..], |history| &history.seen);
        let severity =
            |seen: &&Seen| (seen.has_symptom, seen.raw.status, knowledge.noise.apply(&seen.raw.facts));
        let worst = seen.iter().rev().max_by_key(severity);
        let mut attempt = worst.map(|seen| seen.first.clone()).unwrap_or_default();
        attempt.findings.extend(worst.into_iter().flat_map(|seen| knowledge.noise.findings(&seen.raw.facts)));
        attempt.findings.extend(history.and_then(|history| history.unavailable.clone()));
        let alike = seen.iter().filter(|own| Some(severity(own)) == worst.as_ref().map(severity));
        let Attempt { steps, findings, digests, log, .. } = attempt;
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
            failing_runs: (outcome.status == Status::Flaky).then(|| alike.map(|seen| seen.count).sum()),
            findings,
            steps,
            runs,
            digests,
            log,
        };
        (result, outcome)
    }

    fn knowledge(&self) -> MutexGuard<'_, Knowledge> {
        self.knowledge.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
