//! `tfrepro export`.

use anyhow::Result;

use super::{Context, Exit};

/// Not built yet
#[derive(Debug, clap::Args)]
pub struct Export {}

impl Export {
    pub async fn run(self, _: &Context) -> Result<Exit> {
        anyhow::bail!("`export` is not built yet")
    }
}
