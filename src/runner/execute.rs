//! Runs one program to its end, or to its time limit.

use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::time::timeout;

use super::{CellRun, Interrupted};
use crate::engine::protocol::{Exit, Resource, Run, Stream};
use crate::engine::{Process, ProcessEvent};
use crate::outcome::{Limit, Usage};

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

/// Whose command it is. A `timeout` is chosen for a step, so the harness's own commands around it
/// are held to that only once they wait for something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Step,
    Harness,
}

/// How a program ended, and what it printed.
pub(super) struct Executed {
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

impl CellRun<'_> {
    /// Runs `run` within the current step's time limit.
    pub(super) async fn execute(&mut self, run: Run, purpose: Purpose) -> Result<Executed> {
        let queued = Instant::now();
        self.lease.take_processor().await?;
        // The wait for other cells is not this one's time.
        let began = self
            .began
            .map_or_else(Instant::now, |began| began + queued.elapsed());
        let left = self
            .session
            .project
            .settings
            .limits
            .time
            .0
            .saturating_sub(self.began.insert(began).elapsed());
        let asked = self
            .step()
            .step
            .timeout
            .or(self.prepared.cell.scenario().timeout);
        let allowed = asked.map_or(DEFAULT_TIMEOUT, |asked| asked.0).min(left);
        let while_busy = if purpose == Purpose::Harness {
            DEFAULT_TIMEOUT.min(left)
        } else {
            allowed
        };
        let command = run.argv.join(" ");
        let (started, mut printed) = (Instant::now(), Printed::default());
        let of_cell = self
            .session
            .project
            .settings
            .limits
            .output
            .as_u64()
            .saturating_mul(STEPS_OF_OUTPUT);
        let max_output = run
            .max_output
            .min(of_cell.saturating_sub(self.log.len() as u64));
        let had_services = !self.reach.services.is_concluded();
        let mut process = self.lease.spawn(Run { max_output, ..run }).await?;

        let until_timeout = async {
            let mut ended = timeout(allowed, self.follow(&mut process, &mut printed)).await;
            while ended.is_err() && !printed.waited && started.elapsed() < while_busy {
                ended = timeout(EXTENSION, self.follow(&mut process, &mut printed)).await;
            }
            ended.ok()
        };
        let in_time = async {
            tokio::select! { ended = until_timeout => ended, () = self.reach.services.failure() => None }
        };
        let (ended, timed_out) = match self
            .session
            .interrupt_of(&self.overrides)
            .run_until_cancelled(in_time)
            .await
        {
            Some(Some(ended)) => (ended?, false),
            Some(None) => {
                self.reach.services.conclude().await;
                self.note_hang().await?;
                (self.stop(&mut process, &mut printed).await?, true)
            }
            None => {
                self.stop(&mut process, &mut printed).await?.ok();
                return Err(Interrupted.into());
            }
        };
        match ended
            .as_ref()
            .err()
            .and_then(|reason| Some((reason.raw_os_error()?, reason)))
        {
            Some((E2BIG, _)) => {
                bail!(
                    "step {}: Linux allows 128 KiB for a script, argument or variable",
                    self.step().id
                )
            }
            Some((number, reason)) if !UNSTARTABLE.contains(&number) => {
                bail!("cannot start a process: {reason}")
            }
            _ => {}
        }
        let [stdout, stderr] = [printed.stdout, printed.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let exit = ended.as_ref().ok();
        let exceeded = exit
            .and_then(|exit| exit.exceeded)
            .map(|resource| match resource {
                Resource::Memory => Limit::Memory,
                Resource::Processes => Limit::Processes,
                Resource::Disk => Limit::Disk,
                Resource::Output => Limit::Output,
            });
        let usage = Usage {
            millis: started.elapsed().as_millis().try_into()?,
            cpu_millis: exit.map_or(0, |exit| exit.cpu_millis),
            peak_memory: exit.map_or(0, |exit| exit.peak_memory),
            waited: printed.waited,
            harness_millis: 0,
        };
        let ending = ended
            .as_ref()
            .map_or_else(ToString::to_string, |exit| format!("exit {}", exit.code));
        writeln!(
            self.log,
            "$ {command}\n{stdout}{stderr}[{ending}, {} ms]\n",
            usage.millis
        )?;
        if had_services && exceeded == Some(Limit::Output) {
            self.reach.services.excuse();
        }
        if exceeded.is_some() {
            self.reach.services.conclude().await;
            // Whatever used it up would starve the next step and the harness's own programs.
            self.lease.signal_all(SIGKILL).await?;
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

    /// Cancel-safe: what was printed so far stays in `printed`.
    async fn follow(
        &self,
        process: &mut Process,
        printed: &mut Printed,
    ) -> Result<std::io::Result<Exit>> {
        loop {
            match process.next().await? {
                ProcessEvent::Output(Stream::Stdout, data) => {
                    self.observe_stdout(&data);
                    printed.stdout.extend(data);
                }
                ProcessEvent::Output(Stream::Stderr, data) => printed.stderr.extend(data),
                ProcessEvent::Idle => {
                    printed.waited = true;
                    self.lease.yield_processor();
                    self.overrides
                        .waiting
                        .iter()
                        .for_each(|waiting| waiting.cancel());
                }
                ProcessEvent::Ended(ended) => return Ok(ended),
            }
        }
    }

    /// Interrupts as Ctrl-C does, then asks for stack dumps, then kills. Providers ignore the
    /// interrupt and outlive their core, so the kill goes to every process.
    async fn stop(
        &self,
        process: &mut Process,
        printed: &mut Printed,
    ) -> Result<std::io::Result<Exit>> {
        process.signal(SIGINT).await;
        let mut ended = timeout(GRACE, self.follow(process, printed)).await;
        if ended.is_err() {
            self.lease.signal_all(SIGQUIT).await?;
            ended = timeout(DUMP, self.follow(process, printed)).await;
        }
        self.lease.signal_all(SIGKILL).await?;
        if ended.is_err() {
            ended = timeout(KILL, self.follow(process, printed)).await;
        }
        ended.context("the worker does not answer")?
    }
}
