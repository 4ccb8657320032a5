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
use crate::matrix::Limits;
use crate::store::Blob;

pub const REMEDY: &str = "the embedded engine cannot make a sandbox here. It needs user namespaces: see the \
    sysctls user.max_user_namespaces, kernel.unprivileged_userns_clone and \
    kernel.apparmor_restrict_unprivileged_userns, and in a container, its seccomp profile. \
    Or use --engine docker";
/// As much as Docker gives.
const SHARED_MEMORY: u64 = 64 << 20;
/// apt would change to a user of its own, and a sandbox has only one.
const APT_SETTINGS: (&str, &str) = ("/dev/apt.conf", "APT::Sandbox::User \"root\";\n");
/// How much of a failed command's output is shown.
const LAST_LINES: usize = 12;

/// What cells and builds have in common. `root` gains a folder for each mount that lacks one.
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

/// Shows `blob` in the sandbox, and says where.
fn mount(container: &mut Container, blob: &Blob) -> String {
    let inside = format!("{MOUNTED}/{}", blob.digest);
    container.bindmount_ro(&blob.path.to_string_lossy(), &inside);
    inside
}

/// Starts the agent in a sandbox that holds `root` and `blobs` and nothing else of the machine.
pub async fn start(root: Arc<Root>, agent: &Blob, blobs: &[Blob], limits: Limits) -> Result<Pipe> {
    let frame = root.frame().context("cannot write to the store")?;
    let (mut container, program) = container(&frame.path, agent);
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
    blobs
        .iter()
        .for_each(|blob| drop(mount(&mut container, blob)));

    let ((input, to_agent), (from_agent, output)) = (io::pipe()?, io::pipe()?);
    let (report, ended) = oneshot::channel();
    // A sandbox is killed when the thread that started it ends, so each has a thread of its own.
    std::thread::Builder::new()
        .name("sandbox".to_owned())
        .stack_size(256 << 10)
        .spawn(move || {
            let _in_use = (root, frame);
            let mut command = container.command(&program);
            command.arg("sandbox").args([
                limits.memory.as_u64().to_string(),
                limits.processes.to_string(),
            ]);
            command.stdin(input).stdout(output);
            let result = io::pipe()
                .map_err(anyhow::Error::from)
                .and_then(|(said, errors)| {
                    command.stderr(errors);
                    finish(&mut command, said)
                });
            report
                .send(
                    result
                        .err()
                        .map_or_else(|| "its pipe closed".to_owned(), |error| error.to_string()),
                )
                .ok();
        })?;
    let why = async { Err::<Bytes, _>(io::Error::other(ended.await.unwrap_or_default())) };
    let why = StreamReader::new(Box::pin(stream::once(why)));
    Ok(Pipe {
        from_agent: Box::pin(pipe::Receiver::from_owned_fd(OwnedFd::from(from_agent))?.chain(why)),
        to_agent: Box::pin(pipe::Sender::from_owned_fd(OwnedFd::from(to_agent))?),
        // The agent ends with its pipe and the kernel does the rest, which nobody has to wait for.
        remove: async {}.boxed(),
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
    let (said, output) = io::pipe()?;
    command
        .stdin(fs::File::open("/dev/null")?)
        .stdout(output.try_clone()?)
        .stderr(output);
    finish(&mut command, said).with_context(|| format!("RUN {}", run.argv.join(" ")))
}

/// Runs `command` to its end. A failure carries the last of what it `said`.
fn finish(command: &mut hakoniwa::Command, mut said: io::PipeReader) -> Result<()> {
    let mut child = command.spawn()?;
    let mut text = Vec::new();
    said.read_to_end(&mut text).ok();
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
