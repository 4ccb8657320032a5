//! `tfrepro record`.

use anyhow::Result;

use super::{Context, Exit};

/// Not built yet
#[derive(Debug, clap::Args)]
pub struct Record {}

impl Record {
    pub async fn run(self, _: &Context) -> Result<Exit> {
        anyhow::bail!("`record` is not built yet")
    }
}
