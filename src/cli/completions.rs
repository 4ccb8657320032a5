//! `tfrepro completions`.

use anyhow::Result;
use clap::CommandFactory;

use super::{Cli, Context, Exit};

/// Print completions for a shell
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  tfrepro completions bash > ~/.local/share/bash-completion/completions/tfrepro"
)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "tfrepro", &mut script);
        context.print(&String::from_utf8(script)?)?;
        Ok(Exit::Matched)
    }
}
