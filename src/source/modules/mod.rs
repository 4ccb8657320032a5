//! Remote modules, fetched by the host and added to a scenario's files, since a cell has no network.
//!
//! The modules that `main.tf` calls go in `.modules/main.tf/NAME` beside it. They belong to that
//! file: a variant or a step that replaces it replaces them too, with the providers that they need.
//! A call that has an axis gets its copies from `by_version` overlays, one for each version.

mod address;
mod calls;
mod computed;
mod fetch;
mod releases;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use self::address::{Address, Remote};
use self::calls::{calls, redirect};
pub use self::computed::check_computed_sources;
use self::fetch::Module;
pub use self::releases::VersionedCall;
use super::registry::Registries;
use crate::axis::{Axis, Constraint, ModuleName, Pick, Product, Profile, Selection, Selections};
use crate::configuration::{LOCK_FILE, reached_folders};
use crate::error::bad_input;
use crate::event::Events;
use crate::matrix::{Grants, Lock, Project};
use crate::scenario::{File, FileChanges, FilePath, Files, HostPattern, Scenario, VersionedFiles};
use crate::store::Store;

const FOLDER: &str = ".modules";
const MAX_DEPTH: usize = 8;
/// How many versions of a module are fetched at once.
const PARALLEL_FETCHES: usize = 8;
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
    axes: &'a ModulePicks,
    /// The calls that have an axis, by the place of their copies, with the module's folder there.
    on_axes: BTreeMap<String, (VersionedCall, String)>,
    overlays: Vec<VersionedFiles>,
}

/// The versions to fetch of each module that has an axis.
pub type ModulePicks = BTreeMap<ModuleName, Vec<Pick>>;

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
    pub async fn vendor(
        &self,
        scenario: &Scenario,
        core: Product,
        axes: &ModulePicks,
    ) -> Result<Option<Scenario>> {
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
            axes,
            on_axes: BTreeMap::new(),
            overlays: Vec::new(),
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
        let is_changed = vendoring.calls > 0 || !vendoring.overlays.is_empty();
        scenario.by_version.extend(vendoring.overlays);
        Ok(is_changed.then_some(scenario))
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
                if depth == 0
                    && let Some(versioned) = VersionedCall::of(&call, self.core)
                    && self.axes.contains_key(&versioned.name)
                {
                    let whole = format!("./{}/{place}", path.folder());
                    let folder = self
                        .along_axis(versioned, whole)
                        .await
                        .with_context(context)?;
                    let source = format!("./{place}/{folder}");
                    redirected.push((call, source.trim_end_matches('/').to_owned()));
                    continue;
                }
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

    /// Adds an overlay with a copy at `place` for each version of `call` that its axis picks.
    /// Returns the module's folder within the copy.
    async fn along_axis(&mut self, call: VersionedCall, place: String) -> Result<String> {
        if let Some((earlier, folder)) = self.on_axes.get(&place) {
            if !earlier.has_source_of(&call) {
                return Err(bad_input!(
                    "it has an axis, so it needs one source in every step and variant"
                ));
            }
            return Ok(folder.clone());
        }
        let modules = self.modules;
        let releases = modules.select(&call, &self.axes[&call.name]).await?;
        let fetch = |(version, address)| modules.fetch_version(version, address).boxed();
        let fetches = releases.into_iter().map(fetch).collect_vec();
        let mut fetched = stream::iter(fetches).buffered(PARALLEL_FETCHES);
        let mut first_folder = None;
        while let Some((version, module)) = fetched.try_next().await? {
            // An archive's top folder usually has the version in its name.
            let folder: &String = first_folder.get_or_insert_with(|| module.folder.clone());
            let [top, wanted_top] =
                [&module.folder, folder].map(|folder| folder.split('/').next().unwrap_or_default());
            ensure!(
                module.folder[top.len()..] == folder[wanted_top.len()..],
                "its versions keep the module in different folders: `{folder}` and `{}`",
                module.folder
            );
            // Only one version is in a cell, so the others do not count towards the limit on calls.
            let calls = self.calls;
            let mut files = FileChanges::new();
            for (path, file) in self.package(&module, 0).await? {
                let path = match tree::below(path.as_str(), top) {
                    Some(rest) => format!("{place}/{wanted_top}/{rest}"),
                    None => format!("{place}/{path}"),
                };
                files.insert(path.parse().map_err(anyhow::Error::msg)?, Some(file));
            }
            self.calls = calls;
            let axis = Axis::Module(call.name.clone(), None);
            let when = Selections([(axis, Selection::exactly(version.into()))].into());
            self.overlays.push(VersionedFiles { when, files });
        }
        let folder = first_folder.unwrap_or_default();
        self.on_axes.insert(place, (call, folder.clone()));
        Ok(folder)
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
