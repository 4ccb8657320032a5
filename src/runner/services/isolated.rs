//! A service on an engine that starts no containers. It runs in a worker of its own, and its ports
//! are relayed to the cell's loopback.

use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use async_trait::async_trait;

use crate::engine::{Engine, RunningService, ServiceSpec};
use crate::network::{Network, Program, Server, ServerLauncher};

pub(super) struct IsolatedService {
    pub server: Arc<Server>,
    launcher: ServerLauncher,
}

impl IsolatedService {
    /// Starts `argv`, and does not wait for it to be ready.
    pub async fn start(
        engine: &Arc<dyn Engine>,
        network: &Network,
        spec: &ServiceSpec,
        argv: Vec<String>,
        ports: &[u16],
    ) -> Self {
        let launcher = ServerLauncher::new(engine.clone());
        let server = Arc::new(launcher.launch(Program {
            env: spec.env.clone(),
            ..Program::new(spec.image.clone(), argv)
        }));
        for port in ports {
            network.relay(*port, server.clone()).await;
        }
        Self { server, launcher }
    }
}

#[async_trait]
impl RunningService for IsolatedService {
    fn log(&self) -> String {
        self.server.log()
    }

    async fn check(&self) -> Result<()> {
        match self.server.end() {
            Some(how) => Err(anyhow!("stopped: {how}")),
            None => Ok(()),
        }
    }

    async fn failure(&self) -> Error {
        self.server.ended().await;
        anyhow!("stopped: {}", self.server.end().unwrap_or_default())
    }

    async fn remove(&self) {
        self.launcher.close().await;
    }
}
