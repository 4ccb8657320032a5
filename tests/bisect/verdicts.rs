//! The headline is about the symptom, whatever else changes.

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::{Folder, each};

/// Bisects a script that runs `old` on 1.9.8, and `new` on 1.10.0 and 1.10.3. `$r` is a random byte.
fn scripts(old: &str, new: &str) -> Value {
    let script =
        format!("r=$(od -An -N1 -tu1 /dev/urandom)\nif [ -e new ]; then {new}; else {old}; fi");
    let scenario = json!({
        "matrix": { "terraform": ["1.9.8", "1.10.0", "1.10.3"] }, "files": {}, "steps": [{ "shell": script }],
        "by_version": [{ "when": { "terraform": ">= 1.10" }, "files": { "new": "" } }],
    });
    Folder::with_scenario(&scenario.to_string()).json("bisect s.yaml", 0)
}

#[rstest]
#[case::steady_becomes_random("echo id 1", "echo id $(cat /proc/sys/kernel/random/uuid)")]
#[case::sometimes_wrong("echo right", "[ $r -lt 128 ] && echo wrong || echo right")]
#[case::beside_a_random_id(
    r#"echo '{"id":"'$$$r'","effect":"allow"}' | tr -d ' '"#,
    r#"echo '{"id":"'$$$r'","effect":"deny"}' | tr -d ' '"#
)]
#[case::after_lines_that_vary("seq $((r % 9 + 1)); echo fine", "seq $((r % 9 + 1)); echo broken")]
#[case::a_random_word(
    "true",
    "echo Error: bucket z$(tr -dc g-z </dev/urandom | head -c 8) denied >&2; exit 1"
)]
fn noise_neither_hides_a_change_nor_makes_one(#[case] old: &str, #[case] new: &str) {
    let result = scripts(old, new);
    assert_eq!(
        each(&result["boundaries"], "after"),
        ["1.10.0"],
        "{:#}",
        result["outcomes"]
    );
}

#[test]
fn a_healthy_reported_version_is_not_the_bug() {
    let scenario = std::fs::read_to_string(crate::support::repository(
        "scenarios/tls-path-length-upgrade-replace.yaml",
    ))
    .unwrap();
    let scenario = scenario[..scenario.find("expect:").unwrap()]
        .replace("  hashicorp/tls: 4.2.0\n", "  hashicorp/tls: 4.0.6\n");
    let result = Folder::with_scenario(&scenario).json("bisect s.yaml", 0);
    assert_eq!(
        result["headline"],
        "Introduced in 4.2.0, clean in 4.2.1. It plans 1 to replace in 4.2.0."
    );
    assert_eq!(result["advice"], "Use 4.1.0, or 4.2.1 and later.");
    assert_eq!(result["symptom"]["origin"], "health");
}

#[test]
fn a_reported_version_that_cannot_be_had_is_said_first() {
    let scenario = "reported: { terraform: 1.99.0 }\nfiles: { main.tf: '' }";
    let result = Folder::with_scenario(scenario)
        .json("bisect s.yaml --set 'terraform=[1.9.8, 1.10.0, 1.99.0]'", 3);
    assert!(
        result["headline"]
            .as_str()
            .unwrap()
            .starts_with("The reported version, 1.99.0, could not be run")
    );
}

#[rstest]
#[case::rule("expect: [crash: boom]")]
#[case::pattern("match: boom")]
fn a_symptom_that_never_shows_is_said_first(#[case] symptom: &str) {
    let scenario =
        format!("matrix: {{ terraform: [1.9.8, 1.10.0] }}\nfiles: {{ main.tf: '' }}\n{symptom}");
    let ran = Folder::with_scenario(&scenario)
        .run("bisect s.yaml")
        .exits(1);
    assert!(
        ran.stdout
            .starts_with("No version showed the expected symptom"),
        "{}",
        ran.stdout
    );
}

#[test]
fn a_core_that_ran_no_test_file_says_nothing_about_the_test() {
    let test =
        "run \"fails\" {\n assert {\n condition = output.n == 2\n error_message = \"No.\"\n }\n}";
    let files = json!({ "main.tf": "output \"n\" { value = 1 }", "a.tftest.hcl": test });
    let scenario =
        json!({ "matrix": { "terraform": ["1.5.7", "1.9.8"] }, "files": files, "steps": ["test"] });
    let result = Folder::with_scenario(&scenario.to_string()).json("bisect s.yaml", 0);
    assert_eq!(each(&result["segments"], "symptom"), ["unknown", "present"]);
}
