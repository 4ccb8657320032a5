//! Runs on the host, to remove a container of a tfrepro that was killed.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;

pub fn main(socket: &str, container: &str) -> io::Result<()> {
    let mut daemon = UnixStream::connect(socket)?;
    write!(
        daemon,
        "DELETE /containers/{container}?force=true&v=true HTTP/1.0\r\n\r\n"
    )?;
    io::copy(&mut daemon, &mut io::sink()).map(drop)
}
