//! A scenario's regular expressions.
//!
//! A short pattern can compile to megabytes, so the patterns of one file share a memory budget.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use regex_automata::meta::Regex;

use crate::yaml::as_text;

const BUDGET: usize = 64 << 20;
/// The least that one pattern is charged, which covers the caches of its searches.
const MIN_CHARGE: usize = 64 << 10;
const SEARCH_CACHE: usize = 256 << 10;

thread_local! {
    /// What is left of the budget while a file is parsed. Serde has no other way to pass it down.
    static REMAINING_BYTES: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Ends the current thread's budget when dropped, even by a panic.
struct BudgetGuard;

impl Drop for BudgetGuard {
    fn drop(&mut self) {
        REMAINING_BYTES.set(None);
    }
}

/// A regular expression.
#[derive(Clone)]
pub struct Pattern {
    text: String,
    regex: Regex,
}

impl Pattern {
    /// Runs `parse`, and charges every pattern that it compiles to one budget.
    pub(super) fn of_one_file<T>(parse: impl FnOnce() -> T) -> T {
        REMAINING_BYTES.set(Some(BUDGET));
        let _guard = BudgetGuard;
        parse()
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
        // Capture groups multiply a search's memory, and nothing reads them.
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
        if let Some(remaining) = REMAINING_BYTES.get() {
            let charge = regex.memory_usage().max(MIN_CHARGE);
            if charge > remaining {
                let limit = BUDGET >> 20;
                return Err(format!(
                    "the regexes so far take more than the limit of {limit} MiB"
                ));
            }
            REMAINING_BYTES.set(Some(remaining - charge));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_while_parsing_ends_the_budget() {
        let parse = || Pattern::of_one_file(|| panic!("the parser failed"));
        assert!(std::panic::catch_unwind(parse).is_err());
        assert_eq!(REMAINING_BYTES.get(), None);
    }
}
