//! A terminal inside a cell.

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use super::CellRun;
use crate::engine::ProcessEvent;
use crate::engine::protocol::{Run, Stream};

impl CellRun<'_> {
    /// Runs `script`, or else an interactive shell, with the current step's variables and no time
    /// limit, and returns its exit code. With a `size`, in rows and columns, it gets a terminal.
    pub async fn interact(
        &mut self,
        script: Option<&str>,
        size: Option<(u16, u16)>,
        mut typed: mpsc::Receiver<Vec<u8>>,
        mut show: impl FnMut(Stream, &[u8]) -> std::io::Result<()>,
    ) -> Result<i32> {
        self.hooks.before_shell(&self.worker).await?;
        let script = script.unwrap_or("command -v bash >/dev/null && exec bash --norc; exec sh");
        let mut run = self
            .worker
            .command(["/bin/sh", "-c", script].map(str::to_owned).into());
        run.env.extend(
            [("TERM", "xterm"), ("PS1", "tfrepro$ ")]
                .map(|(name, value)| (name.to_owned(), value.to_owned())),
        );
        if size.is_none() {
            while let Some(data) = typed.recv().await {
                run.stdin.extend(data);
                anyhow::ensure!(
                    run.stdin.len() as u64 <= crate::disk::MAX_INPUT.as_u64(),
                    "too much standard input"
                );
            }
        }
        let mut process = self
            .worker
            .lease
            .spawn(Run {
                terminal: size,
                max_output: u64::MAX,
                ..run
            })
            .await?;
        loop {
            tokio::select! {
                Some(data) = typed.recv() => process.input(data).await,
                () = self.worker.settings.interrupt.cancelled() => return Err(crate::runner::Interrupted.into()),
                event = process.next() => match event? {
                    ProcessEvent::Output(stream, data) => {
                        self.worker.observe_stdout(&data);
                        show(stream, &data)?;
                    }
                    ProcessEvent::Idle => {}
                    ProcessEvent::Ended(exit) => return Ok(exit.context("this image has no /bin/sh")?.code),
                },
            }
        }
    }
}
