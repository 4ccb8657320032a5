//! Takes backends out: they name the person's storage, and a cell keeps its state to itself.

use std::ops::Range;

use serde_json::Value;

use super::Draft;
use crate::configuration::parse;
use crate::scenario::FilePath;
use crate::text::{regex, splice};

const REMOTE: [&str; 2] = ["backend", "cloud"];

impl Draft {
    /// Removes every `backend` and `cloud` block, and keeps the numbers of the lines after it.
    /// Says whether there was any.
    pub fn remove_backends(&mut self) -> bool {
        let mut found = false;
        for (path, file) in self
            .scenario
            .files
            .0
            .iter_mut()
            .filter(|(path, _)| path.is_configuration())
        {
            let Some(text) = file.text() else { continue };
            let without = if path.as_str().ends_with(".json") {
                from_json(text)
            } else {
                from_native(path, text)
            };
            if let Some(without) = without {
                self.notes
                    .push(format!("The backend in {path} was left out."));
                *file = file.rewritten(without);
                found = true;
            }
        }
        found
    }
}

fn from_native(path: &FilePath, text: &str) -> Option<String> {
    let spans: Vec<Range<usize>> = match parse(path, text) {
        Some(root) => {
            let blocks = root
                .under("terraform")
                .filter(|block| REMOTE.contains(&&*block.name));
            blocks.filter_map(|block| block.span.clone()).collect()
        }
        None => {
            let block = regex!(r#"\b(?:backend\s+"\w+"|cloud)\s*\{(?:[^{}]|\{[^{}]*\})*\}?"#);
            block.find_iter(text).map(|block| block.range()).collect()
        }
    };
    let blank = |span: Range<usize>| {
        let start = text[..span.start].trim_end_matches([' ', '\t']).len();
        (start..span.end, text[span].matches(['\r', '\n']).collect())
    };
    (!spans.is_empty()).then(|| splice(text, spans.into_iter().map(blank).collect()).into_owned())
}

fn from_json(text: &str) -> Option<String> {
    let original: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    let mut document = original.clone();
    let blocks = match document.get_mut("terraform")? {
        Value::Array(blocks) => &mut blocks[..],
        block => std::slice::from_mut(block),
    };
    for block in blocks.iter_mut().filter_map(Value::as_object_mut) {
        block.retain(|key, _| !REMOTE.contains(&&**key));
    }
    (document != original).then(|| format!("{document:#}\n"))
}
