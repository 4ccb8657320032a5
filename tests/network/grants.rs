//! Real hosts and variables: only what was granted, and only by the person.

use crate::cloud::Cloud;
use crate::support::{Folder, Ran};
use crate::{assert_finding, cell, fetches, printed, shell};

#[test]
fn a_need_grants_nothing_and_names_its_flags() {
    let needs = "needs: { hosts: ['*.a.test', 'b.test:8200'], env: [A_TOKEN] }
services: { c.test: { image: 'c:1', ports: [1] } }";
    let result = Folder::with_scenario(&shell(needs, "true"))
        .json("run s.yaml --allow-host x.a.test --allow-host b.test", 3);
    assert_eq!(result["cells"][0]["status"], "unavailable");
    let flags =
        "--allow-host '*.a.test' --allow-host b.test:8200 --pass-env A_TOKEN --allow-service c:1";
    assert_finding(&result["cells"][0], flags);
}

#[test]
fn a_grant_opens_one_name_on_its_ports() {
    let cloud = Cloud::start();
    cloud.put("/a", "real");
    let script = format!(
        "get http://store.example/a
        get --header 'Host: other.example' http://store.example/a
        for url in store.example:81 sub.store.example other.example {}; do get http://$url/b; done; echo end",
        cloud.address
    );
    let cell = cell(&shell("watch: [errors]", &script), &cloud.grant());
    assert_eq!(
        printed(&cell),
        ["real 200", "real 200", "", "", "", "", "end"]
    );
    assert_eq!(cloud.contents().requests, ["GET store.example /a"; 2]);
}

#[test]
fn a_mock_comes_before_a_grant_and_a_raw_grant_relays_bytes() {
    let cloud = Cloud::start();
    cloud.put("/a", "real");
    let hosts =
        "watch: [errors]\nhosts: { store.example: { routes: [{ response: { body: mock } }] } }";
    let flags = format!(
        "{} --allow-host raw.example:7000=tcp://{}",
        cloud.grant(),
        cloud.address
    );
    let cell = cell(
        &shell(
            hosts,
            "get http://store.example/a; get http://raw.example:7000/a",
        ),
        &flags,
    );
    assert_eq!(printed(&cell), ["mock 200", "real 200"]);
    assert_eq!(cloud.contents().requests, ["GET raw.example:7000 /a"]);
}

#[test]
fn a_granted_host_is_reached_over_https() {
    let cloud = Cloud::start();
    cloud.put("/a", "real");
    assert_eq!(
        cell(&fetches("https://store.example/a"), &cloud.grant())["steps"][0]["outputs"]["body"],
        "real"
    );
}

#[test]
fn granted_cells_run_once_and_one_at_a_time_each_with_its_own_id() {
    let cloud = Cloud::start();
    let script = "get http://store.example/$TFREPRO_ID; sleep 1; get http://store.example/$TFREPRO_ID; echo $TF_VAR_tfrepro_id $$ $RANDOM";
    let folder = Folder::with_scenario(&shell("variants: { a: {}, b: {}, c: {} }", script));
    let result = folder.json(&format!("run s.yaml --jobs 3 {}", cloud.grant()), 0);
    let requests = cloud.contents().requests.clone();
    let turns: Vec<_> = requests.chunk_by(PartialEq::eq).map(<[_]>::len).collect();
    assert_eq!(turns, [2, 2, 2], "{requests:#?}");
    assert!(printed(&result["cells"][0])[2].starts_with("tfrepro00000000 "));
}

#[test]
fn a_project_grants_only_to_its_own_scenarios_that_ask() {
    let (cloud, folder) = (Cloud::start(), Folder::new());
    let grants = format!(
        "grants: {{ hosts: ['store.example=http://{}'], env: [PART], write: true }}",
        cloud.address
    );
    folder.write("matrix.yaml", grants);
    let asks = shell(
        "watch: [errors]\nneeds: { hosts: [store.example], env: [PART] }",
        "get http://store.example/$PART",
    );
    folder.write("stranger.yaml", &asks);
    folder.write("scenarios/own.yaml", &asks);
    folder.write(
        "scenarios/silent.yaml",
        shell("", "get http://store.example/silent"),
    );
    let run = |arguments| Ran::of(folder.command(arguments).env("PART", "granted"));
    run("run stranger.yaml")
        .exits(3)
        .says("--allow-host store.example");
    run("run scenarios").exits(0);
    assert_eq!(cloud.contents().requests, ["GET store.example /granted"]);
}

#[test]
fn of_a_projects_wildcard_a_scenario_gets_the_names_that_it_asks_for() {
    let (cloud, folder) = (Cloud::start(), Folder::new());
    folder.write(
        "matrix.yaml",
        format!(
            "grants: {{ hosts: ['*.example=http://{}'], write: true }}",
            cloud.address
        ),
    );
    let script = "get http://asked.example/a; get http://other.example/a";
    folder.write(
        "scenarios/own.yaml",
        shell("watch: [errors]\nneeds: { hosts: [asked.example] }", script),
    );
    folder.run("run").exits(0);
    assert_eq!(cloud.contents().requests, ["GET asked.example /a"]);
}
