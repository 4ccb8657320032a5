//! The images of a scenario's services.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Base, Images, Recipe, Reference};
use crate::axis::{Platform, Profile, Version};
use crate::scenario::ImageName;
use crate::source::{Catalog, Conda};
use crate::store::ensure_online;

impl Images {
    /// How to build a service's image. The recipe may add nothing, but it makes the engine pull the
    /// image like any base: through the project's mirrors, and pinned in matrix.lock.
    pub async fn service(
        &self,
        image: &ImageName,
        platform: Platform,
        catalog: &Catalog,
    ) -> Result<Recipe> {
        let reference: Reference = image.as_str().parse().map_err(anyhow::Error::msg)?;
        let (name, dockerfile) = (
            format!("service-{}", reference.repository()),
            "ARG BASE\nFROM ${BASE}\n",
        );
        if self.profile == Profile::Upstream {
            return Ok(Recipe::new(
                &name,
                dockerfile,
                Base::Pulled(reference),
                platform,
            ));
        }
        let Some(stand_in) = self
            .project
            .settings
            .stand_ins
            .services
            .get(reference.repository())
        else {
            let base = self.stand_in(&reference, platform, catalog).await;
            let base =
                base.context("add the service's image to `stand_ins.services` in matrix.yaml")?;
            return Ok(Recipe::new(
                &name,
                dockerfile,
                Base::Built(Box::new(base)),
                platform,
            ));
        };
        let (package, program) = (&stand_in.package, stand_in.program.as_str());
        let version: Version = reference.tag().parse().map_err(anyhow::Error::msg)?;
        let fetch = async |folder: PathBuf| {
            ensure_online(self.offline, format!("{package} {version}"))?;
            let _task = self.events.task(format!("Fetching {package} {version}"));
            Conda::new(self.store.clone())
                .fetch(package, &version, platform, program, &folder)
                .await
        };
        let key = format!("stand-in service {package} {program} {version} {platform}");
        let main = self.store.package(&key, fetch).await?.main;
        let mut start = [0; 4];
        std::io::Read::read_exact(&mut std::fs::File::open(&main.path)?, &mut start).ok();
        anyhow::ensure!(
            start == *b"\x7fELF",
            "the stand-in for a service has to be one native program, and {package}'s {program} is a script. \
             For moto, write `cloud: aws` in place of the service"
        );
        let base = self
            .stand_in(
                &"ubuntu".parse().map_err(anyhow::Error::msg)?,
                platform,
                catalog,
            )
            .await?;
        let dockerfile = format!(
            "{dockerfile}COPY program /bin/{program}\nENV HOME=/tmp\nENTRYPOINT [\"/bin/{program}\"]\n"
        );
        let mut recipe = Recipe::new(
            &format!("stand-in-{name}"),
            &dockerfile,
            Base::Built(Box::new(base)),
            platform,
        );
        recipe.context.insert("program".into(), main);
        Ok(recipe)
    }
}
