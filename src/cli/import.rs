//! `tfrepro import`.

use anyhow::Result;

use super::{Context, Exit};

/// Not built yet
#[derive(Debug, clap::Args)]
pub struct Import {}

impl Import {
    pub async fn run(self, _: &Context) -> Result<Exit> {
        anyhow::bail!("`import` is not built yet")
    }
}
