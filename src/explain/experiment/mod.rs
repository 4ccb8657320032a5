//! Experiments: run one side of a boundary with one difference undone, and see if it then behaves
//! like the other side.
//!
//! An [`Experiment`] only proposes trials. The driver in this file runs them, and [`judge`] decides.
//! To add one, write a file like `loader.rs` and list it in [`EXPERIMENTS`].

mod godebug;
mod judge;
mod loader;

use anyhow::Result;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, stream};

use self::judge::{Role, Tally, Verdict};
use super::{Cause, CauseKind, Side};
use crate::axis::{Axis, Component};
use crate::matrix::Cell;
use crate::outcome::Outcome;
use crate::runner::{RunOverrides, Scheduler, Session};
use crate::scenario::Status;
use crate::text::shorten;

/// In the order in which they are tried. The first that is confirmed ends the search.
const EXPERIMENTS: [&dyn Experiment; 2] = [&loader::Loader, &godebug::Godebug];

/// One kind of difference that can be undone.
trait Experiment {
    /// The trials to run, in rounds. The trials of a round run at once, and the first that works
    /// ends the experiment.
    fn propose<'a>(&self, boundary: &Boundary<'a>) -> Vec<Vec<Trial<'a>>>;
}

/// What an experiment may look at.
struct Boundary<'a> {
    session: &'a Session,
    /// The program whose version changes.
    component: &'a Component,
    /// The older side, then the newer.
    sides: &'a [Side; 2],
}

/// A way to run a cell.
struct Setup {
    cell: Cell,
    overrides: RunOverrides,
}

/// One change to one side. It works if that side then shows what the other side does.
struct Trial<'a> {
    kind: CauseKind,
    side: &'a Side,
    other: &'a Side,
    changed: Setup,
    /// The same as `changed` in everything but the change.
    control: Setup,
    /// The start of the cause's text, such as "built with Go 1.23.0 instead of 1.22.6;".
    difference: String,
    /// Completes "passes with ...".
    change: String,
    /// Smaller changes that this one is made of. If this works, one of them that works replaces it.
    parts: Vec<Trial<'a>>,
    /// Whether a third outcome is worth reporting, because it shows what the side needs next.
    reports_progress: bool,
}

/// Runs the experiments that apply to a boundary, and returns what they showed.
pub async fn run_all(
    scheduler: &Scheduler<'_>,
    axis: &Axis,
    sides: &[Side; 2],
) -> Result<Vec<Cause>> {
    // A flaky side would now and then agree with the other by chance.
    let is_unfit =
        |side: &Side| side.outcome.status == Status::Flaky || !scheduler.may_rerun(&side.cell);
    let Some(component) = axis.component() else {
        return Ok(Vec::new());
    };
    if sides.iter().any(is_unfit) {
        return Ok(Vec::new());
    }
    let boundary = Boundary {
        session: scheduler.session,
        component,
        sides,
    };
    let mut driver = Driver {
        scheduler,
        causes: Vec::new(),
    };
    for experiment in EXPERIMENTS {
        for round in experiment.propose(&boundary) {
            let Some(trial) = driver.first_that_works(&round).await? else {
                continue;
            };
            let trial = driver
                .first_that_works(&trial.parts)
                .await?
                .unwrap_or(trial);
            // If the repeats refute it, the side is flaky after all. Trying other changes would
            // only give chance more opportunities, so either verdict ends the search.
            if driver.repeat(trial).await? == Verdict::Confirmed {
                driver
                    .causes
                    .push(Cause::confirmed(trial.kind, trial.success()));
            }
            return Ok(driver.causes);
        }
    }
    Ok(driver.causes)
}

/// Runs trials, and collects the causes that they show.
struct Driver<'a> {
    scheduler: &'a Scheduler<'a>,
    causes: Vec<Cause>,
}

impl Driver<'_> {
    /// Runs each of `trials` once, all at the same time. One that does not work may wait out a long
    /// timeout, so the first that works cancels the others.
    async fn first_that_works<'t, 's>(
        &mut self,
        trials: &'t [Trial<'s>],
    ) -> Result<Option<&'t Trial<'s>>> {
        let scheduler = self.scheduler;
        let mut runs: FuturesUnordered<_> = trials
            .iter()
            .map(async |trial| anyhow::Ok((trial, trial.changed.run(scheduler).await?)))
            .collect();
        while let Some((trial, outcome)) = runs.try_next().await? {
            if trial.other.resembles(&outcome, trial.side) {
                return Ok(Some(trial));
            }
            self.causes.extend(trial.progress(&outcome));
        }
        Ok(None)
    }

    /// Repeats a trial that has worked once, and its control, until the judge has a verdict.
    async fn repeat(&self, trial: &Trial<'_>) -> Result<Verdict> {
        let (side, other) = (trial.side, trial.other);
        let mut tally = Tally::new(other.millis(), side.millis(), side.result.runs);
        let run = async |role: Role| {
            let (setup, expected, unexpected) = match role {
                Role::Changed => (&trial.changed, other, side),
                Role::Control => (&trial.control, side, other),
            };
            let outcome = setup.run(self.scheduler).await?;
            anyhow::Ok((role, expected.resembles(&outcome, unexpected)))
        };
        let mut runs = stream::iter(tally.remaining_runs())
            .map(run)
            .buffer_unordered(self.scheduler.session.lookahead());
        while tally.verdict() == Verdict::Undecided
            && let Some((role, as_predicted)) = runs.try_next().await?
        {
            tally.record(role, as_predicted);
        }
        Ok(tally.verdict())
    }
}

impl Setup {
    /// A cell with nothing overridden.
    fn plain(cell: Cell) -> Self {
        Self {
            cell,
            overrides: RunOverrides::default(),
        }
    }

    async fn run(&self, scheduler: &Scheduler<'_>) -> Result<Outcome> {
        let attempt = scheduler
            .session
            .runner
            .attempt(&self.cell, &self.overrides)
            .await?;
        Ok(scheduler.observations.outcome_of(&attempt))
    }
}

impl Trial<'_> {
    /// The text of the cause, once it is confirmed.
    fn success(&self) -> String {
        let effect = if self.other.outcome.is_fine() && !self.side.outcome.is_fine() {
            "passes".to_owned()
        } else {
            format!("has the outcome of {}", self.other.revision)
        };
        format!(
            "{} {} {effect} with {}.",
            self.difference, self.side.revision, self.change
        )
    }

    /// A candidate cause, if the change gave an outcome that neither side has.
    fn progress(&self, outcome: &Outcome) -> Option<Cause> {
        let is_new =
            outcome.status != Status::Unavailable && !self.side.resembles(outcome, self.other);
        if !self.reports_progress || !is_new {
            return None;
        }
        let (revision, change) = (&self.side.revision, &self.change);
        let effect = if outcome.status == Status::Ok {
            format!(
                "{revision} is ok with {change}, unlike {}.",
                self.other.revision
            )
        } else {
            let summary = shorten(&outcome.summary, 100);
            format!("With {change}, {revision} gets as far as: {summary}")
        };
        Some(Cause::candidate(
            self.kind,
            format!("{} {effect}", self.difference),
        ))
    }
}
