//! A run as text: for each scenario a grid, then each distinct outcome once.

use itertools::Itertools;

use super::{Page, bold, dim, plain, profile, tinted};
use crate::report::answer::{self, OutcomeWords};
use crate::report::grid::Grid;
use crate::report::wording;
use crate::runner::CellResult;
use crate::scenario::Status;
use crate::suite::{RunResult, ScenarioResult, SnapshotState};
use crate::text::count;

/// Past this many rows, like ones are folded into ranges.
const ROWS: usize = 24;
const FACTS: usize = 30;
const FINDINGS: usize = 10;

pub fn render(result: &RunResult, page: &mut Page) {
    for (scenario, cells) in result.by_scenario().filter(|(_, cells)| !cells.is_empty()) {
        let grid = Grid::new(&cells);
        page.gap();
        page.line(
            0,
            [
                bold(&scenario.name),
                plain(
                    scenario
                        .title
                        .iter()
                        .map(|title| format!(": {title}"))
                        .join(""),
                ),
            ],
        );
        let words = OutcomeWords::new(&result.outcomes, cells.iter().copied());
        if let Some(answer) = answer::of_run(scenario, &grid, &result.outcomes) {
            page.line(0, [bold(answer)]);
        }
        let fixed = if grid.fixed.is_empty() {
            String::new()
        } else {
            format!("{} ", grid.fixed)
        };
        let counts = format!(
            "{}, {}",
            count(cells.len(), "cell"),
            count(grid.groups.len(), "outcome")
        );
        page.line(
            0,
            [dim(format!(
                "{fixed}({}), {counts}",
                profile(&result.provenance)
            ))],
        );
        if cells.len() > 1 {
            page.gap();
            table(&grid, &words, page);
        }
        outcomes(result, scenario, &grid, &words, page);
        checks(scenario, &cells, page);
    }
    page.gap();
    summary(result, page);
}

fn table(grid: &Grid, words: &OutcomeWords, page: &mut Page) {
    let heading = [String::new()]
        .iter()
        .chain(&grid.columns)
        .map(dim)
        .collect_vec();
    let entry = |cell: &Option<&CellResult>| {
        cell.map_or(dim("-"), |cell| {
            let mark = if cell.mismatches.is_empty() { "" } else { " !" };
            tinted(
                format!(
                    "{} {}{mark}",
                    grid.letter(&cell.outcome),
                    words.label(&cell.outcome, cell.status)
                ),
                words.tint(&cell.outcome, cell.status),
            )
        })
    };
    let rows = grid.folded(ROWS);
    let rows = rows.iter().map(|row| {
        [plain(&row.label)]
            .into_iter()
            .chain(row.cells.iter().map(entry))
            .collect()
    });
    page.table(
        2,
        (grid.columns.len() > 1)
            .then_some(heading)
            .into_iter()
            .chain(rows)
            .collect(),
    );
}

fn outcomes(
    result: &RunResult,
    scenario: &ScenarioResult,
    grid: &Grid,
    words: &OutcomeWords,
    page: &mut Page,
) {
    for (id, cells) in &grid.groups {
        let status = cells[0].status;
        let place = wording::place(&scenario.conditions, id)
            .map(|text| format!(": {text}"))
            .unwrap_or_default();
        page.gap();
        let label = tinted(
            format!("{} {}", grid.letter(id), words.label(id, status)),
            words.tint(id, status),
        );
        page.line(
            2,
            [
                label,
                plain(format!(" in {}{place}", count(cells.len(), "cell"))),
            ],
        );
        for line in words
            .details(result.outcomes.get(*id), Some(cells[0]))
            .lines(FACTS)
        {
            page.line(4, [plain(line)]);
        }
        if status == Status::Unavailable {
            continue;
        }
        for finding in wording::findings(cells).into_iter().take(FINDINGS) {
            page.line(4, [bold("Finding: "), plain(finding)]);
        }
        if let Some(log) = cells[0].log.as_ref().filter(|_| status != Status::Ok) {
            page.line(4, [dim(format!("Log: {}", log.display()))]);
        }
    }
}

fn checks(scenario: &ScenarioResult, cells: &[&CellResult], page: &mut Page) {
    page.gap();
    for failure in wording::failures(scenario, cells) {
        page.line(2, [tinted("FAILED ", Status::Error), plain(failure)]);
    }
    match &scenario.snapshot {
        SnapshotState::Differs { path, diff } => {
            page.gap();
            page.line(
                2,
                [plain(format!(
                    "{} differs; `tfrepro run --update` accepts this:",
                    path.display()
                ))],
            );
            for line in diff.lines() {
                let tint = [('-', Status::Error), ('+', Status::Ok)]
                    .into_iter()
                    .find(|(sign, _)| line.starts_with(*sign));
                page.line(
                    4,
                    [tint.map_or(plain(line), |(_, status)| tinted(line, status))],
                );
            }
        }
        SnapshotState::Written { path } => {
            page.line(2, [plain(format!("Wrote {}", path.display()))])
        }
        SnapshotState::Withheld => page.line(
            2,
            [plain(
                "The snapshot was not written, since a cell could not run.",
            )],
        ),
        SnapshotState::Absent | SnapshotState::Deferred | SnapshotState::Matches => {}
    }
}

fn summary(result: &RunResult, page: &mut Page) {
    let tint = if result.differs() || result.is_incomplete() {
        Status::Error
    } else {
        Status::Ok
    };
    let total = format!(
        "{} ({}). ",
        wording::tally(result),
        profile(&result.provenance)
    );
    page.line(
        0,
        [
            plain(total),
            tinted(wording::verdict(result).unwrap_or_default(), tint),
        ],
    );
}
