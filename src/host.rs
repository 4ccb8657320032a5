//! Programs of the host, such as `micromamba` and `git`.

use std::process::Stdio;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use tokio::process::Command;

/// Whether `program` is on PATH.
pub fn has(program: &str) -> bool {
    which::which(program).is_ok()
}

/// Runs `command` and returns what it printed. A failure carries the end of its messages.
pub async fn run(command: &mut Command) -> Result<Vec<u8>> {
    let program = command
        .as_std()
        .get_program()
        .to_string_lossy()
        .into_owned();
    let output = command
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await;
    let output = output.with_context(|| format!("cannot run {program}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(if output.stderr.is_empty() {
            &output.stdout
        } else {
            &output.stderr
        });
        bail!(
            "{program} failed ({}): {}",
            output.status,
            said.trim().lines().tail(8).join("\n")
        );
    }
    Ok(output.stdout)
}
