//! A step that is stopped gets to write its state, and no worker is left however a run ends.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use rstest::rstest;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::rig::{On, Rig, cells, eventually, outcomes, processes_with, signal};
use crate::support::Ran;

/// Digits that tell this test's `sleep` from any other on the machine.
fn mark() -> String {
    format!("00{}", rand::random::<u32>())
}

on_engines!(a_timed_out_apply_writes_its_state: docker Docker, embedded Embedded, rootless Rootless);
fn a_timed_out_apply_writes_its_state(on: On) {
    let scenario = r#"
files:
  main.tf: |
    resource "terraform_data" "slow" {
      provisioner "local-exec" { command = "sleep 600" }
    }
steps:
  - { run: apply, timeout: 4s, continue: true }
  - shell: grep -c tainted terraform.tfstate
"#;
    let rig = Rig::new(on, scenario);
    let cell = &rig.cells("")[0];
    assert_eq!(
        (
            &cell["status"],
            cell["steps"][1]["stdout"].as_str().map(str::trim)
        ),
        (&"timeout".into(), Some("1"))
    );
    rig.assert_no_workers();
}

on_engines!(ctrl_c_lets_a_step_finish_its_clean_up);
fn ctrl_c_lets_a_step_finish_its_clean_up(on: On) {
    let mark = mark();
    let script = format!("mark={mark}; trap 'sleep 0.3; sleep 2.$mark; exit' INT; sleep 600.$mark");
    let rig = Rig::new(
        on,
        &format!("files: {{ main.tf: '' }}\nsteps: [shell: \"{script}\"]"),
    );
    let run = rig.spawn("run s.yaml --update");
    let sleeps = |seconds: u32| !processes_with(&format!("sleep\0{seconds}.{mark}")).is_empty();
    eventually("the step", || sleeps(600));
    assert!(!rig.workers().is_empty());
    kill_process_group(Pid::from_child(&run), Signal::INT).unwrap();
    eventually("the step's clean-up", || sleeps(2));
    let ran = Ran::from(run.wait_with_output().unwrap()).says("interrupted");
    assert_ne!(ran.code, Some(0));
    assert!(!rig.folder.path("snapshots").exists());
    rig.assert_no_workers();
}

on_engines!(a_running_step_ends_when_tfrepro_is_killed);
fn a_running_step_ends_when_tfrepro_is_killed(on: On) {
    let mark = mark();
    let rig = Rig::new(
        on,
        &format!("files: {{ main.tf: '' }}\nsteps: [shell: sleep 600.{mark}]"),
    );
    let mut run = rig.spawn("run s.yaml");
    let sleeps = || !processes_with(&format!("sleep\x00600.{mark}")).is_empty();
    eventually("the step", sleeps);
    signal(run.id(), Signal::KILL);
    run.wait().unwrap();
    eventually("the workers to end", || {
        !sleeps() && rig.workers().is_empty()
    });
}

on_engines!(a_worker_lost_in_a_cell_changes_nothing);
fn a_worker_lost_in_a_cell_changes_nothing(on: On) {
    let mark = mark();
    // Longer than a pod's grace, or the step would outlast the deletion.
    let seconds = if on == On::Kubernetes { 6 } else { 2 };
    let rig = Rig::new(
        on,
        &format!("files: {{ main.tf: '' }}\nsteps: [shell: sleep {seconds}.{mark}; echo done]"),
    );
    let run = rig.spawn("run s.yaml --format json");
    let step = || processes_with(&format!("sleep\0{seconds}.{mark}")).pop();
    eventually("the step", || step().is_some());
    let first = step();
    rig.kill(&rig.workers()[0]);
    eventually("the step to run again", || {
        step().is_some_and(|now| Some(now) != first)
    });
    assert_eq!(
        crate::rig::printed(&cells(&Ran::from(run.wait_with_output().unwrap()).exits(0))[0]),
        "done"
    );
    rig.assert_no_workers();
}

on_engines!(two_runs_at_once_do_not_disturb_each_other: docker Docker, embedded Embedded);
fn two_runs_at_once_do_not_disturb_each_other(on: On) {
    let rig = Rig::new(on, crate::chaos::SCENARIO);
    let runs = [(); 2].map(|()| rig.spawn("run s.yaml --update --format json"));
    let [first, second] =
        runs.map(|run| outcomes(&cells(&Ran::from(run.wait_with_output().unwrap()).exits(0))));
    assert_eq!(first, second);
    // This run also compares the snapshot that both wrote.
    assert_eq!(first, outcomes(&rig.cells("--locked")));
    rig.assert_no_workers();
}

/// Stands in front of the daemon, and holds back the request to start that comes after `passed` others.
fn stall<S: Read + Write + Send + 'static>(
    clients: impl Iterator<Item = [S; 2]> + Send + 'static,
    hang_up: fn(&S),
    socket: String,
    passed: usize,
) -> Receiver<()> {
    let ((stall, stalled), starts) = (mpsc::channel(), Arc::new(AtomicUsize::new(0)));
    std::thread::spawn(move || {
        for [mut client, mut back] in clients {
            let mut daemon = UnixStream::connect(&socket).unwrap();
            let (mut replies, stall, starts) =
                (daemon.try_clone().unwrap(), stall.clone(), starts.clone());
            std::thread::spawn(move || {
                std::io::copy(&mut replies, &mut back).ok();
                hang_up(&back);
            });
            std::thread::spawn(move || {
                let mut buffer = [0; 1 << 16];
                while let Ok(length @ 1..) = client.read(&mut buffer) {
                    let request = String::from_utf8_lossy(&buffer[..length]);
                    let is_start = request.starts_with("POST ")
                        && request.lines().next().unwrap().contains("/start");
                    if is_start && starts.fetch_add(1, Ordering::Relaxed) == passed {
                        return stall.send(()).unwrap();
                    }
                    daemon.write_all(&buffer[..length]).unwrap();
                }
                daemon.shutdown(Shutdown::Write).ok();
            });
        }
    });
    stalled
}

#[rstest]
#[case::worker("", 0)]
#[case::service(
    "services: { a.test: { image: 'alpine:3.20', command: [sleep, '600'], ports: [7000] } }",
    1
)]
fn a_container_that_was_made_and_never_started_is_removed(
    #[case] services: &str,
    #[case] passed: usize,
    #[values("unix", "tcp")] scheme: &str,
) {
    // Any user can reach a port, so it leads to a throw-away daemon.
    let on = if scheme == "unix" {
        On::Docker
    } else {
        On::RemoteDocker
    };
    let rig = Rig::new(on, &format!("files: {{ main.tf: '' }}\n{services}"));
    let socket = rig
        .daemon
        .as_ref()
        .map_or("/var/run/docker.sock".to_owned(), |own| {
            own.host().replace("unix://", "")
        });
    let (host, stalled) = if scheme == "unix" {
        let front = rig.folder.path("front.sock");
        let listener = UnixListener::bind(&front).unwrap();
        let clients = std::iter::from_fn(move || listener.accept().ok());
        let clients = clients.map(|(client, _)| [client.try_clone().unwrap(), client]);
        (
            front.display().to_string(),
            stall(
                clients,
                |client| drop(client.shutdown(Shutdown::Both)),
                socket,
                passed,
            ),
        )
    } else {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let clients = std::iter::from_fn(move || listener.accept().ok());
        let clients = clients.map(|(client, _)| [client.try_clone().unwrap(), client]);
        (
            address,
            stall(
                clients,
                |client| drop(client.shutdown(Shutdown::Both)),
                socket,
                passed,
            ),
        )
    };
    let mut run = rig.command("run s.yaml --allow-service alpine");
    let mut run = run
        .env("DOCKER_HOST", format!("{scheme}://{host}"))
        .spawn()
        .unwrap();
    stalled.recv_timeout(Duration::from_secs(90)).unwrap();
    assert_eq!(rig.containers("--all --filter status=created").len(), 1);
    run.kill().unwrap();
    run.wait().unwrap();
    eventually("the container to go", || rig.workers().is_empty());
}
