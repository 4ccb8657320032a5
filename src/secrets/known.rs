//! Finds values that are known to be secret, wherever they turn up.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use indexmap::IndexMap;

/// A shorter value could be part of an innocent word, so it counts only where it stands alone.
const DISTINCT: usize = 10;

/// Texts to look for, each with a `T` that says what to do about it.
#[derive(Debug)]
pub(super) struct Known<T> {
    needles: Vec<(String, T)>,
    automaton: Option<AhoCorasick>,
}

/// Whether `letter` may have been inserted when a line was wrapped.
fn is_gap(letter: char) -> bool {
    letter.is_whitespace() || letter == '│'
}

impl<T> Known<T> {
    /// If two texts differ only in white space, the first is used.
    pub fn new(needles: impl IntoIterator<Item = (String, T)>) -> Self {
        let mut by_letters = IndexMap::new();
        for (needle, tag) in needles
            .into_iter()
            .filter(|(needle, _)| !needle.chars().all(is_gap))
        {
            by_letters
                .entry(needle.replace(is_gap, ""))
                .or_insert((needle.trim().to_owned(), tag));
        }
        let automaton = (!by_letters.is_empty()).then(|| {
            // Left to choose, it takes 500 bytes for each byte of a few long needles.
            let built = AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .match_kind(MatchKind::LeftmostLongest)
                .build(by_letters.keys());
            built.expect("inputs are far smaller than the automaton's limit")
        });
        Self {
            needles: by_letters.into_values().collect(),
            automaton,
        }
    }

    /// Each occurrence in `text`, even if line breaks were put into it.
    pub fn find(&self, text: &str) -> Vec<(Range<usize>, &T)> {
        let Some(automaton) = &self.automaton else {
            return Vec::new();
        };
        let letters = text.replace(is_gap, "");
        let mut places = text.char_indices().filter(|(_, letter)| !is_gap(*letter));
        let mut passed = 0;
        // The bytes in `text` of the letter that holds byte `wanted` of `letters`.
        let mut place = |wanted: usize| {
            places.by_ref().find_map(|(at, letter)| {
                passed += letter.len_utf8();
                (passed > wanted).then(|| at..at + letter.len_utf8())
            })
        };
        let found = automaton.find_iter(&letters).filter_map(|found| {
            let first = place(found.start())?;
            let end = if first.len() == found.len() {
                first.end
            } else {
                place(found.end() - 1)?.end
            };
            let (needle, tag) = &self.needles[found.pattern().as_usize()];
            let span = first.start..end;
            let distinct = needle.len() >= DISTINCT && !super::values::is_wordy(needle);
            let unbroken = text[span.clone()] == **needle || needle.contains(is_gap);
            (distinct || (unbroken && stands_alone(text, &span))).then_some((span, tag))
        });
        found.collect()
    }
}

fn stands_alone(text: &str, span: &Range<usize>) -> bool {
    let joins = |letter: char| letter.is_alphanumeric() || letter == '_';
    let before = &text[..span.start];
    let after_escape = ["\\n", "\\t", "%20", "%3D", "%3A", " -p"]
        .iter()
        .any(|escape| before.ends_with(escape));
    (after_escape || !before.ends_with(joins)) && !text[span.end..].starts_with(joins)
}
