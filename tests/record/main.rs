//! Real accounts, recordings and their replay. Every "real" host is a server on loopback.

mod account;
mod aws;
#[path = "../network/cloud.rs"]
mod cloud;
mod kubernetes;
mod providers;
mod recording;
#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

use support::Folder;

/// `tfrepro` with the checkout's stand-in providers, and journals of the folder's own.
fn tfrepro(folder: &Folder, arguments: &str) -> Command {
    let mut command = folder.command(arguments);
    command.env("XDG_STATE_HOME", folder.path("state"));
    if !arguments.contains("--matrix") {
        command
            .arg("--matrix")
            .arg(support::repository("matrix.yaml"));
    }
    command
}
