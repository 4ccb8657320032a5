//! The embedded engine: no daemon, and a fresh namespace sandbox for each cell.

mod build;
mod dockerfile;
mod pull;
mod remedy;
mod root;
mod sandbox;
mod shortage;
mod tree;
mod unsupported;
mod words;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use self::root::Root;
use self::shortage::Shortages;
use super::{CheckDepth, Engine, EngineContext, EngineKind, Image, Pipe, Worker, agent};
use crate::axis::Platform;
use crate::image::{Base, Recipe};
use crate::store::Blob;

/// Since this version the kernel counts a user's processes for each namespace.
const OLDEST_KERNEL: (u32, u32) = (5, 14);

/// The engine that makes sandboxes itself, from Linux namespaces.
pub struct Embedded {
    engine_context: EngineContext,
    agent: Blob,
    kernel: String,
    shortages: Shortages,
    /// The root filesystem of each built image, by name. `prune` leaves these alone.
    roots: Mutex<HashMap<String, Arc<Root>>>,
    /// The settings of each image, by its name.
    settings: Mutex<HashMap<String, dockerfile::Settings>>,
}

impl Embedded {
    pub async fn open(engine_context: EngineContext) -> Result<Self> {
        let kernel = setting("osrelease")?;
        let mut numbers = kernel
            .split(['.', '-'])
            .map(|number| number.parse().unwrap_or(0));
        let (major, minor) = OLDEST_KERNEL;
        ensure!(
            numbers.next().zip(numbers.next()) >= Some(OLDEST_KERNEL),
            "the embedded engine needs Linux {major}.{minor} or later, not {kernel}; use --engine docker"
        );
        let agent = agent::embedded(Platform::HOST).context("this build has no agent")?;
        let engine = Self {
            agent: engine_context.store.put(agent)?,
            engine_context,
            kernel,
            shortages: Shortages::find(),
            roots: Mutex::default(),
            settings: Mutex::default(),
        };
        engine.try_sandbox().await?;
        Ok(engine)
    }

    /// Starts an empty sandbox, so that a machine that forbids them gives one error and not one
    /// for each cell. A success is remembered until the machine reboots or the namespace differs.
    async fn try_sandbox(&self) -> Result<()> {
        let store = &self.engine_context.store;
        let boot_and_namespace = (
            setting("random/boot_id")?,
            std::fs::read_link("/proc/self/ns/user").ok(),
        );
        let key = format!("sandboxes work for {:?}", rustix::process::geteuid());
        if store
            .recall(&key)
            .is_some_and(|(tried, _)| boot_and_namespace == tried)
        {
            return Ok(());
        }
        let empty = self
            .image(&Recipe::new(
                "empty",
                "FROM scratch\n",
                Base::Unmanaged,
                Platform::HOST,
            ))
            .await?;
        let worker = async {
            Worker::greet(self.start(&empty, &[], &CancellationToken::new()).await?).await
        };
        worker
            .await
            .with_context(remedy::for_this_machine)?
            .remove()
            .await;
        store.remember(&key, &boot_and_namespace)
    }
}

fn setting(name: &str) -> Result<String> {
    let path = format!("/proc/sys/kernel/{name}");
    Ok(std::fs::read_to_string(&path)
        .with_context(|| format!("cannot read {path}"))?
        .trim()
        .to_owned())
}

#[async_trait]
impl Engine for Embedded {
    fn kind(&self) -> EngineKind {
        EngineKind::Embedded
    }

    fn context(&self) -> &EngineContext {
        &self.engine_context
    }

    fn describe(&self) -> String {
        format!("embedded, on Linux {}", self.kernel)
    }

    fn platform(&self) -> Platform {
        Platform::HOST
    }

    fn reuses_workers(&self) -> bool {
        false
    }

    async fn image(&self, recipe: &Recipe) -> Result<Image> {
        ensure!(
            recipe.platform == Platform::HOST,
            "the embedded engine cannot emulate {}; use --engine docker",
            recipe.platform
        );
        let built = self.build(recipe).await?;
        let name = built.root.name.clone();
        self.roots.lock().await.insert(name.clone(), built.root);
        let settings = built.settings.clone();
        self.settings.lock().await.insert(name.clone(), settings);
        let env = built.settings.env.into_iter().collect();
        Ok(Image {
            name,
            platform: recipe.platform,
            env,
            base_digest: built.base_digest,
        })
    }

    async fn start(&self, image: &Image, blobs: &[Blob], _: &CancellationToken) -> Result<Pipe> {
        let root = self
            .roots
            .lock()
            .await
            .get(&image.name)
            .cloned()
            .context("the image was not built")?;
        sandbox::start(root, &self.agent, blobs, self.engine_context.limits).await
    }

    async fn command_line(&self, image: &Image, arguments: &[String]) -> Option<Vec<String>> {
        let settings = self.settings.lock().await.get(&image.name)?.clone();
        let arguments = if arguments.is_empty() {
            &settings.command
        } else {
            arguments
        };
        Some([&settings.entry_point, arguments].concat())
    }

    fn memory_shortages(&self) -> Option<u64> {
        self.shortages.count()
    }

    async fn is_intact(&self, image: &Image, depth: CheckDepth) -> bool {
        self.roots
            .lock()
            .await
            .get(&image.name)
            .is_some_and(|root| root.is_intact(depth))
    }
}
