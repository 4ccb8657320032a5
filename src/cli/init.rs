//! `tfrepro init`.

use anyhow::Result;

use super::{Context, Exit};

/// Not built yet
#[derive(Debug, clap::Args)]
pub struct Init {}

impl Init {
    pub fn run(self, _: &Context) -> Result<Exit> {
        anyhow::bail!("`init` is not built yet")
    }
}
