//! `import` reads the many ways in which people write the same thing.

use itertools::Itertools;
use rstest::rstest;
use serde_json::json;
use tfrepro::import::parse;
use tfrepro::scenario::{Scenario, Status};

use crate::{file, issue, paths, steps};

const VERSION: &str = "Terraform v1.9.8";
const CODE: &str = "variable \"sizes\" {\n  default = [\"s\"]\n}\noutput \"sum\" {\n  value = 2\n}";
const ERROR: &str = "╷\n│ Error: Unsupported argument\n│\n│   on main.tf line 9, in resource \"a_b\" \"c\":\n│    9:   shade = 1\n│\n│ An argument named \"shade\" is not\n│ expected here. Did you mean another?\n╵";
const PATTERN: &str = "Unsupported argument.*An argument named \"shade\" is not expected here";

fn read(text: &str) -> Scenario {
    parse(text).unwrap().scenario
}

fn pattern(text: &str) -> String {
    read(text).symptom.unwrap().to_string()
}

#[rstest]
fn a_prefix_that_lines_share_is_removed(
    #[values(
        "",
        "job\tPlan\t2031-02-03T04:05:@.12Z ",
        "web-1  | ",
        "04:05:@  ",
        "[04:05:@] [Step 2/3] ",
        "04:05:@.001 STDERR [unit] tofu: ",
        "some tool> "
    )]
    prefix: &str,
    #[values("│ ", "\u{393}öé ", "â”‚ ", "[31m│[0m ", "")] edge: &str,
) {
    let lines = ERROR.lines().enumerate().map(|(number, line)| {
        let line = line
            .replace("│ ", edge)
            .replace('│', if line == "│" { edge } else { "│" });
        format!("{}{line}", prefix.replace('@', &format!("{number:02}")))
    });
    assert_eq!(
        pattern(&issue(VERSION, CODE, &lines.collect_vec().join("\n"), "")),
        PATTERN
    );
}

#[rstest]
#[case::same_line(format!("```{CODE}```"))]
#[case::one_backtick(format!("`{CODE}`"))]
#[case::typographic(format!("```\n{}\n```", CODE.replace(" \"", " “").replace("[\"", "[“").replace('"', "”")))]
#[case::in_details(format!("<details>\n<summary>Code</summary>\n```hcl\n{CODE}\n```\n</details>"))]
#[case::quoted(format!("> ```\n> {}\n> ```", CODE.replace('\n', "\n> ")))]
#[case::in_a_list(format!("1. Use:\n\n   ```\n   {}\n   ```", CODE.replace('\n', "\n   ")))]
#[case::after_words(format!("Like so: ```hcl\n{CODE}\n```"))]
fn code_is_found_however_it_is_fenced(#[case] code: String) {
    let scenario = read(&format!(
        "### Configuration\n\n{code}\n\n### Actual Behavior\n\n{ERROR}"
    ));
    assert_eq!(file(&scenario, "main.tf").trim_end(), CODE);
    assert_eq!(scenario.symptom.unwrap().as_str(), PATTERN);
}

#[rstest]
fn a_file_is_named_in_any_usual_way(
    #[values(
        "m/in.tf",
        "m/in.tf:",
        "./m/in.tf:",
        "# File: m/in.tf",
        "// m\\in.tf",
        "$ cat m/in.tf",
        "--- m/in.tf ---"
    )]
    name: &str,
) {
    let code = format!("module \"m\" {{\n  source = \"./m\"\n}}\n\n{name}\nvariable \"size\" {{}}");
    assert_eq!(
        paths(&read(&issue(VERSION, &code, "", ""))),
        ["main.tf", "m/in.tf"]
    );
}

#[test]
fn templates_are_kept_and_alternatives_are_not_merged() {
    let code =
        "output \"a\" { value = templatefile(\"t/x.tftpl\", {}) }\n\n./t/x.tftpl:\n\nHi ${who}";
    assert_eq!(
        file(&read(&issue(VERSION, code, "", "")), "t/x.tftpl"),
        "Hi ${who}\n"
    );
    let pin = |version| {
        format!("terraform {{\n  required_providers {{\n    local = \"{version}\"\n  }}\n}}\n")
    };
    let draft = parse(&issue(
        VERSION,
        &format!("One:\n{}\nTwo:\n{}", pin(1), pin(2)),
        "",
        "",
    ))
    .unwrap();
    assert_eq!(file(&draft.scenario, "main.tf"), pin(1));
    assert!(draft.notes.concat().contains("given twice"));
}

#[rstest]
#[case("```\nterraform plan \\\n  -lock=false\n```", json!(["plan -lock=false"]))]
#[case("1. terraform.exe -chdir=. plan –lock=false -var “a=b c”", json!(["plan -lock=false -var 'a=b c'"]))]
#[case("1. `terraform plan`\n\nDo not run `terraform destroy`.", json!(["plan"]))]
#[case("1. `tofu apply`\n2. `tofu output -raw sum`", json!(["apply", "output -raw sum"]))]
#[case("1. Run `terragrunt plan`\n2. It stops while the plan is shown", json!(["plan"]))]
#[case("1. Apply it, then start a plan", json!(["apply", "plan"]))]
#[case("```\n$ terraform plan\nNow run \"terraform apply\" to go on.\n```", json!(["plan"]))]
#[case("1. Apply with 1.5.7\n2. Upgrade to 1.9.8", json!([{ "run": "apply", "with": { "terraform": "1.5.7" } }, "plan"]))]
fn commands_are_read_and_prose_is_not(#[case] text: &str, #[case] want: serde_json::Value) {
    assert_eq!(
        steps(&read(&issue(VERSION, CODE, "", text))),
        want.to_string()
    );
}

#[rstest]
#[case(
    "### OpenTofu Version\n\n```\n1.8.0...1.9.1\n```",
    "opentofu",
    ">= 1.8.0, <= 1.9.1"
)]
#[case("### OpenTofu Version\n\nThe newest", "opentofu", "latest")]
#[case(
    "### Versions\n\nKubernetes provider version: 2.37.1",
    "hashicorp/kubernetes",
    "2.37.1"
)]
#[case(
    "Stack trace from the terraform-provider-random_v3.6.0_x5 plugin:",
    "hashicorp/random",
    "3.6.0"
)]
fn versions_are_found(#[case] text: &str, #[case] axis: &str, #[case] want: &str) {
    let matrix = read(text).matrix;
    assert_eq!(
        matrix.get(&axis.parse().unwrap()).unwrap().to_string(),
        want
    );
}

#[test]
fn go_modules_are_not_providers() {
    let text = issue(
        VERSION,
        CODE,
        "[DEBUG] using github.com/zclconf/go-cty v1.14.4",
        "",
    );
    assert!(!parse(&text).unwrap().notes.concat().contains("Listed"));
}

#[test]
fn a_symptom_need_not_be_an_error() {
    let rule = |text: &str| read(text).expect.remove(0);
    assert_eq!(
        rule(&issue(VERSION, CODE, "It crashes. See the gist.", "")).status,
        Some(Status::Crash)
    );
    let values =
        issue(VERSION, CODE, "  + sum = 3", "") + "\n### Expected Behavior\n\n  + sum = 4\n";
    assert_eq!(rule(&values).outputs["sum"], 3);
    let warning =
        "## Description\n\n```\nWarning: Going away\n\n  on a.tf line 3:\n   3: a = b\n```";
    assert!(rule(warning).warning.is_some() && pattern(warning) == "Going away");
    let actual = |text: &str| pattern(&issue(VERSION, CODE, text, ""));
    assert_eq!(
        actual("  # a_b.c will be updated in-place\n      ~ size = 1 -> 2"),
        "will be updated in-place"
    );
    assert_eq!(
        actual("Plan: 0 to add, 2 to change, 0 to destroy."),
        r"\b0 to add, 2 to change, 0 to destroy"
    );
}

#[test]
fn terragrunt_is_refused() {
    let error = parse(&issue(
        VERSION,
        "dependency \"a\" {\n  config_path = \"../a\"\n}\nterraform {\n  source = \"../m\"\n}",
        "",
        "",
    ));
    assert!(error.unwrap_err().to_string().contains("Terragrunt report"));
}

#[rstest]
#[case::prompt("", "$ terraform console\n> max(1, 2)\n1", "")]
#[case::the_one_that_fails("", "> max(1, 2)\nError: It is not so\n> min(1, 2)\n1", "")]
#[case::piped("", "Error: No", "```\necho 'max(1, 2)' | terraform console\n```")]
#[case::here_string("", "Error: No", "```\n$ tofu console <<< \"max(1, 2)\"\n```")]
#[case::as_a_step("", "Error: No", "1. `terraform console`\n2. `max(1, 2)`")]
#[case::as_configuration("max(1, 2)", "Error: No\n\n  on <console-input> line 1:", "")]
fn an_expression_is_given_to_the_console(
    #[case] code: &str,
    #[case] actual: &str,
    #[case] steps: &str,
) {
    let scenario = read(&issue(VERSION, code, actual, steps));
    assert_eq!(scenario.steps.len(), 1);
    assert_eq!(scenario.steps[0].action.name(), "console");
    assert_eq!(scenario.steps[0].stdin.as_deref(), Some("max(1, 2)\n"));
}

#[rstest]
#[case::box_only("│ The shade is too dark.\n╵")]
#[case::from_the_place(
    "rror: Wrong\n│\n│   on main.tf line 1, in locals:\n│    1: a = 1\n│\n│ The shade is too dark."
)]
fn a_detail_is_read_without_its_first_line(#[case] actual: &str) {
    assert_eq!(
        pattern(&issue(VERSION, CODE, actual, "")),
        "The shade is too dark"
    );
}

#[rstest]
#[case::in_the_title("Plan stops with error the shade is too dark", "")]
#[case::in_quotes("Plan stops", "It gives an error \"the shade is too dark\".")]
#[case::counted(
    "Plan stops",
    "│ Error: 1 error occurred:\n│ \t* the shade is too dark\n│"
)]
fn an_error_is_read_from_the_words_that_give_it(#[case] title: &str, #[case] actual: &str) {
    let text = format!("# {title}\n\n```\n{CODE}\n```\n\n### Actual Behavior\n\n{actual}\n");
    assert_eq!(pattern(&text), "the shade is too dark");
}

#[rstest]
#[case::local("locals {\n  a = 1\n}", "locals {\n  a = 2\n}")]
#[case::provider("provider \"tls\" {\n  a = 1\n}", "provider \"tls\" {\n  a = 2\n}")]
fn a_second_form_is_not_merged_with_the_first(#[case] first: &str, #[case] second: &str) {
    let scenario = read(&format!("```\n{first}\n```\nOr else\n```\n{second}\n```\n"));
    assert_eq!(file(&scenario, "main.tf").trim_end(), first);
}

#[rstest]
#[case::referred_to("output \"a\" { value = tls_private_key.a.id }")]
#[case::of_a_module("module \"a\" { source = \"acme/keys/tls\" }")]
fn a_listed_provider_keeps_its_version_if_the_code_mentions_it(#[case] code: &str) {
    let versions = format!("{VERSION}\n+ provider registry.terraform.io/hashicorp/tls v4.0.6");
    let scenario = read(&issue(&versions, code, ERROR, ""));
    assert_eq!(json!(scenario.reported)["hashicorp/tls"], "4.0.6");
}

#[rstest]
#[case::repository("https://github.com/opentofu/opentofu/issues/1", "opentofu")]
#[case::older_drawing("Error: Invalid index\n    |----------------", "terraform")]
fn the_core_is_implied_where_no_version_is_given(#[case] text: &str, #[case] core: &str) {
    let scenario = read(&format!("# Title\n{text}\n\n```\n{CODE}\n```\n"));
    assert!(json!(scenario.matrix).get(core).is_some(), "{scenario:?}");
}

#[test]
fn a_quoted_line_without_its_number_is_not_the_detail() {
    let actual = "Error: Wrong shade\nwith a_b.c\non main.tf line 9, in resource \"a_b\" \"c\":\n  shade = 1\nIt is too dark.";
    assert_eq!(
        pattern(&issue(VERSION, CODE, actual, "")),
        "Wrong shade.*It is too dark"
    );
}
