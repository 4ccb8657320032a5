//! What confines a service's container.
//!
//! Real servers write all over their root, and few storage drivers can cap that, so it is measured.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use bollard::errors::Error::DockerResponseServerError;
use bollard::models::{HostConfig, HostConfigLogConfig, ResourcesUlimits};
use bollard::query_parameters::{EventsOptionsBuilder, InspectContainerOptionsBuilder};
use futures::StreamExt;

use super::{Docker, container, volumes};
use crate::engine::Image;
use crate::matrix::Limits;

/// What entry points use to drop their rights. Without KILL, the agent is out of their reach.
const CAPABILITIES: [&str; 6] = [
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "SETUID",
    "SETGID",
    "NET_BIND_SERVICE",
];
const INTERVAL: Duration = Duration::from_millis(100);
/// How long the daemon has to say that a stopped container ran out of memory.
const EXPLANATION: Duration = Duration::from_millis(500);

/// Looks at one service's container.
#[derive(Clone)]
pub struct ServiceMonitor {
    client: bollard::Docker,
    container: String,
    limits: Limits,
}

impl Docker {
    /// For a service in `image` that joins the namespaces of the container `worker`.
    pub async fn service_settings(&self, image: &Image, worker: &str) -> Result<HostConfig> {
        let limits = self.engine_context.limits;
        let [memory, disk] =
            [limits.memory, limits.disk].map(|size| i64::try_from(size.as_u64()).ok());
        Ok(HostConfig {
            network_mode: Some(format!("container:{worker}")),
            pid_mode: Some(format!("container:{worker}")),
            auto_remove: Some(true),
            cap_drop: Some(vec!["ALL".to_owned()]),
            cap_add: Some(CAPABILITIES.map(str::to_owned).into()),
            security_opt: Some(vec!["no-new-privileges".to_owned()]),
            memory,
            memory_swap: memory,
            pids_limit: Some(limits.processes.into()),
            // This also holds for what no measure sees, such as /etc/hostname.
            ulimits: Some(vec![ResourcesUlimits {
                name: Some("fsize".to_owned()),
                soft: disk,
                hard: disk,
            }]),
            log_config: Some(HostConfigLogConfig {
                typ: Some("json-file".to_owned()),
                config: Some([("max-size".to_owned(), "4m".to_owned())].into()),
            }),
            tmpfs: Some(
                self.volumes_in_memory(image)
                    .await
                    .context("cannot look at the image's volumes")?,
            ),
            ..HostConfig::default()
        })
    }

    pub fn monitor(&self, container: &str) -> ServiceMonitor {
        ServiceMonitor {
            client: self.client.clone(),
            container: container.to_owned(),
            limits: self.engine_context.limits,
        }
    }
}

impl ServiceMonitor {
    /// Fails, with the words that follow "the service", if it has stopped or passed a limit.
    pub async fn check(&self) -> Result<()> {
        let options = InspectContainerOptionsBuilder::new().size(true).build();
        let seen = match self
            .client
            .inspect_container(&self.container, Some(options))
            .await
        {
            Err(DockerResponseServerError {
                status_code: 404, ..
            }) => Default::default(),
            // The next look will tell. A daemon that is gone takes the worker with it.
            Err(_) => return Ok(()),
            Ok(seen) => seen,
        };
        let (mut written, disk) = (
            seen.size_rw.unwrap_or(0).max(0).unsigned_abs(),
            self.limits.disk,
        );
        let real = seen
            .mounts
            .into_iter()
            .flatten()
            .filter(|mount| mount.name.is_some());
        for folder in real.filter_map(|volume| volume.destination) {
            written += volumes::size(&self.client, &self.container, &folder, disk.as_u64()).await;
        }
        ensure!(written < disk.as_u64(), "exceeded the disk limit of {disk}");
        if seen.state.and_then(|state| state.running) == Some(true) {
            return Ok(());
        }
        Err(tokio::time::timeout(EXPLANATION, self.out_of_memory())
            .await
            .unwrap_or_else(|_| anyhow!("stopped")))
    }

    /// Waits until it fails, and tells `failed` before it removes the container.
    pub async fn watch(self, failed: impl FnOnce(Error)) {
        let measure = async {
            loop {
                tokio::time::sleep(INTERVAL).await;
                if let Err(failure) = self.check().await {
                    break failure;
                }
            }
        };
        failed(
            tokio::select! { failure = measure => failure, failure = self.out_of_memory() => failure },
        );
        container::remove(&self.client, &self.container).await;
    }

    /// Ends if one of its processes is, or was, killed for lack of memory.
    async fn out_of_memory(&self) -> Error {
        let filters = HashMap::from([
            ("container", vec![&*self.container]),
            ("event", vec!["oom"]),
        ]);
        let mut events = self.client.events(Some(
            EventsOptionsBuilder::new()
                .since("1")
                .filters(&filters)
                .build(),
        ));
        match events.next().await {
            Some(Ok(_)) => anyhow!(
                "ran out of memory, with a memory limit of {}",
                self.limits.memory
            ),
            _ => std::future::pending().await,
        }
    }
}
