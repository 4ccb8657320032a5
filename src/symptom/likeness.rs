//! Whether two messages are the same one in other words.

use std::collections::BTreeSet;

use crate::text::regex;

/// Words that two unrelated messages often share.
const COMMON_WORDS: [&str; 24] = [
    "the",
    "and",
    "for",
    "not",
    "this",
    "that",
    "with",
    "has",
    "was",
    "are",
    "can",
    "cannot",
    "must",
    "from",
    "error",
    "invalid",
    "failed",
    "value",
    "given",
    "terraform",
    "provider",
    "resource",
    "please",
    "runtime",
];

/// A message is a chain of parts, each more specific than the one before: a summary, a detail, and
/// the causes after its colons. Two messages are alike if, past the parts that they share, one only
/// adds something, or both say the rest in mostly the same words.
pub fn is_same_message(one: &str, other: &str) -> bool {
    let [one, other] =
        [one, other].map(|text| regex!(r": |\n").split(text).map(words).collect::<Vec<_>>());
    let shared = one
        .iter()
        .zip(&other)
        .take_while(|(one, other)| one == other)
        .count();
    let [one, other] = [one, other].map(|parts| {
        parts
            .into_iter()
            .skip(shared)
            .flatten()
            .collect::<BTreeSet<_>>()
    });
    if one.is_empty() || other.is_empty() {
        return shared > 0;
    }
    let (in_both, fewer) = (one.intersection(&other).count(), one.len().min(other.len()));
    in_both * 5 >= fewer * 3
}

/// The words of `part` that say what it is about. Numbers and markers of noise do not.
fn words(part: &str) -> BTreeSet<String> {
    let words = regex!(r"<[a-z -]+>|[A-Za-z_]{3,}")
        .find_iter(part)
        .map(|word| word.as_str().to_lowercase());
    words
        .filter(|word| !word.starts_with('<') && !COMMON_WORDS.contains(&word.as_str()))
        .collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::same("Error: 500", "Error: 500", true)]
    #[case::hint_added(
        "No versions\nNone match the constraint",
        "No versions\nNone match the constraint. To see why, run a command",
        true
    )]
    #[case::detail_added("Bad name", "Bad name\nA name has letters only.", true)]
    #[case::summary_reworded(
        "Hash Generation Error\nbcrypt: password too long",
        "Create Hash Error\nbcrypt: password too long",
        true
    )]
    #[case::other_numbers(
        "index out of range [5] with length 3",
        "index out of range [6] with length 2",
        true
    )]
    #[case::other_summary(
        "Invalid index\nThe key identifies no element.",
        "Self-referential block\nIt may not refer to itself.",
        false
    )]
    #[case::other_cause(
        "Error in function call\nCall to \"f\" failed: negative index",
        "Error in function call\nCall to \"f\" failed: panic in implementation",
        false
    )]
    #[case::other_panic(
        "runtime error: index out of range",
        "runtime error: nil pointer dereference",
        false
    )]
    fn a_rewording_is_the_same_message(#[case] one: &str, #[case] other: &str, #[case] want: bool) {
        assert_eq!(
            [is_same_message(one, other), is_same_message(other, one)],
            [want; 2]
        );
    }
}
