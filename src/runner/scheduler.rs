//! Runs the cells of one scenario, each as often as it takes to believe its outcome.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{
    Attempt, Care, ExternalAccess, Observations, RunOverrides, SHORTCUTS_DISAGREE, Session, rerun,
};
use crate::axis::Axes;
use crate::event::Event;
use crate::matrix::Cell;
use crate::scenario::{Scenario, Status};

/// Is told of each run that a [`Scheduler`] makes.
type Listener<'a> = &'a (dyn Fn(&Axes, &Attempt) + Sync);

/// Runs cells, and adds what they show to its [`Observations`].
pub struct Scheduler<'a> {
    pub session: &'a Session,
    pub observations: Observations,
    listener: Option<Listener<'a>>,
    takes_shortcuts: AtomicBool,
    /// While it takes shortcuts: the plain runs that will confirm them.
    plain_runs: Mutex<HashMap<Axes, Arc<OnceCell<Attempt>>>>,
}

impl<'a> Scheduler<'a> {
    pub fn new(session: &'a Session, scenario: Arc<Scenario>) -> Self {
        let observations = Observations::new(scenario, session.profile, session.spool.clone());
        Self {
            session,
            observations,
            listener: None,
            takes_shortcuts: AtomicBool::new(false),
            plain_runs: Mutex::default(),
        }
    }

    pub fn with_listener(self, listener: Listener<'a>) -> Self {
        Self {
            listener: Some(listener),
            ..self
        }
    }

    /// How often the person or the scenario wants each cell run.
    pub fn repeat(&self) -> u32 {
        let asked = self
            .session
            .options
            .repeat
            .or(self.observations.scenario().repeat);
        asked.map_or(1, |repeat| repeat.get().into())
    }

    /// Whether `cell` may be run more often than was asked. Each run in a real account costs money.
    pub fn may_rerun(&self, cell: &Cell) -> bool {
        !ExternalAccess::of(cell, self.session).is_live()
    }

    /// Runs `cell` once more.
    pub async fn run(&self, cell: &Cell, overrides: &RunOverrides) -> Result<()> {
        let overrides = RunOverrides {
            shortcuts: self.takes_shortcuts(),
            ..overrides.clone()
        };
        let attempt = self.session.runner.attempt(cell, &overrides).await?;
        if !overrides.shortcuts {
            self.tell_listener(&cell.axes, &attempt);
        }
        self.observations.record(&cell.axes, attempt);
        Ok(())
    }

    fn tell_listener(&self, axes: &Axes, attempt: &Attempt) {
        if let Some(listener) = self.listener {
            listener(axes, attempt);
        }
    }

    /// From now on, runs take shortcuts if those apply to `cell`. [`Self::end_shortcuts`] has to
    /// follow before any outcome is believed.
    pub async fn begin_shortcuts(&self, cell: &Cell) {
        let apply = self.session.runner.has_shortcuts(cell).await;
        self.takes_shortcuts.store(apply, Ordering::Relaxed);
    }

    pub fn takes_shortcuts(&self) -> bool {
        self.takes_shortcuts.load(Ordering::Relaxed)
    }

    /// Makes the plain run of `cell` that [`Self::end_shortcuts`] needs, unless it has been made.
    pub async fn run_plain(&self, cell: &Cell) -> Result<()> {
        let slot = self
            .plain_runs
            .lock()
            .entry(cell.axes.clone())
            .or_default()
            .clone();
        let run = async || {
            let attempt = self
                .session
                .runner
                .attempt(cell, &RunOverrides::default())
                .await?;
            self.tell_listener(&cell.axes, &attempt);
            anyhow::Ok(attempt)
        };
        slot.get_or_try_init(run).await.map(drop)
    }

    /// Runs each of `cells` plainly, and returns whether every plain run shows what the shortcuts
    /// did. If not, all runs with shortcuts are forgotten. Later runs are plain either way.
    pub async fn end_shortcuts(&self, cells: &[&Cell]) -> Result<bool> {
        try_join_all(cells.iter().map(|cell| self.run_plain(cell))).await?;
        self.takes_shortcuts.store(false, Ordering::Relaxed);
        let plain_runs = std::mem::take(&mut *self.plain_runs.lock());
        let plain_runs = plain_runs
            .into_iter()
            .filter_map(|(axes, slot)| Some((axes, slot.get()?.clone())))
            .collect_vec();
        let all_agree = plain_runs
            .iter()
            .all(|(axes, attempt)| self.observations.agrees(axes, attempt));
        if !all_agree {
            self.session.events.note(SHORTCUTS_DISAGREE);
            self.observations.forget();
        }
        for (axes, attempt) in plain_runs {
            self.observations.record_first(&axes, attempt);
        }
        Ok(all_agree)
    }

    /// Runs `cell` until it has run `times` times, or until its runs disagree.
    pub async fn observe(&self, cell: &Cell, times: u32) -> Result<()> {
        while self.observations.wants_run(&cell.axes, times) {
            self.run(cell, &RunOverrides::default()).await?;
        }
        Ok(())
    }

    /// Observes each of `cells` as often as was asked, in parallel, and reports progress.
    pub async fn observe_all(&self, cells: &[Cell]) -> Result<()> {
        self.session.events.emit(Event::CellsPlanned(cells.len()));
        self.observations.reserve(cells.len());
        let ordered = start_order(cells.len(), self.session.jobs())
            .map(|index| &cells[index])
            .collect_vec();
        // Each job's first image is built now. Otherwise the first to be ready would take every job.
        let first_images = ordered
            .iter()
            .take(self.session.jobs())
            .map(|cell| self.session.provisioner.image(cell));
        self.session
            .interrupt
            .run_until_cancelled(join_all(first_images.collect_vec()))
            .await;
        let observe = async |cell: &Cell| {
            self.observe(cell, self.repeat()).await?;
            self.announce(cell);
            Ok(())
        };
        stream::iter(ordered)
            .map(observe)
            .buffer_unordered(self.session.lookahead())
            .try_collect()
            .await
    }

    /// Runs just enough of `cells` again to find the values that vary, and the costs that were chance.
    pub async fn rerun_unconfirmed(&self, cells: &[Cell], care: Care) -> Result<()> {
        let mut batch = self.session.jobs();
        loop {
            let all = cells.iter().map(|cell| &cell.axes).collect_vec();
            let mut reruns = rerun::unconfirmed(&self.observations, &all, self.repeat(), care);
            reruns.retain(|(index, _)| self.may_rerun(&cells[*index]));
            if reruns.is_empty() {
                return Ok(());
            }
            let run_again = async |(index, wait): (usize, Duration)| {
                tokio::time::sleep(wait).await;
                self.run(&cells[index], &RunOverrides::default()).await
            };
            // The noise that a few runs reveal usually explains the rest. If not, the batches grow.
            let runs = stream::iter(reruns).take(batch).map(run_again);
            runs.buffer_unordered(self.session.lookahead())
                .try_collect::<()>()
                .await?;
            batch = batch.saturating_mul(2);
        }
    }

    /// Reports that `cell` has finished.
    pub fn announce(&self, cell: &Cell) {
        let status = self
            .observations
            .outcome(&cell.axes)
            .map_or(Status::Unavailable, |outcome| outcome.status);
        let (scenario, axes) = (cell.file.name.clone(), cell.axes.clone());
        self.session.events.emit(Event::CellFinished {
            scenario,
            axes,
            status,
        });
    }
}

/// The order in which to start `cells` cells. They come sorted by image, so each job gets one
/// consecutive part, and needs the fewest workers.
fn start_order(cells: usize, jobs: usize) -> impl Iterator<Item = usize> {
    let part = cells.div_ceil(jobs).max(1);
    (0..part).flat_map(move |turn| (turn..cells).step_by(part))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(6, 2, &[0, 3, 1, 4, 2, 5])]
    #[case(5, 3, &[0, 2, 4, 1, 3])]
    #[case(2, 8, &[0, 1])]
    #[case(0, 2, &[])]
    fn each_job_starts_in_its_own_part(
        #[case] cells: usize,
        #[case] jobs: usize,
        #[case] want: &[usize],
    ) {
        assert_eq!(start_order(cells, jobs).collect_vec(), want);
    }
}
