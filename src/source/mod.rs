//! Where binaries come from: a [`Source`] for each profile, behind one [`Catalog`].

mod access;
mod catalog;
mod client;
mod commits;
mod conda;
mod git;
mod history;
mod hosts;
mod modules;
mod own_builds;
mod packed;
mod registry;
mod stand_in;
mod upstream;
mod web;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
pub use catalog::{Catalog, Program};
pub use client::http_client;
pub use commits::Commit;
pub use conda::Conda;
pub use history::{ChangedLine, CommitRange, History, LoggedCommit, Origin};
pub use hosts::{RemoteHost, probe};
pub use modules::{ModulePicks, Modules, VersionedCall, check_computed_sources};
use serde::{Deserialize, Serialize};
pub use stand_in::StandInSource;

use self::registry::Registries;
use self::upstream::UpstreamSource;
use crate::axis::{Component, Platform, Product, Profile, Version};
use crate::event::Task;
use crate::matrix::{Grants, LockMode, Project};
use crate::store::{Digest, Fetched, Store};

/// How long a list of versions is used before the source is asked again.
const LISTING_LIFE: Duration = Duration::from_hours(1);

/// How old a cached listing may be. Offline, any is better than none.
fn max_listing_age(offline: bool, mode: LockMode) -> Duration {
    match mode {
        _ if offline => Duration::MAX,
        LockMode::Refresh => Duration::ZERO,
        LockMode::Extend | LockMode::Strict => LISTING_LIFE,
    }
}

/// A program, and the core whose registry it comes from. OpenTofu's registry has its own builds of
/// providers.
#[derive(Debug, Clone, Copy)]
pub struct ProgramRef<'a> {
    pub component: &'a Component,
    pub core: Product,
}

/// One published version.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    pub version: Version,
    /// When its vendor published it, in Unix seconds, where the source knows.
    pub published: Option<u64>,
    /// The registry says that no cell can run it, so no range selects it. It has no Linux build, or
    /// speaks only the plugin protocol of Terraform 0.11.
    #[serde(default, skip_serializing_if = "crate::yaml::is_default")]
    pub cannot_run: bool,
}

impl From<Version> for Release {
    fn from(version: Version) -> Self {
        Self {
            version,
            published: None,
            cannot_run: false,
        }
    }
}

/// Lists and fetches releases. The catalog does the caching, the locking and the lock file.
#[async_trait]
pub trait Source: Send + Sync {
    /// Says where `wanted` comes from. It is shown in errors and keys the store, so two places
    /// that may hold different builds must have different origins.
    fn origin(&self, wanted: ProgramRef<'_>) -> Result<String>;

    /// For a source that is a folder on this machine, a digest that changes when its files do. Such
    /// a source works offline, and the store's copy is out of date once the digest differs.
    fn local_state(&self, _: ProgramRef<'_>) -> Option<Digest> {
        None
    }

    /// The hosts that this source downloads from itself, for `doctor` to check.
    fn hosts(&self) -> Result<Vec<RemoteHost>> {
        Ok(Vec::new())
    }

    /// Every release, in any order.
    async fn releases(&self, wanted: ProgramRef<'_>) -> Result<Vec<Release>>;

    /// Downloads and checks one listed release into the empty `folder`.
    async fn fetch(
        &self,
        wanted: ProgramRef<'_>,
        version: &Version,
        platform: Platform,
        folder: &Path,
        task: &Task,
    ) -> Result<Fetched>;
}

/// The one source of a profile.
pub fn for_profile(
    profile: Profile,
    project: &Arc<Project>,
    grants: &Grants,
    store: &Store,
) -> Result<Box<dyn Source>> {
    match profile {
        Profile::StandIn => Ok(Box::new(StandInSource::new(store.clone(), project.clone()))),
        Profile::Upstream => Ok(Box::new(UpstreamSource(Registries::new(
            profile, project, grants, store,
        )))),
    }
}
