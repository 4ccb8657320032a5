//! What a granted cell leaves in the account.

use std::process::Stdio;

use rstest::rstest;

use crate::cloud::{Cloud, wait_until};
use crate::support::{Folder, Ran};
use crate::tfrepro;

const IMPORT: &str = "import workload_object.old http://store.example/old";
const IMPORT_BLOCK: &str =
    "import {\nto = workload_object.old\nid = \"http://store.example/old\"\n}";
/// Never ends, and starts only when `made` exists.
const HANG: &str = "resource \"terraform_data\" \"hang\" {\ninput = workload_object.made.id\n\
                    provisioner \"local-exec\" { command = \"wget -q http://store.example/hanging; sleep 900\" }\n}";

const FAILS_ON_OLD_CORE: &str = "resource \"terraform_data\" \"stubborn\" {\ninput = workload_object.made.id\n\
    provisioner \"local-exec\" {\nwhen = destroy\ncommand = \"terraform version | grep -q v1.9\"\n}\n}";

/// A cloud that has `old`, and a scenario with `old`, `made` and `more`.
fn account(more: &str, rest: &str) -> (Cloud, Folder) {
    let main = format!(
        r#"
terraform {{
  required_providers {{ workload = {{ source = "tfrepro/workload" }} }}
}}
variable "tfrepro_id" {{}}
variable "old" {{ default = "old" }}
resource "workload_object" "old" {{
  url  = "http://store.example"
  name = var.old
}}
resource "workload_object" "made" {{
  url  = workload_object.old.url
  name = var.tfrepro_id
}}
{more}"#
    );
    let main = serde_json::Value::from(main);
    let matrix = "matrix: { image: alpine, terraform: 1.9.8, tfrepro/workload: 1.0.0 }";
    let cloud = Cloud::start();
    cloud.put("/old", "{}");
    (
        cloud,
        Folder::with_scenario(&format!("{matrix}\nfiles: {{ main.tf: {main} }}\n{rest}")),
    )
}

fn run(cloud: &Cloud, folder: &Folder, flags: &str) -> Ran {
    Ran::of(&mut tfrepro(
        folder,
        &format!("run s.yaml --profile stand-in {} {flags}", cloud.grant()),
    ))
}

#[track_caller]
fn assert_cleaned(cloud: &Cloud, folder: &Folder) {
    let requests = cloud.contents().requests.clone();
    assert_eq!(
        requests
            .iter()
            .filter(|line| line.starts_with("PUT"))
            .count(),
        1,
        "{requests:#?}"
    );
    assert_eq!(cloud.paths(), ["/old"], "{requests:#?}");
    assert_eq!(folder.path("state/tfrepro").read_dir().unwrap().count(), 0);
}

/// Runs the command that `notice` suggests.
fn follow_advice(folder: &Folder, notice: &str) -> Ran {
    let command = notice
        .lines()
        .find_map(|line| line.trim().strip_prefix("tfrepro run"))
        .unwrap();
    Ran::of(&mut tfrepro(folder, &format!("run {command}")))
}

#[rstest]
#[case::command("", format!("steps: [{IMPORT}, apply]"), "1 ok")]
#[case::block(IMPORT_BLOCK, "steps: [apply]".into(), "1 ok")]
#[case::script(IMPORT_BLOCK, "steps: [{ shell: terraform apply -auto-approve }]".into(), "1 ok")]
#[case::workspace(IMPORT_BLOCK, "env: { TF_WORKSPACE: dev }\nsteps: [apply]".into(), "1 ok")]
#[case::workspace_left(IMPORT_BLOCK, "steps: [apply, workspace new other]".into(), "1 ok")]
#[case::broken_afterwards(IMPORT_BLOCK, "steps: [apply, { run: plan, files: { main.tf: '}' } }]".into(), "1 error")]
#[case::timeout(HANG, format!("steps: [{IMPORT}, {{ run: apply, timeout: 10s }}]"), "1 timeout")]
fn what_was_imported_stays_and_what_was_created_goes(
    #[case] more: &str,
    #[case] steps: String,
    #[case] want: &str,
) {
    let (cloud, folder) = account(more, &steps);
    run(&cloud, &folder, "").exits(0).says(want);
    assert_cleaned(&cloud, &folder);
}

#[test]
fn an_imported_object_stays_even_if_it_depends_on_a_created_one() {
    let (cloud, folder) = account(IMPORT_BLOCK, "steps: [apply]");
    let reversed = folder
        .read("s.yaml")
        .replace("workload_object.old.url", r#"\"http://store.example\""#);
    folder.write(
        "s.yaml",
        reversed.replace(
            "name = var.old",
            r"name = var.old\ndepends_on = [workload_object.made]",
        ),
    );
    let ran = run(&cloud, &folder, "--format json").exits(0);
    assert_eq!(ran.json()["cells"][0]["status"], "ok");
    assert!(
        !ran.stdout.contains("resource_changes"),
        "the guard's plan is in the report"
    );
    assert_cleaned(&cloud, &folder);
}

#[rstest]
#[case::destroy("destroy")]
#[case::replace("apply -var old=new")]
#[case::by_a_variable("{ run: apply, env: { TF_CLI_ARGS_apply: -destroy } }")]
#[case::saved_plan("plan -destroy -out saved, apply saved")]
fn a_step_does_not_destroy_what_was_there_before(#[case] steps: &str) {
    let (cloud, folder) = account("", &format!("steps: [{IMPORT}, apply, {steps}]"));
    run(&cloud, &folder, "")
        .exits(3)
        .says("it would destroy workload_object.old")
        .says("--allow-destroy");
    assert_cleaned(&cloud, &folder);
}

fn planted_state() -> serde_json::Value {
    serde_json::json!({ "version": 4, "terraform_version": "1.9.8", "serial": 1, "lineage": "a", "resources": [{
        "mode": "managed", "type": "workload_object", "name": "old",
        "provider": "provider[\"registry.terraform.io/tfrepro/workload\"]",
        "instances": [{ "attributes": { "id": "http://store.example/old", "url": "http://store.example", "name": "old" } }],
    }] })
}

/// As [`account`], with `old` in the state.
fn with_planted_state(rest: &str) -> (Cloud, Folder) {
    let (cloud, folder) = account("", rest);
    let state = serde_json::Value::from(planted_state().to_string());
    folder.write(
        "s.yaml",
        folder.read("s.yaml").replace(
            "files: {",
            &format!("files: {{ terraform.tfstate: {state},"),
        ),
    );
    (cloud, folder)
}

#[test]
fn planted_state_is_not_destroyed_unless_that_is_allowed() {
    let (cloud, folder) = with_planted_state("steps: [apply, destroy]");
    run(&cloud, &folder, "")
        .exits(3)
        .says("it would destroy workload_object.old");
    assert_cleaned(&cloud, &folder);
    run(&cloud, &folder, "--allow-destroy").exits(0);
    assert!(cloud.paths().is_empty());
}

#[test]
fn another_version_destroys_what_the_cells_own_cannot() {
    let steps = format!("steps: [{IMPORT}, {{ run: apply, with: {{ terraform: 1.5.7 }} }}]");
    let (cloud, folder) = account(FAILS_ON_OLD_CORE, &steps);
    let result = run(&cloud, &folder, "--format json").exits(0).json();
    assert!(
        result["cells"][0]["findings"]
            .to_string()
            .contains("terraform=1.9.8"),
        "{result:#}"
    );
    assert_cleaned(&cloud, &folder);
}

#[rstest]
#[case::plain("steps: [apply]")]
#[case::workspace("env: { TF_WORKSPACE: dev }\nsteps: [apply]")]
#[case::broken_afterwards("steps: [apply, { run: plan, ok_exit: 1, files: { main.tf: 'x = 1' } }]")]
fn after_a_failed_destroy_the_person_is_told_how_to_finish_it(#[case] rest: &str) {
    let (cloud, folder) = account(IMPORT_BLOCK, rest);
    cloud.contents().refuses = Some("DELETE");
    let ran = run(&cloud, &folder, "")
        .exits(3)
        .says("left these in a real account")
        .says("workload_object.made [id=");
    cloud.contents().refuses = None;
    follow_advice(&folder, &ran.stderr).exits(0);
    assert_cleaned(&cloud, &folder);
}

#[test]
fn what_is_left_is_named_without_a_granted_value() {
    let more = "variable \"key\" {}\nresource \"workload_object\" \"keyed\" {\nurl = \"http://store.example\"\nname = var.key\n}";
    let (cloud, folder) = account(more, &format!("steps: [{IMPORT}, apply]"));
    cloud.contents().refuses = Some("DELETE");
    let mut command = tfrepro(
        &folder,
        &format!(
            "run s.yaml --profile stand-in {} --pass-env TF_VAR_key",
            cloud.grant()
        ),
    );
    let ran = Ran::of(command.env("TF_VAR_key", "tr0ub4dor-3")).exits(3);
    assert!(
        ran.stderr.contains("/<TF_VAR_key>]") && !(ran.stdout + &ran.stderr).contains("tr0ub"),
        "{}",
        ran.stderr
    );
}

#[rstest]
#[case::expected(usize::MAX, "ok_exit: 1", 0, "1 ok")]
#[case::once(1, "", 3, "its plan could not be checked")]
#[case::always(usize::MAX, "", 0, "1 error")]
fn a_step_whose_plan_failed_is_not_applied(
    #[case] failures: usize,
    #[case] keys: &str,
    #[case] code: i32,
    #[case] want: &str,
) {
    let (cloud, folder) =
        with_planted_state(&format!("steps: [{{ run: apply -var old=new, {keys} }}]"));
    (cloud.contents().refuses, cloud.contents().refusals_left) = (Some("GET"), Some(failures));
    run(&cloud, &folder, "").exits(code).says(want);
    assert_eq!(cloud.paths(), ["/old"]);
}

#[rstest]
fn a_step_that_could_write_is_refused_before_anything_runs(
    #[values("apply", "destroy", "test", "{ shell: 'true' }")] step: &str,
) {
    let (cloud, folder) = account("", &format!("steps: [{IMPORT}, {step}]"));
    let flags = format!("--profile stand-in {}", cloud.read_only_grant());
    for (command, code) in [("run s.yaml", 3), ("record s.yaml -o r.yaml", 2)] {
        let ran = Ran::of(&mut tfrepro(&folder, &format!("{command} {flags}")));
        ran.exits(code)
            .says("--allow-write")
            .says("`plan` over captured state");
    }
    assert_eq!(cloud.contents().requests, [""; 0]);
}

#[test]
fn a_plan_needs_no_grant_to_write_and_a_shell_does() {
    let (cloud, folder) = with_planted_state("");
    let flags = format!("s.yaml --profile stand-in {}", cloud.read_only_grant());
    Ran::of(&mut tfrepro(&folder, &format!("run {flags}")))
        .exits(0)
        .says("workload_object.made: create");
    Ran::of(&mut tfrepro(&folder, &format!("shell -c true {flags}")))
        .exits(3)
        .says("--allow-write");
    assert_eq!(cloud.contents().requests, ["GET store.example /old"]);
}

#[test]
fn an_object_that_no_state_names_is_found_before_it_is_overwritten() {
    let (cloud, folder) = account("", "steps: [apply]");
    run(&cloud, &folder, "")
        .exits(3)
        .says("http://store.example/old already exists");
    assert!(
        cloud
            .contents()
            .requests
            .iter()
            .all(|line| line.starts_with("GET"))
    );
}

/// Captures the configuration of [`account`] as `s.yaml`, from a folder that has `more` files.
fn capture(more: &[(&str, String)], flags: &str) -> (Cloud, Folder) {
    let (cloud, folder) = account("", "");
    let scenario = tfrepro::scenario::Scenario::parse(&folder.read("s.yaml"), "s.yaml").unwrap();
    folder.write("infra/main.tf", scenario.files.texts().last().unwrap().1);
    for (name, text) in more {
        folder.write(&format!("infra/{name}"), text);
    }
    let versions =
        "--set terraform=1.9.8 --set tfrepro/workload=1.0.0 --set image=alpine --profile stand-in";
    let new = format!("new infra -o s.yaml --force {flags} {versions} -- terraform apply");
    folder.run(&new).exits(0).says("live infrastructure");
    (cloud, folder)
}

const BACKEND: &str = "terraform {\n  backend \"s3\" {}\n}\n";

#[rstest]
#[case::state("terraform.tfstate", planted_state().to_string(), "already has it")]
#[case::workspace("terraform.tfstate.d/prod/terraform.tfstate", planted_state().to_string(), "already has it")]
#[case::renamed("terraform.tfstate", planted_state().to_string().replacen("\"old\"", "\"was\"", 1), "already has it")]
#[case::encrypted("terraform.tfstate", r#"{"encrypted_data": "AAAA"}"#.into(), "state was not read")]
#[case::backend("backend.tf", BACKEND.into(), "state was not read")]
#[case::generated_backend(".terraform/terraform.tfstate", r#"{"backend": {}}"#.into(), "state was not read")]
fn a_capture_never_creates_what_its_folder_manages(
    #[case] name: &str,
    #[case] text: String,
    #[case] want: &str,
) {
    let (cloud, folder) = capture(&[(name, text)], "");
    run(&cloud, &folder, "--allow-destroy").exits(3).says(want);
    assert_eq!(cloud.contents().requests, [""; 0]);
}

#[test]
fn a_capture_whose_backend_was_read_creates_what_is_new() {
    let more = [
        ("backend.tf", BACKEND.to_owned()),
        ("../pulled.json", planted_state().to_string()),
    ];
    let (cloud, folder) = capture(
        &more,
        "--state workload_object.old --state-file pulled.json",
    );
    run(&cloud, &folder, "").exits(0).says("1 ok");
    assert_cleaned(&cloud, &folder);
}

#[test]
fn a_made_up_value_is_not_written_to_an_object_that_existed() {
    let variable = "variable \"old\" {\n  sensitive = true\n  default = \"Zr4wYb8Nc1qq\"\n}\n";
    let more = [
        ("terraform.tfstate", planted_state().to_string()),
        ("main_override.tf", variable.to_owned()),
    ];
    let (cloud, folder) = capture(&more, "--state workload_object.old");
    run(&cloud, &folder, "--allow-destroy")
        .exits(3)
        .says("made-up values");
    assert!(
        cloud
            .contents()
            .requests
            .iter()
            .all(|line| line.starts_with("GET"))
    );
}

#[test]
fn a_released_capture_still_protects_what_it_left_out_of_its_state() {
    let (cloud, folder) = account("", "steps: [apply]");
    let left_out = tfrepro::store::Digest::of("workload_object old")
        .short(12)
        .to_string();
    let state =
        serde_json::json!({ "version": 4, "resources": [], "tfrepro_existing": [left_out] });
    let file = format!(
        "files: {{ terraform.tfstate: {},",
        serde_json::Value::from(state.to_string())
    );
    folder.write("s.yaml", folder.read("s.yaml").replace("files: {", &file));
    run(&cloud, &folder, "").exits(3).says("already has it");
}

/// The library keeps its journals where the environment says, so this test runs itself again with another.
#[test]
fn check_fails_and_says_so_when_something_is_left() {
    const NAME: &str = "account::check_fails_and_says_so_when_something_is_left";
    if std::env::var_os("TEST_HAS_OWN_JOURNALS").is_none() {
        let (journals, mut again) = (
            Folder::new(),
            std::process::Command::new(std::env::current_exe().unwrap()),
        );
        again
            .args(["--exact", NAME])
            .env("TEST_HAS_OWN_JOURNALS", "1")
            .env("XDG_STATE_HOME", journals.path(""));
        Ran::of(&mut again).exits(0).says("1 passed");
        return;
    }
    let (cloud, folder) = account(IMPORT_BLOCK, "steps: [apply]\nexpect: [{ status: ok }]");
    cloud.contents().refuses = Some("DELETE");
    let mut options = tfrepro::Options {
        matrix: Some(crate::support::repository("matrix.yaml")),
        ..Default::default()
    };
    options.grants.allow_host = vec![
        format!("store.example=http://{}", cloud.address)
            .parse()
            .unwrap(),
    ];
    options.grants.allow_write = true;
    let error = tfrepro::check_with(folder.path("s.yaml"), options)
        .unwrap_err()
        .to_string();
    assert!(error.contains("left these in a real account"), "{error}");
}

#[rstest]
#[case::interrupted(rustix::process::Signal::INT, "")]
#[case::interrupted_and_another_version_has_to(rustix::process::Signal::INT, FAILS_ON_OLD_CORE)]
#[case::killed(rustix::process::Signal::KILL, "")]
fn an_interrupted_run_cleans_up_and_a_killed_one_is_reported(
    #[case] signal: rustix::process::Signal,
    #[case] more: &str,
) {
    let (more, core) = match more {
        "" => (HANG.to_owned(), "1.9.8"),
        _ => (
            format!(
                "{more}\n{}",
                HANG.replace("workload_object.made", "terraform_data.stubborn")
            ),
            "1.5.7",
        ),
    };
    let (cloud, folder) = account(
        &more,
        &format!("steps: [{IMPORT}, {{ run: apply, with: {{ terraform: {core} }} }}]"),
    );
    let mut command = tfrepro(
        &folder,
        &format!("run s.yaml --profile stand-in {}", cloud.grant()),
    );
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let journal = || {
        std::fs::read_to_string(
            folder
                .path("state/tfrepro")
                .read_dir()
                .ok()?
                .next()?
                .ok()?
                .path()
                .join("left.txt"),
        )
        .ok()
    };
    wait_until(|| {
        cloud
            .contents()
            .requests
            .iter()
            .any(|line| line.ends_with("/hanging"))
    });
    wait_until(|| journal().is_some_and(|left| left.contains("--allow-destroy")));
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), signal).unwrap();
    child.wait().unwrap();
    if signal == rustix::process::Signal::INT {
        return assert_cleaned(&cloud, &folder);
    }
    let next = Ran::of(&mut tfrepro(&folder, "list s.yaml --profile stand-in"))
        .says("workload_object.made [id=");
    follow_advice(&folder, &next.stderr).exits(0);
    assert_eq!(cloud.paths(), ["/old"]);
}
