//! `triage` reproduces what a report claims, and nothing else.

use rstest::rstest;
use serde_json::Value;

use crate::support::Folder;
use crate::{file, issue, scenario};

const PLAN: &str = "1. `terraform plan`";
const NEGATIVE_INDEX: &str = "Error: Error in function call\n\n  on main.tf line 1, in output \"last\":\n   1:   value = element([1, 2], -1)\n\n\
                              Call to function \"element\" failed: cannot use element function with a negative index.";
const LAST: &str = "output \"last\" {\n  value = element([1, 2], -1)\n}";

/// The bisect is kept to two versions, so that few binaries are fetched.
fn triage(folder: &Folder, text: &str, code: i32) -> Value {
    folder.write("issue.md", text);
    folder.json(
        "triage issue.md -o bug.yaml --set 'terraform=[1.9.8, 1.10.0]' --axis terraform",
        code,
    )
}

#[test]
fn an_excerpt_is_repaired_and_the_axis_is_found_by_trying() {
    let folder = Folder::new();
    let code = format!(
        "resource \"random_string\" \"a\" {{\n  ...\n  keepers = {{ a = var.a, b = local.b, c = random_id.c.hex }}\n}}\n{LAST}"
    );
    folder.write(
        "issue.md",
        issue(
            "Terraform v1.9.8\n+ provider registry.terraform.io/hashicorp/random v3.6.0",
            &code,
            NEGATIVE_INDEX,
            PLAN,
        ),
    );
    let result = folder.json(
        "triage issue.md -o bug.yaml --set 'terraform=[1.9.8, 1.10.0]'",
        0,
    );
    assert_eq!(result["verdict"], "reproduced");
    assert_eq!(result["bisect"]["axis"], "terraform");
    assert_eq!(result["bisect"]["boundaries"][0]["after"], "1.10.0");
    assert_eq!(result["newest"]["symptom"], "absent");
    for assumption in [
        "omitted code",
        "var.a",
        "local.b",
        "random_id.c",
        "length in resource",
    ] {
        assert!(
            result["assumed"].to_string().contains(assumption),
            "{result:#}"
        );
    }
    assert!(!file(&scenario(&folder.read("bug.yaml")), "main.tf").contains("random"));
    folder.run("run bug.yaml").exits(0);
}

#[test]
fn a_bisect_of_a_bystander_provider_points_at_the_core() {
    let folder = Folder::new();
    let code = format!("resource \"random_pet\" \"a\" {{}}\n{LAST}");
    folder.write(
        "issue.md",
        issue(
            "Terraform v1.9.8\n+ provider registry.terraform.io/hashicorp/random v3.6.0",
            &code,
            NEGATIVE_INDEX,
            PLAN,
        ),
    );
    folder.run("import issue.md -o bug.yaml").exits(0);
    folder
        .run("bisect bug.yaml --set 'hashicorp/random=[3.5.1, 3.6.0]'")
        .exits(0)
        .says("try --axis terraform");
}

#[test]
fn a_configuration_is_built_from_the_error() {
    let result = triage(
        &Folder::new(),
        &issue("Terraform v1.9.8", "", NEGATIVE_INDEX, PLAN),
        0,
    );
    assert!(
        result["assumed"]
            .to_string()
            .contains("built from the lines")
    );
}

#[rstest]
#[case::healthy("output \"last\" {\n  value = 1\n}", NEGATIVE_INDEX)]
#[case::same_summary("output \"last\" {\n  value = element([], 0)\n}", NEGATIVE_INDEX)]
#[case::other_block(
    "output \"last\" { value = 1 }\noutput \"b\" {\n  value = element([1], -1)\n}",
    NEGATIVE_INDEX
)]
#[case::no_crash(LAST, "panic: the list is too short")]
fn a_wrong_claim_is_not_reproduced(#[case] code: &str, #[case] actual: &str) {
    let result = triage(
        &Folder::new(),
        &issue("Terraform v1.9.8", code, actual, PLAN),
        1,
    );
    assert_eq!(result["verdict"], "not-reproduced");
    assert!(result["tried"][0].as_str().unwrap().contains("1.9.8"));
}

#[rstest]
#[case::made_up_value(
    "locals {\n  zones = concat(var.zones, [])\n}\noutput \"a\" {\n  value = local.zones[5]\n}",
    "Error: Invalid index\n\nThe given key does not identify an element in this collection value",
    "The real var.zones"
)]
#[case::absent_file(
    "output \"a\" {\n  value = file(\"a.txt\")\n}",
    "Error: Invalid function argument",
    "A file or a program"
)]
#[case::no_claim(LAST, "It is wrong.", "What goes wrong")]
#[case::no_configuration("", "Error: It is wrong", "The configuration")]
#[case::terragrunt(
    "include {\n  path = \"..\"\n}",
    "Error: It is wrong",
    "Terragrunt report"
)]
fn what_is_missing_is_asked_for(#[case] code: &str, #[case] actual: &str, #[case] missing: &str) {
    let result = triage(
        &Folder::new(),
        &issue("Terraform v1.9.8", code, actual, PLAN),
        3,
    );
    assert_eq!(result["verdict"], "incomplete");
    assert!(
        result["missing"].to_string().contains(missing),
        "{result:#}"
    );
}

#[test]
fn a_secret_in_the_reported_message_is_not_repeated() {
    let code = "locals {\n  password = \"Xq7wPb2mLs94\"\n}";
    let result = triage(
        &Folder::new(),
        &issue(
            "Terraform v1.9.8",
            code,
            "Error: Xq7wPb2mLs94 was refused",
            PLAN,
        ),
        1,
    );
    assert!(result["claim"].as_str().unwrap().ends_with("was refused"));
    assert!(!result.to_string().contains("Xq7wPb2mLs94"), "{result:#}");
}

#[test]
fn steps_that_were_taken_for_granted_are_added() {
    let code = "resource \"terraform_data\" \"a\" {\n  triggers_replace = timestamp()\n}";
    let plan = "  # terraform_data.a must be replaced\n      ~ triggers_replace = \"a\" -> (known after apply) # forces replacement";
    let folder = Folder::new();
    triage(&folder, &issue("Terraform v1.9.8", code, plan, PLAN), 0);
    assert!(crate::steps(&scenario(&folder.read("bug.yaml"))).contains("apply"));
}

#[test]
fn the_nearest_release_stands_in_and_the_time_limit_holds() {
    let folder = Folder::new();
    folder.write(
        "issue.md",
        issue(
            "Terraform v1.9.99",
            "output \"a\" { value = 1 }",
            "Error: Wrong",
            PLAN,
        ),
    );
    let result = folder.json("triage issue.md -o bug.yaml", 1);
    assert!(
        result["assumed"]
            .to_string()
            .contains("1.9.99 cannot be had, so 1.9.8 was run")
    );
    let late = folder.json("triage issue.md -o late.yaml --time-limit 1ms", 3);
    assert_eq!(
        late["notes"][0],
        "The search was stopped by the time limit."
    );
}

/// The verdict on `text`, with a bisect that has only one version to run.
fn at_one_version(text: &str, code: i32) -> Value {
    let folder = Folder::new();
    folder.write("issue.md", text);
    let result = folder.json(
        "triage issue.md -o bug.yaml --set terraform=1.9.8 --axis terraform",
        code,
    );
    if code == 0 {
        folder.run("run bug.yaml").exits(0);
    }
    result
}

#[rstest]
#[case::console_value("", "> max(2, 7)\n7", "", "`console` prints 7")]
#[case::console_error(
    "element([1, 2], -1)",
    NEGATIVE_INDEX,
    "1. `terraform console`",
    "negative index"
)]
#[case::no_first_line(
    LAST,
    "Call to function \"element\" failed: cannot use element\nfunction with a negative index.",
    PLAN,
    "Error in function call"
)]
#[case::panic_in_a_function(
    "output \"a\" {\n  value = transpose({ a = null })\n}",
    "It panics.",
    PLAN,
    "panic in function implementation"
)]
#[case::arrow(
    "output \"last\" {\n  value = element([1, 2], -1) <-- this one fails\n}",
    NEGATIVE_INDEX,
    PLAN,
    "negative index"
)]
fn a_symptom_is_found_in_any_form(
    #[case] code: &str,
    #[case] actual: &str,
    #[case] steps: &str,
    #[case] seen: &str,
) {
    let result = at_one_version(&issue("Terraform v1.9.8", code, actual, steps), 0);
    assert!(result["observed"].to_string().contains(seen), "{result:#}");
}

#[rstest]
#[case::console_value("", "> max(2, 7)\n2")]
#[case::no_first_line(LAST, "Call to function \"element\" failed: the list is not sorted.")]
#[case::ordinary_error(LAST, "It panics.")]
fn a_wrong_claim_in_any_form_is_not_reproduced(#[case] code: &str, #[case] actual: &str) {
    at_one_version(&issue("Terraform v1.9.8", code, actual, ""), 1);
}

#[rstest]
#[case::accepted("output \"a\" { value = 1 }", 0, "reproduced")]
#[case::refused("output \"a\" { value = 1 + \"x\" }", 1, "not-reproduced")]
#[case::made_up("output \"a\" { value = var.a }", 3, "incomplete")]
fn success_can_be_the_symptom(#[case] code: &str, #[case] exit: i32, #[case] verdict: &str) {
    let text = issue("1.9.8", code, "Success! The configuration is valid.", "")
        + "### Expected Behavior\n\nIt should report an error.\n";
    assert_eq!(at_one_version(&text, exit)["verdict"], verdict);
}

#[test]
fn a_provider_that_nothing_uses_is_configured_or_left_out() {
    let code = "terraform {\n  required_providers {\n    absent = { source = \"example/absent\" }\n  }\n}\n\
                provider \"tls\" {\n  proxy {\n    url = \"ftp://example.com\"\n  }\n}";
    let versions = "Terraform v1.9.8\n+ provider registry.terraform.io/hashicorp/tls v4.0.6";
    let error = "Error: Invalid URL scheme";
    let assumed = at_one_version(&issue(versions, code, error, PLAN), 0)["assumed"].to_string();
    assert!(assumed.contains("Nothing uses hashicorp/tls"), "{assumed}");
    assert!(
        assumed.contains("example/absent cannot be had"),
        "{assumed}"
    );
}

#[test]
fn the_time_limit_stops_a_step_that_hangs() {
    let code = "resource \"terraform_data\" \"a\" {\n  provisioner \"local-exec\" {\n    command = \"sleep 600\"\n  }\n}";
    let folder = Folder::new();
    let text = issue(
        "Terraform v1.9.8",
        code,
        "Error: Wrong",
        "1. `terraform apply`",
    );
    folder.write("issue.md", text);
    let result = folder.json("triage issue.md -o bug.yaml --time-limit 2s", 3);
    assert_eq!(
        result["notes"][0],
        "The search was stopped by the time limit."
    );
}

#[test]
fn the_crash_in_the_title_is_tried_if_the_error_in_the_text_does_not_show() {
    let code = "output \"a\" {\n  value = transpose({ a = null })\n}";
    let text = issue("Terraform v1.9.8", code, "Error: Something else", PLAN);
    let result = at_one_version(&format!("# Crash in transpose\n\n{text}"), 0);
    assert!(result["assumed"].to_string().contains("the title"));
}

#[test]
fn the_target_of_an_import_and_the_keys_of_a_variable_are_supplied() {
    let code = "variable \"ids\" {\n  type = map(string)\n  default = {}\n}\n\
                import {\n  to = module.a.terraform_data.b\n  id = var.ids[\"blue\"]\n}";
    let result = at_one_version(&issue("Terraform v1.9.8", code, "Error: Wrong", PLAN), 1);
    let assumed = result["assumed"].to_string();
    assert!(
        assumed.contains("terraform_data.b is referred to"),
        "{assumed}"
    );
    assert!(assumed.contains("{ blue = "), "{assumed}");
}
