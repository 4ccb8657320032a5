//! Recovers what a core printed from a log that a CI system or a wrapper has passed on.

use crate::text::regex;

/// The box characters of a diagnostic, and how they look when UTF-8 is read as code page 437 or 1252.
const MISREAD: [(&str, [&str; 2]); 5] = [
    ("│", ["Γöé", "â”‚"]),
    ("╷", ["Γò╖", "â•·"]),
    ("╵", ["Γò╡", "â•µ"]),
    ("├", ["Γö£", "â”œ"]),
    ("─", ["ΓöÇ", "â”€"]),
];

/// `lines` without colour codes, misread box characters, or a prefix that neighbouring lines share.
pub(super) fn restore<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut lines: Vec<String> = lines.map(without_damage).collect();
    let mut prefix = String::new();
    for at in 0..lines.len() {
        if prefix.is_empty() || strip_like(&lines[at], &prefix).is_none() {
            prefix = shared_prefix(&lines[at], lines.get(at + 1)).to_owned();
        }
        if let Some(rest) = strip_like(&lines[at], &prefix) {
            lines[at] = rest.to_owned();
        }
    }
    lines
}

fn without_damage(line: &str) -> String {
    let colour =
        regex!(r"(?:[␛←\u{fffd}]|\^\[|\\(?:e|x1[bB]|033|u001[bB]))?\[[0-9;]{1,12}m|##\[error\]");
    let mut line = colour.replace_all(line, "").into_owned();
    if !line.is_ascii() {
        for (character, spellings) in MISREAD {
            for spelling in spellings {
                line = line.replace(spelling, character);
            }
        }
    }
    line
}

/// What stands before the start of a core's message in `line`, if it is a log's prefix: the next
/// line has it too, or it holds a time.
fn shared_prefix<'a>(line: &'a str, next: Option<&String>) -> &'a str {
    let start = regex!(
        r"[│╷]|(?-u:\b)(?:Error|Warning|panic): |Plan: [0-9]|  # \S+ (?:will|must) be |Changes to Outputs:|!{10}"
    );
    let prefix = start.find(line).map_or("", |found| &line[..found.start()]);
    let is_shared = next.is_some_and(|next| strip_like(next, prefix).is_some());
    let has_time = regex!(r"[0-9]:[0-9]{2}:[0-9]{2}").is_match(prefix) && !prefix.contains('{');
    if prefix.contains(char::is_alphanumeric) && (is_shared || has_time) {
        prefix
    } else {
        ""
    }
}

/// `line` without a start that is like `prefix`: the same but for its numbers.
fn strip_like<'a>(line: &'a str, prefix: &str) -> Option<&'a str> {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let (mut rest, mut wanted) = (line, prefix.trim_end());
    let padding = &prefix[wanted.len()..];
    while let Some(letter) = wanted.chars().next() {
        if is_digit(letter) && rest.starts_with(is_digit) {
            (rest, wanted) = (
                rest.trim_start_matches(is_digit),
                wanted.trim_start_matches(is_digit),
            );
        } else {
            (rest, wanted) = (rest.strip_prefix(letter)?, &wanted[letter.len_utf8()..]);
        }
    }
    Some(rest.strip_prefix(padding).unwrap_or(rest))
}
