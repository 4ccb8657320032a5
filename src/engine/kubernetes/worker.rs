//! Starts a worker's pod, connects to its agent, and removes it.

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::{FutureExt, StreamExt, TryStreamExt};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use tokio::io::{AsyncBufReadExt, BufReader, DuplexStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Kubernetes;
use super::job::job;
use crate::engine::protocol::POD_PORT;
use crate::engine::{Image, Pipe};
use crate::host::OrLog;

/// Long enough for a cluster to add a node and pull an image.
const START_TIMEOUT: Duration = Duration::from_mins(5);
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(20);
const NOT_ADMITTED: &str = "the cluster admits no pod, and `kubectl get events` says why; \
    the namespace has to allow NET_ADMIN, which cuts a pod's network off";
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A container counts as running a moment before its agent listens.
const CONNECT_TRIES: usize = 25;
/// The waiting states of a container that do not resolve by themselves.
const STUCK: [&str; 4] = [
    "ImagePullBackOff",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
];

impl Kubernetes {
    pub(super) async fn start_worker(
        &self,
        image: &Image,
        cancel: &CancellationToken,
    ) -> Result<Pipe> {
        // Fail at once, or every try of every cell would wait for the same refusal.
        ensure!(
            !self.refused.load(Ordering::Relaxed) || self.admitted.load(Ordering::Relaxed),
            NOT_ADMITTED
        );
        let job = job(image, self.engine_context.limits)?;
        let name = self
            .jobs
            .create(&PostParams::default(), &job)
            .await
            .context("cannot make a Job")?
            .name_any();
        let remove = remove(self.jobs.clone(), self.pods.clone(), name.clone()).boxed();
        let mut state = "it is pending".to_owned();
        let connect = async {
            self.connect_to_agent(&self.running_pod(&name, &mut state).await?)
                .await
        };
        let connected = cancel
            .run_until_cancelled(timeout(START_TIMEOUT, connect))
            .await;
        match connected
            .context("interrupted")
            .and_then(|connected| connected.context(state)?)
        {
            Ok(stream) => {
                let (from_agent, to_agent) = tokio::io::split(stream);
                Ok(Pipe {
                    from_agent: Box::pin(from_agent),
                    to_agent: Box::pin(to_agent),
                    remove,
                    container: None,
                })
            }
            Err(error) => {
                remove.await;
                Err(error.context("a worker's pod did not start"))
            }
        }
    }

    /// Waits for the pod of the Job `name`, and keeps in `state` what it is waiting for.
    async fn running_pod(&self, name: &str, state: &mut String) -> Result<String> {
        let of_job = watcher::Config::default().labels(&selector(name));
        let mut changes = pin!(
            watcher(self.pods.clone(), of_job)
                .touched_objects()
                .peekable()
        );
        let made = timeout(ADMISSION_TIMEOUT, changes.as_mut().peek())
            .await
            .is_ok();
        if !made {
            self.refused.store(true, Ordering::Relaxed);
            bail!(NOT_ADMITTED);
        }
        self.admitted.store(true, Ordering::Relaxed);
        while let Some(pod) = changes.try_next().await? {
            let spec = pod.spec.clone().unwrap_or_default();
            // Steps could reach an added container on loopback, and it may restore the network.
            ensure!(
                spec.containers.len() + spec.init_containers.map_or(0, |init| init.len()) == 2,
                "the cluster added a container to it, so its network cannot be cut off"
            );
            ensure!(pod.metadata.deletion_timestamp.is_none(), "it was deleted");
            let status = pod.status.clone().unwrap_or_default();
            let containers = status
                .init_container_statuses
                .into_iter()
                .chain(status.container_statuses)
                .flatten();
            for (container, now) in
                containers.filter_map(|status| Some((status.name, status.state?)))
            {
                if let Some(ended) = now.terminated.filter(|ended| ended.exit_code != 0) {
                    bail!(
                        "its container {container} failed: {}",
                        ended.message.or(ended.reason).unwrap_or_default()
                    );
                }
                if let Some(waiting) = now
                    .waiting
                    .filter(|waiting| STUCK.contains(&waiting.reason.as_deref().unwrap_or("")))
                {
                    bail!("{}", waiting.message.or(waiting.reason).unwrap_or_default());
                }
            }
            match status.phase.as_deref() {
                Some("Running") => return Ok(pod.name_any()),
                Some("Failed" | "Succeeded") => {
                    bail!("it ended: {}", status.message.unwrap_or_default())
                }
                _ => {
                    let reason = status
                        .conditions
                        .into_iter()
                        .flatten()
                        .find_map(|condition| condition.message);
                    *state = reason.unwrap_or_else(|| "it is pending".to_owned());
                }
            }
        }
        bail!("the cluster stopped reporting on it")
    }

    /// Connects to the agent, and waits for its first bytes.
    async fn connect_to_agent(&self, pod: &str) -> Result<BufReader<DuplexStream>> {
        let mut refusal = None;
        for _ in 0..CONNECT_TRIES {
            let mut forwarder = self
                .pods
                .portforward(pod, &[POD_PORT])
                .await
                .context("cannot forward a port")?;
            let (stream, error) = forwarder
                .take_stream(POD_PORT)
                .zip(forwarder.take_error(POD_PORT))
                .context("no port is forwarded")?;
            let mut stream = BufReader::new(stream);
            tokio::select! {
                Ok([_, ..]) = stream.fill_buf() => return Ok(stream),
                reason = error => refusal = reason,
            }
            forwarder.abort();
            sleep(POLL_INTERVAL).await;
        }
        bail!("its agent does not answer: {}", refusal.unwrap_or_default())
    }
}

fn selector(job: &str) -> String {
    format!("job-name={job}")
}

/// Returns when the Job's pod is gone. If this fails, the cluster still removes a finished Job.
async fn remove(jobs: Api<Job>, pods: Api<Pod>, name: String) {
    let gone = async {
        jobs.delete(&name, &DeleteParams::background())
            .await
            .or_log("cannot delete a Job");
        let of_job = ListParams::default().labels(&selector(&name));
        while pods
            .list_metadata(&of_job)
            .await
            .is_ok_and(|left| !left.items.is_empty())
        {
            sleep(POLL_INTERVAL).await;
        }
    };
    timeout(REMOVAL_TIMEOUT, gone)
        .await
        .or_log("a worker's pod is not gone yet");
}
