//! JUnit XML. It fails exactly where the exit code does: a cell that errors with no rule against it passes.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use quick_junit::{NonSuccessKind, Property, TestCase, TestCaseStatus, TestSuite};

use super::answer::{self, OutcomeWords};
use super::{Report, wording};
use crate::bisect::BisectResult;
use crate::runner::CellResult;
use crate::scenario::Status;
use crate::suite::RunResult;
use crate::text::{escape_control, shorten};

pub fn render(report: &Report) -> Result<String> {
    let provenance = report.provenance();
    let suites = match report {
        Report::Run(result) => run(result),
        Report::Bisect(result) => vec![(result.scenario.to_string(), bisect(result))],
    };
    let mut whole = quick_junit::Report::new(format!("tfrepro ({} profile)", provenance.profile));
    for (name, mut cases) in suites {
        let mut suite = TestSuite::new(text(&format!("{name} ({} profile)", provenance.profile)));
        let properties = [
            ("profile", &provenance.profile.to_string()),
            ("tfrepro", &provenance.tfrepro),
            ("command", &provenance.command),
        ];
        suite.add_properties(properties.map(|(name, value)| Property::new(name, text(value))));
        suite.set_time(cases.iter().filter_map(|case| case.time).sum());
        cases
            .iter_mut()
            .for_each(|case| _ = case.set_classname(text(&name)));
        suite.add_test_cases(cases);
        whole.add_test_suite(suite);
    }
    // Jenkins's schema does not allow this attribute on the root, and nothing is ever skipped.
    Ok(whole.to_string()?.replacen(" skipped=\"0\"", "", 1))
}

/// XML cannot hold control characters or these two, even escaped.
fn text(text: &str) -> String {
    escape_control(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// A case that passes unless there are `faults`.
fn case(
    name: &str,
    kind: NonSuccessKind,
    faults: &[impl std::fmt::Display],
    shown: &str,
) -> TestCase {
    let mut status = TestCaseStatus::success();
    if let Some(first) = faults.first() {
        status = TestCaseStatus::non_success(kind);
        let label = if kind == NonSuccessKind::Error {
            "unavailable"
        } else {
            "mismatch"
        };
        status
            .set_type(label)
            .set_message(text(&shorten(&first.to_string(), 300)))
            .set_description(text(&faults.iter().join("\n")));
    }
    let mut case = TestCase::new(text(name), status);
    case.set_time(Duration::ZERO).set_system_out(text(shown));
    case
}

fn run(result: &RunResult) -> Vec<(String, Vec<TestCase>)> {
    let of_cell = |cell: &&CellResult| {
        let words = OutcomeWords::new(&result.outcomes, [*cell]);
        let facts = words
            .details(result.outcomes.get(&cell.outcome), Some(cell))
            .lines(30);
        let shown = [format!(
            "{} {}",
            words.label(&cell.outcome, cell.status),
            cell.outcome
        )]
        .into_iter()
        .chain(facts)
        .chain(cell.findings.iter().map(ToString::to_string))
        .join("\n");
        let name = Some(cell.axes.to_string())
            .filter(|name| !name.is_empty())
            .unwrap_or("matrix".to_owned());
        let mut case = match cell.status {
            Status::Unavailable => case(
                &name,
                NonSuccessKind::Error,
                &[cell.findings.iter().join("\n")],
                &shown,
            ),
            _ => case(&name, NonSuccessKind::Failure, &cell.mismatches, &shown),
        };
        case.set_time(Duration::from_millis(cell.millis()));
        case
    };
    let suites = result.by_scenario().map(|(scenario, cells)| {
        let diff = wording::snapshot_diff(scenario).unwrap_or_default();
        let whole = (!scenario.problems.is_empty()).then(|| {
            case(
                "scenario",
                NonSuccessKind::Failure,
                &scenario.problems,
                diff,
            )
        });
        (
            scenario.name.to_string(),
            cells.iter().map(of_cell).chain(whole).collect(),
        )
    });
    let empty = (result.cells.is_empty() && result.is_incomplete()).then(|| {
        case(
            "run",
            NonSuccessKind::Error,
            &["no cell was run".to_owned()],
            "",
        )
    });
    suites
        .chain(empty.map(|case| ("tfrepro".to_owned(), vec![case])))
        .collect()
}

fn bisect(result: &BisectResult) -> Vec<TestCase> {
    let boundaries = result.boundaries.iter().map(|boundary| {
        format!(
            "{} -> {}\n{}",
            boundary.before,
            boundary.after,
            wording::causes(boundary).join("\n")
        )
    });
    let story = [answer::of_bisect(result)]
        .into_iter()
        .chain(answer::symptom(result))
        .chain([wording::scope(result)])
        .chain(
            answer::affected_details(result)
                .into_iter()
                .flat_map(|(_, details)| details.lines(30)),
        )
        .chain(boundaries)
        .chain(wording::remarks(result))
        .join("\n");
    let doubt = Vec::from_iter(
        result
            .incomplete
            .then(|| "versions that could not run leave the answer uncertain".to_owned()),
    );
    let segments = answer::rows(result).into_iter().map(|row| {
        let name = format!("{} {}: {}", result.axis, row.versions, row.label);
        case(&name, NonSuccessKind::Failure, &[""; 0], &row.summary)
    });
    let whole = [
        case(
            &format!("bisect {}", result.axis),
            NonSuccessKind::Error,
            &doubt,
            &story,
        ),
        case(
            "the reported cell",
            NonSuccessKind::Failure,
            &result.mismatches,
            "",
        ),
    ];
    whole.into_iter().chain(segments).collect()
}
