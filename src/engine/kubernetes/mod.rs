//! The Kubernetes engine: workers are pods, placed by the cluster and reached through its API server.

mod job;
mod worker;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::config::KubeConfigOptions;
use kube::{Api, Client, Config};
use tokio_util::sync::CancellationToken;

use super::{Docker, Engine, EngineContext, EngineKind, Image, KubernetesOptions, Pipe};
use crate::axis::Platform;
use crate::error::bad_input;
use crate::image::{Recipe, Reference};
use crate::store::Blob;

/// The path of the agent in a pod's image.
const AGENT: &str = "/tfrepro/agent";

/// A namespace of a cluster, and the Docker engine that builds its images.
pub struct Kubernetes {
    jobs: Api<Job>,
    pods: Api<Pod>,
    /// Builds and pushes the images.
    builder: Docker,
    repository: Reference,
    engine_context: EngineContext,
    description: String,
    /// Whether the cluster has created a pod for any Job of this run.
    admitted: AtomicBool,
    /// Whether any Job of this run has waited for its pod in vain.
    refused: AtomicBool,
}

impl Kubernetes {
    pub async fn connect(
        options: &KubernetesOptions,
        engine_context: EngineContext,
    ) -> Result<Self> {
        let repository = options.kube_repository.clone().ok_or_else(|| {
            bad_input!(
                "--engine kubernetes needs --kube-repository, such as registry.example.com/tfrepro"
            )
        })?;
        let config = match options.kube_context.clone() {
            None => Config::infer().await.map_err(anyhow::Error::from),
            context => {
                let chosen = KubeConfigOptions {
                    context,
                    ..KubeConfigOptions::default()
                };
                Config::from_kubeconfig(&chosen)
                    .await
                    .map_err(anyhow::Error::from)
            }
        };
        let config = config.context("cannot read a kubeconfig; set KUBECONFIG")?;
        let namespace = options
            .kube_namespace
            .as_ref()
            .unwrap_or(&config.default_namespace)
            .clone();
        let place = format!("{}, namespace {namespace}", config.cluster_url);
        crate::host::ensure_default_tls_provider();
        let client = Client::try_from(config)?;
        let (jobs, pods) = (
            Api::namespaced(client.clone(), &namespace),
            Api::namespaced(client.clone(), &namespace),
        );
        let ask_version = async {
            pods.list(&ListParams::default().limit(1)).await?;
            anyhow::Ok(client.apiserver_version().await?.git_version)
        };
        let version = tokio::time::timeout(Duration::from_secs(20), ask_version)
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .with_context(|| format!("cannot use the cluster at {place}"))?;
        let builder = Docker::connect(engine_context.clone()).await;
        let builder = builder.context("the Kubernetes engine builds its images with Docker")?;
        let description = format!("Kubernetes {version} at {place}");
        Ok(Self {
            jobs,
            pods,
            builder,
            repository,
            engine_context,
            description,
            admitted: false.into(),
            refused: false.into(),
        })
    }
}

#[async_trait]
impl Engine for Kubernetes {
    fn kind(&self) -> EngineKind {
        EngineKind::Kubernetes
    }

    fn context(&self) -> &EngineContext {
        &self.engine_context
    }

    fn describe(&self) -> String {
        self.description.clone()
    }

    /// Listing the nodes needs cluster-wide rights, so they are assumed to match the builder.
    fn platform(&self) -> Platform {
        self.builder.platform()
    }

    async fn image(&self, recipe: &Recipe) -> Result<Image> {
        self.builder.publish(recipe, AGENT, &self.repository).await
    }

    async fn start(&self, image: &Image, _: &[Blob], cancel: &CancellationToken) -> Result<Pipe> {
        self.start_worker(image, cancel).await
    }
}
