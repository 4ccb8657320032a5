//! A cell's services: real servers in containers of their own.
//!
//! Each joins the worker's network and process namespaces. So it has no route to anything but the
//! cell, publishes no port, and dies with the worker, which ends when tfrepro does, however that is.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bollard::models::{HostConfig, HostConfigLogConfig};
use itertools::Itertools;
use testcontainers::core::logs::LogFrame;
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};

use super::{Prepared, Session};
use crate::engine::protocol::Tool;
use crate::engine::{EngineKind, Image, Seat};
use crate::matrix::Limits;
use crate::scenario::{HostPattern, Service};
use crate::text::regex;

const LABEL: &str = "tfrepro.service";
const READY_WITHIN: Duration = Duration::from_mins(1);
/// What entry points use to drop their rights. Without KILL, the agent is out of their reach.
const CAPABILITIES: [&str; 6] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETUID", "SETGID", "NET_BIND_SERVICE"];
const MAX_LOG: usize = 1 << 20;

/// A service that was ready.
pub(super) struct Running {
    name: HostPattern,
    container: ContainerAsync<GenericImage>,
    printed: Printed,
}

/// The start of what a service printed.
#[derive(Clone, Default)]
struct Printed(Arc<Mutex<Vec<u8>>>);

impl Printed {
    fn add(&self, frame: &LogFrame) {
        let mut log = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let room = MAX_LOG - log.len();
        log.extend(frame.bytes().iter().take(room));
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap_or_else(PoisonError::into_inner)).into_owned()
    }
}

impl Session {
    /// The image of each of the cell's services, in order.
    pub(super) async fn service_images(&self, prepared: &Prepared) -> Result<Vec<Image>> {
        let mut images = Vec::new();
        for (name, service) in &prepared.cell.scenario().services {
            let engine = self.pool().await?.engine();
            ensure!(
                engine.kind() == EngineKind::Docker,
                "the service {name} needs a container, which the {} engine cannot start; use --engine docker, \
                 or replace the service with a mock under `hosts`",
                engine.kind()
            );
            let recipe = self.images.service(&service.image, prepared.image.platform, &self.catalog).await?;
            images.push(engine.image(&recipe).await?);
        }
        Ok(images)
    }
}

pub(super) fn last_words(printed: &str) -> String {
    crate::text::shorten(&printed.lines().tail(5).join("\n"), 1000)
}

async fn read(seat: &Seat, path: &str) -> Result<String> {
    let read = seat.tool(Tool::Read { path: path.to_owned(), limit: 1 << 20 }).await?;
    Ok(String::from_utf8_lossy(&read.stdout).into_owned())
}

impl Running {
    /// Starts `service` beside the worker of `seat`, in which nothing has run yet.
    pub async fn start(
        seat: &Seat,
        name: &HostPattern,
        service: &Service,
        image: &Image,
        limits: Limits,
    ) -> Result<Self> {
        let mounts = read(seat, "/proc/self/mountinfo").await?;
        let worker = regex!(r"containers/([0-9a-f]{64})/")
            .captures(&mounts)
            .context("cannot tell the worker's container")?;
        let shared = format!("container:{}", &worker[1]);
        let (repository, tag) = image.name.rsplit_once(':').context("the service's image has no tag")?;
        let (printed, memory) = (Printed::default(), i64::try_from(limits.memory.as_u64()).ok());
        let log = printed.clone();
        let request = GenericImage::new(repository, tag)
            .with_network(shared.clone())
            .with_label(LABEL, name.as_str())
            .with_cmd(service.command.iter().map(ToString::to_string))
            .with_log_consumer(move |frame: &LogFrame| log.add(frame))
            .with_host_config_modifier(move |host| {
                *host = HostConfig {
                    network_mode: Some(shared.clone()),
                    pid_mode: Some(shared.clone()),
                    auto_remove: Some(true),
                    cap_drop: Some(vec!["ALL".to_owned()]),
                    cap_add: Some(CAPABILITIES.map(str::to_owned).into()),
                    security_opt: Some(vec!["no-new-privileges".to_owned()]),
                    memory,
                    memory_swap: memory,
                    pids_limit: Some(limits.processes.into()),
                    log_config: Some(HostConfigLogConfig {
                        typ: Some("json-file".to_owned()),
                        config: Some([("max-size".to_owned(), "4m".to_owned())].into()),
                    }),
                    ..HostConfig::default()
                };
            });
        let request = service
            .env
            .iter()
            .fold(request, |request, (name, value)| request.with_env_var(name.as_str(), value.as_str()));
        let container = request.start().await.with_context(|| format!("cannot start the service {name}"))?;
        let running = Self { name: name.clone(), container, printed };
        let within = service.timeout.map_or(READY_WITHIN, |own| own.0).min(limits.time.0);
        let ready = tokio::time::timeout(within, running.ready(seat, service)).await;
        match ready.unwrap_or_else(|_| {
            Err(anyhow!("it was not ready within {}", humantime::format_duration(within)))
        }) {
            Ok(()) => Ok(running),
            Err(error) => {
                let said = last_words(&running.stop().await);
                Err(anyhow!("the service {name} did not start: {error:#}\n{said}"))
            }
        }
    }

    async fn ready(&self, seat: &Seat, service: &Service) -> Result<()> {
        loop {
            ensure!(self.is_running().await, "it exited");
            let sockets = read(seat, "/proc/net/tcp").await? + &read(seat, "/proc/net/tcp6").await?;
            let listening = regex!(r":([0-9A-F]{4}) \S+ 0A ").captures_iter(&sockets);
            let listening =
                listening.filter_map(|found| u16::from_str_radix(&found[1], 16).ok()).collect_vec();
            if service.ports.iter().all(|port| listening.contains(port))
                && service.ready.iter().all(|sign| self.printed.text().contains(sign.as_str()))
            {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub fn name(&self) -> &HostPattern {
        &self.name
    }

    pub async fn is_running(&self) -> bool {
        self.container.is_running().await.unwrap_or(false)
    }

    /// Removes it, and returns what it printed.
    pub async fn stop(self) -> String {
        self.container.rm().await.ok();
        self.printed.text()
    }
}
