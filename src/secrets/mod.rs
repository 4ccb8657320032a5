//! Replaces secrets in everything that is meant for sharing.
//!
//! There are two kinds of text. What a cell prints is only read, so the [`Redactor`] puts a label
//! where a secret was. A scenario still has to run, so the [`Scrubber`] puts a made-up value of the
//! same shape there.
//!
//! | Modules | Job |
//! |---|---|
//! | `names`, `values` | Say what a name and a value look like. Every finder asks them. |
//! | `by_pattern`, `by_name`, `by_command`, `by_column`, `by_randomness`, `by_shape` | Find secrets in any text |
//! | `by_structure`, `by_declaration` | Find the values that a document or a configuration marks |
//! | `modules`, `flow`, `parts` | Follow a marked value to its literals, and split those |
//! | `survey`, `scan` | Run the finders over all files together, and over one text |
//! | `constraints`, `fake_value` | Make up a value that the configuration accepts |
//! | `encodings`, `packed`, `known` | Recognise a secret that is escaped, encoded or repeated |

mod by_column;
mod by_command;
mod by_declaration;
mod by_name;
mod by_pattern;
mod by_randomness;
mod by_shape;
mod by_structure;
mod constraints;
mod encodings;
mod fake_value;
mod flow;
mod known;
mod modules;
mod names;
mod packed;
mod parts;
mod redact;
mod scan;
mod scrub;
mod survey;
mod texts;
mod values;

use std::ops::Range;

pub use by_declaration::SensitiveAttributes;
pub use names::{is_harmless_variable, is_secret_name};
pub(crate) use packed::edit_text_runs;
pub use redact::Redactor;
pub use scrub::Scrubber;

/// What sort of secret something is. Those that say more about its form come first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
    /// A token that its issuer's prefix gives away. The prefix has this many bytes.
    Token(&'static str, usize),
    WebToken,
    /// The body of a PEM block with this label.
    PrivateKey(String),
    /// The value of something with this name.
    Named(String),
    /// Nothing marks it, but it looks generated.
    Random,
    /// Nothing marks it, but it is written as people write passwords.
    Chosen,
    /// It could be a password, and its file does not parse.
    Unparsed,
}

impl Kind {
    /// Whether only the look of the value speaks for it.
    fn is_guess(&self) -> bool {
        matches!(self, Self::Random | Self::Chosen)
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::Token(issuer, _) => issuer,
            Self::WebToken => "JSON web token",
            Self::PrivateKey(_) => "private key",
            Self::Named(name) => name,
            Self::Unparsed => "a value in a file that does not parse",
            Self::Chosen => "a word that looks like a password",
            Self::Random => "a random-looking token",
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
    /// A template whose interpolations were filled with words, none of which is random.
    Template,
}

/// The secrets that `text` shows by itself. They may overlap.
fn find_in_text(text: &str, reading: Reading) -> Vec<Found> {
    let mut found = by_pattern::find(text);
    let mut others = by_name::find(text, reading);
    if reading != Reading::Output {
        others.extend(by_command::find(text));
    }
    if reading == Reading::File {
        others.extend(by_column::find(text));
        others.extend(by_randomness::find(text));
        others.extend(by_shape::find(text));
    }
    if !others.is_empty() {
        // A pattern says more than a name, and leaves what is around the secret, such as `Bearer`.
        let matched = scan::Spans::new(found.iter().map(|found| found.span.clone()).collect());
        found.extend(
            others
                .into_iter()
                .filter(|other| !matched.overlaps(&other.span)),
        );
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
        serde_json::Value::Array(items) => {
            for item in items {
                each_string(item, key, visit);
            }
        }
        serde_json::Value::Object(map) => {
            for (key, item) in map {
                each_string(item, key, visit);
            }
        }
        _ => {}
    }
}
