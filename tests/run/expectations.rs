//! `expect` rules, and the exit codes that follow from them.

use rstest::rstest;

use crate::support::Folder;
use crate::{GREETING, one_cell};

const BROKEN: &str = "files:\n  main.tf: output \"a\" { value = local.absent }\n";

#[test]
fn a_failure_that_nothing_expects_is_a_finding() {
    assert_eq!(
        one_cell(BROKEN).json("run s.yaml", 0)["cells"][0]["status"],
        "error"
    );
}

#[rstest]
#[case("- status: error", "expected status error, got ok")]
#[case(
    "- outputs: { greeting: bye }",
    "expected output greeting to be \"bye\", got \"hello\""
)]
#[case("- error: { regex: '.' }", "expected an error with /./, got none")]
#[case(
    "- steps: { plan: { changes: { a.b: create } } }",
    "step plan: expected a.b to create, got no-op"
)]
#[case(
    "- { when: { terraform: 1.9.8, image: alpine }, status: ok }",
    "no `expect` rule fits this cell"
)]
#[case(
    "- { when: { terraform: < 1 }, status: ok }\n- status: ok",
    "`expect` rule 1, for { terraform: < 1.0.0 }, fits no cell"
)]
fn a_broken_rule_exits_1(#[case] rules: &str, #[case] message: &str) {
    one_cell(&format!("{GREETING}expect:\n{rules}\n"))
        .run("run s.yaml")
        .exits(1)
        .says(message);
}

#[test]
fn no_changes_cannot_be_shown_by_a_plan_that_failed() {
    one_cell(&format!("{BROKEN}expect: [{{ changes: {{}} }}]"))
        .run("run s.yaml")
        .exits(1)
        .says("expected a plan");
}

#[test]
fn a_rule_is_held_to_the_whole_matrix_and_not_to_the_part_that_runs() {
    let rules = "expect:\n- { when: { terraform: 1.5.7 }, status: error }\n- status: ok\n";
    let folder = Folder::with_scenario(&format!(
        "matrix: {{ terraform: [1.5.7, 1.9.8] }}\n{GREETING}{rules}"
    ));
    folder
        .run("run s.yaml --set terraform=1.9.8")
        .exits(0)
        .says("As expected");
}

#[rstest]
#[case::good(GREETING, "", "", 0)]
#[case::bad(BROKEN, "", "", 1)]
#[case::symptom(BROKEN, "match: undeclared local", "", 1)]
#[case::another_failure(BROKEN, "match: something else", "", 125)]
#[case::cannot_run(GREETING, "", "--set terraform=./not-built", 125)]
fn git_bisect_gets_its_own_codes(
    #[case] files: &str,
    #[case] rest: &str,
    #[case] flags: &str,
    #[case] code: i32,
) {
    one_cell(&format!("{files}{rest}"))
        .run(&format!("run s.yaml --git-bisect {flags}"))
        .exits(code);
}

#[rstest]
#[case::gone("null", "x")]
#[case::rounded("9007199254740993", "9007199254740992")]
fn an_output_is_held_to_its_last_and_exact_value(#[case] last: &str, #[case] want: &str) {
    let output = |value| format!("{{ main.tf: 'output \"a\" {{ value = {value} }}' }}");
    let (first, last) = (output("\"x\""), output(last));
    let steps = format!("steps: [apply, {{ run: apply, files: {last} }}]");
    let folder = one_cell(&format!(
        "files: {first}\n{steps}\nexpect: [outputs: {{ a: {want} }}]"
    ));
    folder
        .run("run s.yaml")
        .exits(1)
        .says("expected output a to be");
}
