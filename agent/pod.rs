//! The agent's pipe in a Kubernetes pod: one forwarded connection.
//!
//! A container's standard output would be kept in the node's logs, secrets and all.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsRawFd;

use crate::protocol::POD_PORT;
use crate::sys;

/// A pod that nobody calls for this long has lost its owner, and ends.
const PATIENCE_MILLIS: i32 = 60_000;

/// Makes the first caller standard input and output. No step exists yet, and nobody else gets in.
pub fn await_host() -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, POD_PORT))?;
    if !sys::readable([listener.as_raw_fd()], PATIENCE_MILLIS)[0] {
        return Err(io::Error::other("tfrepro never connected"));
    }
    let (host, _) = listener.accept()?;
    host.set_nodelay(true)?;
    sys::make_standard_streams(&host)
}
