//! The folders that a service's image declares as volumes. They are on the host's disk, but the
//! daemon leaves them out of a container's size, so the disk limit needs extra work for them.

use std::collections::HashMap;

use anyhow::{Context, Result};
use bollard::query_parameters::DownloadFromContainerOptionsBuilder;
use futures::{Stream, TryStreamExt};

use super::Docker;
use crate::engine::Image;

/// Enough of an archive to hold its first two headers.
const HEAD_BYTES: usize = 16 << 10;

impl Docker {
    /// The tmpfs options for each volume that the image leaves empty. A tmpfs would not get the
    /// image's files, so the other volumes stay on disk, where [`size`] measures them.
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
        let container = self.create_for_reading(image).await?;
        for folder in folders {
            if let Some(options) = self.tmpfs_like(&container.name, &folder).await? {
                mounts.insert(folder, options);
            }
        }
        self.discard(container).await;
        Ok(mounts)
    }

    /// The options of a tmpfs that has the owner and mode of `folder`, if that is empty.
    async fn tmpfs_like(&self, container: &str, folder: &str) -> Result<Option<String>> {
        let (mut archive, mut head) = (archive(&self.client, container, folder), Vec::new());
        while head.len() < HEAD_BYTES
            && let Some(piece) = archive.try_next().await?
        {
            head.extend(piece);
        }
        let mut archive = tar::Archive::new(&head[..]);
        let mut entries = archive.entries()?;
        let header = entries
            .next()
            .context("the daemon sent an empty archive")??
            .header()
            .clone();
        // With this size, the memory limit is always reached first.
        let size = self.engine_context.limits.memory.as_u64();
        let (user, group, mode) = (header.uid()?, header.gid()?, header.mode()? & 0o7777);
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
