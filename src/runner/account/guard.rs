//! Holds each step of a cell that reaches a real host to its [`Policy`](super::Policy), just before
//! the step runs. An `apply` or `destroy` is planned first, to learn what it would write.

use anyhow::{Context, Result, bail};

use super::LiveResources;
use super::object::likely_import_ids;
use super::plan::{self, Write};
use super::policy::Effect;
use crate::axis::StepId;
use crate::engine::protocol::{Run, SCRATCH};
use crate::matrix::WriteAccess;
use crate::runner::CellRun;
use crate::runner::execute::{Executed, Purpose};
use crate::scenario::{Action, CommandLine};
use crate::text::regex;

/// With a subcommand's name after it, the variable that adds to that subcommand's arguments.
const MORE_ARGUMENTS: &str = "TF_CLI_ARGS";

impl CellRun<'_> {
    /// Fails if the current step would write what it may not. If the step's plan fails, that may be
    /// the bug or only chance, so this gives a `plan` to run in the step's place.
    pub(in crate::runner) async fn guard(
        &mut self,
        account: &LiveResources,
    ) -> Result<Option<CommandLine>> {
        let step = self.step();
        let effect = Effect::of(&step.step.action);
        account.check_effect(&format!("step {}", step.id), effect)?;
        let (Effect::AppliesPlan, Action::Core(line)) = (effect, &step.step.action) else {
            return Ok(None);
        };
        if line.subcommand() == "destroy" && account.policy.access == WriteAccess::ExistingObjects {
            return Ok(None);
        }
        self.network.pause_recording(true);
        let checked = self.check_plan(account, line).await;
        self.network.pause_recording(false);
        self.network.take_log();
        checked
    }

    async fn check_plan(
        &mut self,
        account: &LiveResources,
        line: &CommandLine,
    ) -> Result<Option<CommandLine>> {
        let (folder, subcommand, arguments) = line.parts();
        let variable = format!("{MORE_ARGUMENTS}_{subcommand}");
        let env = self.command(Vec::new()).env;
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
        let step = &self.step().id;
        let writes = self
            .planned_writes(folder, plan.as_deref(), file)
            .await
            .with_context(|| unchecked(step))?;
        let Some(writes) = writes else {
            return Ok(plan.map(CommandLine::of));
        };
        let refused = || format!("step {step} was not run");
        account
            .policy
            .check_writes(&writes, &account.tracked().ledger)
            .with_context(refused)?;
        self.check_nothing_is_overwritten(account, folder, &writes)
            .await
            .with_context(refused)?;
        Ok(None)
    }

    /// What the plan in `file` writes. `None` if `plan`, which was to save it, failed.
    async fn planned_writes(
        &mut self,
        folder: &[String],
        plan: Option<&[String]>,
        file: String,
    ) -> Result<Option<Vec<Write>>> {
        if let Some(plan) = plan {
            let words = [plan, &["-no-color".to_owned(), format!("-out={file}")]].concat();
            let planned = self.run_unaltered(words, Purpose::Step).await?;
            if planned.success().is_none() {
                if planned.limit.is_some()
                    || regex!("(?i)flag|command.line").is_match(&planned.stderr)
                {
                    bail!("`plan` failed");
                }
                return Ok(None);
            }
        }
        let logged = self.log.len();
        let shown = self
            .run_unaltered(
                [folder, &["show".into(), "-json".into(), file]].concat(),
                Purpose::Harness,
            )
            .await?;
        if shown.success().is_some() {
            // The document has the person's state in clear, and a step's log goes into reports.
            self.log.truncate(logged);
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
        &mut self,
        account: &LiveResources,
        folder: &[String],
        writes: &[Write],
    ) -> Result<()> {
        // With a backend, `import` would write to the real state.
        if account.policy.remote_state {
            return Ok(());
        }
        let variables = account.variables(&folder.to_vec(), self.current);
        for write in writes {
            let Write::Create { object, planned } = write else {
                continue;
            };
            let ids = likely_import_ids(planned);
            if ids
                .iter()
                .any(|id| id.contains(&account.id) || account.tracked().ledger.created_id(id))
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
                let logged = self.log.len();
                let imported = self.run_unaltered(words, Purpose::Harness).await?;
                self.log.truncate(logged);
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
    async fn run_unaltered(&mut self, words: Vec<String>, purpose: Purpose) -> Result<Executed> {
        let mut run = self.command(self.core_argv(words));
        run.env
            .retain(|(name, _)| !name.starts_with(&format!("{MORE_ARGUMENTS}_")));
        self.execute(
            Run {
                max_output: run.max_output * 8,
                ..run
            },
            purpose,
        )
        .await
    }
}

pub(in crate::runner) fn unchecked(step: &StepId) -> String {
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
    let own = arguments
        .iter()
        .filter(|word| !only_for_apply.is_match(word));
    let mode = ["plan"]
        .into_iter()
        .chain((subcommand == "destroy").then_some("-destroy"));
    folder
        .iter()
        .cloned()
        .chain(mode.map(str::to_owned))
        .chain(own.cloned())
        .collect()
}
