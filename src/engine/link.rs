//! A cell's network, as the host process sees it: DNS queries and byte streams.

use std::collections::HashMap;
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::protocol::{Reply, Request};
use crate::host::OrLog;

const BUFFER: usize = 64 << 10;
/// How many pieces of a reply the agent may hold for a step that does not read.
const WINDOW: usize = 4;
/// Past this many unanswered events, more are dropped, as a busy server drops them.
const BACKLOG: usize = 1024;

/// The events of one cell's network. They end with the cell.
pub struct Link {
    pub events: mpsc::Receiver<LinkEvent>,
    pub handle: LinkHandle,
}

/// Network activity of a step.
pub enum LinkEvent {
    /// A DNS packet from `client`, to be answered with [`LinkHandle::answer`].
    Query {
        client: SocketAddrV4,
        packet: Vec<u8>,
    },
    Connection(Connection),
}

/// A TCP connection that a step made. Dropping the stream closes it.
pub struct Connection {
    /// One of the addresses given to [`LinkHandle::listen`].
    pub to: SocketAddrV4,
    pub stream: DuplexStream,
    /// Set this before dropping the stream, and the client gets a reset.
    pub reset: Arc<AtomicBool>,
}

/// Sends network requests to the agent. They arrive in order, so call `listen` for an address
/// before sending the DNS answer that names it.
#[derive(Clone)]
pub struct LinkHandle(mpsc::Sender<Request>);

impl LinkHandle {
    /// Has the agent accept connections on a loopback `address`.
    pub async fn listen(&self, address: SocketAddrV4) {
        self.0.send(Request::Listen { address }).await.ok();
    }

    /// Has the agent connect to a loopback `address`. One [`LinkEvent::Connection`] follows.
    pub async fn connect(&self, address: SocketAddrV4) {
        self.0.send(Request::Connect { address }).await.ok();
    }

    /// As [`Self::connect`], for the Unix socket at `path`. The connection's address is `alias`.
    pub async fn connect_path(&self, path: String, alias: SocketAddrV4) {
        self.0.send(Request::ConnectPath { path, alias }).await.ok();
    }

    pub async fn answer(&self, client: SocketAddrV4, packet: Vec<u8>) {
        self.0.send(Request::Answer { client, packet }).await.ok();
    }
}

/// Routes the agent's network frames to their connections. Dropping it closes them all.
pub(super) struct LinkRouter {
    requests: mpsc::Sender<Request>,
    events: mpsc::Sender<LinkEvent>,
    connections: HashMap<u32, OpenConnection>,
    relays: JoinSet<()>,
}

/// The router's side of one TCP connection.
struct OpenConnection {
    incoming: mpsc::Sender<Vec<u8>>,
    /// One item for each piece that the agent has not yet written to the step.
    unacknowledged: mpsc::Receiver<()>,
}

impl LinkRouter {
    pub fn new(requests: mpsc::Sender<Request>) -> (Self, Link) {
        let (events, receiver) = mpsc::channel(BACKLOG);
        let link = Link {
            events: receiver,
            handle: LinkHandle(requests.clone()),
        };
        (
            Self {
                requests,
                events,
                connections: HashMap::new(),
                relays: JoinSet::new(),
            },
            link,
        )
    }

    pub fn deliver(&mut self, reply: Reply) {
        match reply {
            Reply::Query { client, packet } => self.emit(LinkEvent::Query { client, packet }),
            Reply::Connected { connection, to } => {
                while self.relays.try_join_next().is_some() {}
                self.connections
                    .retain(|_, open| !open.incoming.is_closed());
                let (stream, ours) = tokio::io::duplex(BUFFER);
                // The agent sends one piece, then waits to be asked for more.
                let (sender, incoming) = mpsc::channel(2);
                let reset = Arc::new(AtomicBool::new(false));
                let (window, unacknowledged) = mpsc::channel(WINDOW);
                self.connections.insert(
                    connection,
                    OpenConnection {
                        incoming: sender,
                        unacknowledged,
                    },
                );
                self.relays.spawn(relay(
                    connection,
                    ours,
                    incoming,
                    window,
                    self.requests.clone(),
                    reset.clone(),
                ));
                self.emit(LinkEvent::Connection(Connection { to, stream, reset }));
            }
            Reply::Received { connection, data } => {
                if let Some(open) = self.connections.get(&connection) {
                    open.incoming.try_send(data).ok();
                }
            }
            Reply::Sent { connection } => {
                if let Some(open) = self.connections.get_mut(&connection) {
                    open.unacknowledged.try_recv().ok();
                }
            }
            _ => {}
        }
    }

    fn emit(&self, event: LinkEvent) {
        self.events
            .try_send(event)
            .or_log("dropped a DNS query or a connection of a cell");
    }
}

/// Copies one connection's bytes in both directions. A send fails only when the other side has
/// closed, which is normal, so those errors are ignored.
async fn relay(
    connection: u32,
    stream: DuplexStream,
    mut incoming: mpsc::Receiver<Vec<u8>>,
    window: mpsc::Sender<()>,
    requests: mpsc::Sender<Request>,
    reset: Arc<AtomicBool>,
) {
    let (mut reader, mut writer) = tokio::io::split(stream);
    let from_step = async {
        while let Some(data) = incoming.recv().await.filter(|data| !data.is_empty()) {
            writer.write_all(&data).await.ok();
            requests.send(Request::More { connection }).await.ok();
        }
        writer.shutdown().await.ok();
        std::future::pending().await
    };
    let to_step = async {
        let mut buffer = vec![0; BUFFER];
        while let Ok(length @ 1..) = reader.read(&mut buffer).await {
            window.send(()).await.ok();
            requests
                .send(Request::Send {
                    connection,
                    data: buffer[..length].to_vec(),
                })
                .await
                .ok();
        }
    };
    tokio::select! {
        () = from_step => {}
        () = to_step => {}
    }
    requests
        .send(Request::Close {
            connection,
            reset: reset.load(Ordering::Relaxed),
        })
        .await
        .ok();
}
