//! A bisect as text: the answer, the timeline, what goes wrong, then the causes of each boundary.

use super::{Page, bold, dim, plain, profile, tinted};
use crate::bisect::BisectResult;
use crate::report::{answer, wording};
use crate::scenario::Status;
use crate::text::shorten;

const FACTS: usize = 10;

pub fn render(result: &BisectResult, page: &mut Page) {
    page.line(0, [bold(answer::of_bisect(result))]);
    if let Some(symptom) = answer::symptom(result) {
        page.line(0, [plain(symptom)]);
    }
    page.gap();
    page.line(
        0,
        [dim(format!(
            "{} ({})",
            wording::scope(result),
            profile(&result.provenance)
        ))],
    );
    let mut rows = Vec::new();
    for row in answer::rows(result) {
        let summary = shorten(&row.summary, 140);
        rows.push(vec![
            plain(row.versions),
            plain(row.affected),
            tinted(row.label, row.tint),
            plain(summary),
        ]);
    }
    page.table(2, rows);
    if let Some((version, details)) = answer::affected_details(result) {
        page.gap();
        page.line(0, [bold(format!("In {version}"))]);
        for line in details.lines(FACTS) {
            page.line(2, [plain(line)]);
        }
    }
    for boundary in &result.boundaries {
        page.gap();
        page.line(
            0,
            [bold(format!("{} -> {}", boundary.before, boundary.after))],
        );
        for line in wording::causes(boundary) {
            page.line(2, [plain(shorten(&line, 300))]);
        }
        if let Some(link) = &boundary.compare {
            page.line(2, [dim(link)]);
        }
        for (label, link) in crate::report::explanation::links(boundary) {
            page.line(2, [dim(format!("{label}: {link}"))]);
        }
    }
    let remarks = wording::remarks(result);
    if !remarks.is_empty() || !result.mismatches.is_empty() {
        page.gap();
    }
    for remark in remarks {
        page.line(0, [plain(remark)]);
    }
    for failure in wording::bisect_failures(result) {
        page.line(0, [tinted("FAILED ", Status::Error), plain(failure)]);
    }
}
