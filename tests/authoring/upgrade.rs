//! `upgrade` on folders as people have them, and the captures that it starts from.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{Folder, Ran, each};

/// hashicorp/tls 4.2.0 replaces a certificate that an older version made.
const CERTIFICATE: &str = r#"
resource "tls_private_key" "k" { algorithm = "ECDSA" }
resource "tls_self_signed_cert" "c" {
  private_key_pem       = tls_private_key.k.private_key_pem
  validity_period_hours = 2400
  allowed_uses          = ["server_auth"]
  subject { common_name = "acme" }
  # more
}
"#;

/// Only a core from 1.8 on has this function.
const CORE_IS_NEW: &str = "can(issensitive(1))";

fn lock(versions: &[(&str, &str)]) -> String {
    let entry = |(name, version): &(&str, &str)| {
        format!(
            "provider \"registry.terraform.io/hashicorp/{name}\" {{\n  version = \"{version}\"\n}}\n"
        )
    };
    versions.iter().map(entry).join("")
}

/// A repository in which `old` is committed, and `new` is laid over it.
fn repository(old: &[(&str, &str)], new: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    for (name, text) in old {
        folder.write(name, text);
    }
    let script = "git init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm old";
    Ran::of(
        Command::new("sh")
            .args(["-c", script])
            .current_dir(folder.0.path()),
    )
    .exits(0);
    for (name, text) in new {
        folder.write(name, text);
    }
    folder
}

fn culprits(result: &Value) -> Vec<String> {
    let [axes, clean, bad] =
        ["axis", "last_clean", "first_bad"].map(|key| each(&result["culprits"], key));
    (0..axes.len())
        .map(|at| format!("{} {} {}", axes[at], clean[at], bad[at]))
        .sorted()
        .collect()
}

fn cells(result: &Value) -> usize {
    result["cells"].as_array().unwrap().len()
}

#[rstest::rstest]
fn one_culprit_among_six_providers_is_named_and_its_scenario_shows_it(
    #[values("never", "always")] shortcuts: &str,
) {
    let others = ["random", "null", "time", "local", "external"];
    let main = CERTIFICATE.to_owned()
        + &others
            .map(|name| format!("provider \"{name}\" {{}}\n"))
            .join("");
    let old = lock(&[
        ("tls", "4.0.6"),
        ("random", "3.6.0"),
        ("null", "3.2.3"),
        ("time", "0.13.1"),
        ("local", "2.7.0"),
        ("external", "2.3.5"),
    ]);
    let new = lock(&[
        ("tls", "4.2.0"),
        ("random", "3.9.0"),
        ("null", "3.3.0"),
        ("time", "0.14.0"),
        ("local", "2.9.0"),
        ("external", "2.4.0"),
    ]);
    let folder = repository(
        &[("main.tf", &main), (".terraform.lock.hcl", &old)],
        &[(".terraform.lock.hcl", &new)],
    );
    let flags = format!("--set terraform=1.9.8 --shortcuts {shortcuts} --format json");
    let ran = folder.run(&format!("upgrade -o bug.yaml {flags}")).exits(1);
    assert!(!ran.stderr.contains("made again"), "{}", ran.stderr);
    let result = ran.json();
    assert_eq!(culprits(&result), ["hashicorp/tls 4.1.0 4.2.0"]);
    assert_eq!(result["newest_clean"]["hashicorp/random"], "3.9.0");
    assert_ne!(result["newest_clean"]["hashicorp/tls"], "4.2.0");
    assert!(cells(&result) <= 20, "{result:#}");
    assert_eq!(folder.read(".terraform.lock.hcl"), new);
    assert!(!folder.path("terraform.tfstate").exists());
    folder
        .run("run bug.yaml")
        .exits(0)
        .says("1 to replace with hashicorp/tls");
}

fn core_and_tls(main: &str) -> Value {
    let [old, new] = ["4.1.0", "4.2.0"].map(|version| lock(&[("tls", version)]));
    let folder = repository(
        &[
            ("main.tf", main),
            (".terraform.lock.hcl", &old),
            (".terraform-version", "1.5.7\n"),
        ],
        &[
            (".terraform.lock.hcl", &new),
            (".terraform-version", "1.9.8\n"),
        ],
    );
    let result = folder.json("upgrade", 1);
    assert!(cells(&result) <= 20, "{result:#}");
    let found = culprits(&result);
    assert_eq!(found[0], "hashicorp/tls 4.1.0 4.2.0");
    assert!(
        found[1].starts_with("terraform 1.7.") && found[1].contains(" 1.8."),
        "{found:?}"
    );
    result
}

#[test]
fn two_upgrades_that_only_break_together_are_both_named() {
    let main = CERTIFICATE.replace("# more", "lifecycle { ignore_changes = all }");
    let tls_is_new = "contains(keys(tls_self_signed_cert.c), \"max_path_length\")";
    let result = core_and_tls(&format!(
        "{main}resource \"terraform_data\" \"a\" {{ triggers_replace = {CORE_IS_NEW} && {tls_is_new} }}"
    ));
    assert_eq!(
        result["culprits"][0]["together_with"],
        json!(["hashicorp/tls"])
    );
    assert_eq!(result["newest_clean"]["terraform"], "1.9.8");
}

#[test]
fn two_independent_culprits_are_both_named() {
    let result = core_and_tls(&format!(
        "{CERTIFICATE}resource \"terraform_data\" \"a\" {{ triggers_replace = {CORE_IS_NEW} }}"
    ));
    assert_eq!(result["culprits"][0]["together_with"], json!([]));
}

fn upgrading_null(main: &str) -> Folder {
    let folder = Folder::new();
    folder.write("main.tf", main);
    folder.write("old.hcl", lock(&[("null", "3.2.3")]));
    folder.write(".terraform.lock.hcl", lock(&[("null", "3.3.0")]));
    folder
}

#[test]
fn what_was_wrong_before_is_not_blamed() {
    let folder =
        upgrading_null("resource \"null_resource\" \"a\" { triggers = { now = timestamp() } }");
    let result = folder.json("upgrade --from old.hcl --set terraform=1.9.8", 0);
    assert!(cells(&result) <= 3);
    assert_eq!(result["newest_clean"], json!({ "hashicorp/null": "3.3.0" }));
    assert!(
        result["already_wrong"][0]
            .as_str()
            .unwrap()
            .contains("null_resource.a")
    );
}

#[test]
fn a_plan_that_never_worked_is_not_called_clean() {
    let folder = upgrading_null("variable \"size\" {}\nresource \"null_resource\" \"a\" {}");
    let ran = folder.run("upgrade --from old.hcl --set terraform=1.9.8 --format markdown");
    ran.exits(3)
        .says("There is no answer")
        .says("-var size=VALUE");
    folder
        .run("upgrade -- terraform apply")
        .exits(2)
        .says("only reads");
    folder
        .run("upgrade --from main.tf")
        .exits(2)
        .says("not a dependency lock file");
}

fn state_with_trigger(trigger: &str) -> String {
    let attributes = json!({
        "id": "1", "input": null, "output": null, "triggers_replace": { "value": trigger, "type": "string" },
    });
    let resource = json!({
        "mode": "managed", "type": "terraform_data", "name": "a",
        "provider": "provider[\"terraform.io/builtin/terraform\"]",
        "instances": [{ "schema_version": 0, "attributes": attributes }],
    });
    let state = json!({
        "version": 4, "terraform_version": "1.5.7", "serial": 1, "lineage": "l", "outputs": {}, "resources": [resource],
    });
    state.to_string()
}

#[test]
fn the_folders_state_is_used_and_left_alone() {
    let folder = Folder::new();
    folder.write(
        "main.tf",
        format!(
            "resource \"terraform_data\" \"a\" {{ triggers_replace = tostring({CORE_IS_NEW}) }}"
        ),
    );
    folder.write("terraform.tfstate", state_with_trigger("false"));
    let result = folder.json("upgrade --set 'terraform=[1.5.7, 1.9.8]'", 1);
    assert_eq!(each(&result["culprits"], "axis"), ["terraform"]);
    assert_eq!(result["notes"], json!([]));
    assert_eq!(
        folder.read("terraform.tfstate"),
        state_with_trigger("false")
    );
}

#[test]
fn an_emulator_is_named_in_the_notes() {
    let folder = Folder::new();
    let main = r#"
data "http" "topics" {
  url             = "http://sns.us-east-1.amazonaws.com/?Action=ListTopics"
  request_headers = { Authorization = "AWS4-HMAC-SHA256 Credential=key/20240101/us-east-1/sns/aws4_request," }
}
"#;
    folder.write("main.tf", main);
    folder.write("terraform.tfstate", state_with_trigger("a"));
    let versions = "--set 'terraform=[1.7.5, 1.9.8]' --set hashicorp/http=3.4.5";
    let result = folder.json(&format!("upgrade {versions} --cloud aws"), 0);
    let notes = result["notes"].to_string();
    assert_eq!(notes.matches("AWS was emulated by moto").count(), 1);
}

#[test]
fn a_granted_host_is_read_once_for_all_versions() {
    let real = crate::cloud::Cloud::start();
    real.put("/old", "a");
    real.put("/new", "b");
    let folder = Folder::new();
    let main = format!(
        r#"
data "http" "always" {{ url = "http://store.example/old" }}
data "http" "page" {{ url = "http://store.example/${{{CORE_IS_NEW} ? "new" : "old"}}" }}
resource "terraform_data" "a" {{ triggers_replace = data.http.page.response_body }}
"#
    );
    folder.write("main.tf", main);
    folder.write("terraform.tfstate", state_with_trigger("a"));
    let versions = "--set 'terraform=[1.7.5, 1.9.8]' --set hashicorp/http=3.4.5";
    let grant = real.read_only_grant();
    let result = folder.json(&format!("upgrade {versions} {grant}"), 1);
    assert_eq!(each(&result["culprits"], "axis"), ["terraform"]);
    assert_eq!(result["already_wrong"], json!([]));
    assert!(cells(&result) >= 3, "{result:#}");
    // The old versions read one path twice. Only the other path is missing from their replies.
    let paths = ["/old", "/old", "/new"].map(|path| format!("GET store.example {path}"));
    assert_eq!(real.contents().requests, paths);
}

#[rstest::rstest]
#[case::reads_it(Some("output \"o\" { value = basename(path.cwd) }"), true)]
#[case::does_not(Some("output \"o\" { value = 1 }"), false)]
#[case::not_installed(None, true)]
fn the_folders_name_is_kept_if_a_remote_module_may_read_it(
    #[case] installed: Option<&str>,
    #[case] is_kept: bool,
) {
    let folder = Folder::new();
    folder.write(
        "prod/main.tf",
        "module \"net\" { source = \"acme/net/null\" }",
    );
    if let Some(text) = installed {
        let inner = json!({ "Key": "net.inner", "Dir": ".terraform/modules/net.inner" });
        folder.write("prod/.terraform/modules/net.inner/main.tf", text);
        folder.write(
            "prod/.terraform/modules/modules.json",
            json!({ "Modules": [inner] }).to_string(),
        );
    }
    folder
        .run("new prod -o a.yaml --set terraform=1.9.8")
        .exits(0);
    let scenario = crate::scenario(&folder.read("a.yaml"));
    let want = if is_kept { "prod/main.tf" } else { "main.tf" };
    assert_eq!(crate::paths(&scenario), [want]);
    assert_eq!(scenario.start_in.is_some(), is_kept);
}

#[test]
fn a_capture_runs_in_folders_of_the_same_names() {
    let folder = Folder::new();
    let names = "\"${basename(path.cwd)} ${basename(abspath(path.root))}\"";
    folder.write(
        "network/main.tf",
        format!("resource \"terraform_data\" \"a\" {{ triggers_replace = {names} }}"),
    );
    folder.write(
        "network/terraform.tfstate",
        state_with_trigger("network network"),
    );
    folder
        .run("new network -o a.yaml --set terraform=1.9.8 --state all --check")
        .exits(1)
        .says("It does not fail.");

    folder.write(
        "live/network/main.tf",
        format!("output \"o\" {{ value = {names} }}"),
    );
    folder
        .run("new live -o b.yaml --set terraform=1.9.8 -- terraform -chdir=network plan")
        .exits(0);
    assert_eq!(
        folder.json("run b.yaml", 0)["cells"][0]["steps"][0]["outputs"]["o"],
        "live network"
    );
    folder.run("export b.yaml --folder").exits(0);
    assert!(
        folder
            .read("b-files/run.sh")
            .contains("(cd ./live && terraform -chdir=../live/network plan)")
    );
}

#[test]
fn what_keeps_a_capture_from_running_is_named_and_can_be_given() {
    let folder = Folder::new();
    let main = r#"
variable "size" {}
data "terraform_remote_state" "network" {
  backend = "s3"
  config  = { bucket = "acme-state", key = "network.tfstate", region = "eu-west-1", profile = "prod" }
}
output "o" { value = data.terraform_remote_state.network.outputs.zones[var.size] }
"#;
    folder.write("in/main.tf", main);
    folder.write(
        "in/run.tf",
        r#"data "external" "package" { program = ["python3", "-c", "print('{}')"] }"#,
    );
    let ran = folder
        .run("new in -o a.yaml --set terraform=1.9.8 --check")
        .exits(1);
    ran.says("-var size=VALUE")
        .says("--remote-state network=")
        .says("AWS profile")
        .says("runs python3")
        .says("was not captured");

    std::fs::remove_file(folder.path("in/run.tf")).unwrap();
    folder.write(
        "network.json",
        r#"{"zones": {"sensitive": false, "type": ["list", "string"], "value": ["a"]}}"#,
    );
    let command = "--remote-state network=network.json --check --match 'Invalid index' -- TF_VAR_size=3 terraform plan";
    let ran = folder
        .run(&format!("new in -o b.yaml --set terraform=1.9.8 {command}"))
        .exits(0);
    assert!(
        !ran.says("It fails as reported.")
            .stderr
            .contains("--remote-state")
    );
}

#[test]
fn a_terragrunt_unit_is_captured_with_its_inputs() {
    let folder = Folder::new();
    let unit = r#"
terraform { source = "../../modules//app" }
inputs = { size = 1 + 2, unused = "x" }
generate "list" {
  path      = "list.tf"
  if_exists = "overwrite"
  contents  = "locals { list = [1, 2] }"
}
"#;
    folder.write("live/app/terragrunt.hcl", unit);
    folder.write(
        "modules/app/main.tf",
        "variable \"size\" { type = number }\noutput \"o\" { value = local.list[var.size] }",
    );
    let tools = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("terragrunt");
    if !tools.join("bin/terragrunt").exists() {
        let mut install = crate::support::tool("micromamba");
        install.args([
            "create",
            "--yes",
            "--no-deps",
            "--override-channels",
            "--channel=conda-forge",
            "--prefix",
        ]);
        Ran::of(install.arg(&tools).arg("terragrunt=1.0.6")).exits(0);
    }
    // Only the version is asked for, and a real core is never run outside a cell.
    let core = folder.write("bin/terraform", "#!/bin/sh\necho Terraform v1.9.8\n");
    std::fs::set_permissions(core, PermissionsExt::from_mode(0o755)).unwrap();
    let inherited = std::env::var_os("PATH").unwrap();
    let path = [folder.path("bin"), tools.join("bin")]
        .into_iter()
        .chain(std::env::split_paths(&inherited));
    let mut new = folder
        .command("new live/app -o bug.yaml --check --match 'Invalid index' -- terragrunt plan");
    Ran::of(new.env("PATH", std::env::join_paths(path).unwrap()))
        .exits(0)
        .says("It fails as reported.");
    assert!(!folder.read("bug.yaml").contains("unused"));
}
