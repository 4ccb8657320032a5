//! A bisect as text: the timeline, the answer, then the causes of each boundary.

use super::{Page, bold, dim, plain, profile, tinted};
use crate::bisect::{BisectResult, Segment};
use crate::report::wording;
use crate::scenario::Status;
use crate::text::shorten;

pub fn render(result: &BisectResult, page: &mut Page) {
    page.line(
        0,
        [plain(format!(
            "{} ({})",
            wording::scope(result),
            profile(&result.provenance)
        ))],
    );
    page.gap();
    let row = |segment: &Segment| {
        let summary = shorten(&wording::segment_summary(segment), 140);
        vec![
            plain(segment.range()),
            tinted(segment.status, segment.status),
            plain(summary),
        ]
    };
    page.table(2, result.segments.iter().map(row).collect());
    page.gap();
    page.line(0, [bold(&result.headline)]);
    for boundary in &result.boundaries {
        page.gap();
        page.line(
            0,
            [bold(format!("{} -> {}", boundary.before, boundary.after))],
        );
        wording::causes(boundary)
            .iter()
            .for_each(|line| page.line(2, [plain(shorten(line, 300))]));
        boundary
            .compare
            .iter()
            .for_each(|link| page.line(2, [dim(link)]));
    }
    let remarks = wording::remarks(result);
    if !remarks.is_empty() || !result.mismatches.is_empty() {
        page.gap();
    }
    remarks
        .iter()
        .for_each(|remark| page.line(0, [plain(remark)]));
    for mismatch in &result.mismatches {
        page.line(
            0,
            [
                tinted("FAILED ", Status::Error),
                plain(format!("the reported cell: {mismatch}")),
            ],
        );
    }
}
