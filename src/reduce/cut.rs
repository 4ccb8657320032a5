//! Removes things from a scenario. The scenario is held as a JSON document here, so that a step, a
//! route and a file are all removed in the same way.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use hcl_edit::structure::Body;
use itertools::Itertools;
use serde_json::Value;

use crate::configuration::parse_native;
use crate::scenario::FilePath;
use crate::text::{regex, splice};

/// A JSON pointer.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Pointer(String);

impl Pointer {
    pub fn join(&self, key: &str) -> Self {
        Self(format!(
            "{}/{}",
            self.0,
            key.replace('~', "~0").replace('/', "~1")
        ))
    }

    pub fn get<'a>(&self, document: &'a Value) -> &'a Value {
        document.pointer(&self.0).unwrap_or(&Value::Null)
    }

    /// The entries that a path such as `steps/*/env/*` selects, each with its last key.
    pub fn select(&self, document: &Value, path: &str) -> Vec<(Self, String)> {
        path.split('/')
            .fold(vec![(self.clone(), String::new())], |found, wanted| {
                let children = found.iter().flat_map(|(pointer, _)| {
                    let keys = match pointer.get(document) {
                        Value::Object(map) => map.keys().cloned().collect(),
                        Value::Array(items) => {
                            (0..items.len()).map(|index| index.to_string()).collect()
                        }
                        _ => Vec::new(),
                    };
                    keys.into_iter()
                        .filter(|key| wanted == "*" || key == wanted)
                        .map(|key| (pointer.join(&key), key))
                });
                children.collect()
            })
    }
}

/// One edit that makes a scenario smaller.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Cut {
    /// Removes an entry of the scenario.
    Entry(Pointer),
    /// Removes a byte range from one of the scenario's strings.
    Bytes(Pointer, Range<usize>),
    /// Removes an entry (the second pointer) from a string that holds JSON (the first).
    Inner(Pointer, Pointer),
    /// Like `Bytes`, but leaves a placeholder.
    Replace(Pointer, Range<usize>, String),
    /// Like `Inner`, but leaves a placeholder.
    ReplaceInner(Pointer, Pointer, String),
}

impl Cut {
    /// The entry of the scenario that this removes or edits.
    pub fn target(&self) -> &Pointer {
        match self {
            Self::Entry(at)
            | Self::Bytes(at, _)
            | Self::Inner(at, _)
            | Self::Replace(at, ..)
            | Self::ReplaceInner(at, ..) => at,
        }
    }
}

/// Cuts that are made together.
#[derive(Debug, Clone, Default)]
pub struct Part {
    pub cuts: Vec<Cut>,
    /// The indexes of the parts that refer to this one, which are removed with it.
    pub dependents: Vec<usize>,
}

impl From<Vec<Cut>> for Part {
    fn from(cuts: Vec<Cut>) -> Self {
        Self {
            cuts,
            dependents: Vec::new(),
        }
    }
}

impl From<Cut> for Part {
    fn from(cut: Cut) -> Self {
        vec![cut].into()
    }
}

/// A text file anywhere in a scenario.
pub struct Source<'a> {
    /// The file's entry in the scenario.
    pub entry: Pointer,
    /// Where its text is.
    pub at: Pointer,
    pub path: FilePath,
    pub text: &'a str,
}

impl Source<'_> {
    /// The cut that puts `text` in the place of `span`.
    pub fn replace(&self, span: Range<usize>, text: impl Into<String>) -> Cut {
        Cut::Replace(self.at.clone(), span, text.into())
    }

    /// The cut that removes a block, an attribute or a list item. It includes a trailing comma, and
    /// the whole lines if nothing else is on them.
    pub fn cut(&self, span: Range<usize>) -> Cut {
        let margin = self.text[..span.start].trim_end_matches([' ', '\t']);
        // The time to find a pattern's groups grows with the text that it is given.
        let line = self.text[span.end..]
            .split_inclusive('\n')
            .next()
            .unwrap_or_default();
        let tail = regex!(r"^[ \t]*,?[ \t]*((?:(?:#|//).*)?(?:\r?\n|$))?")
            .captures(line)
            .expect("it matches any text");
        let span = match tail.get(1) {
            Some(rest) if margin.is_empty() || margin.ends_with('\n') => {
                margin.len()..span.end + rest.end()
            }
            rest => span.start..span.end + rest.map_or(tail[0].len(), |rest| rest.start()),
        };
        Cut::Bytes(self.at.clone(), span)
    }
}

/// The entries at `path` in the scenario and in each of its variants.
pub fn everywhere(document: &Value, paths: &[&str]) -> Vec<(Pointer, String)> {
    let paths = paths
        .iter()
        .flat_map(|path| [(*path).to_owned(), format!("variants/*/{path}")]);
    paths
        .flat_map(|path| Pointer::default().select(document, &path))
        .collect()
}

/// Every file of the scenario, its steps and its variants, with its name.
pub fn files(document: &Value) -> Vec<(Pointer, String)> {
    everywhere(
        document,
        &["files/*", "steps/*/files/*", "by_version/*/files/*"],
    )
}

/// Those of [`files`] that are text.
pub fn sources<'a>(document: &'a Value) -> Vec<Source<'a>> {
    let source = |(file, name): (Pointer, String)| {
        let at = if file.get(document).is_string() {
            file.clone()
        } else {
            file.join("content")
        };
        Some(Source {
            text: at.get(document).as_str()?,
            path: name.parse().ok()?,
            entry: file,
            at,
        })
    };
    files(document).into_iter().filter_map(source).collect()
}

/// The configuration files of the native syntax that parse, each with its syntax tree.
pub fn configurations<'a>(document: &'a Value) -> Vec<(Source<'a>, Body)> {
    let mut found = Vec::new();
    for source in sources(document) {
        if source.path.is_configuration()
            && is_native(&source.path)
            && let Ok(body) = parse_native(source.text)
        {
            found.push((source, body));
        }
    }
    found
}

/// Each resource in each state file: the file, the resource's place in it, and the resource.
pub fn state_resources(document: &Value) -> Vec<(Pointer, Pointer, Value)> {
    let mut found = Vec::new();
    for source in sources(document) {
        if source.path.name().ends_with(".tfstate") {
            let state = serde_json::from_str(source.text).unwrap_or_default();
            for (at, _) in Pointer::default().select(&state, "resources/*") {
                let resource = at.get(&state).clone();
                found.push((source.at.clone(), at, resource));
            }
        }
    }
    found
}

/// The address of a resource of a state, within its module.
pub fn address_in_state(resource: &Value) -> String {
    let [kind, name] = ["type", "name"].map(|key| resource[key].as_str().unwrap_or_default());
    let prefix = if resource["mode"] == "data" {
        "data."
    } else {
        ""
    };
    format!("{prefix}{kind}.{name}")
}

/// Whether a file is written in HCL's native syntax, not JSON.
pub fn is_native(path: &FilePath) -> bool {
    [".tf", ".tofu", ".tfvars", ".tftest.hcl"]
        .iter()
        .any(|end| path.as_str().ends_with(end))
}

/// Each option of each core command, with its value, and the cut that removes it.
pub fn arguments(document: &Value) -> Vec<(Cut, &str)> {
    let option = regex!(
        r#" (-(?:-?(?:var|var-file|target|replace) )?(?:'[^']*'|"[^"]*"|[^\s'"])+|'-[^']*'|"-[^"]*")"#
    );
    let lines = everywhere(document, &["steps/*", "steps/*/run"])
        .into_iter()
        .filter_map(|(at, _)| Some((at.get(document).as_str()?, at)));
    let words = lines.flat_map(|(line, at)| {
        option.find_iter(line).map(move |word| {
            (
                Cut::Bytes(at.clone(), word.range()),
                word.as_str().trim_start(),
            )
        })
    });
    words.collect()
}

/// `document` without the `chosen` of `parts` and all that depend on them.
pub fn without(document: &Value, parts: &[Part], mut chosen: Vec<usize>) -> Value {
    let mut gone: BTreeSet<usize> = chosen.iter().copied().collect();
    while let Some(part) = chosen.pop() {
        chosen.extend(
            parts[part]
                .dependents
                .iter()
                .filter(|dependent| gone.insert(**dependent)),
        );
    }
    let (mut entries, mut bytes, mut inner) = (Vec::new(), Vec::new(), Vec::new());
    for cut in gone.iter().flat_map(|part| &parts[*part].cuts) {
        match cut {
            Cut::Entry(at) => entries.push(at),
            Cut::Bytes(at, span) => bytes.push((at, (span.clone(), String::new()))),
            Cut::Replace(at, span, text) => bytes.push((at, (span.clone(), text.clone()))),
            Cut::Inner(at, entry) => inner.push((at, (entry, None))),
            Cut::ReplaceInner(at, entry, text) => inner.push((at, (entry, Some(text)))),
        }
    }
    let mut result = document.clone();
    let mut rewrite = |at: &Pointer, text: String| {
        if let Some(value) = result.pointer_mut(&at.0) {
            *value = text.into();
        }
    };
    for (at, edits) in bytes.into_iter().into_group_map() {
        rewrite(
            at,
            splice(at.get(document).as_str().unwrap_or_default(), edits).into_owned(),
        );
    }
    for (at, entries) in inner.into_iter().into_group_map() {
        let mut json: Value =
            serde_json::from_str(at.get(document).as_str().unwrap_or_default()).unwrap_or_default();
        let mut removed = HashSet::new();
        for (entry, placeholder) in entries {
            match (placeholder, json.pointer_mut(&entry.0)) {
                (Some(text), Some(value)) => *value = text.as_str().into(),
                _ => _ = removed.insert(entry),
            }
        }
        remove(&mut json, &Pointer::default(), &removed);
        rewrite(at, format!("{json:#}\n"));
    }
    remove(
        &mut result,
        &Pointer::default(),
        &entries.into_iter().collect(),
    );
    result
}

fn remove(value: &mut Value, at: &Pointer, gone: &HashSet<&Pointer>) {
    let stays = |key: &str, child: &mut Value| {
        let child_pointer = at.join(key);
        remove(child, &child_pointer, gone);
        !gone.contains(&child_pointer)
    };
    match value {
        Value::Object(map) => map.retain(|key, child| stays(key, child)),
        Value::Array(items) => {
            let mut index = 0;
            items.retain_mut(|child| {
                let key = index.to_string();
                index += 1;
                stays(&key, child)
            });
        }
        _ => {}
    }
}
