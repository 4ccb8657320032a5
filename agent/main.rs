//! The agent: PID 1 of a worker. It takes frames on standard input and answers on standard output,
//! and it ends, taking the worker with it, when its input does.
//!
//! It uses the standard library only, so that one `rustc` call makes it static. Nothing in it
//! understands Terraform, DNS or HTTP: that all lives in the host process.

mod blobs;
mod budget;
mod children;
mod filter;
mod interfaces;
mod limits;
mod memory;
mod pod;
mod proc;
mod protocol;
mod relay;
mod remove;
mod reset;
mod run;
mod sandbox;
mod sys;
mod tool;
mod wire;

use std::io::{self, Read, Write};
use std::process::ExitCode;

use budget::Budget;
use filter::Backing;
use protocol::{Reply, Request, STAGE};
use wire::{MAX_FRAME, Wire};

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["tool"] => tool::main(),
        ["remove", socket, container] => remove::main(socket, container),
        ["unplug"] => interfaces::unplug(),
        // A reset kills every process that it can see, and a sandbox covers system folders.
        _ if std::process::id() != 1 => Err(std::io::Error::other(
            "the agent has to be a container's first process",
        )),
        ["build", folder, program, ..] => sandbox::build(folder, program, &arguments[3..]),
        mode => settle(mode)
            .inspect_err(|error| send(&failure(error)))
            .and_then(|()| serve()),
    };
    result
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Makes the worker safe for steps. Where no cgroup names a limit that was passed, the agent does.
fn settle(mode: &[&str]) -> io::Result<()> {
    let budget = match mode {
        [] => None,
        [_, memory, processes] => Some(Budget::parse(memory, processes)?),
        _ => return Err(io::ErrorKind::InvalidInput.into()),
    };
    if let (["sandbox", ..], Some(budget)) = (mode, budget) {
        sandbox::enter(budget)?;
    } else {
        if let ["pod", ..] = mode {
            pod::await_host()?;
        }
        std::env::set_current_dir(STAGE)?;
        reset::close_other_mounts()?;
        filter::restrict(Backing::Runtime)?;
    }
    sys::harden()?;
    sys::stay_small();
    interfaces::ensure_cut_off()?;
    children::start_reaper();
    budget.into_iter().for_each(Budget::watch);
    reset::prepare()
}

fn serve() -> io::Result<()> {
    let resolver = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let nameservers = resolver
        .lines()
        .filter_map(|line| line.strip_prefix("nameserver"));
    send(&Reply::Ready {
        nameservers: nameservers
            .map(|address| address.trim().to_owned())
            .collect(),
    });

    let (mut relay, mut runs) = (relay::Relay::default(), run::Runs::default());
    while let Some(request) = receive()? {
        match request {
            Request::Need { digests } => send(&Reply::Missing {
                digests: blobs::missing(digests),
            }),
            Request::Blob { digest, data, last } => {
                blobs::receive(&digest, &data, last)?;
                if last {
                    send(&Reply::Done);
                }
            }
            Request::Stage { entries } => answer(blobs::stage(&entries)),
            Request::Run { id, run } => runs.start(id, run),
            Request::Tool { id, tool } => runs.tool(id, &tool),
            Request::Input { id, data } => runs.input(id, data),
            Request::Signal { id, signal } => runs.signal(id, signal),
            Request::SignalAll { signal } => sys::signal(sys::EVERYONE, signal),
            Request::Reset if limits::has_peaked_at_limit() => {
                answer(Err(io::Error::other(
                    "this worker has reached its memory limit before",
                )));
            }
            Request::Reset => {
                children::kill_all();
                runs = run::Runs::default();
                relay.stop();
                answer(reset::wipe().map(|()| budget::start_cell()));
            }
            Request::Resolve => relay.resolve()?,
            Request::Answer { client, packet } => relay.answer(client, &packet),
            Request::Listen { address } => relay.listen(address),
            Request::Send { connection, data } => relay.send(connection, data),
            Request::More { connection } => relay.more(connection),
            Request::Close { connection, reset } => relay.close(connection, reset),
        }
    }
    Ok(())
}

/// The next frame on standard input, or `None` at its end.
fn receive<T: Wire>() -> io::Result<Option<T>> {
    let mut input = io::stdin().lock();
    let mut length = [0; 4];
    if input.read_exact(&mut length).is_err() {
        return Ok(None);
    }
    let mut body = vec![0; (u32::from_be_bytes(length) as usize).min(MAX_FRAME)];
    input.read_exact(&mut body)?;
    T::decode(&body)
        .map(Some)
        .ok_or_else(|| io::Error::other("a malformed frame"))
}

/// Sends one frame. With nobody listening there is nothing left to do.
fn send(frame: &impl Wire) {
    let mut output = io::stdout().lock();
    if output
        .write_all(&frame.frame())
        .and_then(|()| output.flush())
        .is_err()
    {
        std::process::exit(1);
    }
}

fn failure(error: &io::Error) -> Reply {
    Reply::Failed {
        reason: error.to_string(),
    }
}

fn answer(result: io::Result<()>) {
    send(&result.map_or_else(|error| failure(&error), |()| Reply::Done));
}
