//! Module calls whose `source` or `version` is computed, which Terraform 1.15 and OpenTofu 1.8 allow.
//!
//! The host cannot know what such a call names, so it fetches nothing and leaves the call to the
//! core. That is right for a local path, for a mocked host, and for an older core that rejects the
//! call. Otherwise the core fails to download the module, only because a cell has no network.

use anyhow::{Result, bail};

use super::calls::computed_calls;
use crate::scenario::{Files, HostPattern};

/// The summaries of the errors that both cores give when they cannot reach a module's host.
const DOWNLOAD_ERRORS: [&str; 2] = [
    "Failed to download module",
    "Error accessing remote module registry",
];

/// Fails if a step's error, given by `summary` and `detail`, is the failed download of a computed
/// call in `files`. That is a limit of the harness, and must not become the cell's outcome.
pub fn check_computed_sources(
    summary: &str,
    detail: &str,
    files: &Files,
    mocked: &[HostPattern],
) -> Result<()> {
    let mut words = detail.split(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c));
    if !DOWNLOAD_ERRORS.contains(&summary)
        || words.any(|word| mocked.iter().any(|mock| mock.covers(word)))
    {
        return Ok(());
    }
    for (path, file) in &files.0 {
        for name in computed_calls(path, file.text().unwrap_or_default()) {
            if detail.contains(&format!("\"{name}\"")) {
                bail!(
                    "{path}: the module \"{name}\" is remote, and its `source` or `version` uses a \
                     variable or a local value, so tfrepro cannot fetch it; write both as literal \
                     strings, or mock its host under `hosts`"
                );
            }
        }
    }
    Ok(())
}
