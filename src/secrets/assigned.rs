//! Secrets that are told by their name, in any syntax that writes `name = value`, `name: value`
//! or `<name>value</name>`.

use std::ops::Range;

use super::{Found, Kind, Reading, names};

const LONGEST_NAME: usize = 80;

pub(super) fn find(text: &str, reading: Reading) -> Vec<Found> {
    let mut found: Vec<Found> = Vec::new();
    // Where the last value ended. Reading each byte as a value only once keeps this linear.
    let mut read = 0;
    let mut label = None;
    for (at, _) in text.match_indices(['=', ':', '>']) {
        let Some(name) = name_before(text, at).filter(|_| at >= read) else {
            continue;
        };
        let mut word = &text[name.clone()];
        // `{ name = "DB_PASSWORD", value = "..." }`
        if ["name", "key", "Name", "Key"].contains(&word) {
            let rest = text[value_start(text, at)..].trim_start_matches(['"', '\'', '\\']);
            label = Some((
                at,
                &rest[..rest.bytes().take(LONGEST_NAME).take_while(is_part).count()],
            ));
        } else if word.eq_ignore_ascii_case("value") {
            word = label
                .take()
                .filter(|(place, _)| at - place < 3 * LONGEST_NAME)
                .map_or(word, |(_, own)| own);
        }
        let named = might_be_secret(word) && names::is_secret_name(word);
        let span = if named {
            value_after(text, &name, at, reading, &mut read)
        } else {
            random_after(text, word, at, reading)
        };
        let Some(span) = span else { continue };
        let value = &text[span.clone()];
        // The keys and brackets of a document are no secret. Its own names are looked at next.
        let opens = value
            .strip_prefix(['{', '['])
            .is_some_and(|rest| rest.starts_with(['"', '\\', ' ', '{', '}', ']']));
        if opens || value.starts_with("-----BEGIN") {
            continue;
        }
        read = span.end;
        if !named || names::is_secret(word, value) {
            found.push(Found {
                span,
                kind: Kind::Named(word.to_owned()),
            });
        }
    }
    found
}

/// Spares nearly every name from being split into words.
fn might_be_secret(name: &str) -> bool {
    let clue = |three: &[u8]| {
        let three = [three[0] | 32, three[1] | 32, three[2] | 32];
        matches!(
            &three,
            b"pas"
                | b"pwd"
                | b"sec"
                | b"tok"
                | b"key"
                | b"aut"
                | b"coo"
                | b"cre"
                | b"sig"
                | b"psk"
                | b"pat"
        )
    };
    name.as_bytes().windows(3).any(clue) || name.ends_with("pw") || name.ends_with("PW")
}

fn is_part(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-".contains(byte)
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
    // The `n` of an escaped line break.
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
    text.len() - text[sign + 1..].trim_start_matches([' ', '\t']).len()
}

fn value_after(
    text: &str,
    name: &Range<usize>,
    sign: usize,
    reading: Reading,
    read: &mut usize,
) -> Option<Range<usize>> {
    let start = value_start(text, sign);
    if text[sign..].starts_with('>') {
        let end = start
            + text[..name.start]
                .ends_with('<')
                .then(|| text[start..].find('<'))??;
        return text[end..]
            .strip_prefix("</")?
            .starts_with(&text[name.clone()])
            .then_some(start..end);
    }
    let (equals, tight) = (
        text[sign..].starts_with('='),
        name.end == sign && start == sign + 1,
    );
    let margin = text[..name.start].trim_end_matches([' ', '\t', '-', '#']);
    let starts_line =
        margin.is_empty() || margin.ends_with(['\n', '\u{feff}']) || margin.ends_with("\\n");
    if let Some(inside) = quoted(text, start) {
        // `reading secret: "name"` is a sentence.
        return (equals || starts_line || name.end < sign).then_some(inside);
    }
    let rest = Some(&text[start..]).filter(|_| starts_line || (equals && tight))?;
    let in_list = equals && tight && !starts_line;
    let ends = |letter: char| {
        letter.is_whitespace() || "\"'\\".contains(letter) || (in_list && "&;,)".contains(letter))
    };
    let value = rest.split(ends).next()?;
    *read = start + value.len();
    let after = rest[value.len()..].trim_start_matches([' ', '\t']);
    let ends_line =
        after.is_empty() || after.starts_with(['\r', '\n', '#']) || after.starts_with("\\n");
    let is_code = value.starts_with(['=', '>', '<', '|', '[', '{', '('])
        || value.ends_with(['(', '[', '{'])
        || ["var.", "local.", "data.", "module.", "each.", "self."]
            .iter()
            .any(|root| value.starts_with(root))
        || (value.contains('.') && value.contains('_') && !value.contains(char::is_uppercase));
    let whole_line = starts_line && ends_line && (equals || start > sign + 1);
    let is_prose = reading == Reading::Output && !(equals && tight) && names::is_wordy(value);
    (((equals && tight) || whole_line) && !is_code && !is_prose)
        .then_some(start..start + value.len())
}

/// A string under any name that looks like nothing but a generated key.
fn random_after(text: &str, name: &str, sign: usize, reading: Reading) -> Option<Range<usize>> {
    let start = value_start(text, sign);
    let rest = text[start..]
        .strip_prefix('"')
        .filter(|_| reading == Reading::File)?;
    let length = rest
        .bytes()
        .take(100)
        .take_while(|byte| byte.is_ascii_alphanumeric() || b"+/_-".contains(byte))
        .count();
    if !(32..100).contains(&length) || !rest[length..].starts_with('"') {
        return None;
    }
    let value = &rest.as_bytes()[..length];
    let class = |byte: &u8| (byte.is_ascii_lowercase(), byte.is_ascii_uppercase());
    let turns = value
        .windows(2)
        .filter(|pair| class(&pair[0]) != class(&pair[1]))
        .count();
    let mixed = [
        u8::is_ascii_digit,
        u8::is_ascii_lowercase,
        u8::is_ascii_uppercase,
    ]
    .iter()
    .all(|test| value.iter().any(test));
    let public = [
        "id",
        "ids",
        "name",
        "arn",
        "hash",
        "sha",
        "digest",
        "checksum",
        "etag",
        "fingerprint",
        "private",
        "token",
        "marker",
        "version",
    ];
    let is_public = names::words(name)
        .last()
        .is_some_and(|last| public.contains(&last.as_str()));
    (mixed && turns * 2 >= length && !is_public).then_some(start + 1..start + 1 + length)
}
