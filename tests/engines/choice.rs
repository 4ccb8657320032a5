//! The embedded engine steps in only where no Docker engine answers and none was named.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::process::Command;

use serde_json::json;
use tfrepro::engine::{EngineKind, EngineOptions};
use tfrepro::store::Digest;

use crate::rig::{On, Rig, hello};
use crate::support::{Ran, profile};

/// `tfrepro` where Docker's current context leads to a daemon that is not running.
fn without_docker(rig: &Rig, arguments: &str) -> Command {
    let endpoint =
        json!({ "docker": { "Host": "unix:///nonexistent/docker.sock", "SkipTLSVerify": false } });
    let context = json!({ "Name": "stopped", "Metadata": {}, "Endpoints": endpoint });
    rig.folder.write(
        &format!("docker/contexts/meta/{}/meta.json", Digest::of("stopped")),
        context.to_string(),
    );
    rig.folder
        .write("docker/config.json", r#"{ "currentContext": "stopped" }"#);
    let mut command = rig.command(arguments);
    command.env("DOCKER_CONFIG", rig.folder.path("docker"));
    command
        .env_remove("TFREPRO_ENGINE")
        .env_remove("DOCKER_HOST")
        .env_remove("DOCKER_CONTEXT");
    command
}

#[test]
fn with_no_daemon_cells_run_in_sandboxes() {
    let rig = Rig::new(On::Rootless, &hello());
    Ran::of(&mut without_docker(&rig, "run s.yaml"))
        .exits(0)
        .says("1 ok");
    Ran::of(&mut without_docker(&rig, "doctor --offline")).says("embedded, on Linux");
}

#[test]
fn a_daemon_that_answers_is_the_default() {
    let rig = Rig::new(On::Docker, &hello());
    Ran::of(rig.command("doctor --offline").env_remove("TFREPRO_ENGINE")).says("engine   Docker");
}

#[test]
fn a_daemon_that_was_asked_for_is_never_replaced() {
    let rig = Rig::new(On::Embedded, &hello());
    let named = Ran::of(
        without_docker(&rig, "run s.yaml").env("DOCKER_HOST", "unix:///nonexistent/named.sock"),
    );
    for ran in [
        named,
        Ran::of(&mut without_docker(&rig, "run s.yaml --engine docker")),
    ] {
        let ran = ran.exits(3);
        assert_eq!(
            (
                ran.stdout.as_str(),
                ran.stderr.matches("no Docker engine answers").count()
            ),
            ("", 1)
        );
    }
    assert!(!rig.store().join("roots").exists() || profile() != "stand-in");
}

#[test]
fn a_kernel_that_forbids_user_namespaces_gets_one_message_with_the_remedy() {
    let rig = Rig::new(On::Embedded, &hello());
    let own = rig.command("run s.yaml");
    // The setting belongs to the new namespace, and ends with it.
    let script = r#"echo 0 >/proc/sys/user/max_user_namespaces && exec "$@""#;
    let mut command = Command::new("unshare");
    command
        .args(["--map-root-user", "sh", "-c", script, "sh"])
        .arg(own.get_program())
        .args(own.get_args());
    command
        .envs(
            own.get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        )
        .current_dir(&rig.folder.0);
    let ran = Ran::of(&mut command).exits(3).says("--engine docker");
    assert_eq!(
        (
            ran.stdout.as_str(),
            ran.stderr.matches("user.max_user_namespaces").count()
        ),
        ("", 1)
    );
}

#[test]
fn a_socket_that_the_user_may_not_open_is_named_with_the_remedy() {
    let rig = Rig::new(On::Rootless, &hello());
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("docker.sock");
    let _listener = UnixListener::bind(&socket).unwrap();
    std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::set_permissions(&socket, PermissionsExt::from_mode(0o000)).unwrap();
    let mut run = rig.command("run s.yaml --engine docker");
    Ran::of(run.env("DOCKER_HOST", format!("unix://{}", socket.display())))
        .exits(3)
        .says("you lack permission to use the Docker socket")
        .says("usermod -aG docker");
}

#[test]
fn verbose_says_why_docker_was_passed_over() {
    let rig = Rig::new(On::Embedded, &hello());
    let reason = "trying the embedded engine, because no Docker engine answers";
    Ran::of(&mut without_docker(&rig, "run s.yaml -v"))
        .exits(0)
        .says(reason);
    let plain = Ran::of(&mut without_docker(&rig, "run s.yaml")).exits(0);
    assert!(!plain.stderr.contains(reason));
}

#[test]
fn the_library_makes_sandboxes_without_the_binary() {
    let rig = Rig::new(On::Embedded, &hello());
    let options = tfrepro::Options {
        engine: EngineOptions {
            engine: Some(EngineKind::Embedded),
            ..EngineOptions::default()
        },
        matrix: Some(rig.folder.path("matrix.yaml")),
        profile: Some(profile().parse().unwrap()),
        cache: Some(rig.store()),
        ..tfrepro::Options::default()
    };
    tfrepro::check_with(rig.folder.path("s.yaml"), options).unwrap();
    rig.assert_no_workers();
}
