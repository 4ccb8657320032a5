//! Chooses the engine.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::kubernetes::{Kubernetes, KubernetesOptions};
use super::{Docker, Engine, EngineContext};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EngineKind {
    /// The Docker or Podman engine that DOCKER_HOST or the current context names
    Docker,
    /// Namespace sandboxes, with no daemon (Linux only)
    Embedded,
    /// Pods in the cluster of your kubeconfig
    Kubernetes,
}

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineOptions {
    /// What runs the cells [default: docker if one answers, else embedded]
    #[arg(long, global = true, env = "TFREPRO_ENGINE")]
    pub engine: Option<EngineKind>,
    #[command(flatten)]
    pub kubernetes: KubernetesOptions,
}

pub async fn connect(
    options: &EngineOptions,
    engine_context: EngineContext,
) -> Result<Arc<dyn Engine>> {
    Ok(match options.engine {
        Some(EngineKind::Docker) => Arc::new(Docker::connect(engine_context).await?),
        Some(EngineKind::Embedded) => embedded(engine_context).await?,
        Some(EngineKind::Kubernetes) => {
            Arc::new(Kubernetes::connect(&options.kubernetes, engine_context).await?)
        }
        None => match Docker::connect(engine_context.clone()).await {
            Ok(docker) => Arc::new(docker),
            // Someone who names a daemon wants cells to run there, and not on this machine.
            Err(error) if Docker::is_named() || !cfg!(target_os = "linux") => return Err(error),
            Err(error) => embedded(engine_context)
                .await
                .map_err(|second| second.context(error.to_string()))?,
        },
    })
}

#[cfg(target_os = "linux")]
async fn embedded(engine_context: EngineContext) -> Result<Arc<dyn Engine>> {
    Ok(Arc::new(
        super::embedded::Embedded::open(engine_context).await?,
    ))
}

#[cfg(not(target_os = "linux"))]
async fn embedded(_: EngineContext) -> Result<Arc<dyn Engine>> {
    anyhow::bail!("the embedded engine needs Linux; use --engine docker")
}
