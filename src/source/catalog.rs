//! Answers "which versions?" and "give me this one", through the lock file and the store.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use tokio::sync::{Mutex, Semaphore};

use super::{Release, Source, Wanted};
use crate::axis::{Component, Constraint, Pick, Platform, Revision, Value, Version};
use crate::error::bad_input;
use crate::event::Events;
use crate::matrix::{Lock, LockMode};
use crate::store::{Blob, Fetched, Package, Store};
use crate::text::list;

/// How long a list of versions is used before the source is asked again.
const LISTING_LIFE: Duration = Duration::from_hours(1);
const PARALLEL_FETCHES: usize = 4;

/// One build of a program, in the store.
#[derive(Debug, Clone)]
pub struct Program {
    pub component: Component,
    pub revision: Revision,
    pub package: Package,
}

impl Program {
    /// The version that a core is told it has.
    pub fn version(&self) -> &Version {
        static UNRELEASED: Version = Version::UNRELEASED;
        self.revision.release().unwrap_or(&UNRELEASED)
    }

    /// The name of a provider's executable in a mirror.
    pub fn file_name(&self) -> String {
        format!("{}_v{}", self.component.program(), self.version())
    }
}

pub struct Catalog {
    source: Box<dyn Source>,
    store: Store,
    lock: Arc<Lock>,
    offline: bool,
    events: Events,
    /// The lists that this process asked the source for. They are not asked for twice.
    listed: Mutex<HashMap<String, Arc<[Release]>>>,
    fetches: Semaphore,
}

impl Catalog {
    pub fn new(
        source: Box<dyn Source>,
        store: Store,
        lock: Arc<Lock>,
        offline: bool,
        events: Events,
    ) -> Self {
        let fetches = Semaphore::new(PARALLEL_FETCHES);
        Self { source, store, lock, offline, events, listed: Mutex::default(), fetches }
    }

    /// Every release, oldest first.
    pub async fn releases(&self, wanted: Wanted<'_>) -> Result<Arc<[Release]>> {
        let refresh = self.lock.mode() == LockMode::Refresh;
        self.listing(wanted, if refresh { Duration::ZERO } else { LISTING_LIFE }).await
    }

    async fn listing(&self, wanted: Wanted<'_>, max_age: Duration) -> Result<Arc<[Release]>> {
        let (origin, component) = (self.source.origin(wanted)?, wanted.component);
        let key = format!("releases of {component} at {origin}");
        let mut listed = self.listed.lock().await;
        if let Some(releases) = listed.get(&key) {
            return Ok(releases.clone());
        }
        if let Some((releases, age)) = self.store.recall::<Vec<Release>>(&key)
            && (self.offline || age < max_age)
        {
            return Ok(releases.into());
        }
        ensure!(
            !self.offline,
            "the versions of {component} are not in the store, and --offline forbids asking"
        );
        let _task = self.events.task(format!("Listing {component}"));
        let releases = self.source.releases(wanted).await;
        let mut releases = releases.with_context(|| format!("cannot list {component} at {origin}"))?;
        releases.sort_by(|a, b| a.version.cmp(&b.version));
        releases.dedup_by(|a, b| a.version == b.version);
        self.store.remember(&key, &releases)?;
        Ok(listed.entry(key).or_insert(releases.into()).clone())
    }

    /// The builds that `pick` selects, oldest first.
    pub async fn select(&self, wanted: Wanted<'_>, pick: &Pick) -> Result<Vec<Revision>> {
        let versions = match pick {
            Pick::Exact(Value::Revision(Revision::Local(path))) if !path.is_file() => {
                return Err(bad_input!("{}: {} is not a file", wanted.component, path.display()));
            }
            Pick::Exact(value) => return Ok(value.revision().cloned().into_iter().collect()),
            Pick::Latest => vec![self.newest(wanted, &Constraint::default()).await?],
            Pick::Range(range) => self.range(wanted, range, false).await?,
            Pick::Git(_) => bail!("git ranges cannot be built yet"),
        };
        Ok(versions.into_iter().map(Revision::Release).collect())
    }

    /// The newest release that `constraint` allows.
    pub async fn newest(&self, wanted: Wanted<'_>, constraint: &Constraint) -> Result<Version> {
        self.range(wanted, constraint, true).await?.pop().context("matrix.lock pins a range to nothing")
    }

    async fn range(&self, wanted: Wanted<'_>, range: &Constraint, newest_only: bool) -> Result<Vec<Version>> {
        if let Some(version) = range.exact() {
            return Ok(vec![version.clone()]);
        }
        let key = format!("{} {}{range}", wanted.component, if newest_only { "newest of " } else { "" });
        if let Some(versions) = self.lock.range(&key)? {
            return Ok(versions);
        }
        let releases = self.releases(wanted).await?;
        let all = releases.iter().map(|release| &release.version);
        let selected = all.filter(|version| range.selects(version)).cloned();
        let versions = if newest_only { selected.tail(1).collect_vec() } else { selected.collect() };
        if versions.is_empty() {
            return Err(self.lacks(wanted, range, range.bounds().next(), &releases));
        }
        self.lock.pin_range(&key, &versions);
        Ok(versions)
    }

    /// One build, fetched if the store lacks it.
    pub async fn program(
        &self,
        wanted: Wanted<'_>,
        revision: &Revision,
        platform: Platform,
    ) -> Result<Program> {
        let package = match revision {
            Revision::Release(version) => self.release(wanted, version, platform).await?,
            Revision::Local(path) => {
                self.local(path).await.with_context(|| format!("cannot read {revision}"))?
            }
            Revision::Commit(_) => bail!("git ranges cannot be built yet"),
        };
        Ok(Program { component: wanted.component.clone(), revision: revision.clone(), package })
    }

    /// A provider as a zip.
    pub async fn packed(&self, provider: &Program) -> Result<Blob> {
        super::packed::packed(&self.store, &provider.package, &provider.file_name()).await
    }

    async fn release(&self, wanted: Wanted<'_>, version: &Version, platform: Platform) -> Result<Package> {
        let origin = self.source.origin(wanted)?;
        let name = format!("{} {version}", wanted.component);
        let key = format!("{name} {platform} from {origin}");
        let fetch = async |folder: std::path::PathBuf| {
            ensure!(!self.offline, "{name} is not in the store, and --offline forbids fetching it");
            let has = |releases: &[Release]| releases.iter().any(|release| release.version == *version);
            if !has(&self.releases(wanted).await?) {
                // It may have been published since the list was kept.
                let releases = self.listing(wanted, Duration::ZERO).await?;
                ensure!(has(&releases), self.lacks(wanted, version, Some(version), &releases));
            }
            let _slot = self.fetches.acquire().await?;
            let task = self.events.task(format!("Fetching {name}"));
            let fetched = self.source.fetch(wanted, version, platform, &folder, &task).await;
            let fetched = fetched.with_context(|| format!("cannot fetch {name} from {origin}"))?;
            self.check(&key, fetched.checksum.as_ref())?;
            Ok(fetched)
        };
        let package = self.store.package(&key, fetch).await?;
        self.check(&key, package.checksum.as_ref())?;
        Ok(package)
    }

    fn check(&self, key: &str, checksum: Option<&crate::store::Digest>) -> Result<()> {
        checksum.map_or(Ok(()), |checksum| self.lock.check_download(key, checksum.as_str()))
    }

    /// A copy of the person's own build, taken again whenever the file has changed.
    async fn local(&self, path: &Path) -> Result<Package> {
        let (path, file) = (path.canonicalize()?, path.metadata()?);
        let key =
            format!("{} of {} bytes at {}.{}", path.display(), file.len(), file.ctime(), file.ctime_nsec());
        let copy = async |folder: std::path::PathBuf| {
            tokio::fs::copy(&path, folder.join("build")).await?;
            Ok(Fetched::built(folder.join("build")))
        };
        self.store.package(&key, copy).await
    }

    fn lacks(
        &self,
        wanted: Wanted<'_>,
        asked: impl std::fmt::Display,
        near: Option<&Version>,
        releases: &[Release],
    ) -> anyhow::Error {
        let (origin, component) = (self.source.origin(wanted).unwrap_or_default(), wanted.component);
        let versions = releases.iter().map(|release| &release.version).filter(|at| !at.is_prerelease());
        let (below, above): (Vec<_>, Vec<_>) =
            versions.partition(|version| near.is_none_or(|near| *version < near));
        match below.last().into_iter().chain(above.first()).collect_vec()[..] {
            [] => anyhow!("there is no {component} at {origin}"),
            ref nearest => {
                anyhow!("there is no {component} {asked} at {origin}; nearest: {}", list(nearest, "and"))
            }
        }
    }
}
