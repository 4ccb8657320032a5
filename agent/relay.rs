//! The cell's only network: DNS queries and loopback connections, relayed to the host process.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, SocketAddrV4, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use crate::pipe::send;
use crate::protocol::Reply;
use crate::sys;

/// Each takes two threads, which count against the cell's limit of processes.
const MAX_CONNECTIONS: usize = 256;

static NEXT_CONNECTION: AtomicU32 = AtomicU32::new(0);

/// What the host wants done with a connection, in order.
enum Outgoing {
    Data(Vec<u8>),
    Close { reset: bool },
}

/// The channels to the two threads of a connection.
struct Connection {
    outgoing: Sender<Outgoing>,
    more: Sender<()>,
}

#[derive(Clone, Default)]
struct Connections(Arc<Mutex<HashMap<u32, Connection>>>);

impl Connections {
    fn lock(&self) -> MutexGuard<'_, HashMap<u32, Connection>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The sockets and threads of the current cell's network.
#[derive(Default)]
pub struct Relay {
    resolver: Option<Arc<UdpSocket>>,
    listeners: Vec<Arc<TcpListener>>,
    threads: Vec<JoinHandle<()>>,
    connections: Connections,
}

impl Relay {
    pub fn resolve(&mut self) -> io::Result<()> {
        self.stop();
        let socket = Arc::new(UdpSocket::bind((Ipv4Addr::LOCALHOST, 53))?);
        let stopped = Arc::downgrade(&socket);
        let reader = socket.try_clone()?;
        self.resolver = Some(socket);
        self.threads.push(thread::spawn(move || {
            let mut packet = [0; 1500];
            // Once interrupted, the socket reads as empty, with no sender.
            while sys::readable([reader.as_raw_fd()], -1)[0] && stopped.strong_count() > 0 {
                if let Ok((length, SocketAddr::V4(client))) = reader.recv_from(&mut packet) {
                    send(&Reply::Query {
                        client,
                        packet: packet[..length].to_vec(),
                    });
                }
            }
        }));
        Ok(())
    }

    pub fn answer(&self, client: SocketAddrV4, packet: &[u8]) {
        if let Some(socket) = &self.resolver {
            socket.send_to(packet, client).ok();
        }
    }

    /// Does nothing if a step or a service already listens on the address.
    pub fn listen(&mut self, to: SocketAddrV4) {
        let Ok(listener) = TcpListener::bind(to).map(Arc::new) else {
            return;
        };
        self.listeners.push(listener.clone());
        let connections = self.connections.clone();
        self.threads.extend(thread::Builder::new().spawn(move || {
            while let Ok((stream, _)) = listener.accept() {
                accept(stream, to, &connections).ok();
            }
        }));
    }

    /// Relays a new connection to a server in the worker. If it fails, the host sees it close.
    pub fn connect(&self, to: SocketAddrV4) {
        self.relay_new(TcpStream::connect(to), to);
    }

    /// As [`Self::connect`], for a Unix socket that a step could connect to as well.
    pub fn connect_path(&self, path: &str, alias: SocketAddrV4) {
        let denied = || Err(io::ErrorKind::PermissionDenied.into());
        let connected = sys::with_step_files(|| UnixStream::connect(path)).unwrap_or_else(denied);
        // Reading, writing and shutting down are the same calls for both kinds of socket.
        self.relay_new(connected.map(|stream| OwnedFd::from(stream).into()), alias);
    }

    fn relay_new(&self, connected: io::Result<TcpStream>, to: SocketAddrV4) {
        let has_room = self.connections.lock().len() < MAX_CONNECTIONS;
        let relayed = has_room
            && connected
                .and_then(|stream| accept(stream, to, &self.connections))
                .is_ok();
        if !relayed {
            let connection = NEXT_CONNECTION.fetch_add(1, Ordering::Relaxed);
            send(&Reply::Connected { connection, to });
            let data = Vec::new();
            send(&Reply::Received { connection, data });
        }
    }

    pub fn send(&self, connection: u32, data: Vec<u8>) {
        if let Some(open) = self.connections.lock().get(&connection) {
            open.outgoing.send(Outgoing::Data(data)).ok();
        }
    }

    pub fn more(&self, connection: u32) {
        if let Some(open) = self.connections.lock().get(&connection) {
            open.more.send(()).ok();
        }
    }

    pub fn close(&self, connection: u32, reset: bool) {
        if let Some(open) = self.connections.lock().remove(&connection) {
            open.outgoing.send(Outgoing::Close { reset }).ok();
        }
    }

    /// Returns when nothing of this cell can reach the host any more.
    pub fn stop(&mut self) {
        if let Some(Ok(socket)) = self.resolver.take().map(Arc::try_unwrap) {
            sys::interrupt(&socket);
        }
        for listener in self.listeners.drain(..) {
            sys::interrupt(&*listener);
        }
        for thread in self.threads.drain(..) {
            thread.join().ok();
        }
        self.connections.lock().clear();
    }
}

fn accept(stream: TcpStream, to: SocketAddrV4, connections: &Connections) -> io::Result<()> {
    if connections.lock().len() >= MAX_CONNECTIONS {
        return Ok(());
    }
    // A Unix socket has no such option.
    stream.set_nodelay(true).ok();
    let connection = NEXT_CONNECTION.fetch_add(1, Ordering::Relaxed);
    let ((outgoing, to_write), (more, may_read)) = (mpsc::channel(), mpsc::channel());
    let mut reader = stream.try_clone()?;
    thread::Builder::new().spawn(move || write(connection, stream, &to_write))?;
    connections
        .lock()
        .insert(connection, Connection { outgoing, more });
    send(&Reply::Connected { connection, to });
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = reader.read(&mut buffer).unwrap_or(0);
            send(&Reply::Received {
                connection,
                data: buffer[..length].to_vec(),
            });
            if length == 0 || may_read.recv().is_err() {
                break;
            }
        }
    })?;
    Ok(())
}

fn write(connection: u32, mut stream: TcpStream, outgoing: &Receiver<Outgoing>) {
    for next in outgoing {
        match next {
            Outgoing::Data(data) => {
                stream.write_all(&data).ok();
                send(&Reply::Sent { connection });
            }
            Outgoing::Close { reset: true } => sys::reset_on_close(&stream),
            Outgoing::Close { reset: false } => drop(stream.shutdown(Shutdown::Write)),
        }
    }
    sys::interrupt(&stream);
}
