//! Finds secrets by their name, in any text that writes `name = value`, `name: value` or
//! `<name>value</name>`.

use std::ops::Range;

use super::names::{self, Evidence};
use super::{Found, Kind, Reading, values};
use crate::text::regex;

const LONGEST_NAME: usize = 80;

pub(super) fn find(text: &str, reading: Reading) -> Vec<Found> {
    let mut found = Vec::new();
    // Where the last value ended. Reading each byte as a value only once keeps this linear.
    let mut read = 0;
    let mut label: Option<(usize, &str)> = None;
    for (sign, _) in text.match_indices(['=', ':', '>']) {
        if sign < read {
            continue;
        }
        let Some(name) = name_before(text, sign) else {
            continue;
        };
        let mut word = &text[name.clone()];
        // In `name = "DB_PASSWORD", value = "..."`, the first value names the second.
        let is_closing_tag = text[..name.start].ends_with("</");
        if ["name", "key", "Name", "Key"].contains(&word) && !is_closing_tag {
            label = Some((sign, label_after(text, sign)));
        } else if let Some((place, labelled)) = label
            && sign - place < 3 * LONGEST_NAME
        {
            // In XML, the value may also be the content of the element: `<entry key="password">`.
            let is_content = text[..sign].ends_with('"') && text[sign..].starts_with('>');
            if word.eq_ignore_ascii_case("value") || is_content {
                (word, label) = (labelled, None);
            }
        }
        let Some(evidence) = names::evidence(word) else {
            continue;
        };
        if reading == Reading::Output && evidence == Evidence::Faint {
            continue;
        }
        let Some((span, limit)) = value_after(text, &name, sign, reading, &mut read) else {
            continue;
        };
        let value = &text[span.clone()];
        // The keys and brackets of a document are no secret. The names inside it are looked at next.
        let opens_document = value
            .strip_prefix(['{', '['])
            .is_some_and(|rest| rest.starts_with(['"', '\\', ' ', '{', '}', ']']));
        // `token = token` passes a variable on, and `"COOKIE=" + value` is the start of an expression.
        let is_code = value.trim_end_matches('}') == word
            || (value.ends_with('=') && values::is_wordy(value.trim_end_matches('=')));
        if opens_document || is_code || value.starts_with("-----BEGIN") || value.contains("://") {
            continue;
        }
        if values::is_secret(value, evidence.min(limit)) {
            read = span.end;
            found.push(Found {
                span,
                kind: Kind::Named(word.to_owned()),
            });
        }
    }
    found
}

fn is_part(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-".contains(byte)
}

/// The name that is the value of the assignment at `sign`.
fn label_after(text: &str, sign: usize) -> &str {
    let rest = text[value_start(text, sign)..].trim_start_matches(['"', '\'', '\\']);
    let bytes = rest.bytes().take(LONGEST_NAME);
    &rest[..bytes
        .take_while(|byte| is_part(byte) || *byte == b'.')
        .count()]
}

fn name_before(text: &str, sign: usize) -> Option<Range<usize>> {
    let before = text[..sign]
        .trim_end_matches([' ', '\t'])
        .trim_end_matches(['"', '\'', '\\']);
    let length = before
        .bytes()
        .rev()
        .take(LONGEST_NAME)
        .take_while(is_part)
        .count();
    let mut start = before.len() - length;
    // The `n` of an escaped line break is no part of the name.
    start += usize::from(length > 1 && before[..start].ends_with('\\'));
    (length > 0).then_some(start..before.len())
}

/// The inside of the string that starts at `start`, whose quotes may be escaped themselves.
fn quoted(text: &str, start: usize) -> Option<Range<usize>> {
    let rest = &text[start..];
    let depth = rest
        .bytes()
        .take(8)
        .take_while(|byte| *byte == b'\\')
        .count();
    let quote = *rest
        .as_bytes()
        .get(depth)
        .filter(|byte| b"\"'".contains(byte))?;
    let mut slashes = 0;
    for (at, byte) in rest.bytes().enumerate().skip(depth + 1) {
        match byte {
            b'\n' => break,
            _ if byte == quote && slashes % (2 * depth + 2) == depth => {
                return Some(start + depth + 1..start + at - depth);
            }
            _ if byte == quote && slashes < depth => break,
            b'\\' => slashes += 1,
            _ => slashes = 0,
        }
    }
    None
}

fn value_start(text: &str, sign: usize) -> usize {
    // `=>`, `:=`, the `::` of LDIF and the `:-` of a shell default assign too.
    let is_long = ["=> ", ":= ", ":: ", ":-"]
        .iter()
        .any(|long| text[sign..].starts_with(long));
    text.len()
        - text[sign + 1 + usize::from(is_long)..]
            .trim_start_matches([' ', '\t'])
            .len()
}

/// The value that follows `sign`, and the most evidence that a name can give in that position.
fn value_after(
    text: &str,
    name: &Range<usize>,
    sign: usize,
    reading: Reading,
    read: &mut usize,
) -> Option<(Range<usize>, Evidence)> {
    if text[sign..].starts_with('>') {
        return Some((element_content(text, name, sign)?, Evidence::Strong));
    }
    let start = value_start(text, sign);
    let (equals, tight) = (
        text[sign..].starts_with('='),
        name.end == sign && start == sign + 1,
    );
    let margin = text[..name.start].trim_end_matches([' ', '\t', '-', '#']);
    let starts_line =
        margin.is_empty() || margin.ends_with(['\n', '\u{feff}']) || margin.ends_with("\\n");
    let is_file = reading != Reading::Output;
    if let Some(inside) = quoted(text, start) {
        if equals || starts_line || name.end < sign {
            return Some((inside, Evidence::Strong));
        }
        // `reading secret: "name"` is a sentence.
        return is_file.then_some((inside, Evidence::Weak));
    }
    let is_assignment = equals && tight;
    if !(is_file || starts_line || is_assignment) {
        return None;
    }
    let in_list = !starts_line || margin.ends_with(';');
    let in_braces = text[..name.start].ends_with('{');
    let ends = |letter: char| {
        letter.is_whitespace()
            || "\"'\\`".contains(letter)
            || (in_list && "&;,)<".contains(letter))
            || (in_braces && letter == '}')
    };
    let value = text[start..].split(ends).next()?;
    if value.len() > 2 * LONGEST_NAME {
        *read = start + value.len();
    }
    let span = start..start + value.len();
    let after = text[span.end..].trim_start_matches([' ', '\t']);
    let ends_line =
        after.is_empty() || after.starts_with(['\r', '\n', '#']) || after.starts_with("\\n");
    let is_code = value.starts_with(['=', '>', '<', '|', '[', '{', '(', ':'])
        || value.ends_with(['(', '[', '{'])
        || (value.contains('.') && value.contains('_') && !value.contains(char::is_uppercase))
        || is_call(value);
    let is_whole_line = starts_line && ends_line && (equals || start > sign + 1);
    let in_connection_string = equals && margin.ends_with(';');
    if is_code {
        None
    } else if is_assignment || in_connection_string {
        Some((span, Evidence::Strong))
    } else if is_whole_line {
        (is_file || !values::is_wordy(value)).then_some((span, Evidence::Strong))
    } else if is_file {
        // With no space after a colon, it is more likely a part of an ARN or of an IAM action.
        Some((
            span,
            if tight {
                Evidence::Faint
            } else {
                Evidence::Weak
            },
        ))
    } else {
        None
    }
}

/// Whether `value` starts as a function call or an index does.
fn is_call(value: &str) -> bool {
    value
        .split_once(['(', '['])
        .is_some_and(|(name, _)| name.len() > 2 && values::is_readable(name))
}

/// The text of the XML element whose opening tag ends at `sign`.
fn element_content(text: &str, name: &Range<usize>, sign: usize) -> Option<Range<usize>> {
    let is_opening_tag = text[..name.start].ends_with(['<', ':', '"', '.']);
    if !is_opening_tag {
        return None;
    }
    let content = regex!(
        r"^>\s*(?:<[Vv]alue>)?(?:<!\[CDATA\[([^\n<]+?)\]\]>|([^<>\s](?:[^<>\n]*[^<>\s])?))\s*</"
    );
    let inside = content
        .captures(&text[sign..])?
        .iter()
        .skip(1)
        .flatten()
        .next()?;
    Some(sign + inside.start()..sign + inside.end())
}
