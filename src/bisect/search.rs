//! Which versions to run next. It is a pure function of what is known, so it does not care in what
//! order results come, and it recovers when a later run changes an earlier answer.

use std::ops::RangeInclusive;

use itertools::Itertools;

/// What is known about one version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Probe<T> {
    Unrun,
    Running,
    Unavailable,
    Shows(T),
}

impl<T> Probe<T> {
    pub fn shown(&self) -> Option<&T> {
        match self {
            Self::Shows(class) => Some(class),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Search {
    /// Where the bug was seen.
    pub anchor: Option<usize>,
    /// The range has no lower bound. Ancient versions fail for reasons of their own, so the search
    /// widens from the anchor until the outcome changes, and goes no further.
    pub open_below: bool,
    /// Run every version.
    pub sweep: bool,
    /// The search goes on below this version, even if the outcome has changed above it.
    pub widen_below: Option<usize>,
}

impl Search {
    /// The versions to start now; none, with none running, when the search is over. Gaps are cut
    /// into more pieces when there are `jobs` to spare.
    pub fn next<T: PartialEq>(&self, line: &[Probe<T>], jobs: usize) -> Vec<usize> {
        let Some(last) = line.len().checked_sub(1) else {
            return Vec::new();
        };
        let unrun = |at: &usize| line[*at] == Probe::Unrun;
        // The first version from `order` that could run, if it has not yet.
        let first_possible = |mut order: Box<dyn Iterator<Item = usize>>| {
            order
                .find(|at| line[*at] != Probe::Unavailable)
                .filter(unrun)
        };
        let mut wanted = Vec::new();
        if let Some(anchor) = self.anchor {
            // A regression is usually reported soon after it came, and fixed soon after that.
            wanted.extend(
                [anchor, anchor.saturating_sub(1), (anchor + 1).min(last)]
                    .into_iter()
                    .filter(unrun),
            );
        }
        wanted.extend(first_possible(Box::new((0..=last).rev())));
        if self.open_below {
            wanted.extend(
                self.widened(line)
                    .and_then(|at| first_possible(Box::new((0..=at).rev()))),
            );
        } else {
            wanted.extend(first_possible(Box::new(0..=last)));
        }

        let known = line
            .iter()
            .positions(|probe| probe.shown().is_some())
            .collect_vec();
        let gaps = known
            .iter()
            .tuple_windows()
            .filter(|(low, high)| line[**low] != line[**high]);
        let gaps = gaps.filter(|(low, high)| !line[**low..**high].contains(&Probe::Running));
        let gaps = gaps
            .map(|(low, high)| (low + 1..*high).filter(unrun).collect_vec())
            .filter(|gap| !gap.is_empty())
            .collect_vec();
        let busy = wanted.len()
            + line
                .iter()
                .filter(|probe| **probe == Probe::Running)
                .count();
        let cuts = (jobs.saturating_sub(busy) / gaps.len().max(1)).max(1);
        wanted.extend(
            gaps.iter()
                .flat_map(|gap| (1..=cuts).map(|cut| gap[gap.len() * cut / (cuts + 1)])),
        );
        if self.sweep {
            let start = if self.open_below {
                known.first().copied().unwrap_or(last)
            } else {
                0
            };
            wanted.extend((start..=last).filter(unrun));
        }
        wanted.into_iter().unique().collect()
    }

    /// Twice as far below the anchor as the search has been, while everything there is alike.
    fn widened<T: PartialEq>(&self, line: &[Probe<T>]) -> Option<usize> {
        let anchor = self.anchor.unwrap_or(line.len() - 1);
        let below = &line[..=anchor];
        let lowest = below.iter().position(|probe| *probe != Probe::Unrun)?;
        let oldest_shown = below.iter().position(|probe| probe.shown().is_some());
        let alike = below.iter().filter_map(Probe::shown).all_equal()
            || (self.widen_below.is_some() && self.widen_below == oldest_shown);
        (alike && lowest > 0 && !below.contains(&Probe::Running))
            .then(|| lowest.saturating_sub((anchor - lowest).max(1)))
    }
}

/// The stretches of `line` with one outcome, each from its first to its last version that ran.
pub fn stretches<T: PartialEq>(line: &[Probe<T>]) -> Vec<RangeInclusive<usize>> {
    let known = line
        .iter()
        .positions(|probe| probe.shown().is_some())
        .collect_vec();
    known
        .chunk_by(|a, b| line[*a] == line[*b])
        .map(|run| run[0]..=run[run.len() - 1])
        .collect()
}

/// The versions on either side of each boundary.
pub fn sides<T: PartialEq>(line: &[Probe<T>]) -> Vec<usize> {
    let pairs = stretches(line).into_iter().tuple_windows();
    pairs
        .flat_map(|(before, after)| [*before.end(), *after.start()])
        .dedup()
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::outcome::runs_to_see;

    /// Runs a search to its end. `None` is a version that cannot run.
    fn finish(search: Search, truth: &[Option<u8>], jobs: usize) -> Vec<Probe<u8>> {
        let mut line = vec![Probe::Unrun; truth.len()];
        let mut running = std::collections::VecDeque::new();
        loop {
            for at in search.next(&line, jobs) {
                assert_eq!(line[at], Probe::Unrun);
                line[at] = Probe::Running;
                running.push_back(at);
            }
            let Some(at) = running.pop_front() else {
                return line;
            };
            line[at] = truth[at].map_or(Probe::Unavailable, Probe::Shows);
        }
    }

    /// Up to six stretches of three outcomes, so that windows are common, with about one version
    /// in ten unavailable.
    fn histories() -> impl Strategy<Value = (Vec<Option<u8>>, usize)> {
        let stretches = prop::collection::vec(
            (
                0..3_u8,
                prop::collection::vec(prop::bool::weighted(0.9), 1..60),
            ),
            1..7,
        );
        (stretches, any::<prop::sample::Index>()).prop_map(|(stretches, anchor)| {
            let truth = stretches
                .iter()
                .flat_map(|(class, runs)| runs.iter().map(|runs| runs.then_some(*class)))
                .collect_vec();
            let anchor = anchor.index(truth.len());
            (truth, anchor)
        })
    }

    fn whole(truth: &[Option<u8>]) -> Vec<Probe<u8>> {
        truth
            .iter()
            .map(|class| class.map_or(Probe::Unavailable, Probe::Shows))
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn each_boundary_is_real((truth, anchor) in histories(), open_below: bool, jobs in 1..9_usize) {
            let line = finish(Search { widen_below: None, anchor: Some(anchor), open_below, sweep: false }, &truth, jobs);
            for (before, after) in stretches(&line).iter().tuple_windows() {
                let (before, after) = (*before.end(), *after.start());
                prop_assert_ne!(truth[before], truth[after]);
                prop_assert!(truth[before + 1..after].iter().all(Option::is_none));
            }
        }

        #[test]
        fn the_window_with_the_reported_cell_is_found(
            before in 0..300_usize, inside in 1..300_usize, after in 0..300_usize, at: prop::sample::Index,
            later in 0..2_u8, open_below: bool,
        ) {
            let truth = [vec![Some(0); before], vec![Some(2); inside], vec![Some(later); after]].concat();
            let line = finish(Search { widen_below: None, anchor: Some(before + at.index(inside)), open_below, sweep: false }, &truth, 1);
            prop_assert!(stretches(&line).contains(&(before..=before + inside - 1)));
            let probes = line.iter().filter(|probe| **probe != Probe::Unrun).count() as u32;
            prop_assert!(probes <= 5 + 3 * truth.len().next_power_of_two().ilog2(), "{probes} probes");
        }

        #[test]
        fn a_sweep_sees_everything((truth, _) in histories()) {
            prop_assert_eq!(finish(Search { widen_below: None, anchor: None, open_below: false, sweep: true }, &truth, 2), whole(&truth));
        }

        /// A flaky version shows as its own outcome once two of its runs disagree.
        #[test]
        fn enough_runs_find_the_end_of_a_flaky_stretch(seed: u64, flaky in 1..100_usize, rate in 0.2..0.8_f64) {
            let mut dice = StdRng::seed_from_u64(seed);
            let runs = runs_to_see(0.5 * rate.min(1.0 - rate));
            let mut observed = || u8::from(!(0..runs).map(|_| dice.random_bool(rate)).all_equal());
            let truth = (0..flaky).map(|_| Some(observed())).chain([Some(0); 50]).collect_vec();
            let line = finish(Search { widen_below: None, anchor: Some(0), open_below: false, sweep: false }, &truth, 2);
            prop_assert_eq!(stretches(&line), [0..=flaky - 1, flaky..=flaky + 49]);
        }
    }
}
