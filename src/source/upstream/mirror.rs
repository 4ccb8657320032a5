//! Network and filesystem mirrors of providers. Neither kind has signatures.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::task::spawn_blocking;

use super::archive::Unpacked;
use super::{FetchRequest, ReleaseSource, releases};
use crate::axis::ProviderId;
use crate::matrix::BaseUrl;
use crate::source::Release;
use crate::source::access::host_of;
use crate::source::web::{Document, Web, follow, optional, shown};
use crate::store::{Digest, Fetched, stamp};

/// One provider in a network mirror.
pub struct NetworkMirror<'a> {
    pub web: &'a Web,
    pub base: &'a BaseUrl,
    /// `HOST/NAMESPACE/TYPE`.
    pub address: String,
}

impl NetworkMirror<'_> {
    async fn ask(&self, name: &str) -> Result<Document> {
        // Without the dot, a host with a port would read as a scheme.
        let url = self
            .base
            .0
            .join(&format!("./{}/{name}.json", self.address))?;
        self.web.get(&url).token_of(&host_of(&url)).document().await
    }
}

#[async_trait]
impl ReleaseSource for NetworkMirror<'_> {
    fn origin(&self) -> String {
        format!("{}{}", self.base, self.address)
    }

    async fn releases(&self) -> Result<Vec<Release>> {
        #[derive(Deserialize)]
        struct Index {
            versions: BTreeMap<String, IgnoredAny>,
        }
        let Some(index) = optional(self.ask("index").await)? else {
            return Ok(Vec::new());
        };
        Ok(releases(index.json::<Index>()?.versions.keys()))
    }

    async fn fetch(&self, request: FetchRequest<'_>) -> Result<Fetched> {
        #[derive(Deserialize)]
        struct Listing {
            archives: BTreeMap<String, Archive>,
        }
        #[derive(Deserialize)]
        struct Archive {
            url: String,
            hashes: Option<Vec<String>>,
        }
        let listing = self.ask(&request.version.to_string()).await?;
        let archive = listing
            .json::<Listing>()?
            .archives
            .remove(&request.target());
        let archive = archive.with_context(|| request.no_build())?;
        let (url, listed) = (
            follow(&listing.url, &archive.url)?,
            archive.hashes.unwrap_or_default(),
        );
        let (unpacked, component) = (
            request.download(self.web, &url, None).await?,
            request.component.clone(),
        );
        spawn_blocking(move || {
            let of_zip = unpacked
                .checksum
                .iter()
                .any(|checksum| listed.contains(&format!("zh:{checksum}")));
            ensure!(
                listed.is_empty()
                    || of_zip
                    || unpacked
                        .content_hashes()?
                        .iter()
                        .any(|hash| listed.contains(hash)),
                "{} has none of the checksums that the mirror lists for it",
                shown(&url)
            );
            unpacked.into_package(&component)
        })
        .await?
    }
}

/// One provider's folder in a mirror, which may hold both layouts.
pub struct FilesystemMirror<'a> {
    pub folder: PathBuf,
    /// The folder as matrix.yaml names it, which is the same on every machine.
    pub written: PathBuf,
    pub id: &'a ProviderId,
}

#[async_trait]
impl ReleaseSource for FilesystemMirror<'_> {
    fn origin(&self) -> String {
        self.written.display().to_string()
    }

    fn state(&self) -> Option<Digest> {
        let entries = walkdir::WalkDir::new(&self.folder)
            .follow_links(true)
            .into_iter()
            .flatten();
        let stamps = entries.filter_map(|entry| {
            Some((
                entry.path().to_owned(),
                stamp(&entry.path().metadata().ok()?),
            ))
        });
        Some(Digest::of(format!("{:?}", stamps.sorted().collect_vec())))
    }

    async fn releases(&self) -> Result<Vec<Release>> {
        let entries = std::fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten();
        let packed = format!("{}_", self.id.program());
        Ok(releases(entries.filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            Some(
                name.strip_prefix(&packed)
                    .unwrap_or(&name)
                    .split('_')
                    .next()?
                    .to_owned(),
            )
        })))
    }

    async fn fetch(&self, request: FetchRequest<'_>) -> Result<Fetched> {
        let (version, target) = (request.version, request.target());
        let zip = self
            .folder
            .join(format!("{}_{version}_{target}.zip", self.id.program()));
        let folder = self.folder.join(format!("{version}/{target}"));
        ensure!(zip.is_file() || folder.is_dir(), request.no_build());
        let (into, component) = (request.folder.to_owned(), request.component.clone());
        spawn_blocking(move || {
            let unpacked = if folder.is_dir() {
                Unpacked::from_folder(&folder, &into)
            } else {
                Unpacked::from_zip(&zip, Digest::of_file(&zip)?, &into)
            };
            unpacked?.into_package(&component)
        })
        .await?
    }
}
