//! Runs on the host, for the moment between making a container and starting it. A started one ends
//! with its pipe; one that tfrepro did not live to start would stay.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::thread::sleep;
use std::time::Duration;

/// The daemon may still be making it, so it is asked again after each of these.
const WAITS: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(4)];

/// Removes `container` once standard input ends. A tfrepro that lives kills this first.
pub fn main(socket: &str, container: &str) -> io::Result<()> {
    io::copy(&mut io::stdin(), &mut io::sink())?;
    for wait in WAITS {
        sleep(wait);
        let mut daemon = UnixStream::connect(socket)?;
        write!(daemon, "DELETE /containers/{container}?force=true&v=true HTTP/1.0\r\n\r\n")?;
        io::copy(&mut daemon, &mut io::sink())?;
    }
    Ok(())
}
