//! A bisect as text: the timeline, the answer, then the causes of each boundary.

use itertools::Itertools;

use super::{Page, bold, dim, plain, tinted};
use crate::bisect::{BisectResult, Boundary, Segment};
use crate::report::grid::in_words;
use crate::scenario::Status;
use crate::text::{list, shorten};

const CANDIDATES: usize = 5;

pub fn render(result: &BisectResult, page: &mut Page) {
    let BisectResult { axis, probes, versions, .. } = result;
    let (fixed, profile) = (in_words(&result.fixed), result.provenance.profile);
    page.line(
        0,
        [bold(axis), plain(format!(" on {fixed} ({profile} profile), {probes} of {versions} versions run"))],
    );
    page.gap();
    let row = |segment: &Segment| {
        let rate =
            segment.rate.map(|rate| format!(" ({} of {} runs)", rate.failing, rate.runs)).unwrap_or_default();
        vec![
            plain(segment.range()),
            tinted(segment.status, segment.status),
            plain(shorten(&segment.summary, 140) + &rate),
        ]
    };
    page.table(2, result.segments.iter().map(row).collect());
    page.gap();
    page.line(0, [bold(&result.headline)]);
    for boundary in &result.boundaries {
        page.gap();
        causes(boundary, page);
    }
    page.gap();
    for condition in &result.conditions {
        if let Some(outcome) = result.outcomes.get(&condition.outcome).filter(|outcome| !outcome.is_fine()) {
            page.line(
                0,
                [bold("Where: "), plain(format!("{} ({})", condition.text, shorten(&outcome.summary, 60)))],
            );
        }
    }
    result.notes.iter().for_each(|note| page.line(0, [plain(note)]));
    for mismatch in &result.mismatches {
        page.line(0, [tinted("FAILED ", Status::Error), plain(format!("the reported cell: {mismatch}"))]);
    }
    if probes < versions {
        let tested = result.segments.iter().flat_map(|segment| &segment.tested).join(", ");
        page.line(0, [dim(format!("Run: {tested}. The rest are inferred; --sweep runs them all."))]);
    }
    if page.text.ends_with("\n\n") {
        page.text.pop();
    }
}

fn causes(boundary: &Boundary, page: &mut Page) {
    let confidence =
        boundary.confidence.map(|chance| format!(" (confidence {:.1}%)", (chance * 1000.0).floor() / 10.0));
    page.line(
        0,
        [bold(format!("{} -> {}", boundary.before, boundary.after)), plain(confidence.unwrap_or_default())],
    );
    if !boundary.untested.is_empty() {
        page.line(
            2,
            [plain(format!("It may lie at {}, which could not be judged.", list(&boundary.untested, "or")))],
        );
    }
    let (confirmed, candidates): (Vec<_>, Vec<_>) = boundary.causes.iter().partition(|cause| cause.confirmed);
    for cause in &confirmed {
        page.line(2, [tinted("Cause (confirmed): ", Status::Ok), plain(&cause.text)]);
    }
    if confirmed.is_empty() {
        page.line(
            2,
            [plain(if candidates.is_empty() {
                "No cause found."
            } else {
                "No cause confirmed. What differs:"
            })],
        );
        candidates
            .iter()
            .take(CANDIDATES)
            .for_each(|cause| page.line(2, [plain("- "), plain(shorten(&cause.text, 200))]));
    }
    boundary.compare.iter().for_each(|link| page.line(2, [dim(link)]));
}
