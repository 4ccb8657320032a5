//! The upstream profile, modules, builds from source, baking and the store, against loopback servers.

#[path = "../support/mod.rs"]
mod support;

mod fixture {
    pub mod git;
    pub mod images;
    pub mod publish;
    pub mod real;
    pub mod server;
    pub mod signer;
    pub mod world;
}

mod access;
mod baking;
mod chaos;
mod downloads;
mod end_to_end;
mod history;
mod mirrors;
mod modules;
mod own_builds;
mod platforms;
mod registries;
mod signatures;
mod store;
mod triage;
