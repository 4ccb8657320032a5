//! Learns a [`Goal`] from plain runs of the original scenario.

use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::try_join_all;
use itertools::Itertools;

use super::{COST_RUNS, Goal, Target, costs, generalised};
use crate::error::bad_input;
use crate::matrix::Cell;
use crate::outcome::{self, Fact, Kind, Outcome, Presence};
use crate::reduce::trace::Trace;
use crate::runner::{Attempt, Care, Scheduler, Session};
use crate::scenario::{Period, Status, Watch};
use crate::symptom::{Reported, Symptom};

/// The number of runs from which the rate of a flaky failure is estimated.
const FLAKY_RUNS: u32 = 20;
/// How many neighbours of a failing cell are tried in search of one that fails differently or not at all.
const MAX_NEIGHBOURS: usize = 2;

impl<'a> Goal<'a> {
    /// Runs `cell` to learn what it shows. `others` are cells to compare it with, of which the
    /// first that differs is kept; `named_by_user` makes it an error if none does. With the goal
    /// comes the trace of the original.
    pub async fn learn(
        session: &'a Session,
        cell: &Cell,
        mut others: Vec<Cell>,
        named_by_user: bool,
    ) -> Result<(Self, Trace)> {
        // Always watch errors: an exit code alone would match any broken candidate.
        let watching = cell.edited(|scenario| {
            if let Some(watch) = &mut scenario.watch {
                watch.push(Watch::Errors);
            }
        });
        let scheduler = Scheduler::new(session, watching.file.scenario.clone());

        let mut goal = Self {
            scheduler,
            scenario: cell.file.scenario.clone(),
            targets: Vec::new(),
            relevant_facts: Default::default(),
            costs: Vec::new(),
            keeps_rule: false,
            candidate_timeout: None,
            neighbours: Vec::new(),
            contrast: Default::default(),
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
            goal.neighbours = others.drain(..).take(MAX_NEIGHBOURS).collect();
        }
        for other in others {
            let runs = goal.sample(&other).await?;
            let [ours, theirs] =
                [cell, &other].map(|cell| goal.scheduler.observations.outcome(&cell.axes));
            goal.costs = costs(ours.clone());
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
        let mut trace = Trace::default();
        for (cell, runs) in samples {
            for run in &runs {
                trace.add(run, |found| goal.is_about(found));
            }
            let views = runs
                .iter()
                .map(|run| goal.view(run))
                .counts()
                .into_iter()
                .map(|(view, times)| (view, times as u32))
                .collect();
            goal.targets.push(Target { cell, views });
        }
        Ok((goal, trace))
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
                .map(|_| self.attempt(cell, false));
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
}
