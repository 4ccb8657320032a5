//! Real servers beside a cell. scenarios/vault-service.yaml shows one at work.

use std::process::{Command, Stdio};

use crate::support::{Folder, Ran};
use crate::{cell, printed, shell};

const DOCKER: &str = "--engine docker --allow-service alpine";

fn service(name: &str, script: &str) -> String {
    let script = serde_json::Value::from(script);
    format!(
        "services:\n  {name}: {{ image: 'alpine:3.20', command: [sh, -c, {script}], ports: [7000], ready: serving }}\n"
    )
}

fn containers(name: &str) -> usize {
    let filter = format!("label=tfrepro.service={name}");
    Ran::of(Command::new("docker").args(["ps", "-aq", "--filter", &filter])).exits(0).stdout.lines().count()
}

fn own_name() -> String {
    format!("s{:x}.test", rand::random::<u32>())
}

#[test]
fn a_service_is_clean_for_each_cell_has_only_loopback_and_is_removed() {
    let name = own_name();
    let serve = "sleep 1; echo serving; while :; do nc -l -p 7000 -e sh -c 'echo x >>/calls; wc -l </calls; ls /sys/class/net; cat /proc/net/route | wc -l'; done";
    let rest = service(&name, serve) + "repeat: 2";
    let cell = cell(&shell(&rest, &format!("sleep 1 | nc {name} 7000")), DOCKER);
    assert_eq!((&cell["status"], &cell["runs"]), (&"ok".into(), &2.into()), "{cell:#}");
    let lines = printed(&cell);
    assert_eq!((lines[0], lines[lines.len() - 1]), ("1", "1"), "one call, and no route");
    assert!(lines.contains(&"lo") && !lines.contains(&"eth0"));
    assert_eq!(containers(&name), 0);
}

#[test]
fn a_service_that_exits_makes_the_cell_unavailable_and_is_quoted() {
    let folder = Folder::with_scenario(&shell(&service(&own_name(), "echo no licence; sleep 1"), "true"));
    folder.run(&format!("run s.yaml {DOCKER}")).exits(3).says("did not start: it exited").says("no licence");
}

#[test]
fn a_service_does_not_outlive_a_killed_tfrepro() {
    let name = own_name();
    let folder = Folder::with_scenario(&shell(&service(&name, "echo serving; nc -l -p 7000"), "sleep 300"));
    let mut tfrepro = folder.command(&format!("run s.yaml {DOCKER}")).stderr(Stdio::null()).spawn().unwrap();
    let running = || {
        let filter = format!("label=tfrepro.service={name}");
        !Ran::of(Command::new("docker").args(["ps", "-q", "--filter", &filter])).stdout.is_empty()
    };
    crate::cloud::wait_until(running);
    tfrepro.kill().unwrap();
    tfrepro.wait().unwrap();
    crate::cloud::wait_until(|| containers(&name) == 0);
}

#[test]
fn an_engine_without_containers_names_the_remedy() {
    let folder = Folder::with_scenario(&shell(&service("a.test", "true"), "true"));
    folder.run("run s.yaml --engine embedded --allow-service alpine").exits(3).says("use --engine docker");
}

#[test]
fn a_service_that_stops_under_a_cell_gives_no_outcome() {
    let name = own_name();
    let rest = service(&name, "echo serving; nc -l -p 7000 -e true; echo gone");
    let folder = Folder::with_scenario(&shell(&rest, &format!("nc {name} 7000; sleep 2; nc {name} 7000")));
    folder.run(&format!("run s.yaml {DOCKER}")).exits(3).says("stopped before the cell ended");
}
