//! Warm workers, and the turns that cells take at the processors.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use anyhow::{Context, Result, ensure};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{CheckDepth, Engine, Image, Worker};
use crate::store::Blob;

/// A cell that only waits gives up its processor. This many cells for each job may be under way.
const CELLS_PER_JOB: usize = 3;
/// How often a cell lets others go first, because their image has an idle worker and its own has none.
const MAX_YIELDS: usize = 8;

pub struct Pool {
    engine: Arc<dyn Engine>,
    jobs: usize,
    idle: Mutex<VecDeque<(Image, Worker)>>,
    /// The image of each cell that is waiting for its turn.
    awaited: Mutex<Vec<Weak<Image>>>,
    cells: Arc<Semaphore>,
    processors: Arc<Semaphore>,
    /// Starts and removals. They run to their end even if whoever asked is gone.
    chores: TaskTracker,
}

/// A worker, lent to one cell.
pub struct WorkerLease {
    pool: Arc<Pool>,
    worker: Option<(Image, Worker)>,
    processor: Mutex<Option<OwnedSemaphorePermit>>,
    shortages: Option<u64>,
    _cell: OwnedSemaphorePermit,
}

impl Pool {
    pub fn new(engine: Arc<dyn Engine>, jobs: usize) -> Arc<Self> {
        Arc::new(Self {
            engine,
            jobs,
            idle: Mutex::default(),
            awaited: Mutex::default(),
            cells: Arc::new(Semaphore::new(jobs * CELLS_PER_JOB)),
            processors: Arc::new(Semaphore::new(jobs)),
            chores: TaskTracker::new(),
        })
    }

    pub fn engine(&self) -> &Arc<dyn Engine> {
        &self.engine
    }

    /// Waits for a turn, and gives a clean worker in `image` that has `blobs`. With `alone`, no
    /// other cell runs until the lease is given up.
    pub async fn lease(
        self: &Arc<Self>,
        image: &Image,
        blobs: &[Blob],
        alone: bool,
    ) -> Result<WorkerLease> {
        let places = if alone { self.jobs * CELLS_PER_JOB } else { 1 };
        let cell = self
            .cells
            .clone()
            .acquire_many_owned(places.try_into()?)
            .await?;
        let mut lease = WorkerLease {
            pool: self.clone(),
            worker: None,
            processor: None.into(),
            shortages: self.engine.memory_shortages(),
            _cell: cell,
        };
        // A worker that serves one cell is started and laid out while that cell waits for its turn.
        if self.engine.reuses_workers() {
            lease.worker = self.take_turn(&lease, image).await?;
        }
        if lease.worker.is_none() {
            let (engine, image, blobs) = (self.engine.clone(), image.clone(), blobs.to_vec());
            let unwanted = CancellationToken::new();
            let _if_dropped = unwanted.clone().drop_guard();
            let start = async move {
                let worker = Worker::greet(engine.start(&image, &blobs, &unwanted).await?).await?;
                lease.worker = Some((image, worker));
                anyhow::Ok(lease)
            };
            lease = self.chores.spawn(start).await??;
        }
        lease.provide(blobs).await?;
        Ok(lease)
    }

    /// Ends when no lease is taken.
    pub async fn drained(&self) {
        while self.cells.available_permits() < self.jobs * CELLS_PER_JOB {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    }

    /// Removes every worker, and returns when they are gone.
    pub async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle());
        idle.into_iter()
            .for_each(|(_, worker)| self.discard(worker));
        self.chores.close();
        self.chores.wait().await;
        self.engine.close().await;
    }

    /// Waits for a processor, and takes an idle worker in `image` if there is one. Starting a worker
    /// costs as much as several cells, so a job stays with its image while any cell wants that.
    async fn take_turn(
        &self,
        lease: &WorkerLease,
        image: &Image,
    ) -> Result<Option<(Image, Worker)>> {
        let wish = Arc::new(image.clone());
        self.awaited().push(Arc::downgrade(&wish));
        for _ in 0..MAX_YIELDS {
            lease.take_processor().await?;
            let worker = self.take_idle(image);
            let others = self
                .awaited()
                .iter()
                .filter_map(Weak::upgrade)
                .collect::<Vec<_>>();
            if worker.is_some()
                || !self
                    .idle()
                    .iter()
                    .any(|(own, _)| others.iter().any(|wish| **wish == *own))
            {
                return Ok(worker);
            }
            lease.yield_processor();
        }
        lease.take_processor().await?;
        Ok(self.take_idle(image))
    }

    fn awaited(&self) -> MutexGuard<'_, Vec<Weak<Image>>> {
        let mut awaited = self.awaited.lock().unwrap_or_else(PoisonError::into_inner);
        awaited.retain(|wish| wish.strong_count() > 0);
        awaited
    }

    /// Workers that were lost while idle are passed over: after a daemon's restart all are, and
    /// each would cost a cell one of its tries.
    fn take_idle(&self, image: &Image) -> Option<(Image, Worker)> {
        let mut idle = self.idle();
        loop {
            let at = idle.iter().position(|(own, _)| own == image)?;
            match idle.remove(at)? {
                (_, worker) if worker.is_lost() => self.discard(worker),
                found => return Some(found),
            }
        }
    }

    fn discard(&self, worker: Worker) {
        self.chores.spawn(worker.remove());
    }

    fn idle(&self) -> MutexGuard<'_, VecDeque<(Image, Worker)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl WorkerLease {
    /// Fails if anything but the cell may have caused what it saw.
    pub async fn verify(&self, depth: CheckDepth) -> Result<()> {
        let (image, worker) = self.worker.as_ref().context("the lease has no worker")?;
        let intact = self.pool.engine.is_intact(image, depth).await;
        ensure!(
            intact,
            "a file of the image changed in the store; the next run builds it anew"
        );
        ensure!(
            self.pool.engine.memory_shortages() == self.shortages,
            "the machine ran out of memory during the cell; use fewer --jobs, or lower `limits.memory`"
        );
        worker.provide(&[]).await
    }

    /// Lets another cell have the processor.
    pub fn yield_processor(&self) {
        self.processor().take();
    }

    /// The cell has run its last program. Its processor waits for its worker, if that is used again.
    pub fn finish(&self) {
        if !self.pool.engine.reuses_workers() {
            self.yield_processor();
        }
    }

    /// Waits for a processor, unless the cell has one.
    pub async fn take_processor(&self) -> Result<()> {
        if self.processor().is_none() {
            let permit = self.pool.processors.clone().acquire_owned().await?;
            *self.processor() = Some(permit);
        }
        Ok(())
    }

    /// Cleans the worker for the next cell. Dropping a lease removes its worker instead.
    pub async fn release(mut self) {
        if self.pool.engine.reuses_workers() && self.reset().await.is_ok() {
            let mut idle = self.pool.idle();
            idle.extend(self.worker.take());
            if idle.len() > self.pool.jobs * CELLS_PER_JOB {
                self.worker = idle.pop_front();
            }
        }
    }

    fn processor(&self) -> MutexGuard<'_, Option<OwnedSemaphorePermit>> {
        self.processor
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl std::ops::Deref for WorkerLease {
    type Target = Worker;

    fn deref(&self) -> &Worker {
        &self.worker.as_ref().expect("a lent lease has a worker").1
    }
}

impl Drop for WorkerLease {
    fn drop(&mut self) {
        if let Some((_, worker)) = self.worker.take() {
            self.pool.discard(worker);
        }
    }
}
