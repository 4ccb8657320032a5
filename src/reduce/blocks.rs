//! The top-level blocks of a configuration, and which refer to which.
//!
//! A block is always removed together with the blocks that refer to it. That leaves a valid
//! configuration, so no run is wasted on a dangling reference.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::{Range, RangeInclusive};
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
    /// Each call of a local module, with the folder that it calls.
    calls: Vec<(Key, String)>,
    /// Each use of a module's output: the call, the output's name, and the index of the part.
    output_uses: Vec<(Key, String, usize)>,
    /// The file and the lines of each part.
    places: Vec<(FilePath, RangeInclusive<usize>, usize)>,
}

impl Graph {
    /// Adds each top-level block of a file, and each local.
    fn add_blocks(&mut self, source: &Source, root: &Node) {
        let module = source.path.folder();
        let line_starts = source
            .text
            .match_indices('\n')
            .map(|(at, _)| at + 1)
            .collect_vec();
        let line = |offset: usize| line_starts.partition_point(|start| *start <= offset) + 1;
        let add = |graph: &mut Self, key: Key, node: &Node, provider: Option<&str>| {
            if let Some(span) = node.span.clone() {
                let lines = line(span.start)..=line(span.end.saturating_sub(1));
                let index = graph.add(source, key, span, provider);
                graph.places.push((source.path.clone(), lines, index));
            }
        };
        for (position, block) in root.children().iter().enumerate() {
            let words = type_and_labels(block);
            let key = match words[..] {
                ["locals"] if !block.children().is_empty() => {
                    for local in block.children() {
                        let key = Key::addressed(module, format!("local.{}", local.name));
                        add(self, key, local, None);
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
            add(self, key, block, provider);
        }
    }

    /// Adds the part at `span` with what it refers to, and returns its index.
    fn add(
        &mut self,
        source: &Source,
        key: Key,
        span: Range<usize>,
        provider: Option<&str>,
    ) -> usize {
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
        let output = regex!(r"\b(module\.[\w-]+)(?:\[[^\]]*\])?\.([\w-]+)");
        for found in output.captures_iter(&code) {
            let call = Key::addressed(source.path.folder(), &found[1]);
            self.output_uses.push((call, found[2].to_owned(), index));
        }
        if let Some(name) = provider {
            self.references
                .push((Key::Provider(name.to_owned()), index));
        }
        index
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
            let module = module.to_string_lossy().into_owned();
            self.attach_assignments(&module, source, call);
            let key = Key::addressed(source.path.folder(), format!("module.{}", call.name));
            self.calls.push((key, module));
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
pub fn type_and_labels(block: &Node) -> Vec<&str> {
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
    /// For each part, the parts that it cannot do without.
    needs: Vec<Vec<usize>>,
    places: Vec<(FilePath, RangeInclusive<usize>, usize)>,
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
        let mut needs = vec![Vec::new(); graph.parts.len()];
        for (index, part) in graph.parts.values().enumerate() {
            for &dependent in &part.dependents {
                needs[dependent].push(index);
            }
        }
        // These references cross into or out of a module. One output may serve several calls, and one
        // module have several, so they say what is needed, and not what goes together.
        let folders: HashMap<&Key, &String> = graph
            .calls
            .iter()
            .map(|(call, folder)| (call, folder))
            .collect();
        for (call, name, user) in &graph.output_uses {
            if let Some(folder) = folders.get(call) {
                let output = Key::addressed(folder, format!("output.{name}"));
                needs[*user].extend(graph.parts.get_index_of(&output));
            }
        }
        let calls_of = graph
            .calls
            .iter()
            .map(|(call, folder)| (folder, call))
            .into_group_map();
        for (index, key) in graph.parts.keys().enumerate() {
            if let Key::Addressed { module, .. } = key {
                let calls = calls_of.get(module).into_iter().flatten();
                needs[index].extend(calls.filter_map(|call| graph.parts.get_index_of(*call)));
            }
        }
        let (keys, parts) = graph.parts.into_iter().unzip();
        Self {
            parts,
            first_provider,
            keys,
            needs,
            places: graph.places,
        }
    }

    /// The parts that `clues`, the text of errors and changes, names, or that stand at one of `places`.
    pub fn named(&self, clues: &str, places: &BTreeSet<(String, usize)>) -> Vec<usize> {
        let mut named = Vec::new();
        for (file, lines, index) in &self.places {
            // A core names a file relative to its own folder.
            let is_here = |(name, line): &(String, usize)| {
                lines.contains(line)
                    && Path::new(file.as_str()).ends_with(name.trim_start_matches("../"))
            };
            if places.iter().any(is_here) {
                named.push(*index);
            }
        }
        // Diagnostics write `resource "a" "b"` where expressions write `a.b`.
        let clues = clues
            .replace("\" \"", ".")
            .replace(" \"", ".")
            .replace("output ", "output.")
            .replace("variable.", "var.");
        let mentions = |name: &str| {
            let continues = |next: char| next.is_alphanumeric() || next == '_';
            clues
                .match_indices(name)
                .any(|(at, _)| !clues[at + name.len()..].starts_with(continues))
        };
        named.extend(self.keys.iter().positions(|key| match key {
            Key::Addressed { address, .. } => mentions(address),
            Key::Provider(name) => mentions(&format!("provider {name}")),
            Key::Unaddressed { .. } => false,
        }));
        named
    }

    /// The blocks that none of the `named` parts needs. If none is named, nothing counts as unrelated.
    pub fn unrelated(&self, mut named: Vec<usize>) -> Vec<usize> {
        if named.is_empty() {
            return Vec::new();
        }
        // A block with no address, such as `terraform`, is needed without being referred to.
        named.extend(
            self.keys
                .iter()
                .positions(|key| matches!(key, Key::Unaddressed { .. })),
        );
        let needed = self.needed_by(named);
        (0..self.first_provider)
            .filter(|part| !needed.contains(part))
            .collect()
    }

    /// The blocks other than those that every one of the `named` parts needs. To remove such a
    /// block would remove all that the bug names.
    pub fn dispensable(&self, named: &[usize]) -> Vec<usize> {
        let needs = named.iter().map(|part| self.needed_by(vec![*part]));
        let common = needs
            .reduce(|common, next| &common & &next)
            .unwrap_or_default();
        (0..self.first_provider)
            .filter(|part| !common.contains(part))
            .collect()
    }

    /// `parts`, and all that they need, however indirectly.
    fn needed_by(&self, mut parts: Vec<usize>) -> HashSet<usize> {
        let mut needed: HashSet<usize> = parts.iter().copied().collect();
        while let Some(part) = parts.pop() {
            parts.extend(
                self.needs[part]
                    .iter()
                    .filter(|other| needed.insert(**other)),
            );
        }
        needed
    }

    /// Whether `part` needs only variables and locals.
    pub fn is_constant(&self, part: usize) -> bool {
        let is_plain = |other: &usize| match &self.keys[*other] {
            Key::Addressed { address, .. } => {
                address.starts_with("var.") || address.starts_with("local.")
            }
            Key::Unaddressed { .. } | Key::Provider(_) => false,
        };
        self.needed_by(self.needs[part].clone())
            .iter()
            .all(is_plain)
    }

    /// The index of each part that has an address in `module`, by that address.
    pub fn addresses_in(&self, module: &str) -> HashMap<&str, usize> {
        let mut found = HashMap::new();
        for (index, key) in self.keys.iter().enumerate() {
            if let Key::Addressed {
                module: own,
                address,
            } = key
                && own == module
            {
                found.insert(address.as_str(), index);
            }
        }
        found
    }

    /// The address of every part that has one, in any module.
    pub fn addresses(&self) -> HashSet<&str> {
        let mut found = HashSet::new();
        for key in &self.keys {
            if let Key::Addressed { address, .. } = key {
                found.insert(address.as_str());
            }
        }
        found
    }
}
