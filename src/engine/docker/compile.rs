//! Runs the user's build command on the files of a commit.
//!
//! It runs in a container and not in a Dockerfile, for two reasons. Only a container can mount the
//! volume that keeps Go's caches from one commit to the next. And only a container's exit code
//! distinguishes a commit that does not build from a failure of the daemon.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use bollard::errors::Error::DockerContainerWaitError;
use bollard::models::{ContainerCreateBody, HostConfig};
use bollard::query_parameters::UploadToContainerOptionsBuilder;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tokio_util::io::ReaderStream;

use super::Docker;
use crate::axis::Platform;
use crate::image::{Base, Recipe, Reference};
use crate::source::Commit;

const BUILD_TIMEOUT: Duration = Duration::from_hours(1);
const OUT: &str = "/tfrepro-out";
/// How much of the end of the output is kept, and how much of that is shown.
const KEPT_BYTES: usize = 1 << 14;
const SHOWN_LINES: usize = 12;
/// Runs `$1`, and ends the container when its input closes, as it does however tfrepro ends.
const SUPERVISOR: &str = r#"trap 'exit 143' TERM
exec 3<&0
(read -r _ <&3; kill $$) &
/bin/sh -c "$1" </dev/null 2>&1 &
wait $! || exit
[ -f "$OUT" ] || { echo 'the command wrote no file to $OUT'; exit 1; }"#;

/// How a build command ended.
pub enum BuildResult {
    Built,
    /// `output` is the end of what the command printed.
    Failed {
        code: i64,
        output: String,
    },
}

impl Docker {
    /// Builds `commit`, whose files are in the tar archive `source`, into the file `target`.
    pub async fn compile(
        &self,
        commit: &Commit,
        image: Reference,
        platform: Platform,
        source: &Path,
        target: &Path,
    ) -> Result<BuildResult> {
        let recipe = Recipe::new(
            "builder",
            "ARG BASE\nFROM ${BASE}\n",
            Base::Pulled(image),
            platform,
        );
        // Releases are built without cgo, and a build with it would not start on Alpine.
        let env = [
            "GOMODCACHE=/cache/modules",
            "GOCACHE=/cache/build",
            "CGO_ENABLED=0",
        ]
        .map(str::to_owned);
        let of_commit = [format!("OUT={OUT}"), format!("COMMIT={}", commit.hash)];
        let host = HostConfig {
            binds: Some(vec![format!(
                "tfrepro-build-{}:/cache",
                commit.repository().short(12)
            )]),
            network_mode: self.engine_context.offline.then(|| "none".to_owned()),
            security_opt: Some(self.security_options().await?),
            ..HostConfig::default()
        };
        let body = ContainerCreateBody {
            image: Some(self.build(&recipe).await?.name),
            entrypoint: Some(
                ["/bin/sh", "-c", SUPERVISOR, "sh", &commit.build]
                    .map(str::to_owned)
                    .into(),
            ),
            env: Some(env.into_iter().chain(of_commit).collect()),
            user: Some("0:0".to_owned()),
            working_dir: Some("/src".to_owned()),
            attach_stdin: Some(true),
            open_stdin: Some(true),
            stdin_once: Some(true),
            host_config: Some(host),
            ..ContainerCreateBody::default()
        };
        let guard = self.create(body, platform).await?;
        let ended = tokio::time::timeout(
            BUILD_TIMEOUT,
            self.run_compiler(&guard.name, source, target),
        )
        .await;
        self.discard(guard).await;
        ended.ok().context("the build did not end within an hour")?
    }

    async fn run_compiler(&self, id: &str, source: &Path, target: &Path) -> Result<BuildResult> {
        let files = ReaderStream::with_capacity(tokio::fs::File::open(source).await?, 1 << 18);
        let options = UploadToContainerOptionsBuilder::new().path("/").build();
        self.client
            .upload_to_container(id, Some(options), bollard::body_try_stream(files))
            .await?;
        let mut attached = self.start_attached(id).await?;
        let mut printed = Vec::new();
        while let Some(output) = attached.output.try_next().await? {
            printed.extend(output.into_bytes());
            printed.drain(..printed.len().saturating_sub(KEPT_BYTES));
        }
        match self
            .client
            .wait_container(id, None)
            .next()
            .await
            .context("the engine lost the build")?
        {
            Ok(_) => {
                self.copy_out(id, OUT, target).await?;
                Ok(BuildResult::Built)
            }
            Err(DockerContainerWaitError { code, .. }) => {
                let printed = String::from_utf8_lossy(&printed);
                let output = printed.trim().lines().tail(SHOWN_LINES).join("\n");
                Ok(BuildResult::Failed { code, output })
            }
            Err(error) => Err(error.into()),
        }
    }
}
