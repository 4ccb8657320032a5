//! Sentences that several formats say alike. They hold a scenario's text, so each format escapes them.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use url::Url;

use super::grid::{in_words, shared};
use crate::axis::Profile;
use crate::bisect::{BisectResult, Boundary, Segment};
use crate::outcome::OutcomeId;
use crate::runner::CellResult;
use crate::scenario::Status;
use crate::suite::{Provenance, RunResult, ScenarioResult, SnapshotState};
use crate::symptom::health::Remark;
use crate::text::{count, list, shorten};

/// What a reader who does not know the profiles has to be told.
pub fn profile(provenance: &Provenance) -> String {
    let meaning = match provenance.profile {
        Profile::Upstream => "the vendors' images and releases",
        Profile::StandIn => "rebuilt binaries and look-alike images, not the vendors' own",
    };
    format!(
        "{} profile: {meaning}{}",
        provenance.profile,
        if provenance.fast { "; --fast" } else { "" }
    )
}

/// "10 cells: 6 ok, 4 error".
pub fn tally(result: &RunResult) -> String {
    let remarks: HashMap<_, _> = result
        .outcomes
        .iter()
        .map(|(id, outcome)| (id, Remark::on(outcome)))
        .collect();
    let ending = |cell: &CellResult| match remarks.get(&cell.outcome) {
        Some(remark) if cell.status == Status::Ok => (cell.status, *remark),
        _ => (cell.status, None),
    };
    let statuses = result
        .cells
        .iter()
        .map(ending)
        .sorted()
        .dedup_with_count()
        .map(|(number, ending)| match ending {
            (_, Some(Remark::Symptom)) => format!("{number} with the symptom"),
            (_, Some(Remark::Unread)) => format!("{number} with files unread"),
            (_, Some(Remark::Changes)) => format!("{number} with changes to existing objects"),
            (_, Some(Remark::Drift)) => format!("{number} with drift"),
            (_, Some(Remark::Cost)) => format!("{number} costly"),
            (_, Some(Remark::Warning)) => format!("{number} with warnings"),
            (status, None) => format!("{number} {status}"),
        });
    let statuses = statuses.collect_vec().join(", ");
    let shard = result
        .shard
        .as_ref()
        .map(|shard| format!(" of shard {}", shard.part))
        .unwrap_or_default();
    format!(
        "{}{shard}{}{statuses}",
        count(result.cells.len(), "cell"),
        if statuses.is_empty() { "" } else { ": " }
    )
}

/// `None` where nothing was expected.
pub fn verdict(result: &RunResult) -> Option<&'static str> {
    let checked = result
        .scenarios
        .iter()
        .any(|scenario| scenario.expects || scenario.snapshot == SnapshotState::Matches);
    let verdicts = [
        (result.differs(), "Not as expected."),
        (result.is_incomplete(), "Incomplete."),
        (checked, "As expected."),
    ];
    verdicts
        .into_iter()
        .find_map(|(holds, verdict)| holds.then_some(verdict))
}

/// Each way in which a scenario is not as expected, once.
pub fn failures(scenario: &ScenarioResult, cells: &[&CellResult]) -> Vec<String> {
    let of_cells = shared(cells, |cell| &cell.mismatches)
        .into_iter()
        .map(|(mismatch, cells)| {
            let others = if cells.len() > 1 {
                format!(" and {}", count(cells.len() - 1, "other"))
            } else {
                String::new()
            };
            format!("{}{others}: {mismatch}", in_words(&cells[0].axes))
        });
    of_cells.chain(scenario.problems.iter().cloned()).collect()
}

pub fn snapshot_diff(scenario: &ScenarioResult) -> Option<&str> {
    if let SnapshotState::Differs { diff, .. } = &scenario.snapshot {
        Some(diff)
    } else {
        None
    }
}

/// Where an outcome is seen.
pub fn place<'a>(
    conditions: &'a [crate::explain::Condition],
    outcome: &OutcomeId,
) -> Option<&'a str> {
    conditions
        .iter()
        .find(|condition| condition.outcome == *outcome)
        .map(|condition| condition.text.as_str())
}

/// What was noticed in any of `cells`, and how often a flaky failure showed.
pub fn findings(cells: &[&CellResult]) -> Vec<String> {
    let sum =
        |of: fn(&CellResult) -> u32| cells.iter().map(|cell| u64::from(of(cell))).sum::<u64>();
    let (failing, runs) = (
        sum(|cell| cell.failing_runs.unwrap_or(0)),
        sum(|cell| cell.runs),
    );
    let rate = (failing > 0).then(|| format!("Seen in {failing} of {runs} runs."));
    let crash_site = cells
        .first()
        .and_then(|cell| super::explanation::crash_site_of(cell));
    rate.into_iter()
        .chain(crash_site)
        .chain(
            shared(cells, |cell| &cell.findings)
                .into_iter()
                .map(|(finding, _)| finding.to_owned()),
        )
        .collect()
}

/// The name and digest of each executable and base image.
pub fn digests(cells: &[CellResult]) -> BTreeSet<(&str, &str)> {
    cells
        .iter()
        .flat_map(|cell| &*cell.digests)
        .map(|(name, digest)| (name.as_str(), digest.as_str()))
        .collect()
}

/// A result may come from anyone, so only a web address becomes a link.
pub fn link(address: Option<&String>) -> Option<Url> {
    Url::parse(address?)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Each way in which a bisect is not as its scenario expects.
pub fn bisect_failures(result: &BisectResult) -> Vec<String> {
    let word = |mismatch: &crate::message::Mismatch| match mismatch.kind {
        crate::message::MismatchKind::SymptomNotSeen => mismatch.to_string(),
        _ => format!("the reported cell: {mismatch}"),
    };
    result.mismatches.iter().map(word).collect()
}

/// "hashicorp/aws on ubuntu, terraform 1.5.7: 9 of 50 versions run".
pub fn scope(result: &BisectResult) -> String {
    format!(
        "{} on {}: {} of {} versions run",
        result.axis,
        in_words(&result.fixed),
        result.probes,
        result.versions
    )
}

pub fn segment_summary(segment: &Segment) -> String {
    let rate = segment
        .rate
        .map(|rate| format!(" ({} of {} runs)", rate.failing, rate.runs));
    segment.summary.clone() + &rate.unwrap_or_default()
}

/// The doubts about a boundary, then its confirmed causes, or else the likeliest candidates.
pub fn causes(boundary: &Boundary) -> Vec<String> {
    let mut lines = Vec::new();
    lines.extend(
        boundary
            .confidence
            .map(|chance| format!("Confidence: {:.1}%.", (chance * 1000.0).floor() / 10.0)),
    );
    if !boundary.untested.is_empty() {
        lines.push(format!(
            "It may lie at {}, which could not be judged.",
            list(&boundary.untested, "or")
        ));
    }
    lines.extend(super::explanation::lines(boundary));
    lines
}

/// All else that a reader of a bisect has to know.
pub fn remarks(result: &BisectResult) -> Vec<String> {
    let places = result.conditions.iter().filter_map(|condition| {
        let outcome = result
            .outcomes
            .get(&condition.outcome)
            .filter(|outcome| !outcome.is_fine())?;
        Some(format!(
            "Where: {} ({})",
            condition.text,
            shorten(&outcome.summary, 60)
        ))
    });
    let tested = result
        .segments
        .iter()
        .flat_map(|segment| &segment.tested)
        .join(", ");
    let inferred = result
        .segments
        .iter()
        .any(|segment| !segment.inferred.is_empty())
        .then(|| format!("Run: {tested}. The rest are inferred."));
    places
        .chain(result.notes.iter().cloned())
        .chain(super::explanation::notes(result))
        .chain(inferred)
        .collect()
}
