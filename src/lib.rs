//! Reproduce and bisect Terraform and OpenTofu bugs across images, core versions and provider
//! versions.
//!
//! Most users need only [`check`], which runs a scenario as a test, and [`run`], which returns
//! what it showed. The modules are public for tools that need more, and may change in any release.
//!
//! Data flows one way, and imports point backwards only:
//!
//! ```text
//! axis -> scenario -> configuration -> matrix -> store, source, image -> engine
//!      -> network, terraform -> outcome -> runner -> explain -> suite, bisect, reduce, ...
//!      -> report -> cli
//! ```

// Much of the crate is used only by the commands.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

pub mod axis;
pub mod bake;
pub mod binary;
pub mod bisect;
pub mod capture;
#[cfg(feature = "cli")]
pub mod cli;
pub mod cloud;
pub mod configuration;
pub mod disk;
pub mod engine;
pub mod error;
pub mod event;
pub mod explain;
mod format;
mod host;
pub mod image;
pub mod import;
pub mod matrix;
pub mod message;
pub mod network;
pub mod outcome;
pub mod record;
pub mod reduce;
pub mod report;
pub mod runner;
pub mod scenario;
pub mod secrets;
pub mod source;
pub mod store;
pub mod suite;
pub mod symptom;
pub mod terraform;
mod testing;
mod text;
pub mod triage;
pub mod upgrade;
mod yaml;

pub use runner::Options;
pub use testing::{check, check_with, run};
