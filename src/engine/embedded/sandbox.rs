//! Namespaces and mounts, through hakoniwa. The agent finishes the sandbox from inside.

use std::fs;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures::{FutureExt, stream};
use hakoniwa::{Container, MountOptions, Namespace, Runctl};
use itertools::Itertools;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::oneshot;
use tokio_util::io::StreamReader;

use super::dockerfile::Run;
use super::root::{MOUNT_POINTS, Root};
use crate::engine::protocol::{MOUNTED, STAGE, WORK};
use crate::engine::{HOSTNAME, Pipe};
use crate::host::OrLog;
use crate::matrix::Limits;
use crate::store::Blob;

/// The size of /dev/shm, which is the same as in Docker.
const SHARED_MEMORY: u64 = 64 << 20;
/// apt would switch to the user `_apt`, but a sandbox has only one user.
const APT_SETTINGS: (&str, &str) = ("/dev/apt.conf", "APT::Sandbox::User \"root\";\n");
/// How much of a failed command's output is shown.
const LAST_LINES: usize = 12;

/// The set-up that cells and builds share, and the path of the agent inside. Starting the sandbox
/// creates any missing mount points in `root`.
fn container(root: &Path, agent: &Blob) -> (Container, String) {
    let mut container = Container::empty();
    // Root needs no user namespace for this part, and without one it can hand steps to another user.
    if !rustix::process::geteuid().is_root() {
        container.unshare(Namespace::User).uidmap(0).gidmap(0);
    }
    for namespace in [
        Namespace::Mount,
        Namespace::Pid,
        Namespace::Ipc,
        Namespace::Uts,
        Namespace::Cgroup,
    ] {
        container.unshare(namespace);
    }
    container
        .rootdir(root)
        .hostname(HOSTNAME)
        .runctl(Runctl::MountFallback);
    container.procfsmount("/proc").devfsmount("/dev");
    tmpfs(
        &mut container,
        "/dev/shm",
        format!("mode=1777,size={SHARED_MEMORY}"),
    );
    tmpfs(&mut container, MOUNTED, "mode=711".to_owned());
    let program = mount(&mut container, agent);
    (container, program)
}

fn tmpfs(container: &mut Container, folder: &str, options: String) {
    container.mount(
        "tmpfs",
        folder,
        "tmpfs",
        MountOptions::NOSUID | MountOptions::NODEV,
        Some(options),
    );
}

/// Mounts `blob` read-only, and returns its path inside the sandbox.
fn mount(container: &mut Container, blob: &Blob) -> String {
    let inside = format!("{MOUNTED}/{}", blob.digest);
    container.bindmount_ro(&blob.path.to_string_lossy(), &inside);
    inside
}

/// Starts the agent in a sandbox that holds `root` and `blobs` and nothing else of the machine.
pub async fn start(root: Arc<Root>, agent: &Blob, blobs: &[Blob], limits: Limits) -> Result<Pipe> {
    let mount_root = root.mount_root().context("cannot write to the store")?;
    let (mut container, program) = container(&mount_root.path, agent);
    container.unshare(Namespace::Network);
    for entry in fs::read_dir(root.files())? {
        let entry = entry?;
        let inside = format!("/{}", entry.file_name().to_string_lossy());
        if !entry.file_type()?.is_symlink() && !MOUNT_POINTS.contains(&&inside[1..]) {
            container.bindmount_ro(&entry.path().to_string_lossy(), &inside);
        }
    }
    for folder in [WORK, STAGE, "/tmp"] {
        tmpfs(
            &mut container,
            folder,
            format!("size={}", limits.disk.as_u64()),
        );
    }
    for blob in blobs {
        mount(&mut container, blob);
    }

    let ((input, to_agent), (from_agent, output)) = (io::pipe()?, io::pipe()?);
    let (report, ended) = oneshot::channel();
    // A sandbox is killed when the thread that started it ends, so each has a thread of its own.
    std::thread::Builder::new()
        .name("sandbox".to_owned())
        .stack_size(256 << 10)
        .spawn(move || {
            let _in_use = (root, mount_root);
            let mut command = container.command(&program);
            command.arg("sandbox").args([
                limits.memory.as_u64().to_string(),
                limits.processes.to_string(),
            ]);
            command.stdin(input).stdout(output);
            let result = io::pipe()
                .map_err(anyhow::Error::from)
                .and_then(|(messages, errors)| {
                    command.stderr(errors);
                    finish(&mut command, messages)
                });
            let reason = match result {
                Ok(()) => "its pipe closed".to_owned(),
                Err(error) => error.to_string(),
            };
            // Nobody receives this if the worker was removed on purpose.
            report.send(reason).ok();
        })?;
    // When the agent's output ends, the reader gets an error that says why the sandbox ended.
    let exit_reason = async { Err::<Bytes, _>(io::Error::other(ended.await.unwrap_or_default())) };
    let exit_reason = StreamReader::new(Box::pin(stream::once(exit_reason)));
    Ok(Pipe {
        from_agent: Box::pin(
            pipe::Receiver::from_owned_fd(OwnedFd::from(from_agent))?.chain(exit_reason),
        ),
        to_agent: Box::pin(pipe::Sender::from_owned_fd(OwnedFd::from(to_agent))?),
        // The agent exits when its pipe closes, and the kernel then removes the namespaces.
        remove: async {}.boxed(),
        container: None,
    })
}

/// Runs a Dockerfile's `RUN` in `files`, which it may change. This blocks.
pub fn run(files: &Path, agent: &Blob, run: &Run, offline: bool) -> Result<()> {
    let (mut container, program) = container(files, agent);
    container
        .runctl(Runctl::RootdirRW)
        .file(APT_SETTINGS.0, APT_SETTINGS.1);
    if offline {
        container.unshare(Namespace::Network);
    }
    let mut command = container.command(&program);
    command.args(["build", &run.folder]).args(&run.argv);
    command
        .env("HOME", "/root")
        .env("APT_CONFIG", APT_SETTINGS.0)
        .envs(run.env.iter().cloned());
    let (messages, output) = io::pipe()?;
    command
        .stdin(fs::File::open("/dev/null")?)
        .stdout(output.try_clone()?)
        .stderr(output);
    finish(&mut command, messages).with_context(|| format!("RUN {}", run.argv.join(" ")))
}

/// Runs `command` to its end. A failure includes the last lines of its `messages`.
fn finish(command: &mut hakoniwa::Command, mut messages: io::PipeReader) -> Result<()> {
    let mut child = command.spawn()?;
    let mut text = Vec::new();
    messages
        .read_to_end(&mut text)
        .or_log("cannot read a sandbox's messages");
    let status = child.wait()?;
    if !status.success() {
        let reason = status
            .exit_code
            .map_or(status.reason, |code| format!("exit {code}"));
        let text = String::from_utf8_lossy(&text);
        bail!(
            "{}",
            [reason.as_str()]
                .into_iter()
                .chain(text.trim().lines().tail(LAST_LINES))
                .join("\n")
        );
    }
    Ok(())
}
