//! A cell's virtual network: names, mocks, faults, recordings, and what was granted.
//!
//! The agent relays DNS queries and connections to this process. Each name gets a loopback address
//! of its own, so a connection says which host it is for even when TLS names no server.

mod cloud;
mod dns;
mod generated;
mod host_table;
mod log;
mod message;
mod mock;
mod recorder;
mod replay;
mod serve;
mod server;
mod shared_reads;
mod template;
mod tls;
mod upstream;
pub mod web_token;

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;

use anyhow::Result;
pub use cloud::{CloudApi, CloudReply};
pub use generated::Generated;
pub use host_table::HostTable;
use itertools::Itertools;
pub use log::{Exchange, Handshake, Lookup, NetworkLog};
pub use message::{Request, Response, decode_body, response};
use parking_lot::{Mutex, MutexGuard};
pub use recorder::{RecordedExchange, Recorder};
pub use replay::Replay;
pub use server::{Program, Server, ServerLauncher};
use shared_reads::CellReads;
pub use shared_reads::SharedReads;
pub use tls::{certificate_pem, connect_trusting_own_ca};
use tokio::io::DuplexStream;
use tokio::sync::{Semaphore, SetOnce, mpsc};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
pub use upstream::send;

use crate::axis::StepId;
use crate::engine::protocol::{STAGE, Staged};
use crate::engine::{Link, LinkEvent, LinkHandle};
use crate::text::regex;

/// The variables through which Go, OpenSSL, curl, git, Python and Node find a CA.
const TRUST: [&str; 5] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
];
const CA_FILE: &str = "ca.pem";
const MAX_CONNECTIONS: usize = 512;

/// The network of one cell. Dropping it ends everything in it.
pub struct Network {
    shared: Arc<NetworkShared>,
    link: LinkHandle,
    _server: AbortOnDropHandle<()>,
}

/// A request that nothing could answer.
#[derive(Debug, Clone, thiserror::Error)]
pub enum NetworkFault {
    /// The cell's recording lacks this request.
    #[error("the recording has no reply to {0}")]
    Unrecorded(String),
    /// A cloud could not answer, for this reason.
    #[error("{0}")]
    Cloud(String),
}

/// What all of a cell's connections share.
struct NetworkShared {
    host_table: HostTable,
    /// Where exchanges with real hosts are kept, if they are being recorded.
    recorder: Option<Recorder>,
    /// What real hosts replied to earlier cells, if this one may use that.
    reads: Option<CellReads>,
    /// Why the first request that nothing could answer got no reply.
    fault: SetOnce<NetworkFault>,
    /// One permit for each byte of request bodies that may be in memory at once.
    request_memory: Semaphore,
    /// The same for replies that the cell has yet to read.
    reply_memory: Arc<Semaphore>,
    state: Mutex<NetworkState>,
}

/// What changes while a cell runs.
#[derive(Default)]
struct NetworkState {
    log: NetworkLog,
    names: HashMap<Ipv4Addr, String>,
    /// `localhost` and `127.0.0.1` are two hosts at one address.
    addressed: HashMap<SocketAddrV4, String>,
    listeners: usize,
    /// The servers in other workers that addresses on loopback lead to.
    relayed: HashMap<SocketAddrV4, Arc<Server>>,
    /// The addresses on loopback whose connections go to another part of the harness.
    claimed: HashMap<SocketAddrV4, mpsc::UnboundedSender<DuplexStream>>,
    mocks: mock::State,
    replays: HashMap<String, replay::Replay>,
    generated: Generated,
    /// The steps so far. The last is running.
    steps: Vec<StepId>,
}

impl NetworkShared {
    fn state(&self) -> MutexGuard<'_, NetworkState> {
        self.state.lock()
    }

    fn note(&self, note: String) {
        self.state().log.note(note);
    }
}

impl Network {
    pub async fn start(
        mut link: Link,
        host_table: HostTable,
        recorder: Option<Recorder>,
        reads: Option<SharedReads>,
    ) -> Result<Self> {
        let (request_memory, reply_memory) = (
            Semaphore::new(4 * message::MAX_BODY),
            Semaphore::new(2 * message::MAX_BODY).into(),
        );
        let state = NetworkState {
            generated: Generated::new(&host_table.hosts),
            ..NetworkState::default()
        };
        if let Some(recorder) = &recorder {
            recorder.restart();
        }
        let shared = Arc::new(NetworkShared {
            host_table,
            recorder,
            reads: reads.map(CellReads::new),
            fault: SetOnce::new(),
            request_memory,
            reply_memory,
            state: Mutex::new(state),
        });
        for (name, address) in shared.host_table.addressed() {
            shared
                .state()
                .names
                .entry(address)
                .or_insert_with(|| name.clone());
            for port in shared.host_table.ports(&name) {
                let to = SocketAddrV4::new(address, port);
                shared
                    .state()
                    .addressed
                    .entry(to)
                    .or_insert_with(|| name.clone());
                link.handle.listen(to).await;
            }
        }
        let listeners = shared.state().addressed.len();
        shared.state().listeners = listeners;
        let (for_server, handle) = (shared.clone(), link.handle.clone());
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Some(event) = link.events.recv().await {
                while connections.try_join_next().is_some() {}
                match event {
                    LinkEvent::Query { client, packet } => {
                        for_server.answer(&link.handle, client, &packet).await
                    }
                    LinkEvent::Connection(connection) if connections.len() < MAX_CONNECTIONS => {
                        connections.spawn(for_server.clone().serve(connection));
                    }
                    LinkEvent::Connection(_) => {}
                }
            }
        });
        Ok(Self {
            shared,
            link: handle,
            _server: AbortOnDropHandle::new(server),
        })
    }

    /// Has `port` of the cell's loopback lead to the same port of `server`.
    pub async fn relay(&self, port: u16, server: Arc<Server>) {
        let address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, port);
        self.shared.state().relayed.insert(address, server);
        self.link.listen(address).await;
    }

    /// Listens on `address` of the cell's loopback, and hands over each connection to it.
    pub async fn accept(&self, address: SocketAddrV4) -> mpsc::UnboundedReceiver<DuplexStream> {
        let connections = self.claim(address);
        self.link.listen(address).await;
        connections
    }

    /// Connects to the Unix socket at `path` in the cell. `alias` is an address that nothing else uses.
    pub async fn connect_path(&self, path: &str, alias: SocketAddrV4) -> Option<DuplexStream> {
        let mut connections = self.claim(alias);
        self.link.connect_path(path.to_owned(), alias).await;
        connections.recv().await
    }

    fn claim(&self, address: SocketAddrV4) -> mpsc::UnboundedReceiver<DuplexStream> {
        let (sender, connections) = mpsc::unbounded_channel();
        self.shared.state().claimed.insert(address, sender);
        connections
    }

    /// Adds the file and the variables that make programs trust the mocks, if there are any.
    pub fn trust(
        &self,
        entries: &mut Vec<(String, Staged)>,
        env: &mut Vec<(String, String)>,
    ) -> Result<()> {
        if self.serves() {
            entries.push((
                CA_FILE.to_owned(),
                Staged::File {
                    data: tls::authority_pem()?.into_bytes(),
                },
            ));
            env.extend(TRUST.map(|name| (name.to_owned(), format!("{STAGE}/{CA_FILE}"))));
        }
        Ok(())
    }

    /// Whether the cell has any mock or grant.
    pub fn serves(&self) -> bool {
        self.shared.host_table.serves()
    }

    /// Pauses recording while the harness makes requests that are not part of the scenario.
    pub fn pause_recording(&self, paused: bool) {
        if let Some(recorder) = &self.shared.recorder {
            recorder.pause(paused);
        }
    }

    /// Says which step is about to run.
    pub fn enter(&self, step: &StepId) {
        self.shared.state().steps.push(step.clone());
    }

    /// What happened since the last call.
    pub fn take_log(&self) -> NetworkLog {
        std::mem::take(&mut self.shared.state().log)
    }

    /// Why a request got no reply from a recording or an emulator. Nothing that the cell did after
    /// that can be trusted.
    pub fn fault(&self) -> Option<NetworkFault> {
        self.shared.fault.get().cloned()
    }

    /// Waits until there is a [fault](Self::fault).
    pub async fn wait_for_fault(&self) -> NetworkFault {
        self.shared.fault.wait().await.clone()
    }

    /// Findings on connections to closed ports. They never reach this process, so they are read
    /// from the errors that the cell `printed`.
    pub fn missed_connections(&self, printed: &str) -> Vec<String> {
        if !printed.contains("dial tcp") {
            return Vec::new();
        }
        let failed = regex!(
            r"dial tcp4? ([0-9.]+:[0-9]+): connect: (?:connection refused|network is unreachable)"
        );
        let (state, printed) = (self.shared.state(), printed.replace("[::1]", "127.0.0.1"));
        let addresses = failed
            .captures_iter(&printed)
            .filter_map(|found| found[1].parse::<SocketAddrV4>().ok());
        let findings = addresses.unique().take(5).map(|to| match (state.names.get(to.ip()), to.port()) {
            (Some(name), port) => format!(
                "The cell called port {port} of {name}, which is open on {} only; {}.",
                self.shared.host_table.ports(name).iter().join(", "),
                self.shared.host_table.how_to_open(name, port)
            ),
            (None, _) if to.ip().is_loopback() => {
                format!(
                    "The cell called {to}, where nothing listens; `hosts` can mock that address and port."
                )
            }
            (None, _) => format!("The cell called the address {to}. It can reach only names and loopback."),
        });
        findings.collect()
    }
}
