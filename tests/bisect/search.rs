//! Which versions are run, and what is claimed about the others.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::{Folder, each};
use crate::{own, timeline};

const VERSION: &str = "terraform version | head -1";

#[test]
fn a_version_that_cannot_run_is_stepped_around_and_named() {
    let arguments = format!(
        "bisect {} --set 'terraform=[1.9.6, 1.9.8, 1.9.99, 1.10.0, 1.10.2]'",
        own("templatefile-sensitive-map")
    );
    let result = Folder::new().json(&arguments, 3);
    assert_eq!(
        result["boundaries"][0]["untested"],
        serde_json::json!(["1.9.99"])
    );
    assert_eq!(
        result["headline"],
        "Introduced in 1.9.99 or 1.10.0, gone in 1.10.2."
    );
}

#[test]
fn with_a_symptom_other_failures_are_neither_present_nor_absent() {
    let script = format!(
        "case $({VERSION}) in *1.9.1|*1.9.2) ;; *1.9.6) exit 9 ;; *) echo the bug $({VERSION}) ;; esac"
    );
    let scenario = format!(
        "matrix: {{ terraform: [1.9.1, 1.9.2, 1.9.6, 1.9.8, 1.10.0] }}\nfiles: {{}}\nsteps:\n  - shell: {script}\n"
    );
    let result = Folder::with_scenario(&scenario).json("bisect s.yaml --match 'the bug'", 0);
    assert_eq!(
        each(&result["segments"], "symptom"),
        ["absent", "unknown", "present"]
    );
    assert_eq!(
        result["headline"],
        "Introduced in 1.9.6 or 1.9.8, still in 1.10.0."
    );
}

#[test]
fn a_symptom_between_other_failures_is_not_said_to_come_or_go() {
    let versions = "--set 'terraform=[1.7.5, 1.8.5, 1.9.1, 1.9.2]'";
    let result = Folder::new().json(
        &format!(
            "bisect {} {versions} --match 'no expansion'",
            own("count-self-reference-panic")
        ),
        0,
    );
    assert_eq!(
        result["headline"],
        "First seen in 1.8.5, after another failure, last seen in 1.9.1, then another failure."
    );
}

#[test]
fn with_no_range_it_widens_from_the_reported_cell_and_stops_at_the_change() {
    let scenario = "reported: { terraform: 1.10.3 }\nfiles: {}\nsteps: [{ run: console, stdin: 'element([1], -1)' }]";
    let result = Folder::with_scenario(scenario).json("bisect s.yaml", 0);
    assert_eq!(result["boundaries"][0]["after"], "1.10.0");
    assert!(
        result["segments"][0]["first"]
            .as_str()
            .unwrap()
            .starts_with("1.9."),
        "{}",
        timeline(&result)
    );
}

#[test]
fn like_ends_prove_nothing_about_versions_that_were_not_run() {
    let scenario = "matrix: { terraform: [1.9.1, 1.9.2, 1.9.6, 1.9.8, 1.10.0, 1.10.2, 1.10.3] }\nfiles: {}\nsteps: [{ shell: sleep 7 }]";
    let result = Folder::with_scenario(scenario).json("bisect s.yaml --jobs 1", 0);
    assert!(
        result["headline"]
            .as_str()
            .unwrap()
            .contains("That proves nothing"),
        "{}",
        result["headline"]
    );
    assert_eq!(
        result["segments"][0]["inferred"].as_array().unwrap().len(),
        7 - result["probes"].as_u64().unwrap() as usize
    );
}

#[test]
fn a_reported_cell_that_does_not_fail_as_expected_is_pointed_out() {
    let scenario = "matrix: { terraform: [1.9.6, 1.9.8] }\nreported: { terraform: 1.9.8 }\nfiles: { a.tf: '' }\nexpect: [{ status: crash }]";
    Folder::with_scenario(scenario)
        .run("bisect s.yaml")
        .exits(1)
        .says("the reported cell: expected status crash, got ok")
        .says("Nothing changed in the range");
}

#[test]
fn two_ranges_need_an_axis() {
    let scenario =
        "matrix: { terraform: [1.9.6, 1.9.8], hashicorp/random: [3.5.0, 3.5.1] }\nfiles: {}";
    Folder::with_scenario(scenario)
        .run("bisect s.yaml")
        .exits(2)
        .says("Pass --axis terraform or --axis hashicorp/random");
}

#[test]
fn the_version_that_wrote_the_state_is_an_axis() {
    let sets = "--set hashicorp/tls=4.2.0 --set 'hashicorp/tls@apply=[4.0.6, 4.1.0, 4.2.0]'";
    let result = Folder::new().json(
        &format!("bisect {} {sets}", own("tls-path-length-upgrade-replace")),
        0,
    );
    assert_eq!(
        (&result["axis"], timeline(&result)),
        (
            &"hashicorp/tls@apply".into(),
            "4.0.6..4.1.0 ok, 4.2.0..4.2.0 ok".to_owned()
        )
    );
    assert!(
        result["segments"][0]["summary"]
            .as_str()
            .unwrap()
            .contains("forces replacement")
    );
}

#[test]
fn a_killed_bisect_resumes_and_a_finished_one_starts_afresh() {
    let folder = Folder::new();
    let steps = format!("steps: [{{ shell: 'sleep 0.3; {VERSION} | grep -c 1.10.; true' }}]");
    let versions = "[1.9.1, 1.9.2, 1.9.6, 1.9.8, 1.10.0, 1.10.2]";
    folder.write(
        "s.yaml",
        format!(
            "title: {:?}\nmatrix: {{ terraform: {versions} }}\nfiles: {{}}\n{steps}",
            folder.path("")
        ),
    );
    let mut first = folder
        .command("bisect s.yaml --jobs 1")
        .stderr(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut progress = BufReader::new(first.stderr.take().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap().starts_with("[2/")));
    first.kill().unwrap();
    first.wait().unwrap();

    let resumed = folder.json("bisect s.yaml", 0);
    assert_eq!(timeline(&resumed), "1.9.1..1.9.8 ok, 1.10.0..1.10.2 ok");
    assert!(resumed["notes"][0].as_str().unwrap().starts_with("Resumed"));
    assert!(
        !folder.json("bisect s.yaml", 0)["notes"]
            .to_string()
            .contains("Resumed")
    );
}
