//! Replaces secrets in everything that is meant for sharing.

use std::borrow::Cow;

use crate::scenario::{EnvName, Scenario};

/// Replaces secrets in what one cell prints.
#[derive(Debug, Default)]
pub struct Redactor {
    passed: Vec<(EnvName, String)>,
}

impl Redactor {
    /// `passed` are the host's variables that the cell was granted.
    pub fn new(_scenario: &Scenario, passed: &[(EnvName, String)]) -> Self {
        Self { passed: passed.iter().filter(|(_, value)| !value.is_empty()).cloned().collect() }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.passed.iter().fold(text.into(), |text, (name, value)| {
            if text.contains(value) { text.replace(value, &format!("<{name}>")).into() } else { text }
        })
    }

    /// Replaces secrets in every string of `value`.
    pub fn json(&self, value: &mut serde_json::Value) {
        match value {
            serde_json::Value::String(text) => *text = self.text(text).into_owned(),
            serde_json::Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            serde_json::Value::Object(map) => map.values_mut().for_each(|item| self.json(item)),
            _ => {}
        }
    }

    /// A sentence on what was replaced so far, if anything was.
    pub fn finding(&self) -> Option<String> {
        None
    }
}
