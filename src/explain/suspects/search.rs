//! Chooses which commit to build next. This is pure.
//!
//! Position 0 is the parent of the range's first commit, and the last position is the newer release.

use std::collections::BTreeMap;

/// Past this many commits that cannot be judged, the search gives up.
const MAX_UNKNOWN: usize = 8;
/// If this many cannot be judged and none can, the fault is likely the build's and not the commits'.
const MAX_UNKNOWN_AT_START: usize = 3;

/// What a built commit showed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seen {
    /// Anything but what the newer release shows.
    Old,
    /// What the newer release shows.
    New,
    /// It did not build, or could not be run.
    Unknown,
}

/// What to do next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Try(usize),
    /// This position was seen to be new, and the one before it old.
    Found(usize),
    /// The change is after the first position and at or before the second, which is all that can be told.
    Between(usize, usize),
    /// The builds do not behave as the releases do, so the cause is not in the source.
    NotInSource,
}

/// `suspects` are tried first, each followed by its parent. Then the rest is halved.
pub fn next(last: usize, suspects: &[usize], seen: &BTreeMap<usize, Seen>) -> Next {
    let at = |position: usize| seen.get(&position).copied();
    let positions = |wanted: Seen| {
        seen.iter()
            .filter(move |(_, seen)| **seen == wanted)
            .map(|(at, _)| *at)
    };
    if at(0) == Some(Seen::New) || at(last) == Some(Seen::Old) {
        return Next::NotInSource;
    }
    let high = positions(Seen::New).min().unwrap_or(last);
    let low = positions(Seen::Old)
        .filter(|old| *old < high)
        .max()
        .unwrap_or(0);
    if high == low + 1 && at(low) == Some(Seen::Old) && at(high) == Some(Seen::New) {
        return Next::Found(high);
    }
    let unknown = positions(Seen::Unknown).count();
    if unknown >= MAX_UNKNOWN || (unknown == seen.len() && unknown >= MAX_UNKNOWN_AT_START) {
        return Next::Between(low, high);
    }
    let possible = suspects
        .iter()
        .filter(|suspect| (low + 1..=high).contains(suspect));
    let of_suspects = possible.flat_map(|suspect| [*suspect, suspect - 1]);
    let middle = (low + 1..high)
        .filter(|position| at(*position).is_none())
        .min_by_key(|position| position.abs_diff(low.midpoint(high)));
    // The two ends are only assumed to behave as the releases do, until they are built.
    of_suspects
        .chain(middle)
        .chain([high, low])
        .find(|position| at(*position).is_none())
        .map_or(Next::Between(low, high), Next::Try)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// The answer, and the number of builds.
    fn search(last: usize, suspects: &[usize], build: impl Fn(usize) -> Seen) -> (Next, usize) {
        let mut seen = BTreeMap::new();
        loop {
            match next(last, suspects, &seen) {
                Next::Try(position) => assert!(seen.insert(position, build(position)).is_none()),
                answer => return (answer, seen.len()),
            }
        }
    }

    fn changing_at(culprit: usize) -> impl Fn(usize) -> Seen {
        move |position| {
            if position < culprit {
                Seen::Old
            } else {
                Seen::New
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_culprit_is_found_whatever_is_suspected(culprit in 1..=200_usize, suspects in vec(1..=200_usize, 0..4)) {
            let (answer, builds) = search(200, &suspects, changing_at(culprit));
            prop_assert_eq!(answer, Next::Found(culprit));
            prop_assert!(builds <= 2 * suspects.len() + 10);
            prop_assert_eq!(search(200, &[culprit], changing_at(culprit)).1, 2);
        }

        #[test]
        fn a_commit_that_does_not_build_never_moves_the_blame(culprit in 1..=30_usize, broken in vec(0..=30_usize, 0..12)) {
            let build = |position| if broken.contains(&position) { Seen::Unknown } else { changing_at(culprit)(position) };
            match search(30, &[7], build).0 {
                Next::Found(found) => prop_assert_eq!(found, culprit),
                Next::Between(low, high) => prop_assert!(low < culprit && culprit <= high),
                other => prop_assert!(false, "{:?}", other),
            }
        }
    }

    #[test]
    fn builds_that_all_behave_alike_blame_no_commit() {
        for seen in [Seen::Old, Seen::New] {
            assert_eq!(search(50, &[9], |_| seen).0, Next::NotInSource);
        }
        assert_eq!(
            search(50, &[9], |_| Seen::Unknown),
            (Next::Between(0, 50), 3)
        );
    }
}
