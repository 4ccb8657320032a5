//! The pool: it keeps idle workers for reuse, and limits how many cells use the CPU at once.

use std::collections::VecDeque;
use std::sync::{Arc, Once, Weak};

use anyhow::{Context, Result, ensure};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::protocol::MACHINE_OUT_OF_MEMORY;
use super::{CheckDepth, Engine, Image, RunningService, ServiceSpec, Worker};
use crate::host::OrLog;
use crate::store::Blob;

/// A cell that only waits releases its CPU permit, so this many cells for each job may be running.
const CELLS_PER_JOB: usize = 3;
/// How often a cell lets other cells go first because their image has an idle worker.
const MAX_YIELDS: usize = 8;

/// The workers of one engine.
pub struct Pool {
    engine: Arc<dyn Engine>,
    jobs: usize,
    idle: Mutex<VecDeque<(Image, Worker)>>,
    /// The image of each cell that is waiting for a CPU permit.
    awaited: Mutex<Vec<Weak<Image>>>,
    /// One permit for each cell that may hold a worker.
    cells: Arc<Semaphore>,
    /// One permit for each cell that may use the CPU.
    processors: Arc<Semaphore>,
    /// Starts and removals of workers. They finish even if their caller is cancelled.
    background: TaskTracker,
    filter_notice: Once,
}

/// A worker that one cell has borrowed from the pool.
pub struct WorkerLease {
    pool: Arc<Pool>,
    worker: Option<(Image, Worker)>,
    processor: Mutex<Option<OwnedSemaphorePermit>>,
    /// The value of [`Engine::memory_shortages`] when the lease began.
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
            background: TaskTracker::new(),
            filter_notice: Once::new(),
        })
    }

    pub fn engine(&self) -> &Arc<dyn Engine> {
        &self.engine
    }

    /// Waits for a clean worker in `image` that has `blobs`. With `alone`, no other cell runs
    /// until the lease ends. When it is the cell's turn, `parked` may supply a worker in that image
    /// that came from [`WorkerLease::park`].
    pub async fn lease(
        self: &Arc<Self>,
        image: &Image,
        blobs: &[Blob],
        alone: bool,
        parked: impl FnOnce() -> Option<Worker>,
    ) -> Result<WorkerLease> {
        let permits = if alone { self.jobs * CELLS_PER_JOB } else { 1 };
        let cell = self
            .cells
            .clone()
            .acquire_many_owned(permits.try_into()?)
            .await?;
        let mut lease = WorkerLease {
            pool: self.clone(),
            worker: None,
            processor: None.into(),
            shortages: self.engine.memory_shortages(),
            _cell: cell,
        };
        lease.worker = parked().map(|worker| (image.clone(), worker));
        // A single-use worker is started and staged before its cell takes a CPU permit.
        if lease.worker.is_none() && self.engine.reuses_workers() {
            lease.worker = self.take_turn(&lease, image).await?;
        }
        if lease.worker.is_none() {
            let (engine, image, blobs) = (self.engine.clone(), image.clone(), blobs.to_vec());
            let cancel = CancellationToken::new();
            let _cancel_on_drop = cancel.clone().drop_guard();
            let start = async move {
                let worker = Worker::greet(engine.start(&image, &blobs, &cancel).await?).await?;
                tracing::debug!(
                    image = image.name,
                    container = worker.container(),
                    "started a worker"
                );
                lease.worker = Some((image, worker));
                anyhow::Ok(lease)
            };
            lease = self.background.spawn(start).await??;
        }
        if let Some(error) = lease.filter_error() {
            self.filter_notice.call_once(|| {
                self.engine.context().events.note(format!(
                    "A worker cannot install tfrepro's seccomp filter, as is usual under emulation: \
                     {error}. Only the container runtime's own filter restricts its system calls."
                ));
            });
        }
        lease.provide(blobs).await?;
        Ok(lease)
    }

    /// Waits until every lease has ended.
    pub async fn drained(&self) {
        while self.cells.available_permits() < self.jobs * CELLS_PER_JOB {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    }

    /// Removes every worker, and returns when they are gone.
    pub async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        for (_, worker) in idle {
            self.discard(worker);
        }
        self.background.close();
        self.background.wait().await;
        self.engine.close().await;
    }

    /// Waits for a CPU permit, and takes an idle worker in `image` if there is one. Starting a
    /// worker costs as much as running several cells, so cells that can reuse one go first.
    async fn take_turn(
        &self,
        lease: &WorkerLease,
        image: &Image,
    ) -> Result<Option<(Image, Worker)>> {
        let wanted = Arc::new(image.clone());
        self.awaited().push(Arc::downgrade(&wanted));
        for _ in 0..MAX_YIELDS {
            lease.take_processor().await?;
            let worker = self.take_idle(image);
            if worker.is_some() || !self.has_idle_worker_for_waiting_cell() {
                return Ok(worker);
            }
            lease.yield_processor();
        }
        lease.take_processor().await?;
        Ok(self.take_idle(image))
    }

    fn has_idle_worker_for_waiting_cell(&self) -> bool {
        let awaited: Vec<_> = self.awaited().iter().filter_map(Weak::upgrade).collect();
        self.idle
            .lock()
            .iter()
            .any(|(image, _)| awaited.iter().any(|wanted| **wanted == *image))
    }

    fn awaited(&self) -> MutexGuard<'_, Vec<Weak<Image>>> {
        let mut awaited = self.awaited.lock();
        awaited.retain(|wanted| wanted.strong_count() > 0);
        awaited
    }

    /// Discards workers that died while idle. After a daemon restarts all of them have, and each
    /// would cost a cell one of its tries.
    fn take_idle(&self, image: &Image) -> Option<(Image, Worker)> {
        let mut idle = self.idle.lock();
        loop {
            let at = idle
                .iter()
                .position(|(idle_image, _)| idle_image == image)?;
            match idle.remove(at)? {
                (_, worker) if worker.is_lost() => self.discard(worker),
                found => return Some(found),
            }
        }
    }

    /// Removes `worker` in the background.
    pub fn discard(&self, worker: Worker) {
        self.background.spawn(worker.remove());
    }
}

impl WorkerLease {
    /// Fails if a damaged image, a lack of memory or a lost worker may have affected the result.
    pub async fn verify(&self, depth: CheckDepth) -> Result<()> {
        let (image, worker) = self.worker.as_ref().context("the lease has no worker")?;
        let intact = self.pool.engine.is_intact(image, depth).await;
        ensure!(
            intact,
            "a file of the image changed in the store; the next run builds it anew"
        );
        ensure!(
            self.pool.engine.memory_shortages() == self.shortages,
            MACHINE_OUT_OF_MEMORY
        );
        worker.provide(&[]).await
    }

    /// Starts a service beside this worker. The worker must not be reused afterwards.
    pub async fn start_service(&self, spec: &ServiceSpec) -> Result<Arc<dyn RunningService>> {
        self.pool.engine.start_service(self, spec).await
    }

    /// Releases the CPU permit, so that another cell can run.
    pub fn yield_processor(&self) {
        self.processor.lock().take();
    }

    /// Call this after the cell's last program. It releases the CPU permit now, unless the worker
    /// is reused; then the permit is held until the reset ends.
    pub fn finish(&self) {
        if !self.pool.engine.reuses_workers() {
            self.yield_processor();
        }
    }

    /// Waits for a CPU permit, unless the cell has one.
    pub async fn take_processor(&self) -> Result<()> {
        if self.processor.lock().is_none() {
            let permit = self.pool.processors.clone().acquire_owned().await?;
            *self.processor.lock() = Some(permit);
        }
        Ok(())
    }

    /// Ends the lease, and hands over the worker as it is, with whatever still runs in it.
    pub fn park(mut self) -> Option<Worker> {
        self.worker.take().map(|(_, worker)| worker)
    }

    /// Cleans the worker for the next cell. Dropping a lease removes its worker instead.
    pub async fn release(mut self) {
        if self.pool.engine.reuses_workers()
            && self.reset().await.or_log("cannot reuse a worker").is_some()
        {
            let mut idle = self.pool.idle.lock();
            idle.extend(self.worker.take());
            if idle.len() > self.pool.jobs * CELLS_PER_JOB {
                self.worker = idle.pop_front();
            }
        }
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
