//! Builds a commit of a git range, once.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::axis::{CommitId, Component, Platform};
use crate::engine::Docker;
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
            let known = self.context.store.recall::<String>(failure_key);
            if let Some((failure, _)) =
                known.filter(|_| self.context.lock.mode() != LockMode::Refresh)
            {
                bail!(failure);
            }
            let image = commit.image.as_deref().unwrap_or(DEFAULT_IMAGE).parse();
            let image = image.map_err(|error| bad_input!("the range's image: {error}"))?;
            // A compiler takes every processor, and the next commit gains from this one's cache.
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
            let Some((code, printed)) = docker
                .compile(commit, image, platform, &source, &target)
                .await?
            else {
                self.context.store.forget(failure_key);
                return Ok(Fetched::built(target));
            };
            let failure = format!("the command exited with {code}: {printed}");
            if !offline && is_the_commits_own(code, &printed) {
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

/// Whether building again would fail alike: not after a signal, or a fault of the network or disk.
fn is_the_commits_own(code: i64, printed: &str) -> bool {
    let passing = regex!(
        r"(?i)dial tcp|timeout|timed out|connection (reset|refused)|could not resolve|temporary failure|unexpected EOF|x509|https?://\S+: (429|5\d\d)|no space left|out of memory|cannot allocate|signal: killed"
    );
    code < 128 && !passing.is_match(printed)
}
