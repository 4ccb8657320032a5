//! Which providers and versions a configuration asks for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::syntax::{Node, NodeKind, parse};
use super::{LOCK_FILE, reached_folders};
use crate::axis::{Component, Constraint, Product, ProviderId, Version};
use crate::scenario::{File, FilePath, Files};
use crate::text::regex;

/// One version constraint in one file.
#[derive(Debug, Clone)]
pub(super) struct Pin {
    pub file: FilePath,
    /// `required_version` binds both cores, and is filed under Terraform.
    pub component: Component,
    pub constraint: Constraint,
    pub written: Node,
}

/// What a set of files requires.
#[derive(Debug, Clone, Default)]
pub struct Requirements {
    pub providers: BTreeSet<ProviderId>,
    /// The versions in the dependency lock files.
    pub locked: BTreeMap<ProviderId, Version>,
    pub(super) pins: Vec<Pin>,
}

impl Requirements {
    pub fn of(files: &Files) -> Self {
        let mut found = Self::default();
        let sources = files.0.iter().filter(|(path, _)| path.is_configuration());
        let modules = sources.into_group_map_by(|(path, _)| path.folder());
        for (_, files) in modules.iter().sorted_by_key(|(folder, _)| **folder) {
            found.add_module(files);
        }
        // The lock file nearest the top is read last, and wins.
        for (path, text) in files
            .texts()
            .sorted_by_key(|(path, _)| Reverse(path.as_str().matches('/').count()))
        {
            if path.name() == LOCK_FILE {
                found
                    .locked
                    .extend(locked(path, text).map(|(id, version, _)| (id, version)));
            } else if path.name().ends_with(".tfstate") {
                // Resources that are only in the state still need their provider.
                let addresses = regex!(r#"provider\[\\"([^"\\]+)\\"\]"#).captures_iter(text);
                found
                    .providers
                    .extend(addresses.filter_map(|address| installable(&address[1])));
            }
        }
        found
    }

    /// [`Self::of`], with the versions that only the modules run from `roots` ask for. Examples
    /// beside them decide nothing.
    pub fn when_run_in(files: &Files, roots: &[String]) -> Self {
        let (mut all, reached) = (
            Self::of(files),
            reached_folders(files, roots.iter().cloned()),
        );
        all.pins.retain(|pin| reached.contains(pin.file.folder()));
        let is_read = |path: &FilePath| {
            path.name() == LOCK_FILE && roots.iter().any(|root| root == path.folder())
        };
        let locks = files.0.iter().filter(|(path, _)| is_read(path));
        all.locked = Self::of(&Files(
            locks
                .map(|(path, file)| (path.clone(), file.clone()))
                .collect(),
        ))
        .locked;
        all
    }

    /// Everything that the configuration says about the versions of `component`.
    pub fn constraint(&self, component: &Component) -> Constraint {
        let mut all = Constraint::default();
        let pins = self.pins.iter().filter(|pin| pin.binds(component));
        let overridden: BTreeSet<_> = pins
            .clone()
            .filter(|pin| pin.overrides())
            .map(|pin| pin.file.folder())
            .collect();
        for pin in pins.filter(|pin| pin.overrides() || !overridden.contains(pin.file.folder())) {
            all.narrow(&pin.constraint);
        }
        all
    }

    /// Local names are shared by the files of one folder.
    fn add_module(&mut self, files: &[(&FilePath, &File)]) {
        let (mut parsed, mut used) = (Vec::new(), BTreeSet::new());
        let mut sources: BTreeMap<String, String> = BTreeMap::new();
        for (path, file) in files {
            match file.text().and_then(|text| parse(path, text)) {
                Some(root) => parsed.push((*path, root)),
                None => guess_providers(
                    &String::from_utf8_lossy(&file.content),
                    &mut sources,
                    &mut used,
                ),
            }
        }
        for (_, root) in &parsed {
            for entry in required_providers(root) {
                used.insert(entry.name.clone());
                sources.extend(
                    entry
                        .text_of("source")
                        .map(|to| (entry.name.clone(), to.to_owned())),
                );
            }
            used.extend(local_names(root));
        }
        let provider = |name: &str| installable(sources.get(name).map_or(name, String::as_str));
        self.providers
            .extend(used.iter().filter_map(|name| provider(name)));

        for (path, root) in &parsed {
            let cores = root
                .named("terraform")
                .flat_map(|block| block.named("required_version"));
            let cores = cores.map(|pin| (Component::Core(Product::Terraform), pin));
            let providers = required_providers(root)
                .chain(root.under("provider"))
                .filter_map(|entry| {
                    let pin = entry.named("version").next().unwrap_or(entry);
                    Some((Component::Provider(provider(&entry.name)?), pin))
                });
            self.pins
                .extend(cores.chain(providers).filter_map(|(component, written)| {
                    let constraint = written.text()?.parse().ok()?;
                    Some(Pin {
                        file: (*path).clone(),
                        component,
                        constraint,
                        written: written.clone(),
                    })
                }));
        }
    }
}

impl Pin {
    /// Whether it replaces the other pins of its folder.
    fn overrides(&self) -> bool {
        let stem = self
            .file
            .name()
            .trim_end_matches(".json")
            .rsplit_once('.')
            .map_or("", |(stem, _)| stem);
        stem == "override" || stem.ends_with("_override")
    }

    pub fn binds(&self, component: &Component) -> bool {
        let cores = matches!(
            (&self.component, component),
            (Component::Core(_), Component::Core(_))
        );
        cores || self.component == *component
    }
}

/// The entries of a dependency lock file, each with its block.
pub(super) fn locked(
    path: &FilePath,
    text: &str,
) -> impl Iterator<Item = (ProviderId, Version, Node)> + use<> {
    let entry = |block: &Node| {
        Some((
            block.name.parse().ok()?,
            block.text_of("version")?.parse().ok()?,
            block.clone(),
        ))
    };
    let entries =
        parse(path, text).map(|root| root.under("provider").filter_map(entry).collect_vec());
    entries.into_iter().flatten()
}

fn required_providers(root: &Node) -> impl Iterator<Item = &Node> {
    root.named("terraform")
        .flat_map(|block| block.under("required_providers"))
}

/// The provider names that blocks use, outright or through the start of a resource's type.
fn local_names(root: &Node) -> Vec<String> {
    let mut names = root
        .under("provider")
        .map(|block| block.name.clone())
        .collect_vec();
    for scope in [root].into_iter().chain(root.under("check")) {
        for kind in ["resource", "data", "ephemeral", "action"]
            .iter()
            .flat_map(|kind| scope.under(kind))
        {
            for block in kind.children() {
                let chosen = block
                    .named("provider")
                    .find_map(|provider| match &provider.kind {
                        NodeKind::Text(name, _) | NodeKind::Expression(name) => {
                            name.split(['.', '[']).next()
                        }
                        NodeKind::Children(_) => None,
                    });
                names.extend(chosen.or(kind.name.split('_').next()).map(str::to_owned));
            }
        }
    }
    names
}

fn guess_providers(
    text: &str,
    sources: &mut BTreeMap<String, String>,
    used: &mut BTreeSet<String>,
) {
    let declared = regex!(r#"([\w-]+)\s*=\s*\{[^{}]*?\bsource\s*=\s*"([^"]+)""#);
    for entry in declared.captures_iter(text) {
        sources.insert(entry[1].to_owned(), entry[2].to_owned());
        used.insert(entry[1].to_owned());
    }
    let blocks = regex!(r#"(?m)^\s*(?:provider|resource|data)\s+"([a-z0-9-]+)["_]"#);
    used.extend(blocks.captures_iter(text).map(|block| block[1].to_owned()));
}

/// The provider that a source address or a bare name means, unless the core has it built in.
fn installable(source: &str) -> Option<ProviderId> {
    let address = if source.contains('/') {
        source.to_owned()
    } else {
        format!("hashicorp/{source}")
    };
    let built_in = source == "terraform" || source.starts_with("terraform.io/builtin/");
    if built_in { None } else { address.parse().ok() }
}
