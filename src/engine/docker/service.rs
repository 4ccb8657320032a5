//! Service containers.
//!
//! Each joins the worker's network and process namespaces. So it can reach only the cell, publishes
//! no port, and dies with the worker, which ends when tfrepro does. Real servers write all over
//! their root filesystem, and few storage drivers can limit that, so disk use is measured instead.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use async_trait::async_trait;
use bollard::errors::Error::DockerResponseServerError;
use bollard::models::{HostConfig, HostConfigLogConfig, ResourcesUlimits};
use bollard::query_parameters::{EventsOptionsBuilder, InspectContainerOptionsBuilder};
use futures::StreamExt;
use parking_lot::Mutex;
use testcontainers::core::logs::LogFrame;
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};

use super::{Docker, container, volumes};
use crate::engine::{Image, RunningService, ServiceSpec};
use crate::host;
use crate::matrix::Limits;

/// The label whose value is the service's host name.
const LABEL: &str = "tfrepro.service";
/// Entry points need these to switch to another user. Without KILL, they cannot signal the agent.
const CAPABILITIES: [&str; 6] = [
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "SETUID",
    "SETGID",
    "NET_BIND_SERVICE",
];
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// How long the daemon has to report that a stopped container ran out of memory.
const OOM_EVENT_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_LOG_BYTES: usize = 1 << 20;

/// The container of one service.
pub struct ServiceContainer {
    client: bollard::Docker,
    container: ContainerAsync<GenericImage>,
    limits: Limits,
    log: Log,
}

/// The start of what a service printed.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    fn add(&self, frame: &LogFrame) {
        let mut log = self.0.lock();
        let remaining_bytes = MAX_LOG_BYTES - log.len();
        log.extend(frame.bytes().iter().take(remaining_bytes));
    }
}

impl Docker {
    /// Starts `spec` in the namespaces of the container `worker`.
    pub(super) async fn start_service_container(
        &self,
        worker: &str,
        spec: &ServiceSpec,
    ) -> Result<ServiceContainer> {
        let settings = self.service_settings(&spec.image, worker).await?;
        let (repository, tag) = spec
            .image
            .name
            .rsplit_once(':')
            .context("the service's image has no tag")?;
        let (log, guard) = (Log::default(), self.guard()?);
        let log_writer = log.clone();
        let mut request = GenericImage::new(repository, tag)
            .with_container_name(&guard.name)
            .with_network(format!("container:{worker}"))
            .with_labels(self.labels())
            .with_label(LABEL, &spec.name)
            .with_cmd(&spec.command)
            .with_log_consumer(move |frame: &LogFrame| log_writer.add(frame))
            .with_host_config_modifier(move |host| *host = settings.clone());
        for (name, value) in &spec.env {
            request = request.with_env_var(name, value);
        }
        if spec.image.platform != self.platform {
            request = request.with_platform(spec.image.platform.to_string());
        }
        host::ensure_default_tls_provider();
        let container = request.start().await?;
        tracing::debug!(
            service = spec.name,
            container = guard.name,
            "started a service"
        );
        guard.dismiss();
        Ok(ServiceContainer {
            client: self.client.clone(),
            container,
            limits: self.engine_context.limits,
            log,
        })
    }

    async fn service_settings(&self, image: &Image, worker: &str) -> Result<HostConfig> {
        let limits = self.engine_context.limits;
        let [memory, disk] =
            [limits.memory, limits.disk].map(|size| i64::try_from(size.as_u64()).ok());
        let tmpfs = self.volumes_in_memory(image).await;
        Ok(HostConfig {
            network_mode: Some(format!("container:{worker}")),
            pid_mode: Some(format!("container:{worker}")),
            auto_remove: Some(true),
            cap_drop: Some(vec!["ALL".to_owned()]),
            cap_add: Some(CAPABILITIES.map(str::to_owned).into()),
            security_opt: Some(self.security_options().await?),
            memory,
            memory_swap: memory,
            pids_limit: Some(limits.processes.into()),
            // This also limits files that are not measured, such as /etc/hostname.
            ulimits: Some(vec![ResourcesUlimits {
                name: Some("fsize".to_owned()),
                soft: disk,
                hard: disk,
            }]),
            log_config: Some(HostConfigLogConfig {
                typ: Some("json-file".to_owned()),
                config: Some([("max-size".to_owned(), "4m".to_owned())].into()),
            }),
            tmpfs: Some(tmpfs.context("cannot read the image's volumes")?),
            ..HostConfig::default()
        })
    }
}

impl ServiceContainer {
    /// Completes if one of the service's processes is, or was, killed for lack of memory.
    async fn out_of_memory(&self) -> Error {
        let filters = HashMap::from([
            ("container", vec![self.container.id()]),
            ("event", vec!["oom"]),
        ]);
        let options = EventsOptionsBuilder::new().since("1").filters(&filters);
        match self.client.events(Some(options.build())).next().await {
            Some(Ok(_)) => anyhow!(
                "ran out of memory, with a memory limit of {}",
                self.limits.memory
            ),
            _ => std::future::pending().await,
        }
    }
}

#[async_trait]
impl RunningService for ServiceContainer {
    fn log(&self) -> String {
        String::from_utf8_lossy(&self.log.0.lock()).into_owned()
    }

    async fn check(&self) -> Result<()> {
        let (id, disk) = (self.container.id(), self.limits.disk);
        let options = InspectContainerOptionsBuilder::new().size(true).build();
        let details = match self.client.inspect_container(id, Some(options)).await {
            Ok(details) => details,
            Err(DockerResponseServerError {
                status_code: 404, ..
            }) => Default::default(),
            // The next check tries again. If the daemon is gone, the worker is lost too.
            Err(error) => {
                tracing::debug!("cannot inspect a service: {error}");
                return Ok(());
            }
        };
        let mut written = details.size_rw.unwrap_or(0).max(0).unsigned_abs();
        for mount in details.mounts.into_iter().flatten() {
            // Only volumes have names.
            if let (Some(_), Some(folder)) = (mount.name, mount.destination) {
                written += volumes::size(&self.client, id, &folder, disk.as_u64()).await;
            }
        }
        ensure!(written < disk.as_u64(), "exceeded the disk limit of {disk}");
        if details.state.and_then(|state| state.running) == Some(true) {
            return Ok(());
        }
        let cause = tokio::time::timeout(OOM_EVENT_TIMEOUT, self.out_of_memory()).await;
        Err(cause.unwrap_or_else(|_| anyhow!("stopped")))
    }

    async fn failure(&self) -> Error {
        let poll = async {
            loop {
                tokio::time::sleep(CHECK_INTERVAL).await;
                if let Err(failure) = self.check().await {
                    break failure;
                }
            }
        };
        tokio::select! {
            failure = poll => failure,
            failure = self.out_of_memory() => failure,
        }
    }

    async fn remove(&self) {
        container::remove(&self.client, self.container.id()).await;
    }
}
