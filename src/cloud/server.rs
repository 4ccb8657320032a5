//! One server of an emulator, in a worker of its own.
//!
//! The worker is the same as a cell's: the server runs as a step does, within a cell's limits and
//! with no network. tfrepro reaches it through the agent's pipe.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use tokio::io::DuplexStream;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::ServerWorkers;
use crate::engine::protocol::{HOME, Run, Staged};
use crate::engine::{Link, LinkEvent, ProcessEvent, Worker};
use crate::image::{DEFAULT_PATH, ServerImage};
use crate::network;
use crate::text::{escape_control, shorten};

/// How long a server has to get ready, once its image is built.
const READY_WITHIN: Duration = Duration::from_mins(2);
/// How long to wait for a server's exit after a connection to it failed.
const EXIT_WITHIN: Duration = Duration::from_secs(1);
/// Well under the number of connections that the agent relays.
const MAX_REQUESTS: usize = 64;
const KEPT_OUTPUT: usize = 4000;
/// What a server may print on a line of its own, each time that it becomes ready.
const READY_LINE: &str = "tfrepro: ready\n";

/// Starts servers, and knows when all of them are gone.
#[derive(Clone)]
pub(super) struct Launcher {
    pub workers: Arc<dyn ServerWorkers>,
    pub tasks: TaskTracker,
    pub closing: CancellationToken,
}

/// What to run.
pub(super) struct Program {
    pub image: &'static ServerImage,
    pub argv: Vec<String>,
    /// Files for [`crate::engine::protocol::STAGE`], by name.
    pub files: Vec<(&'static str, String)>,
    /// The loopback port that it listens on.
    pub port: u16,
    /// Another server, which it reaches on its own loopback at that server's port.
    pub backend: Option<Arc<Server>>,
}

/// A running server. Dropping it removes its worker.
pub(super) struct Server {
    port: u16,
    commands: mpsc::Sender<Command>,
    status: watch::Receiver<Status>,
    requests: Semaphore,
    _stop: DropGuard,
}

enum Command {
    Connect(oneshot::Sender<DuplexStream>),
    Signal(i32),
}

#[derive(Default)]
struct Status {
    /// How often it has printed [`READY_LINE`].
    times_ready: usize,
    /// The end of what it has printed.
    output: String,
    /// How it ended, once it has.
    end: Option<String>,
}

impl Launcher {
    /// Starts `program`, and does not wait for it to be ready.
    pub async fn launch(&self, program: Program) -> Result<Server> {
        let image = self.workers.image(program.image).await?;
        let (commands, queue) = mpsc::channel(MAX_REQUESTS);
        let (report, status) = watch::channel(Status::default());
        let stop = self.closing.child_token();
        let server = Server {
            port: program.port,
            commands,
            status,
            requests: Semaphore::new(MAX_REQUESTS),
            _stop: stop.clone().drop_guard(),
        };
        let workers = self.workers.clone();
        self.tasks.spawn(async move {
            let end = match workers.start(&image, &stop).await {
                Ok(worker) => {
                    let run = supervise(&worker, program, image.env, queue, &report);
                    let end = stop.run_until_cancelled(run).await;
                    worker.remove().await;
                    end.unwrap_or_else(|| Ok("it was stopped".to_owned()))
                }
                Err(error) => Err(error),
            };
            let end = end.unwrap_or_else(|error| format!("{error:#}"));
            report.send_modify(|status| status.end = Some(end));
        });
        Ok(server)
    }
}

/// Runs `program` and relays its connections until it ends. Returns how it ended.
async fn supervise(
    worker: &Worker,
    program: Program,
    image_env: Vec<(String, String)>,
    mut commands: mpsc::Receiver<Command>,
    status: &watch::Sender<Status>,
) -> Result<String> {
    let loopback = |port| SocketAddrV4::new(Ipv4Addr::LOCALHOST, port);
    let staged = program.files.into_iter().map(|(name, text)| {
        let data = text.into_bytes();
        (name.to_owned(), Staged::File { data })
    });
    worker.stage(staged.collect()).await?;
    let Link { mut events, handle } = worker.link().await?;
    if let Some(backend) = &program.backend {
        handle.listen(loopback(backend.port)).await;
    }
    let variable = |name: &str, value: &str| (name.to_owned(), value.to_owned());
    let env = [variable("PATH", DEFAULT_PATH)]
        .into_iter()
        .chain(image_env)
        .chain([variable("HOME", HOME)]);
    let run = Run {
        argv: program.argv,
        env: env.collect(),
        max_output: u64::MAX,
        ..Run::default()
    };
    let mut process = worker.spawn(run).await?;
    // The agent answers each request to connect with one connection, in order.
    let mut waiting = VecDeque::new();
    let mut relays = JoinSet::new();
    loop {
        tokio::select! {
            event = process.next() => match event? {
                ProcessEvent::Output(_, data) => status.send_modify(|status| status.add_output(&data)),
                ProcessEvent::Idle => {}
                ProcessEvent::Ended(exit) => {
                    let exit = exit.context("its program cannot be run")?;
                    return Ok(match exit.exceeded {
                        Some(resource) => format!("it exceeded a limit: {resource:?}").to_lowercase(),
                        None => format!("it exited with status {}", exit.code),
                    });
                }
            },
            Some(command) = commands.recv() => match command {
                Command::Connect(reply) => {
                    waiting.push_back(reply);
                    handle.connect(loopback(program.port)).await;
                }
                Command::Signal(signal) => process.signal(signal).await,
            },
            Some(event) = events.recv() => match (event, &program.backend) {
                (LinkEvent::Query { client, packet }, _) => {
                    handle.answer(client, network::no_such_name(&packet)).await;
                }
                (LinkEvent::Connection(connection), Some(backend)) if connection.to.port() == backend.port => {
                    while relays.try_join_next().is_some() {}
                    relays.spawn(backend.clone().relay(connection.stream));
                }
                (LinkEvent::Connection(connection), _) => {
                    if let Some(reply) = waiting.pop_front() {
                        reply.send(connection.stream).ok();
                    }
                }
            },
        }
    }
}

impl Status {
    fn add_output(&mut self, data: &[u8]) {
        // The line may come in two pieces, so it is counted in the whole of what is kept.
        let before = self.output.matches(READY_LINE).count();
        self.output += &String::from_utf8_lossy(data);
        self.times_ready += self.output.matches(READY_LINE).count() - before;
        let excess = self.output.len().saturating_sub(KEPT_OUTPUT);
        self.output.drain(..self.output.ceil_char_boundary(excess));
    }

    fn explain(&self, problem: &str) -> anyhow::Error {
        let lines = self.output.lines();
        let lines = lines.filter(|line| *line != READY_LINE.trim_end());
        match lines.tail(3).join(" ").as_str() {
            "" => anyhow!("{problem}"),
            last => anyhow!("{problem}: {}", shorten(&escape_control(last), 600)),
        }
    }
}

impl Server {
    /// Gives `talk` a new connection to the server. If that fails because the server has ended,
    /// the error says how it ended.
    pub async fn with_connection<T, F>(&self, talk: impl FnOnce(DuplexStream) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let _permit = self.requests.acquire().await?;
        let result = async { talk(self.connect().await?).await }.await;
        match result {
            Ok(value) => Ok(value),
            Err(error) => Err(tokio::time::timeout(EXIT_WITHIN, self.ended())
                .await
                .unwrap_or(error)),
        }
    }

    /// A connection that is closed at once if the server is not listening.
    pub async fn connect(&self) -> Result<DuplexStream> {
        let (reply, connection) = oneshot::channel();
        self.commands.send(Command::Connect(reply)).await.ok();
        connection.await.context("it has stopped")
    }

    pub async fn signal(&self, signal: i32) {
        self.commands.send(Command::Signal(signal)).await.ok();
    }

    /// How often the server has printed that it is ready.
    pub fn times_ready(&self) -> usize {
        self.status.borrow().times_ready
    }

    /// Waits until the server has printed that it is ready more than `times` times.
    pub async fn wait_for_ready_line(&self, times: usize) -> Result<()> {
        let mut status = self.status.clone();
        self.wait_until(async move {
            let has_printed = |status: &Status| status.times_ready > times;
            if status.wait_for(has_printed).await.is_err() {
                std::future::pending().await
            }
        })
        .await
    }

    /// Waits for `ready`, unless the server ends or takes too long.
    pub async fn wait_until(&self, ready: impl Future<Output = ()>) -> Result<()> {
        tokio::select! {
            () = ready => Ok(()),
            error = self.ended() => Err(error),
            () = tokio::time::sleep(READY_WITHIN) => {
                let within = humantime::format_duration(READY_WITHIN);
                Err(self.status.borrow().explain(&format!("it was not ready within {within}")))
            }
        }
    }

    /// Waits for the server to end, and says how it did.
    pub async fn ended(&self) -> anyhow::Error {
        let mut status = self.status.clone();
        status.wait_for(|status| status.end.is_some()).await.ok();
        let status = status.borrow();
        status.explain(status.end.as_deref().unwrap_or("it has stopped"))
    }

    async fn relay(self: Arc<Self>, mut client: DuplexStream) {
        if let Ok(mut server) = self.connect().await {
            tokio::io::copy_bidirectional(&mut client, &mut server)
                .await
                .ok();
        }
    }
}
