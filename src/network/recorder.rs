//! Exchanges with real hosts, kept in memory for `tfrepro record`. They still hold secrets.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use parking_lot::{Mutex, MutexGuard};

use super::message::{Request, Response};
use crate::axis::StepId;
use crate::scenario::CanonicalRequest;

/// Well over what a scenario file can hold, since replies may repeat.
const MAX_SIZE: ByteSize = ByteSize::mib(256);

const RANDOM_ATTRIBUTES: [&str; 5] = ["id", "result", "hex", "dec", "b64_url"];
/// A shorter value would be found by chance in other places.
const SHORTEST_RANDOM_VALUE: usize = 4;

/// A request to a real host, and its reply.
#[derive(Debug)]
pub struct RecordedExchange {
    pub host: String,
    pub port: u16,
    pub step: StepId,
    pub request: CanonicalRequest,
    /// As it was sent, to tell which credentials to look for elsewhere.
    pub request_headers: http::HeaderMap,
    pub response: Response,
}

/// Collects a cell's exchanges with real hosts. Clones share one collection.
#[derive(Debug, Clone, Default)]
pub struct Recorder(Arc<Mutex<RecorderState>>);

#[derive(Debug, Default)]
struct RecorderState {
    exchanges: Vec<RecordedExchange>,
    size: usize,
    paused: bool,
    id: Option<String>,
    random_values: BTreeSet<String>,
}

impl Recorder {
    /// The unique id that a cell with a real host used in the names of its resources.
    pub fn id(&self) -> Option<String> {
        self.state().id.clone()
    }

    pub fn set_id(&self, id: &str) {
        self.state().id = Some(id.to_owned());
    }

    /// What the cell's `random_*` resources have made.
    pub fn random_values(&self) -> BTreeSet<String> {
        self.state().random_values.clone()
    }

    /// Notes the values of the `random_*` resources in `state`, a state file.
    pub fn add_random_values(&self, state: &serde_json::Value) {
        for resource in state["resources"].as_array().into_iter().flatten() {
            let kind = resource["type"].as_str().unwrap_or_default();
            if !kind.starts_with("random_") {
                continue;
            }
            for instance in resource["instances"].as_array().into_iter().flatten() {
                let value = |name| instance["attributes"][name].as_str();
                for value in RANDOM_ATTRIBUTES.into_iter().filter_map(value) {
                    if value.len() >= SHORTEST_RANDOM_VALUE && value != "none" {
                        let spellings = [value.to_owned(), value.to_lowercase()];
                        self.state().random_values.extend(spellings);
                    }
                }
            }
        }
    }

    /// Forgets what an earlier try of the cell did.
    pub(super) fn restart(&self) {
        let mut state = self.state();
        *state = RecorderState {
            id: state.id.take(),
            ..RecorderState::default()
        };
    }

    pub(super) fn pause(&self, paused: bool) {
        self.state().paused = paused;
    }

    /// The exchanges, in the order of their replies.
    pub fn take(&self) -> Result<Vec<RecordedExchange>> {
        let state = std::mem::take(&mut *self.state());
        ensure!(
            state.size as u64 <= MAX_SIZE.as_u64(),
            "the hosts replied with more than the limit of {MAX_SIZE}"
        );
        Ok(state.exchanges)
    }

    pub(super) fn add(
        &self,
        step: StepId,
        request: &Request,
        canonical: &CanonicalRequest,
        response: &Response,
    ) {
        let mut state = self.state();
        if state.paused {
            return;
        }
        let headers = request
            .head
            .headers
            .values()
            .chain(response.headers().values());
        state.size += canonical.target.len() + canonical.body.len() + response.body().len();
        state.size += headers.map(|value| value.len() + 64).sum::<usize>();
        if state.size as u64 <= MAX_SIZE.as_u64() {
            state.exchanges.push(RecordedExchange {
                host: request.host.clone(),
                port: request.port,
                step,
                request: canonical.clone(),
                request_headers: request.head.headers.clone(),
                response: response.clone(),
            });
        }
    }

    fn state(&self) -> MutexGuard<'_, RecorderState> {
        self.0.lock()
    }
}
