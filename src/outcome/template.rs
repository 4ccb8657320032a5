//! Templates: a fact's text with markers where two runs differed.

use itertools::Itertools;
use serde_json::Value;
use similar::{Algorithm, DiffTag};

use super::Kind;
use crate::terraform::{SENSITIVE, UNKNOWN};
use crate::text::regex;

/// Stands for a value, or for a word that looks like one.
const WORD: &str = "<varies>";
/// Stands for any word of a message, also a plain one.
pub const ANY_WORD: &str = "<any-word>";
const LINE: &str = "<line varies>";
/// Stands for any number of lines.
const LINES: &str = "<lines vary>";
/// Stands for anything, also for an empty value or a whole collection.
pub const TEXT: &str = "<text varies>";
pub const MARKERS: [&str; 5] = [WORD, ANY_WORD, LINE, LINES, TEXT];
/// Comparing more lines than this would take too long, so such a text is left out whole.
const MAX_COMPARED_LINES: usize = 2000;

/// Which words of a message may be noise.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Words {
    /// Only those that look like values. A plain word that differs makes it another message.
    LikeValues,
    /// Also a few plain ones, such as a random name. Two runs cannot show that it is random.
    AlsoPlain,
}

/// The narrowest template that both texts fit, if they differ by no more than noise.
pub fn generalise(kind: Kind, one: &str, other: &str, words: Words) -> Option<String> {
    if one == other {
        return Some(one.to_owned());
    }
    match kind {
        Kind::Output | Kind::Value => Some(value(one, other)),
        Kind::Stdout => Some(stdout(one, other)),
        _ if kind.is_open_ended() => aligned(
            one.lines(),
            other.lines(),
            |one, other| message_line(kind, one, other, words),
            "\n",
        ),
        _ => None,
    }
}

/// Both texts are JSON. That an id is now empty, or a password no longer hidden, is not covered by
/// [`WORD`], so it is not taken for noise unless it varies too.
fn value(one: &str, other: &str) -> String {
    let is_blank = |text: &str| {
        ["", "null", "[]", "{}", SENSITIVE, UNKNOWN, TEXT].contains(&text.trim_matches('"'))
    };
    if is_blank(one) || is_blank(other) {
        return TEXT.to_owned();
    }
    let document = |text: &str| {
        serde_json::from_str::<Value>(&serde_json::from_str::<String>(text).ok()?).ok()
    };
    if let (Some(one), Some(other)) = (document(one), document(other))
        && let merged @ (Value::Object(_) | Value::Array(_)) = json(&one, &other)
    {
        return Value::from(merged.to_string()).to_string();
    }
    WORD.to_owned()
}

/// The document that is both `one` and `other`, with a marker for each part in which they differ.
fn json(one: &Value, other: &Value) -> Value {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) if one.keys().eq(other.keys()) => one
            .iter()
            .zip(other.values())
            .map(|((key, one), other)| (key.clone(), json(one, other)))
            .collect(),
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => one
            .iter()
            .zip(other)
            .map(|(one, other)| json(one, other))
            .collect(),
        _ if one == other => one.clone(),
        _ => WORD.into(),
    }
}

fn stdout(one: &str, other: &str) -> String {
    if one == TEXT || other == TEXT {
        return TEXT.to_owned();
    }
    let [ones, others] = [one, other].map(|text| text.lines().collect_vec());
    if ones.len() == others.len() && !ones.contains(&LINES) && !others.contains(&LINES) {
        let line = |(one, other): (&&str, &&str)| {
            stdout_line(one, other).unwrap_or_else(|| LINE.to_owned())
        };
        return ones.iter().zip(&others).map(line).join("\n");
    }
    if ones.len().max(others.len()) > MAX_COMPARED_LINES {
        return TEXT.to_owned();
    }
    // A line that is like one that varies, as progress messages are, is in both only by chance.
    let shape = |line: &str| regex!("[0-9]+").replace_all(line, "0").into_owned();
    let operations = similar::capture_diff_slices(Algorithm::Myers, &ones, &others);
    let mut varying = std::collections::HashSet::new();
    for operation in operations
        .iter()
        .filter(|operation| operation.tag() != DiffTag::Equal)
    {
        varying.extend(
            ones[operation.old_range()]
                .iter()
                .chain(&others[operation.new_range()])
                .map(|line| shape(line)),
        );
    }
    let mut lines = Vec::new();
    for operation in &operations {
        if operation.tag() == DiffTag::Equal {
            let kept = ones[operation.old_range()].iter();
            lines.extend(kept.map(|line| {
                if varying.contains(&shape(line)) {
                    LINES
                } else {
                    *line
                }
            }));
        } else {
            lines.push(LINES);
        }
    }
    lines.dedup_by(|next, line| *next == LINES && *line == LINES);
    if lines == [LINES] {
        TEXT.to_owned()
    } else {
        lines.join("\n")
    }
}

/// Only spaces divide a script's words, since a random password may hold anything else. JSON is
/// divided at its quotes too.
fn stdout_line(one: &str, other: &str) -> Option<String> {
    if one == LINE || other == LINE {
        return None;
    }
    let piece = |one: &str, other: &str| Some(if one == other { one } else { WORD }.to_owned());
    let word = |one: &str, other: &str| {
        if one != other && one.trim().is_empty() {
            return None;
        }
        if one.contains("\":") && other.contains("\":") {
            return aligned(one.split('"'), other.split('"'), piece, "\"")
                .or_else(|| piece(one, other));
        }
        piece(one, other)
    };
    let [ones, others] = [one, other].map(|text| {
        regex!(r"^\w+=|\s+|\S+")
            .find_iter(text)
            .map(|found| found.as_str())
    });
    aligned(ones, others, word, "")
}

fn message_token() -> &'static regex::Regex {
    regex!(r#""[^\s"/]*"|"|[\s/?&=,()]+|[^\s"/?&=,()]+"#)
}

fn is_value(word: &str) -> bool {
    word == WORD || regex!(r#"[0-9_-]|[A-Za-z][A-Z]|^[a-f]{4,}$|^".+"$"#).is_match(word)
}

/// The plain words of a message. Two messages that differ by no more than values have the same
/// ones. It is empty for a text that any other could be like.
pub fn plain_words(kind: Kind, text: &str) -> String {
    if kind.is_value() || text.contains(ANY_WORD) {
        return String::new();
    }
    let tokens = text
        .lines()
        .flat_map(|line| message_token().find_iter(line));
    tokens
        .map(|token| token.as_str())
        .filter(|word| !is_value(word))
        .collect()
}

fn message_line(kind: Kind, one: &str, other: &str, words: Words) -> Option<String> {
    // The last word of a request is the status of its reply.
    let status = |text: &str| {
        text.rsplit_once(" -> ")
            .map(|(_, status)| status.to_owned())
    };
    if kind == Kind::Request && status(one) != status(other) {
        return None;
    }
    let is_word = |word: &str| word.contains(char::is_alphanumeric);
    let word = |one: &str, other: &str| {
        let marker = if one == other {
            one
        } else if one == ANY_WORD || other == ANY_WORD {
            ANY_WORD
        } else if is_value(one) && is_value(other) {
            WORD
        } else if words == Words::AlsoPlain && is_word(one) && is_word(other) {
            ANY_WORD
        } else {
            return None;
        };
        Some(marker.to_owned())
    };
    let token = message_token();
    let [ones, others] = [one, other].map(|text| token.find_iter(text).map(|found| found.as_str()));
    let line = aligned(ones, others, word, "")?;
    // At most a third of the words may be plain ones that vary, or little of the message is left.
    let all_words = token
        .find_iter(&line)
        .filter(|found| is_word(found.as_str()))
        .count();
    (line.matches(ANY_WORD).count() * 3 <= all_words).then_some(line)
}

/// Joins `merge` of each pair. It is `None` unless the two have the same length and every pair merges.
fn aligned<'a>(
    one: impl Iterator<Item = &'a str>,
    other: impl Iterator<Item = &'a str>,
    merge: impl Fn(&'a str, &'a str) -> Option<String>,
    separator: &str,
) -> Option<String> {
    let mut merged = Vec::new();
    for pair in one.zip_longest(other) {
        let (one, other) = pair.both()?;
        merged.push(merge(one, other)?);
    }
    Some(merged.join(separator))
}
