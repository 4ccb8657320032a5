//! Packages: the files of one download or build, made once however many ask at the same time.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::{Blob, Digest, Store};
use crate::disk;
use crate::scenario::FilePath;

/// What a source left in the folder that it was given.
#[derive(Debug)]
pub struct Fetched {
    /// The main file: for a program, its executable.
    pub main: PathBuf,
    /// Other files that belong beside it, by their names there.
    pub others: BTreeMap<FilePath, PathBuf>,
    /// The SHA-256 of what was downloaded, for matrix.lock. A build has none.
    pub checksum: Option<Digest>,
}

impl Fetched {
    /// One file that was built, not downloaded.
    pub fn built(main: PathBuf) -> Self {
        Self {
            main,
            others: BTreeMap::new(),
            checksum: None,
        }
    }
}

/// A package's files in the store.
#[derive(Debug, Clone)]
pub struct Package {
    pub main: Blob,
    pub others: BTreeMap<FilePath, Blob>,
    pub checksum: Option<Digest>,
}

impl Package {
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        [&self.main].into_iter().chain(self.others.values())
    }
}

/// The stored record of which blobs make up a package.
#[derive(Serialize, Deserialize)]
pub(super) struct Index {
    key: String,
    pub main: Digest,
    others: BTreeMap<FilePath, Digest>,
    checksum: Option<Digest>,
}

impl Store {
    /// The package called `key`. If the store lacks any of it, `make` writes it into an empty
    /// folder, while other processes that want it wait.
    pub async fn package<F>(&self, key: &str, make: impl FnOnce(PathBuf) -> F) -> Result<Package>
    where
        F: Future<Output = Result<Fetched>>,
    {
        if let Some(package) = self.stored(key).await {
            return Ok(package);
        }
        let _only_maker = self.exclusive(key).await?;
        if let Some(package) = self.stored(key).await {
            return Ok(package);
        }
        let scratch = self.scratch()?;
        let fetched = make(scratch.path().to_owned()).await?;
        let (store, key) = (self.clone(), key.to_owned());
        spawn_blocking(move || {
            let _until_adopted = scratch;
            let others = fetched
                .others
                .into_iter()
                .map(|(name, path)| Ok((name, store.adopt(&path)?)));
            let others: BTreeMap<_, _> = others.collect::<Result<_>>()?;
            let package = Package {
                main: store.adopt(&fetched.main)?,
                others,
                checksum: fetched.checksum,
            };
            let index = Index {
                main: package.main.digest.clone(),
                others: package
                    .others
                    .iter()
                    .map(|(name, blob)| (name.clone(), blob.digest.clone()))
                    .collect(),
                checksum: package.checksum.clone(),
                key,
            };
            disk::replace(
                &store.keyed("packages", &index.key),
                serde_json::to_vec(&index)?,
            )?;
            anyhow::Ok(package)
        })
        .await?
        .context("cannot write to the store")
    }

    /// The package called `key`, if the store has all of it.
    pub async fn stored(&self, key: &str) -> Option<Package> {
        let (store, path) = (self.clone(), self.keyed("packages", key));
        let open = move || {
            let index: Index = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
            let others = index
                .others
                .into_iter()
                .map(|(name, digest)| Some((name, store.blob(&digest)?)));
            let others = others.collect::<Option<_>>()?;
            Some(Package {
                main: store.blob(&index.main)?,
                others,
                checksum: index.checksum,
            })
        };
        spawn_blocking(open).await.ok()?
    }
}
