//! Keeps a step from destroying what the cell did not create. The bug under study is often a plan
//! that replaces something, and with planted state that something is the reporter's own.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::{Account, Folder, state};
use crate::engine::protocol::{Run, SCRATCH};
use crate::runner::Bench;
use crate::scenario::{Action, Status};
use crate::text::{list, regex};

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
    /// Fails if the current step would destroy an object that is not the cell's.
    pub(in crate::runner) async fn guard(&mut self, account: &Account) -> Result<()> {
        let Action::Core(line) = &self.step().step.action else { return Ok(()) };
        let (folder, subcommand, arguments) = line.parts();
        if !matches!(subcommand, "apply" | "destroy")
            || self.session.options.grants.allow_destroy
            || !account.may_hold_others(self.current)
        {
            return Ok(());
        }
        if self.initialise().await?.is_some_and(|init| init.status != Status::Ok) {
            // It is run again as the step's own, and reported.
            self.course.init_again();
            return Ok(());
        }
        self.network.pause_tape(true);
        let doomed = self.foresee(&folder.to_vec(), subcommand, arguments).await;
        self.network.pause_tape(false);
        self.network.take_log();
        let step = &self.step().id;
        let advice = "--allow-destroy would let it run";
        let mut doomed = doomed.with_context(|| {
            format!("step {step} was not run, since its plan could not be checked; {advice}")
        })?;
        doomed.retain(|object| !account.books().ledger.owns(object));
        ensure!(
            doomed.is_empty(),
            "step {step} was not run: it would destroy {}, which this cell did not create; {advice}",
            list(&doomed, "and")
        );
        Ok(())
    }

    async fn foresee(
        &mut self,
        folder: &Folder,
        subcommand: &str,
        arguments: &[String],
    ) -> Result<Vec<super::Object>> {
        let takes_value = regex!(
            "^--?(?:var|var-file|target|exclude|replace|parallelism|lock-timeout|state|state-out|backup)$"
        );
        let saved = match arguments {
            [.., flag, _] if takes_value.is_match(flag) => None,
            [.., last] if !last.starts_with('-') => Some(last.clone()),
            _ => None,
        };
        let file = saved.clone().unwrap_or_else(|| format!("{SCRATCH}/guard"));
        let command = |bench: &Self, words: Vec<String>| {
            let run = bench.command(bench.core_argv([folder.clone(), words].concat()));
            Run { max_output: run.max_output * 8, ..run }
        };
        if saved.is_none() {
            let only_for_apply = regex!("^--?(?:auto-approve|json|backup=|state-out=)");
            let own = arguments.iter().filter(|word| !only_for_apply.is_match(word)).cloned();
            let mode = (subcommand == "destroy").then(|| "-destroy".to_owned());
            let words = ["plan".to_owned(), "-no-color".to_owned(), format!("-out={file}")];
            let planned =
                self.execute(command(self, words.into_iter().chain(mode).chain(own).collect_vec())).await?;
            if planned.success().is_none() {
                // The step will fail in the same way, before it changes anything.
                let is_the_steps =
                    planned.limit.is_none() && !regex!("(?i)flag|command.line").is_match(&planned.stderr);
                return is_the_steps.then(Vec::new).context("`plan` failed");
            }
        }
        let shown = self.execute(command(self, vec!["show".into(), "-json".into(), file])).await?;
        shown.success().and_then(state::doomed).context("`show -json` failed")
    }
}
