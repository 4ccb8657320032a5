//! Replaces secrets in everything that is meant for sharing.
//!
//! There are two kinds of text. What a cell prints is only read, so the [`Redactor`] puts a label
//! where a secret was. A scenario still has to run, so the [`Scrubber`] puts a made-up value of the
//! same shape there. Both find secrets in the same three ways: by their own look (`shaped`), by the
//! name that they are given (`assigned`), and by what the configuration says of them (`declared`).

mod assigned;
mod declared;
mod forms;
mod known;
mod names;
mod places;
mod redact;
mod scrub;
mod shaped;
mod stand_in;
mod texts;

use std::ops::Range;

pub use names::{is_harmless_variable, is_secret_name};
pub use redact::Redactor;
pub use scrub::Scrubber;

/// What sort of secret something is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
    /// A token that its issuer's prefix gives away. The prefix has this many bytes.
    Token(&'static str, usize),
    WebToken,
    /// The body of a PEM block with this label.
    PrivateKey(String),
    /// The value of something with this name.
    Named(String),
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::Token(issuer, _) => issuer,
            Self::WebToken => "JSON web token",
            Self::PrivateKey(_) => "private key",
            Self::Named(name) => name,
        })
    }
}

/// A secret in a text.
#[derive(Debug, Clone)]
struct Found {
    span: Range<usize>,
    kind: Kind,
}

/// What a text is, which decides how little evidence is enough.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Reading {
    /// Mostly prose, in which `token: expired` is no secret.
    Output,
    File,
}

/// The secrets that `text` shows by itself. They may overlap.
fn find(text: &str, reading: Reading) -> Vec<Found> {
    let mut found = shaped::find(text);
    let own = found.len();
    found.sort_by_key(|found| found.span.start);
    for named in assigned::find(text, reading) {
        // A shape says more than a name, and leaves what is around it, such as a key's armour.
        let next = found[..own].partition_point(|shaped| shaped.span.start < named.span.start);
        if found[..own]
            .get(next)
            .is_none_or(|shaped| shaped.span.start >= named.span.end)
        {
            found.push(named);
        }
    }
    found
}

/// Calls `visit` with each string of `value`, and the key that it stands under.
pub(crate) fn each_string(
    value: &mut serde_json::Value,
    key: &str,
    visit: &mut impl FnMut(&str, &mut String),
) {
    match value {
        serde_json::Value::String(text) => visit(key, text),
        serde_json::Value::Array(items) => items
            .iter_mut()
            .for_each(|item| each_string(item, key, visit)),
        serde_json::Value::Object(map) => map
            .iter_mut()
            .for_each(|(key, item)| each_string(item, key, visit)),
        _ => {}
    }
}
