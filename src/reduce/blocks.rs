//! The top-level blocks of a configuration, and which refer to which.
//!
//! A block is always removed together with the blocks that refer to it. That leaves a valid
//! configuration, so no run is wasted on a dangling reference.

use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use super::cut::{self, Cut, Part, Source, arguments, is_native};
use crate::capture::tidy;
use crate::configuration::{Node, parse};
use crate::scenario::FilePath;
use crate::text::regex;

/// Identifies a removable part of a configuration.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Key {
    /// A block or a local that expressions can refer to, such as `var.name` or `random_id.a`.
    Addressed { module: String, address: String },
    /// A block that nothing refers to by name, such as `terraform`, `provider` or `moved`.
    Unaddressed { file: FilePath, position: usize },
    /// A provider, by its local name.
    Provider(String),
}

impl Key {
    fn addressed(module: &str, address: impl Into<String>) -> Self {
        Self::Addressed {
            module: module.to_owned(),
            address: address.into(),
        }
    }
}

/// The parts and references found so far. A block in several versions of one file is one part.
#[derive(Default)]
struct Graph {
    parts: IndexMap<Key, Part>,
    /// What is referred to, and the index of the part that refers to it.
    references: Vec<(Key, usize)>,
}

impl Graph {
    /// Adds each top-level block of a file, and each local.
    fn add_blocks(&mut self, source: &Source, root: &Node) {
        let module = source.path.folder();
        for (position, block) in root.children().iter().enumerate() {
            let words = type_and_labels(block);
            let key = match words[..] {
                ["locals"] if !block.children().is_empty() => {
                    for local in block.children() {
                        let key = Key::addressed(module, format!("local.{}", local.name));
                        self.add(source, key, local, None);
                    }
                    continue;
                }
                ["resource", ..] => Key::addressed(module, words[1..].join(".")),
                ["variable", name] => Key::addressed(module, format!("var.{name}")),
                [_] | ["provider", _] => Key::Unaddressed {
                    file: source.path.clone(),
                    position,
                },
                _ => Key::addressed(module, words.join(".")),
            };
            let provider = match words[..] {
                ["resource" | "data" | "ephemeral" | "provider", kind, ..] => {
                    kind.split('_').next()
                }
                _ => None,
            };
            self.add(source, key, block, provider);
        }
    }

    fn add(&mut self, source: &Source, key: Key, node: &Node, provider: Option<&str>) {
        let Some(span) = node.span.clone() else {
            return;
        };
        let entry = self.parts.entry(key);
        let index = entry.index();
        entry.or_default().cuts.push(source.cut(span.clone()));

        let comments_and_plain_strings = regex!(r#"(?m)^\s*(?:#|//).*|"[^"$%\n]*""#);
        let code = comments_and_plain_strings.replace_all(&source.text[span], "");
        let reference = regex!(r"(?:data\.|ephemeral\.)?[A-Za-z_][\w-]*\.[A-Za-z_][\w-]*");
        for address in reference.find_iter(&code) {
            let key = Key::addressed(source.path.folder(), address.as_str());
            self.references.push((key, index));
        }
        if let Some(name) = provider {
            self.references
                .push((Key::Provider(name.to_owned()), index));
        }
    }

    /// Finds the places in a file that set a variable or require a provider.
    fn add_settings(&mut self, source: &Source, root: &Node) {
        if is_variable_file(source) {
            let module = self.module_reading(source);
            self.attach_assignments(&module, source, root);
        }
        for call in root.under("module") {
            let relative = call.text_of("source").unwrap_or("?");
            let module = tidy(&Path::new(source.path.folder()).join(relative));
            self.attach_assignments(&module.to_string_lossy(), source, call);
        }
        for block in root.named("terraform") {
            for entry in block.under("required_providers") {
                let key = Key::Provider(entry.name.clone());
                let part = self.parts.entry(key).or_default();
                if let Some(span) = entry.span.clone() {
                    part.cuts.push(source.cut(span));
                }
            }
        }
    }

    /// The module that a `.tfvars` file is for: the one in its folder, else the topmost.
    fn module_reading(&self, variable_file: &Source) -> String {
        let modules = self.parts.keys().filter_map(|key| match key {
            Key::Addressed { module, .. } => Some(module.as_str()),
            Key::Unaddressed { file, .. } => Some(file.folder()),
            Key::Provider(_) => None,
        });
        modules
            .min_by_key(|module| (*module != variable_file.path.folder(), module.len()))
            .unwrap_or_default()
            .to_owned()
    }

    fn attach_assignments(&mut self, module: &str, source: &Source, body: &Node) {
        for assignment in body.children() {
            if let Some(span) = assignment.span.clone() {
                self.attach(module, &assignment.name, source.cut(span));
            }
        }
    }

    /// Makes `cut`, which sets a variable, go whenever the variable's declaration goes.
    fn attach(&mut self, module: &str, variable: &str, cut: Cut) {
        let key = Key::addressed(module, format!("var.{variable}"));
        if let Some(part) = self.parts.get_mut(&key) {
            part.cuts.push(cut);
        }
    }
}

fn is_variable_file(source: &Source) -> bool {
    source.path.as_str().ends_with(".tfvars")
}

/// A block's type followed by its labels, such as `["resource", "random_id", "a"]`.
fn type_and_labels(block: &Node) -> Vec<&str> {
    let nodes = std::iter::successors(Some(block), |node| {
        let first_child = node.children().first();
        first_child.filter(|child| child.span == block.span)
    });
    nodes.map(|node| node.name.as_str()).collect()
}

/// The removable parts of a configuration: first its blocks and locals, then its providers.
pub struct Blocks {
    pub parts: Vec<Part>,
    /// The index of the first provider. A provider's dependents are all the blocks that use it.
    pub first_provider: usize,
    keys: Vec<Key>,
}

impl Blocks {
    /// Finds the parts of the configuration in a scenario.
    pub fn of(document: &Value) -> Self {
        let sources = cut::sources(document);
        let parsed = sources
            .iter()
            .filter(|source| is_native(&source.path))
            .filter_map(|source| Some((source, parse(&source.path, source.text)?)))
            .collect_vec();
        let mut graph = Graph::default();
        for (source, root) in &parsed {
            if !is_variable_file(source) {
                graph.add_blocks(source, root);
            }
        }
        let first_provider = graph.parts.len();
        for (source, root) in &parsed {
            graph.add_settings(source, root);
        }
        for (cut, argument) in arguments(document) {
            if let Some(name) = regex!(r#"^['"]?--?var[ =]['"]?([\w-]+)="#).captures(argument) {
                graph.attach("", &name[1], cut);
            }
        }
        for (key, dependent) in graph.references {
            if matches!(key, Key::Provider(_)) {
                graph.parts.entry(key.clone()).or_default();
            }
            if let Some(part) = graph.parts.get_mut(&key) {
                part.dependents.push(dependent);
            }
        }
        let (keys, parts) = graph.parts.into_iter().unzip();
        Self {
            parts,
            first_provider,
            keys,
        }
    }

    /// The blocks that `clues` (the text of errors and changes) does not name, and that no named
    /// block needs. If it names no block, nothing counts as unrelated.
    pub fn unrelated(&self, clues: &str) -> Vec<usize> {
        // Diagnostics write `resource "a" "b"` where expressions write `a.b`.
        let clues = clues
            .replace("\" \"", ".")
            .replace(" \"", ".")
            .replace("output ", "output.")
            .replace("variable.", "var.");
        let mentions = |name: &str| {
            clues
                .match_indices(name)
                .any(|(at, _)| !clues[at + name.len()..].starts_with(char::is_alphanumeric))
        };
        let is_named = |key: &Key| match key {
            Key::Addressed { address, .. } => mentions(address),
            Key::Provider(name) => mentions(&format!("provider {name}")),
            Key::Unaddressed { .. } => false,
        };
        if !self.keys.iter().any(is_named) {
            return Vec::new();
        }
        // A block with no address, such as `terraform`, is needed without being referred to.
        let mut is_needed = self
            .keys
            .iter()
            .map(|key| is_named(key) || matches!(key, Key::Unaddressed { .. }))
            .collect_vec();

        let mut dependencies = vec![Vec::new(); self.parts.len()];
        for (index, part) in self.parts.iter().enumerate() {
            for &dependent in &part.dependents {
                dependencies[dependent].push(index);
            }
        }
        let mut pending = is_needed.iter().positions(|needed| *needed).collect_vec();
        while let Some(part) = pending.pop() {
            for &dependency in &dependencies[part] {
                if !is_needed[dependency] {
                    is_needed[dependency] = true;
                    pending.push(dependency);
                }
            }
        }
        (0..self.first_provider)
            .filter(|part| !is_needed[*part])
            .collect()
    }
}
