//! `tfrepro new`.

use anyhow::Result;

use super::{Context, Exit};

/// Not built yet
#[derive(Debug, clap::Args)]
pub struct New {}

impl New {
    pub async fn run(self, _: &Context) -> Result<Exit> {
        anyhow::bail!("`new` is not built yet")
    }
}
