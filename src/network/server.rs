//! A server in a worker of its own: part of an emulator, or a service on the embedded engine.
//!
//! The worker is the same as a cell's: the server runs as a step does, within a cell's limits and
//! with no network. tfrepro reaches it through the agent's pipe.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use itertools::Itertools;
use tokio::io::DuplexStream;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::engine::protocol::{HOME, Run, Staged, Tool};
use crate::engine::{Engine, Finished, Image, Link, LinkEvent, ProcessEvent, Worker};
use crate::image::DEFAULT_PATH;
use crate::text::{escape_control, shorten};

/// How long a server has to get ready, once its image is built.
const READY_WITHIN: Duration = Duration::from_mins(2);
/// How long to wait for a server's exit after a connection to it failed.
const EXIT_WITHIN: Duration = Duration::from_secs(1);
/// Well under the number of connections that the agent relays.
const MAX_REQUESTS: usize = 64;
/// How much is kept of the start of what a server prints, and of the end.
const MAX_LOG: usize = 1 << 20;
const KEPT_OUTPUT: usize = 4000;
/// What a server may print on a line of its own, each time that it becomes ready.
const READY_LINE: &str = "tfrepro: ready\n";

/// Starts servers, and knows when all of them are gone.
#[derive(Clone)]
pub struct ServerLauncher {
    engine: Arc<dyn Engine>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

/// What a server runs.
pub struct Program {
    pub image: Image,
    pub argv: Vec<String>,
    /// These override the image's variables.
    pub env: Vec<(String, String)>,
    /// Files for [`crate::engine::protocol::STAGE`], by name.
    pub files: Vec<(&'static str, String)>,
    /// Another server with its port, which this one reaches at that port of its own loopback.
    pub backend: Option<(Arc<Server>, u16)>,
}

impl Program {
    pub fn new(image: Image, argv: Vec<String>) -> Self {
        Self {
            image,
            argv,
            env: Vec::new(),
            files: Vec::new(),
            backend: None,
        }
    }
}

/// A running server. Dropping it removes its worker.
pub struct Server {
    commands: mpsc::Sender<Command>,
    status: watch::Receiver<Status>,
    requests: Semaphore,
    _stop: DropGuard,
}

enum Command {
    Connect(u16, oneshot::Sender<DuplexStream>),
    Signal(i32),
    Tool(Tool, oneshot::Sender<Result<Finished>>),
}

#[derive(Default)]
struct Status {
    /// How often it has printed [`READY_LINE`].
    times_ready: usize,
    /// The start of what it has printed.
    log: String,
    /// The end of what it has printed.
    output: String,
    /// How it ended, once it has.
    end: Option<String>,
}

impl ServerLauncher {
    pub fn new(engine: Arc<dyn Engine>) -> Self {
        Self {
            engine,
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
        }
    }

    /// Starts `program`, and does not wait for it to be ready.
    pub fn launch(&self, program: Program) -> Server {
        let (commands, queue) = mpsc::channel(MAX_REQUESTS);
        let (report, status) = watch::channel(Status::default());
        let stop = self.closing.child_token();
        let server = Server {
            commands,
            status,
            requests: Semaphore::new(MAX_REQUESTS),
            _stop: stop.clone().drop_guard(),
        };
        let engine = self.engine.clone();
        self.tasks.spawn(async move {
            let ended = |end: Result<String>| {
                let end = end.unwrap_or_else(|error| format!("{error:#}"));
                report.send_modify(|status| status.end = Some(end));
            };
            let start =
                async { Worker::greet(engine.start(&program.image, &[], &stop).await?).await };
            match start.await {
                Ok(worker) => {
                    let run = supervise(&worker, program, queue, &report);
                    let end = stop.run_until_cancelled(run).await;
                    ended(end.unwrap_or_else(|| Ok("it was stopped".to_owned())));
                    worker.remove().await;
                }
                Err(error) => ended(Err(error)),
            }
        });
        server
    }

    /// Runs `work` in the background, until it ends or this launcher is closed.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        let closing = self.closing.clone();
        self.tasks.spawn(closing.run_until_cancelled_owned(work))
    }

    pub fn is_closed(&self) -> bool {
        self.closing.is_cancelled()
    }

    /// Removes every server, and returns when they are gone.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Runs `program` and relays its connections until it ends. Returns how it ended.
async fn supervise(
    worker: &Worker,
    program: Program,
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
    if let Some((_, port)) = &program.backend {
        handle.listen(loopback(*port)).await;
    }
    let variable = |name: &str, value: &str| (name.to_owned(), value.to_owned());
    let env = [variable("PATH", DEFAULT_PATH)]
        .into_iter()
        .chain(program.image.env)
        .chain([variable("HOME", HOME)])
        .chain(program.env);
    let run = Run {
        argv: program.argv,
        env: env.collect(),
        max_output: u64::MAX,
        ..Run::default()
    };
    let mut process = worker.spawn(run).await?;
    // The agent answers each request to connect with one connection, in order.
    let mut waiting = VecDeque::new();
    let (mut relays, mut tools) = (JoinSet::new(), FuturesUnordered::new());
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
                Command::Connect(port, reply) => {
                    waiting.push_back(reply);
                    handle.connect(loopback(port)).await;
                }
                Command::Signal(signal) => process.signal(signal).await,
                Command::Tool(tool, reply) => tools.push(async { reply.send(worker.tool(tool).await) }),
            },
            Some(_) = tools.next() => {}
            Some(event) = events.recv() => match (event, &program.backend) {
                (LinkEvent::Query { client, packet }, _) => {
                    handle.answer(client, super::dns::no_such_name(&packet)).await;
                }
                (LinkEvent::Connection(connection), Some((backend, port))) if connection.to.port() == *port => {
                    while relays.try_join_next().is_some() {}
                    relays.spawn(backend.clone().relay(*port, connection.stream));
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
        let text = String::from_utf8_lossy(data);
        if self.log.len() < MAX_LOG {
            self.log += &text;
        }
        self.output += &text;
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
    pub async fn with_connection<T, F>(
        &self,
        port: u16,
        talk: impl FnOnce(DuplexStream) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let _permit = self.requests.acquire().await?;
        let result = async { talk(self.connect(port).await?).await }.await;
        match result {
            Ok(value) => Ok(value),
            Err(error) => Err(tokio::time::timeout(EXIT_WITHIN, self.ended())
                .await
                .unwrap_or(error)),
        }
    }

    /// A connection that is closed at once if the server is not listening.
    pub async fn connect(&self, port: u16) -> Result<DuplexStream> {
        let (reply, connection) = oneshot::channel();
        self.commands.send(Command::Connect(port, reply)).await.ok();
        connection.await.context("it has stopped")
    }

    pub async fn signal(&self, signal: i32) {
        self.commands.send(Command::Signal(signal)).await.ok();
    }

    /// Has the agent of the server's worker do `tool`.
    pub async fn tool(&self, tool: Tool) -> Result<Finished> {
        let (reply, finished) = oneshot::channel();
        self.commands.send(Command::Tool(tool, reply)).await.ok();
        match finished.await {
            Ok(finished) => finished,
            Err(_) => Err(self.ended().await),
        }
    }

    /// The start of what the server has printed.
    pub fn log(&self) -> String {
        self.status.borrow().log.clone()
    }

    /// How the server ended, if it has.
    pub fn end(&self) -> Option<String> {
        self.status.borrow().end.clone()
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

    /// Copies bytes between `client` and the server's `port`.
    pub(super) async fn relay(self: Arc<Self>, port: u16, mut client: DuplexStream) {
        if let Ok(mut server) = self.connect(port).await {
            tokio::io::copy_bidirectional(&mut client, &mut server)
                .await
                .ok();
        }
    }
}
