//! The host's `git`, on bare repositories only: nothing is checked out, so no hook, filter or
//! submodule of a repository ever runs.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::host::{self, OrLog};

pub const FETCH_TIMEOUT: Duration = Duration::from_mins(20);
const MAX_PACK: u64 = 1 << 30;
/// Variables by which a calling git, as in `git bisect run` or a hook, names its own repository.
const REPOSITORY_VARIABLES: [&str; 5] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
];

/// Who chose the remote.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Trust {
    /// The user. Git runs with all of their settings.
    User,
    /// A scenario or a registry: HTTPS only, and the user's settings only with `credentials`.
    Foreign { credentials: bool, redirects: bool },
}

/// A bare repository on the host.
#[derive(Debug, Clone)]
pub struct Git {
    folder: PathBuf,
    trust: Trust,
}

impl Git {
    /// The bare repository in `folder`, which is made if need be.
    pub async fn open(folder: &Path, trust: Trust) -> Result<Self> {
        std::fs::create_dir_all(folder.join("info"))?;
        // An archive has to hold what a checkout would.
        std::fs::write(
            folder.join("info/attributes"),
            "* -export-ignore -export-subst -filter\n",
        )?;
        let git = Self {
            folder: folder.to_owned(),
            trust,
        };
        git.run(&["init", "--quiet", "--bare", "--template="])
            .await?;
        Ok(git)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut git = Command::new("git");
        for name in REPOSITORY_VARIABLES {
            git.env_remove(name);
        }
        if let Trust::Foreign {
            credentials,
            redirects,
        } = self.trust
        {
            if !credentials {
                git.env_clear().envs(
                    std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_kept)),
                );
                // The home folder has .netrc and .gitconfig.
                git.env("HOME", &self.folder)
                    .env("GIT_CONFIG_NOSYSTEM", "1");
            }
            // Git has no limits of its own. These bound the pack that it writes, and its memory.
            git.args(["-c", "fetch.unpackLimit=1"]);
            for (resource, most) in [(Resource::Fsize, MAX_PACK), (Resource::Data, 2 * MAX_PACK)] {
                let limit = Rlimit {
                    current: Some(most),
                    maximum: Some(most),
                };
                // SAFETY: setrlimit is one system call, which neither allocates nor locks.
                unsafe { git.pre_exec(move || setrlimit(resource, limit).or(Ok(()))) };
            }
            git.env(
                "GIT_ALLOW_PROTOCOL",
                if credentials { "https:ssh" } else { "https" },
            );
            git.args([
                "-c",
                if redirects {
                    "http.followRedirects=initial"
                } else {
                    "http.followRedirects=false"
                },
            ]);
        }
        if let (None, Some(bundle)) = (
            std::env::var_os("GIT_SSL_CAINFO"),
            std::env::var_os("SSL_CERT_FILE"),
        ) {
            git.env("GIT_SSL_CAINFO", bundle);
        }
        git.env("GIT_TERMINAL_PROMPT", "0")
            .current_dir(&self.folder);
        git.args([
            "--git-dir=.",
            "-c",
            "core.hooksPath=/dev/null",
            "-c",
            "gc.auto=0",
        ])
        .args(arguments);
        git
    }

    /// What the command printed, trimmed.
    pub async fn run(&self, arguments: &[&str]) -> Result<String> {
        let printed =
            tokio::time::timeout(FETCH_TIMEOUT, host::run(&mut self.command(arguments))).await;
        let printed =
            printed.with_context(|| format!("git {} did not end in time", arguments[0]))??;
        Ok(String::from_utf8_lossy(&printed).trim().to_owned())
    }

    /// Runs a command with `input` on its stdin, and gives `visit` each line that it prints.
    pub async fn stream(
        &self,
        arguments: &[&str],
        input: String,
        mut visit: impl FnMut(&str),
    ) -> Result<()> {
        let mut command = self.command(arguments);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command
            .kill_on_drop(true)
            .spawn()
            .context("cannot run git")?;
        let mut stdin = child.stdin.take().context("git has no input")?;
        let mut stdout = BufReader::new(child.stdout.take().context("git has no output")?);
        // If git stops reading, its own error says why.
        let write = async move { stdin.write_all(input.as_bytes()).await.ok() };
        let read = async {
            let mut line = Vec::new();
            while stdout.read_until(b'\n', &mut line).await? > 0 {
                visit(String::from_utf8_lossy(&line).trim_end_matches('\n'));
                line.clear();
            }
            anyhow::Ok(())
        };
        let all = async { tokio::join!(write, read, child.wait_with_output()) };
        let ended = tokio::time::timeout(FETCH_TIMEOUT, all).await;
        let (_, read, output) = ended.context("git did not end in time")?;
        let output = output?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "git failed: {}", said.trim());
        read
    }

    /// Makes the objects of the repository at `path` readable here, without copying them. None of
    /// that repository's settings apply.
    pub async fn borrow_objects(&self, path: &Path) -> Result<()> {
        let mut ask = Command::new("git");
        for name in REPOSITORY_VARIABLES {
            ask.env_remove(name);
        }
        ask.args(["rev-parse", "--git-path", "objects"])
            .current_dir(path);
        let printed = host::run(&mut ask).await?;
        let objects = path.join(String::from_utf8_lossy(&printed).trim());
        let alternates = self.folder.join("objects/info/alternates");
        crate::disk::replace(&alternates, format!("{}\n", objects.display()))
    }

    /// Copies every branch and tag of `remote`, and its `HEAD`.
    pub async fn fetch_all(&self, remote: &str) -> Result<()> {
        let fetch = [
            "fetch",
            "--quiet",
            "--prune",
            "--no-recurse-submodules",
            "--update-shallow",
            "--",
            remote,
        ];
        let refs = [
            "+refs/heads/*:refs/heads/*",
            "+refs/tags/*:refs/tags/*",
            "+refs/remotes/*:refs/remotes/*",
        ];
        self.run(&["symbolic-ref", "HEAD", "refs/tfrepro/head"])
            .await?;
        self.run(&[&fetch[..], &refs].concat()).await?;
        // A repository's HEAD may name a branch that it lacks.
        self.run(&[&fetch[..], &["+HEAD:refs/tfrepro/head"]].concat())
            .await
            .or_log("cannot fetch a repository's HEAD");
        Ok(())
    }

    /// The whole hash of the commit that `name` means.
    pub async fn commit(&self, name: &str) -> Result<String> {
        let asked = [
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ];
        self.run(&asked)
            .await
            .ok()
            .with_context(|| format!("it has no commit, branch or tag `{name}`"))
    }
}

/// Whether git needs this environment variable to run or to reach the network.
fn is_kept(variable: &str) -> bool {
    let needed = [
        "PATH",
        "GIT_EXEC_PATH",
        "GIT_SSL_CAINFO",
        "GIT_SSL_CAPATH",
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
    ];
    needed.contains(&variable) || variable.to_lowercase().ends_with("_proxy")
}
