//! Holds each step of a cell that reaches a real host to its [`Policy`](super::Policy), just before
//! the step runs. An `apply` or `destroy` is planned first, to learn what it would write.

use anyhow::{Context, Result, bail};

use super::LiveResources;
use super::object::likely_import_ids;
use super::plan::{self, Write};
use super::policy::Effect;
use crate::axis::StepId;
use crate::engine::protocol::SCRATCH;
use crate::matrix::WriteAccess;
use crate::runner::cell::{CellWorker, Executed, Purpose, execute};
use crate::scenario::{Action, CommandLine};
use crate::terraform::Subcommand;
use crate::text::regex;

/// With a subcommand's name after it, the variable that adds to that subcommand's arguments.
const MORE_ARGUMENTS: &str = "TF_CLI_ARGS";

/// What becomes of a step that is not refused.
pub enum Decision {
    Run,
    /// Locking a remote state writes to it, and a step that is killed would leave it locked.
    RunWithoutLock(CommandLine),
    /// The step's plan failed. That may be the bug or only chance, so this `plan` runs in its place.
    OnlyPlan(CommandLine),
}

/// Fails if the current step would write what it may not.
pub async fn decide(worker: &mut CellWorker<'_>, resources: &LiveResources) -> Result<Decision> {
    let (step, policy) = (worker.step(), &resources.policy);
    let effect = Effect::of(&step.step.action);
    resources.check_effect(&format!("step {}", step.id), effect)?;
    let Action::Core(line) = &step.step.action else {
        return Ok(Decision::Run);
    };
    let subcommand = Subcommand::of_line(line);
    if subcommand == Subcommand::Plan && policy.remote_state && policy.access == WriteAccess::None {
        let (folder, name, arguments) = line.parts();
        let words = [folder, &[name.into(), "-lock=false".into()], arguments].concat();
        return Ok(Decision::RunWithoutLock(CommandLine::of(words)));
    }
    let may_destroy_all =
        subcommand == Subcommand::Destroy && policy.access == WriteAccess::ExistingObjects;
    if effect != Effect::AppliesPlan || may_destroy_all {
        return Ok(Decision::Run);
    }
    // The requests that checking makes are not the step's, so they are neither recorded nor logged.
    worker.network.pause_recording(true);
    let decision = check_plan(worker, resources, line).await;
    worker.network.pause_recording(false);
    worker.network.take_log();
    decision
}

async fn check_plan(
    worker: &mut CellWorker<'_>,
    resources: &LiveResources,
    line: &CommandLine,
) -> Result<Decision> {
    let (folder, subcommand, arguments) = line.parts();
    let variable = format!("{MORE_ARGUMENTS}_{subcommand}");
    let env = worker.command(Vec::new()).env;
    let more = env
        .iter()
        .rfind(|(name, _)| *name == variable)
        .and_then(|(_, words)| shlex::split(words));
    let arguments = [&more.unwrap_or_default(), arguments].concat();
    let (file, plan) = match saved_plan(&arguments) {
        Some(file) => (file.clone(), None),
        None => (
            format!("{SCRATCH}/guard"),
            Some(as_plan(folder, subcommand, &arguments)),
        ),
    };
    let step = &worker.step().id;
    let writes = planned_writes(worker, folder, plan.as_deref(), file)
        .await
        .with_context(|| unchecked(step))?;
    let Some(writes) = writes else {
        return Ok(Decision::OnlyPlan(CommandLine::of(
            plan.unwrap_or_default(),
        )));
    };
    let refused = || format!("step {step} was not run");
    resources
        .policy
        .check_writes(&writes, &resources.tracked().ledger)
        .with_context(refused)?;
    check_nothing_is_overwritten(worker, resources, folder, &writes)
        .await
        .with_context(refused)?;
    Ok(Decision::Run)
}

/// What the plan in `file` writes. `None` if `plan`, which was to save it, failed.
async fn planned_writes(
    worker: &mut CellWorker<'_>,
    folder: &[String],
    plan: Option<&[String]>,
    file: String,
) -> Result<Option<Vec<Write>>> {
    if let Some(plan) = plan {
        let words = [plan, &["-no-color".to_owned(), format!("-out={file}")]].concat();
        let planned = run_unaltered(worker, words, Purpose::Step).await?;
        if planned.success().is_none() {
            if planned.limit.is_some() || regex!("(?i)flag|command.line").is_match(&planned.stderr)
            {
                bail!("`plan` failed");
            }
            return Ok(None);
        }
    }
    let logged = worker.log.len();
    let shown = run_unaltered(
        worker,
        [folder, &["show".into(), "-json".into(), file]].concat(),
        Purpose::Harness,
    )
    .await?;
    if shown.success().is_some() {
        // The document has the person's state in clear, and a step's log goes into reports.
        worker.log.truncate(logged);
    }
    shown
        .success()
        .and_then(plan::writes)
        .map(Some)
        .context("`show -json` failed")
}

/// Some resources, such as a bucket's policy, overwrite what exists and report a creation. So
/// this asks the provider to import each new object by its names, into a state that is thrown
/// away. If that works, the object exists.
async fn check_nothing_is_overwritten(
    worker: &mut CellWorker<'_>,
    resources: &LiveResources,
    folder: &[String],
    writes: &[Write],
) -> Result<()> {
    // With a backend, `import` would write to the real state.
    if resources.policy.remote_state {
        return Ok(());
    }
    let variables = resources.variable_arguments(folder, worker.step_index());
    for write in writes {
        let Write::Create { object, planned } = write else {
            continue;
        };
        let ids = likely_import_ids(planned);
        if ids
            .iter()
            .any(|id| id.contains(&resources.id) || resources.tracked().ledger.created_id(id))
        {
            continue;
        }
        for id in ids {
            let state_out = format!("-state-out={SCRATCH}/probe");
            let import = [
                "import",
                "-no-color",
                "-lock=false",
                "-backup=-",
                &state_out,
            ]
            .map(str::to_owned);
            let words = [
                folder,
                &import,
                &variables,
                &[object.address.clone(), id.clone()],
            ]
            .concat();
            let logged = worker.log.len();
            let imported = run_unaltered(worker, words, Purpose::Harness).await?;
            worker.log.truncate(logged);
            if imported.limit.is_some() {
                bail!(
                    "it is not known whether {object} exists, since looking for it passed a limit"
                );
            }
            if imported.success().is_some() {
                bail!(
                    "it would create {object}, but {id} already exists and would be overwritten. Give it a \
                         name made from var.tfrepro_id, or put it into the state and only `plan`"
                );
            }
        }
    }
    Ok(())
}

/// Runs the core with exactly `words`, whatever the step's variables would add to them.
async fn run_unaltered(
    worker: &mut CellWorker<'_>,
    words: Vec<String>,
    purpose: Purpose,
) -> Result<Executed> {
    let mut run = worker.document_command(words);
    run.env
        .retain(|(name, _)| !name.starts_with(&format!("{MORE_ARGUMENTS}_")));
    execute(worker, run, purpose).await
}

pub fn unchecked(step: &StepId) -> String {
    format!("step {step} was not run, since its plan could not be checked")
}

fn saved_plan(arguments: &[String]) -> Option<&String> {
    let takes_value = regex!(
        "^--?(?:var|var-file|target|exclude|replace|parallelism|lock-timeout|state|state-out|backup)$"
    );
    match arguments {
        [.., flag, _] if takes_value.is_match(flag) => None,
        _ => arguments.last().filter(|last| !last.starts_with('-')),
    }
}

fn as_plan(folder: &[String], subcommand: &str, arguments: &[String]) -> Vec<String> {
    let only_for_apply = regex!("^--?(?:auto-approve|json|backup=|state-out=)");
    let kept = arguments
        .iter()
        .filter(|word| !only_for_apply.is_match(word));
    let mode = ["plan"]
        .into_iter()
        .chain((subcommand == "destroy").then_some("-destroy"));
    folder
        .iter()
        .cloned()
        .chain(mode.map(str::to_owned))
        .chain(kept.cloned())
        .collect()
}
