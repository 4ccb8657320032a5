//! The folders that a service's image declares as volumes. They are on the host's disk, and no part
//! of the size that the daemon gives for a container.

use std::collections::HashMap;

use anyhow::{Context, Result};
use bollard::query_parameters::DownloadFromContainerOptionsBuilder;
use futures::{Stream, TryStreamExt};

use super::Docker;
use crate::engine::Image;

/// Enough of an archive to hold its first two headers.
const HEAD: usize = 16 << 10;

impl Docker {
    /// A tmpfs for each that is empty. Only a real volume gets the image's files, so the others stay
    /// real, and are measured.
    pub(super) async fn volumes_in_memory(&self, image: &Image) -> Result<HashMap<String, String>> {
        let config = self
            .inspect(&image.name)
            .await?
            .context("the image is gone")?
            .config;
        let mut mounts = HashMap::new();
        let Some(folders) = config
            .and_then(|config| config.volumes)
            .filter(|all| !all.is_empty())
        else {
            return Ok(mounts);
        };
        let sample = self.create_sample(image).await?;
        for folder in folders {
            mounts.extend(
                self.tmpfs_like(&sample.name, &folder)
                    .await?
                    .map(|options| (folder, options)),
            );
        }
        self.discard(sample).await;
        Ok(mounts)
    }

    /// The options of a tmpfs that has the owner and mode of `folder`, if that is empty.
    async fn tmpfs_like(&self, container: &str, folder: &str) -> Result<Option<String>> {
        let (mut archive, mut head) = (archive(&self.client, container, folder), Vec::new());
        while head.len() < HEAD
            && let Some(piece) = archive.try_next().await?
        {
            head.extend(piece);
        }
        let mut archive = tar::Archive::new(&head[..]);
        let mut entries = archive.entries()?;
        let own = entries
            .next()
            .context("the daemon sent an empty archive")??
            .header()
            .clone();
        // It is never full before the memory is.
        let size = self.engine_context.limits.memory.as_u64();
        let (user, group, mode) = (own.uid()?, own.gid()?, own.mode()? & 0o7777);
        let options =
            format!("rw,exec,nosuid,nodev,uid={user},gid={group},mode={mode:o},size={size}");
        Ok(entries.next().is_none().then_some(options))
    }
}

fn archive(
    client: &bollard::Docker,
    container: &str,
    folder: &str,
) -> impl Stream<Item = Result<bytes::Bytes, bollard::errors::Error>> {
    let options = DownloadFromContainerOptionsBuilder::new()
        .path(&format!("{folder}/."))
        .build();
    client.download_from_container(container, Some(options))
}

/// The size of the volume at `folder`, as an archive. Counting stops at `enough`.
pub(super) async fn size(
    client: &bollard::Docker,
    container: &str,
    folder: &str,
    enough: u64,
) -> u64 {
    let (mut archive, mut size) = (archive(client, container, folder), 0);
    while size < enough
        && let Ok(Some(piece)) = archive.try_next().await
    {
        size += piece.len() as u64;
    }
    size
}
