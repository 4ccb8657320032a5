//! Faults at seeded random points of a run.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use rand::RngExt;
use rand::rngs::StdRng;
use rustix::process::Signal;
use tfrepro::store::Digest;

use rstest::rstest;

use crate::rig::{On, Rig, cells, eventually, outcomes, output, processes_with, signal};
use crate::support::{Ran, chaos, profile};

/// Two cells that pass and one that fails, so that a fault can pass for neither.
pub const SCENARIO: &str = r#"
files:
  main.tf: |
    variable "n" { type = number }
    output "twice" { value = 2 * var.n }
variants:
  one: { env: { TF_VAR_n: "1" } }
  two: { env: { TF_VAR_n: "2" } }
  bad: { env: { TF_VAR_n: x } }
steps: [apply, shell: terraform output -raw twice]
"#;
const RUN: &str = "run s.yaml --update --offline --format json";

/// A rig, and what an undisturbed run on it gives.
struct Trial {
    rig: Rig,
    outcomes: Vec<String>,
    /// The snapshot and matrix.lock.
    files: [(PathBuf, Vec<u8>); 2],
    length: Duration,
    random: StdRng,
}

impl Trial {
    fn new(rig: Rig) -> Self {
        rig.cells("");
        let started = Instant::now();
        let outcomes = outcomes(&rig.cells("--update"));
        let length = started.elapsed();
        let files = [&format!("snapshots/s@{}.snap", profile()), "matrix.lock"]
            .map(|name| rig.folder.path(name));
        let files = files.map(|path| (path.clone(), fs::read(path).unwrap()));
        Self {
            rig,
            outcomes,
            files,
            length,
            random: chaos().1,
        }
    }

    /// Starts a run that has a snapshot to write, and returns somewhere in the middle of it.
    fn start(&mut self) -> std::process::Child {
        fs::remove_file(&self.files[0].0).ok();
        let run = self.rig.spawn(RUN);
        std::thread::sleep(self.length.mul_f64(self.random.random()));
        run
    }

    /// Lets `fault` strike each run, and `repair` follow it.
    fn endure(&mut self, mut fault: impl FnMut(&mut Rig), mut repair: impl FnMut(&Rig)) {
        let (rounds, mut whole) = (chaos().0, 0);
        for _ in 0..rounds {
            let run = self.start();
            fault(&mut self.rig);
            let ran = Ran::from(run.wait_with_output().unwrap());
            repair(&self.rig);
            let seen = if ran.stdout.is_empty() {
                Vec::new()
            } else {
                outcomes(&cells(&ran))
            };
            for (seen, right) in seen.iter().zip(&self.outcomes) {
                assert!(
                    seen == right || seen.contains("\"unavailable\""),
                    "{seen} is not {right}\n{ran:?}"
                );
            }
            let complete = seen == self.outcomes;
            assert_eq!(
                fs::read(&self.files[0].0).ok(),
                complete.then(|| self.files[0].1.clone()),
                "{ran:?}"
            );
            ran.exits(if complete { 0 } else { 3 });
            whole += u64::from(complete);
        }
        println!("{rounds} rounds: {whole} gave the whole result, and the rest exited 3");
        self.assert_recovers();
    }

    fn assert_recovers(&self) {
        assert_eq!(outcomes(&self.rig.cells("")), self.outcomes);
        eventually("the workers to end", || self.rig.workers().is_empty());
    }
}

on_engines!(killed_workers_give_no_false_result: docker Docker, embedded Embedded);
fn killed_workers_give_no_false_result(on: On) {
    let kill_all = |rig: &mut Rig| rig.workers().iter().for_each(|worker| rig.kill(worker));
    Trial::new(Rig::new(on, SCENARIO)).endure(kill_all, |_| {});
}

#[test]
fn a_restarted_daemon_gives_no_false_result() {
    let restart = |rig: &mut Rig| rig.daemon.as_mut().unwrap().restart();
    Trial::new(Rig::new(On::RemoteDocker, SCENARIO)).endure(restart, |_| {});
}

on_engines!(a_corrupted_binary_gives_no_false_result: docker Docker, remote RemoteDocker, embedded Embedded);
fn a_corrupted_binary_gives_no_false_result(on: On) {
    let mut trial = Trial::new(Rig::new(on, SCENARIO));
    let blobs = fs::read_dir(trial.rig.store().join("blobs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let core = blobs
        .max_by_key(|path| path.metadata().unwrap().len())
        .unwrap();
    let corrupt = |_: &mut Rig| {
        // The kernel refuses to open a running program for writing.
        let busy = || {
            File::options()
                .write(true)
                .open(&core)
                .and_then(|file| file.write_all_at(&[0; 4096], 0))
        };
        fs::set_permissions(&core, PermissionsExt::from_mode(0o755)).unwrap();
        eventually("a moment at which the core is not running", || {
            busy().is_ok() || !core.exists()
        });
    };
    let repair = |rig: &Rig| {
        fs::remove_file(&core).ok();
        rig.seed_store();
    };
    trial.endure(corrupt, repair);
}

#[test]
fn an_image_that_is_corrupted_under_a_cell_gives_no_result() {
    let mark = format!("2.00{}", rand::random::<u32>());
    let steps = format!("steps: [shell: sleep {mark}, plan]");
    let rig = Rig::new(
        On::Embedded,
        &format!("files: {{ main.tf: '' }}\nmatrix: {{ image: terraform }}\n{steps}"),
    );
    let run = rig.spawn("run s.yaml --format json");
    eventually("the first step", || {
        !processes_with(&format!("sleep\0{mark}")).is_empty()
    });
    let cores = fs::read_dir(rig.store().join("roots")).unwrap();
    let mut cores = cores.map(|root| root.unwrap().path().join("files/bin/terraform"));
    fs::write(cores.find(|core| core.exists()).unwrap(), "damaged").unwrap();
    assert_eq!(
        cells(&Ran::from(run.wait_with_output().unwrap()).exits(3))[0]["status"],
        "unavailable"
    );
    assert_eq!(rig.cells("")[0]["status"], "ok");
}

#[test]
fn a_small_file_of_an_image_that_is_corrupted_is_made_anew() {
    let rig = Rig::new(On::Embedded, "files: {}\nsteps: [shell: cat /etc/hostname]");
    rig.cells("");
    for root in fs::read_dir(rig.store().join("roots")).unwrap() {
        fs::write(root.unwrap().path().join("files/etc/hostname"), "damaged\n").unwrap();
    }
    assert_eq!(crate::rig::printed(&rig.cells("")[0]), "tfrepro");
}

/// A small filesystem on a rig's store.
struct Mounted(PathBuf);

impl Drop for Mounted {
    fn drop(&mut self) {
        Command::new("umount")
            .arg("--lazy")
            .arg(&self.0)
            .status()
            .ok();
    }
}

on_engines!(a_full_disk_gives_no_false_result: docker Docker, embedded Embedded);
fn a_full_disk_gives_no_false_result(on: On) {
    let mut trial = Trial::new(Rig::new(on, SCENARIO));
    let store = Mounted(trial.rig.store());
    output(
        Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=160m", "small"])
            .arg(&store.0),
    );
    trial.rig.seed_store();
    trial.assert_recovers();
    let filler = store.0.join("filler");
    let fill = |_: &mut Rig| {
        let full = std::io::copy(&mut std::io::repeat(0), &mut File::create(&filler).unwrap())
            .unwrap_err();
        assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
    };
    // Without what the last run made of them, the next has stamps and an image to write.
    let repair = |_: &Rig| {
        fs::remove_file(&filler).unwrap();
        drop(fs::remove_dir_all(store.0.join("stamps")));
        if profile() == "stand-in" {
            drop(fs::remove_dir_all(store.0.join("roots")));
        }
    };
    trial.endure(fill, repair);
}

on_engines!(a_killed_run_leaves_everything_whole: docker Docker, embedded Embedded);
fn a_killed_run_leaves_everything_whole(on: On) {
    let mut trial = Trial::new(Rig::new(on, SCENARIO));
    let (store, rounds) = (trial.rig.store(), chaos().0);
    for round in 0..rounds {
        // Every other run has the agent, an image and the lock file to write.
        if round % 2 == 0 && profile() == "stand-in" {
            let blobs = fs::read_dir(store.join("blobs"))
                .unwrap()
                .map(|entry| entry.unwrap().path());
            blobs
                .filter(|path| path.metadata().unwrap().len() < 2 << 20)
                .for_each(|path| drop(fs::remove_file(path)));
            drop((
                fs::remove_dir_all(store.join("roots")),
                fs::remove_file(&trial.files[1].0),
            ));
        }
        let mut run = trial.start();
        signal(run.id(), Signal::KILL);
        run.wait().unwrap();
        for (path, whole) in &trial.files {
            assert!(
                fs::read(path).ok().is_none_or(|now| now == *whole),
                "{} is damaged",
                path.display()
            );
        }
        for blob in fs::read_dir(store.join("blobs"))
            .unwrap()
            .map(Result::unwrap)
        {
            assert_eq!(
                blob.file_name(),
                Digest::of_file(&blob.path()).unwrap().as_str()
            );
        }
        eventually("the workers to end", || trial.rig.workers().is_empty());
    }
    println!("{rounds} rounds");
    trial.assert_recovers();
}

#[rstest]
#[case::embedded(On::Embedded)]
#[case::docker(On::RemoteDocker)]
fn a_machine_that_runs_out_of_memory_gives_no_result(#[case] on: On) {
    let rig = Rig::new(
        on,
        "files: {}\nsteps: [shell: 'text=x; while :; do text=$text$text; done']",
    );
    rig.run("build s.yaml").exits(0);
    // A small machine is a cgroup, of version 1 or 2.
    let (top, limits) = match Path::new("/sys/fs/cgroup/memory").exists() {
        true => (
            "/sys/fs/cgroup/memory",
            ["memory.limit_in_bytes", "memory.swappiness"],
        ),
        false => ("/sys/fs/cgroup", ["memory.max", "memory.swap.max"]),
    };
    let machine = match &rig.daemon {
        Some(daemon) => Path::new(top).join(daemon.cgroup()),
        None => tempfile::tempdir_in(top).unwrap().keep(),
    };
    fs::create_dir_all(&machine).unwrap();
    fs::write(machine.join(limits[0]), "400M").unwrap();
    fs::write(machine.join(limits[1]), "0").ok();
    let mut run = rig.command("run s.yaml");
    if rig.daemon.is_none() {
        let members = File::options()
            .write(true)
            .open(machine.join("cgroup.procs"))
            .unwrap();
        // SAFETY: it makes one system call.
        unsafe { run.pre_exec(move || (&members).write_all(b"0")) };
    }
    let ran = Ran::of(&mut run);
    eventually("the cgroup to empty", || fs::remove_dir(&machine).is_ok());
    ran.exits(3).says("ran out of memory");
}

#[rstest]
fn no_image_is_kept_that_was_built_from_a_damaged_file(
    #[values("docker", "embedded")] engine: &str,
) {
    use tfrepro::image::{Base, Recipe};
    let folder = crate::support::Folder::new();
    let mut options = tfrepro::Options {
        cache: Some(folder.path("store")),
        ..Default::default()
    };
    options.engine.engine = Some(engine.parse().unwrap());
    let session = tfrepro::runner::Session::new(options, Default::default()).unwrap();
    let build = async {
        let engine = session.provisioner.pool().await.unwrap().engine();
        let mut recipe = Recipe::new(
            "damaged",
            "FROM scratch\nCOPY f /f\n",
            Base::Unmanaged,
            engine.platform(),
        );
        let blob = session.store.put(&rand::random::<[u8; 16]>()).unwrap();
        fs::write(&blob.path, [0; 16]).unwrap();
        recipe.context.insert("f".into(), blob);
        // The second would find the first one's image.
        [engine.image(&recipe).await, engine.image(&recipe).await]
    };
    for built in tfrepro::runner::block_on(build).unwrap() {
        assert!(built.is_err(), "{built:?}");
    }
}
