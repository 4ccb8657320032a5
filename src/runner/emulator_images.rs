//! Builds the emulators' images, from the session's sources.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use tokio::sync::Mutex;

use super::SessionContext;
use crate::cloud::ServerImages;
use crate::engine::{Engine, Image};
use crate::image::ServerImage;

pub(super) struct EmulatorImages {
    context: Arc<SessionContext>,
    engine: Arc<dyn Engine>,
    /// Each server's image, or why it cannot be had. None is tried twice.
    images: Mutex<HashMap<&'static str, Result<Image, String>>>,
}

impl EmulatorImages {
    pub fn new(context: Arc<SessionContext>, engine: Arc<dyn Engine>) -> Self {
        Self {
            context,
            engine,
            images: Mutex::default(),
        }
    }

    async fn build(&self, server: &ServerImage) -> Result<Image> {
        let (images, catalog) = (&self.context.images, &self.context.catalog);
        let recipe = images.server(server, self.engine.platform(), catalog);
        self.engine.image(&recipe.await?).await
    }
}

#[async_trait]
impl ServerImages for EmulatorImages {
    async fn image(&self, server: &'static ServerImage) -> Result<Image> {
        let mut images = self.images.lock().await;
        if !images.contains_key(server.name) {
            let built = self.build(server).await;
            images.insert(server.name, built.map_err(|error| format!("{error:#}")));
        }
        images[server.name]
            .clone()
            .map_err(|reason| anyhow!(reason))
    }
}
