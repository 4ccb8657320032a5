//! A cell as an image or a folder of its own, which runs the steps without tfrepro.

mod export;
mod folder;
mod script;

use anyhow::Result;
pub use folder::PlainFolder;

use crate::engine::protocol::{HOME, SCRATCH, STAGE, STEP_USER, WORKING_FOLDER};
use crate::image::{Base, Recipe};
use crate::matrix::Cell;
use crate::runner::Session;
use crate::text::{list, shorten};

/// The recipe of a baked image.
pub struct Baked {
    /// Built on the cell's own image.
    pub recipe: Recipe,
    base_digest: Option<String>,
}

impl Baked {
    pub async fn of(session: &Session, cell: &Cell) -> Result<Self> {
        let prepared = session.provisioner.prepare(cell).await?;
        let platform = prepared.image.platform;
        let base = session
            .images
            .recipe(cell, platform, &session.catalog)
            .await?;
        // Nothing that a scenario wrote is in the Dockerfile. The COPY comes first, so that two
        // cells share no untagged layer. Removing one image would delete it under the other's build.
        let writable = [STAGE, WORKING_FOLDER, HOME, SCRATCH].join(" ");
        let dockerfile = format!(
            "ARG BASE\nFROM ${{BASE}}\nCOPY {} /tfrepro/baked\nUSER 0:0\n\
             RUN mkdir -p {writable} && chown {STEP_USER}:{STEP_USER} {writable}\n\
             LABEL tfrepro.profile={}\n\
             USER {STEP_USER}:{STEP_USER}\nWORKDIR {WORKING_FOLDER}\n\
             ENTRYPOINT [\"/bin/sh\", \"/tfrepro/baked/run\"]\n",
            script::CONTEXT,
            session.profile,
        );
        let name = format!("baked-{}", shorten(cell.file.name.as_str(), 60));
        let mut recipe = Recipe::new(&name, &dockerfile, Base::Built(Box::new(base)), platform);
        recipe.needs_network = false;
        script::add(&prepared, session.profile, &mut recipe)?;
        Ok(Self {
            recipe,
            base_digest: prepared.image.base_digest,
        })
    }
}

/// A warning, if `cell` has mocks or services, which its baked image lacks.
pub fn limit(cell: &Cell) -> Option<String> {
    let (mocks, services) = (
        cell.scenario().hosts_of(cell.axes.variant()),
        &cell.scenario().services,
    );
    let hosts: Vec<_> = mocks
        .keys()
        .map(ToString::to_string)
        .chain(services.keys().map(ToString::to_string))
        .chain(cell.scenario().cloud.0.iter().map(ToString::to_string))
        .collect();
    (!hosts.is_empty()).then(|| {
        format!(
            "a baked image has no mocks or services, so it may not show what the cell does: nothing stands in for {}, \
             and without `--network none` the real hosts are asked",
            list(hosts, "or")
        )
    })
}
