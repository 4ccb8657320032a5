//! Pulls base images from their registries, at the digest that matrix.lock pins.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use backon::Retryable;
use oci_client::config::ConfigFile;
use oci_client::errors::OciDistributionError;
use tokio::task::spawn_blocking;

use super::Embedded;
use super::build::Built;
use super::dockerfile::Settings;
use super::root::Root;
use super::tree::{Archive, Tree};
use crate::axis::Platform;
use crate::engine::registry::{PULL_RETRIES, Repository};
use crate::image::{Reference, parse_env};
use crate::matrix::LockMode;
use crate::store::ensure_online;

impl Embedded {
    pub(super) async fn pull(&self, reference: &Reference) -> Result<Built> {
        let (store, lock) = (&self.engine_context.store, &self.engine_context.lock);
        let source = reference.to_pull(Platform::HOST, lock)?;
        let repository = || {
            ensure_online(self.engine_context.offline, "it")?;
            Repository::of(&source, Platform::HOST)
        };
        // Like Docker, do not look up a tag that was pulled before, except for --refresh.
        let tag = format!("image tag {source}");
        let known = || {
            if lock.mode() == LockMode::Refresh {
                return None;
            }
            store.recall(&tag).map(|(digest, _)| digest)
        };
        let pull = async {
            let digest = match source.digest().map(str::to_owned).or_else(known) {
                Some(digest) => digest,
                None => repository()?.tag_digest().await?,
            };
            let fill = async |tree: Tree| {
                let _task = self
                    .engine_context
                    .events
                    .task(format!("Pulling {reference}"));
                unpack(&repository()?, &digest, tree, store.scratch()?.path()).await
            };
            let key = format!("image {digest} {} with entry point", Platform::HOST);
            let root = Root::obtain(store, &key, fill).await?;
            anyhow::Ok((root, digest))
        };
        let (root, digest) = pull
            .await
            .with_context(|| format!("cannot pull {source}"))?;
        if source.digest().is_none() {
            reference.pin(Platform::HOST, lock, &digest);
            if known().as_ref() != Some(&digest) {
                store.remember(&tag, &digest)?;
            }
        }
        Ok(Built {
            settings: root.settings().clone(),
            root,
            base_digest: Some(digest),
        })
    }
}

/// Unpacks the image `digest` into `tree`. The client checks the manifest and each layer against
/// its digest.
async fn unpack(
    repository: &Repository,
    digest: &str,
    tree: Tree,
    downloads: &Path,
) -> Result<Settings> {
    let Repository {
        client,
        image,
        auth,
    } = repository;
    let image = image.clone_with_digest(digest.to_owned());
    let (manifest, _, config) = client.pull_manifest_and_config(&image, auth).await?;
    let ConfigFile {
        architecture,
        config,
        ..
    } = serde_json::from_str(&config)?;
    ensure!(
        architecture.to_string() == Platform::HOST.arch(),
        "it has no build for {}",
        Platform::HOST
    );
    let path = downloads.join("layer");
    for layer in &manifest.layers {
        ensure!(
            !layer.media_type.contains("zstd"),
            "its layers are packed with zstd; use --engine docker"
        );
        // Pass only the digest, because the layer's descriptor may name other hosts to fetch from.
        let download = || async {
            let file = tokio::fs::File::create(&path).await?;
            client.pull_blob(&image, layer.digest.as_str(), file).await
        };
        download
            .retry(PULL_RETRIES)
            .when(is_temporary)
            .notify(|error, _| tracing::debug!(layer.digest, "trying a layer again: {error}"))
            .await?;
        let (tree, file) = (tree.clone(), File::open(&path)?);
        spawn_blocking(move || tree.unpack(file, Path::new("/"), Archive::Layer)).await??;
    }
    let config = config.unwrap_or_default();
    Ok(Settings {
        env: parse_env(&config.env.unwrap_or_default())
            .into_iter()
            .collect(),
        folder: config.working_dir.unwrap_or_default().into(),
        user: config.user.unwrap_or_default(),
        entry_point: config.entrypoint.unwrap_or_default(),
        command: config.cmd.unwrap_or_default(),
    })
}

/// Whether another try may succeed: after a broken connection or a server's error, not a refusal.
fn is_temporary(error: &OciDistributionError) -> bool {
    let is_temporary_status = |code: u16| matches!(code, 408 | 429 | 500..);
    match error {
        OciDistributionError::RequestError(error) => error
            .status()
            .is_none_or(|status| is_temporary_status(status.as_u16())),
        OciDistributionError::ServerError { code, .. } => is_temporary_status(*code),
        OciDistributionError::IoError(_) | OciDistributionError::DigestError(_) => true,
        _ => false,
    }
}
