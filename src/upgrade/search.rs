//! The two searches of `upgrade`. They know nothing of cells.

use anyhow::Result;

/// A smallest part of `all` for which `breaks` holds, in the order of `all`. It has to hold for
/// `all`, and not for nothing. Each member costs about log2 of their number in tries.
pub(super) async fn smallest_set<T: Clone>(
    all: &[T],
    mut breaks: impl AsyncFnMut(Vec<T>) -> Result<bool>,
) -> Result<Vec<T>> {
    let (mut needed, mut candidates) = (Vec::new(), all);
    while !candidates.is_empty() {
        if !needed.is_empty() && breaks(needed.clone()).await? {
            break;
        }
        // The last member of the shortest run of candidates that breaks is needed.
        let (mut clean, mut bad) = (0, candidates.len());
        while bad - clean > 1 {
            let middle = clean.midpoint(bad);
            if breaks([&candidates[..middle], &needed].concat()).await? {
                bad = middle;
            } else {
                clean = middle;
            }
        }
        needed.insert(0, candidates[bad - 1].clone());
        candidates = &candidates[..bad - 1];
    }
    Ok(needed)
}

/// The positions of the last clean and the first bad of `count` versions, of which the first is
/// clean and the last is bad. `is_bad` could not tell for any version that lies between the two.
pub(super) async fn boundary(
    count: usize,
    mut is_bad: impl AsyncFnMut(usize) -> Result<Option<bool>>,
) -> Result<(usize, usize)> {
    let mut open: Vec<usize> = (0..count).collect();
    while open.len() > 2 {
        let middle = open.len() / 2;
        match is_bad(open[middle]).await? {
            Some(true) => open.truncate(middle + 1),
            Some(false) => drop(open.drain(..middle)),
            None => drop(open.remove(middle)),
        }
    }
    Ok((open[0], open[1]))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[tokio::test]
    async fn every_set_of_up_to_three_is_found_in_few_tries() {
        let all = (0..16).collect_vec();
        for culprits in (1..=3).flat_map(|size| all.iter().copied().combinations(size)) {
            let mut tries = 0;
            let found = smallest_set(&all, async |set| {
                tries += 1;
                Ok(culprits.iter().all(|culprit| set.contains(culprit)))
            });
            assert_eq!(found.await.unwrap(), culprits);
            assert!(tries <= 5 * culprits.len());
        }
    }

    #[tokio::test]
    async fn a_version_that_cannot_be_judged_widens_only_its_own_boundary() {
        for (first_bad, unknown) in (1..9).cartesian_product(1..8) {
            let found = boundary(9, async |at| Ok((at != unknown).then_some(at >= first_bad)));
            let clean = first_bad - 1 - usize::from(unknown == first_bad - 1);
            let bad = first_bad + usize::from(unknown == first_bad);
            assert_eq!(found.await.unwrap(), (clean, bad));
        }
    }
}
