//! Covers the moment between making a container and starting it. A started one ends with its pipe;
//! one that tfrepro did not live to start would stay.

use std::ffi::OsString;
use std::process::Stdio;

use anyhow::Result;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::CreateContainerOptionsBuilder;
use tokio::process::{Child, Command};

use super::{Docker, container};
use crate::axis::Platform;
use crate::engine::{Image, agent};
use crate::store::Blob;

/// Runs its arguments once its input ends. The daemon may still be making the container, so it is
/// asked again.
const SCRIPT: &str = r#"read -r _; for wait in 0 1 4; do sleep $wait; "$@"; done"#;

/// The name for a new container, which is removed if this is dropped or tfrepro is killed.
pub struct Guard {
    pub name: String,
    process: Option<Child>,
    _agent: Option<Blob>,
}

impl Guard {
    /// The container has started, or is gone.
    pub fn dismiss(mut self) {
        self.process
            .iter_mut()
            .for_each(|process| drop(process.start_kill()));
    }
}

impl Docker {
    /// The agent removes through a socket. Any other daemon takes the `docker` program, which knows
    /// its contexts, TLS and ssh. A machine with neither leaves the container to [`Self::sweep`].
    pub fn guard(&self) -> Result<Guard> {
        let name = format!("tfrepro-{:016x}", rand::random::<u64>());
        let agent = agent::embedded(Platform::HOST).filter(|_| self.socket.is_some());
        let agent = agent
            .map(|agent| self.engine_context.store.put(agent))
            .transpose()?;
        let remove: Vec<OsString> = match agent.as_ref().zip(self.socket.as_ref()) {
            Some((agent, socket)) => {
                vec![agent.path.clone().into(), "remove".into(), socket.into()]
            }
            None => ["docker", "rm", "--force", "--volumes"]
                .map(OsString::from)
                .into(),
        };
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
            process: process.process_group(0).spawn().ok(),
            _agent: agent,
            name,
        })
    }

    /// Makes a labelled container under a guard.
    pub(super) async fn create(&self, body: ContainerCreateBody) -> Result<Guard> {
        let guard = self.guard()?;
        let options = CreateContainerOptionsBuilder::new().name(&guard.name);
        let body = ContainerCreateBody {
            labels: Some(self.labels()),
            ..body
        };
        self.client
            .create_container(Some(options.build()), body)
            .await?;
        Ok(guard)
    }

    /// Makes a container only to read the files of `image`.
    pub(super) async fn create_sample(&self, image: &Image) -> Result<Guard> {
        let (image, entrypoint) = (
            Some(image.name.clone()),
            Some(vec!["/never-started".to_owned()]),
        );
        self.create(ContainerCreateBody {
            image,
            entrypoint,
            ..ContainerCreateBody::default()
        })
        .await
    }

    /// Returns when the container of `guard` is gone.
    pub(super) async fn discard(&self, guard: Guard) {
        container::remove(&self.client, &guard.name).await;
        guard.dismiss();
    }
}
