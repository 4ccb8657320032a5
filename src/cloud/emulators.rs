//! The emulators of one command. Each serves one cell at a time, and is emptied in between.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::{aws, kubernetes};
use crate::engine::{Engine, Image};
use crate::image::ServerImage;
use crate::network::{Request, Response, ServerLauncher};
use crate::scenario::Cloud;

/// Builds the images of the emulators' servers.
#[async_trait]
pub trait ServerImages: Send + Sync {
    async fn image(&self, server: &'static ServerImage) -> Result<Image>;
}

/// What it takes to start an emulator. Its workers are outside the pool, since a cell that waits
/// for its emulator already has a turn.
#[derive(Clone)]
pub(super) struct Launcher {
    pub images: Arc<dyn ServerImages>,
    pub servers: ServerLauncher,
}

/// A running emulator.
#[async_trait]
pub(super) trait Emulator: Send + Sync {
    async fn send(&self, request: &Request) -> Result<Response, EmulatorError>;

    /// Forgets everything that a cell did. If this fails, a new emulator takes its place.
    async fn empty(&self) -> Result<()>;
}

/// Why an emulator has no reply to a request.
pub(super) enum EmulatorError {
    /// It does not implement the operation.
    Missing,
    Failed(anyhow::Error),
}

/// An emulator that may still be starting or being emptied, or the reason why it did not start.
pub(super) type PendingEmulator = Shared<BoxFuture<'static, Result<Arc<dyn Emulator>, String>>>;

/// Lends emulators to cells, and keeps them warm in between.
pub struct Emulators {
    launcher: Launcher,
    idle: Mutex<VecDeque<(Cloud, PendingEmulator)>>,
}

impl Emulators {
    pub fn new(engine: Arc<dyn Engine>, images: Arc<dyn ServerImages>) -> Self {
        let servers = ServerLauncher::new(engine);
        Self {
            launcher: Launcher { images, servers },
            idle: Mutex::default(),
        }
    }

    /// Removes every emulator, and returns when they are gone.
    pub async fn close(&self) {
        self.launcher.servers.close().await;
    }

    /// An empty emulator of `cloud`: the one that has been idle longest, else a new one.
    pub(super) fn take(&self, cloud: Cloud) -> PendingEmulator {
        let mut idle = self.idle.lock();
        let position = idle.iter().position(|(kind, _)| *kind == cloud);
        match position.and_then(|position| idle.remove(position)) {
            Some((_, emulator)) => emulator,
            None => self.in_background(start(cloud, self.launcher.clone())),
        }
    }

    pub(super) fn give_back(&self, cloud: Cloud, used: PendingEmulator) {
        if self.launcher.servers.is_closed() || matches!(used.peek(), Some(Err(_))) {
            return;
        }
        let launcher = self.launcher.clone();
        let emptied = self.in_background(async move {
            if let Ok(emulator) = used.await
                && emulator.empty().await.is_ok()
            {
                return Ok(emulator);
            }
            start(cloud, launcher).await
        });
        self.idle.lock().push_back((cloud, emptied));
    }

    /// Runs `work` to its end, even if the request that wanted the emulator is given up.
    fn in_background(
        &self,
        work: impl Future<Output = Result<Arc<dyn Emulator>>> + Send + 'static,
    ) -> PendingEmulator {
        let task = self.launcher.servers.spawn(work);
        let result = async {
            match task.await {
                Ok(Some(result)) => result.map_err(|error| format!("{error:#}")),
                Ok(None) | Err(_) => Err("it was stopped".to_owned()),
            }
        };
        result.boxed().shared()
    }
}

async fn start(cloud: Cloud, launcher: Launcher) -> Result<Arc<dyn Emulator>> {
    Ok(match cloud {
        Cloud::Aws => Arc::new(aws::Moto::start(&launcher).await?),
        Cloud::Kubernetes => Arc::new(kubernetes::Cluster::start(&launcher).await?),
        Cloud::Google | Cloud::Azure => bail!("{cloud} has no emulator"),
    })
}
