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

use super::{Docker, Engine, EngineContext, EngineKind, Image, Pipe};
use crate::axis::Platform;
use crate::error::bad_input;
use crate::image::{Recipe, Reference};
use crate::store::Blob;

/// Where a pod's image has the agent.
const AGENT: &str = "/tfrepro/agent";

#[derive(Debug, Clone, Default, clap::Args)]
pub struct KubernetesOptions {
    /// For Kubernetes: a repository that you can push images to and that its nodes can pull from
    #[arg(
        long,
        global = true,
        value_name = "HOST/NAME",
        env = "TFREPRO_KUBE_REPOSITORY"
    )]
    pub kube_repository: Option<Reference>,
    /// For Kubernetes: the kubeconfig's context [default: the current one]
    #[arg(long, global = true, value_name = "NAME", env = "TFREPRO_KUBE_CONTEXT")]
    pub kube_context: Option<String>,
    /// For Kubernetes: where workers run [default: the context's namespace]
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        env = "TFREPRO_KUBE_NAMESPACE"
    )]
    pub kube_namespace: Option<String>,
}

pub struct Kubernetes {
    jobs: Api<Job>,
    pods: Api<Pod>,
    /// Builds and pushes the images.
    builder: Docker,
    repository: Reference,
    engine_context: EngineContext,
    description: String,
    /// Whether any Job of this run got its pod, and whether any did not.
    admitted: AtomicBool,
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
        let client = Client::try_from(config)?;
        let (jobs, pods) = (
            Api::namespaced(client.clone(), &namespace),
            Api::namespaced(client.clone(), &namespace),
        );
        let reach = async {
            pods.list(&ListParams::default().limit(1)).await?;
            anyhow::Ok(client.apiserver_version().await?.git_version)
        };
        let version = tokio::time::timeout(Duration::from_secs(20), reach)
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

    fn describe(&self) -> String {
        self.description.clone()
    }

    /// Reading the nodes would take rights over the whole cluster. `--platform` selects others.
    fn platform(&self) -> Platform {
        self.builder.platform()
    }

    async fn image(&self, recipe: &Recipe) -> Result<Image> {
        self.builder.publish(recipe, AGENT, &self.repository).await
    }

    async fn start(&self, image: &Image, _: &[Blob], unwanted: &CancellationToken) -> Result<Pipe> {
        self.start_worker(image, unwanted).await
    }
}
