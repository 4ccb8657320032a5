//! The slot in this program's bytes where `build` writes `NAME VERSION`. A file's name would be
//! lost behind a symlink, and a trailer could not be read where `/proc` is not mounted.

use anyhow::Result;

const MARKER_LENGTH: usize = 23;
static SLOT: [u8; 55] = *b"tfrepro-stand-in-stamp:                                ";

/// What `build` wrote; empty in the program as cargo leaves it.
pub fn read() -> Result<String> {
    // SAFETY: the pointer is to a live, aligned static. The read is volatile so that the compiler
    // cannot put the blank that it knows in place of the bytes that were loaded.
    let slot = unsafe { std::ptr::read_volatile(&raw const SLOT) };
    Ok(str::from_utf8(&slot[MARKER_LENGTH..])?
        .trim_end()
        .to_owned())
}
