//! Splits code and prose into search terms, so that `max_path_length`, `MaxPathLength` and "max path
//! length" all match.

use std::hash::{DefaultHasher, Hasher};

/// A word's stem is at most this many letters, which makes "sensitive" match "sensitivity".
const STEM: usize = 6;
/// A word of at least this many letters is also a term in full.
const LONG_WORD: usize = 9;
/// Longer runs of letters are hashes or encoded data.
const MAX_WORD: usize = 32;

/// The hash of a word's stem, of a long word, or of two neighbouring stems.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u64);

/// Calls `visit` with each term of `text`, and the part of `text` that it stands for.
pub fn visit_terms<'a>(text: &'a str, mut visit: impl FnMut(Term, &'a str)) {
    let bytes = text.as_bytes();
    // The stem, start and end of the last word.
    let mut previous: Option<(u64, usize, usize)> = None;
    let mut start = 0;
    while start < bytes.len() {
        if !bytes[start].is_ascii_alphabetic() {
            start += 1;
            continue;
        }
        let end = end_of_word(bytes, start);
        if (2..=MAX_WORD).contains(&(end - start)) {
            let mut buffer = [0; MAX_WORD];
            let word = &mut buffer[..end - start];
            word.copy_from_slice(&bytes[start..end]);
            word.make_ascii_lowercase();
            let word = without_ending(word);
            let stem = hash(&word[..word.len().min(STEM)]);
            visit(Term(stem), &text[start..end]);
            if word.len() >= LONG_WORD {
                visit(Term(hash(word)), &text[start..end]);
            }
            if let Some((earlier, earlier_start, earlier_end)) = previous
                && start - earlier_end <= 1
            {
                visit(
                    Term(earlier.rotate_left(17) ^ stem),
                    &text[earlier_start..end],
                );
            }
            previous = Some((stem, start, end));
        }
        start = end;
    }
}

/// Where the word at `start` ends. A capital starts a new one, as in `parseURL` and `URLParser`.
fn end_of_word(bytes: &[u8], start: usize) -> usize {
    let mut end = start + 1;
    while end < bytes.len() && bytes[end].is_ascii_alphanumeric() {
        if bytes[end].is_ascii_uppercase() {
            let ends_acronym = end + 1 < bytes.len() && bytes[end + 1].is_ascii_lowercase();
            if !bytes[end - 1].is_ascii_uppercase() || ends_acronym {
                break;
            }
        }
        end += 1;
    }
    end
}

fn without_ending(word: &[u8]) -> &[u8] {
    let rest = match word {
        [rest @ .., b'i', b'n', b'g'] | [rest @ .., b'e', b'd' | b's'] => rest,
        [.., b's', b's'] => word,
        [rest @ .., b's' | b'e'] => rest,
        _ => word,
    };
    if rest.len() >= 3 { rest } else { word }
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn terms(text: &str) -> Vec<Term> {
        let mut terms = Vec::new();
        visit_terms(text, |term, _| terms.push(term));
        terms
    }

    #[rstest]
    #[case("max_path_length", "MaxPathLength")]
    #[case("URLParser", "url parser")]
    #[case("removed values", "remove value")]
    fn spellings_of_one_name_have_the_same_terms(#[case] one: &str, #[case] other: &str) {
        assert_eq!(terms(one), terms(other));
    }

    #[test]
    fn the_order_of_neighbouring_words_counts() {
        let (one, other) = (terms("path length"), terms("length path"));
        assert!(one.iter().any(|term| !other.contains(term)));
    }
}
