//! A cell's part in using a cloud without an account.

use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::CellWorker;
use crate::cloud::{self, CellClouds, Settings};
use crate::engine::Worker;
use crate::engine::protocol::{HOME, NewFile, Tool};
use crate::message::Finding;
use crate::outcome::StepResult;
use crate::runner::{ExternalAccess, Interrupted, Prepared};
use crate::scenario::{Cloud, Status};

/// A client may give up on an emulator that takes this long to start, as when it is first fetched.
const CLIENT_PATIENCE: Duration = Duration::from_secs(25);
/// A wait of this length can be why a step ran out of time.
const NOTICEABLE_WAIT: Duration = Duration::from_secs(1);

/// Writes the made-up credentials into the home folder, and returns the variables that go with them.
pub(super) async fn sign_in(
    worker: &Worker,
    clouds: &CellClouds,
    prepared: &Prepared,
) -> Result<Vec<(String, String)>> {
    if clouds.is_empty() {
        return Ok(Vec::new());
    }
    let credentials = clouds.credentials(&Settings::of(&prepared.steps));
    let files = credentials.home_files.into_iter().map(|(path, text)| {
        let file = NewFile {
            data: text.into_bytes(),
            executable: false,
        };
        (format!("{HOME}/{path}"), Some(file))
    });
    let files = files.collect();
    let written = worker.tool(Tool::Write { files }).await?;
    ensure!(
        written.exit.code == 0,
        "cannot write the made-up credentials"
    );
    Ok(credentials.env)
}

/// The advice for a step that failed because it had no cloud to sign in to.
pub(super) fn advice(worker: &CellWorker, failed: &StepResult) -> Vec<Finding> {
    let access = ExternalAccess::of(&worker.prepared.cell, worker.context);
    let called = worker
        .step()
        .providers
        .keys()
        .filter_map(Cloud::of_provider);
    called
        .unique()
        .filter(|cloud| !worker.clouds.contains(*cloud) && !access.has_real(*cloud))
        .filter_map(|cloud| cloud::missing_credentials(cloud, &failed.log))
        .collect()
}

/// Fails if the wait for an emulator may be why `steps` failed. The cell is then run again, and
/// finds the emulator warm.
pub(super) async fn check_waits(worker: &CellWorker<'_>, steps: &[StepResult]) -> Result<()> {
    let allowed = if steps.iter().any(|step| step.status == Status::Timeout) {
        NOTICEABLE_WAIT
    } else if steps.iter().any(|step| step.status != Status::Ok) {
        CLIENT_PATIENCE
    } else {
        return Ok(());
    };
    let wait = worker.clouds.longest_wait();
    let waited = worker.settings.interrupt.run_until_cancelled(wait).await;
    ensure!(
        waited.ok_or(Interrupted)? < allowed,
        "a step failed while an emulator was slow to start"
    );
    Ok(())
}
