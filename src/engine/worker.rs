//! The host's end of the agent's pipe. Whatever comes through it is untrusted input.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::StreamExt;
use futures::future::BoxFuture;
use itertools::Itertools;
use parking_lot::{Mutex, MutexGuard};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::codec::LengthDelimitedCodec;
use tokio_util::task::AbortOnDropHandle;

use super::Pipe;
use super::link::{Link, LinkRouter};
use super::protocol::{Exit, NewFile, Reply, Request, Run, Staged, Stream, Tool};
use super::wire::{MAX_FRAME, Wire};
use crate::host::OrLog;
use crate::scenario::FileChanges;
use crate::store::Blob;

/// How long the agent may take to answer any request other than running a step.
const REPLY_TIMEOUT: Duration = Duration::from_secs(120);
/// Files are added to a frame until it holds this much, which leaves space for the largest file
/// that a scenario or a module can have.
const WRITE_BATCH_BYTES: usize = MAX_FRAME - (33 << 20);
const BLOB_PIECE: u64 = 1 << 20;

/// The receivers of the agent's frames.
#[derive(Default)]
struct Routes {
    processes: HashMap<u32, mpsc::Sender<Reply>>,
    network: Option<LinkRouter>,
    /// Why the pipe ended, once it has.
    lost: Option<String>,
}

/// [`Routes`], shared between a worker and the task that reads its pipe.
#[derive(Clone, Default)]
struct SharedRoutes(Arc<Mutex<Routes>>);

impl SharedRoutes {
    fn lock(&self) -> MutexGuard<'_, Routes> {
        self.0.lock()
    }

    fn lost(&self) -> anyhow::Error {
        anyhow!(
            "the worker was lost: {}",
            self.lock().lost.as_deref().unwrap_or("its pipe closed")
        )
    }
}

/// The host's handle on a running agent.
pub struct Worker {
    requests: mpsc::Sender<Request>,
    answers: tokio::sync::Mutex<mpsc::Receiver<Reply>>,
    routes: SharedRoutes,
    next_id: AtomicU32,
    pipe_tasks: [AbortOnDropHandle<()>; 2],
    remove: Mutex<BoxFuture<'static, ()>>,
    container: Option<String>,
    /// Why the agent could not install its seccomp filter, if it could not.
    filter_error: Option<String>,
}

impl Worker {
    /// Waits for the agent on `pipe` to say that it is ready. If it does not, the worker is removed.
    pub async fn greet(pipe: Pipe) -> Result<Self> {
        let Pipe {
            from_agent,
            mut to_agent,
            remove,
            container,
        } = pipe;
        let (requests, mut outgoing) = mpsc::channel::<Request>(4);
        let (answered, answers) = mpsc::channel(1);
        let routes = SharedRoutes::default();
        let write = tokio::spawn(async move {
            while let Some(request) = outgoing.recv().await {
                if to_agent.write_all(&request.frame()).await.is_err()
                    || to_agent.flush().await.is_err()
                {
                    break;
                }
            }
        });
        let read = tokio::spawn(dispatch(from_agent, routes.clone(), answered));
        let pipe_tasks = [write, read].map(AbortOnDropHandle::new);
        let mut worker = Self {
            requests,
            answers: answers.into(),
            routes,
            next_id: 0.into(),
            pipe_tasks,
            remove: remove.into(),
            container,
            filter_error: None,
        };
        let problem = match worker.answer().await {
            Ok(Reply::Ready {
                nameservers,
                filter_error,
            }) => {
                if nameservers.iter().all(|server| server == "127.0.0.1") {
                    worker.filter_error = filter_error;
                    return Ok(worker);
                }
                anyhow!(
                    "its resolv.conf names {}, so mocks would not be found",
                    nameservers.join(", ")
                )
            }
            Ok(_) => anyhow!("the agent's first message was not a greeting"),
            Err(error) => error,
        };
        worker.remove().await;
        Err(problem.context("the worker did not start"))
    }

    /// The name of the worker's container, on an engine whose services join that container.
    pub fn container(&self) -> Option<&str> {
        self.container.as_deref()
    }

    pub(super) fn filter_error(&self) -> Option<&str> {
        self.filter_error.as_deref()
    }

    /// Makes `blobs` present, sending those that the worker cannot see.
    pub async fn provide(&self, blobs: &[Blob]) -> Result<()> {
        let digests = blobs
            .iter()
            .map(|blob| blob.digest.to_string())
            .unique()
            .collect();
        let Reply::Missing { digests } = self.ask(Request::Need { digests }).await? else {
            bail!("the agent did not say which binaries it lacks")
        };
        for blob in digests
            .iter()
            .filter_map(|digest| blobs.iter().find(|blob| blob.digest.as_str() == digest))
        {
            tracing::debug!(digest = %blob.digest, bytes = blob.size, "sending a binary to a worker");
            let mut file = tokio::fs::File::open(&blob.path).await?;
            loop {
                let mut data = Vec::with_capacity(BLOB_PIECE as usize);
                let last = (&mut file).take(BLOB_PIECE).read_to_end(&mut data).await? == 0;
                // The worker would keep a damaged copy under the digest of the good one.
                ensure!(
                    !last || blob.is_intact(),
                    "a stored binary changed while it was sent"
                );
                self.send(Request::Blob {
                    digest: blob.digest.to_string(),
                    data,
                    last,
                })
                .await?;
                if last {
                    break;
                }
            }
            self.answer().await?;
        }
        Ok(())
    }

    /// Replaces what steps see under [`super::protocol::STAGE`].
    pub async fn stage(&self, entries: Vec<(String, Staged)>) -> Result<()> {
        self.ask(Request::Stage { entries }).await.map(drop)
    }

    pub async fn spawn(&self, run: Run) -> Result<Process> {
        self.follow(run.max_output, |id| Request::Run { id, run })
            .await
    }

    /// Sends the `request` for a new id, whose output is at most about `max_output`.
    async fn follow(
        &self,
        max_output: u64,
        request: impl FnOnce(u32) -> Request,
    ) -> Result<Process> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, replies) = mpsc::channel(16);
        {
            let mut routes = self.routes.lock();
            if routes.lost.is_none() {
                routes.processes.insert(id, sender);
            }
        }
        let remaining_bytes = max_output.saturating_add(BLOB_PIECE);
        self.send(request(id)).await?;
        Ok(Process {
            id,
            replies,
            remaining_bytes,
            requests: self.requests.clone(),
            routes: self.routes.clone(),
        })
    }

    /// Runs one of the agent's own jobs, with a step's rights.
    pub async fn tool(&self, tool: Tool) -> Result<Finished> {
        let request = |id| Request::Tool { id, tool };
        let finish = async {
            self.follow(4 * MAX_FRAME as u64, request)
                .await?
                .finish()
                .await
        };
        tokio::time::timeout(REPLY_TIMEOUT, finish)
            .await
            .context("the worker does not answer")?
    }

    /// The processes that are running in the worker.
    pub async fn processes(&self) -> Result<Vec<super::protocol::Process>> {
        let listed = self.tool(Tool::Processes).await?.stdout;
        Ok(listed.get(4..).and_then(Wire::decode).unwrap_or_default())
    }

    /// Writes and deletes files in the working folder, in as many frames as that takes.
    pub async fn write(&self, changes: &FileChanges) -> Result<()> {
        let mut changes = changes.iter().peekable();
        while changes.peek().is_some() {
            let (mut files, mut size) = (Vec::new(), 0);
            while let Some((path, file)) = changes.next_if(|_| size < WRITE_BATCH_BYTES) {
                let file = file.as_ref().map(|file| NewFile {
                    data: file.content.to_vec(),
                    executable: file.executable,
                });
                size += path.as_str().len() + file.as_ref().map_or(0, |file| file.data.len());
                files.push((path.to_string(), file));
            }
            let wrote = self.tool(Tool::Write { files }).await?;
            ensure!(
                wrote.exit.code == 0,
                "cannot write {}",
                String::from_utf8_lossy(&wrote.stderr).trim()
            );
        }
        Ok(())
    }

    pub async fn signal_all(&self, signal: i32) -> Result<()> {
        self.send(Request::SignalAll { signal }).await
    }

    /// Opens the cell's network. Until then, and after a reset, nothing answers there.
    pub async fn link(&self) -> Result<Link> {
        let (router, link) = LinkRouter::new(self.requests.clone());
        self.routes.lock().network = Some(router);
        self.send(Request::Resolve).await?;
        Ok(link)
    }

    /// Ends the cell, and leaves the worker as new.
    pub async fn reset(&self) -> Result<()> {
        self.routes.lock().network = None;
        self.ask(Request::Reset).await.map(drop)
    }

    pub fn is_lost(&self) -> bool {
        self.routes.lock().lost.is_some()
    }

    pub async fn remove(self) {
        drop(self.pipe_tasks);
        self.remove.into_inner().await;
    }

    async fn send(&self, request: Request) -> Result<()> {
        self.requests
            .send_timeout(request, REPLY_TIMEOUT)
            .await
            .map_err(|_| self.routes.lost())
    }

    async fn ask(&self, request: Request) -> Result<Reply> {
        self.send(request).await?;
        self.answer().await
    }

    async fn answer(&self) -> Result<Reply> {
        let next = async { self.answers.lock().await.recv().await };
        match tokio::time::timeout(REPLY_TIMEOUT, next)
            .await
            .context("the worker does not answer")?
        {
            Some(Reply::Failed { reason }) => bail!("the agent failed: {reason}"),
            reply => reply.ok_or_else(|| self.routes.lost()),
        }
    }
}

async fn dispatch(
    from_agent: impl AsyncRead + Unpin,
    routes: SharedRoutes,
    answers: mpsc::Sender<Reply>,
) {
    let mut frames = LengthDelimitedCodec::builder()
        .max_frame_length(MAX_FRAME)
        .new_read(from_agent);
    let reason = loop {
        let reply = match frames
            .next()
            .await
            .map(|frame| frame.map(|body| Reply::decode(&body)))
        {
            Some(Ok(Some(reply))) => reply,
            Some(Ok(None)) => break "the agent sent a malformed frame".to_owned(),
            Some(Err(error)) => break error.to_string(),
            None => break "its pipe closed".to_owned(),
        };
        let receiver = match &reply {
            Reply::Output { id, .. } | Reply::Idle { id } => {
                routes.lock().processes.get(id).cloned()
            }
            Reply::Exited { id, .. } | Reply::NotStarted { id, .. } => {
                routes.lock().processes.remove(id)
            }
            Reply::Query { .. }
            | Reply::Connected { .. }
            | Reply::Received { .. }
            | Reply::Sent { .. } => {
                if let Some(network) = &mut routes.lock().network {
                    network.deliver(reply);
                }
                continue;
            }
            Reply::Ready { .. } | Reply::Done | Reply::Failed { .. } | Reply::Missing { .. } => {
                Some(answers.clone())
            }
        };
        if let Some(receiver) = receiver {
            receiver.send(reply).await.ok();
        }
    };
    tracing::debug!(reason, "a worker was lost");
    *routes.lock() = Routes {
        lost: Some(reason),
        ..Routes::default()
    };
}

/// A program running in a worker.
pub struct Process {
    id: u32,
    replies: mpsc::Receiver<Reply>,
    /// The agent enforces the output limit. The host checks it too, because the agent is untrusted.
    remaining_bytes: u64,
    requests: mpsc::Sender<Request>,
    routes: SharedRoutes,
}

/// Something that a running program did.
pub enum ProcessEvent {
    Output(Stream, Vec<u8>),
    /// The cell is waiting for something, and needs no processor.
    Idle,
    /// The last event. An error is the kernel's reason for not starting the program.
    Ended(std::io::Result<Exit>),
}

/// What a program printed, and how it ended.
#[derive(Debug)]
pub struct Finished {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub exit: Exit,
}

impl Process {
    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<ProcessEvent> {
        let reply = self.replies.recv().await;
        Ok(match reply.ok_or_else(|| self.routes.lost())? {
            Reply::Output { stream, data, .. } => {
                ensure!(
                    self.remaining_bytes >= data.len() as u64,
                    "the agent sent more output than allowed"
                );
                self.remaining_bytes -= data.len() as u64;
                ProcessEvent::Output(stream, data)
            }
            Reply::Exited { exit, .. } => ProcessEvent::Ended(Ok(exit)),
            Reply::NotStarted { errno, .. } => {
                ProcessEvent::Ended(Err(std::io::Error::from_raw_os_error(errno)))
            }
            _ => ProcessEvent::Idle,
        })
    }

    /// Signals its process group, as a terminal would.
    pub async fn signal(&self, signal: i32) {
        self.requests
            .send_timeout(
                Request::Signal {
                    id: self.id,
                    signal,
                },
                REPLY_TIMEOUT,
            )
            .await
            .or_log("cannot signal a step");
    }

    /// Writes to the program's terminal.
    pub async fn input(&self, data: Vec<u8>) {
        self.requests
            .send_timeout(Request::Input { id: self.id, data }, REPLY_TIMEOUT)
            .await
            .or_log("cannot write to a step's terminal");
    }

    pub async fn finish(mut self) -> Result<Finished> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        loop {
            match self.next().await? {
                ProcessEvent::Output(Stream::Stdout, data) => stdout.extend(data),
                ProcessEvent::Output(Stream::Stderr, data) => stderr.extend(data),
                ProcessEvent::Idle => {}
                ProcessEvent::Ended(exit) => {
                    return Ok(Finished {
                        stdout,
                        stderr,
                        exit: exit?,
                    });
                }
            }
        }
    }
}
