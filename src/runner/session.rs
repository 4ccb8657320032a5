//! Everything that the cells of one command share.

use std::num::NonZero;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use bytesize::ByteSize;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Options;
use super::logs::Logs;
use super::prepare::BuiltImages;
use super::spool::AttemptSpool;
use crate::axis::Profile;
use crate::engine::{self, EngineContext, Pool};
use crate::event::Events;
use crate::image::Images;
use crate::matrix::{Lock, LockMode, Project};
use crate::scenario::ScenarioFile;
use crate::source::{self, Catalog, StandInSource};
use crate::store::Store;

pub struct Session {
    pub options: Options,
    pub project: Arc<Project>,
    pub profile: Profile,
    pub store: Store,
    pub lock: Arc<Lock>,
    pub catalog: Catalog,
    pub images: Images,
    pub events: Events,
    /// Cancel it, and running steps are interrupted, given time to write their state, and killed.
    pub interrupt: CancellationToken,
    /// A notice for each cell that has left something in a real account.
    leftovers: Mutex<Vec<String>>,
    /// The cells that have yet to clean a real account up.
    pub(super) unsettled: TaskTracker,
    pub(super) built: BuiltImages,
    pub(super) logs: Logs,
    spool: Mutex<AttemptSpool>,
    pool: OnceCell<Arc<Pool>>,
}

impl Session {
    /// Reads the project and opens the store. No engine is needed until a cell runs.
    pub fn new(options: Options, events: Events) -> Result<Self> {
        // Several crates here use rustls, and none of them may choose for the others.
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds anywhere in seconds"
        )]
        rustls::crypto::ring::default_provider()
            .install_default()
            .ok();
        let project = Arc::new(match &options.matrix {
            Some(file) => Project::load(file)?,
            None => Project::find(&std::env::current_dir()?)?,
        });
        let usable = |profile: &&Profile| {
            **profile != Profile::StandIn || StandInSource::missing_programs().is_empty()
        };
        let asked = &project.settings.profile.0;
        let profile = options
            .profile
            .or(asked.iter().find(usable).or(asked.last()).copied())
            .unwrap_or_default();
        let store = Store::open(&options.cache.clone().map_or_else(Store::default_root, Ok)?)?;
        let mode = match (options.locked, options.refresh) {
            (true, _) => LockMode::Strict,
            (_, true) => LockMode::Refresh,
            _ => LockMode::Extend,
        };
        let lock = Arc::new(Lock::open(&project, profile, mode)?);
        let source = source::for_profile(profile, &project, &options.grants, &store)?;
        options.grants.passed_env()?;
        super::account::notices()
            .into_iter()
            .for_each(|notice| events.note(notice));
        let unsettled = TaskTracker::new();
        // Closed, it can be waited for.
        unsettled.close();
        // For one command's logs, and again for its results.
        let room = ByteSize(project.settings.limits.store.as_u64() / 4).max(ByteSize::mib(16));
        Ok(Self {
            catalog: Catalog::new(
                source,
                store.clone(),
                project.settings.limits.store,
                lock.clone(),
                options.offline,
                events.clone(),
            ),
            images: Images::new(
                project.clone(),
                profile,
                store.clone(),
                options.offline,
                events.clone(),
            )?,
            logs: Logs::new(&store, room),
            leftovers: Mutex::default(),
            unsettled,
            built: BuiltImages::default(),
            interrupt: CancellationToken::new(),
            spool: AttemptSpool::new(store.runs(), room).into(),
            pool: OnceCell::new(),
            options,
            project,
            profile,
            store,
            lock,
            events,
        })
    }

    /// A session like this one whose cells get no real host and no variable. The caller closes it.
    pub fn without_grants(&self) -> Result<Self> {
        let mut options = self.options.clone();
        options.grants.allow_host.clear();
        options.grants.pass_env.clear();
        Ok(Self {
            interrupt: self.interrupt.clone(),
            ..Self::new(options, Events::default())?
        })
    }

    pub fn jobs(&self) -> usize {
        let processors = || std::thread::available_parallelism().map_or(1, NonZero::get);
        self.options
            .jobs
            .map_or_else(processors, |jobs| jobs.get().into())
    }

    /// How many cells to have in hand at once: enough to fetch ahead of the running ones.
    pub fn lookahead(&self) -> usize {
        self.jobs() * 4
    }

    pub(super) fn spool(&self) -> MutexGuard<'_, AttemptSpool> {
        self.spool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn engine_context(&self) -> EngineContext {
        EngineContext {
            store: self.store.clone(),
            lock: self.lock.clone(),
            limits: self.project.settings.limits,
            offline: self.options.offline,
            events: self.events.clone(),
        }
    }

    /// The workers, on an engine that is connected to on first use.
    pub async fn pool(&self) -> Result<&Arc<Pool>> {
        let connect = async || {
            let engine = engine::connect(&self.options.engine, self.engine_context()).await?;
            Ok(Pool::new(engine, self.jobs()))
        };
        self.pool.get_or_try_init(connect).await
    }

    /// Saves matrix.lock, if what was run is the project's own. A stranger's file, or an
    /// experiment with `--set`, leaves it alone.
    pub fn save_lock(&self, files: &[Arc<ScenarioFile>]) -> Result<()> {
        let own = self.options.set.is_empty()
            && files.iter().all(|file| self.project.contains(&file.path));
        if own { self.lock.save() } else { Ok(()) }
    }

    /// What cells have left in real accounts, and how to remove it.
    pub fn leftovers(&self) -> Vec<String> {
        self.leftovers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub(super) fn add_leftover(&self, notice: String) {
        self.leftovers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(notice);
    }

    /// Ends when no cell holds a worker, or has a real account to clean up.
    pub async fn drained(&self) {
        self.unsettled.wait().await;
        if let Some(pool) = self.pool.get() {
            pool.drained().await;
        }
    }

    /// Removes the workers and trims the store. Call it on every path.
    pub async fn close(&self) {
        if let Some(pool) = self.pool.get() {
            pool.close().await;
            self.store.trim(self.project.settings.limits.store);
        }
    }
}
