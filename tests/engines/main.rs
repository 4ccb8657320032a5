//! The engines: which one is chosen, and that each gives what Docker gives.
#![cfg(target_os = "linux")]

mod choice;
mod daemons;
mod dockerfiles;
mod kubernetes;
mod outcomes;
mod pulling;
mod rig;
mod servers;
#[path = "../support/mod.rs"]
mod support;
