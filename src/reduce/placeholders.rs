//! Replaces the reporter's strings and scripts with placeholders.
//!
//! A string is replaced everywhere at once, so a configuration and its state still agree, and two
//! strings that differed still differ.

use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::expr::Expression;
use hcl_edit::structure::Block;
use hcl_edit::visit::{self, Visit};
use indexmap::IndexMap;
use serde_json::Value;

use super::cut::{Cut, Part, Pointer, Source, everywhere, is_native, sources};
use crate::configuration::{LOCK_FILE, parse_native};
use crate::text::regex;

const SCRIPT: &str = "#!/bin/sh\n";

/// Where a string occurs, which decides how its placeholder is written.
enum Occurrence {
    /// A whole HCL string or heredoc, with its quotes.
    Quoted(Pointer, Range<usize>),
    /// Some bytes of a text.
    Bare(Pointer, Range<usize>),
    /// A string inside a JSON file.
    Json(Pointer, Pointer),
}

/// The occurrences of each string.
type Strings = IndexMap<String, Vec<Occurrence>>;

/// A part for each script or data file, which replaces its whole text with a placeholder.
pub fn of_files(document: &Value) -> Vec<Part> {
    let mut parts = Vec::new();
    for source in sources(document) {
        let name = source.path.name();
        let is_read_by_core =
            source.path.is_configuration() || is_native(&source.path) || name == LOCK_FILE;
        let placeholder = if source.text.starts_with("#!") {
            SCRIPT
        } else {
            "placeholder\n"
        };
        if !is_read_by_core
            && !name.contains(".tfstate")
            && !source.text.is_empty()
            && source.text != placeholder
        {
            parts.push(
                Cut::Replace(
                    source.at.clone(),
                    0..source.text.len(),
                    placeholder.to_owned(),
                )
                .into(),
            );
        }
    }
    parts
}

/// A part for each distinct string.
pub fn of_strings(document: &Value) -> Vec<Part> {
    let mut strings = Strings::new();
    for source in sources(document) {
        if is_native(&source.path) {
            collect_hcl(&source, &mut strings);
        } else if let Ok(json) = serde_json::from_str(source.text) {
            collect_json(&source, &json, &mut strings);
        }
    }
    collect_settings(document, &mut strings);

    let whole = document.to_string();
    let mut unused = (1..)
        .map(|number| format!("text{number}"))
        .filter(|name| !whole.contains(name));
    let mut parts = Vec::new();
    for (text, places) in strings {
        if !text.contains(char::is_alphanumeric)
            || regex!(r"^[^[:alnum:]]?text[0-9]+$").is_match(&text)
        {
            continue;
        }
        let Some(name) = unused.next() else { break };
        let cuts = places.into_iter().map(|place| match place {
            Occurrence::Quoted(at, span) => Cut::Replace(at, span, format!("\"{name}\"")),
            Occurrence::Bare(at, span) => Cut::Replace(at, span, name.clone()),
            Occurrence::Json(at, inner) => Cut::ReplaceInner(at, inner, name.clone()),
        });
        parts.push(Part {
            cuts: cuts.collect(),
            dependents: Vec::new(),
        });
    }
    parts
}

fn collect_hcl(source: &Source, strings: &mut Strings) {
    if let Ok(body) = parse_native(source.text) {
        HclStrings { source, strings }.visit_body(&body);
    }
}

/// Collects the strings of one HCL file.
struct HclStrings<'a> {
    source: &'a Source<'a>,
    strings: &'a mut Strings,
}

impl HclStrings<'_> {
    fn add(&mut self, text: &str, place: Occurrence) {
        self.strings.entry(text.to_owned()).or_default().push(place);
    }
}

impl Visit for HclStrings<'_> {
    /// The `terraform` block chooses the programs under test, so its strings stay.
    fn visit_block(&mut self, block: &Block) {
        if !block.has_ident("terraform") {
            visit::visit_block(self, block);
        }
    }

    fn visit_expr(&mut self, value: &Expression) {
        let (at, text) = (self.source.at.clone(), self.source.text);
        match (value, value.span()) {
            (Expression::String(string), Some(span)) => {
                self.add(string.value(), Occurrence::Quoted(at, span))
            }
            (Expression::HeredocTemplate(_), Some(span)) => {
                let span = span.start..span.start + text[span].trim_end().len();
                self.add(&text[span.clone()], Occurrence::Quoted(at, span));
            }
            (Expression::StringTemplate(template), _) => {
                for span in template
                    .iter()
                    .filter(|element| element.is_literal())
                    .filter_map(Span::span)
                {
                    self.add(&text[span.clone()], Occurrence::Bare(at.clone(), span));
                }
                visit::visit_expr(self, value);
            }
            _ => visit::visit_expr(self, value),
        }
    }
}

fn collect_json(source: &Source, json: &Value, strings: &mut Strings) {
    let root = Pointer::default();
    let mut pending = Vec::new();
    if source.path.name().contains(".tfstate") {
        // The rest of a state says which resource and provider an object belongs to.
        for path in ["resources/*/instances/*/attributes", "outputs/*/value"] {
            pending.extend(root.select(json, path).into_iter().map(|(at, _)| at));
        }
    } else {
        pending.push(root);
    }
    while let Some(inner) = pending.pop() {
        match inner.get(json) {
            Value::String(text) => {
                strings
                    .entry(text.clone())
                    .or_default()
                    .push(Occurrence::Json(source.at.clone(), inner));
            }
            _ => pending.extend(inner.select(json, "*").into_iter().map(|(at, _)| at)),
        }
    }
}

/// The strings of the scenario's own keys: variables, input, replies, and `-var` arguments.
fn collect_settings(document: &Value, strings: &mut Strings) {
    let paths = [
        "env/*",
        "steps/*/env/*",
        "steps/*/stdin",
        "hosts/*/routes/*/response/body",
    ];
    for (at, _) in everywhere(document, &paths) {
        if let Some(text) = at.get(document).as_str() {
            strings
                .entry(text.to_owned())
                .or_default()
                .push(Occurrence::Bare(at, 0..text.len()));
        }
    }
    for (at, _) in everywhere(document, &["steps/*", "steps/*/run"]) {
        let line = at.get(document).as_str().unwrap_or_default();
        let values =
            regex!(r#"-var[ =]'[\w-]+=([^']+)'|-var[ =][\w-]+=([^\s'"]+)"#).captures_iter(line);
        for value in values.filter_map(|found| found.get(1).or(found.get(2))) {
            strings
                .entry(value.as_str().to_owned())
                .or_default()
                .push(Occurrence::Bare(at.clone(), value.range()));
        }
    }
}
