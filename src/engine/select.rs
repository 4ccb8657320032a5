//! Chooses the engine.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::{Docker, Engine, EngineContext};
use crate::image::Reference;

/// The engines that `--engine` can name.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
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

/// Which engine to use, and its settings.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", command(next_help_heading = "Engine"))]
pub struct EngineOptions {
    /// What runs the cells [default: docker if one answers, else embedded]
    #[cfg_attr(feature = "cli", arg(long, global = true, env = "TFREPRO_ENGINE"))]
    pub engine: Option<EngineKind>,
    #[cfg_attr(feature = "cli", command(flatten))]
    pub kubernetes: KubernetesOptions,
}

/// The settings of the Kubernetes engine.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct KubernetesOptions {
    /// For Kubernetes: a repository that you can push images to and that its nodes can pull from
    #[cfg_attr(
        feature = "cli",
        arg(
            long,
            global = true,
            value_name = "HOST/NAME",
            env = "TFREPRO_KUBE_REPOSITORY"
        )
    )]
    pub kube_repository: Option<Reference>,
    /// For Kubernetes: the kubeconfig's context [default: the current one]
    #[cfg_attr(
        feature = "cli",
        arg(long, global = true, value_name = "NAME", env = "TFREPRO_KUBE_CONTEXT")
    )]
    pub kube_context: Option<String>,
    /// For Kubernetes: where workers run [default: the context's namespace]
    #[cfg_attr(
        feature = "cli",
        arg(
            long,
            global = true,
            value_name = "NAME",
            env = "TFREPRO_KUBE_NAMESPACE"
        )
    )]
    pub kube_namespace: Option<String>,
}

/// Connects to the engine that `options` name, or else to the first that works.
pub async fn connect(options: &EngineOptions, context: EngineContext) -> Result<Arc<dyn Engine>> {
    let engine = match options.engine {
        Some(EngineKind::Docker) => Arc::new(Docker::connect(context).await?),
        Some(EngineKind::Embedded) => embedded(context).await?,
        Some(EngineKind::Kubernetes) => kubernetes(&options.kubernetes, context).await?,
        None => docker_or_embedded(context).await?,
    };
    tracing::debug!(engine = engine.describe(), platform = %engine.platform(), "connected");
    Ok(engine)
}

async fn docker_or_embedded(context: EngineContext) -> Result<Arc<dyn Engine>> {
    let docker_error = match Docker::connect(context.clone()).await {
        Ok(docker) => return Ok(Arc::new(docker)),
        Err(error) => error,
    };
    // A user who names a daemon wants cells to run there, and not on this machine.
    if Docker::is_named() || !cfg!(target_os = "linux") {
        return Err(docker_error);
    }
    tracing::debug!("trying the embedded engine, because {docker_error:#}");
    embedded(context).await.map_err(|embedded_error| {
        anyhow!(
            "no engine can run cells here. Fix either of these:\n- {docker_error:#}\n- {embedded_error:#}"
        )
    })
}

#[cfg(target_os = "linux")]
async fn embedded(context: EngineContext) -> Result<Arc<dyn Engine>> {
    Ok(Arc::new(super::embedded::Embedded::open(context).await?))
}

#[cfg(not(target_os = "linux"))]
async fn embedded(_: EngineContext) -> Result<Arc<dyn Engine>> {
    anyhow::bail!("the embedded engine needs Linux; use --engine docker")
}

#[cfg(feature = "kubernetes")]
async fn kubernetes(
    options: &KubernetesOptions,
    context: EngineContext,
) -> Result<Arc<dyn Engine>> {
    let engine = super::kubernetes::Kubernetes::connect(options, context).await?;
    Ok(Arc::new(engine))
}

#[cfg(not(feature = "kubernetes"))]
async fn kubernetes(_: &KubernetesOptions, _: EngineContext) -> Result<Arc<dyn Engine>> {
    Err(crate::error::bad_input!(
        "this build of tfrepro has no Kubernetes engine; build it with the feature `kubernetes`"
    ))
}
