//! What a smaller scenario has to show to count as the same bug.
//!
//! Not its whole outcome: that lists the changes and outputs of all that is beside the point. A
//! failure is known by its errors. A run that succeeds is known by its symptom, by how it differs
//! from another cell, or by its rule.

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
use crate::outcome::{self, Fact, Kind, Outcome, Symptom};
use crate::runner::{Attempt, RunOverrides, Session, Study};
use crate::scenario::{Period, Scenario, Status, Watch};
use crate::text::{regex, shorten};

/// Runs that show whether a cell is steady, and from which a cost is believed.
const FEW: u32 = 3;
/// Runs from which the rate of a flaky failure is taken.
const MANY: u32 = 20;
/// The chance, at most, that a flaky failure is there and a candidate's runs all miss it.
const MISS: f64 = 0.05;

/// The part of one run that matters.
type View = (Status, BTreeSet<Fact>);

/// A cell, and what its runs have to show.
struct Wanted {
    cell: Cell,
    /// One view, or of a flaky cell each that was seen, with how often.
    views: BTreeMap<View, u32>,
}

pub struct Goal<'a> {
    study: Study<'a>,
    scenario: Arc<Scenario>,
    /// The reported cell, then the one that it is compared with, if any.
    wanted: Vec<Wanted>,
    /// The facts that matter beyond failures and symptoms.
    telling: BTreeSet<Fact>,
    costs: Vec<Fact>,
    keeps_rule: bool,
    /// So that a candidate that hangs does not take the whole of a step's time limit.
    patience: Option<Period>,
    pub runs: AtomicUsize,
}

/// A fact without what removing other things changes: lines, the numbers of steps, and side effects.
fn blurred(fact: &Fact) -> Fact {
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
        step: step.filter(|_| !is_failure),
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
    /// first that differs is kept; `insist` says that the person named it.
    pub async fn learn(
        session: &'a Session,
        cell: &Cell,
        others: Vec<Cell>,
        insist: bool,
    ) -> Result<Self> {
        // Whatever is watched, a failure is known by its errors. Any mistake would exit 1 as well.
        let watching = cell.edited(|own| {
            own.watch
                .iter_mut()
                .for_each(|watch| watch.push(Watch::Errors))
        });
        let study = Study::new(session, watching.file.scenario.clone());
        let (telling, wanted, costs) = Default::default();
        let mut goal = Self {
            study,
            scenario: cell.file.scenario.clone(),
            wanted,
            telling,
            costs,
            keeps_rule: false,
            patience: None,
            runs: 0.into(),
        };
        let own = goal.sample(cell).await?;
        let outcome = goal
            .study
            .outcome(&cell.axes)
            .filter(|outcome| outcome.status != Status::Unavailable);
        let Some(outcome) = outcome else {
            bail!(
                "cannot run {}: {}",
                cell.axes,
                goal.study.result(cell).1.summary
            )
        };
        if outcome
            .symptom
            .is_some_and(|symptom| symptom != Symptom::Present)
        {
            return Err(bad_input!(
                "{} does not show the symptom, so there is nothing to keep; it shows: {}",
                cell.axes,
                outcome.summary
            ));
        }
        let mut samples = vec![(cell.clone(), own)];
        for other in others
            .into_iter()
            .filter(|_| insist || outcome.status == Status::Ok)
        {
            let runs = goal.sample(&other).await?;
            let [own, theirs] = [cell, &other].map(|cell| goal.study.outcome(&cell.axes));
            goal.costs = self::costs(own.clone());
            let differs = if goal.compares_costs() && outcome.is_fine() {
                !goal.costs.is_empty()
            } else {
                own != theirs
            };
            let status = theirs
                .as_ref()
                .map_or(Status::Unavailable, |theirs| theirs.status);
            if differs && status != Status::Unavailable {
                // One that merely fails may do so for a reason of its own, so look on for one that works.
                samples.truncate(if status == Status::Ok { 1 } else { 2 });
                samples.extend((samples.len() == 1).then_some((other, runs)));
                if status == Status::Ok {
                    break;
                }
            } else if insist {
                let why = theirs
                    .filter(|_| status == Status::Unavailable)
                    .map_or("it shows the same".to_owned(), |theirs| theirs.summary);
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
        let patience =
            Period(Duration::from_secs(30) + Duration::from_millis(slowest.unwrap_or(0)) * 10);
        goal.patience = cell
            .scenario()
            .timeout
            .or((outcome.status != Status::Timeout).then_some(patience));
        for (cell, runs) in samples {
            let views = runs
                .iter()
                .map(|run| goal.view(run))
                .counts()
                .into_iter()
                .map(|(view, times)| (view, times as u32))
                .collect();
            goal.wanted.push(Wanted { cell, views });
        }
        Ok(goal)
    }

    /// Runs `cell` twice, which shows the values that vary, and many times if it is flaky.
    async fn sample(&self, cell: &Cell) -> Result<Vec<Attempt>> {
        let mut runs = Vec::new();
        let mut wanted = self
            .study
            .repeat()
            .max(if self.compares_costs() { FEW } else { 2 });
        while runs.len() < wanted as usize {
            let more = (0..(wanted as usize - runs.len()).min(self.study.session().jobs()))
                .map(|_| self.attempt(cell));
            for run in try_join_all(more).await? {
                self.study.record(&cell.axes, run.clone());
                runs.push(run);
            }
            match self.study.outcome(&cell.axes).map(|outcome| outcome.status) {
                Some(Status::Flaky) => wanted = MANY.max(runs.len() as u32),
                Some(Status::Unavailable) => break,
                _ => {}
            }
        }
        self.study.settle(std::slice::from_ref(cell)).await?;
        Ok(runs)
    }

    /// Decides which facts tell the bug, where no failure does.
    fn focus(&mut self, outcome: &Outcome, samples: &[(Cell, Vec<Attempt>)]) -> Result<()> {
        let (cell, own) = &samples[0];
        let (rules, profile) = (&cell.scenario().expect, self.study.session().profile);
        let broken =
            |steps| !outcome::judge(rules, &cell.axes, profile, outcome.status, steps).is_empty();
        self.keeps_rule = outcome.status != Status::Flaky && !broken(&own[0].steps) && broken(&[]);
        let all = samples
            .iter()
            .flat_map(|(_, runs)| runs)
            .map(|run| self.study.outcome_of(run))
            .collect_vec();
        if !self.costs.is_empty()
            || outcome.symptom.is_some()
            || all.iter().any(|run| run.status != Status::Ok)
        {
            return Ok(());
        }
        let facts = |run: &Outcome| {
            run.facts
                .iter()
                .filter(|fact| fact.kind != Kind::Cost)
                .map(blurred)
                .unique()
                .collect_vec()
        };
        let counts = all.iter().flat_map(facts).counts();
        self.telling = counts
            .iter()
            .filter(|(_, times)| **times < all.len())
            .map(|(fact, _)| fact.clone())
            .collect();
        if self.compares_costs() && self.telling.is_empty() {
            return Err(bad_input!(
                "{} costs no more than the cells that it was compared with; name a cheaper one with --against AXIS=VALUE",
                cell.axes
            ));
        }
        if self.telling.is_empty() && !self.keeps_rule {
            self.telling = counts.into_keys().collect();
            if self.telling.is_empty() {
                return Err(bad_input!(
                    "{} succeeds and shows nothing; say what the bug is with --match or --against",
                    cell.axes
                ));
            }
            self.study.session().events.note("The cell succeeds, so every change and output is kept. --match or --against says which is the bug.");
        }
        Ok(())
    }

    fn compares_costs(&self) -> bool {
        self.scenario.watches(Watch::Time) || self.scenario.watches(Watch::Memory)
    }

    async fn attempt(&self, cell: &Cell) -> Result<Attempt> {
        self.runs.fetch_add(1, Ordering::Relaxed);
        self.study
            .session()
            .attempt(cell, &RunOverrides::default())
            .await
    }

    fn view(&self, run: &Attempt) -> View {
        let outcome = self.study.outcome_of(run);
        let always = |fact: &Fact| {
            matches!(
                fact.kind,
                Kind::Symptom | Kind::Limit | Kind::Crash | Kind::Exit | Kind::Error
            )
        };
        let mut facts: BTreeSet<_> = outcome
            .facts
            .iter()
            .map(blurred)
            .filter(|fact| always(fact) || self.telling.contains(fact))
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
                    .map(|fact| blurred(&fact)),
            );
        }
        (outcome.status, facts)
    }

    /// Whether `scenario` still shows the bug.
    pub async fn holds(&self, scenario: &Scenario) -> Result<bool> {
        let study = Study::new(self.study.session(), Arc::new(scenario.clone()));
        let mut cells = Vec::new();
        for Wanted { cell, views } in &self.wanted {
            let mut cell = cell.edited(|own| {
                *own = Scenario {
                    timeout: self.patience,
                    ..scenario.clone()
                }
            });
            cell.axes = used_axes(scenario, &cell.axes);
            // A flaky cell has to stay flaky: one that always fails is likely to do so for another reason.
            let mut missing: BTreeSet<_> =
                views.keys().take(1).chain(views.keys().last()).collect();
            for _ in 0..tries(views) {
                let run = self.attempt(&cell).await?;
                let view = self.view(&run);
                let profile = self.study.session().profile;
                let judged = || {
                    outcome::judge(
                        &scenario.expect,
                        &self.wanted[0].cell.axes,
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
                study.record(&cell.axes, run);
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
        for round in (1..=FEW).filter(|_| !self.costs.is_empty()) {
            for cell in cells.iter().filter(|_| round > 1) {
                study.record(&cell.axes, self.attempt(cell).await?);
            }
            if costs(study.outcome(&cells[0].axes)) != self.costs {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.wanted.iter().map(|wanted| &wanted.cell)
    }

    /// How often a flaky cell has to run to show both its faces, if it is flaky.
    pub fn repeat(&self) -> Option<u32> {
        Some(tries(&self.wanted[0].views)).filter(|tries| *tries > 1)
    }

    /// Every fact that has to stay, as text.
    pub fn clues(&self) -> String {
        self.wanted
            .iter()
            .flat_map(|wanted| wanted.views.keys())
            .flat_map(|(_, facts)| facts)
            .join("\n")
    }

    /// What is kept, in words.
    pub fn describe(&self) -> String {
        let views = &self.wanted[0].views;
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
            .wanted
            .get(1)
            .map(|other| format!(", unlike {}", other.cell.axes))
            .unwrap_or_default();
        format!(
            "{status}{rate} at {}{other}: {}",
            self.wanted[0].cell.axes,
            shorten(&told, 300)
        )
    }
}

/// The runs in which even the rarest of `views` is all but sure to be seen.
fn tries(views: &BTreeMap<View, u32>) -> u32 {
    let rate = f64::from(views.values().copied().min().unwrap_or(1))
        / f64::from(views.values().sum::<u32>());
    if views.len() == 1 {
        1
    } else {
        (MISS.ln() / (1.0 - rate).ln()).ceil() as u32 + 1
    }
}
