//! Runs every finder on one text that is to be shared, and drops what its structure shows to be harmless.

use std::collections::HashSet;
use std::ops::Range;

use super::encodings::Unescaped;
use super::flow::follow;
use super::modules::{Modules, Source, SourceId, Syntax};
use super::names::Evidence;
use super::parts::secret_parts;
use super::{Found, Kind, Reading, by_randomness, by_structure, find_in_text, names, values};
use crate::configuration::{Value, identifiers};
use crate::scenario::FilePath;

/// How many documents inside strings are read.
const MAX_DEPTH: usize = 3;

/// A set of byte ranges.
#[derive(Default)]
pub(super) struct Spans(Vec<Range<usize>>);

impl Spans {
    pub fn new(mut spans: Vec<Range<usize>>) -> Self {
        spans.sort_by_key(|span| span.start);
        let mut merged: Vec<Range<usize>> = Vec::new();
        for span in spans {
            match merged.last_mut() {
                Some(last) if span.start < last.end => last.end = last.end.max(span.end),
                _ => merged.push(span),
            }
        }
        Self(merged)
    }

    pub fn overlaps(&self, span: &Range<usize>) -> bool {
        let next = self.0.partition_point(|other| other.end <= span.start);
        self.0.get(next).is_some_and(|other| other.start < span.end)
    }
}

#[derive(Default)]
pub(super) struct Scan {
    /// The secrets. They may overlap.
    pub found: Vec<Found>,
    /// Names and paths in a configuration. To change one would break it.
    pub code: Spans,
    /// The strings that are one word, such as names and paths.
    pub single_words: Vec<Range<usize>>,
}

pub(super) fn scan(path: Option<&FilePath>, text: &str) -> Scan {
    scan_nested(path, text, MAX_DEPTH)
}

fn scan_nested(path: Option<&FilePath>, text: &str, depth: usize) -> Scan {
    let sources = [Source::read(path, text)];
    let source = &sources[0];
    let strings = strings(&source.tree);
    let mut found = find_in_text(text, Reading::File);
    let mut code = Vec::new();
    if source.syntax == Syntax::Hcl {
        // The tree has the whole context of a string, so it alone decides what a name says of one.
        let whole: HashSet<&Range<usize>> = strings.iter().map(|(_, span)| span).collect();
        let is_attribute =
            |kind: &Kind| matches!(kind, Kind::Named(name) if !name.starts_with('-'));
        found.retain(|found| !is_attribute(&found.kind) || !whole.contains(&found.span));
        code = identifiers(text);
    }
    // The structure of files is read by the survey, which can follow values from one to another.
    if path.is_none() {
        let targets = by_structure::targets(&source.tree, text)
            .into_iter()
            .map(|target| (SourceId(0), target));
        for origin in follow(&Modules::new(&sources), targets.collect()).literals {
            found.extend(secret_parts(text, origin.span, &origin.path, &origin.mark));
        }
    }
    let (mut public, mut single_words, mut nested) = (Vec::new(), Vec::new(), Vec::new());
    for (name, span) in strings {
        let written = &text[span.clone()];
        let is_document = written.contains(['\n', '\\']) || written.starts_with(['{', '[']);
        if is_document && depth > 0 && span.len() < text.len() {
            let content = Unescaped::new(text, span.clone());
            let inner = scan_nested(None, &content.text, depth - 1).found;
            // The scan of the content knows better which of its random tokens are identifiers.
            public.push(span);
            nested.extend(inner.into_iter().map(|inner| Found {
                span: content.locate(&inner.span),
                ..inner
            }));
            continue;
        }
        if written.contains(char::is_whitespace) {
            continue;
        }
        if written.starts_with("${path.") || (name == "source" && written.starts_with('.')) {
            code.push(span.clone());
        }
        if names::is_identifier(name) && !written.contains('?') {
            public.push(span.clone());
        } else if by_randomness::is_generated_password(written) {
            found.push(Found {
                span: span.clone(),
                kind: Kind::Random,
            });
        } else if source.syntax == Syntax::BrokenHcl && values::is_secret(written, Evidence::Faint)
        {
            // Nobody can tell where this value goes, so it is taken for a password if it could be one.
            found.push(Found {
                span: span.clone(),
                kind: Kind::Unparsed,
            });
        }
        single_words.push(span);
    }
    let public = Spans::new(public);
    found.retain(|found| !found.kind.is_guess() || !public.overlaps(&found.span));
    found.extend(nested);
    Scan {
        found,
        code: Spans::new(code),
        single_words,
    }
}

/// Each string below `tree`, with the nearest name that says what it is.
fn strings(tree: &Value) -> Vec<(&str, Range<usize>)> {
    let mut strings = Vec::new();
    let mut pending = vec![("", tree)];
    while let Some((name, value)) = pending.pop() {
        if let Value::Text(span) | Value::Template(span, _) = value {
            strings.push((name, span.clone()));
        }
        let Value::Object(entries) = value else {
            pending.extend(value.children().into_iter().map(|child| (name, child)));
            continue;
        };
        for entry in entries {
            // The entries of `ami_ids = { east = "..." }` are ids too.
            let is_collection =
                name.ends_with('s') && names::is_identifier(name) && !name.ends_with("tags");
            // The fingerprints that a state has of live objects are what protects those objects.
            if entry.key == "tfrepro_existing" {
                pending.push(("fingerprints", &entry.value));
                continue;
            }
            let inherits = is_collection || names::among("default value", &entry.key);
            pending.push((if inherits { name } else { &entry.key }, &entry.value));
        }
    }
    strings
}
