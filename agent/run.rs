//! Runs programs for the host, and streams what they print.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use crate::abi::SIGKILL;
use crate::limits::Meter;
use crate::pipe::send;
use crate::protocol::{
    Exit, MACHINE_OUT_OF_MEMORY, Reply, Resource, Run, Stream, Tool, WORKING_FOLDER,
};
use crate::sys::{self, Reaped};
use crate::wire::Wire;
use crate::{children, filter, tool};

const TICK_MILLIS: i32 = 100;
const CHUNK: usize = 64 << 10;
/// Enough reads to empty a pipe of the largest size.
const FINAL_READS: usize = 20;

/// The runs of the current cell.
#[derive(Default)]
pub struct Runs {
    groups: HashMap<u32, i32>,
    terminals: HashMap<u32, Sender<Vec<u8>>>,
}

impl Runs {
    pub fn start(&mut self, id: u32, run: Run) {
        let command = run
            .argv
            .split_first()
            .ok_or(io::ErrorKind::InvalidInput.into())
            .map(|(program, rest)| {
                let mut command = Command::new(program);
                let folder = std::path::Path::new(WORKING_FOLDER).join(&run.folder);
                command.args(rest).current_dir(folder);
                as_step(command, &run)
            });
        self.launch(id, command, run);
    }

    pub fn tool(&mut self, id: u32, tool: &Tool) {
        let perform = || tool::perform(tool, &mut Printer(id, Stream::Stdout));
        if tool::is_safe_in_agent(tool)
            && let Some(result) = sys::with_step_files(perform)
        {
            let mut exit = Exit::default();
            if let Err(error) = result {
                write!(Printer(id, Stream::Stderr), "{error}").ok();
                exit.code = 1;
            }
            send(&Reply::Exited { id, exit });
        } else {
            let run = Run {
                stdin: tool.frame(),
                max_output: u64::MAX,
                ..Run::default()
            };
            self.launch(id, tool_command(), run);
        }
    }

    fn launch(&mut self, id: u32, command: io::Result<Command>, run: Run) {
        if let Err(error) = command.and_then(|command| self.spawn(id, command, run)) {
            send(&Reply::NotStarted {
                id,
                errno: error.raw_os_error().unwrap_or_default(),
            });
        }
    }

    pub fn input(&self, id: u32, data: Vec<u8>) {
        if let Some(terminal) = self.terminals.get(&id) {
            terminal.send(data).ok();
        }
    }

    pub fn signal(&self, id: u32, signal: i32) {
        if let Some(group) = self.groups.get(&id) {
            sys::signal(-group, signal);
        }
    }

    fn spawn(&mut self, id: u32, mut command: Command, run: Run) -> io::Result<()> {
        let file = |end: OwnedFd| File::from(end);
        let (mut input, outputs) = if let Some((rows, columns)) = run.terminal {
            let (ours, theirs) = sys::terminal(rows, columns)?;
            command
                .stdin(theirs.try_clone()?)
                .stdout(theirs.try_clone()?)
                .stderr(theirs);
            (ours.try_clone()?, [Some(ours), None])
        } else {
            let [stdin, stdout, stderr] = [step_pipe()?, step_pipe()?, step_pipe()?];
            command.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1);
            (
                file(stdin.1.into()),
                [Some(file(stdout.0.into())), Some(file(stderr.0.into()))],
            )
        };
        let meter = Meter::start();
        let (ended, ending) = io::pipe()?;
        let (report, reaped) = mpsc::channel();
        let child = children::spawn(command, move |child| drop((report.send(child), ending)))?;
        self.groups.insert(id, child.id() as i32);

        let (typed, to_type) = mpsc::channel::<Vec<u8>>();
        if run.terminal.is_some() || !run.stdin.is_empty() {
            typed.send(run.stdin).ok();
            thread::Builder::new()
                .spawn(move || to_type.iter().try_for_each(|data| input.write_all(&data)))?;
        }
        if run.terminal.is_some() {
            self.terminals.insert(id, typed);
        }
        let pump = Pump {
            id,
            outputs,
            buffer: vec![0; CHUNK],
            remaining_bytes: Some(run.max_output),
            overflowed: false,
        };
        thread::Builder::new().spawn(move || pump.follow(&ended, &reaped, meter))?;
        Ok(())
    }
}

/// A command that runs the agent with a step's rights, to perform the [`Tool`] on its input.
pub fn tool_command() -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("tool").current_dir("/");
    Ok(as_step(command, &Run::default()))
}

fn as_step(mut command: Command, run: &Run) -> Command {
    command.env_clear().envs(run.env.iter().cloned());
    let (terminal, keep_files) = (run.terminal.is_some(), run.keep_files);
    let prepare = move || {
        sys::become_step(terminal)?;
        if keep_files {
            sys::install_filter(&filter::IGNORE_DELETIONS)
        } else {
            Ok(())
        }
    };
    // SAFETY: both make only calls that are safe between fork and exec.
    unsafe { command.pre_exec(prepare) };
    command
}

/// Sends what is written to it as a run's output.
struct Printer(u32, Stream);

impl Write for Printer {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        send(&Reply::Output {
            id: self.0,
            stream: self.1,
            data: data.to_vec(),
        });
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A pipe that a step can open again by name, as `> /dev/stderr` does.
fn step_pipe() -> io::Result<(PipeReader, io::PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    let reader = File::from(OwnedFd::from(reader));
    reader.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666))?;
    Ok((OwnedFd::from(reader).into(), writer))
}

/// Carries one run's output to the host.
struct Pump {
    id: u32,
    outputs: [Option<File>; 2],
    buffer: Vec<u8>,
    /// How much more output may be sent. It is `None` once further output is discarded.
    remaining_bytes: Option<u64>,
    overflowed: bool,
}

impl Pump {
    fn follow(mut self, ended: &PipeReader, reaped: &Receiver<Reaped>, mut meter: Meter) {
        while !self.pump(ended.as_raw_fd(), TICK_MILLIS).1 {
            if meter.became_idle() {
                send(&Reply::Idle { id: self.id });
            }
        }
        // A process left in the background may hold the pipes, so their end is not waited for.
        for _ in 0..FINAL_READS {
            if !self.pump(-1, 0).0 {
                break;
            }
        }
        let Ok(Reaped {
            code,
            cpu_millis,
            peak_memory,
            ..
        }) = reaped.recv()
        else {
            return;
        };
        if meter.machine_ran_out_of_memory() {
            // The host treats this as a lost worker, so the cell gets no result.
            eprintln!("{MACHINE_OUT_OF_MEMORY}");
            std::process::exit(1);
        }
        let exceeded = if self.overflowed {
            Some(Resource::Output)
        } else {
            meter.exceeded()
        };
        send(&Reply::Exited {
            id: self.id,
            exit: Exit {
                code,
                cpu_millis,
                peak_memory,
                exceeded,
            },
        });
        // Keep reading, since closing the pipes would kill a background process when it next prints.
        self.remaining_bytes = None;
        while self.outputs.iter().any(Option::is_some) {
            self.pump(-1, -1);
        }
    }

    /// Reads what is ready. Says whether there was anything, and whether `other` is readable.
    fn pump(&mut self, other: i32, millis: i32) -> (bool, bool) {
        let [stdout, stderr] = self
            .outputs
            .each_ref()
            .map(|file| file.as_ref().map_or(-1, File::as_raw_fd));
        let ready = sys::readable([stdout, stderr, other], millis);
        for (index, stream) in [Stream::Stdout, Stream::Stderr].into_iter().enumerate() {
            let (Some(file), true) = (&mut self.outputs[index], ready[index]) else {
                continue;
            };
            match (
                file.read(&mut self.buffer).unwrap_or(0),
                self.remaining_bytes,
            ) {
                (0, _) => self.outputs[index] = None,
                (_, None) => {}
                (length, Some(remaining_bytes)) => {
                    send(&Reply::Output {
                        id: self.id,
                        stream,
                        data: self.buffer[..length].to_vec(),
                    });
                    self.remaining_bytes = remaining_bytes.checked_sub(length as u64);
                    if self.remaining_bytes.is_none() {
                        self.overflowed = true;
                        sys::signal(sys::EVERYONE, SIGKILL);
                    }
                }
            }
        }
        (ready[0] || ready[1], ready[2])
    }
}
