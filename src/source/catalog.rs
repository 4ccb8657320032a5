//! The catalog lists versions and fetches programs. It adds the store and matrix.lock to a source.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::own_builds::OwnBuilds;
use super::{Commit, ProgramRef, Release, RemoteHost, Source, max_listing_age};
use crate::axis::{CommitId, Component, Constraint, Pick, Platform, Revision, Value, Version};
use crate::event::Events;
use crate::matrix::{Lock, LockMode};
use crate::store::{Blob, Package, Store, ensure_online};
use crate::text::list;

const PARALLEL_FETCHES: usize = 4;

/// One build of a program, in the store.
#[derive(Debug, Clone)]
pub struct Program {
    pub component: Component,
    pub revision: Revision,
    pub package: Package,
}

impl Program {
    /// Its release version, or the placeholder that a local build or a commit is installed as.
    pub fn version(&self) -> &Version {
        static UNRELEASED: Version = Version::UNRELEASED;
        self.revision.release().unwrap_or(&UNRELEASED)
    }

    /// The name of a provider's executable in a mirror.
    pub fn file_name(&self) -> String {
        format!("{}_v{}", self.component.program(), self.version())
    }
}

/// The cores and providers that a command can use: releases, local builds and commits.
pub struct Catalog {
    source: Box<dyn Source>,
    store: Store,
    max_size: ByteSize,
    lock: Arc<Lock>,
    offline: bool,
    events: Events,
    /// The listings that this process has fetched. Even `--refresh` does not fetch one twice.
    listed: Mutex<HashMap<String, Vec<Release>>>,
    fetches: Semaphore,
    own_builds: OwnBuilds,
}

impl Catalog {
    pub fn new(
        source: Box<dyn Source>,
        store: Store,
        max_size: ByteSize,
        lock: Arc<Lock>,
        offline: bool,
        events: Events,
    ) -> Self {
        let fetches = Semaphore::new(PARALLEL_FETCHES);
        let own_builds = OwnBuilds::new(store.clone(), offline);
        Self {
            source,
            store,
            max_size,
            lock,
            offline,
            events,
            listed: Mutex::default(),
            fetches,
            own_builds,
        }
    }

    /// Every release, oldest first.
    pub async fn releases(&self, wanted: ProgramRef<'_>) -> Result<Arc<[Release]>> {
        self.listing(wanted, self.lock.mode()).await
    }

    async fn listing(&self, wanted: ProgramRef<'_>, mode: LockMode) -> Result<Arc<[Release]>> {
        let (origin, component) = (self.source.origin(wanted)?, wanted.component);
        let (key, offline) = self.stored_as(wanted, format!("releases of {component} at {origin}"));
        let list = async {
            if let Some(releases) = self.listed.lock().get(&key) {
                return Ok(releases.clone());
            }
            ensure_online(offline, format!("the list of {component}'s versions"))?;
            let _task = self.events.task(format!("Listing {component}"));
            let releases = self.source.releases(wanted).await;
            let mut releases =
                releases.with_context(|| format!("cannot list {component} at {origin}"))?;
            releases.sort_by(|a, b| a.version.cmp(&b.version));
            releases.dedup_by(|a, b| a.version == b.version);
            tracing::debug!(%component, origin, count = releases.len(), "listed releases");
            self.listed.lock().insert(key.clone(), releases.clone());
            Ok(releases)
        };
        let max_age = max_listing_age(offline, mode);
        Ok(self.store.cached(&key, max_age, list).await?.into())
    }

    /// The store's key for `name`, and whether --offline keeps it from being fetched.
    fn stored_as(&self, wanted: ProgramRef<'_>, name: String) -> (String, bool) {
        match self.source.local_state(wanted) {
            Some(state) => (format!("{name} as {state}"), false),
            None => (name, self.offline),
        }
    }

    /// The builds that `pick` selects, oldest first. A path in it is relative to `base`.
    pub async fn select(
        &self,
        wanted: ProgramRef<'_>,
        pick: &Pick,
        base: &Path,
    ) -> Result<Vec<Revision>> {
        let component = wanted.component;
        let versions = match pick {
            Pick::Exact(Value::Revision(Revision::Local(path))) => {
                return Ok(vec![self.own_builds.add_path(component, path, base)?]);
            }
            Pick::Exact(Value::Revision(Revision::Commit(id))) => {
                return Ok(vec![Revision::Commit(self.commit(component, id)?.id())]);
            }
            Pick::Git(range) => {
                let _task = self
                    .events
                    .task(format!("Listing the commits of {component}"));
                return self.own_builds.add_range(component, range, base).await;
            }
            Pick::Exact(value) => value.release().cloned().into_iter().collect(),
            Pick::Latest => vec![self.newest(wanted, &Constraint::default()).await?],
            Pick::Range(range) => self.range(wanted, range, false).await?,
        };
        // A host that is not allowed is refused now, not in every cell.
        self.source.origin(wanted)?;
        Ok(versions.into_iter().map(Revision::Release).collect())
    }

    /// The newest release that `constraint` allows.
    pub async fn newest(&self, wanted: ProgramRef<'_>, constraint: &Constraint) -> Result<Version> {
        self.range(wanted, constraint, true)
            .await?
            .pop()
            .context("matrix.lock pins a range to nothing")
    }

    async fn range(
        &self,
        wanted: ProgramRef<'_>,
        range: &Constraint,
        newest_only: bool,
    ) -> Result<Vec<Version>> {
        self.source.origin(wanted)?;
        if let Some(version) = range.exact() {
            return Ok(vec![version.clone()]);
        }
        let key = format!(
            "{} {}{range}",
            wanted.component,
            if newest_only { "newest of " } else { "" }
        );
        if let Some(versions) = self.lock.range(&key)? {
            return Ok(versions);
        }
        let releases = self.releases(wanted).await?;
        let runnable = releases.iter().filter(|release| !release.cannot_run);
        let all = runnable.map(|release| &release.version);
        let selected = all.filter(|version| range.selects(version)).cloned();
        let versions = if newest_only {
            selected.tail(1).collect_vec()
        } else {
            selected.collect()
        };
        if versions.is_empty() {
            return Err(self.not_found(wanted, range, range.bounds().next(), &releases));
        }
        self.lock.pin_range(&key, &versions);
        Ok(versions)
    }

    /// Makes `commits` usable as versions of `component`, as a git range does.
    pub async fn add_commits(
        &self,
        component: &Component,
        commits: Vec<Commit>,
    ) -> Result<Vec<Revision>> {
        self.own_builds.add_commits(component, commits).await
    }

    /// A commit that a range has selected.
    pub fn commit(&self, component: &Component, id: &CommitId) -> Result<Commit> {
        self.own_builds.commit(component, id)
    }

    /// The hosts that releases are downloaded from.
    pub fn hosts(&self) -> Result<Vec<RemoteHost>> {
        self.source.hosts()
    }

    /// One build, fetched if the store lacks it. A commit has to have been built.
    pub async fn program(
        &self,
        wanted: ProgramRef<'_>,
        revision: &Revision,
        platform: Platform,
    ) -> Result<Program> {
        let package = match revision {
            Revision::Release(version) => self.release(wanted, version, platform).await?,
            Revision::Local(path) => self
                .own_builds
                .local(wanted.component, path)
                .await
                .with_context(|| format!("cannot read {revision}"))?,
            Revision::Commit(id) => {
                self.own_builds
                    .built(wanted.component, id, platform)
                    .await?
            }
        };
        Ok(Program {
            component: wanted.component.clone(),
            revision: revision.clone(),
            package,
        })
    }

    /// A provider as a zip.
    pub async fn packed(&self, provider: &Program) -> Result<Blob> {
        super::packed::packed(&self.store, &provider.package, &provider.file_name()).await
    }

    async fn release(
        &self,
        wanted: ProgramRef<'_>,
        version: &Version,
        platform: Platform,
    ) -> Result<Package> {
        let origin = self.source.origin(wanted)?;
        let name = format!("{} {version}", wanted.component);
        let key = format!("{name} {platform} from {origin}");
        let (stored_as, offline) = self.stored_as(wanted, key.clone());
        let fetch = async |folder: std::path::PathBuf| {
            ensure_online(offline, &name)?;
            let has =
                |releases: &[Release]| releases.iter().any(|release| release.version == *version);
            if !has(&self.releases(wanted).await?) {
                // It may have been published since the listing was cached.
                let releases = self.listing(wanted, LockMode::Refresh).await?;
                ensure!(
                    has(&releases),
                    self.not_found(wanted, version, Some(version), &releases)
                );
            }
            let _slot = self.fetches.acquire().await?;
            // Trim now and not only at the end, since a range's binaries may not all fit on the disk.
            let (store, max_size) = (self.store.clone(), self.max_size);
            tokio::task::spawn_blocking(move || store.trim(max_size)).await?;
            let task = self.events.task(format!("Fetching {name}"));
            let fetched = self
                .source
                .fetch(wanted, version, platform, &folder, &task)
                .await;
            let fetched = fetched.with_context(|| format!("cannot fetch {name} from {origin}"))?;
            tracing::debug!(name, origin, %platform, "fetched a release");
            self.check_against_lock(&key, fetched.checksum.as_ref())?;
            Ok(fetched)
        };
        let package = self.store.package(&stored_as, fetch).await?;
        self.check_against_lock(&key, package.checksum.as_ref())?;
        Ok(package)
    }

    fn check_against_lock(&self, key: &str, checksum: Option<&crate::store::Digest>) -> Result<()> {
        match checksum {
            Some(checksum) => self.lock.check_download(key, checksum.as_str()),
            None => Ok(()),
        }
    }

    /// The error for a version or range that the source lacks, with the nearest that it has.
    fn not_found(
        &self,
        wanted: ProgramRef<'_>,
        asked: impl std::fmt::Display,
        near: Option<&Version>,
        releases: &[Release],
    ) -> anyhow::Error {
        let (origin, component) = (
            self.source.origin(wanted).unwrap_or_default(),
            wanted.component,
        );
        let versions = releases
            .iter()
            .map(|release| &release.version)
            .filter(|at| !at.is_prerelease());
        let (below, above): (Vec<_>, Vec<_>) =
            versions.partition(|version| near.is_none_or(|near| *version < near));
        match below.last().into_iter().chain(above.first()).collect_vec()[..] {
            [] => anyhow!("there is no {component} at {origin}"),
            ref nearest => {
                anyhow!(
                    "there is no {component} {asked} at {origin}; nearest: {}",
                    list(nearest, "and")
                )
            }
        }
    }
}
