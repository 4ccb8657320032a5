//! `tfrepro export`.

use std::path::PathBuf;

use anyhow::Result;

use super::{Context, Exit, build};
use crate::bake::Baked;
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
    /// The folder to write; several cells get a folder each in it [default: SCENARIO-image]
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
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
        let default = || format!("{}-image", file.name.as_str().replace('/', "-")).into();
        let output = self.output.unwrap_or_else(default);
        disk::refuse_existing(&output, self.force)?;
        let cells = build::cells(context, &files).await?;
        if cells.len() > MAX_CELLS {
            return Err(bad_input!(
                "{} cells are more than the {MAX_CELLS} that are exported at once; choose some with --set",
                cells.len()
            ));
        }
        build::tell_limits(context, &cells);
        // Nothing is written unless every cell can be.
        let baked =
            futures::future::try_join_all(cells.iter().map(|cell| Baked::of(session, cell)))
                .await?;
        for (index, (cell, baked)) in cells.iter().zip(baked).enumerate() {
            let mut folder = output.clone();
            if cells.len() > 1 {
                let axes = cell.axes.to_string();
                let name = regex!(r"[^A-Za-z0-9.]+").replace_all(&axes, "-");
                folder.push(format!("{}-{name:.100}", index + 1));
            }
            baked.export(&folder)?;
            context.print(&folder.display().to_string())?;
        }
        Ok(Exit::Matched)
    }
}
