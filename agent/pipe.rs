//! Frames on standard input and output, which are the agent's pipe to the host.

use std::io::{self, Read, Write};

use crate::wire::{MAX_FRAME, Wire};

/// The next frame on standard input, or `None` at its end.
pub fn receive<T: Wire>() -> io::Result<Option<T>> {
    let mut input = io::stdin().lock();
    let mut length = [0; 4];
    if input.read_exact(&mut length).is_err() {
        return Ok(None);
    }
    let mut body = vec![0; (u32::from_be_bytes(length) as usize).min(MAX_FRAME)];
    input.read_exact(&mut body)?;
    match T::decode(&body) {
        Some(frame) => Ok(Some(frame)),
        None => Err(io::Error::other("a malformed frame")),
    }
}

/// Sends one frame. If the host is gone, the agent exits.
pub fn send(frame: &impl Wire) {
    let mut output = io::stdout().lock();
    if output.write_all(&frame.frame()).is_err() || output.flush().is_err() {
        std::process::exit(1);
    }
}
