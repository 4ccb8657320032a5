//! The command line: one file for each command. Results go to stdout, progress to stderr.

mod bisect;
mod build;
mod completions;
mod context;
mod doctor;
mod exit;
mod export;
mod import;
mod init;
mod list;
mod new;
mod output;
mod progress;
mod prune;
mod record;
mod reduce;
mod report;
mod run;
mod schema;
mod shell;
mod triage;
mod upgrade;
mod verbose;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use self::context::Context;
use self::exit::Exit;
use crate::report::Format;
use crate::runner::Options;

const EXAMPLES: &str = "\
Examples:
  tfrepro run bug.yaml                                   where does it happen?
  tfrepro bisect bug.yaml                                when did it come and go, and why?
  tfrepro run main.tf --set 'terraform=>= 1.9'           a bare configuration, across versions
  tfrepro new -o bug.yaml -- terraform plan              capture the failing folder

Exit codes: 0 ran and matched, 1 an expectation or snapshot differs, 2 bad input,
3 something could not be run.";

/// Reproduce and bisect Terraform and OpenTofu bugs
#[derive(Debug, Parser)]
#[command(name = "tfrepro", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How to print the result
    #[arg(
        long,
        global = true,
        value_enum,
        default_value_t,
        help_heading = "Output"
    )]
    format: Format,
    /// Print no progress
    #[arg(long, short, global = true, help_heading = "Output")]
    quiet: bool,
    /// Log what tfrepro is doing, and the errors that it works around, to stderr
    #[arg(long, short, global = true, help_heading = "Output")]
    verbose: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, Subcommand)]
enum Command {
    Run(run::Run),
    Bisect(bisect::Bisect),
    Upgrade(upgrade::Upgrade),
    List(list::List),
    Build(build::Build),
    Shell(shell::Shell),
    New(new::New),
    Import(import::Import),
    Triage(triage::Triage),
    Record(record::Record),
    Reduce(reduce::Reduce),
    Export(export::Export),
    Report(report::Render),
    Init(init::Init),
    Doctor(doctor::Doctor),
    Prune(prune::Prune),
    Schema(schema::Schema),
    Completions(completions::Completions),
}

impl Command {
    async fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Run(command) => command.run(context).await,
            Self::Bisect(command) => command.run(context).await,
            Self::Upgrade(command) => command.run(context).await,
            Self::List(command) => command.run(context).await,
            Self::Build(command) => command.run(context).await,
            Self::Shell(command) => command.run(context).await,
            Self::New(command) => command.run(context).await,
            Self::Import(command) => command.run(context).await,
            Self::Triage(command) => command.run(context).await,
            Self::Record(command) => command.run(context).await,
            Self::Reduce(command) => command.run(context).await,
            Self::Export(command) => command.run(context).await,
            Self::Report(command) => command.run(context),
            Self::Init(command) => command.run(context),
            Self::Doctor(command) => command.run(context).await,
            Self::Prune(command) => command.run(context).await,
            Self::Schema(command) => command.run(context),
            Self::Completions(command) => command.run(context),
        }
    }
}

/// The whole program.
pub fn main() -> ExitCode {
    let Cli {
        command,
        format,
        quiet,
        verbose,
        options,
    } = Cli::parse();
    let for_git = matches!(&command, Command::Run(run) if run.git_bisect);
    let context = Context::new(options, format, quiet);
    if verbose {
        verbose::start(context.progress.clone());
    }
    let result = crate::runner::block_on(context.supervise(command.run(&context)));
    let exit = result
        .and_then(|result| result)
        .unwrap_or_else(|error| Exit::report(&error));
    ExitCode::from(if for_git {
        exit.for_git_bisect()
    } else {
        exit as u8
    })
}
