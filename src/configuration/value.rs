//! One tree of values for HCL, JSON, YAML and similar formats, with the position of each literal.

use std::ops::Range;
use std::rc::Rc;

/// A literal, a collection or an HCL expression. Ranges are byte offsets into the text that was read.
#[derive(Debug, Clone)]
pub enum Value {
    /// A string as it is written, without its quotes.
    Text(Range<usize>),
    Number(Range<usize>),
    Bool(bool),
    /// A string with interpolations, each with the bytes of its `${...}`.
    Template(Range<usize>, Vec<(Range<usize>, Value)>),
    List(Vec<Value>),
    Object(Vec<Entry>),
    /// The start of a reference, such as `var` or a resource type.
    Name(String),
    /// What `each` or the variable of a loop stands for. It is written elsewhere in the tree.
    Bound(Rc<Value>),
    Access(Box<Value>, Vec<Accessor>),
    Call(String, Vec<Value>),
    /// A conditional or a `for` expression. `inputs` decide its value, but are no part of it.
    Choice {
        results: Vec<Value>,
        inputs: Vec<Value>,
    },
    /// The two sides of `==`.
    Equality(Vec<Value>),
    /// Any other operation, with its operands. `null` has none.
    Other(Vec<Value>),
}

/// An attribute, a block, a block's label or an object's key. The key is empty if it is computed.
#[derive(Debug, Clone)]
pub struct Entry {
    pub key: String,
    pub value: Value,
    pub is_block: bool,
}

#[derive(Debug, Clone)]
pub enum Accessor {
    Key(String),
    /// An index that is computed by this expression.
    Index(Value),
    /// A splat, a position in a list, or the current element of a loop.
    Any,
}

impl Accessor {
    pub fn index(&self) -> Option<&Value> {
        match self {
            Self::Index(index) => Some(index),
            Self::Key(_) | Self::Any => None,
        }
    }
}

impl Entry {
    pub fn attribute(key: &str, value: Value) -> Self {
        Self {
            key: key.to_owned(),
            value,
            is_block: false,
        }
    }

    /// A block. As in Terraform's JSON syntax, its labels nest.
    pub fn block(kind: &str, labels: &[&str], mut value: Value) -> Self {
        // No real block has more than two labels, and each makes the tree deeper.
        for label in labels.iter().take(4).rev() {
            value = Value::Object(vec![Self {
                key: (*label).to_owned(),
                value,
                is_block: true,
            }]);
        }
        Self {
            key: kind.to_owned(),
            value,
            is_block: true,
        }
    }
}

impl Value {
    pub fn entries(&self) -> &[Entry] {
        match self {
            Self::Object(entries) => entries,
            _ => &[],
        }
    }

    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    /// The value of the first entry called `key`, in any letter case.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let entry = self
            .entries()
            .iter()
            .find(|entry| entry.key.eq_ignore_ascii_case(key))?;
        Some(&entry.value)
    }

    /// The labelled blocks of one kind.
    pub fn blocks<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Entry> {
        self.entries()
            .iter()
            .filter(move |entry| entry.key == kind)
            // The JSON syntax writes a repeated block as a list.
            .flat_map(|entry| entry.value.items().iter().chain([&entry.value]))
            .flat_map(Self::entries)
    }

    /// The string, if this is a literal one. `text` is what the tree was read from.
    pub fn literal<'t>(&self, text: &'t str) -> Option<&'t str> {
        match self {
            Self::Text(span) => Some(&text[span.clone()]),
            _ => None,
        }
    }

    /// The literal string of the entry called `key`.
    pub fn literal_of<'t>(&self, key: &str, text: &'t str) -> Option<&'t str> {
        self.get(key)?.literal(text)
    }

    /// The values that are written directly inside this one.
    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Text(_) | Self::Number(_) | Self::Bool(_) | Self::Name(_) | Self::Bound(_) => {
                Vec::new()
            }
            Self::Template(_, holes) => holes.iter().map(|(_, value)| value).collect(),
            Self::Object(entries) => entries.iter().map(|entry| &entry.value).collect(),
            Self::List(items)
            | Self::Call(_, items)
            | Self::Equality(items)
            | Self::Other(items) => items.iter().collect(),
            Self::Choice { results, inputs } => results.iter().chain(inputs).collect(),
            Self::Access(base, accessors) => accessors
                .iter()
                .filter_map(Accessor::index)
                .chain([&**base])
                .collect(),
        }
    }

    /// This value and all that are written inside it.
    pub fn descendants(&self) -> Vec<&Self> {
        let mut all = vec![self];
        let mut next = 0;
        while let Some(value) = all.get(next).copied() {
            all.extend(value.children());
            next += 1;
        }
        all
    }
}
