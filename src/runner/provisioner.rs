//! Gets what a cell needs before it runs: its image, its programs, and an engine with workers.

mod commit;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::future::try_join_all;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::SessionContext;
use super::emulator_images::EmulatorImages;
use super::launcher::Launcher;
use super::shortcuts::{ParkedWorkers, WarmProviders};
use crate::axis::{Component, Platform, Product, Revision};
use crate::cloud::Emulators;
use crate::configuration::registry_of;
use crate::engine::protocol::STAGE;
use crate::engine::{self, Image, Pool, WorkerLease};
use crate::host::OrLog;
use crate::image::OWN_CORE;
use crate::matrix::{Cell, PlannedStep};
use crate::scenario::Install;
use crate::source::ProgramRef;
use crate::store::Blob;
use crate::terraform::{Core, Layout, MirrorEntry};

/// An image, or why it cannot be had.
type BuiltImage = Result<Image, String>;

/// Builds images, fetches programs and connects to the engine, each on first use.
pub struct Provisioner {
    pub(super) context: Arc<SessionContext>,
    /// No image is tried twice, whether it was built or not.
    images: Mutex<HashMap<String, Arc<OnceCell<BuiltImage>>>>,
    pool: OnceCell<Arc<Pool>>,
    emulators: OnceCell<Arc<Emulators>>,
    pub(super) parked: ParkedWorkers,
}

/// The digest of each executable and of the image's base, by name.
pub type Digests = Arc<BTreeMap<String, String>>;

/// A cell with everything at hand.
pub struct Prepared {
    pub cell: Cell,
    pub image: Image,
    pub steps: Vec<PlannedStep>,
    /// The programs of each step.
    pub programs: Vec<StepPrograms>,
    /// Scripts that start some of the programs, in an experiment.
    pub(super) launchers: Vec<Launcher>,
}

/// The programs that one step runs.
pub struct StepPrograms {
    /// `None` if the image has the core already.
    pub core: Option<MirrorEntry>,
    pub providers: Vec<MirrorEntry>,
}

impl Prepared {
    /// Every program of every step.
    pub fn entries(&self) -> impl Iterator<Item = &MirrorEntry> {
        self.programs
            .iter()
            .flat_map(|programs| programs.core.iter().chain(&programs.providers))
    }

    /// The path of the core in the worker, during the step at `index`.
    pub fn core_path(&self, index: usize) -> String {
        let has_launcher = self
            .launchers
            .iter()
            .any(|launcher| launcher.program.is_none());
        if self.programs[index].core.is_none() && !has_launcher {
            return OWN_CORE.to_owned();
        }
        let executable = self.steps[index].core.0.executable();
        format!("{STAGE}/{}/{executable}", Layout::BIN)
    }

    /// The files and variables that give `core` the programs of the step at `index`.
    pub fn layout(&self, index: usize, core: &Core) -> Layout {
        let programs = &self.programs[index];
        let executable = programs
            .core
            .as_ref()
            .map(|core| &core.program.package.main);
        let mocked = self.cell.mocked_providers(&self.steps[index]);
        let mut layout = Layout::new(
            core,
            executable,
            &programs.providers,
            &mocked,
            self.image.platform,
        );
        for launcher in &self.launchers {
            launcher.install(&mut layout);
        }
        layout
    }

    /// What the worker has to have.
    pub fn blobs(&self) -> Vec<Blob> {
        let needed = |entry: &'_ MirrorEntry| match &entry.zip {
            Some(zip) => vec![zip.clone()],
            None => entry.program.package.blobs().cloned().collect(),
        };
        self.entries()
            .flat_map(needed)
            .chain(
                self.launchers
                    .iter()
                    .map(|launcher| launcher.script.clone()),
            )
            .unique_by(|blob| blob.digest.clone())
            .collect()
    }

    pub fn digests(&self) -> Digests {
        let programs = self.entries().map(|entry| &entry.program).map(|program| {
            (
                format!("{} {}", program.component, program.revision),
                format!("sha256:{}", program.package.main.digest),
            )
        });
        let image = self.cell.axes.image().zip(self.image.base_digest.clone());
        Arc::new(
            programs
                .chain(image.map(|(name, digest)| (format!("image {name}"), digest)))
                .collect(),
        )
    }
}

impl Provisioner {
    pub(super) fn new(context: Arc<SessionContext>) -> Self {
        Self {
            context,
            images: Mutex::default(),
            pool: OnceCell::new(),
            emulators: OnceCell::new(),
            parked: ParkedWorkers::default(),
        }
    }

    /// The workers, on an engine that is connected to on first use.
    pub async fn pool(&self) -> Result<&Arc<Pool>> {
        let connect = async || {
            let engine =
                engine::connect(&self.context.options.engine, self.context.engine_context())
                    .await?;
            let mut jobs = self.context.jobs();
            // Docker Desktop's virtual machine may have fewer processors than its host.
            if self.context.options.jobs.is_none()
                && let Some(processors) = engine.processors().await
            {
                jobs = jobs.min(processors.get());
            }
            Ok(Pool::new(engine, jobs))
        };
        self.pool.get_or_try_init(connect).await
    }

    /// Ends when no cell holds a worker.
    pub(super) async fn drained(&self) {
        if let Some(pool) = self.pool.get() {
            pool.drained().await;
        }
    }

    /// The emulators of clouds. None runs until a cell calls it.
    pub(super) async fn emulators(&self) -> Result<&Arc<Emulators>> {
        let engine = self.pool().await?.engine();
        let create = async || {
            let images = EmulatorImages::new(self.context.clone(), engine.clone());
            Arc::new(Emulators::new(engine.clone(), Arc::new(images)))
        };
        Ok(self.emulators.get_or_init(create).await)
    }

    /// Keeps the worker of a cell that took shortcuts, with its providers running, for a later one.
    pub(super) async fn park(
        &self,
        lease: WorkerLease,
        warm: WarmProviders,
        prepared: &Prepared,
    ) -> Result<()> {
        if let Some(providers) = warm
            .leave(&lease, prepared)
            .await
            .or_log("cannot keep a worker")
            && !providers.is_empty()
            && let Some(worker) = lease.park()
        {
            // A search may go back and forth between two versions in each job.
            let most = 2 * self.context.jobs();
            self.parked
                .put(self.pool().await?, most, &prepared.image, worker, providers);
        }
        Ok(())
    }

    pub(super) async fn close(&self) {
        if let Some(emulators) = self.emulators.get() {
            emulators.close().await;
        }
        if let Some(pool) = self.pool.get() {
            self.parked.clear(pool);
            pool.close().await;
            self.context
                .store
                .trim(self.context.project.settings.limits.store);
        }
    }

    pub async fn platform(&self, cell: &Cell) -> Result<Platform> {
        let forced = self
            .context
            .options
            .platform
            .or(cell.scenario().platform)
            .or(self.context.project.settings.platform);
        Ok(forced.unwrap_or(self.pool().await?.engine().platform()))
    }

    /// Builds the image of `cell`, unless it is built.
    pub async fn image(&self, cell: &Cell) -> Result<Image> {
        let platform = self.platform(cell).await?;
        let key = format!(
            "{:?} {:?} {platform}",
            cell.axes.image(),
            self.context.images.reference(cell)?
        );
        let slot = self.images.lock().entry(key).or_default().clone();
        let build = async {
            let recipe = self
                .context
                .images
                .recipe(cell, platform, &self.context.catalog)
                .await?;
            self.pool().await?.engine().image(&recipe).await
        };
        let built = slot
            .get_or_init(async || build.await.map_err(|error| format!("{error:#}")))
            .await;
        built.clone().map_err(|reason| anyhow!(reason))
    }

    pub async fn prepare(&self, cell: &Cell) -> Result<Prepared> {
        let platform = self.platform(cell).await?;
        let steps = cell.steps(self.context.profile);
        let core_of_image = if self.context.images.brings_core(cell) {
            cell.axes.core()
        } else {
            None
        };
        let entry = async |component: Component, core: Product, revision: &Revision| {
            if let Revision::Commit(id) = revision {
                self.build_commit(&component, id, platform).await?;
            }
            let program = self
                .context
                .catalog
                .program(
                    ProgramRef {
                        component: &component,
                        core,
                    },
                    revision,
                    platform,
                )
                .await?;
            let packed = cell.scenario().install == Install::Packed
                && matches!(component, Component::Provider(_));
            let zip = if packed {
                Some(self.context.catalog.packed(&program).await?)
            } else {
                None
            };
            anyhow::Ok(MirrorEntry { program, zip })
        };
        let of_step = async |step: &PlannedStep| {
            let (product, revision) = (step.core.0, &step.core.1);
            let image_has_core = core_of_image == Some((product, revision));
            let programs = step.programs().skip(image_has_core.into());
            let entries = programs.map(|(component, revision)| {
                let registry = registry_of(&component, product, &step.files);
                entry(component, registry, revision)
            });
            let mut entries = try_join_all(entries.collect_vec()).await?;
            let core = if image_has_core {
                None
            } else {
                Some(entries.remove(0))
            };
            anyhow::Ok(StepPrograms {
                core,
                providers: entries,
            })
        };
        let programs = try_join_all(steps.iter().map(of_step).collect_vec());
        // The programs' error comes first: an unknown version is also why its image is missing.
        let (programs, image) = tokio::join!(programs, self.image(cell));
        Ok(Prepared {
            programs: programs?,
            launchers: Vec::new(),
            image: image?,
            cell: cell.clone(),
            steps,
        })
    }
}
