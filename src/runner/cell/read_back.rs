//! Asks the core for what a step did not print: outputs, values, the attributes that change, and
//! the plan as a terminal shows it.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::step_result::PrintedResult;
use super::{CellWorker, Purpose, execute};
use crate::message::{Finding, FindingKind};
use crate::outcome::StepResult;
use crate::scenario::{ChangeAction, CommandLine, Scenario, Status, Watch};
use crate::terraform::{self, Change, Core, Invocation, OutputFormat, Subcommand};

/// What the scenario watches or expects, and the step's own output lacks.
struct Missing {
    outputs: bool,
    values: bool,
    attributes: bool,
}

impl Missing {
    fn of(printed: &PrintedResult, scenario: &Scenario, core: &Core) -> Self {
        let matters = |kind| scenario.watches(kind) || scenario.symptom.is_some();
        let expects_outputs = scenario.expect.iter().any(|rule| {
            !rule.outputs.is_empty() || rule.steps.values().any(|step| !step.outputs.is_empty())
        });
        let changes_attributes =
            |change: &Change| matches!(change.action, ChangeAction::Update | ChangeAction::Replace);
        Self {
            outputs: !printed.has_all_outputs && (matters(Watch::Outputs) || expects_outputs),
            values: matters(Watch::Values) && core.shows_json(),
            attributes: matters(Watch::Changes)
                && printed.result.changes.iter().any(changes_attributes),
        }
    }
}

/// Adds to the result of `line` whatever is missing from it.
pub async fn complete(
    worker: &mut CellWorker<'_>,
    printed: &mut PrintedResult,
    line: &CommandLine,
    invocation: &Invocation,
) -> Result<()> {
    let core = worker.core()?.clone();
    let missing = Missing::of(printed, worker.prepared.cell.scenario(), &core);
    let result = &mut printed.result;
    // Any plan refreshes, but drift is the result only where it was asked for.
    if !line
        .parts()
        .2
        .iter()
        .any(|word| word.trim_start_matches('-') == "refresh-only")
    {
        result.drift.clear();
    }
    if result.worked() {
        let mut reader = Reader {
            worker,
            result,
            line,
            missing,
        };
        match &invocation.plan_file {
            Some(file) if core.shows_json() => {
                reader.read_plan(file, invocation.output_format).await?;
                if invocation.output_format == OutputFormat::Stream {
                    reader.render_plan(file).await?;
                }
            }
            _ => reader.read_state().await?,
        }
    }
    // An apply says why it replaces something only where it prints text, so versions would differ.
    if result.command != Subcommand::Plan {
        for change in &mut result.changes {
            change.forced_by.clear();
        }
    }
    core.drop_data_source_reads(&mut result.changes);
    Ok(())
}

/// Runs the harness's own commands after one step.
struct Reader<'a, 'cell> {
    worker: &'a mut CellWorker<'cell>,
    result: &'a mut StepResult,
    line: &'a CommandLine,
    missing: Missing,
}

impl Reader<'_, '_> {
    async fn read_plan(&mut self, file: &str, format: OutputFormat) -> Result<()> {
        let Missing {
            outputs,
            values,
            attributes,
        } = self.missing;
        if !outputs && !values && !attributes {
            return Ok(());
        }
        // If the stream has told the changes and only outputs are missing, the file alone has them.
        if !values
            && !attributes
            && format == OutputFormat::Stream
            && file.starts_with('/')
            && let Some(plan) = self.worker.read_file(file, terraform::MAX_PLAN).await?
            && let Some(outputs) = terraform::read_planned_outputs(&plan)
        {
            self.result.outputs = outputs;
            return Ok(());
        }
        let Some(mut plan) = self
            .query(&["show", "-json", file], terraform::read_plan)
            .await?
        else {
            return Ok(());
        };
        // Before 0.15.4, only the printed plan says what forces a replacement.
        let printed = self
            .result
            .changes
            .iter()
            .into_group_map_by(|change| change.address.as_str());
        for change in plan
            .changes
            .iter_mut()
            .filter(|change| change.forced_by.is_empty())
        {
            let Some(same) = printed.get(change.address.as_str()) else {
                continue;
            };
            change.forced_by = same[0].forced_by.iter().sorted().dedup().cloned().collect();
            change
                .attributes
                .retain(|name| !change.forced_by.contains(name));
        }
        self.result.changes = plan.changes;
        self.result.diffs = plan.diffs;
        self.result.outputs = plan.outputs;
        if values {
            self.result.values = plan.values;
        }
        Ok(())
    }

    /// `-json` skips the code that prints a plan, where a person would have seen a crash. That code
    /// has the most to do for existing objects, and running it costs as much as a third of a cell.
    async fn render_plan(&mut self, file: &str) -> Result<()> {
        let scenario = self.worker.prepared.cell.scenario();
        let is_wanted =
            self.result.alters_existing() || scenario.symptom.is_some() || scenario.expects_crash();
        if !is_wanted || self.result.limit.is_some() {
            return Ok(());
        }
        let words = [
            self.line.parts().0,
            &["show", "-no-color", file].map(str::to_owned),
        ]
        .concat();
        let (run, logged) = (self.worker.document_command(words), self.worker.log.len());
        let executed = execute(self.worker, run, Purpose::Harness).await?;
        self.result.usage.harness_millis += executed.usage.millis;
        let (Ok(code), None) = (executed.exit, executed.limit) else {
            return Ok(());
        };
        let crash =
            terraform::read(OutputFormat::Data, code, &executed.stdout, &executed.stderr).crash;
        if crash.is_some() {
            (self.result.crash, self.result.status, self.result.exit) =
                (crash, Status::Crash, Some(code));
            return Ok(());
        }
        self.worker.log.truncate(logged);
        if scenario.symptom.is_some() {
            self.result.printed_plan = executed.stdout;
        }
        Ok(())
    }

    async fn read_state(&mut self) -> Result<()> {
        let writes_outputs = matches!(self.result.command, Subcommand::Apply | Subcommand::Refresh);
        if self.missing.outputs && writes_outputs {
            self.result.outputs = self
                .query(&["output", "-json"], terraform::read_outputs)
                .await?
                .unwrap_or_default();
        }
        if self.missing.values && (writes_outputs || self.result.command == Subcommand::Import) {
            self.result.values = self
                .query(&["show", "-json"], terraform::read_state)
                .await?
                .unwrap_or_default();
        }
        Ok(())
    }

    /// Runs the core with `arguments` in the step's folder, and parses what it prints.
    async fn query<T>(
        &mut self,
        arguments: &[&str],
        parse: fn(&[u8]) -> Option<T>,
    ) -> Result<Option<T>> {
        let words = self
            .line
            .parts()
            .0
            .iter()
            .cloned()
            .chain(arguments.iter().map(ToString::to_string));
        let run = self.worker.document_command(words);
        let executed = execute(self.worker, run, Purpose::Harness).await?;
        self.result.usage.harness_millis += executed.usage.millis;
        let command = arguments[..2].join(" ");
        // The limit counts as the step's. Otherwise the step would pass for one that has no values.
        if let Some(limit) = executed.limit {
            (self.result.limit, self.result.status, self.result.exit) =
                (Some(limit), limit.status(), None);
        } else {
            ensure!(
                !matches!(executed.exit, Ok(129..)),
                "`{command}` was killed"
            );
        }
        let parsed = executed.success().and_then(parse);
        if parsed.is_none() {
            let step = &self.result.id;
            let text = format!(
                "`{command}` failed after step {step}, so its values are missing; see the raw log."
            );
            self.worker
                .findings
                .push(Finding::new(FindingKind::MissingValues, text));
        }
        Ok(parsed)
    }
}
