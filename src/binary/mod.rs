//! What an executable says about itself: how it is linked, and how Go built it.

mod elf;
mod go;

pub use elf::Linkage;
pub use go::{BuildInfo, Module};
