//! A search gives the same answer with shortcuts as without.

use serde_json::{Value, json};

use crate::own;
use crate::support::Folder;

const CONFIRMED: &str = "The search took shortcuts. Its result was confirmed in plain cells.";
const REDONE: &str = "the search is made again without them";

/// What a bisect concludes.
fn answer(result: &Value) -> Value {
    let segments = result["segments"].as_array().unwrap().iter();
    let segments: Vec<_> = segments
        .map(|segment| ["first", "last", "outcome", "symptom"].map(|key| &segment[key]))
        .collect();
    json!([result["headline"], result["advice"], segments])
}

#[rstest::rstest]
#[case::a_providers_crash(
    "random-empty-alphabet-panic",
    "hashicorp/random=[3.5.1, 3.6.0, 3.6.1]",
    true
)]
#[case::an_upgrade(
    "tls-path-length-upgrade-replace",
    "hashicorp/tls=[4.1.0, 4.2.0, 4.2.1]",
    true
)]
#[case::a_mock(
    "http-content-type-error-warning-ok",
    "hashicorp/http=[3.3.0, 3.4.0]",
    true
)]
#[case::text_file_busy("plugin-cache-text-file-busy", "terraform=[1.3.9, 1.9.8]", false)]
fn the_answer_is_the_same(#[case] name: &str, #[case] versions: &str, #[case] apply: bool) {
    let bisect = |shortcuts: &str| {
        let flags = format!("--set '{versions}' --shortcuts {shortcuts} --format json");
        Folder::new()
            .run(&format!("bisect {} {flags}", own(name)))
            .exits(0)
    };
    let (with, without) = (bisect("always"), bisect("never"));
    assert_eq!(answer(&with.json()), answer(&without.json()));
    assert_eq!(with.stderr.contains(CONFIRMED), apply, "{}", with.stderr);
    assert!(!without.stderr.contains(CONFIRMED));
}

/// A scenario whose apply fails if the shell command `condition` succeeds.
fn scenario(versions: Value, condition: &str) -> Folder {
    let main = "resource \"random_pet\" \"a\" {\n  provisioner \"local-exec\" {\n    command = \"sh check\"\n  }\n}\n";
    let check = format!("{condition} && exit 3; exit 0");
    let scenario = json!({
        "matrix": { "terraform": "1.9.8", "hashicorp/random": versions },
        "files": { "main.tf": main, "check": check, "needed": "" },
        "steps": ["apply"],
    });
    Folder::with_scenario(&scenario.to_string())
}

#[test]
fn a_failure_that_only_shortcuts_have_is_no_boundary() {
    let folder = scenario(
        json!(["3.6.0", "3.6.1"]),
        "[ -n \"$TF_REATTACH_PROVIDERS\" ] && ls /tfrepro/cell/mirror/*/*/*/3.6.1 >/dev/null 2>&1",
    );
    let ran = folder
        .run("bisect s.yaml --shortcuts always --format json")
        .exits(0)
        .says(REDONE);
    assert_eq!(crate::timeline(&ran.json()), "3.6.0..3.6.1 ok");
}

#[test]
fn reduce_keeps_what_only_a_plain_cell_needs() {
    let folder = scenario(
        json!("3.6.0"),
        "[ -f needed -o -n \"$TF_REATTACH_PROVIDERS\" ]",
    );
    folder
        .run("reduce s.yaml -o small.yaml --shortcuts always")
        .exits(0)
        .says(REDONE);
    assert!(folder.read("small.yaml").contains("needed:"));
}

#[test]
fn a_try_sees_no_file_of_the_one_before() {
    // If the marker stayed, only the first try in each worker would fail, and little could go.
    let folder = scenario(json!("3.6.0"), "mkdir marker");
    let ran = folder
        .run("reduce s.yaml -o small.yaml --shortcuts always --jobs 1")
        .exits(0);
    assert!(!ran.stderr.contains(REDONE) && !folder.read("small.yaml").contains("needed"));
}
