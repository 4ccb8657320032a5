//! The words for why a boundary is where it is: causes, the crash site and the likely commits.
//!
//! Commit titles and function names are strangers' text. They appear only in [`lines`], which every
//! format treats as text, and never in the label of a link.

use itertools::Itertools;
use url::Url;

use super::wording;
use crate::bisect::{BisectResult, Boundary};
use crate::explain::{Cause, CauseKind, Suspect};
use crate::runner::CellResult;
use crate::terraform::CrashSite;
use crate::text::{count, shorten};

/// The most unconfirmed causes, and reasons for one commit, that are shown.
const MAX_CANDIDATES: usize = 4;
const MAX_REASONS: usize = 2;
const SHORT_HASH: usize = 10;

/// What is known about a boundary, the most certain first.
pub fn lines(boundary: &Boundary) -> Vec<String> {
    let relevant = boundary.causes.iter().filter(|cause| !cause.background);
    let (confirmed, candidates): (Vec<&Cause>, Vec<&Cause>) =
        relevant.partition(|cause| cause.confirmed);
    let mut lines = Vec::new();
    // A confirmed commit is shown below, with its title.
    for cause in confirmed
        .iter()
        .filter(|cause| cause.kind != CauseKind::Commit)
    {
        lines.push(format!("Cause (confirmed): {}", cause.text));
    }
    if let Some(site) = &boundary.crash_site {
        lines.push(crash_site(site));
    }
    let suspects = suspects(&boundary.history);
    if confirmed.is_empty() && !candidates.is_empty() {
        lines.push("No cause confirmed. What differs:".to_owned());
        lines.extend(
            candidates
                .iter()
                .take(MAX_CANDIDATES)
                .map(|cause| format!("- {}", cause.text)),
        );
    } else if confirmed.is_empty() && suspects.is_empty() {
        lines.push("No cause found.".to_owned());
    }
    lines.extend(suspects);
    lines
}

pub(super) fn suspects(history: &crate::explain::Suspects) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, suspect) in history.suspects.iter().enumerate() {
        let among = count(history.ranked_commits, "candidate");
        let label = match index {
            _ if suspect.confirmed => "Commit (confirmed)".to_owned(),
            0 if suspect.weak => format!("Possible commit, on weak evidence ({among})"),
            0 => format!("Likely commit ({among})"),
            _ if suspect.weak => "Or, on weak evidence".to_owned(),
            _ => "Or".to_owned(),
        };
        lines.push(format!("{label}: {}", name(suspect)));
        let reasons = if index == 0 { MAX_REASONS } else { 1 };
        lines.extend(
            suspect
                .why
                .iter()
                .take(reasons)
                .map(|reason| format!("  - {reason}")),
        );
        if let Some(upstream) = &suspect.upstream {
            let certainty = if upstream.weak {
                "on weak evidence"
            } else {
                "likely"
            };
            lines.push(format!(
                "  - in the dependency, {certainty}: {}",
                name(upstream)
            ));
        }
    }
    lines
}

/// Such as "Fix a thing (#301, 0f1ff7e5a2)".
fn name(suspect: &Suspect) -> String {
    let (title, hash) = (shorten(&suspect.title, 120), short_hash(suspect));
    match suspect.pull {
        Some(number) => format!("{title} (#{number}, {hash})"),
        None => format!("{title} ({hash})"),
    }
}

fn short_hash(suspect: &Suspect) -> &str {
    let hash = suspect.commit.as_str();
    hash.get(..SHORT_HASH).unwrap_or(hash)
}

fn crash_site(site: &CrashSite) -> String {
    format!("Crash site: {}, {}:{}", site.function, site.file, site.line)
}

/// The pages about what [`lines`] names, each with a label.
pub fn links(boundary: &Boundary) -> Vec<(String, Url)> {
    let mut links = Vec::new();
    if let Some(site) = &boundary.crash_site {
        links.push(("crash site".to_owned(), site.link.as_ref()));
    }
    for suspect in &boundary.history.suspects {
        for commit in [suspect].into_iter().chain(suspect.upstream.as_deref()) {
            let label = match commit.pull {
                Some(number) => format!("pull request {number}"),
                None => format!("commit {}", short_hash(commit)),
            };
            links.push((label, commit.link.as_ref()));
        }
    }
    links
        .into_iter()
        .filter_map(|(label, address)| Some((label, wording::link(address)?)))
        .collect()
}

/// The differences that [`lines`] leaves out.
pub fn background(boundary: &Boundary) -> Vec<String> {
    let shown = lines(boundary);
    let texts = boundary
        .causes
        .iter()
        .filter(|cause| !cause.confirmed)
        .map(|cause| cause.text.clone());
    texts
        .filter(|text| !shown.iter().any(|line| line.ends_with(text)))
        .collect()
}

/// What could not be read or built, once for all boundaries.
pub fn notes(result: &BisectResult) -> Vec<String> {
    let notes = result
        .boundaries
        .iter()
        .flat_map(|boundary| &boundary.history.history_notes);
    notes.unique().cloned().collect()
}

/// Where `cell` panicked, with the link to that line.
pub fn crash_site_of(cell: &CellResult) -> Option<String> {
    let steps = cell.steps.peek().ok()?;
    let site = steps.iter().find_map(|step| step.crash_site.as_ref())?;
    Some(match wording::link(site.link.as_ref()) {
        Some(link) => format!("{} ({link})", crash_site(site)),
        None => crash_site(site),
    })
}
