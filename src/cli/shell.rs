//! `tfrepro shell`.

use anyhow::Result;

use super::{Context, Exit};

/// Not built yet
#[derive(Debug, clap::Args)]
pub struct Shell {}

impl Shell {
    pub async fn run(self, _: &Context) -> Result<Exit> {
        anyhow::bail!("`shell` is not built yet")
    }
}
