//! The top-level blocks of a configuration, and which refer to which. Removing a block with all that
//! refer to it leaves a valid configuration, so no run is spent on learning that it would not be.

use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use super::cut::{self, Cut, Part, Source};
use super::level::arguments;
use crate::capture::tidy;
use crate::configuration::{Node, parse};
use crate::text::regex;

/// A module's folder, and a name as that module's expressions write it.
type Address = (String, String);

/// A block that is in several versions of a file is one part.
#[derive(Default)]
struct Graph {
    parts: IndexMap<Address, Part>,
    /// What is referred to, and the part that refers to it.
    references: Vec<(Address, usize)>,
}

impl Graph {
    fn add(&mut self, source: &Source, name: String, node: &Node, provider: Option<&str>) {
        let Some(span) = node.span.clone() else {
            return;
        };
        let folder = source.path.folder().to_owned();
        let entry = self.parts.entry((folder.clone(), name));
        let index = entry.index();
        entry.or_default().cuts.push(source.cut(span.clone()));
        let code = regex!(r#"(?m)^\s*(?:#|//).*|"[^"$%\n]*""#).replace_all(&source.text[span], "");
        let names = regex!(r"(?:data\.|ephemeral\.)?[A-Za-z_][\w-]*\.[A-Za-z_][\w-]*")
            .find_iter(&code)
            .map(|name| name.as_str().to_owned());
        let provider = provider.map(|name| (String::new(), format!("provider {name}")));
        self.references.extend(
            names
                .map(|name| (folder.clone(), name))
                .chain(provider)
                .map(|address| (address, index)),
        );
    }

    /// A variable can go only together with what sets it.
    fn attach(&mut self, folder: &str, variable: &str, cut: Cut) {
        if let Some(part) = self
            .parts
            .get_mut(&(folder.to_owned(), format!("var.{variable}")))
        {
            part.cuts.push(cut);
        }
    }
}

/// The parts of a configuration: first its blocks and locals, then its providers.
pub struct Blocks {
    pub parts: Vec<Part>,
    /// Where the providers start. Each has all that uses it as its dependents.
    pub count: usize,
    names: Vec<String>,
}

impl Blocks {
    /// The blocks that can go, and leave all that `clues` names, as an error or a change does.
    pub fn unrelated(&self, clues: &str) -> Vec<usize> {
        let clues = clues
            .replace("\" \"", ".")
            .replace(" \"", ".")
            .replace("output ", "output.")
            .replace("variable.", "var.");
        let is_named = |name: &String| {
            clues
                .match_indices(name)
                .any(|(at, _)| !clues[at + name.len()..].starts_with(char::is_alphanumeric))
        };
        let mut needed = self.names.iter().map(is_named).collect_vec();
        if !needed.contains(&true) {
            return Vec::new();
        }
        // Blocks with no address, such as `terraform`, are needed without being referred to.
        self.names
            .iter()
            .positions(|name| name.contains(" of "))
            .for_each(|part| needed[part] = true);
        let mut pending = needed.iter().positions(|needed| *needed).collect_vec();
        let needs = self.parts.iter().enumerate().flat_map(|(part, own)| {
            own.dependents
                .iter()
                .map(move |dependent| (*dependent, part))
        });
        let mut needs = needs.into_group_map();
        while let Some(part) = pending.pop() {
            let own = needs.remove(&part).unwrap_or_default();
            pending.extend(
                own.into_iter()
                    .filter(|part| !std::mem::replace(&mut needed[*part], true)),
            );
        }
        (0..self.count).filter(|part| !needed[*part]).collect()
    }
}

pub fn of(document: &Value) -> Blocks {
    let sources = cut::sources(document);
    let native = sources
        .iter()
        .filter(|source| super::level::is_native(&source.path));
    let parsed = native
        .filter_map(|source| Some((source, parse(&source.path, source.text)?)))
        .collect_vec();
    let mut graph = Graph::default();
    for (source, root) in parsed
        .iter()
        .filter(|(source, _)| !source.path.as_str().ends_with(".tfvars"))
    {
        for (index, block) in root.children().iter().enumerate() {
            let labels = std::iter::successors(Some(block), |node| {
                node.children()
                    .first()
                    .filter(|child| child.span == block.span)
            });
            let labels = labels.map(|node| node.name.as_str()).collect_vec();
            let name = match labels[..] {
                ["locals"] if !block.children().is_empty() => {
                    block.children().iter().for_each(|local| {
                        graph.add(source, format!("local.{}", local.name), local, None)
                    });
                    continue;
                }
                ["resource", ..] => labels[1..].join("."),
                ["variable", name] => format!("var.{name}"),
                [_] | ["provider", _] => format!("{} {index} of {}", block.name, source.path),
                _ => labels.join("."),
            };
            let uses = labels
                .get(1)
                .filter(|_| ["resource", "data", "ephemeral", "provider"].contains(&labels[0]));
            graph.add(
                source,
                name,
                block,
                uses.and_then(|kind| kind.split('_').next()),
            );
        }
    }
    let blocks = graph.parts.len();
    for (source, root) in &parsed {
        let settings = |node: &Node| {
            node.children()
                .iter()
                .filter_map(|own| Some((own.name.clone(), source.cut(own.span.clone()?))))
                .collect_vec()
        };
        if source.path.as_str().ends_with(".tfvars") {
            let owners = graph
                .parts
                .keys()
                .map(|(folder, _)| folder.clone())
                .min_by_key(|folder| (folder != source.path.folder(), folder.len()));
            settings(root).into_iter().for_each(|(name, cut)| {
                graph.attach(owners.as_deref().unwrap_or_default(), &name, cut)
            });
        }
        for call in root.under("module") {
            let folder =
                tidy(&Path::new(source.path.folder()).join(call.text_of("source").unwrap_or("?")));
            settings(call)
                .into_iter()
                .for_each(|(name, cut)| graph.attach(&folder.to_string_lossy(), &name, cut));
        }
        for entry in root
            .named("terraform")
            .flat_map(|block| block.under("required_providers"))
        {
            let part = graph
                .parts
                .entry((String::new(), format!("provider {}", entry.name)))
                .or_default();
            part.cuts
                .extend(entry.span.clone().map(|span| source.cut(span)));
        }
    }
    for (cut, word) in arguments(document) {
        if let Some(name) = regex!(r#"^['"]?--?var[ =]['"]?([\w-]+)="#).captures(word) {
            graph.attach("", &name[1], cut);
        }
    }
    for (address, dependent) in graph.references {
        if address.1.starts_with("provider ") {
            graph.parts.entry(address.clone()).or_default();
        }
        graph
            .parts
            .get_mut(&address)
            .into_iter()
            .for_each(|part| part.dependents.push(dependent));
    }
    let (names, parts) = graph
        .parts
        .into_iter()
        .map(|((_, name), part)| (name, part))
        .unzip();
    Blocks {
        parts,
        count: blocks,
        names,
    }
}
