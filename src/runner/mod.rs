//! Runs cells.
//!
//! A [`Session`] is what one command shares. Its [`Resolver`] turns a scenario into cells, its
//! [`Provisioner`] gets a cell its image and programs, and its [`CellRunner`] runs the cell once, as
//! a [`CellRun`]. A [`Scheduler`] decides how often each cell runs, and [`Observations`] turn those
//! runs into outcomes.

mod access;
mod attempt;
mod cell;
mod cell_runner;
mod cost;
mod emulator_images;
mod launcher;
mod live;
mod logs;
mod observations;
mod options;
mod provisioner;
mod rerun;
mod resolver;
mod result;
mod scheduler;
mod schemas;
mod services;
mod session;
mod shortcuts;
mod spool;
mod step_planner;

pub use access::ExternalAccess;
pub use attempt::{Attempt, Interrupted, RunOverrides};
pub use cell::{CellRun, PLAIN_ID};
pub use cell_runner::CellRunner;
pub use launcher::ScopedGodebug;
pub use live::{fingerprints, without_keys};
pub use observations::Observations;
pub use options::Options;
pub(crate) use options::parse_set;
pub use provisioner::{Digests, Prepared, Provisioner};
pub use rerun::Care;
pub use resolver::Resolver;
pub use result::CellResult;
pub use scheduler::Scheduler;
pub use schemas::{provider_schema, sensitive_attributes, stored_sensitive_attributes};
pub use session::{Session, SessionContext};
pub use shortcuts::{SHORTCUTS_DISAGREE, Shortcuts};
pub use spool::Steps;
pub use step_planner::{StepPlanner, start_folder};

/// Runs `future` to its end on a runtime of its own, for callers that have none.
pub fn block_on<T>(future: impl Future<Output = T>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    let output = runtime.block_on(Box::pin(future));
    // A blocked read of the terminal would keep it from ever shutting down.
    runtime.shutdown_background();
    Ok(output)
}
