//! Destroys what a cell created, in the worker that created it.

use std::fmt::Write as _;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::LiveResources;
use super::location::{StateLocation, WORKSPACE};
use super::object::Object;
use super::plan::{self, Write};
use crate::engine::protocol::SCRATCH;
use crate::runner::cell::CellWorker;
use crate::text::count;

/// The time that each command of a clean-up has, whatever the scenario's own limit.
pub const CLEAN_UP_TIMEOUT: Duration = Duration::from_mins(30);
const SIGKILL: i32 = 9;

/// Ctrl-C does not stop this; a second one does.
pub async fn in_place(worker: &mut CellWorker<'_>, resources: &LiveResources) {
    worker.network.pause_recording(true);
    for (location, objects) in resources.owned() {
        let number = count(objects.len(), "resource");
        let _task = worker
            .context
            .events
            .task(format!("Destroying the {number} that the cell created"));
        if let Err(error) = destroy(worker, resources, &location, &objects).await {
            worker.log += &format!("[clean-up: {error:#}]\n\n");
        }
        resources.catch_up(&worker.lease).await;
    }
}

async fn destroy(
    worker: &mut CellWorker<'_>,
    resources: &LiveResources,
    location: &StateLocation,
    objects: &[Object],
) -> Result<()> {
    let file = format!("{SCRATCH}/clean-up");
    let mut words = ["plan", "-destroy", "-no-color", &format!("-out={file}")]
        .map(str::to_owned)
        .to_vec();
    words.extend(resources.variable_arguments(&location.folder, worker.step_index()));
    words.extend(
        objects
            .iter()
            .map(|object| format!("-target={}", object.address))
            .unique(),
    );
    run_core(worker, location, &words).await?;
    // A target takes along whatever depends on it, so the plan is checked before it is applied.
    let shown = run_core(
        worker,
        location,
        &["show", "-json", &file].map(str::to_owned),
    )
    .await?;
    let writes = plan::writes(&shown).context("cannot read the plan")?;
    ensure!(
        writes
            .iter()
            .all(|write| matches!(write, Write::Destroy(object) if objects.contains(object))),
        "the plan would destroy more than the cell created"
    );
    run_core(
        worker,
        location,
        &["apply", "-no-color", &file].map(str::to_owned),
    )
    .await?;
    Ok(())
}

/// Runs the core on the state at `location`, and returns what it printed.
async fn run_core(
    worker: &mut CellWorker<'_>,
    location: &StateLocation,
    words: &[String],
) -> Result<Vec<u8>> {
    let mut run = worker.document_command([&location.folder, words].concat());
    run.env
        .push((WORKSPACE.to_owned(), location.workspace.clone()));
    writeln!(worker.log, "$ {}", run.argv.join(" "))?;
    let process = worker.lease.spawn(run).await?;
    let Ok(finished) = tokio::time::timeout(CLEAN_UP_TIMEOUT, process.finish()).await else {
        worker.lease.signal_all(SIGKILL).await?;
        bail!("it timed out");
    };
    let finished = finished?;
    // A plan's document has the state in clear, so it stays out of the log.
    if words[0] != "show" {
        worker.observe_stdout(&finished.stdout);
        worker.log += &String::from_utf8_lossy(&[&finished.stdout[..], &finished.stderr].concat());
    }
    ensure!(finished.exit.code == 0, "exit {}", finished.exit.code);
    Ok(finished.stdout)
}
