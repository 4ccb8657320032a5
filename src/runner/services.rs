//! A cell's services: real servers that the engine runs beside its worker.
//!
//! The engine starts and measures them. This module waits until each is ready, and remembers the
//! first failure, after which the cell's result cannot be trusted.

mod isolated;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tokio::sync::SetOnce;
use tokio_util::task::AbortOnDropHandle;

use self::isolated::IsolatedService;
use super::{Prepared, Provisioner};
use crate::engine::protocol::Tool;
use crate::engine::{Engine, Finished, Image, RunningService, ServiceSpec, WorkerLease};
use crate::network::Network;
use crate::scenario::{HostPattern, Service};
use crate::text::{regex, shorten};

const DEFAULT_READY_TIMEOUT: Duration = Duration::from_mins(1);
const READY_INTERVAL: Duration = Duration::from_millis(100);

/// A service whose image is built, with the signs that it is ready. It need not come from a scenario.
#[derive(Debug, Clone)]
pub(super) struct PreparedService {
    pub spec: ServiceSpec,
    /// It is ready once it listens on all of these ports, and has printed `ready_text`.
    pub ports: Vec<u16>,
    pub ready_text: Option<String>,
    pub ready_timeout: Duration,
}

/// The services of one cell.
#[derive(Default)]
pub(super) struct Services {
    running: Vec<Started>,
    first_failure: Arc<SetOnce<Failure>>,
    state: State,
}

/// Whether a service that ends now counts as a failure.
#[derive(Default)]
enum State {
    #[default]
    Watching,
    /// The harness is ending the services itself. This holds any failure from before that.
    Concluded(Option<Failure>),
}

/// A service that stopped or exceeded a limit.
#[derive(Clone)]
struct Failure {
    service: String,
    reason: String,
}

/// A running service, and the task that watches it for failure.
struct Started {
    name: String,
    service: Arc<dyn RunningService>,
    watcher: AbortOnDropHandle<()>,
}

impl Provisioner {
    /// The image of each of the cell's services, in order.
    pub(super) async fn service_images(&self, prepared: &Prepared) -> Result<Vec<Image>> {
        let mut images = Vec::new();
        for service in prepared.cell.scenario().services.values() {
            let engine = self.pool().await?.engine();
            let recipe = self
                .context
                .images
                .service(
                    &service.image,
                    prepared.image.platform,
                    &self.context.catalog,
                )
                .await?;
            images.push(engine.image(&recipe).await?);
        }
        Ok(images)
    }
}

impl Services {
    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// Starts one of the scenario's services, and waits until it is ready.
    pub async fn start(
        &mut self,
        provisioner: &Provisioner,
        (lease, network): (&WorkerLease, &Network),
        (name, service): (&HostPattern, &Service),
        image: &Image,
    ) -> Result<()> {
        let timeout = service
            .timeout
            .map_or(DEFAULT_READY_TIMEOUT, |period| period.0);
        let env = service.env.iter();
        let prepared = PreparedService {
            spec: ServiceSpec {
                name: name.to_string(),
                image: image.clone(),
                command: service.command.iter().map(ToString::to_string).collect(),
                env: env
                    .map(|(name, value)| (name.to_string(), value.to_string()))
                    .collect(),
            },
            ports: service.ports.to_vec(),
            ready_text: service.ready.as_ref().map(ToString::to_string),
            ready_timeout: timeout.min(provisioner.context.project.settings.limits.time.0),
        };
        let engine = provisioner.pool().await?.engine();
        self.add(engine, lease, network, &prepared).await
    }

    /// Starts `prepared` beside the worker of `lease`, and waits until it is ready.
    async fn add(
        &mut self,
        engine: &Arc<dyn Engine>,
        lease: &WorkerLease,
        network: &Network,
        prepared: &PreparedService,
    ) -> Result<()> {
        let name = &prepared.spec.name;
        ensure!(
            !self.is_concluded(),
            "cannot start the service {name}, because the cell's services have been stopped"
        );
        let (spec, mut server) = (&prepared.spec, None);
        let service: Arc<dyn RunningService> = if engine.runs_services() {
            let service = lease.start_service(spec).await;
            service.with_context(|| format!("cannot start the service {name}"))?
        } else if let Some(argv) = engine.command_line(&spec.image, &spec.command).await {
            let service =
                IsolatedService::start(engine, network, spec, argv, &prepared.ports).await;
            server = Some(service.server.clone());
            Arc::new(service)
        } else {
            bail!(
                "the service {name} needs a container, which the {} engine cannot start; use --engine docker, \
                 or replace the service with a mock under `hosts`",
                engine.kind()
            );
        };
        // The ports are looked for in the worker that shares the service's network.
        let tool = async |tool| match &server {
            Some(server) => server.tool(tool).await,
            None => lease.tool(tool).await,
        };
        self.running.push(Started {
            name: name.clone(),
            watcher: self.watch(name, service.clone()),
            service: service.clone(),
        });
        let ready = tokio::select! {
            ready = wait_until_ready(tool, prepared, &*service) => ready,
            () = self.failure() => Ok(()),
        };
        if let Some(Failure { service, reason }) = self.first_failure.get() {
            let output = self.last_output(service);
            bail!("the service {service} did not start: it {reason}\n{output}");
        }
        if let Err(error) = ready {
            let output = self.last_output(name);
            bail!("the service {name} did not start: {error:#}\n{output}");
        }
        Ok(())
    }

    /// Records the service's failure, and then removes it so that it stops using memory and disk.
    fn watch(&self, name: &str, service: Arc<dyn RunningService>) -> AbortOnDropHandle<()> {
        let (first_failure, name) = (self.first_failure.clone(), name.to_owned());
        AbortOnDropHandle::new(tokio::spawn(async move {
            record(&first_failure, &name, &service.failure().await);
            service.remove().await;
        }))
    }

    fn last_output(&self, name: &str) -> String {
        let started = self.running.iter().find(|started| started.name == name);
        let log = started
            .map(|started| started.service.log())
            .unwrap_or_default();
        shorten(&log.lines().tail(5).join("\n"), 1000)
    }

    /// Completes when a service fails. After [`Self::conclude`] it never completes.
    pub async fn failure(&self) {
        if self.is_concluded() {
            std::future::pending::<()>().await;
        }
        self.first_failure.wait().await;
    }

    /// Checks each service one last time. A service that ends after this has not failed.
    pub async fn conclude(&mut self) {
        if self.is_concluded() {
            return;
        }
        for started in &self.running {
            if let Err(reason) = started.service.check().await {
                record(&self.first_failure, &started.name, &reason);
            }
        }
        self.state = State::Concluded(self.first_failure.get().cloned());
    }

    pub fn is_concluded(&self) -> bool {
        matches!(self.state, State::Concluded(_))
    }

    /// Forgets any failure, because the agent has killed the services along with a step. It does
    /// that when a step prints too much.
    pub fn excuse(&mut self) {
        self.state = State::Concluded(None);
    }

    /// Removes the services and adds what they printed to `log`. If one had failed, this says how.
    pub async fn stop(mut self, log: &mut String) -> Option<String> {
        self.conclude().await;
        let failure = match &self.state {
            State::Concluded(Some(Failure { service, reason })) => Some(format!(
                "before the cell ended, the service {service} {reason}\n{}",
                self.last_output(service)
            )),
            _ => None,
        };
        for Started {
            name,
            service,
            watcher,
        } in self.running
        {
            drop(watcher);
            service.remove().await;
            *log += &format!("[the service {name}]\n{}\n", service.log());
        }
        failure
    }
}

fn record(first_failure: &SetOnce<Failure>, service: &str, reason: &anyhow::Error) {
    tracing::debug!(service, "a service {reason}");
    // Setting it fails if another service failed first, and that one is the likelier cause.
    drop(first_failure.set(Failure {
        service: service.to_owned(),
        reason: reason.to_string(),
    }));
}

async fn wait_until_ready(
    tool: impl AsyncFn(Tool) -> Result<Finished>,
    prepared: &PreparedService,
    service: &dyn RunningService,
) -> Result<()> {
    let poll = async {
        loop {
            let listening = listening_ports(&tool).await?;
            let text = prepared.ready_text.as_ref();
            if prepared.ports.iter().all(|port| listening.contains(port))
                && text.is_none_or(|text| service.log().contains(text))
            {
                return Ok(());
            }
            tokio::time::sleep(READY_INTERVAL).await;
        }
    };
    let Ok(ready) = tokio::time::timeout(prepared.ready_timeout, poll).await else {
        let timeout = humantime::format_duration(prepared.ready_timeout);
        bail!("it was not ready within {timeout}");
    };
    ready
}

/// The TCP ports that are listening in the worker's network namespace.
async fn listening_ports(tool: impl AsyncFn(Tool) -> Result<Finished>) -> Result<Vec<u16>> {
    let mut ports = Vec::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
        let read = Tool::Read {
            path: table.to_owned(),
            limit: 1 << 20,
        };
        let sockets = tool(read).await?.stdout;
        // A row has the local port in hex, the remote address, and the state. 0A is LISTEN.
        for row in
            regex!(r":([0-9A-F]{4}) \S+ 0A ").captures_iter(&String::from_utf8_lossy(&sockets))
        {
            ports.push(u16::from_str_radix(&row[1], 16)?);
        }
    }
    Ok(ports)
}
