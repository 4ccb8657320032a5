//! `tfrepro prune`.

use anyhow::Result;
use bytesize::ByteSize;

use super::{Context, Exit};
use crate::engine::Docker;
use crate::scenario::Period;
use crate::store::PrunePolicy;
use crate::text::count;

/// Remove binaries from the store, least recently used first, and never one that is in use
#[derive(Debug, clap::Args)]
pub struct Prune {
    /// Shrink the store to this size [default: limits.store in matrix.yaml, else 30 GiB]
    #[arg(long, value_name = "SIZE")]
    max_size: Option<ByteSize>,
    /// Remove what has been unused for this long
    #[arg(long, value_name = "TIME", default_value = "30days")]
    unused_for: Period,
    /// Remove everything that is not in use
    #[arg(long, conflicts_with = "max_size")]
    all: bool,
    /// Also remove the Docker images that tfrepro built or pulled, except baked ones
    #[arg(long)]
    images: bool,
}

impl Prune {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let session = context.session()?;
        if self.images {
            let docker = Docker::connect(session.engine_context()).await?;
            let images = count(docker.prune_images().await?, "Docker image");
            context.print(&format!("Removed {images}."))?;
        }
        let max_size = if self.all {
            ByteSize(0)
        } else {
            self.max_size
                .unwrap_or(session.project.settings.limits.store)
        };
        let pruned = session.store.prune(PrunePolicy {
            max_size,
            max_idle: Some(self.unused_for.0),
        })?;
        let (files, root) = (count(pruned.files, "file"), session.store.root().display());
        context.print(&format!(
            "Removed {files}, {}. {} are left in {root}.",
            pruned.freed, pruned.left
        ))?;
        Ok(Exit::Matched)
    }
}
