//! Runs a cell's steps, with the `init` before and the `show` after that each one needs.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::execute::{Executed, Purpose};
use super::{CellRun, account};
use crate::axis::StepId;
use crate::engine::protocol::Run;
use crate::matrix::WriteAccess;
use crate::outcome::StepResult;
use crate::scenario::{Action, ChangeAction, CommandLine, Status, Watch};
use crate::terraform::{self, Core, Diagnostic, Invocation, OutputFormat, ParsedOutput, Severity};
use crate::text::shorten;

/// How much of a step's raw log, from each end, goes into results.
const LOG_END: usize = 24_000;

impl CellRun<'_> {
    /// Runs the steps in order, until one fails.
    pub async fn run_steps(&mut self) -> Result<Vec<StepResult>> {
        let mut results = Vec::new();
        for index in 0..self.prepared.steps.len() {
            self.enter(index).await?;
            let log_start = self.log.len();
            let init = self.initialise().await?;
            let mut result = match init {
                Some(failed) if failed.status != Status::Ok => failed,
                _ => {
                    let mut result = self.run_step().await?;
                    result.usage.harness_millis += init.map_or(0, |init| init.usage.millis);
                    result
                }
            };
            result.network = self.network.take_log();
            self.findings.extend(result.network.findings());
            result.log = ends(&self.log[log_start..]);
            if result.status != Status::Ok {
                self.diagnose(&result).await?;
            }
            let last = result.status != Status::Ok && !self.step().step.keep_going;
            results.push(self.redacted(&result)?);
            if last || self.overrides.keep_files_in.as_ref() == Some(&self.step().id) {
                break;
            }
        }
        Ok(results)
    }

    /// Runs `init` if the current step needs it.
    pub async fn initialise(&mut self) -> Result<Option<StepResult>> {
        let action = &self.step().step.action;
        let Some(line) = self.planner.init_before(action) else {
            return Ok(None);
        };
        let taken = self.current > 0
            || self
                .prepared
                .steps
                .iter()
                .any(|step| step.id.as_str() == "init");
        let id = if taken {
            format!("init-before-{}", self.step().id)
        } else {
            "init".to_owned()
        };
        let id = id.parse().map_err(anyhow::Error::msg)?;
        let invocation = self.invocation(&line)?;
        let executed = self
            .execute(
                self.command(self.core_argv(invocation.arguments)),
                Purpose::Harness,
            )
            .await?;
        let (mut result, _) = self.read(id, "init", invocation.output_format, &executed, &[]);
        // 0.12 prints errors and exits 0. The step itself will report them.
        if result.exit == Some(0) {
            result.status = Status::Ok;
        }
        Ok(Some(result))
    }

    fn core(&self) -> Result<&Core> {
        self.core.as_ref().context("no step was entered")
    }

    fn invocation(&self, line: &CommandLine) -> Result<Invocation> {
        let mut invocation = self.planner.invocation(self.core()?, line);
        // Locking a remote state writes to it, and a step that is killed would leave it locked.
        if let Some(account) = self.account()
            && account.policy.remote_state
            && account.policy.access == WriteAccess::None
            && line.subcommand() == "plan"
        {
            invocation
                .arguments
                .insert(line.parts().0.len() + 1, "-lock=false".to_owned());
        }
        Ok(invocation)
    }

    async fn run_step(&mut self) -> Result<StepResult> {
        let (planned, account) = (self.step(), self.account());
        let rehearsal = match &account {
            Some(account) => Box::pin(self.guard(account)).await?,
            None => None,
        };
        let (argv, invocation) = match &planned.step.action {
            Action::Shell(script) => (
                vec!["/bin/sh".to_owned(), "-c".to_owned(), script.clone()],
                None,
            ),
            Action::Core(line) => {
                let invocation = self.invocation(rehearsal.as_ref().unwrap_or(line))?;
                (
                    self.core_argv(invocation.arguments.clone()),
                    Some((line, invocation)),
                )
            }
        };
        let run = Run {
            stdin: planned.step.stdin.clone().unwrap_or_default().into_bytes(),
            keep_files: self.overrides.keep_files_in.as_ref() == Some(&planned.id),
            ..self.command(argv)
        };
        let executed = self.execute(run, Purpose::Step).await?;
        let output_format = invocation
            .as_ref()
            .map_or(OutputFormat::Data, |(_, invocation)| {
                invocation.output_format
            });
        let (mut result, outputs_known) = self.read(
            planned.id.clone(),
            planned.step.action.name(),
            output_format,
            &executed,
            &planned.step.ok_exit.0,
        );
        if result.worked() {
            ensure!(rehearsal.is_none(), account::unchecked(&planned.id));
            let reads_all = matches!(planned.step.action.name(), "plan" | "apply" | "refresh");
            account
                .iter()
                .filter(|_| reads_all)
                .for_each(|account| account.mark_step_as_working());
        }
        if let Some((line, invocation)) = invocation {
            self.read_back(&mut result, line, &invocation, outputs_known)
                .await?;
        }
        Ok(result)
    }

    /// The result of one program, and whether its output said all there is about output values.
    fn read(
        &self,
        id: StepId,
        command: &str,
        output_format: OutputFormat,
        executed: &Executed,
        ok_exit: &[i32],
    ) -> (StepResult, bool) {
        let mut result = StepResult {
            limit: executed.limit,
            usage: executed.usage,
            ..StepResult::blank(id, command)
        };
        let code = match &executed.exit {
            Ok(code) => *code,
            Err(reason) => {
                let program = if command == "shell" { "shell" } else { "core" };
                let summary = format!("The {program} cannot start in this image");
                result.diagnostics.push(Diagnostic::new(
                    Severity::Error,
                    &summary,
                    &reason.to_string(),
                ));
                return (
                    StepResult {
                        status: Status::Error,
                        ..result
                    },
                    true,
                );
            }
        };
        let ParsedOutput {
            mut diagnostics,
            crash,
            changes,
            outputs,
            stdout,
            verdicts,
        } = terraform::read(output_format, code, &executed.stdout, &executed.stderr);
        let has_error = diagnostics
            .iter()
            .any(|found| found.severity == Severity::Error);
        let bad_exit = code != 0 && !ok_exit.contains(&code);
        if bad_exit && !has_error && crash.is_none() && !executed.stderr.trim().is_empty() {
            // A failure in no form that we know, such as a script's or the loader's.
            let last = executed.stderr.trim().lines().tail(5).join("\n");
            diagnostics.push(Diagnostic::new(Severity::Error, &shorten(&last, 2000), ""));
        }
        // A script that exits 0 has dealt with whatever the cores that it ran had to say.
        let failed = bad_exit || (has_error && command != "shell" && !ok_exit.contains(&code));
        result.status = match executed.limit {
            Some(limit) => limit.status(),
            None if crash.is_some() => Status::Crash,
            None if !failed => Status::Ok,
            None => Status::Error,
        };
        result.exit = executed.limit.is_none().then_some(code);
        result.crash = crash.filter(|_| executed.limit.is_none());
        // What these print is all about the version, the platform or the layout of a page.
        result.stdout_is_result = (output_format == OutputFormat::Data
            && !matches!(command, "version" | "providers" | "show"))
            || !verdicts.is_empty();
        result.stdout = if verdicts.is_empty() {
            stdout
        } else {
            verdicts.into_iter().sorted().dedup().join("\n")
        };
        let known = outputs.is_some();
        (
            StepResult {
                diagnostics,
                changes,
                outputs: outputs.unwrap_or_default(),
                ..result
            },
            known,
        )
    }

    /// Asks the core for what the step did not print, if that is watched or expected.
    async fn read_back(
        &mut self,
        result: &mut StepResult,
        line: &CommandLine,
        invocation: &Invocation,
        outputs_known: bool,
    ) -> Result<()> {
        let scenario = self.prepared.cell.scenario();
        let core = self.core()?.clone();
        let matters = |kind| scenario.watches(kind) || scenario.symptom.is_some();
        let expects_outputs = scenario.expect.iter().any(|rule| {
            !rule.outputs.is_empty() || rule.steps.values().any(|step| !step.outputs.is_empty())
        });
        let outputs = !outputs_known && (matters(Watch::Outputs) || expects_outputs);
        let values = scenario.watches(Watch::Values) && core.shows_json();
        let in_place = |action| matches!(action, ChangeAction::Update | ChangeAction::Replace);
        let attributes =
            matters(Watch::Changes) && result.changes.iter().any(|change| in_place(change.action));
        let succeeded = result.worked();

        // Where the stream has told the changes, the file alone may tell the rest.
        let plan_file = invocation
            .plan_file
            .as_ref()
            .filter(|_| succeeded && core.shows_json());
        if let Some(file) = plan_file.filter(|file| {
            file.starts_with('/') && invocation.output_format == OutputFormat::Stream
        }) && (outputs && !values && !attributes)
            && let Some(plan) = self.read_file(file, terraform::MAX_PLAN).await?
            && let Some(outputs) = terraform::read_planned_outputs(&plan)
        {
            result.outputs = outputs;
            return Ok(());
        }
        if let Some(file) = plan_file.filter(|_| outputs || values || attributes) {
            if let Some(mut plan) = self
                .query(result, line, &["show", "-json", file], terraform::read_plan)
                .await?
            {
                for change in plan
                    .changes
                    .iter_mut()
                    .filter(|change| change.forced_by.is_empty())
                {
                    let printed = result
                        .changes
                        .iter()
                        .find(|printed| printed.address == change.address);
                    change.forced_by = printed
                        .iter()
                        .flat_map(|printed| &printed.forced_by)
                        .sorted()
                        .dedup()
                        .cloned()
                        .collect();
                    change
                        .attributes
                        .retain(|name| !change.forced_by.contains(name));
                }
                (result.changes, result.outputs) = (plan.changes, plan.outputs);
                result.values = if values {
                    plan.values
                } else {
                    terraform::Values::new()
                };
            }
        } else if succeeded && matches!(line.subcommand(), "apply" | "refresh" | "import") {
            if outputs && line.subcommand() != "import" {
                result.outputs = self
                    .query(result, line, &["output", "-json"], terraform::read_outputs)
                    .await?
                    .unwrap_or_default();
            }
            if values {
                result.values = self
                    .query(result, line, &["show", "-json"], terraform::read_state)
                    .await?
                    .unwrap_or_default();
            }
        }
        // An apply says why it replaces something only where it prints text.
        if line.subcommand() != "plan" {
            result
                .changes
                .iter_mut()
                .for_each(|change| change.forced_by.clear());
        }
        result
            .changes
            .retain(|change| core.defers_reads() || !change.address.split('.').contains("data"));
        Ok(())
    }

    async fn query<T>(
        &mut self,
        result: &mut StepResult,
        line: &CommandLine,
        arguments: &[&str],
        parse: fn(&[u8]) -> Option<T>,
    ) -> Result<Option<T>> {
        let argv = self.core_argv(
            line.parts()
                .0
                .iter()
                .cloned()
                .chain(arguments.iter().map(ToString::to_string)),
        );
        // A document is many times the size of what the step printed.
        let run = self.command(argv);
        let executed = self
            .execute(
                Run {
                    max_output: run.max_output * 8,
                    ..run
                },
                Purpose::Harness,
            )
            .await?;
        result.usage.harness_millis += executed.usage.millis;
        let (parsed, command) = (executed.success().and_then(parse), arguments[..2].join(" "));
        // Without its values, the step would pass for one that has none.
        match executed.limit {
            Some(limit) => {
                (result.limit, result.status, result.exit) = (Some(limit), limit.status(), None)
            }
            None => ensure!(
                !matches!(executed.exit, Ok(129..)),
                "`{command}` was killed"
            ),
        }
        if parsed.is_none() {
            self.findings.push(format!(
                "`{command}` failed after step {}, so its values are missing; see the raw log.",
                result.id
            ));
        }
        Ok(parsed)
    }

    /// Every string of a result can hold a secret, so all are treated alike.
    fn redacted(&self, result: &StepResult) -> Result<StepResult> {
        let mut json = serde_json::to_value(result)?;
        let fields = json.as_object_mut().into_iter().flatten();
        let free_text = fields
            .filter(|(key, _)| !matches!(key.as_str(), "id" | "command" | "status" | "limit"));
        free_text.for_each(|(_, value)| self.redactor.json(value));
        Ok(serde_json::from_value(json)?)
    }
}

fn ends(log: &str) -> String {
    if log.len() <= 2 * LOG_END {
        return log.to_owned();
    }
    // Whole lines only, so that no secret is cut in two and missed.
    let head = log[..log.floor_char_boundary(LOG_END)]
        .rsplit_once('\n')
        .map_or("", |(head, _)| head);
    let tail = log[log.ceil_char_boundary(log.len() - LOG_END)..]
        .split_once('\n')
        .map_or("", |(_, tail)| tail);
    format!("{head}\n[cut here; the file has it all]\n{tail}")
}
