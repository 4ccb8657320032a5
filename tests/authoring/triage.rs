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
