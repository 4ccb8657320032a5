//! What a smaller scenario has to show to count as the same bug.
//!
//! The whole outcome would be too strict, since it lists the changes and outputs of unrelated
//! resources too. A failure is identified by its errors. A run that succeeds is identified by its
//! symptom, by how it differs from another cell, or by its `expect` rule.

mod learn;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use itertools::Itertools;
use tokio::sync::OnceCell;

use super::prune_matrix::used_axes;
use super::trace::Trace;
use super::values::Replaceable;
use crate::matrix::Cell;
use crate::outcome::{self, Fact, Kind, Outcome};
use crate::runner::{Attempt, RunOverrides, Scheduler};
use crate::scenario::{Period, Scenario, Status, Watch};
use crate::terraform::{Diagnostic, Severity};
use crate::text::{collapse, regex, shorten};

/// The number of runs over which time and memory are compared.
const COST_RUNS: u32 = 3;
/// The accepted probability that a candidate has a flaky failure and all its runs miss it.
const MISS_PROBABILITY: f64 = 0.05;

/// The part of one run that matters.
type View = (Status, BTreeSet<Fact>);

/// A cell, and what its runs have to show.
struct Target {
    cell: Cell,
    /// Each view that was seen, and how often. Only a flaky cell has more than one.
    views: BTreeMap<View, u32>,
}

/// The test that a candidate scenario has to pass, learned from runs of the original.
pub struct Goal<'a> {
    scheduler: Scheduler<'a>,
    scenario: Arc<Scenario>,
    /// The reported cell, then the one that it is compared with, if any.
    targets: Vec<Target>,
    /// The facts that matter beyond failures and symptoms.
    relevant_facts: BTreeSet<Fact>,
    /// The time and memory facts that have to stay.
    costs: Vec<Fact>,
    /// Whether the reported cell has to keep meeting its `expect` rule.
    keeps_rule: bool,
    /// A shorter step timeout for candidates, so that one that hangs wastes little time.
    candidate_timeout: Option<Period>,
    /// Cells beside a failing one, which are not among the targets.
    neighbours: Vec<Cell>,
    /// The first of them in which the original does not fail in the same way.
    contrast: OnceCell<Option<Cell>>,
    pub runs: AtomicUsize,
}

/// `fact` without the parts that change when other things are removed: files and line numbers, step
/// numbers, the module and the instance in an address, and the attributes that change only because
/// of a replacement.
fn generalised(fact: &Fact) -> Fact {
    let text = regex!(
        r"(:|line )[0-9]+(?:,[0-9]+(?:-[0-9]+(?:,[0-9]+)?)?)|(line )[0-9]+|(forces replacement); .*|[\w./-]+(\.tf)\b"
    )
    .replace_all(&fact.text, "$1$2$3$4");
    let place_in_address =
        regex!(r#"(?:module\.[\w-]+(?:\[[^\]]*\])?\.)+|(_\w+\.[\w-]+)\[(?:[0-9]+|"[^"]*")\]"#);
    let without_place = |text: &str| place_in_address.replace_all(text, "$1").into_owned();
    let step = fact
        .step
        .as_ref()
        .and_then(|step| regex!(r"-[0-9]+$").replace(step.as_str(), "").parse().ok());
    let is_failure = matches!(fact.kind, Kind::Error | Kind::Crash | Kind::Exit);
    Fact {
        step: if is_failure { None } else { step },
        subject: without_place(&fact.subject),
        text: if fact.kind.is_value() {
            text.into_owned()
        } else {
            without_place(&text)
        },
        ..fact.clone()
    }
}

fn costs(outcome: Option<Outcome>) -> Vec<Fact> {
    outcome
        .into_iter()
        .flat_map(|outcome| outcome.facts)
        .filter(|fact| fact.kind == Kind::Cost)
        .collect()
}

impl<'a> Goal<'a> {
    fn compares_costs(&self) -> bool {
        self.scenario.watches(Watch::Time) || self.scenario.watches(Watch::Memory)
    }

    pub async fn attempt(&self, cell: &Cell, shortcuts: bool) -> Result<Attempt> {
        self.runs.fetch_add(1, Ordering::Relaxed);
        let overrides = RunOverrides::with_shortcuts(shortcuts);
        self.scheduler
            .session
            .runner
            .attempt(cell, &overrides)
            .await
    }

    /// Whether `diagnostic` is part of the bug.
    fn is_about(&self, diagnostic: &Diagnostic) -> bool {
        if let Some(pattern) = &self.scenario.symptom {
            return pattern.is_match(&collapse(&diagnostic.to_string()));
        }
        let mut facts = self.relevant_facts.iter();
        diagnostic.severity == Severity::Error
            || facts.any(|fact| fact.text.starts_with(&diagnostic.summary))
    }

    /// `scenario` at the coordinates of `cell`.
    fn candidate(&self, cell: &Cell, scenario: &Scenario) -> Cell {
        let mut cell = cell.edited(|edited| {
            *edited = Scenario {
                timeout: self.candidate_timeout,
                ..scenario.clone()
            }
        });
        cell.axes = used_axes(scenario, &cell.axes);
        cell
    }

    /// `scenario` at the reported cell.
    pub fn reported(&self, scenario: &Scenario) -> Cell {
        self.candidate(&self.targets[0].cell, scenario)
    }

    /// Which expressions can be replaced by their values. The bug may be that a value is wrong, and
    /// a literal would then show the same without any bug.
    pub fn replaceable(&self) -> Replaceable {
        let views = self.targets[0].views.keys();
        let facts = views.clone().flat_map(|(_, facts)| facts).collect_vec();
        let has = |kinds: &[Kind]| facts.iter().any(|fact| kinds.contains(&fact.kind));
        let fails = views.clone().all(|(status, _)| *status != Status::Ok);
        if self.repeat().is_some() || self.compares_costs() {
            Replaceable::Nothing
        } else if self.targets.len() > 1
            || (fails && has(&[Kind::Error, Kind::Crash, Kind::Symptom]))
        {
            Replaceable::Everything
        } else if has(&[Kind::Change, Kind::Warning])
            && !facts.iter().any(|fact| fact.kind.is_value())
        {
            Replaceable::Constants
        } else {
            Replaceable::Nothing
        }
    }

    /// Whether `scenario` now fails alike in a neighbouring cell that did not have the failure. It
    /// would then be a plain mistake, and no longer a regression.
    pub async fn spreads(&self, scenario: &Scenario, shortcuts: bool) -> Result<bool> {
        // Versions word the detail of one error differently, so only summaries are compared.
        let summaries = |(status, facts): &View| {
            let first_lines = facts.iter().filter_map(|fact| fact.text.lines().next());
            (
                *status,
                first_lines.map(str::to_owned).collect::<BTreeSet<_>>(),
            )
        };
        let is_alike = |run: &Attempt| {
            let shown = summaries(&self.view(run));
            self.targets[0]
                .views
                .keys()
                .any(|view| summaries(view) == shown)
        };
        let find_contrast = async || {
            for neighbour in &self.neighbours {
                let run = self.attempt(neighbour, shortcuts).await?;
                if run.status() != Status::Unavailable && !is_alike(&run) {
                    return Ok(Some(neighbour.clone()));
                }
            }
            anyhow::Ok(None)
        };
        let Some(contrast) = self.contrast.get_or_try_init(find_contrast).await? else {
            return Ok(false);
        };
        let cell = self.candidate(contrast, scenario);
        Ok(is_alike(&self.attempt(&cell, shortcuts).await?))
    }

    fn view(&self, run: &Attempt) -> View {
        let outcome = self.scheduler.observations.outcome_of(run);
        let always = |fact: &Fact| {
            matches!(
                fact.kind,
                Kind::Symptom | Kind::Limit | Kind::Crash | Kind::Exit | Kind::Error
            )
        };
        let mut facts: BTreeSet<_> = outcome
            .facts
            .iter()
            .map(generalised)
            .filter(|fact| always(fact) || self.relevant_facts.contains(fact))
            .collect();
        // Removing an attribute can force a replacement too, so a change has to stay the same change.
        let scenario = &*self.scenario;
        if let Some(pattern) = &scenario.symptom {
            let changes = outcome::facts(&run.steps, scenario, |_| true)
                .into_iter()
                .filter(|fact| fact.kind == Kind::Change);
            facts.extend(
                changes
                    .filter(|fact| pattern.is_match(&fact.to_string()))
                    .map(|fact| generalised(&fact)),
            );
        }
        (outcome.status, facts)
    }

    /// The trace of `scenario`, if it still shows the bug.
    pub async fn check(&self, scenario: &Scenario, shortcuts: bool) -> Result<Option<Trace>> {
        let mut trace = Trace::default();
        let scheduler = Scheduler::new(self.scheduler.session, Arc::new(scenario.clone()));
        let mut cells = Vec::new();
        for Target { cell, views } in &self.targets {
            let cell = self.candidate(cell, scenario);
            // A flaky cell has to stay flaky: one that always fails is likely to do so for another reason.
            let mut missing: BTreeSet<_> =
                views.keys().take(1).chain(views.keys().last()).collect();
            for _ in 0..runs_needed(views) {
                let run = self.attempt(&cell, shortcuts).await?;
                let view = self.view(&run);
                let profile = self.scheduler.session.profile;
                let judged = || {
                    outcome::judge(
                        &scenario.expect,
                        &self.targets[0].cell.axes,
                        profile,
                        run.status(),
                        &run.steps,
                    )
                };
                if !views.contains_key(&view)
                    || (self.keeps_rule && cells.is_empty() && !judged().is_empty())
                {
                    return Ok(None);
                }
                trace.add(&run, |found| self.is_about(found));
                scheduler.observations.record(&cell.axes, run);
                missing.remove(&view);
                if missing.is_empty() {
                    break;
                }
            }
            if !missing.is_empty() {
                return Ok(None);
            }
            cells.push(cell);
        }
        // A cost is a multiple of the cheaper cell's, so each candidate is measured against its own.
        if self.costs.is_empty() {
            return Ok(Some(trace));
        }
        for round in 1..=COST_RUNS {
            // The runs above serve as the first round.
            if round > 1 {
                for cell in &cells {
                    scheduler
                        .observations
                        .record(&cell.axes, self.attempt(cell, shortcuts).await?);
                }
            }
            if costs(scheduler.observations.outcome(&cells[0].axes)) != self.costs {
                return Ok(None);
            }
        }
        Ok(Some(trace))
    }

    pub fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.targets.iter().map(|target| &target.cell)
    }

    /// If the cell is flaky, how many runs it takes to see each of its results.
    pub fn repeat(&self) -> Option<u32> {
        Some(runs_needed(&self.targets[0].views)).filter(|runs_needed| *runs_needed > 1)
    }

    /// Every fact that has to stay, as text.
    pub fn clues(&self) -> String {
        self.targets
            .iter()
            .flat_map(|target| target.views.keys())
            .flat_map(|(_, facts)| facts)
            .join("\n")
    }

    /// What is kept, in words.
    pub fn describe(&self) -> String {
        let views = &self.targets[0].views;
        let Some(((status, facts), times)) = views.last_key_value() else {
            return String::new();
        };
        let told = facts
            .iter()
            .filter(|fact| fact.kind != Kind::Exit || facts.len() == 1)
            .chain(&self.costs)
            .map(Fact::headline);
        let told = told
            .chain(self.keeps_rule.then(|| "its rule holds".to_owned()))
            .join("; ");
        let rate = self
            .repeat()
            .map(|_| format!(" (in {times} of {} runs)", views.values().sum::<u32>()))
            .unwrap_or_default();
        let other = self
            .targets
            .get(1)
            .map(|other| format!(", unlike {}", other.cell.axes))
            .unwrap_or_default();
        format!(
            "{status}{rate} at {}{other}: {}",
            self.targets[0].cell.axes,
            shorten(&told, 300)
        )
    }
}

/// The number of runs in which the rarest of `views` is missed with a probability under [`MISS_PROBABILITY`].
fn runs_needed(views: &BTreeMap<View, u32>) -> u32 {
    let rate = f64::from(views.values().copied().min().unwrap_or(1))
        / f64::from(views.values().sum::<u32>());
    if views.len() == 1 {
        1
    } else {
        (MISS_PROBABILITY.ln() / (1.0 - rate).ln()).ceil() as u32 + 1
    }
}
