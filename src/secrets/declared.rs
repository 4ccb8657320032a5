//! Secrets that only the structure of a scenario shows: sensitive variables wherever they are set,
//! the defaults and files behind secret attributes, and what a state marks as sensitive.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ops::Range;

use itertools::Itertools;
use serde_json::Value;

use super::forms::Escape;
use super::places::Places;
use super::{Found, Kind, each_string, names};
use crate::configuration::{Literal, Node, NodeKind, literals, parse_leniently};
use crate::scenario::{FilePath, Files};
use crate::text::regex;

/// What the configuration says is secret.
#[derive(Debug, Default)]
pub(super) struct Declared {
    /// The names of variables and locals.
    names: BTreeSet<String>,
    /// The ends of the paths of files whose whole content is.
    files: BTreeSet<String>,
}

pub(super) fn is_hcl(path: &FilePath) -> bool {
    [".tf", ".tofu", ".tfvars", ".hcl"]
        .iter()
        .any(|end| path.as_str().ends_with(end))
}

/// Whether a file is worth parsing.
fn has_clue(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    [
        "sensitive",
        "ephemeral",
        "pass",
        "secret",
        "token",
        "key",
        "auth",
        "credential",
        "pw",
        "_ssm_",
    ]
    .iter()
    .any(|clue| lower.contains(clue))
}

pub(super) fn is_marked(block: &Node) -> bool {
    let is_true = |flag: &Node| matches!(&flag.kind, NodeKind::Expression(text) | NodeKind::Text(text, _) if text == "true");
    block
        .named("sensitive")
        .chain(block.named("ephemeral"))
        .any(is_true)
}

impl Declared {
    pub fn learn(&mut self, files: &Files) {
        for (path, text) in files
            .texts()
            .filter(|(path, text)| path.is_configuration() && has_clue(text))
        {
            let Some(root) = parse_leniently(path, text) else {
                continue;
            };
            self.names.extend(
                root.under("variable")
                    .filter(|block| is_marked(block))
                    .map(|block| block.name.clone()),
            );
            let mut holders = Vec::new();
            self.holders(&root, &mut Vec::new(), &mut holders);
            for literal in holders
                .iter()
                .filter_map(|(node, ..)| node.span.clone())
                .flat_map(|span| literals(text, span))
            {
                match literal {
                    Literal::Reference(name) => self.names.insert(name),
                    Literal::File(name) => self.files.insert(name),
                    Literal::Value(_) => false,
                };
            }
        }
    }

    /// The secrets in the value that a scenario gives to an environment variable, or with `-var`.
    pub fn in_setting(&self, name: &str, value: &str) -> Vec<Found> {
        let variable = name.strip_prefix("TF_VAR_").unwrap_or(name);
        let secret =
            self.has(variable) || name.starts_with("TF_TOKEN_") || names::is_secret(name, value);
        let spans = parts(value, 0..value.len()).into_iter().filter(|_| secret);
        spans
            .map(|span| Found {
                span,
                kind: Kind::Named(name.to_owned()),
            })
            .collect()
    }

    /// The values that a script gives to secret variables.
    pub fn in_script(&self, text: &str) -> impl Iterator<Item = Found> {
        let setting = regex!(
            r#"(?x) -var[\s=]+'([\w-]+)=([^']+)' | -var[\s=]+"([\w-]+)=([^"$]+)"
            | (?:TF_VAR_|-var[\s=]+) (?: ([\w-]+)='([^']+)' | ([\w-]+)="([^"$]+)" | ([\w-]+)=([^\s'"$;&|`)]+) )"#
        );
        let settings = (!self.names.is_empty())
            .then(|| setting.captures_iter(text))
            .into_iter()
            .flatten();
        let settings = settings.filter_map(|found| found.iter().skip(1).flatten().collect_tuple());
        settings
            .filter(|(name, _)| self.has(name.as_str()))
            .flat_map(|(name, value)| {
                let kind = Kind::Named(format!("var.{}", name.as_str()));
                parts(text, value.range())
                    .into_iter()
                    .map(move |span| Found {
                        span,
                        kind: kind.clone(),
                    })
            })
    }

    fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// The attributes below `node` that hold secrets: each with a name for it, and whether it is
    /// secret whatever its value looks like.
    fn holders<'a>(
        &self,
        node: &'a Node,
        path: &mut Vec<&'a str>,
        found: &mut Vec<(&'a Node, String, bool)>,
    ) {
        for child in node.children() {
            let name = child.name.as_str();
            let is_value = !matches!(child.kind, NodeKind::Children(_));
            let holder = match (&path[..], name) {
                (["variable", variable], "default") if self.has(variable) => {
                    Some((format!("var.{variable}"), true))
                }
                (["variable", variable], "default") if names::is_secret_name(variable) => {
                    Some(((*variable).to_owned(), false))
                }
                (["variable", ..], _) if !path.contains(&"default") => None,
                (["output", output], "value") if is_marked(node) => {
                    Some((format!("output.{output}"), true))
                }
                ([] | ["locals"] | ["module", _], _) if self.has(name) && child.is_attribute => {
                    Some((format!("var.{name}"), true))
                }
                (["resource", kind, _], _) if holds_secret(kind, name) && child.is_attribute => {
                    Some((format!("{kind}.{name}"), true))
                }
                ([.., "set_sensitive"], "value") => Some(("set_sensitive".to_owned(), true)),
                _ if is_value && names::is_secret_name(name) => Some((name.to_owned(), false)),
                _ => None,
            };
            match holder {
                Some((name, certain)) => found.push((child, name, certain)),
                None => {
                    path.push(name);
                    self.holders(child, path, found);
                    path.pop();
                }
            }
        }
    }

    /// The secrets in one file.
    pub fn find(&self, path: &FilePath, text: &str) -> Vec<Found> {
        let named = |span, name: &str| Found {
            span,
            kind: Kind::Named(name.to_owned()),
        };
        if self.files.contains(path.name()) {
            return parts(text, 0..text.len())
                .into_iter()
                .map(|span| named(span, path.name()))
                .collect();
        }
        // `-var-file` takes a file of any name.
        let mut words =
            text.split(|letter: char| !letter.is_alphanumeric() && !"_-".contains(letter));
        let names_one = !self.names.is_empty() && words.any(|word| self.has(word));
        let readable =
            is_hcl(path) || path.is_configuration() || path.as_str().ends_with(".tfvars.json");
        let mut found = self.in_script(text).collect_vec();
        let wanted = names_one || (readable && has_clue(text));
        let Some(root) = wanted.then(|| parse_leniently(path, text)).flatten() else {
            return found;
        };
        let mut holders = Vec::new();
        self.holders(&root, &mut Vec::new(), &mut holders);
        let places = LazyCell::new(|| Places::of(text, Escape::Json));
        for (node, name, certain) in holders {
            let spans: Vec<_> = match node.span.clone() {
                Some(span) => literals(text, span)
                    .into_iter()
                    .filter_map(Literal::value)
                    .collect(),
                None => texts(node)
                    .iter()
                    .filter_map(|value| places.find(value))
                    .collect(),
            };
            let secret = spans.into_iter().flat_map(|span| parts(text, span));
            found.extend(
                secret
                    .filter(|span| certain || names::is_secret(&name, &text[span.clone()]))
                    .map(|span| named(span, &name)),
            );
        }
        for (at, call) in text
            .match_indices("sensitive(\"")
            .filter(|(at, _)| !text[..*at].ends_with(char::is_alphabetic))
        {
            let start = at + call.len();
            let inside = text[start..]
                .split(['"', '\n', '\\'])
                .next()
                .unwrap_or_default();
            found.extend(
                parts(text, start..start + inside.len())
                    .into_iter()
                    .map(|span| named(span, "sensitive()")),
            );
        }
        found
    }
}

/// Attributes whose names say nothing, of resources that are there to hold a secret.
fn holds_secret(kind: &str, attribute: &str) -> bool {
    let keeper =
        kind.contains("secret") || kind == "aws_ssm_parameter" || kind.ends_with("_password");
    keeper
        && [
            "data",
            "data_json",
            "binary_data",
            "string_data",
            "value",
            "plaintext_value",
            "secret_string",
            "result",
        ]
        .contains(&attribute)
}

/// The strings below a node of the JSON syntax, and the numbers that are long enough to be a secret.
fn texts(node: &Node) -> Vec<String> {
    fn scalars(value: &Value) -> Vec<String> {
        match value {
            Value::String(text) => vec![text.clone()],
            Value::Number(number) => {
                Vec::from_iter(Some(number.to_string()).filter(|own| own.len() >= 4))
            }
            Value::Array(items) => items.iter().flat_map(scalars).collect(),
            Value::Object(map) => map.values().flat_map(scalars).collect(),
            Value::Null | Value::Bool(_) => Vec::new(),
        }
    }
    match &node.kind {
        NodeKind::Text(text, _) => vec![text.clone()],
        NodeKind::Children(children) => children.iter().flat_map(texts).collect(),
        NodeKind::Expression(json) => scalars(&serde_json::from_str(json).unwrap_or_default()),
    }
}

/// The pieces of a secret text to replace, so that its structure stays: the values of a JSON
/// document, else each line. Keys and certificates are left to what knows their shape.
pub(super) fn parts(text: &str, span: Range<usize>) -> Vec<Range<usize>> {
    let written = &text[span.clone()];
    let within = |part: Range<usize>| span.start + part.start..span.start + part.end;
    let document = serde_json::from_str(written)
        .map(|document| (document, Escape::Json))
        .or_else(|_| {
            serde_json::from_str(&Escape::undo(written).0)
                .map(|document| (document, Escape::JsonTwice))
        });
    let mut parts = Vec::new();
    if let Ok((mut document @ (Value::Object(_) | Value::Array(_)), escape)) = document {
        let places = Places::of(written, escape);
        each_string(&mut document, "", &mut |key, value| {
            let public =
                key == "type" || value.starts_with("https://") || value.contains("-----BEGIN");
            parts.extend(places.find(value).filter(|_| !public).map(within));
        });
    } else if !written.contains("-----BEGIN") {
        let mut start = 0;
        for line in written.split_inclusive('\n') {
            // Of `name: value` on one of several lines, only the value.
            let labelled = line
                .split_once(": ")
                .or(line.split_once('='))
                .filter(|_| written.trim().contains('\n'));
            let value = labelled.map_or(line, |(_, value)| value).trim_start();
            let own = start + line.len() - value.len();
            parts.push(within(own..own + value.trim_end().len()));
            start += line.len();
        }
    }
    parts.retain(|part| !names::is_placeholder(&text[part.clone()]));
    parts
}

/// The values that a state marks as sensitive, or that are by their place, each with a name.
pub(super) fn state_secrets(path: &FilePath, text: &str) -> Vec<(String, String)> {
    if !path.as_str().ends_with(".tfstate") {
        return Vec::new();
    }
    let state: Value = serde_json::from_str(text).unwrap_or_default();
    let mut marked: Vec<(String, &Value)> = Vec::new();
    for (name, output) in state["outputs"].as_object().into_iter().flatten() {
        marked.extend(
            (output["sensitive"] == true).then(|| (format!("output.{name}"), &output["value"])),
        );
    }
    for resource in state["resources"].as_array().into_iter().flatten() {
        let kind = resource["type"].as_str().unwrap_or_default();
        for instance in resource["instances"].as_array().into_iter().flatten() {
            let attributes = &instance["attributes"];
            let kept = attributes
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(name, _)| holds_secret(kind, name) || name.contains("kube_config"));
            marked.extend(kept.map(|(name, value)| (format!("{kind}.{name}"), value)));
            for path in instance["sensitive_attributes"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_array)
            {
                let value = path.iter().fold(attributes, |value, step| {
                    match step["value"].get("value").unwrap_or(&step["value"]) {
                        Value::String(key) => value
                            .get("value")
                            .filter(|_| value.get("type").is_some() && value.get(key).is_none())
                            .unwrap_or(value)
                            .get(key)
                            .unwrap_or(&Value::Null),
                        index => {
                            let list = value.get("value").unwrap_or(value);
                            index
                                .as_u64()
                                .and_then(|index| list.get(index as usize))
                                .unwrap_or(list)
                        }
                    }
                });
                let name = path
                    .first()
                    .and_then(|step| step["value"].as_str())
                    .unwrap_or_default();
                marked.push((format!("{kind}.{name}"), value));
            }
        }
    }
    let mut found = Vec::new();
    for (name, value) in marked {
        each_string(&mut value.clone(), "", &mut |key, value| {
            // A dynamic value has its type beside it.
            let own = parts(value, 0..value.len())
                .into_iter()
                .filter(|_| key != "type");
            found.extend(own.map(|part| (name.clone(), value[part].to_owned())));
        });
    }
    found
}
