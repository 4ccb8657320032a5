//! A run misses nothing that a terminal would show, and says it in Terraform's words.

use rstest::rstest;
use serde_json::json;

use crate::one_cell;
use crate::support::{Folder, each};

const BOX: &str = r#"
files:
  main.tf: |
    variable "name" { default = "old" }
    resource "terraform_data" "box" { input = { Name = var.name, Team = "a" } }
"#;

#[rstest]
fn a_change_to_an_existing_object_has_its_counts_and_values(
    #[values("text", "markdown", "html", "junit")] format: &str,
) {
    let folder = one_cell(&format!("{BOX}steps: [apply, plan -var name=new]"));
    let report = folder
        .run(&format!("run s.yaml --format {format}"))
        .exits(0)
        .stdout;
    let unescaped = report.replace("&quot;", "\"").replace("&gt;", ">");
    assert!(
        unescaped.contains("1 to change") && unescaped.contains(r#"input.Name: "old" -> "new""#),
        "{report}"
    );
    assert!(!report.contains("1 ok"), "{report}");
}

#[rstest]
fn an_error_comes_first_and_the_set_up_is_one_line(#[values("text", "markdown")] format: &str) {
    let scenario = r#"
files: { main.tf: 'resource "terraform_data" "x" { count = 60 }' }
steps: [apply, { run: plan, files: { bad.tf: 'output "o" { value = [1][5] }' } }]
"#;
    let report = one_cell(scenario)
        .run(&format!("run s.yaml --format {format}"))
        .exits(0)
        .stdout;
    assert!(
        report.find("Invalid index").unwrap() < report.find("apply: ok, 60 to add").unwrap(),
        "{report}"
    );
}

#[rstest]
#[case::a_value("Team.*a", "plan", "present")]
#[case::the_printed_plan("will be updated in-place", "plan -var name=new", "present")]
#[case::a_printed_value(r#""old" -> "new""#, "plan -var name=new", "present")]
#[case::the_plan_of_an_apply("will be updated in-place", "apply -var name=new", "present")]
#[case::something_else("must be replaced", "plan -var name=new", "absent")]
fn match_finds_what_a_terminal_shows(
    #[case] pattern: &str,
    #[case] step: &str,
    #[case] want: &str,
) {
    let result = one_cell(&format!(
        "{BOX}steps: [apply, {step}]\nmatch: {}",
        json!(pattern)
    ))
    .json("run s.yaml", 0);
    assert_eq!(
        result["outcomes"][result["cells"][0]["outcome"].as_str().unwrap()]["symptom"],
        want
    );
}

#[rstest]
fn a_crash_that_json_hides_is_seen(#[values("plan", "apply")] step: &str) {
    let scenario = r#"
reported: { hashicorp/time: 0.14.0 }
files:
  main.tf: |
    resource "time_rotating" "expired" {
      rotation_rfc3339 = "2020-01-01T00:00:00Z"
      triggers         = { 0 = "a" }
    }
    resource "time_static" "b" {
      triggers = { a = time_rotating.expired.triggers[0], b = time_rotating.expired.id }
    }
"#;
    let result = one_cell(&format!("{scenario}steps: [apply, {step}]")).json("run s.yaml", 0);
    assert_eq!(result["cells"][0]["status"], "crash", "{result:#}");
}

#[test]
fn drift_in_a_refresh_only_plan_is_another_outcome() {
    let scenario = r#"
reported: { hashicorp/local: 2.9.0 }
files:
  main.tf: |
    resource "local_file" "f" {
      filename = "f"
      content  = "a"
    }
variants: { calm: {}, drift: { env: { GONE: f } } }
steps: [apply, shell: rm -f $GONE, plan -refresh-only]
"#;
    let ran = one_cell(scenario).run("run s.yaml").exits(0);
    ran.says("local_file.f: deleted outside of Terraform")
        .says("1 ok, 1 with drift");
}

#[test]
fn a_tofu_file_runs_on_opentofu_and_is_named_where_it_is_not_read() {
    let folder =
        Folder::with_scenario("files: { main.tofu: 'output \"a\" { value = 1 }', b.tf: '' }");
    assert_eq!(
        folder.json("run s.yaml", 0)["cells"][0]["steps"][0]["outputs"]["a"],
        1
    );
    folder
        .run("run s.yaml --set terraform=1.9.8")
        .exits(0)
        .says("does not read main.tofu");
}

#[rstest]
#[case("warning: []", 1)]
#[case("warning: null", 1)]
#[case("warning: [undeclared variable]", 0)]
#[case("error: []", 0)]
#[case("stdout: ''", 2)]
fn a_rule_can_expect_no_warnings_or_no_errors(#[case] rule: &str, #[case] code: i32) {
    let scenario =
        format!("files: {{ main.tf: '', terraform.tfvars: 'a = 1' }}\nexpect: [{{ {rule} }}]");
    one_cell(&scenario).run("run s.yaml").exits(code);
}

#[test]
fn every_run_is_held_to_the_rule() {
    let step = "shell: grep -q '^[0-3]' /proc/sys/kernel/random/uuid && echo wrong || echo right";
    let folder = one_cell(&format!(
        "files: {{}}\nrepeat: 50\nsteps:\n  - {step}\nexpect: [stdout: right]"
    ));
    folder.run("run s.yaml").exits(1).says("got wrong");
}

#[test]
fn a_snapshot_leaves_out_a_random_word_and_a_pick_from_few() {
    let script = "echo pick $(grep -c '^[0-3]' /proc/sys/kernel/random/uuid)$(grep -c '^[0-7]' /proc/sys/kernel/random/uuid)
        echo Error: the bucket z$(tr -dc g-z </dev/urandom | head -c 8) was refused >&2; exit 1";
    let folder = one_cell(&format!("files: {{}}\nsteps: [shell: {}]", json!(script)));
    folder
        .run("run s.yaml --update")
        .exits(0)
        .says("the bucket <any-word> was refused")
        .says("pick <varies>");
    for _ in 0..4 {
        folder.run("run s.yaml").exits(0).says("As expected");
    }
}

#[test]
fn a_snapshot_folder_that_cannot_be_made_is_named() {
    let folder = one_cell(BOX);
    folder.write("snapshots", "");
    folder
        .run("run s.yaml --update")
        .exits(3)
        .says("cannot make the folder");
}

#[test]
fn a_timeout_of_a_busy_step_that_had_company_is_run_again_alone() {
    let scenario = r#"
files: {}
variants:
  busy: { steps: [{ shell: 'while :; do :; done', timeout: 2s }] }
  idle: { steps: [{ shell: 'sleep 60', timeout: 4s }] }
"#;
    let result = one_cell(scenario).json("run s.yaml --jobs 2", 0);
    assert_eq!(each(&result["cells"], "status"), ["timeout"; 2]);
    let logs = std::path::Path::new(result["cells"][0]["log"].as_str().unwrap())
        .parent()
        .unwrap();
    let names: Vec<_> = logs
        .read_dir()
        .unwrap()
        .map(|log| log.unwrap().file_name().into_string().unwrap())
        .collect();
    assert_eq!(
        names.iter().filter(|name| name.contains("busy")).count(),
        2,
        "{names:?}"
    );
}

#[test]
fn a_resource_named_data_is_no_data_source() {
    let scenario = r#"
matrix: { terraform: [0.13.7, 1.3.9], hashicorp/random: 3.1.0 }
files: { main.tf: 'resource "random_id" "data" { byte_length = 1 }' }
"#;
    Folder::with_scenario(scenario)
        .run("run s.yaml")
        .exits(0)
        .says("1 outcome")
        .says("random_id.data: create");
}

#[rstest]
#[case::still_crashes("1.8.5", 1)]
#[case::fails_in_another_way("1.9.2", 125)]
fn git_bisect_follows_the_symptom_of_the_reported_cell(#[case] version: &str, #[case] code: i32) {
    let scenario = r#"
reported: { terraform: 1.9.1 }
files: { main.tf: 'resource "terraform_data" "a" { count = terraform_data.a[0].input }' }
"#;
    Folder::with_scenario(scenario)
        .run(&format!(
            "run s.yaml --git-bisect --set terraform={version}"
        ))
        .exits(code);
}
