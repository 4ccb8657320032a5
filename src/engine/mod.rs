//! Engines. An engine is only "a root filesystem with an agent on a pipe"; the [`Worker`] on the
//! other end of that pipe is the same for all of them.

mod agent;
mod docker;
#[cfg(target_os = "linux")]
mod embedded;
mod kubernetes;
mod link;
mod pool;
#[path = "../../agent/protocol.rs"]
pub mod protocol;
mod select;
#[path = "../../agent/wire.rs"]
pub mod wire;
mod worker;

use std::pin::Pin;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
pub use docker::{Docker, ServiceMonitor};
use futures::future::BoxFuture;
pub use kubernetes::KubernetesOptions;
pub use link::{Connection, Link, LinkEvent, LinkHandle};
pub use pool::{Pool, WorkerLease};
pub use select::{EngineKind, EngineOptions, connect};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
pub use worker::{Finished, Process, ProcessEvent, Worker};

use crate::axis::Platform;
use crate::event::Events;
use crate::image::Recipe;
use crate::matrix::{Limits, Lock};
use crate::store::{Blob, Store};

const HOSTNAME: &str = "tfrepro";
/// How a worker looks names up, where no runtime writes these.
const NAME_FILES: [(&str, &str); 2] = [
    (
        "/etc/resolv.conf",
        "nameserver 127.0.0.1\noptions ndots:1\n",
    ),
    (
        "/etc/hosts",
        "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n",
    ),
];
/// What the agent of a container needs to run steps as another user, to clean up after them, and
/// to serve DNS. Steps have none.
const AGENT_CAPABILITIES: [&str; 7] = [
    "SETUID",
    "SETGID",
    "KILL",
    "CHOWN",
    "FOWNER",
    "DAC_OVERRIDE",
    "NET_BIND_SERVICE",
];

/// What every engine works with.
#[derive(Clone)]
pub struct EngineContext {
    pub store: Store,
    pub lock: Arc<Lock>,
    pub limits: Limits,
    pub offline: bool,
    pub events: Events,
}

/// An image that an engine has built.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Image {
    /// What the engine starts it by. It changes with the contents.
    pub name: String,
    pub platform: Platform,
    /// The variables that the image sets, which steps inherit.
    pub env: Vec<(String, String)>,
    /// The registry's digest of the base, if one was pulled.
    pub base_digest: Option<String>,
}

/// How much of an image to check for changes. One may have thousands of files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckDepth {
    Quick,
    Thorough,
}

/// The agent's standard input and output, and the way to remove its worker.
pub struct Pipe {
    pub from_agent: Pin<Box<dyn AsyncRead + Send>>,
    pub to_agent: Pin<Box<dyn AsyncWrite + Send>>,
    /// Ends when the worker is gone. A worker also removes itself when the pipe closes.
    pub remove: BoxFuture<'static, ()>,
}

#[async_trait]
pub trait Engine: Send + Sync {
    fn kind(&self) -> EngineKind;

    /// The daemon that runs the workers, where services can run beside them.
    fn docker(&self) -> Option<&Docker> {
        None
    }

    /// The engine and its version, for `doctor`.
    fn describe(&self) -> String;

    /// The processor that it runs without emulation.
    fn platform(&self) -> Platform;

    /// Whether a worker serves one cell after another. If not, each cell gets a new one.
    fn reuses_workers(&self) -> bool {
        true
    }

    /// Builds `recipe`, unless it was built before.
    async fn image(&self, recipe: &Recipe) -> Result<Image>;

    /// Starts the agent in `image`, laid out as [`protocol`] says, with no network. `blobs` are
    /// those of the first cell; what the engine does not mount is sent through the pipe. A
    /// start that can take long gives up, and cleans up, once it is `unwanted`.
    async fn start(
        &self,
        image: &Image,
        blobs: &[Blob],
        unwanted: &CancellationToken,
    ) -> Result<Pipe>;

    /// How many processes have been killed because the memory that workers share with tfrepro ran out.
    fn memory_shortages(&self) -> Option<u64> {
        None
    }

    /// Whether `image` is still as it was built. A daemon or a cluster answers for its own.
    async fn is_intact(&self, _image: &Image, _scrutiny: CheckDepth) -> bool {
        true
    }

    /// Removes what the engine made for this run, after its last worker.
    async fn close(&self) {}
}
