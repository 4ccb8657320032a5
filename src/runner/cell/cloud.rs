//! A cell's part in using a cloud without an account.

use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{CellWorker, Purpose, execute};
use crate::axis::Axis;
use crate::cloud::{self, CellClouds, PlantedState, Settings};
use crate::engine::Worker;
use crate::engine::protocol::{HOME, NewFile, SCRATCH, Tool};
use crate::message::{Finding, FindingKind};
use crate::network::NetworkFault;
use crate::outcome::StepResult;
use crate::runner::{ExternalAccess, Interrupted, Prepared};
use crate::scenario::{Action, Cloud, CommandLine, Status};
use crate::text::{list, shorten};

/// A client may give up on an emulator that takes this long to start, as when it is first fetched.
const CLIENT_PATIENCE: Duration = Duration::from_secs(25);
/// A wait of this length can be why a step ran out of time.
const NOTICEABLE_WAIT: Duration = Duration::from_secs(1);

const MAX_STATE: u64 = 64 << 20;
/// The subcommands that read objects from the cloud.
const REFRESHING: [&str; 5] = ["plan", "apply", "destroy", "refresh", "import"];

async fn write_files(
    worker: &Worker,
    files: impl IntoIterator<Item = (String, String)>,
) -> Result<()> {
    let files = files.into_iter().map(|(path, text)| {
        let file = NewFile {
            data: text.into_bytes(),
            executable: false,
        };
        (path, Some(file))
    });
    let files = files.collect();
    let written = worker.tool(Tool::Write { files }).await?;
    let reason = String::from_utf8_lossy(&written.stderr);
    ensure!(written.exit.code == 0, "cannot write {}", reason.trim());
    Ok(())
}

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
    let files = credentials.home_files.into_iter();
    write_files(
        worker,
        files.map(|(path, text)| (format!("{HOME}/{path}"), text)),
    )
    .await?;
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

/// Waits for a request that nothing can answer. The cell has no outcome then, and its provider may
/// go on trying for minutes. A cell with a real host is left to finish, since a program that is
/// stopped may not report what it has created.
pub(super) async fn stopping_fault(worker: &CellWorker<'_>) -> NetworkFault {
    let fault = worker.network.wait_for_fault().await;
    if ExternalAccess::of(&worker.prepared.cell, worker.context).is_live() {
        std::future::pending::<()>().await;
    }
    fault
}

/// Why the cell is unavailable, if a recording or an emulator could not answer one of its requests.
pub(super) fn unanswered(worker: &CellWorker, steps: &[StepResult]) -> Option<String> {
    let unrecorded = match worker.network.fault() {
        Some(fault @ NetworkFault::Unrecorded(_)) => fault,
        Some(NetworkFault::Cloud(reason)) => return Some(reason),
        None => {
            let mut failed = steps.iter().filter(|step| step.status == Status::Error);
            return failed.find_map(|step| worker.clouds.fault_in(&step.log));
        }
    };
    let cell = &worker.prepared.cell;
    let mut words = vec!["-o".to_owned(), cell.file.path.display().to_string()];
    words.push("--extend".to_owned());
    for (axis, value) in cell.axes.iter() {
        if !matches!(axis, Axis::Profile) {
            words.extend(["--set".to_owned(), format!("{axis}={value}")]);
        }
    }
    Some(format!(
        "{unrecorded}; to add it, run `tfrepro record` on the scenario that was recorded, \
         with the same grants and {}",
        CommandLine::of(words)
    ))
}

/// The path of the local state that the current step uses.
fn state_path(worker: &CellWorker) -> String {
    let step = worker.step();
    let folder = match &step.step.action {
        Action::Core(line) => line.folder(),
        Action::Shell(_) => ".",
    };
    let mut variables = step.env.iter();
    let workspace = variables.find(|(name, _)| name.as_str() == "TF_WORKSPACE");
    let path = match workspace.map(|(_, value)| value.as_str()) {
        None | Some("default") => format!("{folder}/terraform.tfstate"),
        Some(name) => format!("{folder}/terraform.tfstate.d/{name}/terraform.tfstate"),
    };
    path.split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .join("/")
}

async fn read_state(worker: &CellWorker<'_>, path: &str) -> Result<serde_json::Value> {
    let state = worker.read_file(path, MAX_STATE).await?.unwrap_or_default();
    Ok(serde_json::from_slice(&state).unwrap_or_default())
}

/// Tells the cell's recorder, if it has one, which values its `random_*` resources have made.
pub(super) async fn note_random_values(worker: &CellWorker<'_>) -> Result<()> {
    if let Some(recorder) = &worker.settings.overrides.recorder {
        recorder.add_random_values(&read_state(worker, &state_path(worker)).await?);
    }
    Ok(())
}

/// What came of creating the objects of a planted state.
#[derive(Default, PartialEq, Eq)]
pub(super) enum Planting {
    #[default]
    NotTried,
    Done,
    /// The apply failed with this output.
    Failed(String),
}

/// If the current step is about to refresh a planted state, creates its objects in the emulators.
pub(super) async fn plant_objects(worker: &mut CellWorker<'_>) -> Result<Planting> {
    let step = worker.step();
    let Action::Core(line) = &step.step.action else {
        return Ok(Planting::NotTried);
    };
    // The apply could create objects at a real host as well.
    let is_live = || ExternalAccess::of(&worker.prepared.cell, worker.context).is_live();
    if worker.clouds.is_empty() || !refreshes(line) || is_live() {
        return Ok(Planting::NotTried);
    }
    let path = state_path(worker);
    let is_emulated = |cloud: Cloud| worker.clouds.contains(cloud) && cloud.has_emulator();
    let text = step.files.texts().find(|(file, _)| file.as_str() == path);
    let Some(planted) = text.and_then(|(_, text)| PlantedState::read(text, is_emulated)) else {
        return Ok(Planting::NotTried);
    };

    let scratch = format!("{SCRATCH}/planted.tfstate");
    write_files(
        &worker.lease,
        [(scratch.clone(), planted.without_emulated_objects())],
    )
    .await?;
    let (global, _, arguments) = line.parts();
    let mut words = global.to_vec();
    words.extend(["apply", "-auto-approve", "-input=false", "-no-color"].map(str::to_owned));
    words.push(format!("-state={scratch}"));
    words.extend(planted.targets().map(|target| format!("-target={target}")));
    words.extend(variable_arguments(arguments));
    let run = worker.core_command(words);
    let executed = execute(worker, run, Purpose::Harness).await?;
    // These requests are the harness's, and no part of the step's outcome.
    worker.network.take_log();

    let adopted = planted.adopt(&read_state(worker, &scratch).await?);
    write_files(&worker.lease, [(path, adopted.text)]).await?;
    let describe = |addresses: &[String]| shorten(&list(addresses, "and"), 300);
    let mut sentences = Vec::new();
    if !adopted.created.is_empty() {
        let created = describe(&adopted.created);
        sentences.push(format!(
            "The planted state's {created} was first created in the emulator."
        ));
    }
    if !adopted.missing.is_empty() {
        let missing = describe(&adopted.missing);
        sentences.push(format!(
            "The configuration did not create the planted state's {missing}."
        ));
    }
    let finding = Finding::new(FindingKind::Emulated, sentences.join(" "));
    worker.findings.push(finding);
    Ok(match executed.success() {
        Some(_) => Planting::Done,
        None => Planting::Failed(shorten(&crate::text::collapse(&executed.stderr), 400)),
    })
}

/// Whether `line` reads the objects of the state from their cloud, or changes them there.
fn refreshes(line: &CommandLine) -> bool {
    let (_, subcommand, arguments) = line.parts();
    let is_turned_off = |word: &String| word.trim_start_matches('-') == "refresh=false";
    if subcommand == "plan" && arguments.iter().any(is_turned_off) {
        return false;
    }
    REFRESHING.contains(&subcommand)
}

/// The `-var` and `-var-file` options among `arguments`.
fn variable_arguments(arguments: &[String]) -> Vec<String> {
    let mut kept = Vec::new();
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        match argument.trim_start_matches('-').split('=').next() {
            Some("var" | "var-file") if argument.contains('=') => kept.push(argument.clone()),
            Some("var" | "var-file") => {
                kept.extend([argument].into_iter().chain(arguments.next()).cloned())
            }
            _ => {}
        }
    }
    kept
}

impl Planting {
    /// Why the cell is unavailable, if it is. When a step failed as well, the configuration is at
    /// fault and that is the outcome. When none did, they only saw that the objects are missing.
    pub fn fault(&self, steps: &[StepResult]) -> Option<String> {
        match self {
            Self::Failed(output) if steps.iter().all(|step| step.status == Status::Ok) => {
                Some(format!(
                    "the objects of the planted state could not be created in the emulator: {output}"
                ))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("plan -var a=1", true)]
    #[case("-chdir=a plan -refresh=false", false)]
    #[case("apply -refresh=false", true)]
    #[case("validate", false)]
    fn a_step_needs_the_objects_unless_it_only_plans_from_the_state(
        #[case] line: &str,
        #[case] want: bool,
    ) {
        assert_eq!(refreshes(&CommandLine::of(line.split(' '))), want);
    }
}
