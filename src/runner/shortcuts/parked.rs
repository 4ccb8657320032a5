//! The workers that wait, with their providers running, for the next try of a search.

use parking_lot::Mutex;

use super::provider::WarmProvider;
use crate::engine::{Image, Pool, Worker};
use crate::runner::Prepared;

/// A worker that holds no files of a cell.
struct Parked {
    image: Image,
    worker: Worker,
    providers: Vec<WarmProvider>,
}

/// The parked workers of one command, oldest first.
#[derive(Default)]
pub struct ParkedWorkers(Mutex<Vec<Parked>>);

impl ParkedWorkers {
    /// Takes the worker in which most of the cell's providers are running, if any has one.
    pub fn take(&self, prepared: &Prepared) -> Option<(Worker, Vec<WarmProvider>)> {
        let is_needed = |provider: &&WarmProvider| {
            let mut entries = prepared.entries();
            entries.any(|entry| entry.program.package.main.digest == provider.launch.binary)
        };
        let mut all = self.0.lock();
        let (_, best) = all
            .iter()
            .enumerate()
            .filter(|(_, parked)| parked.image == prepared.image && !parked.worker.is_lost())
            .map(|(index, parked)| (parked.providers.iter().filter(is_needed).count(), index))
            .filter(|(needed, _)| *needed > 0)
            .max()?;
        let parked = all.remove(best);
        Some((parked.worker, parked.providers))
    }

    /// Adds a worker. If there are more than `most` then, the oldest is removed.
    pub fn put(
        &self,
        pool: &Pool,
        most: usize,
        image: &Image,
        worker: Worker,
        providers: Vec<WarmProvider>,
    ) {
        let mut all = self.0.lock();
        all.push(Parked {
            image: image.clone(),
            worker,
            providers,
        });
        if all.len() > most {
            pool.discard(all.remove(0).worker);
        }
    }

    /// Removes every worker.
    pub fn clear(&self, pool: &Pool) {
        for parked in self.0.lock().drain(..) {
            pool.discard(parked.worker);
        }
    }
}
