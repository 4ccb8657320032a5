//! Why a boundary is where it is.

use serde_json::Value;

use crate::support::{Folder, each, repository};
use crate::{bisect_known, own, timeline};

fn confirmed(boundary: &Value) -> Vec<&str> {
    let causes = boundary["causes"].as_array().unwrap().iter();
    causes
        .filter(|cause| cause["confirmed"] == true)
        .map(|cause| cause["text"].as_str().unwrap())
        .collect()
}

#[test]
fn a_toolchain_default_is_confirmed_with_no_hint_in_the_scenario() {
    let mut scenario =
        (*tfrepro::scenario::ScenarioFile::load(&repository("scenarios/aws-tls-timeout.yaml"))
            .unwrap()
            .scenario)
            .clone();
    (scenario.variants, scenario.expect) = Default::default();
    scenario
        .matrix
        .0
        .shift_remove(&tfrepro::axis::Axis::Variant);
    scenario
        .reported
        .0
        .shift_remove(&tfrepro::axis::Axis::Variant);
    scenario.exclude.clear();
    let text = scenario.to_yaml().unwrap();
    assert!(!text.to_lowercase().contains("kyber"));

    let result = Folder::with_scenario(&text).json("bisect s.yaml", 0);
    assert_eq!(result["headline"], "Introduced in 5.65.0, gone in 5.67.0.");
    assert_eq!(
        confirmed(&result["boundaries"][0]),
        ["built with Go 1.23.0 instead of 1.22.6; 5.65.0 passes with GODEBUG=tlskyber=0."]
    );
}

#[test]
fn a_deleted_helper_has_its_loader_named_and_its_images_summed_up() {
    let result = Folder::new().json(&format!("bisect {}", own("boundary-kms-alpine")), 0);
    assert_eq!(
        each(&result["boundaries"], "after"),
        ["1.0.7", "1.0.8"],
        "{}",
        timeline(&result)
    );
    let cause = result["boundaries"][1]["causes"][0]["text"]
        .as_str()
        .unwrap();
    assert!(
        cause.contains("deleted needs the loader /lib64/ld-linux-x86-64.so.2"),
        "{cause}"
    );
    let rules = each(&result["conditions"], "text");
    assert!(
        rules
            .contains(&"hashicorp/boundary >= 1.0.8 on alpine or terraform; libc6-compat cures it"),
        "{rules:?}"
    );
}

#[test]
fn a_core_that_came_to_need_a_loader_is_confirmed_by_libc6_compat() {
    let arguments = format!(
        "bisect {} --profile stand-in --set image=alpine --set 'terraform=[1.11.2, 1.13.5]'",
        own("hello")
    );
    let result = Folder::new().json(&arguments, 0);
    let [cause] = confirmed(&result["boundaries"][0])[..] else {
        panic!("{result:#}")
    };
    assert!(
        cause.starts_with("The core needs the loader")
            && cause.ends_with("1.13.5 passes with libc6-compat."),
        "{cause}"
    );
}

#[test]
fn a_dependency_in_the_panics_stack_comes_first() {
    let result = bisect_known("element-negative-index-console");
    let first = result["boundaries"][0]["causes"][0]["text"]
        .as_str()
        .unwrap();
    assert!(
        first.starts_with("github.com/zclconf/go-cty went from v1.14.4 to v1.15."),
        "{first}"
    );
    assert_eq!(
        result["boundaries"][0]["compare"],
        "https://github.com/hashicorp/terraform/compare/v1.9.8...v1.10.0"
    );
}

#[test]
fn no_cause_is_invented() {
    let result = bisect_known("random-long-password-error");
    assert!(
        result["boundaries"]
            .as_array()
            .unwrap()
            .iter()
            .all(|boundary| confirmed(boundary).is_empty())
    );
    let folder = Folder::new();
    folder.write("result.json", result.to_string());
    folder.run("report result.json").exits(0).says("No cause");
}

#[test]
fn an_upgrade_gets_its_same_version_control() {
    let result = bisect_known("tls-path-length-upgrade-replace");
    assert!(
        result["notes"]
            .to_string()
            .contains("With 4.2.0 in every step it does not occur, so the upgrade triggers it."),
        "{}",
        result["notes"]
    );
}

#[test]
fn requests_that_only_one_side_makes_are_shown() {
    let scenario = r#"
matrix: { image: alpine, terraform: [1.9.8, 1.10.0] }
files: {}
hosts: { api.test: { routes: [{ request: { path: /1.9 }, response: { status: 200 } }, { response: { status: 500 } }] } }
steps:
  - shell: wget -qO- http://api.test/$(terraform version | head -1 | cut -dv -f2 | cut -d. -f1,2)
"#;
    let result = Folder::with_scenario(scenario).json("bisect s.yaml", 0);
    let causes = each(&result["boundaries"][0]["causes"], "text").join("\n");
    assert!(
        causes.contains("only 1.10.0 requests GET") && causes.contains("api.test/1.10"),
        "{causes}"
    );
}

/// The step fails unless the core has the setting, and also if its own shell has it.
#[test]
fn a_setting_goes_only_to_the_program_under_test() {
    let scenario = r#"
matrix: { image: ubuntu, terraform: [1.9.8, 1.10.3] }
files:
  main.tf: |
    resource "terraform_data" "probe" {
      provisioner "local-exec" {
        command = "echo $GODEBUG > of-core"
      }
    }
steps:
  - shell: |
      terraform version | grep -q 'v1\.9' && exit 0
      terraform apply -auto-approve > /dev/null
      [ -z "$GODEBUG" ] && grep -q x509negativeserial=1 of-core && exit 0
      echo "Error: x509: negative serial number" >&2; exit 1
"#;
    let result = Folder::with_scenario(scenario).json("bisect s.yaml", 0);
    let cause = &result["boundaries"][0]["causes"][0];
    assert_eq!(
        (&cause["kind"], &cause["confirmed"]),
        (&"godebug".into(), &true.into()),
        "{cause}"
    );
    assert!(
        cause["text"]
            .as_str()
            .unwrap()
            .ends_with("GODEBUG=x509negativeserial=1.")
    );
}

#[test]
fn the_schema_change_that_the_symptom_names_comes_first() {
    let arguments = format!(
        "bisect {} --set 'hashicorp/tls=[4.1.0, 4.2.0]'",
        own("tls-path-length-upgrade-replace")
    );
    let result = Folder::new().json(&arguments, 0);
    assert_eq!(
        result["boundaries"][0]["causes"][0]["text"],
        "4.2.0 adds the argument max_path_length (optional, computed) to tls_self_signed_cert"
    );
}

#[test]
fn a_crash_gets_its_site_and_no_talk_of_tls() {
    let arguments = format!(
        "{} --set 'terraform=[1.9.1, 1.10.0]'",
        own("count-self-reference-panic")
    );
    let folder = Folder::new();
    let link =
        "https://github.com/hashicorp/terraform/blob/v1.9.1/internal/instances/expander.go#L448";
    folder
        .run(&format!("run {arguments}"))
        .says("(*Expander).ResourceInstanceKeys")
        .says(link);

    folder.write(
        "result.json",
        folder.json(&format!("bisect {arguments}"), 0).to_string(),
    );
    for format in ["text", "markdown", "html"] {
        let report = folder
            .run(&format!("report result.json --format {format}"))
            .stdout;
        assert!(
            report.contains("ResourceInstanceKeys") && report.contains("#L448"),
            "{report}"
        );
        for noise in ["tlskyber", "built with Go", "dependencies:"] {
            assert_eq!(
                report.contains(noise),
                format == "html",
                "{noise} in {report}"
            );
        }
    }
}
