//! A cell's virtual network: names, mocks, faults, recordings, and what was granted.
//!
//! The agent relays DNS queries and connections to this process. Each name gets a loopback address
//! of its own, so a connection says which host it is for even when TLS names no server.

mod directory;
mod dns;
mod echo;
mod generated;
mod gist;
mod log;
mod message;
mod mock;
mod replay;
mod serve;
mod tape;
mod tls;
mod upstream;

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
pub use directory::Directory;
pub use generated::Generated;
use itertools::Itertools;
pub use log::{Exchange, Handshake, Lookup, NetworkLog};
pub use replay::Replay;
pub use tape::{Tape, Taped};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::axis::StepId;
use crate::engine::protocol::{STAGE, Staged};
use crate::engine::{Link, LinkEvent};
use crate::text::regex;

/// The variables through which Go, OpenSSL, curl, git, Python and Node find a CA.
const TRUST: [&str; 5] =
    ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];
const CA_FILE: &str = "ca.pem";
const MAX_CONNECTIONS: usize = 512;

/// The network of one cell. Dropping it ends everything in it.
pub struct Network {
    world: Arc<World>,
    _server: AbortOnDropHandle<()>,
}

/// What all of a cell's connections share.
struct World {
    directory: Directory,
    /// Where exchanges with real hosts are kept, if they are being recorded.
    tape: Option<Tape>,
    /// Bytes of request bodies that may be in memory at once.
    room: Semaphore,
    /// The same for replies that the cell has yet to read.
    unread: Arc<Semaphore>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    log: NetworkLog,
    names: HashMap<Ipv4Addr, String>,
    /// `localhost` and `127.0.0.1` are two hosts at one address.
    addressed: HashMap<SocketAddrV4, String>,
    listeners: usize,
    mocks: mock::State,
    replays: HashMap<String, replay::Replay>,
    generated: Generated,
    /// The steps so far. The last is running.
    steps: Vec<StepId>,
    unrecorded: Option<String>,
}

impl World {
    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, note: String) {
        self.memory().log.note(note);
    }
}

impl Network {
    pub async fn start(mut link: Link, directory: Directory, tape: Option<Tape>) -> Result<Self> {
        let (room, unread) =
            (Semaphore::new(4 * message::MAX_BODY), Semaphore::new(2 * message::MAX_BODY).into());
        let world = Arc::new(World { directory, tape, room, unread, memory: Mutex::default() });
        for (name, address) in world.directory.addressed() {
            world.memory().names.entry(address).or_insert_with(|| name.clone());
            for port in world.directory.ports(&name) {
                let to = SocketAddrV4::new(address, port);
                world.memory().addressed.entry(to).or_insert_with(|| name.clone());
                link.handle.listen(to).await;
            }
        }
        let listeners = world.memory().addressed.len();
        world.memory().listeners = listeners;
        let shared = world.clone();
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Some(event) = link.events.recv().await {
                while connections.try_join_next().is_some() {}
                match event {
                    LinkEvent::Query { client, packet } => shared.answer(&link.handle, client, &packet).await,
                    LinkEvent::Connection(connection) if connections.len() < MAX_CONNECTIONS => {
                        connections.spawn(shared.clone().serve(connection));
                    }
                    LinkEvent::Connection(_) => {}
                }
            }
        });
        Ok(Self { world, _server: AbortOnDropHandle::new(server) })
    }

    /// Adds the file and the variables that make programs trust the mocks, if there are any.
    pub fn trust(&self, entries: &mut Vec<(String, Staged)>, env: &mut Vec<(String, String)>) -> Result<()> {
        if self.serves() {
            entries.push((CA_FILE.to_owned(), Staged::File { data: tls::authority_pem()?.into_bytes() }));
            env.extend(TRUST.map(|name| (name.to_owned(), format!("{STAGE}/{CA_FILE}"))));
        }
        Ok(())
    }

    /// Whether the cell has any mock or grant.
    pub fn serves(&self) -> bool {
        self.world.directory.serves()
    }

    /// While the tape is paused, the requests are the harness's own, and are not recorded.
    pub fn pause_tape(&self, paused: bool) {
        self.world.tape.iter().for_each(|tape| tape.pause(paused));
    }

    /// Says which step is about to run.
    pub fn enter(&self, step: &StepId) {
        self.world.memory().steps.push(step.clone());
    }

    /// What happened since the last call.
    pub fn take_log(&self) -> NetworkLog {
        std::mem::take(&mut self.world.memory().log)
    }

    /// The first request that a recording had no reply to. What the cell did after it is no evidence.
    pub fn unrecorded(&self) -> Option<String> {
        self.world.memory().unrecorded.clone()
    }

    /// Findings on the connections that never arrived, which only what the cell `printed` shows.
    pub fn missed_connections(&self, printed: &str) -> Vec<String> {
        if !printed.contains("dial tcp") {
            return Vec::new();
        }
        let failed =
            regex!(r"dial tcp4? ([0-9.]+:[0-9]+): connect: (?:connection refused|network is unreachable)");
        let (memory, printed) = (self.world.memory(), printed.replace("[::1]", "127.0.0.1"));
        let addresses =
            failed.captures_iter(&printed).filter_map(|found| found[1].parse::<SocketAddrV4>().ok());
        let findings = addresses.unique().take(5).map(|to| match (memory.names.get(to.ip()), to.port()) {
            (Some(name), port) => format!(
                "The cell called port {port} of {name}, which is open on {} only; {}.",
                self.world.directory.ports(name).iter().join(", "),
                self.world.directory.how_to_open(name, port)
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
