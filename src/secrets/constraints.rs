//! What a configuration requires of its values, so that made-up ones do not break it.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use regex::{Regex, RegexBuilder};

use super::encodings::Unescaped;
use super::flow::{Mark, Origin, Target, follow};
use super::modules::{Modules, SourceId};
use super::names::{self, Evidence};
use super::values;
use crate::configuration::{Accessor, Value};

/// Every made-up value is tested against every pattern, so their number is limited.
const MOST_PATTERNS: usize = 200;

#[derive(Debug, Default)]
pub(super) struct Constraints {
    /// The literals that are used as a key, or given to an attribute with fixed values.
    selected: Uses,
    /// The literals that are compared with others.
    compared: Uses,
    /// What `regex`, `startswith` and their like test for.
    pub patterns: Vec<Regex>,
}

/// The words and the root variables that reach one kind of use.
#[derive(Debug, Default)]
struct Uses {
    /// Where each word is written.
    words: HashMap<String, HashSet<(SourceId, usize)>>,
    variables: HashSet<String>,
}

impl Uses {
    fn of<'a>(modules: &'a Modules<'a>, parts: fn(&Value) -> Vec<&Value>) -> Self {
        let mut targets = Vec::new();
        let mark = Mark::new("", Evidence::Declared);
        for (id, source) in modules
            .sources()
            .filter(|(_, source)| source.is_configuration())
        {
            let used = source.tree.descendants().into_iter().flat_map(parts);
            targets.extend(used.map(|part| (id, Target::new(part, mark.clone()))));
        }
        let origins = follow(modules, targets);
        let mut uses = Self::default();
        uses.variables
            .extend(origins.variables.into_iter().map(|(name, ..)| name));
        for Origin { source, span, .. } in origins.literals {
            let word = &modules.text(source)[span.clone()];
            if is_enumerable(word) {
                uses.words
                    .entry(word.to_owned())
                    .or_default()
                    .insert((source, span.start));
            }
        }
        uses
    }
}

impl Constraints {
    pub fn of<'a>(modules: &'a Modules<'a>) -> Self {
        let mut patterns = Vec::new();
        for (_, source) in modules
            .sources()
            .filter(|(_, source)| source.is_configuration())
        {
            patterns.extend(
                source
                    .tree
                    .descendants()
                    .into_iter()
                    .filter_map(|value| pattern(value, source.text)),
            );
        }
        let patterns = patterns.into_iter().unique().take(MOST_PATTERNS);
        Self {
            selected: Uses::of(modules, selectors),
            compared: Uses::of(modules, compared),
            patterns: patterns
                .filter_map(|text| RegexBuilder::new(&text).size_limit(1 << 20).build().ok())
                .collect(),
        }
    }

    /// Whether the configuration needs exactly the `word` that is written at `place`.
    pub fn requires_literal(&self, word: &str, place: (SourceId, usize)) -> bool {
        let is_selected = self
            .selected
            .words
            .get(word)
            .is_some_and(|places| places.contains(&place));
        let is_matched = self
            .compared
            .words
            .get(word)
            .is_some_and(|places| places.len() > 1 && places.contains(&place));
        is_selected || is_matched
    }

    /// Whether the configuration needs `variable` to be exactly `word`.
    pub fn requires_variable(&self, variable: &str, word: &str) -> bool {
        let is_matched =
            self.compared.variables.contains(variable) && self.compared.words.contains_key(word);
        is_matched || (self.selected.variables.contains(variable) && is_enumerable(word))
    }
}

fn is_enumerable(word: &str) -> bool {
    word.len() <= 40 && !word.contains(' ') && values::is_readable(word)
}

fn compared(value: &Value) -> Vec<&Value> {
    match value {
        Value::Equality(sides) => sides.iter().collect(),
        Value::Call(function, arguments) if function == "contains" => arguments.iter().collect(),
        _ => Vec::new(),
    }
}

/// The parts of `value` that choose among alternatives.
fn selectors(value: &Value) -> Vec<&Value> {
    match value {
        Value::Call(function, arguments) if function == "lookup" => {
            arguments.iter().skip(1).take(1).collect()
        }
        Value::Call(function, arguments) if function == "contains" => match &arguments[..] {
            [Value::Call(inner, _), key] if inner == "keys" => vec![key],
            _ => Vec::new(),
        },
        Value::Access(_, accessors) => accessors.iter().filter_map(Accessor::index).collect(),
        Value::Object(entries) => {
            // An `environment` or an `env` is often a map of variables, and those can be secrets.
            let is_choice =
                |key: &str| names::is_setting(key) && !key.to_ascii_lowercase().contains("env");
            let is_scalar = |value: &Value| !matches!(value, Value::Object(_) | Value::Call(..));
            let settings = entries
                .iter()
                .filter(|entry| !entry.is_block && is_choice(&entry.key));
            settings
                .map(|entry| &entry.value)
                .filter(|value| is_scalar(value))
                .collect()
        }
        _ => Vec::new(),
    }
}

fn pattern(value: &Value, text: &str) -> Option<String> {
    let Value::Call(function, arguments) = value else {
        return None;
    };
    let argument = |index: usize| match arguments.get(index)? {
        Value::Text(span) => Some(Unescaped::new(text, span.clone()).text),
        _ => None,
    };
    match function.as_str() {
        "regex" | "regexall" => argument(0),
        "startswith" => Some(format!("^{}", regex::escape(&argument(1)?))),
        "endswith" => Some(format!("{}$", regex::escape(&argument(1)?))),
        _ => None,
    }
}
