//! Removes the images that tfrepro built or pulled.

use anyhow::Result;
use bollard::query_parameters::ListImagesOptions;

use super::{Docker, IMAGE_PREFIX};

impl Docker {
    /// Records that tfrepro pulled the image `name`, and that it was not the user's.
    pub(super) fn note_pulled(&self, name: &str) -> Result<()> {
        let store = &self.engine_context.store;
        store.remember(&pulled_key(name), &())
    }

    /// Removes the images that tfrepro built, except baked ones, and the bases that it pulled.
    /// Images that a container uses stay. Returns how many names were removed.
    pub async fn prune_images(&self) -> Result<usize> {
        let store = &self.engine_context.store;
        let options = ListImagesOptions::default();
        let mut images = self.client.list_images(Some(options)).await?;
        // An image cannot be removed before those that were built on it.
        images.sort_by_key(|image| std::cmp::Reverse(image.created));
        let mut removed = 0;
        for image in images {
            let built = image.repo_tags.iter().filter(|tag| {
                let name = tag.strip_prefix(IMAGE_PREFIX);
                name.is_some_and(|name| !name.starts_with("baked-"))
            });
            let names = image.repo_tags.iter().chain(&image.repo_digests);
            let pulled = names.filter(|name| store.recall::<()>(&pulled_key(name)).is_some());
            for name in built.chain(pulled) {
                if self.remove_image(name).await {
                    store.forget(&pulled_key(name));
                    removed += 1;
                }
            }
        }
        Ok(removed)
    }
}

/// Daemons differ in whether they spell out Docker Hub's host and namespace.
fn pulled_key(name: &str) -> String {
    let short = name
        .trim_start_matches("docker.io/")
        .trim_start_matches("library/");
    format!("pulled image {short}")
}
