//! Runs one program to its end, or to its time limit.

use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::time::timeout;

use super::{CellWorker, cloud, diagnose};
use crate::engine::protocol::{Exit, Resource, Run, Stream};
use crate::engine::{Process, ProcessEvent};
use crate::outcome::{Limit, Usage};
use crate::runner::Interrupted;

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);
/// How long an interrupted step has to write its state.
const GRACE: Duration = Duration::from_secs(8);
/// How long Go programs have to print their stacks.
const DUMP: Duration = Duration::from_secs(1);
const EXTENSION: Duration = Duration::from_millis(250);
const KILL: Duration = Duration::from_secs(30);
/// A whole cell may print this many times what one step may.
const STEPS_OF_OUTPUT: u64 = 16;
const SIGINT: i32 = 2;
const SIGQUIT: i32 = 3;
const SIGKILL: i32 = 9;

/// The kernel's reasons for not starting a program that lie in the program or its image: ENOENT,
/// ENOEXEC, EACCES, ENOTDIR, EISDIR, ELOOP and ELIBBAD. Others lie in the machine.
const UNSTARTABLE: [i32; 7] = [2, 8, 13, 20, 21, 40, 80];
const E2BIG: i32 = 7;

/// Whose command it is. A scenario's `timeout` is meant for its step, so a command of the harness
/// is held to it only once that command has been seen to wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Step,
    Harness,
}

/// How a program ended, and what it printed.
pub struct Executed {
    pub stdout: String,
    pub stderr: String,
    /// An error is the kernel's reason for not starting it.
    pub exit: std::io::Result<i32>,
    pub limit: Option<Limit>,
    pub usage: Usage,
}

impl Executed {
    /// What it printed, if it succeeded.
    pub fn success(&self) -> Option<&[u8]> {
        matches!((&self.exit, self.limit), (Ok(0), None)).then_some(self.stdout.as_bytes())
    }
}

#[derive(Default)]
struct Printed {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    waited: bool,
}

impl Printed {
    /// Takes stdout and stderr out, as text.
    fn take_texts(&mut self) -> [String; 2] {
        [&mut self.stdout, &mut self.stderr]
            .map(|bytes| String::from_utf8_lossy(&std::mem::take(bytes)).into_owned())
    }
}

/// Runs `run` within the current step's time limit, and adds it to the worker's log. If it makes a
/// request that nothing can answer, it is killed, and the error is that `NetworkFault`.
pub async fn execute(worker: &mut CellWorker<'_>, run: Run, purpose: Purpose) -> Result<Executed> {
    let remaining_time = take_processor(worker).await?;
    let asked = worker
        .step()
        .step
        .timeout
        .or(worker.prepared.cell.scenario().timeout);
    let allowed = asked
        .map_or(DEFAULT_TIMEOUT, |asked| asked.0)
        .min(remaining_time);
    let allowed_while_busy = match purpose {
        Purpose::Step => allowed,
        Purpose::Harness => DEFAULT_TIMEOUT.min(remaining_time),
    };
    let output_of_cell = worker
        .context
        .project
        .settings
        .limits
        .output
        .as_u64()
        .saturating_mul(STEPS_OF_OUTPUT);
    let max_output = run
        .max_output
        .min(output_of_cell.saturating_sub(worker.log.len() as u64));
    let command = run.argv.join(" ");
    let had_services = !worker.services.is_concluded();
    let (started, mut printed) = (Instant::now(), Printed::default());
    let mut process = worker.lease.spawn(Run { max_output, ..run }).await?;

    let until_timeout = async {
        let mut ended = timeout(allowed, follow(worker, &mut process, &mut printed)).await;
        while ended.is_err() && !printed.waited && started.elapsed() < allowed_while_busy {
            ended = timeout(EXTENSION, follow(worker, &mut process, &mut printed)).await;
        }
        ended.ok()
    };
    let in_time = async {
        tokio::select! {
            biased;
            fault = cloud::stopping_fault(worker) => Err(fault),
            ended = until_timeout => Ok(ended),
            () = worker.services.failure() => Ok(None),
        }
    };
    let mut cpu_millis_at_timeout = 0;
    let (ended, timed_out) = match worker.settings.interrupt.run_until_cancelled(in_time).await {
        Some(Ok(Some(ended))) => (ended?, false),
        Some(Err(fault)) => {
            worker.services.conclude().await;
            worker.lease.signal_all(SIGKILL).await?;
            let ended = timeout(KILL, follow(worker, &mut process, &mut printed)).await;
            ended.context("the worker does not answer")??.ok();
            let [stdout, stderr] = printed.take_texts();
            writeln!(
                worker.log,
                "$ {command}\n{stdout}{stderr}[stopped: {fault}]\n"
            )?;
            return Err(fault.into());
        }
        Some(Ok(None)) => {
            worker.services.conclude().await;
            let hang = diagnose::running_processes(worker).await?;
            worker.findings.extend(hang);
            cpu_millis_at_timeout = diagnose::cpu_millis_of_running(worker).await?;
            (stop(worker, &mut process, &mut printed).await?, true)
        }
        None => {
            stop(worker, &mut process, &mut printed).await?.ok();
            return Err(Interrupted.into());
        }
    };
    if let Err(reason) = &ended {
        match reason.raw_os_error() {
            Some(E2BIG) => bail!(
                "step {}: Linux allows 128 KiB for a script, argument or variable",
                worker.step().id
            ),
            Some(number) if !UNSTARTABLE.contains(&number) => {
                bail!("cannot start a process: {reason}")
            }
            _ => {}
        }
    }

    let [stdout, stderr] = printed.take_texts();
    let exit = ended.as_ref().ok();
    let exceeded = exit.and_then(|exit| exit.exceeded).map(limit_of);
    let usage = Usage {
        millis: started.elapsed().as_millis().try_into()?,
        cpu_millis: exit
            .map_or(0, |exit| exit.cpu_millis)
            .max(cpu_millis_at_timeout),
        peak_memory: exit.map_or(0, |exit| exit.peak_memory),
        waited: printed.waited,
        harness_millis: 0,
    };
    let ending = ended
        .as_ref()
        .map_or_else(ToString::to_string, |exit| format!("exit {}", exit.code));
    writeln!(
        worker.log,
        "$ {command}\n{stdout}{stderr}[{ending}, {} ms]\n",
        usage.millis
    )?;
    if had_services && exceeded == Some(Limit::Output) {
        worker.services.excuse();
    }
    if exceeded.is_some() {
        worker.services.conclude().await;
        // Whatever used the resource up would starve the next step and the harness's own programs.
        worker.lease.signal_all(SIGKILL).await?;
    }
    let limit = exceeded.or(timed_out.then_some(Limit::Time));
    Ok(Executed {
        stdout,
        stderr,
        exit: ended.map(|exit| exit.code),
        limit,
        usage,
    })
}

/// Waits for a processor, and returns how much of the cell's time limit remains. The wait for other
/// cells does not count against it.
async fn take_processor(worker: &mut CellWorker<'_>) -> Result<Duration> {
    let queued = Instant::now();
    worker.lease.take_processor().await?;
    let began = worker
        .began
        .map_or_else(Instant::now, |began| began + queued.elapsed());
    worker.began = Some(began);
    Ok(worker
        .context
        .project
        .settings
        .limits
        .time
        .0
        .saturating_sub(began.elapsed()))
}

fn limit_of(resource: Resource) -> Limit {
    match resource {
        Resource::Memory => Limit::Memory,
        Resource::Processes => Limit::Processes,
        Resource::Disk => Limit::Disk,
        Resource::Output => Limit::Output,
    }
}

/// Collects what `process` prints until it ends. If this is cancelled, what came so far stays in `printed`.
async fn follow(
    worker: &CellWorker<'_>,
    process: &mut Process,
    printed: &mut Printed,
) -> Result<std::io::Result<Exit>> {
    loop {
        match process.next().await? {
            ProcessEvent::Output(Stream::Stdout, data) => {
                worker.observe_stdout(&data);
                printed.stdout.extend(data);
            }
            ProcessEvent::Output(Stream::Stderr, data) => printed.stderr.extend(data),
            ProcessEvent::Idle => {
                printed.waited = true;
                worker.lease.yield_processor();
                if let Some(waiting) = &worker.settings.overrides.waiting {
                    waiting.cancel();
                }
            }
            ProcessEvent::Ended(ended) => return Ok(ended),
        }
    }
}

/// Interrupts as Ctrl-C does, then asks for stack dumps, then kills. Providers ignore the interrupt
/// and outlive their core, so the kill goes to every process.
async fn stop(
    worker: &CellWorker<'_>,
    process: &mut Process,
    printed: &mut Printed,
) -> Result<std::io::Result<Exit>> {
    process.signal(SIGINT).await;
    let mut ended = timeout(GRACE, follow(worker, process, printed)).await;
    if ended.is_err() {
        worker.lease.signal_all(SIGQUIT).await?;
        ended = timeout(DUMP, follow(worker, process, printed)).await;
    }
    worker.lease.signal_all(SIGKILL).await?;
    if ended.is_err() {
        ended = timeout(KILL, follow(worker, process, printed)).await;
    }
    ended.context("the worker does not answer")?
}
