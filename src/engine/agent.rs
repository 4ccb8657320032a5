//! The agent's executables and source code, which `build.rs` embeds in the library.

use crate::axis::Platform;

/// Each is empty unless it was compiled for the host or supplied through `TFREPRO_AGENTS`.
const AMD64: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent-x86_64"));
const ARM64: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent-aarch64"));

/// The agent's source files by name. The file `flags` holds the arguments for `rustc`.
pub const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/agent-sources.rs"));

/// The embedded agent for `platform`, if this build has one.
pub fn embedded(platform: Platform) -> Option<&'static [u8]> {
    let agent = match platform {
        Platform::Amd64 => AMD64,
        Platform::Arm64 => ARM64,
    };
    (!agent.is_empty()).then_some(agent)
}
