//! Remote modules, fetched by the host and added to a scenario's files, since a cell has no network.
//!
//! The modules that `main.tf` calls go in `.modules/main.tf/NAME` beside it. They belong to that
//! file: a variant or a step that replaces it replaces them too, with the providers that they need.

mod address;
mod calls;
mod computed;
mod fetch;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;

use self::address::{Address, Remote};
use self::calls::{calls, redirect};
pub use self::computed::check_computed_sources;
use self::fetch::Module;
use super::registry::Registries;
use crate::axis::{Constraint, Product, Profile};
use crate::configuration::{LOCK_FILE, reached_folders};
use crate::event::Events;
use crate::matrix::{Grants, Lock, Project};
use crate::scenario::{File, FileChanges, FilePath, Files, HostPattern, Scenario};
use crate::store::Store;

const FOLDER: &str = ".modules";
const MAX_DEPTH: usize = 8;
const MAX_CALLS: usize = 500;
/// The limit for all of a scenario's packages and for each call's copy of one, together.
const MAX_TOTAL: ByteSize = ByteSize::mib(256);

/// Fetches remote modules.
pub struct Modules {
    registries: Registries,
    lock: Arc<Lock>,
    offline: bool,
    events: Events,
}

/// The state of copying one scenario's modules.
struct Vendoring<'a> {
    modules: &'a Modules,
    core: Product,
    /// The scenario's mocked hosts. The core fetches modules from those itself.
    mocked: Vec<HostPattern>,
    fetched: BTreeMap<String, Arc<Module>>,
    calls: usize,
    size: u64,
}

/// Files to add to the scenario.
type Copies = Vec<(FilePath, File)>;

impl Modules {
    pub fn new(
        profile: Profile,
        project: &Arc<Project>,
        grants: &Grants,
        store: &Store,
        lock: Arc<Lock>,
        offline: bool,
        events: Events,
    ) -> Self {
        Self {
            registries: Registries::new(profile, project, grants, store),
            lock,
            offline,
            events,
        }
    }

    /// `scenario` with local copies in place of its remote modules, or `None` if it has none.
    /// `core` says whose registry a short address means.
    pub async fn vendor(&self, scenario: &Scenario, core: Product) -> Result<Option<Scenario>> {
        let variants = scenario.variant_names();
        let mut steps = variants.iter().flat_map(|name| scenario.steps_of(*name));
        if steps.all(|step| matches!(step.action.name(), "fmt" | "version")) {
            return Ok(None);
        }
        let hosts = variants
            .iter()
            .flat_map(|name| scenario.hosts_of(*name).into_keys());
        let mocked = hosts.collect();
        let mut vendoring = Vendoring {
            modules: self,
            core,
            mocked,
            fetched: BTreeMap::new(),
            calls: 0,
            size: 0,
        };

        let mut scenario = scenario.clone();
        let mut first = scenario.files.changes_since(&Files::default());
        let mut layers = vec![&mut first];
        layers.extend(
            scenario
                .by_version
                .iter_mut()
                .map(|overlay| &mut overlay.files),
        );
        layers.extend(scenario.steps.iter_mut().map(|step| &mut step.files));
        for variant in scenario.variants.values_mut() {
            layers.push(&mut variant.files);
            layers.extend(variant.steps.iter_mut().map(|step| &mut step.files));
        }
        let mut owned: BTreeMap<FilePath, BTreeSet<FilePath>> = BTreeMap::new();
        for layer in &mut layers {
            let mut added = FileChanges::new();
            for (path, file) in layer.iter_mut() {
                let Some(file) = file else { continue };
                let copies = vendoring.file(path, file, 0).await?;
                owned
                    .entry(path.clone())
                    .or_default()
                    .extend(copies.iter().map(|(path, _)| path.clone()));
                added.extend(copies.into_iter().map(|(path, file)| (path, Some(file))));
            }
            layer.extend(added);
        }
        for layer in layers {
            for stale in layer
                .keys()
                .filter_map(|path| owned.get(path))
                .flatten()
                .collect_vec()
            {
                layer.entry(stale.clone()).or_insert(None);
            }
        }
        scenario.files.apply(&first);
        Ok((vendoring.calls > 0).then_some(scenario))
    }
}

impl Vendoring<'_> {
    /// Points the remote calls of `file` at copies, and returns those.
    fn file<'a>(
        &'a mut self,
        path: &'a FilePath,
        file: &'a mut File,
        depth: usize,
    ) -> BoxFuture<'a, Result<Copies>> {
        async move {
            let (mut copies, mut redirected) = (Copies::new(), Vec::new());
            let text = file.text().unwrap_or_default();
            for call in calls(path, text) {
                let place = format!("{FOLDER}/{}/{}", path.name(), call.name);
                let context = || format!("{path}: the module \"{}\"", call.name);
                let module = self
                    .module(&call.source, call.version.as_deref(), depth)
                    .await;
                let Some(module) = module.with_context(context)? else {
                    continue;
                };
                for (inner, file) in self.package(&module, depth).await.with_context(context)? {
                    let whole = format!("./{}/{place}/{inner}", path.folder()).parse();
                    copies.push((whole.map_err(anyhow::Error::msg)?, file));
                }
                let source = format!("./{place}/{}", module.folder)
                    .trim_end_matches('/')
                    .to_owned();
                redirected.push((call, source));
            }
            if !redirected.is_empty() {
                *file = file.rewritten(redirect(text, &redirected));
            }
            Ok(copies)
        }
        .boxed()
    }

    /// `None` for a call that is left to the core. That includes a malformed one, which may be the bug.
    async fn module(
        &mut self,
        source: &str,
        version: Option<&str>,
        depth: usize,
    ) -> Result<Option<Arc<Module>>> {
        let Some(address) = Address::parse(source, self.core)? else {
            return Ok(None);
        };
        let constraint = match (version, &address.package) {
            (None, _) => Some(Constraint::default()),
            (Some(version), Remote::Registry { .. }) => version.parse().ok(),
            (Some(_), _) => None,
        };
        let Some(constraint) = constraint else {
            return Ok(None);
        };
        if self.is_mocked(&address.package.host()) {
            return Ok(None);
        }
        self.calls += 1;
        ensure!(
            depth < MAX_DEPTH,
            "remote modules are nested more than {MAX_DEPTH} deep"
        );
        ensure!(
            self.calls <= MAX_CALLS,
            "there are more than {MAX_CALLS} calls of remote modules"
        );
        let key = format!("{source} {constraint}");
        if !self.fetched.contains_key(&key) {
            let module = self.modules.fetch(&address, &constraint).await;
            let module = module.with_context(|| format!("cannot fetch {}", address.package))?;
            // The whole package stays in memory, including files that no cell needs.
            for (path, file) in &module.files.0 {
                self.count_size(path, file)?;
            }
            self.fetched.insert(key.clone(), Arc::new(module));
        }
        Ok(self.fetched.get(&key).cloned())
    }

    fn count_size(&mut self, path: &FilePath, file: &File) -> Result<()> {
        self.size += (file.content.len() + path.as_str().len() + 256) as u64;
        ensure!(
            self.size <= MAX_TOTAL.as_u64(),
            "the remote modules are larger than {MAX_TOTAL} in all"
        );
        Ok(())
    }

    fn is_mocked(&self, host: &str) -> bool {
        let host = host.split(':').next().unwrap_or_default();
        self.mocked.iter().any(|mock| mock.covers(host))
    }

    /// The files that a cell needs of `module`. Its examples and tests are left out, as the
    /// providers and versions that they ask for are not the scenario's.
    async fn package(&mut self, module: &Module, depth: usize) -> Result<Copies> {
        let used = reached_folders(&module.files, [module.folder.clone()]);
        let mut copies = Copies::new();
        for (path, file) in &module.files.0 {
            let is_read = path.is_configuration() || path.name().ends_with(".tfstate");
            if path.name() != LOCK_FILE && (!is_read || used.contains(path.folder())) {
                self.count_size(path, file)?;
                let mut file = file.clone();
                copies.extend(self.file(path, &mut file, depth + 1).await?);
                copies.push((path.clone(), file));
            }
        }
        Ok(copies)
    }
}
