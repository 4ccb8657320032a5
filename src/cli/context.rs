//! What every command is given: the shared flags, the session, and the way to print.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::Exit;
use super::progress::Progress;
use crate::error::bad_input;
use crate::report::{Format, Report};
use crate::runner::{Interrupted, Options, Session};
use crate::scenario::{CommandLine, ScenarioFile};
use crate::text::escape_control;

pub struct Context {
    pub options: Options,
    pub format: Format,
    pub progress: Progress,
    session: OnceLock<Session>,
}

impl Context {
    pub fn new(options: Options, format: Format, quiet: bool) -> Self {
        Self {
            options,
            format,
            progress: Progress::new(quiet),
            session: OnceLock::new(),
        }
    }

    /// The session, opened on first use.
    pub fn session(&self) -> Result<&Session> {
        if let Some(session) = self.session.get() {
            return Ok(session);
        }
        let session = Session::new(self.options.clone(), self.progress.events())?;
        Ok(self.session.get_or_init(|| session))
    }

    /// Loads `paths`; with none, the project's `scenarios` folder.
    pub fn scenarios(&self, paths: &[PathBuf]) -> Result<Vec<Arc<ScenarioFile>>> {
        let default = match paths {
            [] if Path::new("scenarios").is_dir() => vec!["scenarios".into()],
            [] => vec![self.session()?.project.resolve(Path::new("scenarios"))],
            named => named.to_vec(),
        };
        if paths.is_empty() && !default[0].is_dir() {
            return Err(bad_input!(
                "name a scenario, a .tf file or a folder; there is no scenarios/ here"
            ));
        }
        Ok(ScenarioFile::load_all(&default)?
            .into_iter()
            .map(Arc::new)
            .collect())
    }

    /// Runs a command, stops it politely on Ctrl-C, and removes its workers however it ends.
    pub async fn supervise(&self, command: impl Future<Output = Result<Exit>>) -> Result<Exit> {
        let [mut interrupt, mut terminate, mut hangup] = [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ];
        let mut asked_to_stop = async || {
            tokio::select! { _ = interrupt.recv() => {} _ = terminate.recv() => {} _ = hangup.recv() => {} }
        };
        let stop = async {
            asked_to_stop().await;
            if let Some(session) = self.session.get() {
                session
                    .events
                    .note("Stopping. Ctrl-C again does not wait for running steps.");
                session.interrupt.cancel();
                tokio::select! { () = session.runner.drained() => {} () = asked_to_stop() => {} }
            }
        };
        let result = tokio::select! {
            biased;
            () = stop => Err(Interrupted.into()),
            result = command => result,
        };
        if let Some(session) = self.session.get() {
            session.close().await;
        }
        self.progress.clear();
        let left_behind = self
            .session
            .get()
            .is_some_and(|session| !session.runner.leftovers().is_empty());
        result.map(|exit| {
            if left_behind && exit == Exit::Matched {
                Exit::CouldNotRun
            } else {
                exit
            }
        })
    }

    /// Prints `report` in the chosen format, and says how to exit for it.
    pub fn emit(&self, report: &Report) -> Result<Exit> {
        self.progress.clear();
        report.write(
            self.format,
            console::colors_enabled(),
            &mut BufWriter::new(std::io::stdout().lock()),
        )?;
        Ok(Exit::of(report))
    }

    /// Prints a result that is only text.
    pub fn print(&self, text: &str) -> Result<()> {
        self.progress.clear();
        Ok(writeln!(
            std::io::stdout().lock(),
            "{}",
            escape_control(text.trim_end())
        )?)
    }

    /// Tells the person something on stderr, even with `--quiet`.
    pub fn tell(&self, text: &str) {
        self.progress.say(text);
    }

    /// The command that repeats this one, under the same profile and with no choice of format.
    pub fn command_line(&self) -> Result<String> {
        let mut words = vec!["tfrepro".to_owned()];
        let mut arguments = std::env::args_os()
            .skip(1)
            .map(|word| word.to_string_lossy().into_owned());
        while let Some(word) = arguments.next() {
            match word.split_once('=').map_or(&*word, |(flag, _)| flag) {
                "--format" | "--profile" | "--cache" if !word.contains('=') => {
                    drop(arguments.next())
                }
                "--format" | "--profile" | "--cache" | "--quiet" | "-q" | "--update" => {}
                _ => words.push(word),
            }
        }
        words.extend(["--profile".to_owned(), self.session()?.profile.to_string()]);
        Ok(CommandLine::of(words).to_string())
    }
}
