//! Where a JSON document has its values, which the parser does not say.

use std::collections::HashMap;
use std::ops::Range;

use super::forms::Escape;
use crate::text::regex;

/// The first place of each string, without its quotes, and of each number.
pub(super) struct Places(HashMap<String, Range<usize>>);

impl Places {
    /// `escape` is how its strings are written: twice, if the document is itself inside a string.
    pub fn of(document: &str, escape: Escape) -> Self {
        let (token, layers) = match escape {
            Escape::JsonTwice => (
                regex!(r#"\\"((?:[^\\]|\\[^"\\]|\\\\(?:\\.|[^\\]))*)\\"(\s*:)?"#),
                2,
            ),
            _ => (
                regex!(r#""((?:[^"\\]|\\.)*)"(\s*:)?|(-?[0-9][0-9.eE+-]*)"#),
                1,
            ),
        };
        let mut places = HashMap::new();
        for found in token
            .captures_iter(document)
            .filter(|found| found.get(2).is_none())
        {
            let Some(written) = found.get(1).or(found.get(3)) else {
                continue;
            };
            let unescape = |text: String, _| serde_json::from_str(&format!("\"{text}\"")).ok();
            if let Some(value) = (0..layers).try_fold(written.as_str().to_owned(), unescape) {
                places.entry(value).or_insert(written.range());
            }
        }
        Self(places)
    }

    pub fn find(&self, value: &str) -> Option<Range<usize>> {
        self.0.get(value).cloned()
    }
}
