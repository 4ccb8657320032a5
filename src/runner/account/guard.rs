//! Keeps a step from destroying what the cell did not create. The bug under study is often a plan
//! that replaces something, and with planted state that something is the reporter's own.

use anyhow::{Context, Result, ensure};

use super::{Account, state};
use crate::axis::StepId;
use crate::engine::protocol::{Run, SCRATCH};
use crate::runner::Bench;
use crate::runner::execute::Purpose;
use crate::scenario::{Action, CommandLine};
use crate::text::{list, regex};

const ADVICE: &str = "--allow-destroy would let it run";
/// With a subcommand's name after it, the variable that adds to that subcommand's arguments.
const MORE_ARGUMENTS: &str = "TF_CLI_ARGS";

impl Account {
    /// Whether anything but the cell's own `apply` steps can have put an object into a state.
    fn may_hold_others(&self, step: usize) -> bool {
        let brings_state = regex!(r#"\b(?:import|backend|cloud)\b|"(?:lineage|instances)""#);
        self.steps[..=step].iter().any(|step| {
            !matches!(step.step.action.name(), "init" | "validate" | "plan" | "apply" | "destroy" | "refresh")
                || step.files.texts().any(|(_, text)| brings_state.is_match(text))
        })
    }
}

impl Bench<'_> {
    /// Fails if the current step would destroy an object that is not the cell's. If the step's plan
    /// fails, that may be the bug or only chance, so this gives a `plan` to run in the step's place.
    pub(in crate::runner) async fn guard(&mut self, account: &Account) -> Result<Option<CommandLine>> {
        let Action::Core(line) = &self.step().step.action else { return Ok(None) };
        let (folder, subcommand, arguments) = line.parts();
        if !matches!(subcommand, "apply" | "destroy")
            || self.session.options.grants.allow_destroy
            || !account.may_hold_others(self.current)
        {
            return Ok(None);
        }
        let (env, own) = (self.command(Vec::new()).env, format!("{MORE_ARGUMENTS}_{subcommand}"));
        let more = env.iter().rfind(|(name, _)| *name == own).and_then(|(_, words)| shlex::split(words));
        let arguments = [&more.unwrap_or_default(), arguments].concat();
        let (file, plan) = match saved_plan(&arguments) {
            Some(file) => (file.clone(), None),
            None => (format!("{SCRATCH}/guard"), Some(as_plan(folder, subcommand, &arguments))),
        };
        self.network.pause_tape(true);
        let doomed = self.foresee(folder, plan.as_deref(), file).await;
        self.network.pause_tape(false);
        self.network.take_log();
        let step = &self.step().id;
        let doomed = doomed.with_context(|| unchecked(step))?;
        let Some(mut doomed) = doomed else { return Ok(plan.map(CommandLine::of)) };
        doomed.retain(|object| !account.books().ledger.owns(object));
        ensure!(
            doomed.is_empty(),
            "step {step} was not run: it would destroy {}, which this cell did not create; {ADVICE}",
            list(&doomed, "and")
        );
        Ok(None)
    }

    /// What the plan in `file` destroys. `None` if `plan`, which was to write it, failed.
    async fn foresee(
        &mut self,
        folder: &[String],
        plan: Option<&[String]>,
        file: String,
    ) -> Result<Option<Vec<super::Object>>> {
        let command = |bench: &Self, words: Vec<String>| {
            let mut run = bench.command(bench.core_argv(words));
            run.env.retain(|(name, _)| !name.starts_with(&format!("{MORE_ARGUMENTS}_")));
            Run { max_output: run.max_output * 8, ..run }
        };
        if let Some(plan) = plan {
            let words = [plan, &["-no-color".to_owned(), format!("-out={file}")]].concat();
            let planned = self.execute(command(self, words), Purpose::Step).await?;
            if planned.success().is_none() {
                let is_the_steps =
                    planned.limit.is_none() && !regex!("(?i)flag|command.line").is_match(&planned.stderr);
                return is_the_steps.then_some(None).context("`plan` failed");
            }
        }
        let words = [folder, &["show".into(), "-json".into(), file]].concat();
        let logged = self.log.len();
        let shown = self.execute(command(self, words), Purpose::Harness).await?;
        if shown.success().is_some() {
            // The document has the person's state in clear, and a step's log goes into reports.
            self.log.truncate(logged);
        }
        shown.success().and_then(state::doomed).map(Some).context("`show -json` failed")
    }
}

pub(in crate::runner) fn unchecked(step: &StepId) -> String {
    format!("step {step} was not run, since its plan could not be checked; {ADVICE}")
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
    let own = arguments.iter().filter(|word| !only_for_apply.is_match(word));
    let mode = ["plan"].into_iter().chain((subcommand == "destroy").then_some("-destroy"));
    folder.iter().cloned().chain(mode.map(str::to_owned)).chain(own.cloned()).collect()
}
