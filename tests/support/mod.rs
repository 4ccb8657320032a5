//! Runs the real binary as a user would: from a folder of its own, outside the checkout.
#![allow(dead_code, reason = "each test program uses a part of this")]

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_tfrepro");

/// A path in the checkout.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The profile that the checkout's matrix.yaml chooses on this machine.
pub fn profile() -> String {
    let options = tfrepro::Options {
        matrix: Some(repository("matrix.yaml")),
        ..tfrepro::Options::from_env().unwrap()
    };
    tfrepro::runner::Session::new(options, Default::default())
        .unwrap()
        .profile
        .to_string()
}

/// How many faults a chaos test deals, and the dice for their points. `TFREPRO_CHAOS_ROUNDS` and
/// `TFREPRO_CHAOS_SEED` set them.
pub fn chaos() -> (u64, StdRng) {
    let setting = |name: &str, default: u64| {
        std::env::var(format!("TFREPRO_CHAOS_{name}"))
            .map_or(default, |value| value.parse().unwrap())
    };
    (
        setting("ROUNDS", 3),
        StdRng::seed_from_u64(setting("SEED", 1)),
    )
}

/// A temporary working folder. Commands run in it use the person's usual store.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(
            tempfile::Builder::new()
                .prefix("tfrepro test é ")
                .tempdir()
                .unwrap(),
        )
    }

    /// A folder with `s.yaml` in it.
    pub fn with_scenario(text: &str) -> Self {
        let folder = Self::new();
        folder.write("s.yaml", text);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `tfrepro` with `arguments`, split as a shell would, under [`profile`] unless they name one.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command
            .current_dir(self.0.path())
            .args(shlex::split(arguments).unwrap());
        command
            .env("TFREPRO_PROFILE", profile())
            .env("NO_COLOR", "1");
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Runs with `--format json`, expects `code`, and returns what was printed.
    #[track_caller]
    pub fn json(&self, arguments: &str, code: i32) -> Value {
        self.run(&format!("{arguments} --format json"))
            .exits(code)
            .json()
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self {
            code: output.status.code(),
            stdout,
            stderr,
        }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command
            .output()
            .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"))
            .into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "\n--- stdout\n{}\n--- stderr\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts that stdout or stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "{text:?} is missing\n--- stdout\n{}\n--- stderr\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }
}

/// The string at `key` in each item of the array `items`.
#[track_caller]
pub fn each<'a>(items: &'a Value, key: &str) -> Vec<&'a str> {
    items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].as_str().unwrap())
        .collect()
}

/// A program from conda-forge, installed into the person's cache folder on first use.
pub fn tool(name: &str) -> Command {
    let found = Ran::of(Command::new(repository("scripts/tool")).arg(name)).exits(0);
    Command::new(found.stdout.trim_end())
}
