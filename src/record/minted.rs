//! Pairs the ids that a host mints in two runs, whatever their shape.
//!
//! Where two replies to the same request differ in a word, that word may be an id, a time or a
//! status. It is taken for an id once the client sends it back.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use itertools::Itertools;
use similar::{Algorithm, DiffTag};

use super::ids::words;

/// A shorter word is too likely to mean something else elsewhere.
const SHORTEST_ID: usize = 4;
/// After this, two very different replies are compared only roughly.
const COMPARISON_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct MintedIds {
    /// The word of the earlier recording that stands where this run has another.
    candidates: HashMap<String, String>,
    /// Words that the host did not mint, since they were there before it said them.
    known: HashSet<String>,
}

impl MintedIds {
    /// `scenario` is the text of the scenario with its earlier recording.
    pub fn new(scenario: &str) -> Self {
        Self {
            candidates: HashMap::new(),
            known: words(scenario).map(str::to_owned).collect(),
        }
    }

    /// Notes the new words in which `reply` differs from the `earlier` reply to the same request.
    pub fn compare(&mut self, reply: &str, earlier: &str) {
        let (new, old) = (words(reply).collect_vec(), words(earlier).collect_vec());
        let deadline = Some(Instant::now() + COMPARISON_TIME);
        for change in similar::capture_diff_slices_deadline(Algorithm::Myers, &new, &old, deadline)
        {
            let (tag, in_new, in_old) = change.as_tag_tuple();
            if tag != DiffTag::Replace || in_new.len() != in_old.len() {
                continue;
            }
            for (word, counterpart) in new[in_new].iter().zip(&old[in_old]) {
                if word.len() >= SHORTEST_ID && !self.known.contains(*word) {
                    let candidate = self.candidates.entry((*word).to_owned());
                    candidate.or_insert_with(|| (*counterpart).to_owned());
                }
            }
        }
    }

    /// The minted ids that `request` is the first to send back, each with its earlier counterpart.
    pub fn sent_in(&mut self, request: &str) -> Vec<(String, String)> {
        let mut pairs = Vec::new();
        for word in words(request) {
            pairs.extend(self.candidates.remove_entry(word));
            self.known.insert(word.to_owned());
        }
        pairs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_differing_word_is_an_id_once_it_is_sent_back() {
        let mut minted = MintedIds::new("name orders active pending");
        minted.compare(
            r#"{"id": "k3x9qa01zz", "at": 1700000009, "state": "active"}"#,
            r#"{"id": "p0m2hh77ab", "at": 1700000001, "state": "pending"}"#,
        );
        let pair = ("k3x9qa01zz".to_owned(), "p0m2hh77ab".to_owned());
        assert_eq!(minted.sent_in("/apis/k3x9qa01zz?state=active"), [pair]);
        assert_eq!(minted.sent_in("/apis/k3x9qa01zz"), []);
    }
}
