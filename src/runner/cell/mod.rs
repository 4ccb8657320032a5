//! One run of one cell: its steps in order, each with the `init` before it and the `show` after it.

mod cloud;
mod diagnose;
mod execute;
mod hooks;
mod read_back;
mod step_result;
mod terminal;
mod worker;

use std::sync::Arc;

use anyhow::{Result, anyhow};
pub(super) use execute::{Executed, Purpose, execute};
pub(super) use hooks::{NoHooks, StepHooks};
use itertools::Itertools;
pub use worker::PLAIN_ID;
pub(super) use worker::{CellWorker, ID_VARIABLES, WorkerSettings};

use super::{Attempt, CellRunner, ExternalAccess, Interrupted, Prepared};
use crate::axis::StepId;
use crate::engine::CheckDepth;
use crate::engine::protocol::Run;
use crate::message::{Finding, FindingKind};
use crate::network::NetworkFault;
use crate::outcome::StepResult;
use crate::scenario::{Action, CommandLine, Status};
use crate::secrets::Redactor;
use crate::source::check_computed_sources;
use crate::terraform::{OutputFormat, Subcommand, mentions_lost_provider};

/// How much of a step's raw log, from each end, goes into results.
const LOG_END: usize = 24_000;

/// A cell that has a worker. Nothing leaves it without its secrets redacted.
pub struct CellRun<'a> {
    worker: CellWorker<'a>,
    hooks: Box<dyn StepHooks>,
    runner: &'a CellRunner,
    redactor: Redactor,
    deleted_program_in: Option<StepId>,
    planting: cloud::Planting,
}

impl<'a> CellRun<'a> {
    /// Waits for a worker.
    pub(super) async fn open(
        runner: &'a CellRunner,
        prepared: &'a Prepared,
        settings: WorkerSettings,
        hooks: Box<dyn StepHooks>,
    ) -> Result<Self> {
        let variables = ExternalAccess::of(&prepared.cell, &runner.context).variables()?;
        let redactor = Redactor::new(prepared.cell.scenario(), &variables)?;
        let worker = CellWorker::open(&runner.provisioner, prepared, settings).await?;
        Ok(Self {
            worker,
            hooks,
            runner,
            redactor,
            deleted_program_in: None,
            planting: cloud::Planting::NotTried,
        })
    }

    /// Runs the steps in order, until one fails.
    pub async fn run_steps(&mut self) -> Result<Vec<StepResult>> {
        let mut results = Vec::new();
        for (index, planned) in self.worker.prepared.steps.iter().enumerate() {
            let result = match Box::pin(self.enter_and_run(index)).await {
                // Closing the cell reports it.
                Err(reason) if reason.is::<NetworkFault>() => break,
                result => result?,
            };
            let stops = result.status != Status::Ok && !planned.step.keep_going;
            results.push(result);
            if stops || self.worker.settings.overrides.keep_files_in.as_ref() == Some(&planned.id) {
                break;
            }
        }
        Ok(results)
    }

    /// The result of the step at `index`, or of the `init` before it if that failed.
    async fn enter_and_run(&mut self, index: usize) -> Result<StepResult> {
        let log_start = self.worker.log.len();
        let result = match self.enter(index).await? {
            Some(init) if init.status != Status::Ok => init,
            init => {
                let mut result = self.run_step().await?;
                result.usage.harness_millis += init.map_or(0, |init| init.usage.millis);
                result
            }
        };
        self.check_modules_were_fetched(&result)?;
        self.complete(result, log_start).await
    }

    /// Fails if the step could not download a module that the host had no way to fetch for it.
    fn check_modules_were_fetched(&self, result: &StepResult) -> Result<()> {
        if result.status == Status::Ok {
            return Ok(());
        }
        let (cell, files) = (&self.worker.prepared.cell, &self.worker.step().files);
        let mocked = cell
            .scenario()
            .hosts_of(cell.axes.variant())
            .into_keys()
            .collect_vec();
        for diagnostic in &result.diagnostics {
            check_computed_sources(&diagnostic.summary, &diagnostic.detail, files, &mocked)?;
        }
        Ok(())
    }

    /// Lays the worker out for the step at `index`. If the step needs `init`, this runs it and
    /// returns its result.
    pub async fn enter(&mut self, index: usize) -> Result<Option<StepResult>> {
        self.hooks.before_entering(&self.worker, index).await;
        self.worker.enter(index).await?;
        let step = self.worker.step();
        let Some(line) = self.worker.planner.init_before(&step.step.action) else {
            return Ok(None);
        };
        let id_is_taken = index > 0
            || self
                .worker
                .prepared
                .steps
                .iter()
                .any(|step| step.id.as_str() == "init");
        let id = if id_is_taken {
            format!("init-before-{}", step.id)
        } else {
            "init".to_owned()
        };
        let blank = StepResult::blank(id.parse().map_err(anyhow::Error::msg)?, Subcommand::Init);
        let invocation = self.worker.invocation(&line)?;
        let run = self.worker.core_command(invocation.arguments);
        let executed = execute(&mut self.worker, run, Purpose::Harness).await?;
        let mut result = step_result::read(blank, invocation.output_format, &executed, &[]).result;
        // 0.12 prints errors and exits 0. The step itself will report them.
        if result.exit == Some(0) {
            result.status = Status::Ok;
        }
        Ok(Some(result))
    }

    /// Runs the current step's core with `arguments`, and returns what it printed if it succeeded.
    /// That may be `max_output` bytes, and is kept out of the log.
    pub(super) async fn ask_core(
        &mut self,
        arguments: &[&str],
        max_output: u64,
    ) -> Result<Option<String>> {
        let run = Run {
            max_output,
            ..self
                .worker
                .core_command(arguments.iter().map(ToString::to_string))
        };
        let logged = self.worker.log.len();
        let executed = execute(&mut self.worker, run, Purpose::Harness).await?;
        if executed.success().is_none() {
            return Ok(None);
        }
        self.worker.log.truncate(logged);
        Ok(Some(executed.stdout))
    }

    async fn run_step(&mut self) -> Result<StepResult> {
        let planned = self.worker.step();
        if self.planting == cloud::Planting::NotTried {
            self.planting = Box::pin(cloud::plant_objects(&mut self.worker)).await?;
        }
        let action = match self.hooks.before_running(&mut self.worker).await? {
            Some(substitute) => Action::Core(substitute),
            None if self.worker.settings.overrides.apply_as_text => as_text(&planned.step.action),
            None => planned.step.action.clone(),
        };
        let (run, invocation) = match &action {
            Action::Shell(script) => (
                self.worker
                    .command(vec!["/bin/sh".into(), "-c".into(), script.clone()]),
                None,
            ),
            Action::Core(line) => {
                let invocation = self.worker.invocation(line)?;
                (
                    self.worker.core_command(invocation.arguments.clone()),
                    Some(invocation),
                )
            }
        };
        let run = Run {
            stdin: planned.step.stdin.clone().unwrap_or_default().into_bytes(),
            keep_files: self.worker.settings.overrides.keep_files_in.as_ref() == Some(&planned.id),
            ..run
        };
        let mut executed = execute(&mut self.worker, run, Purpose::Step).await?;
        if let Some(warm) = &self.worker.warm
            && executed.limit.is_none()
        {
            let is_lost = [&executed.stdout, &executed.stderr]
                .iter()
                .any(|text| mentions_lost_provider(text));
            let report = warm.crash_report(is_lost).await;
            self.worker.log += &report;
            executed.stderr += &report;
        }
        let format = invocation
            .as_ref()
            .map_or(OutputFormat::Data, |invocation| invocation.output_format);
        let blank = StepResult::blank(planned.id.clone(), Subcommand::of(&planned.step.action));
        let mut printed = step_result::read(blank, format, &executed, &planned.step.ok_exit.0);
        self.hooks.after_running(&printed.result)?;
        let unread = self
            .worker
            .core()?
            .unread_files(&printed.result.command, &planned.files);
        printed.result.unread_files = unread.into_iter().cloned().collect();
        cloud::note_random_values(&self.worker).await?;
        if let (Action::Core(line), Some(invocation)) = (&action, &invocation) {
            read_back::complete(&mut self.worker, &mut printed, line, invocation).await?;
        }
        Ok(printed.result)
    }

    /// Adds the step's traffic and log to `result`, looks into a failure, and redacts secrets.
    async fn complete(&mut self, mut result: StepResult, log_start: usize) -> Result<StepResult> {
        result.network = self.worker.network.take_log();
        self.add_network_findings(result.network.findings());
        result.log = both_ends(&self.worker.log[log_start..]);
        if result.status != Status::Ok {
            let log = &self.worker.log[log_start..];
            result.crash_site = diagnose::crash_site(self.worker.step(), &result, log);
            let diagnosis = diagnose::after_failure(&self.worker, &result).await?;
            let advice = cloud::advice(&self.worker, &result);
            self.worker.findings.splice(..0, advice);
            self.worker.findings.extend(diagnosis.findings);
            if diagnosis.program_was_deleted {
                self.deleted_program_in = Some(self.worker.step().id.clone());
            }
        }
        result.visit_text_mut(&mut |value| self.redactor.json(value));
        Ok(result)
    }

    fn add_network_findings(&mut self, texts: Vec<String>) {
        self.worker.findings.extend(
            texts
                .into_iter()
                .map(|text| Finding::new(FindingKind::Network, text)),
        );
    }

    /// The step in which a program failed to start, and was deleted before it could be examined.
    pub(super) fn deleted_program_in(&self) -> Option<StepId> {
        self.deleted_program_in.clone()
    }

    /// Gives the worker back, and sums up the run.
    pub(super) async fn close(mut self, steps: Vec<StepResult>) -> Result<Attempt> {
        self.add_network_findings(self.worker.network.missed_connections(&self.worker.log));
        let network_fault = cloud::unanswered(&self.worker, &steps).or(self.planting.fault(&steps));
        let labels = self.worker.clouds.labels(self.worker.context.profile);
        self.worker.findings.splice(..0, labels);
        self.hooks.before_closing(&mut self.worker).await;
        if network_fault.is_none() {
            cloud::check_waits(&self.worker, &steps).await?;
        }
        // A worker that held credentials, or shared its namespaces with a service, serves no other cell.
        // Nor does one whose programs may have been killed, since warm providers would be among them.
        let reusable = self.hooks.allows_reuse()
            && self.worker.services.is_empty()
            && self.worker.network.fault().is_none();
        let services = std::mem::take(&mut self.worker.services);
        let failed_service = Box::pin(services.stop(&mut self.worker.log)).await;
        self.worker.lease.finish();
        let debug_log = self.worker.debug_log().await;

        let CellWorker {
            lease,
            network,
            clouds,
            log,
            prepared,
            findings,
            warm,
            ..
        } = self.worker;
        drop((network, clouds));
        // A worker that is being killed can report its steps' deaths before its own, so their
        // results count only if it still answers.
        let failed = steps.iter().any(|step| step.status != Status::Ok);
        lease
            .verify(if failed {
                CheckDepth::Thorough
            } else {
                CheckDepth::Quick
            })
            .await?;
        if reusable && let Some(lease) = Arc::into_inner(lease) {
            match warm {
                Some(warm) => self.runner.provisioner.park(lease, warm, prepared).await?,
                None => lease.release().await,
            }
        }

        let redact = |text: &str| self.redactor.text(text).into_owned();
        let log = self
            .runner
            .logs
            .write(&prepared.cell, &redact(&log), &redact(&debug_log?));
        let unavailable = network_fault
            .or(failed_service)
            .map(|reason| redact(&reason));
        let mut findings = findings
            .iter()
            .map(|finding| Finding::new(finding.kind, redact(finding)))
            .unique()
            .collect_vec();
        if let Some(text) = self.redactor.finding() {
            findings.push(Finding::new(FindingKind::SecretsRedacted, text));
        }
        Ok(Attempt {
            unavailable,
            steps,
            findings,
            digests: prepared.digests(),
            log,
        })
    }

    /// Removes the worker after a fault of the harness. It keeps the log, and returns `reason` redacted.
    pub(super) fn abandon(self, reason: anyhow::Error) -> anyhow::Error {
        self.runner.logs.write(
            &self.worker.prepared.cell,
            &self.redactor.text(&self.worker.log),
            "",
        );
        self.redacted(reason)
    }

    pub(super) fn redacted(&self, reason: anyhow::Error) -> anyhow::Error {
        if reason.is::<Interrupted>() {
            reason
        } else {
            anyhow!("{}", self.redactor.text(&format!("{reason:#}")))
        }
    }
}

/// `action` without `-json`, if it is an `apply`.
fn as_text(action: &Action) -> Action {
    match action {
        Action::Core(line) if Subcommand::of_line(line) == Subcommand::Apply => {
            let (folder, name, arguments) = line.parts();
            Action::Core(CommandLine::of(
                [folder, &[name.into(), "-json=false".into()], arguments].concat(),
            ))
        }
        _ => action.clone(),
    }
}

/// The start and the end of a long log. Only whole lines are kept, so that no secret is cut in two
/// and then missed.
fn both_ends(log: &str) -> String {
    if log.len() <= 2 * LOG_END {
        return log.to_owned();
    }
    let head = log[..log.floor_char_boundary(LOG_END)]
        .rsplit_once('\n')
        .map_or("", |(head, _)| head);
    let tail = log[log.ceil_char_boundary(log.len() - LOG_END)..]
        .split_once('\n')
        .map_or("", |(_, tail)| tail);
    format!("{head}\n[cut here; the file has it all]\n{tail}")
}
