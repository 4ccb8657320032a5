//! `tfrepro reduce`.

use anyhow::Result;

use super::{Context, Exit};

/// Not built yet
#[derive(Debug, clap::Args)]
pub struct Reduce {}

impl Reduce {
    pub async fn run(self, _: &Context) -> Result<Exit> {
        anyhow::bail!("`reduce` is not built yet")
    }
}
