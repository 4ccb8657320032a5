use rstest::rstest;

use super::*;
use crate::scenario::ChangeAction;
use crate::terraform::{Change, Diagnostic, Severity, Subcommand};

/// The cell of version 1.`minor`.0, whose plan showed `what`: any of the words below, joined by `+`.
pub fn cell(minor: usize, what: &str) -> Evidence {
    let mut step = StepResult::blank("plan".parse().unwrap(), Subcommand::Plan);
    step.exit = Some(0);
    let change = |action, attributes: &[&str]| Change {
        address: "t.a".into(),
        action,
        forced_by: Vec::new(),
        attributes: attributes.iter().map(ToString::to_string).collect(),
        create_first: false,
    };
    for word in what.split('+') {
        let error = match word {
            "error" => Some(("Invalid index", "The key identifies no element.")),
            "reworded" => Some((
                "Invalid index",
                "The key identifies no element of this empty tuple.",
            )),
            "other" => Some(("Access denied", "The token has expired.")),
            "ancient" => Some((
                "Unsupported block type",
                "Blocks of this type are not expected here.",
            )),
            _ => None,
        };
        if let Some((summary, detail)) = error {
            step.diagnostics
                .push(Diagnostic::new(Severity::Error, summary, detail));
            (step.status, step.exit) = (Status::Error, Some(1));
        }
        match word {
            "crash" => (step.crash, step.status) = (Some("nil map".into()), Status::Crash),
            "warning" => step.diagnostics.push(Diagnostic::new(
                Severity::Warning,
                "Deprecated",
                "Use another.",
            )),
            "update" => step.changes.push(change(ChangeAction::Update, &["tags"])),
            "grown" => step
                .changes
                .push(change(ChangeAction::Update, &["size", "tags"])),
            "replace" => step.changes.push(change(ChangeAction::Replace, &[])),
            "unread" => step.unread_files.push("a.tofu".parse().unwrap()),
            "one" | "two" => _ = step.outputs.insert("o".into(), word.into()),
            _ => {}
        }
    }
    let facts = crate::outcome::facts(std::slice::from_ref(&step), &Scenario::default(), |_| true);
    let outcome = if what == "unavailable" {
        Outcome::unavailable("no binary")
    } else {
        Outcome::new(step.status, facts)
    };
    Evidence {
        axes: format!("terraform=1.{minor}.0").parse().unwrap(),
        outcome,
        runs: vec![vec![step]],
    }
}

/// In `history`, a `*` marks the reported cell. `want` has a letter for each cell: present, absent or unknown.
#[rstest]
#[case::reworded("ok *error reworded other ok", "", "appua", Origin::ReportedCell)]
#[case::grown("ok *update grown replace ok", "", "apppa", Origin::ReportedCell)]
#[case::milder_where_some_are_clean("ok update *replace", "", "app", Origin::ReportedCell)]
#[case::an_intended_update("update *replace update", "", "apa", Origin::ReportedCell)]
#[case::healthy_reported_cell("*ok replace ok", "", "apa", Origin::Health)]
#[case::too_old("ancient unread ok warning ancient", "", "uuapp", Origin::Health)]
#[case::an_old_warning("*warning warning warning+error", "", "aap", Origin::Health)]
#[case::a_value(
    "warning+one *warning+two warning+two",
    "",
    "app",
    Origin::ReportedCell
)]
#[case::a_rule_and_its_rewording(
    "*error reworded other ok",
    "[error: no element.]",
    "ppua",
    Origin::Rule
)]
#[case::a_rule_that_nothing_meets("error ok", "[crash: alphabet]", "ua", Origin::Rule)]
#[case::a_rule_of_health("*ok replace", "[{ status: ok, changes: {} }]", "ap", Origin::Health)]
#[case::success_is_the_bug(
    "error *ok error",
    "[{ when: { terraform: 1.1.0 }, status: ok }, status: error]",
    "apa",
    Origin::Rule
)]
fn each_cell_is_judged_by_the_symptom(
    #[case] history: &str,
    #[case] rules: &str,
    #[case] want: &str,
    #[case] origin: Origin,
) {
    let rules = if rules.is_empty() { "[]" } else { rules };
    let scenario = Scenario::parse(&format!("files: {{}}\nexpect: {rules}"), "s.yaml").unwrap();
    let cells: Vec<_> = history
        .split(' ')
        .enumerate()
        .map(|(minor, what)| cell(minor, what.trim_start_matches('*')))
        .collect();
    let reported = history.split(' ').position(|what| what.starts_with('*'));
    let reported = reported.map(|index| Reported {
        axes: &cells[index].axes,
        is_explicit: true,
    });
    let symptom = Symptom::of(&scenario, Profile::default(), reported, &cells);
    let letter = |cell| match symptom.presence(cell) {
        Presence::Present => 'p',
        Presence::Absent => 'a',
        Presence::Unknown => 'u',
    };
    assert_eq!(
        (
            &*cells.iter().map(letter).collect::<String>(),
            symptom.origin()
        ),
        (want, origin)
    );
}
