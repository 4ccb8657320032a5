//! `upgrade`: which of a folder's upgrades break its plan, and the newest versions that do not.

mod culprit;
mod moves;
mod problem;
mod result;
mod search;
mod trials;

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;

pub use self::moves::Move;
pub use self::result::{Culprit, Trial, UpgradeResult, Verdict};
use self::trials::Trials;
use crate::axis::{Axes, Selection, Selections};
use crate::capture::{self, Capture, Draft, OtherState};
use crate::error::bad_input;
use crate::runner::{Session, stored_sensitive_attributes};
use crate::scenario::{Action, CommandLine, Scenario, Step};
use crate::secrets::Scrubber;
use crate::suite::Provenance;
use crate::text::count;

/// Which upgrades to try, and on what.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", group(id = "upgrade"))]
pub struct Request {
    /// The lock file with the old versions of the providers [default: the one in git]
    #[cfg_attr(feature = "cli", arg(long, value_name = "LOCK"))]
    pub from: Option<PathBuf>,
    /// The lock file with the new versions [default: the folder's; if nothing moved, the newest]
    #[cfg_attr(feature = "cli", arg(long, value_name = "LOCK"))]
    pub to: Option<PathBuf>,
    /// The commit or branch that has the old versions [default: HEAD]
    #[cfg_attr(feature = "cli", arg(long, value_name = "REVISION"))]
    pub base: Option<String>,
    #[cfg_attr(feature = "cli", command(flatten))]
    pub capture: capture::Request,
}

/// Returns the answer, and a scenario that shows it. The scenario still has its secrets.
pub async fn upgrade(session: &Session, request: &Request) -> Result<(UpgradeResult, Draft)> {
    let capture = capture::read(&request.capture, OtherState::Take).await?;
    let Some(Action::Core(line)) = capture
        .draft
        .scenario
        .steps
        .first()
        .map(|step| step.action.clone())
    else {
        return Err(bad_input!("there is no command to run"));
    };
    if !matches!(line.subcommand(), "plan" | "validate") {
        return Err(bad_input!(
            "`upgrade` only reads: it runs plan or validate, not `{line}`"
        ));
    }
    let must_apply = capture.state.is_none() && line.subcommand() == "plan";
    if !must_apply || session.options.grants.allow_host.is_empty() {
        return investigate(session, request, capture, &line, must_apply).await;
    }
    session.events.note("There is no state, so the old versions are applied in the sandbox, and no real host is reached.");
    let sandboxed = session.without_grants()?;
    let answer = investigate(&sandboxed, request, capture, &line, must_apply).await;
    sandboxed.close().await;
    answer
}

async fn investigate(
    session: &Session,
    request: &Request,
    capture: Capture,
    line: &CommandLine,
    must_apply: bool,
) -> Result<(UpgradeResult, Draft)> {
    let (moves, held) = moves::find(session, request, &capture).await?;
    let mut draft = capture.draft;
    draft.scenario.matrix = held;
    draft.scenario.reported = Selections::default();
    let old: Axes = moves
        .iter()
        .map(|one| (one.axis.clone(), one.from.clone().into()))
        .collect();
    let mut notes = Vec::new();
    if must_apply {
        let mut apply = Step::core(apply_line(line));
        apply.with = Selections::released(&old);
        draft.scenario.steps.insert(0, apply);
        notes.push("There is no state, so each cell first applies with the old versions. --state-file names one.".to_owned());
    }
    let may_skip_refresh =
        !must_apply && line.subcommand() == "plan" && session.options.grants.allow_host.is_empty();
    let mut trials = None;
    // An emulator does not have the real objects, so a refresh would say nothing about them.
    if !may_skip_refresh || draft.scenario.cloud.0.is_empty() {
        trials = Some(Trials::start(session, &draft.scenario, &old, !must_apply).await?);
    }
    if may_skip_refresh && trials.as_ref().is_none_or(Trials::old_versions_fail) {
        let scenario = Scenario {
            steps: vec![Step::core(without_refresh(line))],
            ..draft.scenario.clone()
        };
        let unrefreshed = Trials::start(session, &scenario, &old, true).await?;
        if trials.is_none() || !unrefreshed.old_versions_fail() {
            notes.push(
                "No real host was granted, so the state was not refreshed. \
                 What a provider does when it reads an object was not tried."
                    .to_owned(),
            );
            (draft.scenario, trials) = (scenario, Some(unrefreshed));
        }
    }
    let mut trials = trials.expect("one of the two ways was started");

    let found = culprit::find_all(&mut trials, &moves).await?;
    if trials.old_versions_fail() {
        notes.extend(draft.notes.iter().cloned());
    }
    notes.extend(trials.emulator_labels());
    if trials.reads.reused() > 0 {
        notes.push(format!(
            "The real hosts' replies were shared between the versions, which saved {}.",
            count(trials.reads.reused(), "request")
        ));
    }
    let verdict = if !found.culprits.is_empty() {
        Verdict::Breaks
    } else if found.newest_clean.is_none() {
        Verdict::Unknown
    } else {
        Verdict::Clean
    };
    let mut result = UpgradeResult {
        provenance: Provenance::of(session).await?,
        verdict,
        upgrades: moves,
        culprits: found.culprits,
        newest_clean: found.newest_clean.unwrap_or_default(),
        new_warnings: found.warnings,
        already_wrong: trials.already_wrong(),
        notes,
        cells: trials.finish(),
    };
    // The report is meant for a pull request, and a diagnostic can quote a secret.
    let mut scrubber = Scrubber::new(
        stored_sensitive_attributes(&session.options, &draft.scenario),
        &[],
    );
    scrubber.scenario(&mut draft.scenario.clone())?;
    for text in result.texts_mut() {
        *text = scrubber.text("report", text);
    }
    show_culprits(&mut draft, &result, &found.versions);
    Ok((result, draft))
}

/// Makes the matrix of `draft` the two sides of each culprit, with the rest at `versions`.
fn show_culprits(draft: &mut Draft, result: &UpgradeResult, versions: &Axes) {
    draft.place(&Selections::released(versions));
    for culprit in &result.culprits {
        let [clean, bad] = [&culprit.last_clean, &culprit.first_bad]
            .map(|version| Selection::exactly(version.clone().into()));
        draft
            .scenario
            .reported
            .0
            .insert(culprit.axis.clone(), bad.clone());
        draft
            .scenario
            .matrix
            .0
            .insert(culprit.axis.clone(), Selection([clean.0, bad.0].concat()));
    }
}

/// The `apply` that goes with the plan `line`: in its folder, and with its variables.
fn apply_line(line: &CommandLine) -> CommandLine {
    let (global, _, arguments) = line.parts();
    let mut words = global
        .iter()
        .map(String::as_str)
        .chain(["apply"])
        .collect_vec();
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(word) = arguments.next() {
        let flag = word.trim_start_matches('-');
        if flag == "var" {
            words.push(word);
            words.extend(arguments.next());
        } else if flag.starts_with("var=") || flag.starts_with("var-file=") {
            words.push(word);
        }
    }
    CommandLine::of(words)
}

fn without_refresh(line: &CommandLine) -> CommandLine {
    let (global, subcommand, arguments) = line.parts();
    let words = global
        .iter()
        .map(String::as_str)
        .chain([subcommand, "-refresh=false"]);
    CommandLine::of(words.chain(arguments.iter().map(String::as_str)))
}
