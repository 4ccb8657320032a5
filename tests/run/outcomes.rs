//! One behaviour is one outcome, and different behaviours never share one.

use itertools::Itertools;
use rstest::rstest;
use serde_json::Value;

use crate::one_cell;
use crate::support::{Folder, each};

const CORES: &str =
    "--set 'terraform=[0.12.31, 0.13.7, 1.3.9, 1.9.8, 1.15.5]' --set opentofu=1.9.1";

fn distinct(result: &Value) -> usize {
    each(&result["cells"], "outcome")
        .into_iter()
        .unique()
        .count()
}

fn findings(result: &Value) -> String {
    result["cells"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|cell| cell["findings"].as_array().unwrap())
        .join("\n")
}

#[test]
fn changes_and_outputs_do_not_depend_on_the_core_or_on_json() {
    let scenario = r#"
matrix: { hashicorp/random: 3.1.0 }
files:
  main.tf: |
    variable "size" { default = 4 }
    resource "random_string" "s" { length = var.size }
    output "size" { value = { n = random_string.s.length } }
    output "hidden" {
      value     = random_string.s.result
      sensitive = true
    }
steps: [apply, plan -var size=5, apply -var size=5]
"#;
    let result = Folder::with_scenario(scenario).json(&format!("run s.yaml {CORES}"), 0);
    assert_eq!(distinct(&result), 1, "{:#}", result["outcomes"]);
    let plan = &result["cells"][0]["steps"][1];
    assert_eq!(
        plan["changes"],
        serde_json::json!([{ "address": "random_string.s", "action": "replace", "forced_by": ["length"] }])
    );
    assert_eq!(
        plan["outputs"],
        serde_json::json!({ "hidden": "(sensitive)", "size": { "n": 5 } })
    );
}

#[rstest]
#[case::random_output(
    "output \"v\" { value = { id = uuid(), size = 3 } }",
    "The output v.id in step apply differs"
)]
#[case::clock(
    "output \"v\" { value = timeadd(timestamp(), \"48h\") }",
    "The output v in step apply differs"
)]
#[case::id_in_an_error("output \"v\" { value = tonumber(uuid()) }", "differs between runs")]
fn a_value_that_varies_is_named_and_left_out(#[case] configuration: &str, #[case] finding: &str) {
    let folder = one_cell(&format!(
        "files: {}\nsteps: [apply]",
        serde_json::json!({ "main.tf": configuration })
    ));
    let (several, alone) = (
        folder.json("run s.yaml --set 'terraform=[1.9.6, 1.9.8, 1.10.0]'", 0),
        folder.json("run s.yaml", 0),
    );
    assert_eq!(distinct(&several), 1, "{:#}", several["outcomes"]);
    assert_eq!(alone["cells"][0]["outcome"], several["cells"][0]["outcome"]);
    assert!(findings(&alone).contains(finding), "{}", findings(&alone));
}

#[test]
fn a_real_difference_beside_a_varying_value_is_kept() {
    let variants =
        "variants: { a: { env: { X: up } }, b: { env: { X: down } }, c: { env: { X: up } } }";
    let scenario = format!(
        "files: {{}}\n{variants}\nsteps: [{{ shell: 'echo id=$(cat /proc/sys/kernel/random/uuid) $X' }}]"
    );
    let result = one_cell(&scenario).json("run s.yaml", 0);
    let [a, b, c] = each(&result["cells"], "outcome")[..] else {
        panic!("three cells")
    };
    assert!(a == c && a != b, "{:#}", result["outcomes"]);
}

#[rstest]
#[case::nothing("", 2)]
#[case::regex_and_output("mask: ['req-[a-z]+', { output: tag }]", 1)]
#[case::regex_only("mask: ['req-[a-z]+']", 2)]
#[case::unwatched("watch: [errors]", 1)]
#[case::symptom("match: req-", 1)]
fn mask_watch_and_match_decide_what_counts(#[case] setting: &str, #[case] outcomes: usize) {
    let scenario = r#"
files:
  main.tf: |
    variable "x" {}
    output "id" { value = "req-${var.x}" }
    output "tag" { value = var.x }
variants: { a: { env: { TF_VAR_x: aa } }, b: { env: { TF_VAR_x: bb } } }
"#;
    assert_eq!(
        distinct(&one_cell(&format!("{scenario}{setting}")).json("run s.yaml", 0)),
        outcomes
    );
}

#[test]
fn warnings_count_by_default_and_values_only_when_watched() {
    let scenario = r#"
files:
  main.tf: |
    variable "x" {}
    resource "terraform_data" "d" { input = var.x }
    check "c" {
      assert {
        condition     = var.x == "a"
        error_message = "Not a."
      }
    }
variants: { a: { env: { TF_VAR_x: a } }, b: { env: { TF_VAR_x: b } }, c: { env: { TF_VAR_x: c } } }
steps: [apply]
"#;
    let outcomes =
        |watch: &str| distinct(&one_cell(&format!("{scenario}{watch}")).json("run s.yaml", 0));
    assert_eq!(
        ["watch: [errors]", "", "watch: [values]"].map(outcomes),
        [1, 2, 3]
    );
}

#[test]
fn a_provider_that_lacks_its_loader_has_it_named() {
    let scenario = "files: { main.tf: 'resource \"random_id\" \"a\" { byte_length = 1 }' }";
    let result = one_cell(scenario).json(
        "run s.yaml --profile stand-in --set image=alpine --set hashicorp/random=3.9.0",
        0,
    );
    assert!(
        findings(&result)
            .contains("The provider random needs the loader /lib64/ld-linux-x86-64.so.2"),
        "{result:#}"
    );
}

#[test]
fn a_timeout_names_what_was_running() {
    let provisioner = "resource \"terraform_data\" \"a\" {\n provisioner \"local-exec\" { command = \"sleep 600\" }\n}";
    let scenario = format!(
        "files: {}\nsteps: [{{ run: apply, timeout: 4s }}]",
        serde_json::json!({ "main.tf": provisioner })
    );
    let result = one_cell(&scenario).json("run s.yaml", 0);
    assert_eq!(result["cells"][0]["status"], "timeout");
    assert!(
        findings(&result).contains("terraform apply") && findings(&result).contains("sleep 600"),
        "{}",
        findings(&result)
    );
}

#[test]
fn a_go_program_that_ignores_the_interrupt_has_its_stacks_dumped() {
    // Opening a pipe that nobody writes to blocks the core for ever.
    let scenario = "files: {}\nsteps: [{ shell: \"mkfifo x.tf; trap '' INT; exec terraform validate\", timeout: 1s }]";
    let result = one_cell(scenario).json("run s.yaml", 0);
    assert!(
        result["cells"][0]["steps"][0]["log"]
            .as_str()
            .unwrap()
            .contains("goroutine "),
        "{result:#}"
    );
    assert!(findings(&result).contains("stack dumps"));
}

/// Watching values makes the harness ask `show -json`. Without that it reads the plan itself.
#[test]
fn outputs_read_from_the_plan_file_are_those_that_show_gives() {
    let scenario = r#"
matrix: { terraform: [1.3.9, 1.5.7, 1.9.8, 1.15.5], opentofu: [1.9.1, 1.11.5] }
variants: { plain: {}, numbers: { files: { n.tf: 'output "n" { value = [0.1, 1e30, 2.5] }' } } }
files:
  main.tf: |
    variable "v" { default = "first" }
    module "m" { source = "./m" }
    output "text" { value = "${var.v} é\n" }
    output "nothing" { value = null }
    output "later" { value = timestamp() }
    output "mixed" { value = { z = [1, -7, true, null, timestamp()], a = toset(["b", "a"]), u = timestamp(), e = {} } }
    output "hidden" {
      value     = module.m.inner
      sensitive = true
    }
  m/main.tf: output "inner" { value = 1 }
  gone.tf: output "gone" { value = "soon" }
steps:
  - plan
  - apply
  - { run: plan -var v=second, files: { gone.tf: null } }
"#;
    let plans = |watch: &str| {
        let result = Folder::with_scenario(&format!("{scenario}{watch}")).json("run s.yaml", 0);
        // Only the first cell to end with an outcome keeps its log.
        let cells = result["cells"].as_array().unwrap().iter();
        let plain = cells.filter(|cell| cell["axes"]["variant"] == "plain");
        let mut logs = plain.filter_map(|cell| cell["steps"][0]["log"].as_str());
        let asked_show = logs.next().unwrap().contains(" show -json ");
        let cells = result["cells"].as_array().unwrap().iter();
        (
            asked_show,
            cells
                .map(|cell| [0, 2].map(|step| cell["steps"][step]["outputs"].clone()))
                .collect_vec(),
        )
    };
    let ((own_asked, own), (asked, shown)) =
        (plans("watch: [outputs]"), plans("watch: [outputs, values]"));
    assert_eq!((own_asked, asked), (false, true));
    assert_eq!(own, shown);
    assert_eq!(own[0][1]["text"], "second é\n");
}

#[rstest]
#[case::validate("steps: [validate]\nfiles: { main.tf: 'output \"a\" { value = local.b }' }")]
#[case::cycle(
    "repeat: 3\nfiles: { main.tf: \"locals {\\n a = local.b\\n b = local.c\\n c = local.a\\n}\" }"
)]
#[case::syntax_error("files: { main.tf: 'output \"a\" { value = }' }")]
#[case::warnings_picked_at_random(
    "watch: [warnings]\nrepeat: 3\nfiles: { main.tf: '', terraform.tfvars: \"a=1\\nb=1\\nc=1\\nd=1\\ne=1\\n\" }"
)]
fn one_behaviour_is_one_outcome_on_every_core(#[case] scenario: &str) {
    let result = Folder::with_scenario(scenario).json(&format!("run s.yaml {CORES}"), 0);
    assert_eq!(distinct(&result), 1, "{:#}", result["outcomes"]);
    assert_eq!(
        result["cells"][0]["steps"][0]["diagnostics"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[rstest]
#[case::id_is_empty("output \"v\" { value = var.b ? \"\" : uuid() }", "steps: [apply]")]
#[case::path_with_digits("output \"v\" { value = \"/tmp/backup-20240101/${var.b}\" }", "")]
#[case::masked_exit_code("", "mask: ['[0-9]+']\nsteps: [shell: 'exit ${#TF_VAR_b}']")]
#[case::order_of_a_replacement(
    "resource \"terraform_data\" \"a\" {}",
    r#"steps: [apply, {shell: 'echo "resource \"terraform_data\" \"a\" {" >a_override.tf;
        echo "lifecycle { create_before_destroy = $TF_VAR_b }" >>a_override.tf; echo "}" >>a_override.tf'},
        plan -replace=terraform_data.a]"#
)]
fn a_small_difference_is_another_outcome(#[case] configuration: &str, #[case] rest: &str) {
    let files =
        serde_json::json!({ "main.tf": configuration, "b.tf": "variable \"b\" { type = bool }" });
    let variants =
        "variants: { on: { env: { TF_VAR_b: true } }, off: { env: { TF_VAR_b: false } } }";
    let result = one_cell(&format!("files: {files}\n{variants}\n{rest}")).json("run s.yaml", 0);
    assert_eq!(distinct(&result), 2, "{:#}", result["outcomes"]);
}

#[test]
fn an_apply_is_one_outcome_as_text_and_as_json() {
    let scenario = r#"
files: { main.tf: 'resource "terraform_data" "a" { triggers_replace = timestamp() }' }
variants: { json: { steps: [apply, apply] }, text: { steps: [apply, apply -json=false] } }
"#;
    let result = one_cell(scenario).json("run s.yaml", 0);
    assert_eq!(
        (
            distinct(&result),
            &result["cells"][1]["steps"][1]["changes"][0]["action"]
        ),
        (1, &"replace".into())
    );
}

/// A script stands in for a core that loses its provider's trace in half of its runs.
#[test]
fn a_provider_that_dies_with_no_trace_is_run_again() {
    let script = "echo 'Error: Plugin did not respond' >&2
        grep -q '^[0-7]' /proc/sys/kernel/random/uuid && printf 'Stack trace from the p:\\npanic: boom\\n' >&2; exit 1";
    let variants = (0..48).map(|number| format!("v{number}: {{}}")).join(", ");
    let scenario = format!(
        "files: {{}}\nvariants: {{ {variants} }}\nsteps: [shell: {}]",
        Value::from(script)
    );
    let result = one_cell(&scenario).json("run s.yaml", 0);
    let lost_it_once = |cell: &Value| {
        let ending = format!("-{}.log", cell["axes"]["variant"].as_str().unwrap());
        let folder = std::path::Path::new(cell["log"].as_str().unwrap())
            .parent()
            .unwrap();
        let logs = folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let mut logs = logs.filter(|path| path.to_str().unwrap().ends_with(&ending));
        logs.any(|path| {
            !std::fs::read_to_string(path)
                .unwrap()
                .contains("\npanic: boom")
        })
    };
    let mut crashes = result["cells"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|cell| cell["status"] == "crash");
    assert!(crashes.any(lost_it_once), "{:#}", result["outcomes"]);
}
