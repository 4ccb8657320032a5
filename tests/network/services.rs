//! Real servers beside a cell. scenarios/vault-service.yaml shows one at work.

use std::process::{Command, Stdio};

use rstest::rstest;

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
    Ran::of(Command::new("docker").args(["ps", "-aq", "--filter", &filter]))
        .exits(0)
        .stdout
        .lines()
        .count()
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
    assert_eq!(
        (&cell["status"], &cell["runs"]),
        (&"ok".into(), &2.into()),
        "{cell:#}"
    );
    let lines = printed(&cell);
    assert_eq!(
        (lines[0], lines[lines.len() - 1]),
        ("1", "1"),
        "one call, and no route"
    );
    assert!(lines.contains(&"lo") && !lines.contains(&"eth0"));
    assert_eq!(containers(&name), 0);
}

#[test]
fn a_service_that_exits_makes_the_cell_unavailable_and_is_quoted() {
    let folder = Folder::with_scenario(&shell(
        &service(&own_name(), "echo no licence; sleep 1"),
        "true",
    ));
    folder
        .run(&format!("run s.yaml {DOCKER}"))
        .exits(3)
        .says("did not start: it stopped")
        .says("no licence");
}

#[test]
fn a_service_does_not_outlive_a_killed_tfrepro() {
    let name = own_name();
    let folder = Folder::with_scenario(&shell(
        &service(&name, "echo serving; nc -l -p 7000"),
        "sleep 300",
    ));
    let mut tfrepro = folder
        .command(&format!("run s.yaml {DOCKER}"))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let running = || {
        let filter = format!("label=tfrepro.service={name}");
        !Ran::of(Command::new("docker").args(["ps", "-q", "--filter", &filter]))
            .stdout
            .is_empty()
    };
    crate::cloud::wait_until(running);
    tfrepro.kill().unwrap();
    tfrepro.wait().unwrap();
    crate::cloud::wait_until(|| containers(&name) == 0);
}

#[test]
fn on_the_embedded_engine_a_service_has_a_sandbox_of_its_own() {
    const EMBEDDED: &str = "--engine embedded --allow-service alpine";
    let serve = "echo serving; nc -ll -p 7000 -e sh -c 'echo x >>calls; wc -l <calls; wc -l </proc/net/route; ls'";
    let rest = service("a.test", serve) + "repeat: 2";
    let cell = cell(
        &shell(&rest, "touch of-cell; sleep 1 | nc a.test 7000"),
        EMBEDDED,
    );
    assert_eq!(cell["runs"], 2);
    let lines = printed(&cell);
    assert!(
        matches!(lines[..], ["1", "0" | "1", "calls"]),
        "one call, no route and no file of the cell: {lines:?}"
    );

    let rest = service("a.test", "echo serving; nc -l -p 7000 -e true; echo gone");
    Folder::with_scenario(&shell(&rest, "sleep 1 | nc a.test 7000; sleep 600"))
        .run(&format!("run s.yaml {EMBEDDED}"))
        .exits(3)
        .says("a.test stopped")
        .says("gone");
}

#[rstest]
#[case::the_step_ends("sleep 2; nc {name} 7000")]
#[case::the_step_would_time_out("sleep 600")]
fn a_service_that_stops_under_a_cell_gives_no_outcome(#[case] then: &str) {
    let name = own_name();
    let rest = service(&name, "echo serving; nc -l -p 7000 -e true; echo gone") + "timeout: 20s";
    let script = format!("nc {name} 7000; {}", then.replace("{name}", &name));
    let folder = Folder::with_scenario(&shell(&rest, &script));
    folder
        .run(&format!("run s.yaml {DOCKER}"))
        .exits(3)
        .says(&format!("{name} stopped"))
        .says("gone");
}

#[rstest]
#[case("timeout: 1s", "sleep 600", "time")]
#[case("", "yes", "output")]
fn a_steps_limit_is_not_blamed_on_a_sound_service(
    #[case] keys: &str,
    #[case] script: &str,
    #[case] limit: &str,
) {
    let folder = Folder::with_scenario(&shell(
        &(service(&own_name(), "echo serving; nc -l -p 7000") + keys),
        script,
    ));
    folder.write("matrix.yaml", "limits: { output: 64 KiB }");
    assert_eq!(
        folder.json(&format!("run s.yaml {DOCKER}"), 0)["cells"][0]["steps"][0]["limit"],
        limit
    );
}

#[rstest]
#[case::many_files(
    "i=0; while :; do i=$((i+1)); head -c 1000000 /dev/zero >/f$i; done",
    "disk limit of 32.0 MiB"
)]
#[case::one_file("cat /dev/zero >/f; sleep 600", "disk limit of 32.0 MiB")]
#[case::memory(
    "(x=x; while :; do x=$x$x; done); sleep 600",
    "memory limit of 256.0 MiB"
)]
fn a_service_that_passes_a_limit_is_ended_and_the_limit_is_named(
    #[case] hoard: &str,
    #[case] limit: &str,
) {
    let name = own_name();
    let rest = service(
        &name,
        &format!("echo serving; nc -l -p 7000 -e true; {hoard}"),
    );
    let folder = Folder::with_scenario(&shell(&rest, &format!("nc {name} 7000; sleep 600")));
    folder.write("matrix.yaml", "limits: { disk: 32 MiB, memory: 256 MiB }");
    folder
        .run(&format!("run s.yaml {DOCKER}"))
        .exits(3)
        .says(limit);
    assert_eq!(containers(&name), 0);
}

#[test]
fn the_volumes_of_a_services_image_work_and_are_bounded() {
    use tfrepro::engine::{Docker, Engine, ServiceSpec, Worker};
    use tfrepro::image::{Base, Recipe};
    let dockerfile = "ARG BASE\nFROM ${BASE}\n\
        RUN mkdir -m 700 /data /seeded && echo seed >/seeded/a && chown -R 1000:1000 /data /seeded\n\
        USER 1000\nVOLUME /data /seeded\n";
    let script =
        "touch /data/a && grep -q '^tmpfs /data ' /proc/mounts && grep -q seed /seeded/a || exit
        for n in 1 2 3; do head -c 4000000 /dev/zero >/seeded/$n; done; sleep 60";
    let folder = Folder::new();
    let matrix = Some(folder.write("matrix.yaml", "profile: stand-in\nlimits: { disk: 8 MiB }"));
    let options = tfrepro::Options {
        matrix,
        ..Default::default()
    };
    let session = tfrepro::runner::Session::new(options, Default::default()).unwrap();
    let failure = tfrepro::runner::block_on(async {
        let docker = Docker::connect(session.engine_context()).await?;
        let base = session
            .images
            .stand_in(
                &"alpine".parse().unwrap(),
                docker.platform(),
                &session.catalog,
            )
            .await?;
        let recipe = Recipe::new(
            "volume",
            dockerfile,
            Base::Built(base.clone().into()),
            docker.platform(),
        );
        let image = docker.image(&recipe).await?;
        let worker = docker.image(&base).await?;
        let worker = Worker::greet(docker.start(&worker, &[], &Default::default()).await?).await?;
        let spec = ServiceSpec {
            name: own_name(),
            image,
            command: ["sh", "-c", script].map(Into::into).into(),
            env: Vec::new(),
        };
        let service = docker.start_service(&worker, &spec).await?;
        let failure = service.failure().await;
        service.remove().await;
        worker.remove().await;
        anyhow::Ok(failure.to_string())
    });
    assert_eq!(
        failure.unwrap().unwrap(),
        "exceeded the disk limit of 8.0 MiB"
    );
}

#[test]
fn little_is_kept_of_what_a_service_prints() {
    let name = own_name();
    let rest = service(
        &name,
        "echo serving; yes $(seq -s ' ' 200) | head -c 20000000; while :; do nc -l -p 7000 -e true; done",
    );
    let log = std::fs::read_to_string(cell(&shell(&rest, "true"), DOCKER)["log"].as_str().unwrap())
        .unwrap();
    assert!(
        log.contains("199 200") && log.len() < 2 << 20,
        "{}",
        log.len()
    );
}
