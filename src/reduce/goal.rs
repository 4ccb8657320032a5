//! What a smaller scenario has to show to count as the same bug.
//!
//! The whole outcome would be too strict, since it lists the changes and outputs of unrelated
//! resources too. A failure is identified by its errors. A run that succeeds is identified by its
//! symptom, by how it differs from another cell, or by its `expect` rule.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::try_join_all;
use itertools::Itertools;

use super::prune_matrix::used_axes;
use crate::error::bad_input;
use crate::matrix::Cell;
use crate::outcome::{self, Fact, Kind, Outcome, Presence};
use crate::runner::{Attempt, Care, RunOverrides, Scheduler, Session};
use crate::scenario::{Period, Scenario, Status, Watch};
use crate::symptom::{Reported, Symptom};
use crate::text::{regex, shorten};

/// The number of runs over which time and memory are compared.
const COST_RUNS: u32 = 3;
/// The number of runs from which the rate of a flaky failure is estimated.
const FLAKY_RUNS: u32 = 20;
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
    pub runs: AtomicUsize,
}

/// `fact` without the parts that change when other things are removed: line numbers, step
/// numbers, and the attributes that change only because of a replacement.
fn generalised(fact: &Fact) -> Fact {
    let text = regex!(
        r"(:|line )[0-9]+(?:,[0-9]+(?:-[0-9]+(?:,[0-9]+)?)?)|(line )[0-9]+|(forces replacement); .*"
    )
    .replace_all(&fact.text, "$1$2$3");
    let step = fact
        .step
        .as_ref()
        .and_then(|step| regex!(r"-[0-9]+$").replace(step.as_str(), "").parse().ok());
    let is_failure = matches!(fact.kind, Kind::Error | Kind::Crash | Kind::Exit);
    Fact {
        step: if is_failure { None } else { step },
        text: text.into_owned(),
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
    /// Runs `cell` to learn what it shows. `others` are cells to compare it with, of which the
    /// first that differs is kept; `named_by_user` makes it an error if none does.
    pub async fn learn(
        session: &'a Session,
        cell: &Cell,
        mut others: Vec<Cell>,
        named_by_user: bool,
    ) -> Result<Self> {
        // Always watch errors: an exit code alone would match any broken candidate.
        let watching = cell.edited(|scenario| {
            if let Some(watch) = &mut scenario.watch {
                watch.push(Watch::Errors);
            }
        });
        let scheduler = Scheduler::new(session, watching.file.scenario.clone());
        let (relevant_facts, targets, costs) = Default::default();
        let mut goal = Self {
            scheduler,
            scenario: cell.file.scenario.clone(),
            targets,
            relevant_facts,
            costs,
            keeps_rule: false,
            candidate_timeout: None,
            runs: 0.into(),
        };
        let reported_runs = goal.sample(cell).await?;
        let outcome = goal
            .scheduler
            .observations
            .outcome(&cell.axes)
            .filter(|outcome| outcome.status != Status::Unavailable);
        let Some(outcome) = outcome else {
            bail!(
                "cannot run {}: {}",
                cell.axes,
                goal.scheduler.observations.result(cell).1.summary
            )
        };
        if outcome
            .symptom
            .is_some_and(|symptom| symptom != Presence::Present)
        {
            return Err(bad_input!(
                "{} does not show the symptom, so there is nothing to keep; it shows: {}",
                cell.axes,
                outcome.summary
            ));
        }
        let mut samples = vec![(cell.clone(), reported_runs)];
        if !named_by_user && outcome.status != Status::Ok {
            others.clear();
        }
        for other in others {
            let runs = goal.sample(&other).await?;
            let [ours, theirs] =
                [cell, &other].map(|cell| goal.scheduler.observations.outcome(&cell.axes));
            goal.costs = self::costs(ours.clone());
            let differs = if goal.compares_costs() && outcome.is_fine() {
                !goal.costs.is_empty()
            } else {
                ours != theirs
            };
            let status = theirs
                .as_ref()
                .map_or(Status::Unavailable, |theirs| theirs.status);
            if differs && status != Status::Unavailable {
                // A cell that fails may do so for an unrelated reason, so prefer one that works.
                if status == Status::Ok {
                    samples.truncate(1);
                    samples.push((other, runs));
                    break;
                }
                if samples.len() == 1 {
                    samples.push((other, runs));
                }
            } else if named_by_user {
                let why = match theirs {
                    Some(theirs) if status == Status::Unavailable => theirs.summary,
                    _ => "it shows the same".to_owned(),
                };
                return Err(bad_input!("cannot compare with {}: {why}", other.axes));
            }
        }
        goal.focus(&outcome, &samples)?;
        let slowest = samples
            .iter()
            .flat_map(|(_, runs)| runs)
            .flat_map(|run| &run.steps)
            .map(|step| step.usage.millis + step.usage.harness_millis)
            .max();
        let candidate_timeout =
            Period(Duration::from_secs(30) + Duration::from_millis(slowest.unwrap_or(0)) * 10);
        goal.candidate_timeout = cell.scenario().timeout;
        if goal.candidate_timeout.is_none() && outcome.status != Status::Timeout {
            goal.candidate_timeout = Some(candidate_timeout);
        }
        for (cell, runs) in samples {
            let views = runs
                .iter()
                .map(|run| goal.view(run))
                .counts()
                .into_iter()
                .map(|(view, times)| (view, times as u32))
                .collect();
            goal.targets.push(Target { cell, views });
        }
        Ok(goal)
    }

    /// Runs `cell` twice, which shows the values that vary, and many times if it is flaky.
    async fn sample(&self, cell: &Cell) -> Result<Vec<Attempt>> {
        let mut runs = Vec::new();
        let mut wanted =
            self.scheduler
                .repeat()
                .max(if self.compares_costs() { COST_RUNS } else { 2 });
        while runs.len() < wanted as usize {
            let more = (0..(wanted as usize - runs.len()).min(self.scheduler.session.jobs()))
                .map(|_| self.attempt(cell));
            for run in try_join_all(more).await? {
                self.scheduler.observations.record(&cell.axes, run.clone());
                runs.push(run);
            }
            match self
                .scheduler
                .observations
                .outcome(&cell.axes)
                .map(|outcome| outcome.status)
            {
                Some(Status::Flaky) => wanted = FLAKY_RUNS.max(runs.len() as u32),
                Some(Status::Unavailable) => break,
                _ => {}
            }
        }
        self.scheduler
            .rerun_unconfirmed(std::slice::from_ref(cell), Care::Sample)
            .await?;
        Ok(runs)
    }

    /// Decides which facts identify the bug, beyond the errors and exit codes that always do.
    fn focus(&mut self, outcome: &Outcome, samples: &[(Cell, Vec<Attempt>)]) -> Result<()> {
        let (cell, reported_runs) = &samples[0];
        let (rules, profile) = (&cell.scenario().expect, self.scheduler.session.profile);
        let broken =
            |steps| !outcome::judge(rules, &cell.axes, profile, outcome.status, steps).is_empty();
        self.keeps_rule =
            outcome.status != Status::Flaky && !broken(&reported_runs[0].steps) && broken(&[]);
        let all = samples
            .iter()
            .flat_map(|(_, runs)| runs)
            .map(|run| self.scheduler.observations.outcome_of(run))
            .collect_vec();
        if !self.costs.is_empty() || outcome.symptom.is_some() {
            return Ok(());
        }
        let observations = &self.scheduler.observations;
        let evidence = samples
            .iter()
            .filter_map(|(cell, _)| observations.evidence(&cell.axes))
            .collect_vec();
        let reported = Reported {
            axes: &cell.axes,
            is_explicit: false,
        };
        let of_symptom = Symptom::of(cell.scenario(), profile, Some(reported), &evidence).facts();
        // An exit code says nothing of why a step failed, so all that led up to it has to stay.
        if outcome.status != Status::Ok
            && of_symptom.iter().all(|fact| fact.kind == Kind::Exit)
            && !outcome.has(Kind::Error)
        {
            let steady = outcome.facts.iter().filter(|fact| !fact.sometimes);
            self.relevant_facts = steady.map(generalised).collect();
            return Ok(());
        }
        self.relevant_facts = of_symptom
            .iter()
            .map(|fact| {
                generalised(&Fact {
                    sometimes: false,
                    ..fact.clone()
                })
            })
            .collect();
        // Where two cells differ, a warning or a change that both have is not what the bug is.
        let sets_cells_apart = evidence[1..].iter().all(|other| {
            !of_symptom
                .iter()
                .all(|fact| other.outcome.facts.contains(fact))
        });
        if all.iter().any(|run| run.status != Status::Ok)
            || (!of_symptom.is_empty() && sets_cells_apart && !self.compares_costs())
        {
            return Ok(());
        }
        let facts = |run: &Outcome| {
            run.facts
                .iter()
                .filter(|fact| fact.kind != Kind::Cost)
                .map(generalised)
                .unique()
                .collect_vec()
        };
        let counts = all.iter().flat_map(facts).counts();
        self.relevant_facts = counts
            .iter()
            .filter(|(_, times)| **times < all.len())
            .map(|(fact, _)| fact.clone())
            .collect();
        if self.compares_costs() && self.relevant_facts.is_empty() {
            return Err(bad_input!(
                "{} costs no more than the cells that it was compared with; name a cheaper one with --against AXIS=VALUE",
                cell.axes
            ));
        }
        if self.relevant_facts.is_empty() && !self.keeps_rule {
            self.relevant_facts = counts.into_keys().collect();
            if self.relevant_facts.is_empty() {
                return Err(bad_input!(
                    "{} succeeds and shows nothing; say what the bug is with --match or --against",
                    cell.axes
                ));
            }
            self.scheduler.session.events.note("The cell succeeds, so every change and output is kept. --match or --against says which is the bug.");
        }
        Ok(())
    }

    fn compares_costs(&self) -> bool {
        self.scenario.watches(Watch::Time) || self.scenario.watches(Watch::Memory)
    }

    async fn attempt(&self, cell: &Cell) -> Result<Attempt> {
        self.runs.fetch_add(1, Ordering::Relaxed);
        self.scheduler
            .session
            .runner
            .attempt(cell, &RunOverrides::default())
            .await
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

    /// Whether `scenario` still shows the bug.
    pub async fn holds(&self, scenario: &Scenario) -> Result<bool> {
        let scheduler = Scheduler::new(self.scheduler.session, Arc::new(scenario.clone()));
        let mut cells = Vec::new();
        for Target { cell, views } in &self.targets {
            let mut cell = cell.edited(|edited| {
                *edited = Scenario {
                    timeout: self.candidate_timeout,
                    ..scenario.clone()
                }
            });
            cell.axes = used_axes(scenario, &cell.axes);
            // A flaky cell has to stay flaky: one that always fails is likely to do so for another reason.
            let mut missing: BTreeSet<_> =
                views.keys().take(1).chain(views.keys().last()).collect();
            for _ in 0..runs_needed(views) {
                let run = self.attempt(&cell).await?;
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
                    return Ok(false);
                }
                scheduler.observations.record(&cell.axes, run);
                missing.remove(&view);
                if missing.is_empty() {
                    break;
                }
            }
            if !missing.is_empty() {
                return Ok(false);
            }
            cells.push(cell);
        }
        // A cost is a multiple of the cheaper cell's, so each candidate is measured against its own.
        if self.costs.is_empty() {
            return Ok(true);
        }
        for round in 1..=COST_RUNS {
            // The runs above serve as the first round.
            if round > 1 {
                for cell in &cells {
                    scheduler
                        .observations
                        .record(&cell.axes, self.attempt(cell).await?);
                }
            }
            if costs(scheduler.observations.outcome(&cells[0].axes)) != self.costs {
                return Ok(false);
            }
        }
        Ok(true)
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
