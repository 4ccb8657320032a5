//! Splits a secret literal into the parts to replace, so that its structure stays as it is.

use std::ops::Range;

use super::encodings::Unescaped;
use super::flow::{Mark, Step, Target, follow};
use super::modules::{Modules, Source, SourceId};
use super::names::Evidence;
use super::{Found, Kind, Reading, find_in_text, values};
use crate::configuration::interpolations;
use crate::text::regex;

/// How many documents inside documents are read.
const MAX_DEPTH: usize = 4;

/// The secrets in the literal at `span`, or in the part of it at `path` if it is a document.
pub(super) fn secret_parts(
    text: &str,
    span: Range<usize>,
    path: &[Step],
    mark: &Mark,
) -> Vec<Found> {
    let spans = split(text, span, path, mark, MAX_DEPTH);
    spans
        .into_iter()
        .map(|span| Found {
            span,
            kind: Kind::Named(mark.name.clone()),
        })
        .collect()
}

fn split(
    text: &str,
    span: Range<usize>,
    path: &[Step],
    mark: &Mark,
    depth: usize,
) -> Vec<Range<usize>> {
    let content = Unescaped::new(text, span);
    let trimmed = content.text.trim();
    let is_bracketed = regex!(r#"^(?:\{\s*(?:["']|[\w-]+\s*[=:])|\[\s*["{\[0-9])"#)
        .is_match(trimmed)
        && trimmed.ends_with(['}', ']']);
    let spans = if depth > 0 && (is_bracketed || trimmed.contains('\n') || !path.is_empty()) {
        in_document(&content.text, path, mark, depth)
    } else {
        let start = content.text.len() - content.text.trim_start().len();
        let spans = in_line(trimmed, mark.evidence);
        spans
            .into_iter()
            .map(|part| start + part.start..start + part.end)
            .collect()
    };
    spans.iter().map(|part| content.locate(part)).collect()
}

fn in_document(text: &str, path: &[Step], mark: &Mark, depth: usize) -> Vec<Range<usize>> {
    // A script is code. The finders that read commands find the secrets in it.
    if regex!(r"^\s*(?:#!|#cloud-config|<)").is_match(text) && path.is_empty() {
        return Vec::new();
    }
    // A private key is replaced by a valid one elsewhere, and other PEM blocks are public.
    let pem = regex!(r"(?s)-----BEGIN [A-Z0-9 ]+-----.*?(?:-----END [A-Z0-9 ]+-----|$)");
    let text = pem.replace_all(text, |block: &regex::Captures| " ".repeat(block[0].len()));
    let sources = [Source::read(None, &text)];
    let modules = Modules::new(&sources);
    let target = Target {
        value: &sources[0].tree,
        path: path.to_vec(),
        mark: mark.clone(),
    };
    let origins = follow(&modules, vec![(SourceId(0), target)]).literals;
    origins
        .into_iter()
        .flat_map(|origin| split(&text, origin.span, &origin.path, &origin.mark, depth - 1))
        .collect()
}

fn in_line(line: &str, evidence: Evidence) -> Vec<Range<usize>> {
    let holes = interpolations(line);
    let is_url = line.contains("://");
    if line.contains("-----BEGIN")
        || (holes.is_empty() && !is_url && !values::is_secret(line, evidence))
    {
        return Vec::new();
    }
    // In a URL, a connection string or a template, most words are not the secret.
    let inner = find_in_text(line, Reading::File);
    let has_inner_secret = inner
        .iter()
        .any(|found| found.span.len() < line.len() && !found.kind.is_guess());
    let is_sentence = line.contains(' ') && evidence < Evidence::Strong;
    if holes.is_empty() && !is_url && !has_inner_secret && !is_sentence {
        return Vec::from_iter(Some(0..line.len()));
    }
    let limit = if evidence >= Evidence::Strong && !has_inner_secret && !is_url {
        Evidence::Weak
    } else {
        Evidence::Faint
    };
    let blanked = holes
        .into_iter()
        .map(|hole| (hole.clone(), " ".repeat(hole.len())))
        .collect();
    let blanked = crate::text::splice(line, blanked);
    let words = regex!(r#"[^\s/:;,=&?@"'\\<>()\[\]{}]{6,}"#).find_iter(&blanked);
    let mut parts: Vec<Range<usize>> = words
        .filter(|word| values::is_secret(word.as_str(), limit))
        .map(|word| word.range())
        .filter(|word| {
            !inner
                .iter()
                .take(64)
                .any(|found| found.span.start < word.end && word.start < found.span.end)
        })
        .collect();
    // A URL that is declared secret and has no token in it is secret for its host or its path.
    if is_url
        && evidence == Evidence::Declared
        && parts.is_empty()
        && inner.is_empty()
        && blanked == line
    {
        parts.push(0..line.len());
    }
    parts.extend(inner.into_iter().map(|found| found.span));
    parts
}
