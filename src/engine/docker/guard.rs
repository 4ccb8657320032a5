//! Removes a container if tfrepro is killed between creating it and starting it. A started
//! container ends when its pipe closes, but one that never started would stay.

use std::ffi::OsString;
use std::process::Stdio;

use anyhow::Result;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::CreateContainerOptionsBuilder;
use tokio::process::{Child, Command};

use super::{Docker, container};
use crate::axis::Platform;
use crate::engine::{Image, agent};
use crate::host::OrLog;
use crate::store::Blob;

/// Runs its arguments when its standard input closes. It runs them three times, because the daemon
/// may still be creating the container.
const SCRIPT: &str = r#"read -r _; for wait in 0 1 4; do sleep $wait; "$@"; done"#;

/// The name for a new container, which is removed if this is dropped or tfrepro is killed.
pub struct Guard {
    pub name: String,
    process: Option<Child>,
    _agent: Option<Blob>,
}

impl Guard {
    /// Call this once the container has started or has been removed.
    pub fn dismiss(mut self) {
        if let Some(process) = &mut self.process {
            process
                .start_kill()
                .or_log("cannot stop a container's guard");
        }
    }
}

impl Docker {
    /// Chooses a container's name and starts its guard process. On Linux with a Unix socket, the
    /// agent removes the container. Otherwise the `docker` program does, since it handles contexts,
    /// TLS and SSH. If that is not installed, [`Self::sweep`] removes the container in a later run.
    pub(super) fn guard(&self) -> Result<Guard> {
        let name = format!("tfrepro-{:016x}", rand::random::<u64>());
        let mut agent = None;
        let mut remove: Vec<OsString> = ["docker", "rm", "--force", "--volumes"]
            .map(OsString::from)
            .into();
        if cfg!(target_os = "linux")
            && let Some(socket) = &self.socket
            && let Some(executable) = agent::embedded(Platform::HOST)
        {
            let stored = agent.insert(self.engine_context.store.put(executable)?);
            remove = vec![stored.path.clone().into(), "remove".into(), socket.into()];
        }
        let mut process = Command::new("/bin/sh");
        process
            .args(["-c", SCRIPT, "tfrepro-guard"])
            .args(remove)
            .arg(&name);
        process
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(Guard {
            process: process
                .process_group(0)
                .spawn()
                .or_log("cannot start a container's guard"),
            _agent: agent,
            name,
        })
    }

    /// Creates a labelled container under a guard.
    pub(super) async fn create(
        &self,
        body: ContainerCreateBody,
        platform: Platform,
    ) -> Result<Guard> {
        let guard = self.guard()?;
        let mut options = CreateContainerOptionsBuilder::new().name(&guard.name);
        if platform != self.platform {
            options = options.platform(&platform.to_string());
        }
        let body = ContainerCreateBody {
            labels: Some(self.labels()),
            ..body
        };
        self.client
            .create_container(Some(options.build()), body)
            .await?;
        Ok(guard)
    }

    /// Creates a container that is never started, in order to read the files of `image`.
    pub(super) async fn create_for_reading(&self, image: &Image) -> Result<Guard> {
        let body = ContainerCreateBody {
            image: Some(image.name.clone()),
            entrypoint: Some(vec!["/never-started".to_owned()]),
            ..ContainerCreateBody::default()
        };
        self.create(body, image.platform).await
    }

    /// Removes the container of `guard`, and returns when it is gone.
    pub(super) async fn discard(&self, guard: Guard) {
        container::remove(&self.client, &guard.name).await;
        guard.dismiss();
    }
}
