//! The host machine: its programs, such as `micromamba` and `git`, and process-wide settings.

use std::process::Stdio;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use rustix::process::{Resource, getrlimit, setrlimit};
use rustls::crypto::CryptoProvider;
use tokio::process::Command;

/// The highest limit on open files that every version of macOS accepts.
const WANTED_OPEN_FILES: u64 = 10_240;
/// How many lines of a failed program's output are shown.
const SHOWN_LINES: usize = 8;

/// Whether `program` is on PATH.
pub fn has(program: &str) -> bool {
    which::which(program).is_ok()
}

/// Runs `command` and returns its standard output. A failure includes the end of its messages.
pub async fn run(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.as_std().get_program().display().to_string();
    let output = command
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
        .with_context(|| format!("cannot run {program}"))?;
    // The arguments are not logged, because a URL among them may hold a password.
    tracing::debug!(program, status = %output.status, "a host program ended");
    if !output.status.success() {
        let messages = String::from_utf8_lossy(if output.stderr.is_empty() {
            &output.stdout
        } else {
            &output.stderr
        });
        bail!(
            "{program} failed ({}): {}",
            output.status,
            messages.trim().lines().tail(SHOWN_LINES).join("\n")
        );
    }
    Ok(output.stdout)
}

/// Raises this process's soft limit on open files, and never lowers it. Each stored binary that is
/// in use holds a descriptor, and macOS starts a process with a limit of 256.
pub fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(WANTED_OPEN_FILES);
    if limit.current.is_some_and(|current| current < wanted) {
        limit.current = Some(wanted);
        setrlimit(Resource::Nofile, limit).or_log("cannot raise the limit on open files");
    }
}

/// The cryptography for tfrepro's own TLS clients and servers.
#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds anywhere in seconds"
)]
pub fn tls_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Call this before building a third-party client that takes rustls's process-wide provider.
/// A provider that the calling program has already installed is kept.
pub fn ensure_default_tls_provider() {
    if CryptoProvider::get_default().is_none() {
        // This fails only if another thread has just installed one.
        drop(tls_provider().install_default());
    }
}

/// For an error that does not stop the work, but that `-v` should show.
pub trait OrLog<T> {
    /// Like [`Result::ok`], but logs the error with the description `what`.
    fn or_log(self, what: &str) -> Option<T>;
}

impl<T, E: std::fmt::Display> OrLog<T> for Result<T, E> {
    fn or_log(self, what: &str) -> Option<T> {
        self.inspect_err(|error| tracing::debug!("{what}: {error:#}"))
            .ok()
    }
}
