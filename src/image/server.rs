//! The images of the servers that emulate clouds.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{Base, DEFAULT_PATH, Images, Recipe};
use crate::axis::{Platform, Profile, Version};
use crate::source::{Catalog, Conda};

/// Where a server comes from in each profile. Its program is on the image's `PATH`.
#[derive(Debug)]
pub struct ServerImage {
    pub name: &'static str,
    /// The version of the stand-in.
    pub version: &'static str,
    /// The makers' own image.
    pub upstream: &'static str,
    pub stand_in: CondaBuild,
}

/// What the stand-in for a server takes from conda-forge.
#[derive(Debug)]
pub enum CondaBuild {
    /// The one native program of this package that has the server's name.
    Program(&'static str),
    /// These Python packages, with all that they depend on.
    Python(&'static [&'static str]),
}

impl Images {
    /// How to build the image of `server`. Like any base, it is pinned by the project's lock file.
    pub async fn server(
        &self,
        server: &ServerImage,
        platform: Platform,
        catalog: &Catalog,
    ) -> Result<Recipe> {
        let ServerImage { name, version, .. } = *server;
        let from = "ARG BASE\nFROM ${BASE}\n";
        if self.profile == Profile::Upstream {
            let base = Base::Pulled(server.upstream.parse().map_err(anyhow::Error::msg)?);
            let name = format!("emulator-{name}");
            return Ok(Recipe::new(&name, from, base, platform));
        }
        let fetch = async |folder: PathBuf| {
            ensure!(
                !self.offline,
                "{name} {version} is not in the store, and --offline forbids fetching it"
            );
            let _task = self.events.task(format!("Fetching {name} {version}"));
            let conda = Conda::new(self.store.clone());
            match server.stand_in {
                CondaBuild::Program(package) => {
                    let version: Version = version.parse().map_err(anyhow::Error::msg)?;
                    let program = conda.fetch(package, &version, platform, name, &folder);
                    program.await
                }
                CondaBuild::Python(packages) => conda.python(packages, platform, &folder).await,
            }
        };
        let key = format!("stand-in server {:?} {version} {platform}", server.stand_in);
        let contents = self.store.package(&key, fetch).await?.main;
        let install = match server.stand_in {
            CondaBuild::Program(_) => format!("COPY contents /bin/{name}"),
            CondaBuild::Python(_) => {
                format!("ADD contents /opt/python/\nENV PATH=/opt/python/bin:{DEFAULT_PATH}")
            }
        };
        let ubuntu = "ubuntu".parse().map_err(anyhow::Error::msg)?;
        let base = self.stand_in(&ubuntu, platform, catalog).await?;
        let mut recipe = Recipe::new(
            &format!("stand-in-emulator-{name}"),
            &format!("{from}{install}\n"),
            Base::Built(Box::new(base)),
            platform,
        );
        recipe.context.insert("contents".into(), contents);
        Ok(recipe)
    }
}
