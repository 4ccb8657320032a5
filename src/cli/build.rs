//! `tfrepro build`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::{Context, Exit};
use crate::bake::{self, Baked};
use crate::engine::{Docker, Engine};
use crate::matrix::Cell;
use crate::scenario::ScenarioFile;
use crate::suite;

/// Build the images and fetch the binaries that some scenarios need, and run nothing
#[derive(Debug, clap::Args)]
pub struct Build {
    /// Scenario files, .tf files or folders [default: scenarios/]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// Make a Docker image for each cell that runs the steps without tfrepro, and print the tags
    #[arg(long)]
    bake: bool,
}

impl Build {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let (files, session) = (context.scenarios(&self.scenarios)?, context.session()?);
        let cells = cells(context, &files).await?;
        session.provisioner.pool().await?;
        let docker = if self.bake {
            Some(Docker::connect(session.engine_context()).await?)
        } else {
            None
        };
        let prepare = async |cell| {
            let Some(docker) = &docker else {
                return Ok(session.provisioner.prepare(cell).await?.image.name);
            };
            let tag = docker
                .image(&Baked::of(session, cell).await?.recipe)
                .await?
                .name;
            session
                .events
                .note(format!("{tag} is {}, {}", cell.file.name, cell.axes));
            anyhow::Ok(tag)
        };
        if self.bake {
            tell_limits(context, &cells);
        }
        let built: Vec<_> = stream::iter(&cells)
            .map(prepare)
            .buffered(session.lookahead())
            .collect()
            .await;
        let (images, failures): (Vec<_>, Vec<_>) = built.into_iter().partition_result();
        for failure in failures
            .iter()
            .map(|error| format!("unavailable: {error:#}"))
            .unique()
        {
            context.tell(&failure);
        }
        context.print(&images.iter().unique().join("\n"))?;
        session.save_lock(&files)?;
        Ok(if failures.is_empty() {
            Exit::Matched
        } else {
            Exit::CouldNotRun
        })
    }
}

pub(super) async fn cells(context: &Context, files: &[Arc<ScenarioFile>]) -> Result<Vec<Cell>> {
    suite::plan(context.session()?, files)
        .await?
        .into_iter()
        .map(|planned| planned.cells)
        .flatten_ok()
        .try_collect()
}

/// Says where the baked images of `cells` will differ from them.
pub(super) fn tell_limits(context: &Context, cells: &[Cell]) {
    let limits = cells
        .iter()
        .filter_map(|cell| Some(format!("{}: {}", cell.file.name, bake::limit(cell)?)));
    for limit in limits.unique() {
        context.tell(&limit);
    }
}
