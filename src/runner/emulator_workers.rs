//! Gives the emulators their images and workers, from the session's engine.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::SessionContext;
use crate::cloud::ServerWorkers;
use crate::engine::{Engine, Image, Worker};
use crate::image::ServerImage;

/// These workers are outside the pool: a cell that waits for its emulator already has a turn.
pub(super) struct EmulatorWorkers {
    context: Arc<SessionContext>,
    engine: Arc<dyn Engine>,
    /// Each server's image, or why it cannot be had. None is tried twice.
    images: Mutex<HashMap<&'static str, Result<Image, String>>>,
}

impl EmulatorWorkers {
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
impl ServerWorkers for EmulatorWorkers {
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

    async fn start(&self, image: &Image, cancel: &CancellationToken) -> Result<Worker> {
        Worker::greet(self.engine.start(image, &[], cancel).await?).await
    }
}
