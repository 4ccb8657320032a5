//! Small text helpers that several stages share.

use std::borrow::Cow;
use std::ops::Range;

use itertools::Itertools;

/// Compiles a literal pattern once.
macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid pattern"));
        &*REGEX
    }};
}
pub(crate) use regex;

/// Like [`regex!`], for short text that every run reads, such as names and versions. It compiles
/// in microseconds and not in a millisecond, searches slowly, and its classes are ASCII.
macro_rules! short_regex {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| regex_lite::Regex::new($pattern).expect("a valid pattern"));
        &*REGEX
    }};
}
pub(crate) use short_regex;

/// `text` on one line. Terraform wraps where it likes, so text is compared in this form.
pub fn collapse(text: &str) -> String {
    text.split_whitespace().join(" ")
}

/// At most `limit` characters of `text`, the last of them an ellipsis if any were cut.
pub fn shorten(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        None => text.to_owned(),
        Some(_) => text
            .chars()
            .take(limit.saturating_sub(1))
            .chain(['…'])
            .collect(),
    }
}

/// `text` with control and direction characters spelled out, so that it cannot drive a terminal.
pub fn escape_control(text: &str) -> String {
    let is_active = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `text` with each span replaced. Overlapping spans are merged, and get the replacement of the
/// one that starts first, or of the longest if several do.
pub fn splice(text: &str, mut edits: Vec<(Range<usize>, String)>) -> Cow<'_, str> {
    if edits.is_empty() {
        return text.into();
    }
    edits.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
    let (mut result, mut copied) = (String::with_capacity(text.len()), 0);
    for (span, replacement) in edits {
        if span.start >= copied {
            result.extend([&text[copied..span.start], &replacement]);
        }
        copied = copied.max(span.end);
    }
    (result + &text[copied..]).into()
}

/// "1 cell", "2 cells".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a", "a or b", "a, b or c", with `word` before the last.
pub fn list(items: impl IntoIterator<Item = impl ToString>, word: &str) -> String {
    let mut items = items.into_iter().map(|item| item.to_string()).collect_vec();
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} {word} {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// The first `limit` of `items` with semicolons between, then "and 3 more" if there are others.
pub fn list_first(items: &[impl std::fmt::Display], limit: usize) -> String {
    let first = items.iter().take(limit).join("; ");
    match items.len().saturating_sub(limit) {
        0 => first,
        more => format!("{first}; and {more} more"),
    }
}
