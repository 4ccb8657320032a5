//! Reproduce and bisect Terraform and OpenTofu bugs across images, core versions and provider
//! versions.
//!
//! [`check`] runs a scenario as a test, and [`run`] returns what it showed:
//!
//! ```no_run
//! let result = tfrepro::run("scenarios/bug.yaml", tfrepro::Options::default())?;
//! assert!(result.cells.iter().all(|cell| cell.status == tfrepro::Status::Ok));
//! # anyhow::Ok(())
//! ```
//!
//! The names on this page are the library. The modules are hidden: they are public only for this
//! project's own tests and benchmarks, and may change in any release. `docs/architecture.md`
//! describes them.

// Much of the crate is used only by the commands.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[doc(hidden)]
pub mod axis;
#[doc(hidden)]
pub mod bake;
#[doc(hidden)]
pub mod binary;
#[doc(hidden)]
pub mod bisect;
#[doc(hidden)]
pub mod capture;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod cloud;
#[doc(hidden)]
pub mod configuration;
#[doc(hidden)]
pub mod disk;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod event;
#[doc(hidden)]
pub mod explain;
mod format;
mod host;
#[doc(hidden)]
pub mod image;
#[doc(hidden)]
pub mod import;
#[doc(hidden)]
pub mod matrix;
#[doc(hidden)]
pub mod message;
#[doc(hidden)]
pub mod network;
#[doc(hidden)]
pub mod outcome;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod reduce;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod runner;
#[doc(hidden)]
pub mod scenario;
#[doc(hidden)]
pub mod secrets;
#[doc(hidden)]
pub mod source;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod suite;
#[doc(hidden)]
pub mod symptom;
#[doc(hidden)]
pub mod terraform;
mod testing;
mod text;
#[doc(hidden)]
pub mod triage;
#[doc(hidden)]
pub mod upgrade;
mod yaml;

pub use axis::{Axes, Axis, Profile, Value};
pub use message::{Finding, FindingKind, Mismatch, MismatchKind};
pub use outcome::{Fact, Outcome, OutcomeId, StepResult};
pub use runner::{CellResult, Options};
pub use scenario::Status;
pub use suite::{RunResult, ScenarioResult};
pub use testing::{check, check_with, run};
