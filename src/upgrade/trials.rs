//! Runs the capture with one set of versions after another, each once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use indexmap::IndexMap;
use itertools::Itertools;

use super::Trial;
use super::problem::{self, Problem};
use crate::axis::{Axes, Axis, Selections};
use crate::event::Event;
use crate::matrix::Cell;
use crate::message::FindingKind;
use crate::network::SharedReads;
use crate::runner::{Care, RunOverrides, Scheduler, Session};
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
    /// What real hosts have replied so far. Every version then plans against the same objects.
    pub reads: SharedReads,
    /// The scenario with copies of its remote modules, for each set of their versions.
    vendored: HashMap<Axes, Arc<Scenario>>,
    /// The versions that have been run only with shortcuts.
    unconfirmed: HashSet<Axes>,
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
            reads: SharedReads::default(),
            vendored: HashMap::new(),
            unconfirmed: HashSet::new(),
        };
        trials.must_run(old).await?;
        Ok(trials)
    }

    /// Runs `versions`, unless that has been done. A problem is believed only after a second run.
    pub async fn run(&mut self, versions: &Axes) -> Result<Seen> {
        if !self.cells.contains_key(versions) {
            let cell = self.cell_at(versions).await?;
            self.cells.insert(versions.clone(), cell.clone());
            self.scheduler.session.events.emit(Event::CellsPlanned(1));
            if self.scheduler.takes_shortcuts() {
                self.unconfirmed.insert(versions.clone());
            }
            let overrides = RunOverrides {
                shared_reads: Some(self.reads.clone()),
                ..RunOverrides::default()
            };
            let (observations, repeat) = (&self.scheduler.observations, self.scheduler.repeat());
            while observations.wants_run(&cell.axes, repeat) {
                self.scheduler.run(&cell, &overrides).await?;
            }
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

    /// Has later runs take shortcuts, if any apply. [`Self::confirm`] has to follow.
    pub async fn begin_shortcuts(&self) {
        if self.scheduler.repeat() == 1 {
            self.scheduler.begin_shortcuts(&self.cells[0]).await;
        }
    }

    /// Ends the shortcuts, and returns whether each of `decisive` shows the same in a plain cell.
    /// If not, every run is forgotten, and the old versions are run again.
    pub async fn confirm(&mut self, decisive: &[Axes]) -> Result<bool> {
        let decisive = decisive
            .iter()
            .filter(|versions| self.unconfirmed.contains(versions));
        let cells = decisive.map(|versions| &self.cells[versions]).collect_vec();
        let all_agree = self.scheduler.end_shortcuts(&cells).await?;
        self.unconfirmed.clear();
        if !all_agree {
            self.cells.clear();
            self.must_run(&self.old.clone()).await?;
        }
        Ok(all_agree)
    }

    async fn cell_at(&mut self, versions: &Axes) -> Result<Cell> {
        let modules: Axes = versions
            .iter()
            .filter(|(axis, _)| matches!(axis, Axis::Module(..)))
            .map(|(axis, value)| (axis.clone(), value.clone()))
            .collect();
        let mut scenario =
            Scenario::clone(self.vendored.get(&modules).unwrap_or(&self.file.scenario));
        scenario.matrix.overlay(&Selections::released(versions));
        let file = Arc::new(self.file.with(scenario));
        let resolver = &self.scheduler.session.resolver;
        let matrix = resolver.matrix_with(&file, &Selections::default()).await?;
        self.vendored.insert(modules, matrix.file.scenario.clone());
        Ok(matrix.reported_cell()?.0)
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

    /// The labels of the emulators that any cell called.
    pub fn emulator_labels(&self) -> Vec<String> {
        let observations = &self.scheduler.observations;
        let findings = self
            .cells
            .values()
            .flat_map(|cell| observations.result(cell).0.findings);
        let labels = findings.filter(|finding| finding.kind == FindingKind::Emulated);
        labels.map(|label| label.to_string()).unique().collect()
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
