//! The stand-in profile's binaries: conda-forge's rebuilds, and the project's own stand-ins.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use async_trait::async_trait;
use sha2::{Digest as _, Sha256};
use tokio::process::Command;

use super::{Conda, ProgramRef, Release, Source};
use crate::axis::{Component, Platform, ProviderId, Version};
use crate::event::Task;
use crate::host;
use crate::matrix::{Project, StandInProvider};
use crate::store::{Digest, Fetched, Store};

/// The programs that the stand-in profile needs on the host.
const PROGRAMS: [&str; 3] = ["micromamba", "apt-get", "dpkg-deb"];

/// The source of the stand-in profile.
pub struct StandInSource {
    conda: Conda,
    project: Arc<Project>,
    /// The digest of each stand-in's sources, taken on first use.
    sources: BTreeMap<ProviderId, OnceLock<Digest>>,
}

impl StandInSource {
    pub fn new(store: Store, project: Arc<Project>) -> Self {
        let ids = project.settings.stand_ins.providers.keys();
        let sources = ids.map(|id| (id.clone(), OnceLock::new())).collect();
        Self {
            conda: Conda::new(store),
            project,
            sources,
        }
    }

    /// The programs that the profile needs and the host lacks.
    pub fn missing_programs() -> Vec<&'static str> {
        PROGRAMS
            .into_iter()
            .filter(|program| !host::has(program))
            .collect()
    }

    fn stand_in<'a>(
        &'a self,
        component: &'a Component,
    ) -> Option<(&'a ProviderId, &'a StandInProvider)> {
        let Component::Provider(id) = component else {
            return None;
        };
        Some((id, self.project.settings.stand_ins.providers.get(id)?))
    }

    fn sources_digest(&self, stand_in: &StandInProvider) -> Digest {
        let mut hasher = Sha256::new_with_prefix(&stand_in.build);
        let mut walk = ignore::WalkBuilder::new(self.project.resolve(&stand_in.sources));
        for entry in walk
            .require_git(false)
            .sort_by_file_name(Ord::cmp)
            .build()
            .flatten()
        {
            hasher.update(std::fs::read(entry.path()).unwrap_or_default());
        }
        hasher.into()
    }
}

/// conda-forge names a provider's package without its namespace, and builds HashiCorp's. Taking it
/// for another namespace's provider of the same name would swap one program for another.
fn package(component: &Component) -> Result<String> {
    match component {
        Component::Core(product) => Ok(product.to_string()),
        Component::Provider(id) if id.host.is_none() && &*id.namespace == "hashicorp" => {
            Ok(id.program())
        }
        Component::Provider(id) => bail!(
            "the stand-in profile has only hashicorp/ providers and those under `stand_ins` \
             in matrix.yaml, so no {id}"
        ),
    }
}

#[async_trait]
impl Source for StandInSource {
    fn origin(&self, wanted: ProgramRef<'_>) -> Result<String> {
        Ok(match self.stand_in(wanted.component) {
            Some((id, stand_in)) => {
                let digest = self.sources[id].get_or_init(|| self.sources_digest(stand_in));
                format!("this project's stand-ins ({})", digest.short(12))
            }
            None => "conda-forge".to_owned(),
        })
    }

    async fn releases(&self, wanted: ProgramRef<'_>) -> Result<Vec<Release>> {
        let versions = match self.stand_in(wanted.component) {
            Some((_, stand_in)) => stand_in.versions.clone(),
            None => self.conda.versions(&package(wanted.component)?).await?,
        };
        // conda-forge's dates are those of the rebuilds, which say nothing about backports.
        Ok(versions.into_iter().map(Release::from).collect())
    }

    async fn fetch(
        &self,
        wanted: ProgramRef<'_>,
        version: &Version,
        platform: Platform,
        folder: &Path,
        _: &Task,
    ) -> Result<Fetched> {
        let Some((_, stand_in)) = self.stand_in(wanted.component) else {
            let (package, program) = (package(wanted.component)?, wanted.component.program());
            return self
                .conda
                .fetch(&package, version, platform, &program, folder)
                .await;
        };
        let out = folder.join("provider");
        let mut build = Command::new("sh");
        build
            .args(["-c", &stand_in.build])
            .current_dir(self.project.resolve(Path::new(".")));
        host::run(build.env("VERSION", version.to_string()).env("OUT", &out)).await?;
        Ok(Fetched::built(out))
    }
}
