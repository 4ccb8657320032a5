//! Daemons and a cluster of the tests' own, from `scripts/`. They need root, and each ends when
//! its standard input does, so none outlives a test program that is killed.
#![allow(dead_code, reason = "each test program uses a part of this")]

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use crate::rig::{eventually, output};
use crate::support::repository;

pub struct Daemon {
    kind: &'static str,
    process: Child,
    folder: TempDir,
}

impl Daemon {
    /// `kind` is `docker` or `podman`.
    pub fn start(kind: &'static str) -> Self {
        let folder = TempDir::new().unwrap();
        let mut daemon = Self {
            kind,
            process: launch(kind, &folder),
            folder,
        };
        daemon.await_answer();
        daemon
    }

    pub fn host(&self) -> String {
        format!("unix://{}/socket", self.folder.path().display())
    }

    /// The parent of its containers' cgroups.
    pub fn cgroup(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("cgroup"))
            .unwrap()
            .trim()
            .to_owned()
    }

    /// Kills it and its containers, and starts it again with the same images.
    pub fn restart(&mut self) {
        self.process.wait().unwrap();
        self.process = launch(self.kind, &self.folder);
        self.await_answer();
    }

    fn await_answer(&mut self) {
        eventually("the daemon", || {
            let log =
                || std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            assert!(
                self.process.try_wait().unwrap().is_none(),
                "it needs root and {}:\n{}",
                self.kind,
                log()
            );
            Command::new("docker")
                .args(["--host", &self.host(), "version"])
                .output()
                .unwrap()
                .status
                .success()
        });
    }
}

fn launch(kind: &str, folder: &TempDir) -> Child {
    Command::new(repository("scripts/daemon"))
        .arg(kind)
        .arg(folder.path())
        .stdin(Stdio::piped())
        .spawn()
        .unwrap()
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Waiting closes its input.
        self.process.wait().ok();
    }
}

/// One cluster serves every test of a program.
static CLUSTER: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap().keep();
    let script = r#""$0" install && "$0" up "$1" && echo up && exec >&- 2>&- && cat >/dev/null; "$0" down "$1"; rm -r "$1""#;
    let mut keeper = Command::new("setsid");
    keeper
        .args(["sh", "-c", script])
        .arg(repository("scripts/cluster"))
        .arg(&folder);
    let mut keeper = keeper
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let said = BufReader::new(keeper.stdout.take().unwrap()).lines().next();
    assert!(said.is_some(), "the cluster did not start");
    (folder, keeper)
});

/// A namespace set up from `deploy/rbac.yaml`, with a kubeconfig that has only that role.
pub struct Namespace {
    pub name: String,
}

impl Namespace {
    pub fn create() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let namespace = Self {
            name: format!("tfrepro-{}", COUNT.fetch_add(1, Ordering::Relaxed)),
        };
        let manifest = std::fs::read_to_string(repository("deploy/rbac.yaml")).unwrap();
        namespace.apply(&manifest.replace("tfrepro", &namespace.name));
        let token = namespace.kubectl(&format!("create token {}", namespace.name));
        let mut config: serde_json::Value =
            serde_json::from_str(&namespace.kubectl("config view --raw -o json")).unwrap();
        config["users"][0]["user"] = serde_json::json!({ "token": token.trim() });
        std::fs::write(namespace.file("kubeconfig"), config.to_string()).unwrap();
        namespace
    }

    pub fn apply(&self, manifest: &str) {
        std::fs::write(self.file("yaml"), manifest).unwrap();
        self.kubectl(&format!("apply -f {}", self.file("yaml").display()));
    }

    /// As the cluster's administrator.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        let mut command = Command::new(repository("scripts/cluster"));
        output(
            command
                .arg("kubectl")
                .arg(&CLUSTER.0)
                .args(["--namespace", &self.name])
                .args(arguments.split(' ')),
        )
    }

    pub fn variables(&self) -> [(&'static str, String); 3] {
        let registry = std::fs::read_to_string(CLUSTER.0.join("registry")).unwrap();
        [
            ("KUBECONFIG", self.file("kubeconfig").display().to_string()),
            ("TFREPRO_KUBE_NAMESPACE", self.name.clone()),
            (
                "TFREPRO_KUBE_REPOSITORY",
                format!("{}/tfrepro", registry.trim()),
            ),
        ]
    }

    fn file(&self, extension: &str) -> PathBuf {
        CLUSTER.0.join(&self.name).with_extension(extension)
    }
}
