//! Secrets are replaced, and nothing else is.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use proptest::prelude::*;
use rstest::rstest;
use tfrepro::configuration::syntax_error;
use tfrepro::scenario::Scenario;
use tfrepro::secrets::{Redactor, Scrubber};

use crate::scenario;
use crate::support::Folder;

fn passing(value: &str) -> Redactor {
    Redactor::new(
        &Scenario::default(),
        &[("KEY".parse().unwrap(), value.to_owned())],
    )
    .unwrap()
}

#[rstest]
#[case("Error: Invalid token: expected a string")]
#[case("token: expired")]
#[case("curl \"$URL?X-Amz-Signature=$$$RANDOM&token=${TOKEN}\"")]
#[case("reading secret: \"db-main\" was not found")]
#[case("  + password = (sensitive value)\n  + token    = (known after apply)")]
#[case("   3:   password = var.db_password\n")]
#[case("   3:   password = random_password.db.result\n")]
#[case(
    "Post \"https://sts.eu-south-1.amazonaws.com:443/?NextToken=abc123\": TLS handshake timeout"
)]
#[case("Basic authentication failed; Bearer token missing")]
#[case("arn:aws:secretsmanager:us-east-1:123456789012:secret:db-AbC123")]
#[case("PWD=/work\nhttp_tokens = \"required\"\nauthorization = \"AWS_IAM\"")]
#[case("fork/exec /tmp/2607004110/boundary-plugin-kms-transit-B19hR: no such file or directory")]
fn ordinary_output_is_left_alone(#[case] text: &str) {
    let redactor = passing("1");
    assert_eq!(redactor.text(text), text);
    assert_eq!(redactor.finding(), None);
}

#[rstest]
#[case("dial postgres://app:{}@db:5432/app failed")]
#[case("   4:   password = \"{}\"")]
#[case(r#"{"body":"{\"clientSecret\":\"{}\"}"}"#)]
#[case("GET /?api_key={}&page=2")]
#[case("Authorization: Bearer {}")]
#[case("export PGPASSWORD={}")]
#[case("<SecretAccessKey>{}</SecretAccessKey>")]
#[case("- name: DB_PASSWORD\n  value: {}")]
#[case(r#""password": "[${%{}""#)]
fn secrets_in_output_go_and_stay_distinct(#[case] template: &str) {
    let redactor = Redactor::new(&Scenario::default(), &[]).unwrap();
    let [one, two] = ["k9Tq2xLm77", "Zr4wYb8Nc1"].map(|secret| {
        let shown = redactor.text(&template.replace("{}", secret)).into_owned();
        assert!(!shown.contains(secret), "{shown}");
        shown
    });
    assert_ne!(one, two);
    assert!(redactor.finding().is_some());
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn a_granted_value_is_found_in_every_form(value in "[a-z]{4}[0-9][ -~é]{8,70}[A-Z]", lead in "[a-z:]{0,5}") {
        let redactor = passing(&value);
        let json = serde_json::to_string(&value).unwrap();
        let query: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
        let encoded = BASE64_STANDARD.encode(format!("{lead}{value}\n"));
        let wrapped = encoded.as_bytes().chunks(20).map(|line| std::str::from_utf8(line).unwrap()).collect::<Vec<_>>().join("\n");
        for form in [value.clone(), json, query, encoded, wrapped] {
            let shown = redactor.text(&form);
            prop_assert!(shown.contains("<KEY>") && shown.len() < 24, "{form} -> {shown}");
        }
    }

    #[test]
    fn no_text_makes_it_panic(text in r#"(password|token|é|[=:"'\\ \n]|://|@|AKIA|-----BEGIN PRIVATE KEY-----|[a-zA-Z0-9]{1,20}|│){0,30}"#) {
        passing("é1é1é1").text(&text);
        Scrubber::default().text("text", &text);
    }
}

#[test]
fn a_sensitive_variable_is_hidden_unless_a_rule_spells_it_out() {
    let files = "files:\n  main.tf: |\n    variable \"pin\" { sensitive = true }\nenv: { TF_VAR_pin: tangerine }\n";
    assert_eq!(
        Redactor::new(&scenario(files), &[])
            .unwrap()
            .text("got tangerine."),
        "got <TF_VAR_pin>."
    );
    let expecting = scenario(&format!("{files}match: tangerine\n"));
    assert_eq!(
        Redactor::new(&expecting, &[])
            .unwrap()
            .text("got tangerine."),
        "got tangerine."
    );
}

#[test]
fn made_up_values_are_consistent_and_leave_the_code_alone() {
    let mut scenario = scenario(
        r#"
files:
  main.tf: |
    variable "unlock" {}
    resource "db" "swordfish" {
      engine   = "postgres"
      password = "postgres"
      token    = var.unlock
      secret   = "swordfish"
      users    = [for pw in var.all : { password = pw }]
      other    = db.swordfish.id
      api_key  = "Ab3/x&9\"Qz77"
      url      = "https://example.test/?q=Ab3%2Fx%269%22Qz77"
      command  = "login swordfish"
    }
  terraform.tfvars: unlock = "open sesame"
steps: ["plan -var unlock=barley-99"]
"#,
    );
    Scrubber::default().scenario(&mut scenario).unwrap();
    let yaml = scenario.to_yaml().unwrap();
    for secret in [
        "sesame",
        "barley",
        "Qz77",
        "login swordfish",
        "password = \"postgres\"",
        "= \"swordfish\"",
    ] {
        assert!(!yaml.contains(secret), "{secret} in {yaml}");
    }
    for code in [
        "\"db\" \"swordfish\"",
        "db.swordfish.id",
        "engine   = \"postgres\"",
        "password = pw }",
        "var.unlock",
    ] {
        assert!(yaml.contains(code), "no {code} in {yaml}");
    }
    let main = scenario.files.texts().next().unwrap().1;
    assert_eq!(syntax_error(main), None);
    let after = |label: &str| main.split(label).nth(1).unwrap().lines().next().unwrap();
    let key: String = serde_json::from_str(after("api_key  = ")).unwrap();
    let in_url = url::form_urlencoded::parse(after("/?").trim_end_matches('"').as_bytes())
        .next()
        .unwrap()
        .1;
    assert_eq!((key.len(), &*in_url), (12, &*key));
}

#[test]
fn a_granted_value_reaches_no_result_and_no_log() {
    let folder = Folder::with_scenario(
        "files: {}\nmatrix: { terraform: 1.9.8 }\nsteps:\n  - shell: echo $KEY; echo \"user:$KEY\" | base64; exit 1\n",
    );
    let mut command = folder.command("run s.yaml --pass-env KEY --format json");
    let ran = crate::support::Ran::of(command.env("KEY", "tr0ub4dor&3-horse"))
        .exits(0)
        .says("Secrets were replaced");
    let log = std::fs::read_to_string(ran.json()["cells"][0]["log"].as_str().unwrap()).unwrap();
    for text in [&ran.stdout, &log] {
        assert!(
            text.contains("<KEY>") && !text.contains("tr0ub") && !text.contains("cjB1YjRkb3Im"),
            "{text}"
        );
    }
}

#[rstest]
#[case::a_variables_file_of_any_name("prod.vars: conn = \"hunter2x\"", "plan")]
#[case::json_of_any_name("prod.json: '{\"conn\": \"hunter2x\"}'", "plan")]
#[case::in_a_json_list("a.tfvars.json: '{\"conn\": [\"hunter2x\", {\"a\": 1}]}'", "plan")]
#[case::a_json_number("a.tfvars.json: '{\"conn\": 48151623}'", "plan")]
#[case::escaped_json("a.tfvars.json: '{\"conn\": \"\\u0068unter2x\"}'", "plan")]
#[case::interpolated(
    "b.tf: 'db \"a\" { password = \"${var.db}\" }'\n  a.tfvars: db = \"hunter2x\"",
    "plan"
)]
#[case::interpolated_file(
    "b.tf: 'db \"a\" { password = \"${file(\"f\")}\" }'\n  f: hunter2x",
    "plan"
)]
#[case::a_scripts_argument("", "shell: terraform plan -var conn=hunter2x")]
#[case::a_scripts_quoted_argument("", "shell: terraform plan -var='conn=a hunter2x'")]
#[case::a_scripts_variable("run.sh: export TF_VAR_conn=\"hunter2x\"", "plan")]
fn a_declared_secret_goes_wherever_it_gets_its_value(#[case] files: &str, #[case] step: &str) {
    let mut scenario = scenario(&format!(
        "files:\n  main.tf: variable \"conn\" {{ sensitive = true }}\n  {files}\nsteps:\n  - {step}"
    ));
    Scrubber::default().scenario(&mut scenario).unwrap();
    let yaml = scenario.to_yaml().unwrap();
    assert!(
        !yaml.contains("unter2x") && !yaml.contains("48151623"),
        "{yaml}"
    );
    for (_, text) in scenario
        .files
        .texts()
        .filter(|(path, _)| path.as_str().ends_with(".json"))
    {
        serde_json::from_str::<serde_json::Value>(text).unwrap();
    }
}

#[test]
fn more_secrets_than_the_limit_are_refused() {
    let entries = (0..100_000).map(|at| {
        (
            format!("k{at}"),
            serde_json::json!({ "password": format!("p{at:x}Zq81-{at}x") }),
        )
    });
    let values = serde_json::Value::from_iter(entries).to_string();
    let many = scenario(&serde_json::json!({ "files": { "a.tfvars.json": values } }).to_string());
    assert!(
        Redactor::new(&many, &[])
            .unwrap_err()
            .to_string()
            .contains("limit of 1.0 MiB")
    );
}
