//! `tfrepro build`.

use std::path::PathBuf;

use anyhow::Result;
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::{Context, Exit};
use crate::suite;

/// Build the images and fetch the binaries that some scenarios need, and run nothing
#[derive(Debug, clap::Args)]
pub struct Build {
    /// Scenario files, .tf files or folders [default: scenarios/]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
}

impl Build {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let (files, session) = (context.scenarios(&self.scenarios)?, context.session()?);
        let cells: Vec<_> = suite::plan(session, &files)
            .await?
            .into_iter()
            .map(|own| own.cells)
            .flatten_ok()
            .try_collect()?;
        session.pool().await?;
        let prepare = async |cell| session.prepare(cell).await.map(|prepared| prepared.image.name);
        let built: Vec<_> = stream::iter(&cells).map(prepare).buffered(session.lookahead()).collect().await;
        let (images, failures): (Vec<_>, Vec<_>) = built.into_iter().partition_result();
        for failure in failures.iter().map(|error| format!("unavailable: {error:#}")).unique() {
            context.tell(&failure);
        }
        context.print(&images.iter().unique().join("\n"))?;
        session.save_lock(&files)?;
        Ok(if failures.is_empty() { Exit::Matched } else { Exit::CouldNotRun })
    }
}
