//! Pushes an image to a registry, from which a cluster's nodes can pull it.

use anyhow::{Context, Result, ensure};
use bollard::query_parameters::{PushImageOptionsBuilder, TagImageOptionsBuilder};
use futures::TryStreamExt;

use super::{Docker, IMAGE_PREFIX};
use crate::engine::Image;
use crate::engine::registry::credentials;
use crate::image::{Base, Recipe, Reference};

impl Docker {
    /// Builds `recipe` with the agent added at the path `agent`, and pushes it to `repository`.
    pub(in crate::engine) async fn publish(
        &self,
        recipe: &Recipe,
        agent: &str,
        repository: &Reference,
    ) -> Result<Image> {
        let dockerfile = format!("ARG BASE\nFROM ${{BASE}}\nCOPY agent {agent}\n");
        let base = Base::Built(Box::new(recipe.clone()));
        let mut with_agent = Recipe::new(
            &format!("{}-pod", recipe.name),
            &dockerfile,
            base,
            recipe.platform,
        );
        with_agent
            .context
            .insert("agent".to_owned(), self.agent(recipe.platform).await?);
        let image = self.build(&with_agent).await?;
        Ok(Image {
            name: self.push(&image, repository).await?,
            ..image
        })
    }

    /// Pushes `image` to `repository`, and returns its name there, by digest.
    async fn push(&self, image: &Image, repository: &Reference) -> Result<String> {
        let path = repository.repository();
        let tag = image
            .name
            .trim_start_matches(IMAGE_PREFIX)
            .replace(':', "-");
        let name = format!("{path}:{tag}");
        ensure!(
            !self.engine_context.offline,
            "--offline forbids pushing {name}"
        );
        let _task = self.engine_context.events.task(format!("Pushing {name}"));
        let _only_pusher = self.engine_context.store.exclusive(&name).await?;
        self.client
            .tag_image(
                &image.name,
                Some(TagImageOptionsBuilder::new().repo(path).tag(&tag).build()),
            )
            .await?;
        let options = PushImageOptionsBuilder::new().tag(&tag).build();
        let progress = self
            .client
            .push_image(path, Some(options), credentials(repository));
        let pushed = progress
            .try_filter_map(async |message| Ok(message.status))
            .try_collect::<Vec<_>>()
            .await;
        self.remove_image(&name).await;
        let messages = pushed.with_context(|| format!("cannot push {name}"))?;
        let digest = messages
            .iter()
            .rev()
            .find_map(|line| line.split_once("digest: ")?.1.split(' ').next());
        Ok(digest.map_or(name, |digest| format!("{path}@{digest}")))
    }
}
