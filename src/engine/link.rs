//! A cell's network, as the host process sees it: DNS queries and byte streams.

use std::collections::HashMap;
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::protocol::{Reply, Request};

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

/// Requests reach the agent in order, so an address that is listened on before the answer that
/// names it is ready in time.
#[derive(Clone)]
pub struct LinkHandle(mpsc::Sender<Request>);

impl LinkHandle {
    /// Has the agent accept connections on a loopback `address`.
    pub async fn listen(&self, address: SocketAddrV4) {
        self.0.send(Request::Listen { address }).await.ok();
    }

    pub async fn answer(&self, client: SocketAddrV4, packet: Vec<u8>) {
        self.0.send(Request::Answer { client, packet }).await.ok();
    }
}

/// Sorts the agent's network frames into connections. Dropping it ends them all.
pub(super) struct Switchboard {
    requests: mpsc::Sender<Request>,
    events: mpsc::Sender<LinkEvent>,
    connections: HashMap<u32, Open>,
    relays: JoinSet<()>,
}

struct Open {
    incoming: mpsc::Sender<Vec<u8>>,
    /// One item for each piece that the agent holds.
    held: mpsc::Receiver<()>,
}

impl Switchboard {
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
            Reply::Query { client, packet } => {
                drop(self.events.try_send(LinkEvent::Query { client, packet }))
            }
            Reply::Connected { connection, to } => {
                while self.relays.try_join_next().is_some() {}
                self.connections
                    .retain(|_, open| !open.incoming.is_closed());
                let (stream, ours) = tokio::io::duplex(BUFFER);
                // The agent sends one piece, then waits to be asked for more.
                let (sender, incoming) = mpsc::channel(2);
                let reset = Arc::new(AtomicBool::new(false));
                let (window, held) = mpsc::channel(WINDOW);
                self.connections.insert(
                    connection,
                    Open {
                        incoming: sender,
                        held,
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
                drop(
                    self.events
                        .try_send(LinkEvent::Connection(Connection { to, stream, reset })),
                );
            }
            Reply::Received { connection, data } => {
                self.connections
                    .get(&connection)
                    .map(|open| open.incoming.try_send(data));
            }
            Reply::Sent { connection } => {
                self.connections
                    .get_mut(&connection)
                    .map(|open| open.held.try_recv());
            }
            _ => {}
        }
    }
}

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
