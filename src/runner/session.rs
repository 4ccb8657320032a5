//! Everything that the cells of one command share.

use std::num::NonZero;
use std::sync::Arc;

use anyhow::Result;
use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::spool::AttemptSpool;
use super::{CellRunner, Options, Provisioner, Resolver};
use crate::axis::Profile;
use crate::engine::EngineContext;
use crate::event::Events;
use crate::image::Images;
use crate::matrix::{Lock, LockMode, Project};
use crate::scenario::ScenarioFile;
use crate::source::{self, Catalog, StandInSource};
use crate::store::Store;

/// One command's three services, and through `Deref` the [`SessionContext`] that they share.
pub struct Session {
    context: Arc<SessionContext>,
    pub resolver: Resolver,
    pub provisioner: Arc<Provisioner>,
    pub runner: CellRunner,
    pub(super) spool: Arc<Mutex<AttemptSpool>>,
}

/// The settings of one command, and the sources that they lead to.
pub struct SessionContext {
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
}

impl Session {
    /// Reads the project and opens the store. No engine is needed until a cell runs.
    pub fn new(options: Options, events: Events) -> Result<Self> {
        let session = Self::of(SessionContext::open(
            options,
            events,
            CancellationToken::new(),
        )?);
        for notice in super::live::notices() {
            session.events.note(notice);
        }
        Ok(session)
    }

    /// A silent session like this one, whose cells get no real host and no variable. It stops when
    /// this one does, and the caller closes it.
    pub fn without_grants(&self) -> Result<Self> {
        let mut options = self.options.clone();
        options.grants.allow_host.clear();
        options.grants.pass_env.clear();
        SessionContext::open(options, Events::default(), self.interrupt.clone()).map(Self::of)
    }

    fn of(context: SessionContext) -> Self {
        let context = Arc::new(context);
        let provisioner = Arc::new(Provisioner::new(context.clone()));
        Self {
            resolver: Resolver::new(context.clone()),
            runner: CellRunner::new(context.clone(), provisioner.clone()),
            spool: Arc::new(Mutex::new(AttemptSpool::new(
                context.store.runs(),
                context.disk_allowance(),
            ))),
            provisioner,
            context,
        }
    }

    /// Removes the workers and trims the store. Call it on every path.
    pub async fn close(&self) {
        self.provisioner.close().await;
    }
}

impl std::ops::Deref for Session {
    type Target = SessionContext;

    fn deref(&self) -> &SessionContext {
        &self.context
    }
}

impl SessionContext {
    fn open(options: Options, events: Events, interrupt: CancellationToken) -> Result<Self> {
        let project = Arc::new(match &options.matrix {
            Some(file) => Project::load(file)?,
            None => Project::find(&std::env::current_dir()?)?,
        });
        let profile = options
            .profile
            .unwrap_or_else(|| first_usable(&project.settings.profile.0));
        let store = Store::open(&options.cache.clone().map_or_else(Store::default_root, Ok)?)?;
        let mode = match (options.locked, options.refresh) {
            (true, _) => LockMode::Strict,
            (_, true) => LockMode::Refresh,
            _ => LockMode::Extend,
        };
        let lock = Arc::new(Lock::open(&project, profile, mode)?);
        let source = source::for_profile(profile, &project, &options.grants, &store)?;
        // A granted variable that is not set is reported now, before any cell needs it.
        super::access::read_variables(&options.grants)?;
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
            interrupt,
            options,
            project,
            profile,
            store,
            lock,
            events,
        })
    }

    /// How many cells work at once.
    pub fn jobs(&self) -> usize {
        match self.options.jobs {
            Some(jobs) => jobs.get().into(),
            None => std::thread::available_parallelism().map_or(1, NonZero::get),
        }
    }

    /// How many cells to have in progress at once: enough to fetch ahead of the running ones.
    pub fn lookahead(&self) -> usize {
        self.jobs() * 4
    }

    /// How much of the store one command may fill with logs, and again with results.
    pub(super) fn disk_allowance(&self) -> ByteSize {
        ByteSize(self.project.settings.limits.store.as_u64() / 4).max(ByteSize::mib(16))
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

    /// Saves matrix.lock, if `files` belong to the project. A stranger's file, or an experiment with
    /// `--set`, leaves it alone.
    pub fn save_lock(&self, files: &[Arc<ScenarioFile>]) -> Result<()> {
        if self.options.set.is_empty() && files.iter().all(|file| self.project.contains(&file.path))
        {
            self.lock.save()?;
        }
        Ok(())
    }
}

/// The first of the project's `profiles` whose programs this machine has, else the last.
fn first_usable(profiles: &[Profile]) -> Profile {
    let is_usable = |profile: &&Profile| {
        **profile != Profile::StandIn || StandInSource::missing_programs().is_empty()
    };
    profiles
        .iter()
        .find(is_usable)
        .or(profiles.last())
        .copied()
        .unwrap_or_default()
}
