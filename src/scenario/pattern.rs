//! A scenario's regular expressions. Ten letters can compile to megabytes, so a file has a budget.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use regex_automata::meta::Regex;

use crate::yaml::as_text;

const BUDGET: usize = 64 << 20;
/// Each takes at least this much of it, for what its searches keep.
const LEAST: usize = 64 << 10;
const SEARCH_CACHE: usize = 256 << 10;

thread_local! {
    /// What is left while a file is parsed. Serde has no other way to pass it.
    static ROOM: Cell<Option<usize>> = const { Cell::new(None) };
}

/// A regular expression.
#[derive(Clone)]
pub struct Pattern {
    text: String,
    regex: Regex,
}

impl Pattern {
    /// Has the patterns that `parse` makes share one budget.
    pub(super) fn of_one_file<T>(parse: impl FnOnce() -> T) -> T {
        ROOM.set(Some(BUDGET));
        let parsed = parse();
        ROOM.set(None);
        parsed
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }

    /// Its matches that are not empty, in order.
    pub fn spans(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        self.regex
            .find_iter(text)
            .map(|found| found.range())
            .filter(|span| !span.is_empty())
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A search's memory is its states times its groups, and nothing reads the groups.
        let config = Regex::config()
            .which_captures(regex_automata::nfa::thompson::WhichCaptures::Implicit)
            .hybrid_cache_capacity(SEARCH_CACHE);
        let regex = Regex::builder()
            .configure(config)
            .build(text)
            .map_err(|error| {
                let reason = error
                    .syntax_error()
                    .map_or("it is too large".to_owned(), ToString::to_string);
                let reason = reason
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .trim_start_matches("error: ");
                format!("`{text}` is not a regex: {reason}")
            })?;
        if let Some(room) = ROOM.get() {
            let over = || {
                format!(
                    "the regexes so far take more than the limit of {} MiB",
                    BUDGET >> 20
                )
            };
            ROOM.set(Some(
                room.checked_sub(regex.memory_usage().max(LEAST))
                    .ok_or_else(over)?,
            ));
        }
        Ok(Self {
            text: text.to_owned(),
            regex,
        })
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(&self.text, f)
    }
}

as_text!(Pattern);
