//! `-v`: prints the library's `tracing` events on stderr.

use std::io::{self, Write};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, time};
use tracing_subscriber::prelude::*;

use super::progress::Progress;

/// Prints each event above the progress bars, with its control characters escaped.
struct EventWriter(Progress);

impl Write for EventWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.0.say(String::from_utf8_lossy(event).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Logs tfrepro's own events only. Those of its HTTP clients may hold credentials.
pub fn start(progress: Progress) {
    let lines = fmt::layer()
        .with_timer(time::uptime())
        .with_level(false)
        .with_writer(move || EventWriter(progress.clone()));
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("tfrepro", Level::DEBUG))
        .init();
}
