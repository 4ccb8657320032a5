//! `tfrepro shell`.

use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use rustix::termios::{self, OptionalActions, Termios};
use tokio::sync::mpsc;

use super::{Context, Exit};
use crate::engine::protocol::Stream;
use crate::runner::{CellRun, RunOverrides};
use crate::scenario::{ScenarioFile, Status};

const EXAMPLES: &str = "\
Examples:
  tfrepro shell bug.yaml --set image=alpine
  tfrepro shell bug.yaml --after -c 'terraform state list'

It exits 0 if the shell does, and 1 otherwise.";

/// Open a terminal in one cell, with its mocks running: the reported cell, unless --set says otherwise
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Shell {
    /// A scenario file, a .tf file or a folder
    scenario: PathBuf,
    /// Run the steps first [default: only the init before them]
    #[arg(long)]
    after: bool,
    /// Run this in place of an interactive shell
    #[arg(long, short, value_name = "SCRIPT")]
    command: Option<String>,
}

impl Shell {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let (file, session) = (
            Arc::new(ScenarioFile::load(&self.scenario)?),
            context.session()?,
        );
        let (_, cell) = session.resolver.reported(&file).await?;
        let prepared = session.provisioner.prepare(&cell).await?;
        context.tell(&format!("{} ({} profile)", cell.axes, session.profile));
        let mut code = None;
        let visit = async |run: &mut CellRun| {
            code = Some(self.visit(run, context).await?);
            Ok(Vec::new())
        };
        let attempt = session
            .runner
            .visit(&prepared, &RunOverrides::default(), visit)
            .await?;
        for finding in &attempt.findings {
            context.tell(finding);
        }
        match code {
            Some(0) => Ok(Exit::Matched),
            Some(_) => Ok(Exit::Differs),
            None => anyhow::bail!("{}", attempt.unavailable.unwrap_or_default()),
        }
    }

    async fn visit(&self, run: &mut CellRun<'_>, context: &Context) -> Result<i32> {
        let steps = if self.after {
            run.run_steps().await?
        } else {
            run.enter(0)
                .await?
                .into_iter()
                .filter(|init| init.status != Status::Ok)
                .collect()
        };
        context.progress.clear();
        steps
            .iter()
            .for_each(|step| context.tell(&format!("{}: {}", step.id, step.status)));
        let size = termios::tcgetwinsize(io::stdin())
            .ok()
            .map(|size| (size.ws_row, size.ws_col));
        let _raw = io::stdin().is_terminal().then(RawMode::enter).transpose()?;
        let show = |stream, data: &[u8]| match stream {
            Stream::Stdout => io::stdout()
                .write_all(data)
                .and_then(|()| io::stdout().flush()),
            Stream::Stderr => io::stderr().write_all(data),
        };
        run.interact(self.command.as_deref(), size, keyboard(), show)
            .await
    }
}

/// Standard input, as it is typed.
fn keyboard() -> mpsc::Receiver<Vec<u8>> {
    let (sender, typed) = mpsc::channel(4);
    std::thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = io::stdin().read(&mut buffer)
            && sender.blocking_send(buffer[..length].to_vec()).is_ok()
        {}
    });
    typed
}

/// While this lives, keys go to the cell's terminal as they are, Ctrl-C included.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> Result<Self> {
        let cooked = termios::tcgetattr(io::stdin())?;
        let mut raw = cooked.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(cooked))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0).ok();
    }
}
