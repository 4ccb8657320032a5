//! Gathers what a cell needs before it takes a worker: its image and its binaries.

mod commit;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::future::try_join_all;
use itertools::Itertools;
use tokio::sync::{Mutex, OnceCell};

use super::Session;
use crate::axis::{Component, Platform, Product, Revision};
use crate::engine::Image;
use crate::matrix::{Cell, PlannedStep};
use crate::scenario::Install;
use crate::source::ProgramRef;
use crate::store::Blob;
use crate::terraform::MirrorEntry;

/// Each image of the session, or why it cannot be had. Neither is tried twice.
#[derive(Default)]
pub(super) struct BuiltImages(Mutex<HashMap<String, Arc<OnceCell<Built>>>>);

type Built = Result<Image, String>;

/// The digest of each executable and of the image's base, by name.
pub type Digests = Arc<BTreeMap<String, String>>;

/// A cell with everything at hand.
pub struct Prepared {
    pub cell: Cell,
    pub image: Image,
    pub steps: Vec<PlannedStep>,
    /// For each step: its core, unless that is the image's own, and its providers.
    pub programs: Vec<(Option<MirrorEntry>, Vec<MirrorEntry>)>,
}

impl Prepared {
    fn entries(&self) -> impl Iterator<Item = &MirrorEntry> {
        self.programs
            .iter()
            .flat_map(|(core, providers)| core.iter().chain(providers))
    }

    /// What the worker has to have.
    pub fn blobs(&self) -> Vec<Blob> {
        let needed = |entry: &'_ MirrorEntry| match &entry.zip {
            Some(zip) => vec![zip.clone()],
            None => entry.program.package.blobs().cloned().collect(),
        };
        self.entries()
            .flat_map(needed)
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

impl Session {
    pub async fn platform(&self, cell: &Cell) -> Result<Platform> {
        let forced = self
            .options
            .platform
            .or(cell.scenario().platform)
            .or(self.project.settings.platform);
        Ok(forced.unwrap_or(self.pool().await?.engine().platform()))
    }

    /// Builds the image of `cell`, unless it is built.
    pub async fn image(&self, cell: &Cell) -> Result<Image> {
        let platform = self.platform(cell).await?;
        let key = format!(
            "{:?} {:?} {platform}",
            cell.axes.image(),
            self.images.reference(cell)?
        );
        let slot = self.built.0.lock().await.entry(key).or_default().clone();
        let build = async {
            let recipe = self.images.recipe(cell, platform, &self.catalog).await?;
            self.pool().await?.engine().image(&recipe).await
        };
        let built = slot
            .get_or_init(async || build.await.map_err(|error| format!("{error:#}")))
            .await;
        built.clone().map_err(|reason| anyhow!(reason))
    }

    pub async fn prepare(&self, cell: &Cell) -> Result<Prepared> {
        let platform = self.platform(cell).await?;
        let steps = cell.steps(self.profile);
        let brought = cell.axes.core().filter(|_| self.images.brings_core(cell));
        let entry = async |component: Component, core: Product, revision: &Revision| {
            if let Revision::Commit(id) = revision {
                self.build_commit(&component, id, platform).await?;
            }
            let program = self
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
                Some(self.catalog.packed(&program).await?)
            } else {
                None
            };
            anyhow::Ok(MirrorEntry { program, zip })
        };
        let of_step = async |step: &PlannedStep| {
            let (product, revision) = (step.core.0, &step.core.1);
            let own_core = brought == Some((product, revision));
            let programs = step.programs().skip(own_core.into());
            let entries = programs.map(|(component, revision)| entry(component, product, revision));
            let mut entries = try_join_all(entries.collect_vec()).await?;
            anyhow::Ok(((!own_core).then(|| entries.remove(0)), entries))
        };
        let programs = try_join_all(steps.iter().map(of_step).collect_vec());
        // The programs' error comes first: an unknown version is also why its image is missing.
        let (programs, image) = tokio::join!(programs, self.image(cell));
        Ok(Prepared {
            programs: programs?,
            image: image?,
            cell: cell.clone(),
            steps,
        })
    }
}
