//! The files of a scenario as trees of values, and where each name in them is defined.

use std::collections::{HashMap, HashSet};

use crate::configuration::{
    Accessor, Entry, Value, join, read_broken_hcl, read_data, read_hcl, read_template,
};
use crate::scenario::FilePath;

/// The position of a file among those that were read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct SourceId(pub usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    Hcl,
    /// It should be HCL, and does not parse.
    BrokenHcl,
    Data,
}

/// A text and its tree.
pub(super) struct Source<'a> {
    /// `None` for a text that is no file, such as a reply.
    pub path: Option<&'a FilePath>,
    pub text: &'a str,
    pub syntax: Syntax,
    pub tree: Value,
    /// The whole text as one string, which is what `file()` returns.
    content: Value,
}

impl<'a> Source<'a> {
    pub fn read(path: Option<&'a FilePath>, text: &'a str) -> Self {
        let name = path.map_or("", FilePath::name);
        let is_hcl = [".tf", ".tofu", ".tfvars", ".hcl"]
            .iter()
            .any(|end| name.ends_with(end));
        let (syntax, mut tree) = if !is_hcl {
            (Syntax::Data, read_data(text))
        } else if let Some(tree) = read_hcl(text) {
            // A file of variables cannot refer to anything, so a name in it is a value that lacks its quotes.
            let has_names = || {
                tree.descendants()
                    .iter()
                    .any(|value| matches!(value, Value::Name(_)))
            };
            if name.ends_with(".tfvars") && has_names() {
                (Syntax::BrokenHcl, read_data(text))
            } else {
                (Syntax::Hcl, tree)
            }
        } else {
            (Syntax::BrokenHcl, read_broken_hcl(text))
        };
        if path.is_some_and(FilePath::is_configuration) && !is_hcl {
            adapt_json_syntax(&mut tree, text, 3);
        }
        Self {
            path,
            text,
            syntax,
            tree,
            content: Value::Text(0..text.len()),
        }
    }

    pub fn name(&self) -> &'a str {
        self.path.map_or("", FilePath::name)
    }

    pub fn is_configuration(&self) -> bool {
        self.path.is_some_and(FilePath::is_configuration)
    }

    pub fn is_state(&self) -> bool {
        self.tree.get("terraform_version").is_some() || self.name().contains(".tfstate")
    }

    fn folder(&self) -> &'a str {
        self.path.map_or("", FilePath::folder)
    }
}

/// In Terraform's JSON syntax every string is a template, and the objects near the top are blocks.
fn adapt_json_syntax(value: &mut Value, text: &str, block_levels: usize) {
    match value {
        Value::Text(span) => *value = read_template(text, span.clone()),
        Value::List(items) => {
            for item in items {
                adapt_json_syntax(item, text, block_levels);
            }
        }
        Value::Object(entries) => {
            for entry in entries {
                entry.is_block = block_levels == 3;
                adapt_json_syntax(&mut entry.value, text, block_levels.saturating_sub(1));
            }
        }
        _ => {}
    }
}

type Definitions<'a> = Vec<(SourceId, &'a Value)>;

/// An index of the sources by module.
#[derive(Default)]
pub(super) struct Modules<'a> {
    sources: &'a [Source<'a>],
    /// The values of each address, such as `var.name` or `aws_instance.web`, by the module's folder.
    definitions: HashMap<(String, String), Definitions<'a>>,
    /// The top-level entries of the other files, since `-var-file` takes a file of any name.
    assignments: HashMap<&'a str, Definitions<'a>>,
    /// The folder of each local module, by the folder and the name of its call.
    calls: HashMap<(&'a str, &'a str), String>,
    called: HashSet<String>,
    by_name: HashMap<&'a str, Vec<SourceId>>,
}

impl<'a> Modules<'a> {
    pub fn new(sources: &'a [Source<'a>]) -> Self {
        let mut modules = Self {
            sources,
            ..Self::default()
        };
        for (id, source) in modules.sources() {
            modules.by_name.entry(source.name()).or_default().push(id);
            if source.is_configuration() {
                modules.add_configuration(id, source);
            } else if source.path.is_some() && !source.is_state() {
                // A test file sets variables in blocks, at its top and in each run.
                let runs = source
                    .tree
                    .blocks("run")
                    .flat_map(|run| run.value.blocks("variables"));
                for entry in source
                    .tree
                    .entries()
                    .iter()
                    .chain(source.tree.blocks("variables"))
                    .chain(runs)
                {
                    modules
                        .assignments
                        .entry(&entry.key)
                        .or_default()
                        .push((id, &entry.value));
                }
            }
        }
        modules
    }

    fn add_configuration(&mut self, id: SourceId, source: &'a Source<'a>) {
        let (folder, tree) = (source.folder(), &source.tree);
        let mut define = |folder: &str, address: String, value: &'a Value| {
            self.definitions
                .entry((folder.to_owned(), address))
                .or_default()
                .push((id, value));
        };
        for local in tree.blocks("locals") {
            define(folder, format!("local.{}", local.key), &local.value);
        }
        for (kind, prefix, attribute) in [
            ("variable", "var", "default"),
            ("output", "output", "value"),
        ] {
            for block in tree.blocks(kind) {
                if let Some(value) = block.value.get(attribute) {
                    define(folder, format!("{prefix}.{}", block.key), value);
                }
            }
        }
        for (block_kind, prefix) in [("resource", ""), ("data", "data.")] {
            for kind in tree.blocks(block_kind) {
                for resource in kind.value.entries() {
                    define(
                        folder,
                        format!("{prefix}{}.{}", kind.key, resource.key),
                        &resource.value,
                    );
                }
            }
        }
        for call in tree.blocks("module") {
            let address = call
                .value
                .literal_of("source", source.text)
                .filter(|address| address.starts_with('.'));
            let Some(callee) = address.and_then(|address| join(folder, address)) else {
                continue;
            };
            for Entry { key, value, .. } in call.value.entries() {
                define(&callee, format!("var.{key}"), value);
            }
            self.called.insert(callee.clone());
            self.calls.insert((folder, &call.key), callee);
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = (SourceId, &'a Source<'a>)> + use<'a> {
        self.sources
            .iter()
            .enumerate()
            .map(|(index, source)| (SourceId(index), source))
    }

    pub fn text(&self, id: SourceId) -> &'a str {
        self.sources[id.0].text
    }

    pub fn content(&self, id: SourceId) -> &'a Value {
        &self.sources[id.0].content
    }

    /// Whether no other module calls the one that this file belongs to.
    pub fn is_root(&self, id: SourceId) -> bool {
        !self.called.contains(self.sources[id.0].folder())
    }

    /// Every value that `address` can have in the module of the file `from`.
    pub fn definitions(&self, from: SourceId, address: &str) -> Definitions<'a> {
        let mut found = self.defined_in(self.sources[from.0].folder(), address);
        if let Some(variable) = address.strip_prefix("var.")
            && self.is_root(from)
        {
            found.extend(self.assignments.get(variable).into_iter().flatten());
        }
        found
    }

    /// The value of one output of the module that the file `from` calls as `call`.
    pub fn outputs(&self, from: SourceId, call: &str, output: &str) -> Definitions<'a> {
        match self.calls.get(&(self.sources[from.0].folder(), call)) {
            Some(folder) => self.defined_in(folder, &format!("output.{output}")),
            None => Vec::new(),
        }
    }

    fn defined_in(&self, folder: &str, address: &str) -> Definitions<'a> {
        self.definitions
            .get(&(folder.to_owned(), address.to_owned()))
            .cloned()
            .unwrap_or_default()
    }

    /// The files that the path expression `name` may mean. Only the end of the path is compared.
    pub fn files_named(&self, from: SourceId, name: &Value) -> Vec<SourceId> {
        let mut found = Vec::new();
        let mut parts: Vec<(SourceId, &Value)> = name
            .descendants()
            .into_iter()
            .map(|part| (from, part))
            .collect();
        if let Value::Access(root, accessors) = name
            && let (Value::Name(root), [Accessor::Key(key)]) = (&**root, &accessors[..])
        {
            parts.extend(self.definitions(from, &format!("{root}.{key}")));
        }
        for (source, part) in parts {
            let (Value::Text(span) | Value::Template(span, _)) = part else {
                continue;
            };
            let written = &self.text(source)[span.clone()];
            let file_name = written.rsplit('/').next().unwrap_or_default();
            let Some((start, end)) = file_name.split_once("${").zip(file_name.rsplit_once('}'))
            else {
                found.extend(self.by_name.get(file_name).into_iter().flatten());
                continue;
            };
            let folder = written
                .rsplit('/')
                .nth(1)
                .filter(|folder| !folder.contains(['}', '.']))
                .unwrap_or_default();
            let fits = |file: &Source| {
                file.name().starts_with(start.0)
                    && file.name().ends_with(end.1)
                    && file.folder().ends_with(folder)
            };
            if [start.0, end.1, folder] != [""; 3] {
                let files = self
                    .sources()
                    .filter(|(_, file)| !file.is_configuration() && fits(file));
                found.extend(files.map(|(id, _)| id));
            }
        }
        found
    }
}
