//! Worker containers.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use bollard::container::LogOutput;
use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount, MountType,
};
use bollard::query_parameters::{
    AttachContainerOptionsBuilder, ListContainersOptionsBuilder, RemoveContainerOptionsBuilder,
    UploadToContainerOptionsBuilder, WaitContainerOptionsBuilder,
};
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio_util::io::StreamReader;

use super::{Docker, LABEL};
use crate::engine::protocol::{MOUNTED, RECEIVED, STAGE, WORK};
use crate::engine::{AGENT_CAPABILITIES, HOSTNAME, Image, NAME_FILES, Pipe};
use crate::image::tar_header;
use crate::store::Blob;

/// The label that names [`Docker::presence`].
const OWNER: &str = "tfrepro.owner";
/// A container of this age that is not running has lost its owner. A commit's build may take an hour.
const ABANDONED: Duration = Duration::from_hours(2);

impl Docker {
    pub(super) async fn start_worker(&self, image: &Image) -> Result<Pipe> {
        let agent = self.agent(image.platform).await?;
        if self.sees_store.load(Ordering::Relaxed)
            && let Ok(pipe) = self.launch(image, &agent, true).await
        {
            return Ok(pipe);
        }
        let pipe = self
            .launch(image, &agent, false)
            .await
            .context("cannot start a worker container")?;
        self.sees_store.store(false, Ordering::Relaxed);
        Ok(pipe)
    }

    async fn launch(&self, image: &Image, agent: &Blob, mount_store: bool) -> Result<Pipe> {
        // Even for no network, Docker's own set-up is half of a start. All that it gives is these.
        let own_files = NAME_FILES.iter().filter(|_| mount_store && !self.is_podman);
        let own_files = own_files
            .map(|(path, text)| Ok((*path, self.engine_context.store.put(text.as_bytes())?)));
        let own_files: Vec<_> = own_files.collect::<Result<_>>()?;
        let until_started = self
            .create(self.settings(image, agent, mount_store, &own_files))
            .await?;
        let id = until_started.name.clone();
        let attach = async {
            if !mount_store {
                let mut archive = tar::Builder::new(Vec::new());
                archive.append_data(
                    &mut tar_header(agent.size, 0o555),
                    agent.digest.as_str(),
                    File::open(&agent.path)?,
                )?;
                let options = UploadToContainerOptionsBuilder::new()
                    .path(RECEIVED)
                    .build();
                self.client
                    .upload_to_container(
                        &id,
                        Some(options),
                        bollard::body_full(archive.into_inner()?.into()),
                    )
                    .await?;
            }
            let options = AttachContainerOptionsBuilder::new()
                .stream(true)
                .stdin(true)
                .stdout(true)
                .stderr(true);
            let attached = self
                .client
                .attach_container(&id, Some(options.build()))
                .await?;
            self.client.start_container(&id, None).await?;
            anyhow::Ok(attached)
        };
        let attached = attach.await;
        let (client, agent) = (self.client.clone(), agent.clone());
        let remove = async move {
            let _in_use = (agent, own_files);
            remove(&client, &id).await;
        };
        let attached = match attached {
            Ok(attached) => attached,
            Err(error) => {
                remove.await;
                until_started.dismiss();
                return Err(error);
            }
        };
        until_started.dismiss();
        let frames = attached
            .output
            .map_err(std::io::Error::other)
            .and_then(async |output| match output {
                // The agent writes there only as it dies.
                LogOutput::StdErr { message } => Err(std::io::Error::other(
                    String::from_utf8_lossy(&message).trim().to_owned(),
                )),
                output => Ok(output.into_bytes()),
            });
        Ok(Pipe {
            from_agent: Box::pin(StreamReader::new(frames)),
            to_agent: attached.input,
            remove: remove.boxed(),
        })
    }

    fn settings(
        &self,
        image: &Image,
        agent: &Blob,
        mount_store: bool,
        own_files: &[(&str, Blob)],
    ) -> ContainerCreateBody {
        let limits = self.engine_context.limits;
        let strings =
            |items: &[&str]| Some(items.iter().map(ToString::to_string).collect::<Vec<_>>());
        let bind = |target: &str, source: &Path| Mount {
            target: Some(target.to_owned()),
            typ: Some(MountType::BIND),
            source: Some(source.display().to_string()),
            read_only: Some(true),
            ..Mount::default()
        };
        let volume = Mount {
            target: Some(RECEIVED.to_owned()),
            typ: Some(MountType::VOLUME),
            ..Mount::default()
        };
        let (folder, blobs) = if mount_store {
            (MOUNTED, bind(MOUNTED, &self.engine_context.store.blobs()))
        } else {
            (RECEIVED, volume)
        };
        let mounts = own_files
            .iter()
            .map(|(path, file)| bind(path, &file.path))
            .chain([blobs]);
        // Without `exec`, a helper that a provider unpacks would fail with another error.
        let tmpfs = format!("rw,exec,nosuid,nodev,size={}", limits.disk.as_u64());
        let memory = i64::try_from(limits.memory.as_u64()).ok();
        let host = HostConfig {
            network_mode: Some("none".to_owned()),
            // Podman refuses these with no network, and writes no resolv.conf, which means the same.
            dns: strings(&["127.0.0.1"]).filter(|_| !self.is_podman),
            dns_search: strings(&["."]).filter(|_| !self.is_podman),
            dns_options: strings(&["ndots:1"]).filter(|_| !self.is_podman),
            readonly_rootfs: Some(true),
            cap_drop: strings(&["ALL"]),
            cap_add: strings(&AGENT_CAPABILITIES),
            security_opt: strings(&["no-new-privileges"]),
            init: Some(false),
            mounts: Some(mounts.collect()),
            tmpfs: Some(
                [WORK, STAGE, "/tmp"]
                    .into_iter()
                    .map(|folder| (folder.to_owned(), tmpfs.clone()))
                    .collect(),
            ),
            memory,
            memory_swap: memory,
            pids_limit: Some(limits.processes.into()),
            auto_remove: Some(true),
            // Frames hold the scenario's secrets, and can be gigabytes.
            log_config: Some(HostConfigLogConfig {
                typ: Some("none".to_owned()),
                config: None,
            }),
            ..HostConfig::default()
        };
        ContainerCreateBody {
            image: Some(image.name.clone()),
            entrypoint: Some(vec![format!("{folder}/{}", agent.digest)]),
            user: Some("0:0".to_owned()),
            hostname: Some(HOSTNAME.to_owned()),
            network_disabled: (!own_files.is_empty()).then_some(true),
            working_dir: Some("/".to_owned()),
            healthcheck: Some(HealthConfig {
                test: strings(&["NONE"]),
                ..HealthConfig::default()
            }),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            open_stdin: Some(true),
            // With this, the agent's input ends when tfrepro does, however that happens.
            stdin_once: Some(true),
            host_config: Some(host),
            ..ContainerCreateBody::default()
        }
    }

    /// By these, [`Self::sweep`] knows a container.
    pub fn labels(&self) -> HashMap<String, String> {
        let labels = [
            (LABEL, self.engine_context.store.root()),
            (OWNER, self.presence.path()),
        ];
        labels
            .map(|(label, path)| (label.to_owned(), path.display().to_string()))
            .into()
    }

    /// Removes the containers that a tfrepro did not live to start, nor its guard to remove.
    pub(super) async fn sweep(&self) {
        let filters = HashMap::from([
            ("label", vec![LABEL]),
            ("status", vec!["created", "exited"]),
        ]);
        let options = ListContainersOptionsBuilder::new()
            .all(true)
            .filters(&filters)
            .build();
        for container in self
            .client
            .list_containers(Some(options))
            .await
            .into_iter()
            .flatten()
        {
            let created = SystemTime::UNIX_EPOCH
                + Duration::from_secs(container.created.unwrap_or_default().unsigned_abs());
            let owner = container
                .labels
                .as_ref()
                .and_then(|labels| labels.get(OWNER))
                .map(Path::new);
            let orphaned =
                owner.filter(|owner| owner.starts_with(self.engine_context.store.root()));
            let orphaned = orphaned.is_some_and(|owner| {
                File::open(owner).map_or(true, |owner| owner.try_lock().is_ok())
            });
            if let Some(id) = container
                .id
                .filter(|_| orphaned || created.elapsed().is_ok_and(|age| age > ABANDONED))
            {
                remove(&self.client, &id).await;
            }
        }
    }
}

/// Returns when the container and its volumes are gone.
pub(super) async fn remove(client: &bollard::Docker, id: &str) {
    let options = RemoveContainerOptionsBuilder::new()
        .force(true)
        .v(true)
        .build();
    if client.remove_container(id, Some(options)).await.is_err() {
        // The daemon is already removing it.
        let options = WaitContainerOptionsBuilder::new()
            .condition("removed")
            .build();
        let mut gone = client.wait_container(id, Some(options));
        tokio::time::timeout(Duration::from_secs(10), gone.next())
            .await
            .ok();
    }
}
