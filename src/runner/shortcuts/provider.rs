//! A provider that keeps running in a worker, from one cell to the next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::engine::protocol::{self, Run, Stream};
use crate::engine::{Process, ProcessEvent, Worker};
use crate::store::Digest;
use crate::terraform::plugin::{Handshake, SchemaCall, SchemaReply};

const START_TIMEOUT: Duration = Duration::from_mins(1);
/// How much is kept of the end of what a provider prints, which is where a panic is.
const KEPT_OUTPUT: usize = 256 << 10;
const SIGKILL: i32 = 9;

/// How a provider is started. A running one serves only a step that would start it in the same way.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Launch {
    pub binary: Digest,
    pub path: String,
    pub folder: String,
    pub env: Vec<(String, String)>,
}

/// The schemas that one process has given.
pub type Schemas = Arc<Mutex<HashMap<SchemaCall, Arc<SchemaReply>>>>;

/// A running provider. Dropping it kills the process.
pub struct WarmProvider {
    pub launch: Launch,
    pub handshake: Handshake,
    pub pid: u32,
    pub schemas: Schemas,
    output: watch::Receiver<Output>,
}

#[derive(Default)]
struct Output {
    stdout: String,
    stderr: Vec<u8>,
    has_ended: bool,
}

impl WarmProvider {
    /// Starts a provider, and waits until it listens. `others` are the ids of providers' processes
    /// that are running in the worker already.
    pub async fn start(worker: &Worker, launch: Launch, others: &[u32]) -> Result<Self> {
        let run = Run {
            argv: vec![launch.path.clone()],
            folder: launch.folder.clone(),
            env: launch.env.clone(),
            max_output: u64::MAX,
            ..Run::default()
        };
        let (sender, mut output) = watch::channel(Output::default());
        tokio::spawn(read_output(worker.spawn(run).await?, sender));
        let listening = output.wait_for(|output| output.has_ended || output.stdout.contains('\n'));
        let handshake = Handshake::parse(
            &tokio::time::timeout(START_TIMEOUT, listening)
                .await??
                .stdout,
        );
        let handshake = handshake.context("it printed no handshake")?;

        let is_new = |process: &protocol::Process| {
            process.command == launch.path && !others.contains(&process.pid)
        };
        let process = worker.processes().await?.into_iter().rfind(is_new);
        Ok(Self {
            pid: process.context("its process was not found")?.pid,
            launch,
            handshake,
            schemas: Schemas::default(),
            output,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.output.borrow().has_ended
    }

    /// The panic with which the process ended, if it did or does within `wait`.
    pub async fn panic(&self, wait: Duration) -> Option<String> {
        let mut output = self.output.clone();
        let ended = tokio::time::timeout(wait, output.wait_for(|output| output.has_ended));
        let printed = String::from_utf8_lossy(&ended.await.ok()?.ok()?.stderr).into_owned();
        let start = crate::text::regex!(r"(?m)^(?:panic|fatal error): ").find(&printed)?;
        Some(printed[start.start()..].to_owned())
    }
}

/// Reads what `process` prints until it ends, and kills it once nobody watches that any more.
async fn read_output(mut process: Process, sender: watch::Sender<Output>) {
    let mut is_killed = false;
    loop {
        let event = tokio::select! {
            event = process.next() => event,
            () = sender.closed(), if !is_killed => {
                process.signal(SIGKILL).await;
                is_killed = true;
                continue;
            }
        };
        match event {
            Ok(ProcessEvent::Output(Stream::Stdout, data)) => sender.send_modify(|output| {
                if output.stdout.len() < KEPT_OUTPUT {
                    output.stdout += &String::from_utf8_lossy(&data);
                }
            }),
            Ok(ProcessEvent::Output(Stream::Stderr, data)) => sender.send_modify(|output| {
                output.stderr.extend(data);
                if output.stderr.len() > 2 * KEPT_OUTPUT {
                    output.stderr.drain(..KEPT_OUTPUT);
                }
            }),
            Ok(ProcessEvent::Idle) => {}
            Ok(ProcessEvent::Ended(_)) | Err(_) => break,
        }
    }
    sender.send_modify(|output| output.has_ended = true);
}
