//! Scenarios as tests.
//!
//! ```no_run
//! #[test]
//! fn upgrade_keeps_the_certificate() -> anyhow::Result<()> {
//!     tfrepro::check("scenarios/upgrade.yaml")
//! }
//! ```

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

use crate::event::Events;
use crate::report::{Format, Report};
use crate::runner::{Options, Session, block_on};
use crate::scenario::ScenarioFile;
use crate::suite::{self, RunResult, SnapshotMode, SnapshotState, Snapshots};
use crate::text::escape_control;

/// Runs the scenarios at `path`, a file or a folder, and fails with their report unless each is
/// checked and as expected.
///
/// A scenario that nothing checks fails, and so does one with no snapshot once others have one for
/// the profile. `INSTA_UPDATE=always` writes snapshots, and `TFREPRO_PROFILE`, `TFREPRO_ENGINE` and
/// `TFREPRO_CACHE` work as they do for the command.
pub fn check(path: impl AsRef<Path>) -> Result<()> {
    check_with(path, Options::from_env()?)
}

/// [`check`], with options such as `set` or grants.
pub fn check_with(path: impl AsRef<Path>, options: Options) -> Result<()> {
    let update = std::env::var("INSTA_UPDATE").unwrap_or_default();
    let mode = match &*update {
        "always" | "force" | "1" => SnapshotMode::Update,
        "new" => SnapshotMode::Propose,
        _ if update == "no" || is_ci() => SnapshotMode::Compare,
        _ => SnapshotMode::Propose,
    };
    let session = Session::new(options, Events::default())?;
    let mut result = run_in(&session, path.as_ref(), mode)?;
    let snapshots = Snapshots::new(&session.project, mode);
    for scenario in result
        .scenarios
        .iter_mut()
        .filter(|scenario| scenario.snapshot == SnapshotState::Absent)
    {
        let problem = if !scenario.narrowed && snapshots.any_for(&scenario.path, session.profile) {
            "it has no snapshot; write one with `tfrepro run --update` or INSTA_UPDATE=always"
        } else if !scenario.expects {
            "nothing checks it; add `expect` rules, or a snapshot with `tfrepro run --update`"
        } else {
            continue;
        };
        scenario.problems.push(problem.to_owned());
    }
    if result.differs() || result.is_incomplete() {
        let mut text = Vec::new();
        for leftover in &result.leftovers {
            writeln!(text, "{}\n", escape_control(leftover))?;
        }
        Report::Run(result).write(Format::Text, false, &mut text)?;
        bail!("{}", String::from_utf8(text)?);
    }
    Ok(())
}

/// Reads the variable `CI` as insta does.
fn is_ci() -> bool {
    std::env::var("CI").is_ok_and(|value| !matches!(value.as_str(), "" | "0" | "false"))
}

/// Runs the scenarios at `path` and returns what they showed, for tests with checks of their own.
pub fn run(path: impl AsRef<Path>, options: Options) -> Result<RunResult> {
    run_in(
        &Session::new(options, Events::default())?,
        path.as_ref(),
        SnapshotMode::Compare,
    )
}

fn run_in(session: &Session, path: &Path, mode: SnapshotMode) -> Result<RunResult> {
    let files: Vec<_> = ScenarioFile::load_all(&[path.to_owned()])?
        .into_iter()
        .map(Arc::new)
        .collect();
    let run = || {
        block_on(async {
            let result = suite::run(session, &files, None, mode).await;
            session.close().await;
            match result {
                Err(error) if !session.runner.leftovers().is_empty() => {
                    Err(error.context(session.runner.leftovers().join("\n")))
                }
                result => result,
            }
        })?
    };
    // On a thread of its own, so that it can be called from an async test too.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(8 << 20)
            .spawn_scoped(scope, run)?;
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
