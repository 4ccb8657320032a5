//! Pulls base images from their registries, at the digest that matrix.lock pins.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use oci_client::Client;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::config::ConfigFile;
use oci_client::manifest::ImageIndexEntry;
use oci_client::secrets::RegistryAuth;
use tokio::task::spawn_blocking;

use super::Embedded;
use super::build::Built;
use super::dockerfile::Settings;
use super::root::Root;
use super::tree::{Archive, Tree};
use crate::axis::Platform;
use crate::engine::docker::pull::credentials;
use crate::image::Reference;
use crate::matrix::LockMode;

/// The waits before each try at a layer.
const TRIES: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_millis(500),
    Duration::from_secs(2),
];

impl Embedded {
    pub(super) async fn pull(&self, reference: &Reference) -> Result<Built> {
        let (store, lock) = (&self.engine_context.store, &self.engine_context.lock);
        let source = reference.to_pull(Platform::HOST, lock)?;
        let online = || {
            ensure!(
                !self.engine_context.offline,
                "the store lacks it, and --offline forbids fetching it"
            );
            Ok(Registry::of(&source))
        };
        // As with Docker, a tag that was pulled before is not looked up again unasked.
        let tag = format!("image tag {source}");
        let known = || {
            store
                .recall(&tag)
                .map(|(digest, _)| digest)
                .filter(|_| lock.mode() != LockMode::Refresh)
        };
        let pull = async {
            let digest = match source.digest().map(str::to_owned).or_else(known) {
                Some(digest) => digest,
                None => online()??.digest().await?,
            };
            let fill = async |tree: Tree| {
                let _task = self
                    .engine_context
                    .events
                    .task(format!("Pulling {reference}"));
                online()??
                    .unpack(&digest, tree, store.scratch()?.path())
                    .await
            };
            let root =
                Root::obtain(store, &format!("image {digest} {}", Platform::HOST), fill).await?;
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

/// One repository of a registry.
struct Registry {
    client: Client,
    image: oci_client::Reference,
    auth: RegistryAuth,
}

impl Registry {
    fn of(source: &Reference) -> Result<Self> {
        let (host, path) = source.registry_and_path();
        // As Docker does, take a registry on this machine to speak plain HTTP.
        let local = matches!(host.split(':').next(), Some("localhost" | "127.0.0.1"));
        let for_host = |entries: &[ImageIndexEntry]| {
            let fits = |entry: &&ImageIndexEntry| {
                let platform = entry.platform.as_ref();
                platform.is_some_and(|own| {
                    format!("{}/{}", own.os, own.architecture) == Platform::HOST.to_string()
                })
            };
            entries.iter().find(fits).map(|entry| entry.digest.clone())
        };
        let client = Client::try_from(ClientConfig {
            protocol: ClientProtocol::HttpsExcept(
                local.then(|| host.to_owned()).into_iter().collect(),
            ),
            platform_resolver: Some(Box::new(for_host)),
            connect_timeout: Some(Duration::from_secs(20)),
            read_timeout: Some(Duration::from_mins(1)),
            user_agent: concat!("tfrepro/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        })?;
        let login = credentials(source).unwrap_or_default();
        // Azure's registries, which are what issues tokens, take one as the null user's password.
        let token = login
            .identitytoken
            .map(|token| ("00000000-0000-0000-0000-000000000000".to_owned(), token));
        let login = login.username.zip(login.password).or(token);
        let auth = login.map_or(RegistryAuth::Anonymous, |(user, password)| {
            RegistryAuth::Basic(user, password)
        });
        Ok(Self {
            client,
            image: oci_client::Reference::with_tag(host.into(), path, source.tag().into()),
            auth,
        })
    }

    /// What the tag points at now.
    async fn digest(&self) -> Result<String> {
        Ok(self.client.pull_manifest(&self.image, &self.auth).await?.1)
    }

    /// The client checks the manifest and each blob against its digest.
    async fn unpack(&self, digest: &str, tree: Tree, downloads: &Path) -> Result<Settings> {
        let image = self.image.clone_with_digest(digest.to_owned());
        let (manifest, _, config) = self
            .client
            .pull_manifest_and_config(&image, &self.auth)
            .await?;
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
            let mut fetched = Ok(());
            for wait in TRIES {
                tokio::time::sleep(wait).await;
                // By digest alone: the descriptor may name other hosts to fetch it from.
                let file = tokio::fs::File::create(&path).await?;
                fetched = self
                    .client
                    .pull_blob(&image, layer.digest.as_str(), file)
                    .await;
                if fetched.is_ok() {
                    break;
                }
            }
            fetched?;
            let (tree, file) = (tree.clone(), File::open(&path)?);
            spawn_blocking(move || tree.unpack(file, Path::new("/"), Archive::Layer)).await??;
        }
        let config = config.unwrap_or_default();
        let env = config
            .env
            .iter()
            .flatten()
            .filter_map(|entry| entry.split_once('='));
        Ok(Settings {
            env: env
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
            folder: config.working_dir.unwrap_or_default().into(),
            user: config.user.unwrap_or_default(),
        })
    }
}
