//! Builds a commit of a git range, once.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::axis::{CommitId, Component, Platform};
use crate::engine::{BuildResult, Docker};
use crate::error::bad_input;
use crate::matrix::LockMode;
use crate::runner::Provisioner;
use crate::store::Fetched;
use crate::text::regex;

const DEFAULT_IMAGE: &str = "golang:1";

impl Provisioner {
    /// Leaves the commit's executable in the store, for the catalog to find.
    pub(super) async fn build_commit(
        &self,
        component: &Component,
        id: &CommitId,
        platform: Platform,
    ) -> Result<()> {
        let commit = self.context.catalog.commit(component, id)?;
        let (key, offline) = (commit.key(platform), self.context.options.offline);
        let (commit, failure_key) = (&commit, &format!("failure of {key}"));
        let build = |folder: PathBuf| async move {
            if self.context.lock.mode() != LockMode::Refresh
                && let Some((failure, _)) = self.context.store.recall::<String>(failure_key)
            {
                bail!(failure);
            }
            let image = commit.image.as_deref().unwrap_or(DEFAULT_IMAGE).parse();
            let image = image.map_err(|error| bad_input!("the range's image: {error}"))?;
            // Build one commit at a time: a compiler uses every processor, and the next commit can
            // reuse this one's cache.
            let _one_build = self
                .context
                .store
                .exclusive(&format!("builds of {}", commit.repository()))
                .await?;
            let _task = self
                .context
                .events
                .task(format!("Building {component} git:{id}"));
            let (source, target) = (
                commit
                    .archive(&self.context.store, offline, &folder)
                    .await?,
                folder.join("build"),
            );
            let docker = Docker::connect(self.context.engine_context()).await?;
            let BuildResult::Failed { code, output } = docker
                .compile(commit, image, platform, &source, &target)
                .await?
            else {
                self.context.store.forget(failure_key);
                return Ok(Fetched::built(target));
            };
            let failure = format!("the command exited with {code}: {output}");
            if !offline && is_permanent_failure(code, &output) {
                self.context.store.remember(failure_key, &failure)?;
            }
            bail!(failure)
        };
        let built = self.context.store.package(&key, build).await;
        built
            .map(drop)
            .with_context(|| format!("{component} git:{id} does not build"))
    }
}

/// Whether the commit itself is at fault, and not a signal, the network, the disk or memory.
fn is_permanent_failure(code: i64, output: &str) -> bool {
    let temporary = regex!(
        r"(?i)dial tcp|timeout|timed out|connection (reset|refused)|could not resolve|temporary failure|unexpected EOF|x509|https?://\S+: (429|5\d\d)|no space left|out of memory|cannot allocate|signal: killed"
    );
    code < 128 && !temporary.is_match(output)
}
