//! The agent's pipe in a Kubernetes pod: one forwarded connection.
//!
//! A container's standard output would be kept in the node's logs, secrets and all.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsRawFd;

use crate::protocol::POD_PORT;
use crate::sys;

/// If tfrepro does not connect within this time, the pod ends.
const CONNECT_TIMEOUT_MILLIS: i32 = 60_000;

/// Makes the first connection standard input and output. No step is running yet, and the listener
/// closes afterwards, so only the host can connect.
pub fn await_host() -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, POD_PORT))?;
    if !sys::readable([listener.as_raw_fd()], CONNECT_TIMEOUT_MILLIS)[0] {
        return Err(io::Error::other("tfrepro never connected"));
    }
    let (host, _) = listener.accept()?;
    host.set_nodelay(true)?;
    sys::make_standard_streams(&host)
}
