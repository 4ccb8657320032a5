//! A project and a store of a test's own, on one engine. Whatever carries that store's name is the
//! test's, however many others use the machine.
#![allow(dead_code, reason = "each test program uses a part of this")]

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::Value;

use crate::servers::{Daemon, Namespace};
use crate::support::{BINARY, Folder, Ran, profile, repository};

pub const PROJECT: &str = "matrix: { image: alpine, terraform: 1.9.8 }\n";
/// A user with no account, and so with no subordinate ids.
const STRANGER: u32 = 54321;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum On {
    Docker,
    /// A second Docker daemon, which shares no files with the tests.
    RemoteDocker,
    Podman,
    Embedded,
    /// The embedded engine as an ordinary user, even when the tests run as root.
    Rootless,
    Kubernetes,
}

/// A store with what [`PROJECT`] needs, fetched once and copied for each rig.
static SEED: LazyLock<PathBuf> = LazyLock::new(|| {
    let seed = Path::new(env!("CARGO_TARGET_TMPDIR")).join("seed-store");
    let folder = Folder::with_scenario("files: { main.tf: '' }");
    folder.write("matrix.yaml", PROJECT);
    Ran::of(
        folder
            .command("run s.yaml --engine embedded")
            .env("TFREPRO_CACHE", &seed),
    )
    .exits(0);
    seed
});

pub struct Rig {
    pub on: On,
    pub daemon: Option<Daemon>,
    pub namespace: Option<Namespace>,
    pub folder: Folder,
}

impl Rig {
    pub fn new(on: On, scenario: &str) -> Self {
        let folder = Folder::with_scenario(scenario);
        folder.write("matrix.yaml", PROJECT);
        let daemon = match on {
            On::RemoteDocker => Some(Daemon::start("docker")),
            On::Podman => Some(Daemon::start("podman")),
            _ => None,
        };
        let rig = Self {
            on,
            daemon,
            namespace: (on == On::Kubernetes).then(Namespace::create),
            folder,
        };
        rig.seed_store();
        rig
    }

    pub fn store(&self) -> PathBuf {
        self.folder.path("store")
    }

    pub fn seed_store(&self) {
        std::fs::create_dir_all(self.store()).unwrap();
        let folders = ["blobs", "packages", "notes"].map(|name| SEED.join(name));
        output(Command::new("cp").arg("-a").args(folders).arg(self.store()));
        // A pulled base is kept only unpacked.
        if profile() != "stand-in" {
            output(
                Command::new("cp")
                    .arg("-a")
                    .arg(SEED.join("roots"))
                    .arg(self.store()),
            );
        }
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.folder.command(arguments);
        if self.on == On::Rootless && rustix::process::geteuid().is_root() {
            command = self.as_stranger(&command);
        }
        let engine = match self.on {
            On::Docker | On::RemoteDocker | On::Podman => "docker",
            On::Embedded | On::Rootless => "embedded",
            On::Kubernetes => "kubernetes",
        };
        command
            .env("TFREPRO_ENGINE", engine)
            .env("TFREPRO_CACHE", self.store());
        command.envs(
            self.daemon
                .iter()
                .map(|daemon| ("DOCKER_HOST", daemon.host())),
        );
        command.envs(self.namespace.iter().flat_map(Namespace::variables));
        command
    }

    /// The checkout may be in a folder that only root can enter, so the binary is brought along.
    fn as_stranger(&self, command: &Command) -> Command {
        let (home, binary) = (self.folder.0.path(), self.folder.path("tfrepro"));
        if !binary.exists() && std::fs::hard_link(BINARY, &binary).is_err() {
            output(Command::new("cp").arg(BINARY).arg(&binary));
        }
        let owner = format!("{STRANGER}:{STRANGER}");
        let others = [
            "!",
            "-user",
            &STRANGER.to_string(),
            "!",
            "-path",
            binary.to_str().unwrap(),
        ];
        output(
            Command::new("find")
                .arg(home)
                .args(others)
                .args(["-exec", "chown", "-h", &owner, "{}", "+"]),
        );
        std::fs::set_permissions(home, PermissionsExt::from_mode(0o700)).unwrap();
        let mut own = Command::new(binary);
        own.args(command.get_args()).envs(
            command
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        own.current_dir(home)
            .env("HOME", home)
            .uid(STRANGER)
            .gid(STRANGER);
        own
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Runs the scenario to a clean exit, and returns its cells.
    #[track_caller]
    pub fn cells(&self, flags: &str) -> Vec<Value> {
        cells(
            &self
                .run(&format!("run s.yaml --format json {flags}"))
                .exits(0),
        )
    }

    /// Starts a command as a terminal would, in a process group of its own.
    pub fn spawn(&self, arguments: &str) -> Child {
        self.command(arguments)
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// The containers, pods or sandboxed agents that this rig's commands have made.
    pub fn workers(&self) -> Vec<String> {
        match self.on {
            On::Embedded | On::Rootless => {
                let name = self
                    .folder
                    .0
                    .path()
                    .to_str()
                    .unwrap()
                    .rsplit(' ')
                    .next()
                    .unwrap();
                let is_own = |pid: &String| {
                    proc_file(pid, "mountinfo").contains(&format!("{name}/store/blobs/"))
                };
                processes_with("\0sandbox\0")
                    .into_iter()
                    .filter(is_own)
                    .collect()
            }
            On::Kubernetes => lines(
                &self
                    .namespace
                    .as_ref()
                    .unwrap()
                    .kubectl("get pods,jobs --output name"),
            ),
            _ => self.containers("--all"),
        }
    }

    /// Those that `docker ps` lists with `flags`.
    pub fn containers(&self, flags: &str) -> Vec<String> {
        let label = format!("label=tfrepro.worker={}", self.store().display());
        lines(&output(
            self.docker()
                .args(["ps", "--quiet", "--filter", &label])
                .args(flags.split_whitespace()),
        ))
    }

    /// Ends a worker from outside, if it is still there.
    pub fn kill(&self, worker: &str) {
        match self.on {
            On::Embedded | On::Rootless => signal(worker.parse().unwrap(), Signal::KILL),
            On::Kubernetes => {
                drop(
                    self.namespace
                        .as_ref()
                        .unwrap()
                        .kubectl(&format!("delete {worker} --ignore-not-found --wait=false")),
                );
            }
            _ => drop(self.docker().args(["kill", worker]).output().unwrap()),
        }
    }

    /// Containers and pods are gone when tfrepro exits. A sandbox follows on its own.
    #[track_caller]
    pub fn assert_no_workers(&self) {
        if matches!(self.on, On::Embedded | On::Rootless) {
            eventually("the sandboxes to end", || self.workers().is_empty());
        }
        assert_eq!(self.workers(), [""; 0]);
    }

    fn docker(&self) -> Command {
        let mut docker = Command::new("docker");
        docker.envs(
            self.daemon
                .iter()
                .map(|daemon| ("DOCKER_HOST", daemon.host())),
        );
        docker
    }
}

pub fn hello() -> String {
    std::fs::read_to_string(repository("scenarios/hello.yaml")).unwrap()
}

pub fn cells(ran: &Ran) -> Vec<Value> {
    ran.json()["cells"].as_array().unwrap().clone()
}

/// Each cell's axes, status and outcome.
pub fn outcomes(cells: &[Value]) -> Vec<String> {
    cells
        .iter()
        .map(|cell| format!("{} {} {}", cell["axes"], cell["status"], cell["outcome"]))
        .collect()
}

/// What a cell's last step printed.
#[track_caller]
pub fn printed(cell: &Value) -> &str {
    assert_eq!(cell["status"], "ok", "{cell:#}");
    cell["steps"].as_array().unwrap().last().unwrap()["stdout"]
        .as_str()
        .unwrap()
        .trim()
}

#[track_caller]
pub fn output(command: &mut Command) -> String {
    Ran::of(command).exits(0).stdout
}

pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).ok();
}

/// The processes of the machine whose command line holds `text`.
pub fn processes_with(text: &str) -> Vec<String> {
    let all = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    all.filter(|pid| proc_file(pid, "cmdline").contains(text))
        .collect()
}

/// Waits for a condition. The limit only keeps a failure from hanging.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(
            started.elapsed() < Duration::from_secs(90),
            "gave up waiting for {what}"
        );
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn proc_file(pid: &str, name: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default())
        .into_owned()
}

fn lines(text: &str) -> Vec<String> {
    text.lines().map(str::to_owned).collect()
}
