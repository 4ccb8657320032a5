//! One tree for both of Terraform's syntaxes, holding just names, strings and places.

use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::{Body, Structure};

use super::repair::repair;
use crate::scenario::FilePath;

/// No real block has more than two, and each makes the tree deeper.
const MAX_LABELS: usize = 8;
/// The file is parsed again after each repair, so their number is limited.
const MAX_REPAIRS: usize = 200;

/// A block, a label, an attribute or an object's key. As in the JSON syntax, a block's labels nest.
#[derive(Debug, Clone)]
pub struct Node {
    pub name: String,
    pub kind: NodeKind,
    /// The bytes of the whole block or attribute. The JSON syntax has none.
    pub span: Option<Range<usize>>,
    /// Whether it is written `name = value`. In the JSON syntax everything is.
    pub is_attribute: bool,
}

#[derive(Debug, Clone)]
pub enum NodeKind {
    Children(Vec<Node>),
    /// A literal string, and the bytes that it takes with its quotes.
    Text(String, Option<Range<usize>>),
    /// Any other expression, as it is written.
    Expression(String),
}

impl Node {
    pub fn children(&self) -> &[Self] {
        match &self.kind {
            NodeKind::Children(children) => children,
            _ => &[],
        }
    }

    /// The children called `name`.
    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children()
            .iter()
            .filter(move |child| child.name == name)
    }

    /// The children of the children called `name`: the labelled blocks of a kind.
    pub fn under<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.named(name).flat_map(Self::children)
    }

    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            NodeKind::Text(text, _) => Some(text),
            _ => None,
        }
    }

    /// The literal string of the attribute called `name`.
    pub fn text_of<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.named(name).find_map(Self::text)
    }
}

/// Why a text is not HCL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

/// Parses a file in the syntax that its name implies. Spans are offsets into `text`.
pub fn parse(path: &FilePath, text: &str) -> Option<Node> {
    let kind = if path.as_str().ends_with(".json") {
        json(&serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?)
    } else {
        body(&parse_native(text).ok()?)
    };
    Some(Node {
        name: String::new(),
        kind,
        span: None,
        is_attribute: false,
    })
}

/// The first fault in a text of the native syntax.
pub fn syntax_error(text: &str) -> Option<SyntaxError> {
    parse_native(text).err()
}

pub fn parse_native(text: &str) -> Result<Body, SyntaxError> {
    // Terraform accepts a byte-order mark. Spaces of its length keep the offsets right.
    let mut text = text.replacen('\u{feff}', "   ", usize::from(text.starts_with('\u{feff}')));
    let mut round = 0;
    loop {
        let error = match hcl_edit::parser::parse_body(&text) {
            Ok(body) => return Ok(body),
            Err(error) => error,
        };
        if round == MAX_REPAIRS || !repair(&mut text, &error, round) {
            return Err(SyntaxError {
                line: error.location().line(),
                message: error.message().to_owned(),
            });
        }
        round += 1;
    }
}

fn body(body: &Body) -> NodeKind {
    let node = |structure: &Structure| match structure {
        Structure::Attribute(attribute) => Node {
            name: attribute.key.as_str().to_owned(),
            kind: expression(&attribute.value),
            span: structure.span(),
            is_attribute: true,
        },
        Structure::Block(block) => {
            let kind = block.labels.iter().take(MAX_LABELS).rev().fold(
                self::body(&block.body),
                |kind, label| {
                    let name = label.as_str().to_owned();
                    NodeKind::Children(vec![Node {
                        name,
                        kind,
                        span: structure.span(),
                        is_attribute: false,
                    }])
                },
            );
            Node {
                name: block.ident.as_str().to_owned(),
                kind,
                span: structure.span(),
                is_attribute: false,
            }
        }
    };
    NodeKind::Children(body.iter().map(node).collect())
}

fn expression(value: &Expression) -> NodeKind {
    match value {
        Expression::String(text) => NodeKind::Text(text.value().clone(), value.span()),
        Expression::Object(object) => {
            let entries = object.iter().filter_map(|(key, entry)| {
                let name = match key {
                    ObjectKey::Ident(name) => name.as_str(),
                    ObjectKey::Expression(name) => name.as_str()?,
                };
                let span = key
                    .span()
                    .zip(entry.expr().span())
                    .map(|(key, value)| key.start..value.end);
                Some(Node {
                    name: name.to_owned(),
                    kind: expression(entry.expr()),
                    span,
                    is_attribute: true,
                })
            });
            NodeKind::Children(entries.collect())
        }
        other => NodeKind::Expression(other.to_string().trim().to_owned()),
    }
}

fn json(value: &serde_json::Value) -> NodeKind {
    use serde_json::Value;
    let objects = match value {
        Value::String(text) => return NodeKind::Text(text.clone(), None),
        // A list of objects is a repeated block.
        Value::Array(items) if items.iter().all(Value::is_object) => {
            items.iter().filter_map(Value::as_object).collect()
        }
        Value::Object(object) => vec![object],
        other => return NodeKind::Expression(other.to_string()),
    };
    let node = |(name, value): (&String, _)| Node {
        name: name.clone(),
        kind: json(value),
        span: None,
        is_attribute: true,
    };
    NodeKind::Children(objects.into_iter().flatten().map(node).collect())
}
