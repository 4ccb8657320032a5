//! Runs cells. A [`Session`] holds what they share, a [`CellRun`] is one cell in its worker, and a
//! [`Study`] turns the runs of a scenario's cells into outcomes.

mod account;
mod attempt;
mod bench;
mod cost;
mod execute;
mod findings;
mod logs;
mod options;
mod prepare;
mod reach;
mod rerun;
mod resolve;
mod result;
mod schemas;
mod services;
mod session;
mod spool;
mod step;
mod step_planner;
mod study;
mod terminal;

pub use account::{PLAIN_ID, fingerprints, without_keys};
pub use attempt::{Attempt, Interrupted, RunOverrides};
pub use bench::CellRun;
pub use options::Options;
pub(crate) use options::parse_set;
pub use prepare::{Digests, Prepared};
pub use result::CellResult;
pub use schemas::stored_sensitive_attributes;
pub use session::Session;
pub use spool::Steps;
pub use step_planner::StepPlanner;
pub use study::Study;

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
