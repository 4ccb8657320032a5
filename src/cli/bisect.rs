//! `tfrepro bisect`.

use anyhow::Result;

use super::{Context, Exit};

/// Not built yet
#[derive(Debug, clap::Args)]
pub struct Bisect {}

impl Bisect {
    pub async fn run(self, _: &Context) -> Result<Exit> {
        anyhow::bail!("`bisect` is not built yet")
    }
}
