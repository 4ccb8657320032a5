//! Worker containers.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use bollard::container::{AttachContainerResults, LogOutput};
use bollard::errors::Error::DockerResponseServerError;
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
use crate::host::OrLog;
use crate::image::tar_header;
use crate::store::Blob;

/// The label whose value is the path of [`Docker::presence`].
const OWNER: &str = "tfrepro.owner";
/// A stopped container of this age has lost its owner. A commit's build may take an hour.
const ABANDONED: Duration = Duration::from_hours(2);
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(10);

/// How a worker gets the agent and the other binaries.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Delivery {
    /// The store's folder is mounted read-only.
    Mount,
    /// Each binary is copied into a volume of the worker.
    Upload,
}

impl Docker {
    pub(super) async fn start_worker(&self, image: &Image) -> Result<Pipe> {
        let agent = self.agent(image.platform).await?;
        if self.mounts_store.load(Ordering::Relaxed) {
            match self.launch(image, &agent, Delivery::Mount).await {
                Err(error) if is_mount_error(&error) => {
                    tracing::debug!("the daemon refused to mount the store: {error:#}");
                    if self.mounts_store.swap(false, Ordering::Relaxed) {
                        self.engine_context.events.note(
                            "The Docker engine cannot mount the store, so binaries are copied to \
                             each worker, which is slower.",
                        );
                    }
                }
                result => return result,
            }
        }
        self.launch(image, &agent, Delivery::Upload).await
    }

    async fn launch(&self, image: &Image, agent: &Blob, delivery: Delivery) -> Result<Pipe> {
        // Docker's network set-up takes half of a container's start time even with no network.
        // All that a worker needs from it is these two files, so they are mounted instead.
        let mut name_files = Vec::new();
        if delivery == Delivery::Mount && !self.is_podman {
            for (path, text) in NAME_FILES {
                name_files.push((path, self.engine_context.store.put(text.as_bytes())?));
            }
        }
        let settings = self.settings(image, agent, delivery, &name_files);
        let guard = self.create(settings, image.platform).await?;
        let name = guard.name.clone();
        let attached = match self.attach_and_start(&name, agent, delivery).await {
            Ok(attached) => attached,
            Err(error) => {
                self.discard(guard).await;
                return Err(error);
            }
        };
        guard.dismiss();
        let (client, agent, container) = (self.client.clone(), agent.clone(), name.clone());
        let remove = async move {
            let _in_use = (agent, name_files);
            remove(&client, &container).await;
        };
        let frames = attached
            .output
            .map_err(std::io::Error::other)
            .and_then(async |output| match output {
                // The agent writes to standard error only just before it exits.
                LogOutput::StdErr { message } => Err(std::io::Error::other(
                    String::from_utf8_lossy(&message).trim().to_owned(),
                )),
                output => Ok(output.into_bytes()),
            });
        Ok(Pipe {
            from_agent: Box::pin(StreamReader::new(frames)),
            to_agent: attached.input,
            remove: remove.boxed(),
            container: Some(name),
        })
    }

    async fn attach_and_start(
        &self,
        container: &str,
        agent: &Blob,
        delivery: Delivery,
    ) -> Result<AttachContainerResults> {
        if delivery == Delivery::Upload {
            let mut archive = tar::Builder::new(Vec::new());
            archive.append_data(
                &mut tar_header(agent.size, 0o555),
                agent.digest.as_str(),
                File::open(&agent.path)?,
            )?;
            let options = UploadToContainerOptionsBuilder::new()
                .path(RECEIVED)
                .build();
            let body = bollard::body_full(archive.into_inner()?.into());
            self.client
                .upload_to_container(container, Some(options), body)
                .await?;
        }
        self.start_attached(container).await
    }

    /// Starts `container` with its standard streams attached.
    pub(super) async fn start_attached(&self, container: &str) -> Result<AttachContainerResults> {
        let options = AttachContainerOptionsBuilder::new()
            .stream(true)
            .stdin(true)
            .stdout(true)
            .stderr(true)
            .build();
        let attached = self
            .client
            .attach_container(container, Some(options))
            .await?;
        self.client.start_container(container, None).await?;
        Ok(attached)
    }

    fn settings(
        &self,
        image: &Image,
        agent: &Blob,
        delivery: Delivery,
        name_files: &[(&str, Blob)],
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
        let (folder, blobs) = match delivery {
            Delivery::Mount => (MOUNTED, bind(MOUNTED, &self.engine_context.store.blobs())),
            Delivery::Upload => (RECEIVED, volume),
        };
        let mounts = name_files
            .iter()
            .map(|(path, file)| bind(path, &file.path))
            .chain([blobs]);
        // Without `exec`, a helper that a provider unpacks would fail with another error.
        let tmpfs = format!("rw,exec,nosuid,nodev,size={}", limits.disk.as_u64());
        let memory = i64::try_from(limits.memory.as_u64()).ok();
        // `no-new-privileges` is not set here, because Docker from snap starts no program with it.
        // The agent sets the same flag on itself before it runs anything.
        let mut host = HostConfig {
            network_mode: Some("none".to_owned()),
            readonly_rootfs: Some(true),
            cap_drop: strings(&["ALL"]),
            cap_add: strings(&AGENT_CAPABILITIES),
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
        // Podman refuses DNS settings without a network. It writes no resolv.conf, which also
        // means that queries go to 127.0.0.1.
        if !self.is_podman {
            host.dns = strings(&["127.0.0.1"]);
            host.dns_search = strings(&["."]);
            host.dns_options = strings(&["ndots:1"]);
        }
        ContainerCreateBody {
            image: Some(image.name.clone()),
            entrypoint: Some(vec![format!("{folder}/{}", agent.digest)]),
            user: Some("0:0".to_owned()),
            hostname: Some(HOSTNAME.to_owned()),
            network_disabled: (!name_files.is_empty()).then_some(true),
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

    /// The labels by which [`Self::sweep`] finds a container and its owner.
    pub(super) fn labels(&self) -> HashMap<String, String> {
        let labels = [
            (LABEL, self.engine_context.store.root()),
            (OWNER, self.presence.path()),
        ];
        labels
            .map(|(label, path)| (label.to_owned(), path.display().to_string()))
            .into()
    }

    /// Removes stopped containers that an earlier tfrepro left, if their guards did not.
    pub(super) async fn sweep(&self) {
        let filters = HashMap::from([
            ("label", vec![LABEL]),
            ("status", vec!["created", "exited"]),
        ]);
        let options = ListContainersOptionsBuilder::new()
            .all(true)
            .filters(&filters)
            .build();
        let listed = self.client.list_containers(Some(options)).await;
        for container in listed.or_log("cannot list containers").unwrap_or_default() {
            let created = SystemTime::UNIX_EPOCH
                + Duration::from_secs(container.created.unwrap_or_default().unsigned_abs());
            let owner = container
                .labels
                .as_ref()
                .and_then(|labels| labels.get(OWNER))
                .map(Path::new);
            let is_orphan = owner.is_some_and(|owner| self.has_exited(owner));
            let is_abandoned = created.elapsed().is_ok_and(|age| age > ABANDONED);
            if let Some(id) = container.id
                && (is_orphan || is_abandoned)
            {
                tracing::debug!(id, "removing a container that an earlier run left");
                remove(&self.client, &id).await;
            }
        }
    }

    /// Whether the process that locked the folder `presence` used this store, and has ended.
    fn has_exited(&self, presence: &Path) -> bool {
        presence.starts_with(self.engine_context.store.root())
            && File::open(presence).map_or(true, |folder| folder.try_lock().is_ok())
    }
}

/// Whether the daemon refused a bind mount. Podman reports a missing source as a `statfs` error.
fn is_mount_error(error: &anyhow::Error) -> bool {
    let Some(DockerResponseServerError { message, .. }) = error.downcast_ref() else {
        return false;
    };
    // On a folder that is mounted `noexec`, the error names only the agent's path.
    ["mount", "statfs", MOUNTED]
        .iter()
        .any(|sign| message.contains(sign))
}

/// Removes a container and its volumes, and returns when they are gone.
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
        tokio::time::timeout(REMOVAL_TIMEOUT, gone.next())
            .await
            .or_log("a container is not gone yet");
    }
}
