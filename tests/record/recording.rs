//! What a recording holds, and what it does not.

use serde_json::Value;

use crate::cloud::Cloud;
use crate::support::{Folder, Ran, each};
use crate::tfrepro;

const TOKEN: &str = "hunter2Hunter2/+hunter2";

/// Creates an object with a new id, and reads by that id. The variant `more` asks for one more page.
const SCENARIO: &str = r#"
matrix: { image: alpine, terraform: 1.9.8 }
needs: { hosts: [store.example], env: [STORE_TOKEN] }
reported: { variant: plain }
variants: { plain: {}, more: { env: { MORE: yes } } }
files: { role: "arn:aws:iam::210987654321:role/acme-corp" }
steps:
  - shell: |
      call() { wget -qO - --header "Authorization: Bearer $STORE_TOKEN" "$@" || printf none; echo; }
      call http://store.example/$TFREPRO_ID
      id=$(call --post-data UUID http://store.example/$TFREPRO_ID)
      [ "$(call http://store.example/$TFREPRO_ID)" = "$id" ] && echo same
      call "http://store.example/about?id=$id&X-Amz-Signature=1${RANDOM}" | grep -c "$(cat role)"
      [ -z "$MORE" ] || call "http://store.example/more?id=$id" >/dev/null
"#;

fn record(cloud: &Cloud, folder: &Folder, arguments: &str) -> Ran {
    let arguments = format!(
        "record {arguments} {} --pass-env STORE_TOKEN --replace acme-corp=example",
        cloud.grant()
    );
    Ran::of(tfrepro(folder, &arguments).env("STORE_TOKEN", TOKEN))
}

fn recorded() -> (Cloud, Folder) {
    let (cloud, folder) = (Cloud::start(), Folder::with_scenario(SCENARIO));
    let about = format!(
        "arn:aws:iam::210987654321:role/acme-corp {TOKEN} c00kie4TheSession77 \
         <SessionToken>FwoGZXIvYXdzEBYaDH3x</SessionToken> \"client_secret\": \"Zq8mintedByTheHost\""
    );
    cloud.put("/about", &about);
    cloud.put(
        "/list",
        r#"{"kind": "Secret", "data": {"any": "c3RvcmVkIGluIGNsdXN0ZXI="}}"#,
    );
    folder.write(
        "s.yaml",
        format!("{SCENARIO}      call http://store.example/list >/dev/null\n"),
    );
    record(&cloud, &folder, "s.yaml -o r.yaml")
        .exits(0)
        .says("it has the same outcome");
    (cloud, folder)
}

fn replay(folder: &Folder, file: &str, code: i32) -> Value {
    Ran::of(&mut tfrepro(folder, &format!("run {file} --format json")))
        .exits(code)
        .json()["cells"]
        .take()
}

#[test]
fn a_recording_holds_no_secret_and_no_real_id() {
    let (cloud, folder) = recorded();
    let (made, uuid) = cloud.contents().objects.pop_last().unwrap();
    let text = folder.read("r.yaml");
    let private = [
        TOKEN,
        "c00kie4",
        "FwoGZXIv",
        "Zq8minted",
        "c3RvcmVkIGlu",
        "210987654321",
        "acme-corp",
        &made,
        &uuid,
    ];
    for secret in private.into_iter().chain(["authorization", "127.0.0.1"]) {
        assert!(!text.contains(secret), "{secret} is in\n{text}");
    }
    assert!(text.contains("/tfrepro00000000"), "{text}");
    assert_eq!(
        text.matches("Signature").count(),
        1,
        "only the script has it"
    );
    record(&cloud, &folder, "s.yaml -o r.yaml")
        .exits(2)
        .says("r.yaml exists");
    assert_eq!(folder.read("r.yaml"), text);
}

#[test]
fn keep_leaves_one_value_and_only_its_owner_can_read_the_file() {
    let (cloud, folder) = recorded();
    record(&cloud, &folder, "s.yaml -o kept.yaml --keep client_secret").exits(0);
    let text = folder.read("kept.yaml");
    assert!(
        text.contains("Zq8minted") && !text.contains(TOKEN),
        "{text}"
    );
    let permissions = folder.path("kept.yaml").metadata().unwrap().permissions();
    assert_eq!(
        std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o777,
        0o600
    );
}

#[test]
fn a_request_that_was_not_recorded_is_no_outcome_until_it_is_added() {
    let (cloud, folder) = recorded();
    let cells = replay(&folder, "r.yaml", 3);
    assert_eq!(each(&cells, "status"), ["ok", "unavailable"], "{cells:#}");
    assert_eq!(
        cells[0]["steps"][0]["stdout"].as_str().unwrap().trim(),
        "none\nsame\n1"
    );
    assert!(
        cells[1]["findings"]
            .to_string()
            .contains("no reply to store.example GET /more?id="),
        "{cells:#}"
    );

    record(&cloud, &folder, "r.yaml -o r2.yaml --set variant=more").says("with 1 new exchange.");
    record(
        &cloud,
        &folder,
        "s.yaml -o r.yaml --extend --set variant=more",
    )
    .exits(0)
    .says("with 1 new exchange.");
    drop(cloud);
    for file in ["r.yaml", "r2.yaml"] {
        let cells = replay(&folder, file, 0);
        assert_eq!(each(&cells, "status"), ["ok", "ok"]);
    }
}

#[test]
fn a_run_that_cannot_be_replayed_is_not_called_a_success() {
    let script = "wget -qO - http://store.example/$(cat /proc/sys/kernel/random/uuid) || true";
    let scenario =
        format!("matrix: {{ image: alpine }}\nfiles: {{}}\nsteps: [{{ shell: '{script}' }}]");
    let folder = Folder::with_scenario(&scenario);
    record(&Cloud::start(), &folder, "s.yaml -o r.yaml")
        .exits(1)
        .says("Its replay differs")
        .says("no reply to");
    Ran::of(&mut tfrepro(&folder, "record s.yaml -o other.yaml"))
        .exits(2)
        .says("--allow-host");
}

#[test]
fn a_granted_value_is_replaced_also_when_a_part_of_it_already_was() {
    let (cloud, folder) = (Cloud::start(), Folder::with_scenario(SCENARIO));
    cloud.put("/about", "arn:aws:iam::210987654321:role/acme-corp");
    let arguments = format!(
        "record s.yaml -o r.yaml {} --pass-env STORE_TOKEN --pass-env DSN --pass-env ORG",
        cloud.grant()
    );
    let mut command = tfrepro(&folder, &format!("{arguments} --replace acme-corp=example"));
    Ran::of(
        command
            .env("STORE_TOKEN", TOKEN)
            .env("ORG", "acme-corp")
            .env("DSN", "app/S3cr3tPw(acme-corp)"),
    )
    .exits(0);
    let text = folder.read("r.yaml");
    assert!(
        !text.contains("S3cr3tPw") && text.contains("ORG: example"),
        "{text}"
    );
}
