//! Runs the capture with one set of versions after another, each once.

use std::sync::Arc;

use anyhow::{Result, bail};
use indexmap::IndexMap;

use super::Trial;
use super::problem::{self, Problem};
use crate::axis::{Axes, Selections};
use crate::event::Event;
use crate::matrix::Cell;
use crate::runner::{Care, Scheduler, Session};
use crate::scenario::{Scenario, ScenarioFile, Status};
use crate::symptom::Evidence;

/// What one set of versions showed.
pub(super) struct Seen {
    pub cell: Cell,
    pub evidence: Evidence,
    /// What it does wrong that the old versions do not.
    pub problems: Vec<Problem>,
}

impl Seen {
    pub fn has_run(&self) -> bool {
        self.evidence.outcome.status != Status::Unavailable
    }

    /// Whether it has `wanted`. That is not known if it did not run, or failed in another way.
    pub fn has(&self, wanted: &Problem) -> Option<bool> {
        if self.problems.iter().any(|problem| problem.is_like(wanted)) {
            return Some(true);
        }
        (self.has_run() && !self.problems.iter().any(Problem::is_failure)).then_some(false)
    }
}

pub(super) struct Trials<'a> {
    pub scheduler: Scheduler<'a>,
    pub file: ScenarioFile,
    /// The old version of everything that moves.
    pub old: Axes,
    same_state: bool,
    cells: IndexMap<Axes, Cell>,
}

impl<'a> Trials<'a> {
    /// Runs the `old` versions. `same_state` says that every cell starts from one given state.
    pub async fn start(
        session: &'a Session,
        scenario: &Scenario,
        old: &Axes,
        same_state: bool,
    ) -> Result<Self> {
        let file = ScenarioFile {
            name: "upgrade".parse().map_err(anyhow::Error::msg)?,
            path: "the folder".into(),
            scenario: Arc::new(scenario.clone()),
        };
        let mut trials = Self {
            scheduler: Scheduler::new(session, file.scenario.clone()),
            file,
            old: old.clone(),
            same_state,
            cells: IndexMap::new(),
        };
        trials.must_run(old).await?;
        Ok(trials)
    }

    /// Runs `versions`, unless that has been done. A problem is believed only after a second run.
    pub async fn run(&mut self, versions: &Axes) -> Result<Seen> {
        if !self.cells.contains_key(versions) {
            let session = self.scheduler.session;
            let mut scenario = Scenario::clone(&self.file.scenario);
            scenario.matrix.overlay(&Selections::released(versions));
            let file = Arc::new(self.file.with(scenario));
            let matrix = session
                .resolver
                .matrix_with(&file, &Selections::default())
                .await?;
            let (cell, _) = matrix.reported_cell()?;
            self.cells.insert(versions.clone(), cell.clone());
            session.events.emit(Event::CellsPlanned(1));
            self.scheduler
                .observe(&cell, self.scheduler.repeat())
                .await?;
            if !self.seen(&cell).problems.is_empty() && self.scheduler.may_rerun(&cell) {
                let both = [self.cells[0].clone(), cell.clone()];
                tokio::try_join!(
                    self.scheduler.observe(&both[0], 2),
                    self.scheduler.observe(&cell, 2)
                )?;
                self.scheduler
                    .rerun_unconfirmed(&both, Care::Sample)
                    .await?;
            }
            self.scheduler.announce(&cell);
        }
        Ok(self.seen(&self.cells[versions]))
    }

    /// As [`Self::run`], for versions without which there is no answer.
    pub async fn must_run(&mut self, versions: &Axes) -> Result<Seen> {
        let seen = self.run(versions).await?;
        if !seen.has_run() {
            bail!(
                "{} could not be run: {}",
                seen.cell.axes,
                seen.evidence.outcome.summary
            );
        }
        Ok(seen)
    }

    fn evidence(&self, cell: &Cell) -> Evidence {
        let evidence = self.scheduler.observations.evidence(&cell.axes);
        evidence.expect("a cell is listed only when it is run")
    }

    /// What the old versions showed.
    pub fn before(&self) -> Evidence {
        self.evidence(&self.cells[0])
    }

    fn seen(&self, cell: &Cell) -> Seen {
        let evidence = self.evidence(cell);
        let problems = problem::added(&evidence, &self.before(), self.same_state);
        Seen {
            cell: cell.clone(),
            evidence,
            problems,
        }
    }

    pub fn old_versions_fail(&self) -> bool {
        !problem::failures(&self.before()).is_empty()
    }

    /// Whether `seen` is known to add nothing. A failure may hide anything, even an old one.
    pub fn is_clean(&self, seen: &Seen) -> bool {
        if self.old_versions_fail() {
            return seen.has_run() && problem::is_spotless(&seen.evidence);
        }
        seen.has_run() && seen.problems.is_empty() && problem::failures(&seen.evidence).is_empty()
    }

    pub fn already_wrong(&self) -> Vec<String> {
        problem::describe_all(&self.before())
    }

    /// Every cell that was run.
    pub fn finish(self) -> Vec<Trial> {
        let trial = |cell: &Cell| {
            let seen = self.seen(cell);
            Trial {
                axes: cell.axes.clone(),
                status: seen.evidence.outcome.status,
                problems: seen.problems.len(),
            }
        };
        self.cells.values().map(trial).collect()
    }
}
