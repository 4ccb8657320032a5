//! Terraform providers that stand in for ones a package mirror lacks. All of them are this one
//! program; `build` stamps a copy with the provider and version that it is to be.

mod crypto;
mod http_client;
mod plugin;
mod providers;
mod stamp;

use anyhow::{Context, Result, bail};
use std::process::ExitCode;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    if std::env::args_os()
        .nth(1)
        .is_some_and(|argument| argument == "--list")
    {
        providers::releases().for_each(|release| println!("{release}"));
        return Ok(());
    }
    let stamp = stamp::read()?;
    let release = providers::releases()
        .find(|release| release.to_string() == stamp)
        .context("This stand-in provider has no version yet: make one with stand-ins/build.")?;
    if !plugin::started_by_core() {
        bail!(
            "This is tfrepro's stand-in provider {} {}, not a vendor's release.\n\
             It is a plugin: Terraform or OpenTofu starts it.",
            release.source(),
            release.version
        );
    }
    plugin::serve(release.provider())
}
