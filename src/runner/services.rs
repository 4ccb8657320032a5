//! A cell's services: real servers in containers of their own.
//!
//! Each joins the worker's network and process namespaces. So it has no route to anything but the
//! cell, publishes no port, and dies with the worker, which ends when tfrepro does, however that is.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use itertools::Itertools;
use testcontainers::core::logs::LogFrame;
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};
use tokio::sync::SetOnce;
use tokio_util::task::AbortOnDropHandle;

use super::{Prepared, Provisioner};
use crate::engine::protocol::Tool;
use crate::engine::{Docker, Engine, Image, ServiceMonitor, WorkerLease};
use crate::scenario::{HostPattern, Service};
use crate::text::regex;

const LABEL: &str = "tfrepro.service";
const READY_WITHIN: Duration = Duration::from_mins(1);
const MAX_LOG: usize = 1 << 20;

/// The services of one cell. Once one has failed, what the cell sees is no evidence.
#[derive(Default)]
pub(super) struct Services {
    running: Vec<Running>,
    first_failure: Arc<SetOnce<Failure>>,
    /// Set when the harness is about to end them itself: whether one had failed before.
    verdict: Option<Option<Failure>>,
}

#[derive(Clone)]
struct Failure {
    service: HostPattern,
    reason: String,
}

struct Running {
    name: HostPattern,
    container: ContainerAsync<GenericImage>,
    printed: Printed,
    monitor: ServiceMonitor,
    watch: AbortOnDropHandle<()>,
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

impl Provisioner {
    async fn daemon_for(&self, service: &HostPattern) -> Result<&Docker> {
        let engine = self.pool().await?.engine();
        engine.docker().with_context(|| {
            format!(
                "the service {service} needs a container, which the {} engine cannot start; use --engine docker, \
                 or replace the service with a mock under `hosts`",
                engine.kind()
            )
        })
    }

    /// The image of each of the cell's services, in order.
    pub(super) async fn service_images(&self, prepared: &Prepared) -> Result<Vec<Image>> {
        let mut images = Vec::new();
        for (name, service) in &prepared.cell.scenario().services {
            let docker = self.daemon_for(name).await?;
            let recipe = self
                .context
                .images
                .service(
                    &service.image,
                    prepared.image.platform,
                    &self.context.catalog,
                )
                .await?;
            images.push(docker.image(&recipe).await?);
        }
        Ok(images)
    }
}

async fn read(lease: &WorkerLease, path: &str) -> Result<String> {
    let read = lease
        .tool(Tool::Read {
            path: path.to_owned(),
            limit: 1 << 20,
        })
        .await?;
    Ok(String::from_utf8_lossy(&read.stdout).into_owned())
}

impl Services {
    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// Starts `service` beside the worker of `lease`, in which nothing has run yet, and waits for it.
    pub async fn start(
        &mut self,
        provisioner: &Provisioner,
        lease: &WorkerLease,
        (name, service): (&HostPattern, &Service),
        image: &Image,
    ) -> Result<()> {
        let launched = self
            .launch(
                provisioner.daemon_for(name).await?,
                lease,
                name,
                service,
                image,
            )
            .await;
        let running = launched.with_context(|| format!("cannot start the service {name}"))?;
        let within = service.timeout.map_or(READY_WITHIN, |own| own.0);
        let within = within.min(provisioner.context.project.settings.limits.time.0);
        let ready = tokio::select! {
            ready = running.ready(lease, service) => ready,
            () = self.failure() => Ok(()),
            () = tokio::time::sleep(within) => {
                Err(anyhow!("it was not ready within {}", humantime::format_duration(within)))
            }
        };
        self.running.push(running);
        match (self.first_failure.get().cloned(), ready) {
            (None, Ok(())) => Ok(()),
            (Some(Failure { service, reason }), _) => {
                bail!(
                    "the service {service} did not start: it {reason}\n{}",
                    self.last_words(&service)
                )
            }
            (None, Err(error)) => {
                bail!(
                    "the service {name} did not start: {error:#}\n{}",
                    self.last_words(name)
                )
            }
        }
    }

    async fn launch(
        &self,
        docker: &Docker,
        lease: &WorkerLease,
        name: &HostPattern,
        service: &Service,
        image: &Image,
    ) -> Result<Running> {
        let mounts = read(lease, "/proc/self/mountinfo").await?;
        let worker = regex!(r"containers/([0-9a-f]{64})/")
            .captures(&mounts)
            .context("cannot tell the worker's container")?;
        let settings = docker.service_settings(image, &worker[1]).await?;
        let (repository, tag) = image
            .name
            .rsplit_once(':')
            .context("the service's image has no tag")?;
        let (printed, until_started) = (Printed::default(), docker.guard()?);
        let log = printed.clone();
        let request = GenericImage::new(repository, tag)
            .with_container_name(&until_started.name)
            .with_network(format!("container:{}", &worker[1]))
            .with_labels(docker.labels())
            .with_label(LABEL, name.as_str())
            .with_cmd(service.command.iter().map(ToString::to_string))
            .with_log_consumer(move |frame: &LogFrame| log.add(frame))
            .with_host_config_modifier(move |host| *host = settings.clone());
        let request = service.env.iter().fold(request, |request, (name, value)| {
            request.with_env_var(name.as_str(), value.as_str())
        });
        let container = request.start().await?;
        until_started.dismiss();
        let monitor = docker.monitor(container.id());
        let watch = AbortOnDropHandle::new(tokio::spawn(monitor.clone().watch(self.blame(name))));
        Ok(Running {
            name: name.clone(),
            container,
            printed,
            monitor,
            watch,
        })
    }

    fn blame(&self, service: &HostPattern) -> impl FnOnce(anyhow::Error) + use<> {
        let (first, service) = (self.first_failure.clone(), service.clone());
        move |reason| {
            drop(first.set(Failure {
                service,
                reason: reason.to_string(),
            }))
        }
    }

    fn last_words(&self, name: &HostPattern) -> String {
        let printed = self
            .running
            .iter()
            .filter(|own| own.name == *name)
            .map(|own| own.printed.text())
            .join("");
        crate::text::shorten(&printed.lines().tail(5).join("\n"), 1000)
    }

    /// Ends when a service fails. After [`Self::conclude`] it never does.
    pub async fn failure(&self) {
        match self.verdict {
            None => drop(self.first_failure.wait().await),
            Some(_) => std::future::pending().await,
        }
    }

    /// Takes a last look. Whatever happens to them from now on is the harness's doing.
    pub async fn conclude(&mut self) {
        if self.verdict.is_none() {
            for service in &self.running {
                service
                    .monitor
                    .check()
                    .await
                    .unwrap_or_else(self.blame(&service.name));
            }
            self.verdict = Some(self.first_failure.get().cloned());
        }
    }

    pub fn is_concluded(&self) -> bool {
        self.verdict.is_some()
    }

    /// The agent has ended them by itself, as it does when a step prints too much.
    pub fn excuse(&mut self) {
        self.verdict = Some(None);
    }

    /// Removes them and adds what they printed to `log`. If one had failed, this says how.
    pub async fn stop(mut self, log: &mut String) -> Option<String> {
        self.conclude().await;
        let failure = self
            .verdict
            .take()
            .flatten()
            .map(|Failure { service, reason }| {
                format!(
                    "before the cell ended, the service {service} {reason}\n{}",
                    self.last_words(&service)
                )
            });
        for Running {
            name,
            container,
            printed,
            watch,
            ..
        } in self.running
        {
            drop(watch);
            container.rm().await.ok();
            *log += &format!("[the service {name}]\n{}\n", printed.text());
        }
        failure
    }
}

impl Running {
    async fn ready(&self, lease: &WorkerLease, service: &Service) -> Result<()> {
        loop {
            let sockets =
                read(lease, "/proc/net/tcp").await? + &read(lease, "/proc/net/tcp6").await?;
            let listening = regex!(r":([0-9A-F]{4}) \S+ 0A ").captures_iter(&sockets);
            let listening = listening
                .filter_map(|found| u16::from_str_radix(&found[1], 16).ok())
                .collect_vec();
            if service.ports.iter().all(|port| listening.contains(port))
                && service
                    .ready
                    .iter()
                    .all(|sign| self.printed.text().contains(sign.as_str()))
            {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
