//! Runs the cells of one scenario, each as often as it takes to believe its outcome.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{Attempt, Care, ExternalAccess, Observations, RunOverrides, Session, rerun};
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
}

impl<'a> Scheduler<'a> {
    pub fn new(session: &'a Session, scenario: Arc<Scenario>) -> Self {
        let observations = Observations::new(scenario, session.profile, session.spool.clone());
        Self {
            session,
            observations,
            listener: None,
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
        let attempt = self.session.runner.attempt(cell, overrides).await?;
        if let Some(listener) = self.listener {
            listener(&cell.axes, &attempt);
        }
        self.observations.record(&cell.axes, attempt);
        Ok(())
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
