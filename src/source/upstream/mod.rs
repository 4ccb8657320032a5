//! The upstream profile's binaries: the vendors' releases, registries and mirrors.

mod archive;
mod cores;
mod mirror;
mod providers;
mod signature;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use url::Url;

use self::archive::Unpacked;
use self::cores::{KeySource, Vendor};
use self::mirror::{FilesystemMirror, NetworkMirror};
use self::providers::Registry;
use super::registry::{DISCOVERY_PATH, Registries};
use super::web::{Web, shown};
use super::{ProgramRef, Release, RemoteHost, Source};
use crate::axis::{Component, Platform, Product, Version};
use crate::event::Task;
use crate::matrix::MirrorPlace;
use crate::store::{Digest, Fetched};

/// The source of the upstream profile.
pub struct UpstreamSource(pub(super) Registries);

/// One place that has the releases of one program.
#[async_trait]
trait ReleaseSource: Send + Sync {
    fn origin(&self) -> String;

    fn state(&self) -> Option<Digest> {
        None
    }

    async fn releases(&self) -> Result<Vec<Release>>;

    async fn fetch(&self, request: FetchRequest<'_>) -> Result<Fetched>;
}

/// One release to fetch, and where to put it.
#[derive(Clone, Copy)]
struct FetchRequest<'a> {
    component: &'a Component,
    version: &'a Version,
    platform: Platform,
    folder: &'a Path,
    task: &'a Task,
}

impl FetchRequest<'_> {
    /// The platform as releases spell it.
    fn target(&self) -> String {
        format!("linux_{}", self.platform.arch())
    }

    fn no_build(&self) -> String {
        let hint = match self.platform {
            Platform::Arm64 => {
                "; pass `--platform amd64`, or put `platform: amd64` in the scenario, to run it under emulation"
            }
            Platform::Amd64 => "",
        };
        format!("it has no build for {}{hint}", self.platform)
    }

    /// Downloads a zip, and unpacks it only if it has the checksum `expected`.
    async fn download(&self, web: &Web, url: &Url, expected: Option<&Digest>) -> Result<Unpacked> {
        let path = self.folder.join("download.zip");
        let checksum = web
            .get(url)
            .download(&path, archive::MAX_DOWNLOAD, self.task)
            .await?;
        if let Some(expected) = expected {
            ensure!(
                checksum == *expected,
                "{} has the checksum {checksum}, not {expected}",
                shown(url)
            );
        }
        self.unpack(path, checksum)
            .await
            .with_context(|| format!("cannot unpack {}", shown(url)))
    }

    async fn unpack(&self, zip: PathBuf, checksum: Digest) -> Result<Unpacked> {
        let folder = self.folder.to_owned();
        tokio::task::spawn_blocking(move || Unpacked::from_zip(&zip, checksum, &folder)).await?
    }
}

/// The releases among `names`, without dates. A name that is no version is skipped.
fn releases(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Release> {
    let versions = names
        .into_iter()
        .filter_map(|name| name.as_ref().parse::<Version>().ok());
    versions.map(Release::from).collect()
}

impl UpstreamSource {
    fn source_of<'a>(&'a self, wanted: ProgramRef<'a>) -> Result<Box<dyn ReleaseSource + 'a>> {
        let registries = &self.0;
        let id = match wanted.component {
            Component::Core(product) => return Ok(Box::new(Vendor::new(*product, registries)?)),
            Component::Provider(id) => id,
        };
        let host = id.host_for(wanted.core);
        let address = [host, &id.namespace, &id.name];
        let mirror = registries
            .project
            .settings
            .sources
            .providers
            .iter()
            .find(|mirror| mirror.includes(address));
        Ok(match mirror.map(|mirror| &mirror.place) {
            Some(MirrorPlace::Network(base)) => Box::new(NetworkMirror {
                web: &registries.web,
                base,
                address: address.join("/"),
            }),
            Some(MirrorPlace::Filesystem(path)) => {
                let written = path.join(address.join("/"));
                Box::new(FilesystemMirror {
                    folder: registries.project.resolve(&written),
                    written,
                    id,
                })
            }
            None => {
                let site = registries
                    .site(host)
                    .with_context(|| format!("the provider {id}"))?;
                Box::new(Registry {
                    registries,
                    host,
                    site,
                    id,
                })
            }
        })
    }
}

#[async_trait]
impl Source for UpstreamSource {
    fn origin(&self, wanted: ProgramRef<'_>) -> Result<String> {
        Ok(self.source_of(wanted)?.origin())
    }

    fn local_state(&self, wanted: ProgramRef<'_>) -> Option<Digest> {
        self.source_of(wanted).ok()?.state()
    }

    fn hosts(&self) -> Result<Vec<RemoteHost>> {
        let mut hosts = Vec::new();
        let mut add = |purpose: String, url: Url| hosts.push(RemoteHost { purpose, url });
        for product in Product::ALL {
            let vendor = Vendor::new(product, &self.0)?;
            add(format!("{product} versions"), vendor.index);
            add(format!("{product} releases"), vendor.url);
            if let KeySource::Url(url) = vendor.key {
                add(format!("{product}'s signing key"), url);
            }
            let registry = self.0.site(product.registry())?.join(DISCOVERY_PATH)?;
            add(format!("{product}'s providers and modules"), registry);
        }
        for mirror in &self.0.project.settings.sources.providers {
            if let MirrorPlace::Network(base) = &mirror.place {
                add("mirrored providers".to_owned(), base.0.clone());
            }
        }
        Ok(hosts)
    }

    async fn releases(&self, wanted: ProgramRef<'_>) -> Result<Vec<Release>> {
        self.source_of(wanted)?.releases().await
    }

    async fn fetch(
        &self,
        wanted: ProgramRef<'_>,
        version: &Version,
        platform: Platform,
        folder: &Path,
        task: &Task,
    ) -> Result<Fetched> {
        self.source_of(wanted)?
            .fetch(FetchRequest {
                component: wanted.component,
                version,
                platform,
                folder,
                task,
            })
            .await
    }
}
