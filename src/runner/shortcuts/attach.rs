//! Attaches the core of a step to warm providers.

use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tokio::task::JoinSet;

use super::provider::{Launch, WarmProvider};
use super::{folder_of, has_several_configurations, proxy, words_of};
use crate::axis::{Component, Product, ProviderId};
use crate::engine::Worker;
use crate::engine::protocol::{STAGE, Tool};
use crate::host::OrLog;
use crate::runner::Prepared;
use crate::runner::cell::CellWorker;
use crate::terraform::plugin::{REATTACH_VARIABLE, launch_variables};
use crate::terraform::{Layout, MirrorEntry};

/// The proxies listen on ports of this address, which no name leads to.
const PROXY_HOST: Ipv4Addr = Ipv4Addr::new(127, 255, 0, 1);
/// The connections to providers are known by ports of this one.
const ALIAS_HOST: Ipv4Addr = Ipv4Addr::new(127, 255, 0, 2);
const FIRST_PORT: u16 = 20_000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a provider may take to end after its core has lost it.
const DYING: Duration = Duration::from_secs(1);

/// The providers that are running in one cell's worker.
pub struct WarmProviders {
    /// The one that was used last is last.
    running: Vec<WarmProvider>,
    /// Every word of the scenario that could name a type.
    words: Arc<HashSet<String>>,
    proxies: JoinSet<Result<()>>,
    next_port: u16,
    /// The variable that leads the current step's core to the proxies.
    pub variable: Option<(String, String)>,
}

/// Has the current step's core use warm providers. One that does not start is left to the core, so
/// that the step fails as it would have.
pub async fn attach(worker: &mut CellWorker<'_>) {
    let Some(mut warm) = worker.warm.take() else {
        return;
    };
    warm.running.retain(|provider| !provider.has_ended());
    warm.proxies.abort_all();
    let mut entries = serde_json::Map::new();
    for entry in &worker.prepared.programs[worker.step_index()].providers {
        let Component::Provider(id) = &entry.program.component else {
            continue;
        };
        if has_several_configurations(worker.step(), id) {
            continue;
        }
        let attached = warm.attach_one(worker, id, entry).await;
        let Some(attached) = attached.or_log("cannot keep a provider running") else {
            continue;
        };
        // A configuration or a state may spell out either public registry.
        for product in Product::ALL {
            let address = format!("{}/{}/{}", id.host_for(product), id.namespace, id.name);
            entries.insert(address, attached.clone());
        }
    }
    let entries = serde_json::Value::Object(entries).to_string();
    warm.variable = Some((REATTACH_VARIABLE.to_owned(), entries));
    worker.warm = Some(warm);
}

impl WarmProviders {
    /// `running` are those that an earlier cell has left in the worker.
    pub fn new(prepared: &Prepared, running: Vec<WarmProvider>) -> Self {
        Self {
            running,
            words: Arc::new(words_of(&prepared.steps)),
            proxies: JoinSet::new(),
            next_port: FIRST_PORT,
            variable: None,
        }
    }

    /// Starts the provider unless it is running, and a proxy for it. Returns its entry in the variable.
    async fn attach_one(
        &mut self,
        worker: &CellWorker<'_>,
        id: &ProviderId,
        entry: &MirrorEntry,
    ) -> Result<serde_json::Value> {
        let mut env = worker.command(Vec::new()).env;
        env.extend(launch_variables(id));
        let folder = Layout::provider_folder(id, entry, worker.prepared.image.platform);
        let launch = Launch {
            binary: entry.program.package.main.digest.clone(),
            path: format!("{STAGE}/{folder}/{}", entry.program.file_name()),
            folder: folder_of(worker.step()),
            env,
        };
        let provider = match self.running.iter().position(|own| own.launch == launch) {
            Some(index) => self.running.remove(index),
            None => {
                worker.lease.take_processor().await?;
                let others = self.running.iter().map(|own| own.pid).collect_vec();
                WarmProvider::start(&worker.lease, launch, &others).await?
            }
        };
        self.next_port += 1;
        let [address, alias] =
            [PROXY_HOST, ALIAS_HOST].map(|host| SocketAddrV4::new(host, self.next_port));
        let connections = worker.network.accept(address).await;
        let stream = worker
            .network
            .connect_path(&provider.handshake.socket, alias);
        let stream = tokio::time::timeout(CONNECT_TIMEOUT, stream).await?;
        self.proxies.spawn(proxy::serve(
            stream.context("the worker was lost")?,
            connections,
            provider.schemas.clone(),
            self.words.clone(),
        ));
        let attached = provider.handshake.reattach_entry(provider.pid, address);
        self.running.push(provider);
        Ok(attached)
    }

    /// What a core prints of a provider that it started and that panicked. It prints nothing of one
    /// that it attached to. With `is_lost`, the core has said that a provider does not respond.
    pub async fn crash_report(&self, is_lost: bool) -> String {
        for provider in self.running.iter().rev() {
            let wait = if is_lost { DYING } else { Duration::ZERO };
            if let Some(panic) = provider.panic(wait).await {
                let name = provider.launch.path.rsplit('/').next().unwrap_or_default();
                return format!("\nStack trace from the {name} plugin:\n\n{panic}");
            }
        }
        String::new()
    }

    /// Removes the cell's files from `worker`, and returns the providers that are worth keeping
    /// there: the cell's own, and the last one of an earlier cell.
    pub async fn leave(
        mut self,
        worker: &Worker,
        prepared: &Prepared,
    ) -> Result<Vec<WarmProvider>> {
        self.running.retain(|provider| !provider.has_ended());
        let providers = prepared.programs.iter().flat_map(|step| &step.providers);
        let own = providers.unique_by(|entry| &entry.program.package.main.digest);
        let excess = self.running.len().saturating_sub(own.count() + 1);
        self.running.drain(..excess);
        let folders = self.running.iter().map(|own| own.launch.folder.clone());
        let kept = folders.collect();
        let emptied = worker.tool(Tool::Empty { kept }).await?;
        ensure!(emptied.exit.code == 0, "cannot empty the worker");
        Ok(self.running)
    }
}
