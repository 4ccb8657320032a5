//! Chooses the engine.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Docker, Engine, Surroundings};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EngineKind {
    /// The Docker or Podman engine that DOCKER_HOST or the current context names
    Docker,
}

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineOptions {
    /// What runs the cells
    #[arg(long, global = true, env = "TFREPRO_ENGINE")]
    pub engine: Option<EngineKind>,
}

pub async fn connect(options: &EngineOptions, surroundings: Surroundings) -> Result<Arc<dyn Engine>> {
    match options.engine {
        None | Some(EngineKind::Docker) => Ok(Arc::new(Docker::connect(surroundings).await?)),
    }
}
