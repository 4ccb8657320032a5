//! `tfrepro/workload`, a test provider with no real counterpart: planted regressions in time and
//! memory, and an object that lives on a server.

use super::{StandIn, Version};
use crate::http_client;
use crate::plugin::{Attribute, Kind, Object, Provider, Resource};
use anyhow::{Context, Result, bail};
use http::{Method, StatusCode};
use memmap2::{Advice, MmapMut};
use serde_json::json;
use std::hint::black_box;

pub(super) static STAND_IN: StandIn = StandIn {
    namespace: "tfrepro",
    name: "workload",
    versions: || (0..=15).map(|minor| Version(1, minor, 0)).collect(),
    provider: |version| Provider {
        attributes: Vec::new(),
        configure: Box::new(|_| Ok(())),
        resources: vec![Box::new(Job(version)), Box::new(RemoteObject)],
    },
};

const SLOWER: Version = Version(1, 9, 0);
const LARGER: Version = Version(1, 12, 0);

/// About 300 ms in this crate's unoptimised profile. Work, unlike a sleep, shows up as CPU time.
const ROUNDS: u64 = 160_000_000;
const BASE_BYTES: usize = 16 << 20;
const EXTRA_BYTES: usize = 300 << 20;
const SMALLEST_PAGE: usize = 4096;

struct Job(Version);

impl Resource for Job {
    fn name(&self) -> &'static str {
        "workload_job"
    }

    fn attributes(&self) -> Vec<Attribute> {
        vec![Attribute::optional("name", Kind::Text).forcing_replacement()]
    }

    fn create(&self, mut planned: Object) -> Result<Object> {
        let rounds = if self.0 >= SLOWER { 3 * ROUNDS } else { ROUNDS };
        let bytes = BASE_BYTES + if self.0 >= LARGER { EXTRA_BYTES } else { 0 };
        let held = occupy(bytes)?;
        burn(rounds);
        drop(black_box(held));
        // The same on every version, so that only time and memory tell them apart.
        planned.set("id", "job");
        Ok(planned)
    }
}

/// Resident memory. Huge pages keep the filling quick, so that growth is not also a slowdown.
fn occupy(bytes: usize) -> Result<MmapMut> {
    let mut memory = MmapMut::map_anon(bytes)?;
    // Only a hint: without huge pages the memory is the same, and slower to fill.
    let _ = memory.advise(Advice::HugePage);
    memory
        .iter_mut()
        .step_by(SMALLEST_PAGE)
        .for_each(|byte| *byte = 1);
    Ok(black_box(memory))
}

fn burn(mut rounds: u64) {
    let mut state = black_box(1_u64);
    while rounds > 0 {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        rounds -= 1;
    }
    black_box(state);
}

struct RemoteObject;

impl Resource for RemoteObject {
    fn name(&self) -> &'static str {
        "workload_object"
    }

    fn attributes(&self) -> Vec<Attribute> {
        ["url", "name"]
            .map(|name| Attribute::required(name, Kind::Text).forcing_replacement())
            .into()
    }

    fn create(&self, mut planned: Object) -> Result<Object> {
        let id = format!("{}/{}", planned.text("url"), planned.text("name"));
        request(
            Method::PUT,
            &id,
            Some(json!({ "name": planned.text("name") })),
        )?;
        planned.set("id", id);
        Ok(planned)
    }

    fn read(&self, state: Object) -> Result<Option<Object>> {
        let status = request(Method::GET, state.text("id"), None)?;
        Ok(status.is_success().then_some(state))
    }

    fn delete(&self, state: &Object) -> Result<()> {
        request(Method::DELETE, state.text("id"), None).map(drop)
    }

    fn import(&self, id: &str) -> Result<Object> {
        let (url, name) = id
            .rsplit_once('/')
            .with_context(|| format!("{id:?} is not URL/NAME"))?;
        let mut state = Object::default();
        state.set("id", id);
        state.set("url", url);
        state.set("name", name);
        Ok(state)
    }
}

/// Success, or the 404 of an object that is gone; any other status is an error.
fn request(method: Method, url: &str, body: Option<serde_json::Value>) -> Result<StatusCode> {
    match http_client::send(&method, url, body)?.status() {
        status if status.is_success() => Ok(status),
        StatusCode::NOT_FOUND if method != Method::PUT => Ok(StatusCode::NOT_FOUND),
        status => bail!("{method} {url}: {status}"),
    }
}
