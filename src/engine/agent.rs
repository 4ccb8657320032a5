//! The agent's executable.

use crate::axis::Platform;

/// Empty on a host that is not Linux.
const BUILT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent"));

/// Its source files by name, and among them `flags`, the arguments that `rustc` needs.
pub const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/agent-sources.rs"));

/// The agent that was compiled with this library, if it runs on `platform`.
pub fn embedded(platform: Platform) -> Option<&'static [u8]> {
    Some(BUILT).filter(|agent| !agent.is_empty() && platform == Platform::HOST)
}
