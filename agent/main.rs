//! The agent, which is PID 1 of a worker. It reads requests from standard input and replies on
//! standard output. When its input closes it exits, and that ends the worker.
//!
//! It uses only the standard library, so that one `rustc` call builds it as a static executable.
//! It knows nothing of Terraform, DNS or HTTP; the host process handles those.

mod abi;
mod blobs;
mod budget;
mod children;
mod filter;
mod interfaces;
mod limits;
mod memory;
mod pipe;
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

use std::io;
use std::process::ExitCode;

use budget::Budget;
use filter::Isolation;
use pipe::{receive, send};
use protocol::{Reply, Request, STAGE};

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["tool"] => tool::main(),
        ["remove", socket, container] => remove::main(socket, container),
        ["unplug"] => interfaces::unplug(),
        // The other modes kill every visible process and mount over system folders.
        _ if std::process::id() != 1 => Err(io::Error::other(
            "the agent has to be a container's first process",
        )),
        ["build", folder, program, ..] => sandbox::build(folder, program, &arguments[3..]),
        mode => init_worker(mode)
            .inspect_err(|error| send(&failure(error)))
            .and_then(serve),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

/// Makes the worker safe for steps. If a container's seccomp filter could not be installed, this
/// returns the reason, which the host reports.
fn init_worker(mode: &[&str]) -> io::Result<Option<String>> {
    // Under Docker a cgroup enforces the limits. In the other modes the agent does.
    let budget = match mode {
        [] => None,
        [_, memory, processes] => Some(Budget::parse(memory, processes)?),
        _ => return Err(io::ErrorKind::InvalidInput.into()),
    };
    let mut filter_error = None;
    if let (["sandbox", ..], Some(budget)) = (mode, budget) {
        sandbox::enter(budget)?;
    } else {
        if let ["pod", ..] = mode {
            pod::await_host()?;
        }
        std::env::set_current_dir(STAGE)?;
        reset::close_other_mounts()?;
        // Emulators refuse every filter, and the container runtime's own still applies.
        if let Err(error) = sys::install_filter(&filter::for_steps(Isolation::Container)) {
            filter_error = Some(error.to_string());
        }
    }
    sys::harden()?;
    sys::stay_small();
    interfaces::ensure_cut_off()?;
    children::start_reaper();
    if let Some(budget) = budget {
        budget.watch();
    }
    reset::prepare()?;
    Ok(filter_error)
}

/// Greets the host, and then handles its requests until the pipe closes.
fn serve(filter_error: Option<String>) -> io::Result<()> {
    let resolver = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let nameservers = resolver
        .lines()
        .filter_map(|line| line.strip_prefix("nameserver"));
    send(&Reply::Ready {
        nameservers: nameservers
            .map(|address| address.trim().to_owned())
            .collect(),
        filter_error,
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
            Request::Connect { address } => relay.connect(address),
            Request::ConnectPath { path, alias } => relay.connect_path(&path, alias),
            Request::Send { connection, data } => relay.send(connection, data),
            Request::More { connection } => relay.more(connection),
            Request::Close { connection, reset } => relay.close(connection, reset),
        }
    }
    Ok(())
}

fn failure(error: &io::Error) -> Reply {
    Reply::Failed {
        reason: error.to_string(),
    }
}

fn answer(result: io::Result<()>) {
    match result {
        Ok(()) => send(&Reply::Done),
        Err(error) => send(&failure(&error)),
    }
}
