//! Delta debugging over numbered parts. It knows nothing of scenarios.

use std::collections::VecDeque;

use anyhow::Result;

/// Removes as many of `parts` as it can while `holds` accepts the list of those removed.
///
/// A group that cannot go whole is halved, so keeping k parts of n takes about 2k·log(n/k) tests.
/// `width` tests run at once, and the answer does not depend on which ends first. `accept` is told
/// each time that the list grows.
pub async fn sweep(
    parts: usize,
    width: usize,
    holds: impl AsyncFn(Vec<usize>) -> Result<bool>,
    accept: impl Fn(&[usize]),
) -> Result<Vec<usize>> {
    let mut removed: Vec<usize> = Vec::new();
    let mut groups: VecDeque<Vec<usize>> = VecDeque::new();
    if parts > 0 {
        groups.push_back((0..parts).collect());
    }
    while !groups.is_empty() {
        let batch: Vec<_> = groups.drain(..width.clamp(1, groups.len())).collect();
        let tests = batch
            .iter()
            .map(|group| holds([&removed[..], group].concat()));
        let verdicts = futures::future::try_join_all(tests).await?;
        let mut accepted = false;
        for (group, can_go) in batch.into_iter().zip(verdicts) {
            if can_go && !accepted {
                removed.extend(group);
                accept(&removed);
                accepted = true;
            } else if can_go {
                // It was tested before the accepted group went, and may be needed now.
                groups.push_front(group);
            } else if group.len() > 4 {
                groups.extend(group.chunks(group.len().div_ceil(2)).map(<[_]>::to_vec));
            } else if group.len() > 1 {
                // Halving a small group costs more tests than trying each of its parts.
                groups.extend(group.into_iter().map(|part| vec![part]));
            }
        }
    }
    Ok(removed)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::collections::BTreeSet;

    use futures::executor::block_on;
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn exactly_the_needed_parts_stay_after_few_tests(needed in btree_set(0..256_usize, 0..6), width in 1..5_usize) {
            let tests = Cell::new(0);
            let removed = block_on(sweep(256, width, async |gone| {
                tests.set(tests.get() + 1);
                Ok(gone.iter().all(|part| !needed.contains(part)))
            }, |_| {}));
            let removed = removed.unwrap();
            prop_assert_eq!(&(0..256).filter(|part| !removed.contains(part)).collect::<BTreeSet<_>>(), &needed);
            prop_assert!(tests.get() <= 1 + needed.len() * 8 * (1 + width));
        }

        #[test]
        fn one_of_each_set_of_alternatives_stays(sets in vec(btree_set(0..24_usize, 1..4), 1..5), width in 1..5_usize) {
            let holds = |gone: &[usize]| sets.iter().all(|set| set.iter().any(|part| !gone.contains(part)));
            let removed = block_on(sweep(24, width, async |gone| Ok(holds(&gone)), |_| {})).unwrap();
            prop_assert!(holds(&removed));
            for kept in (0..24).filter(|part| !removed.contains(part)) {
                prop_assert!(!holds(&[&removed[..], &[kept]].concat()), "{} could go", kept);
            }
        }

        #[test]
        fn the_answer_was_itself_accepted_whatever_the_test_does(seed: u64, width in 1..5_usize) {
            let holds = |gone: &[usize]| gone.iter().fold(seed, |hash, part| hash ^ (*part as u64 + 1).wrapping_mul(seed | 1)) % 3 == 0;
            let removed = block_on(sweep(40, width, async |gone| Ok(holds(&gone)), |_| {})).unwrap();
            prop_assert!(removed.is_empty() || holds(&removed));
        }
    }
}
