//! `tfrepro export`.

use std::path::PathBuf;

use anyhow::Result;

use super::{Context, Exit, build};
use crate::bake::{Baked, PlainFolder};
use crate::disk;
use crate::error::bad_input;
use crate::text::regex;

/// Each cell's folder holds its own copy of every program.
const MAX_CELLS: usize = 20;

/// Write a cell as a Dockerfile and its files, for someone who does not have tfrepro
#[derive(Debug, clap::Args)]
pub struct Export {
    /// A scenario file, a .tf file or a folder
    scenario: PathBuf,
    /// The folder to write; several cells get a folder each in it [default: SCENARIO-image, or SCENARIO-files]
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Write only the plain files and a short script, for someone who runs their own Terraform
    #[arg(long)]
    folder: bool,
    /// Write into the folder even if it exists
    #[arg(long)]
    force: bool,
}

impl Export {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let (files, session) = (context.scenarios(&[self.scenario])?, context.session()?);
        let [file] = &files[..] else {
            return Err(bad_input!("export takes one scenario, not a suite"));
        };
        let suffix = if self.folder { "files" } else { "image" };
        let default = || format!("{}-{suffix}", file.name.as_str().replace('/', "-")).into();
        let output = self.output.unwrap_or_else(default);
        disk::refuse_existing(&output, self.force)?;
        let cells = build::cells(context, &files).await?;
        if cells.len() > MAX_CELLS {
            return Err(bad_input!(
                "{} cells are more than the {MAX_CELLS} that are exported at once; choose some with --set",
                cells.len()
            ));
        }
        let folders = cells.iter().enumerate().map(|(index, cell)| {
            let axes = cell.axes.to_string();
            let name = regex!(r"[^A-Za-z0-9.]+").replace_all(&axes, "-");
            if cells.len() > 1 {
                output.join(format!("{}-{name:.100}", index + 1))
            } else {
                output.clone()
            }
        });
        let folders: Vec<PathBuf> = folders.collect();
        // Nothing is written unless every cell can be.
        if self.folder {
            let scenario = &file.scenario;
            let has_mocks = cells
                .iter()
                .any(|cell| !scenario.hosts_of(cell.axes.variant()).is_empty());
            if has_mocks || !scenario.services.is_empty() || !scenario.cloud.0.is_empty() {
                context.tell("The folder has no mocks, services or stand-in cloud: its script reaches the real hosts.");
            }
            let plain = cells
                .iter()
                .map(|cell| PlainFolder::of(cell, session.profile));
            for (plain, folder) in plain.collect::<Result<Vec<_>>>()?.iter().zip(&folders) {
                plain.export(folder)?;
            }
        } else {
            build::tell_limits(context, &cells);
            let baked = cells.iter().map(|cell| Baked::of(session, cell));
            for (baked, folder) in futures::future::try_join_all(baked)
                .await?
                .iter()
                .zip(&folders)
            {
                baked.export(folder)?;
            }
        }
        for folder in &folders {
            context.print(&folder.display().to_string())?;
        }
        Ok(Exit::Matched)
    }
}
