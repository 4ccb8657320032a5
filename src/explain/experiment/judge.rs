//! Decides whether a change that worked once really decides the outcome. This is pure.
//!
//! The alternative is that the side fails only most of the time, and passed by chance. So every
//! repeat with the change has to pass, and every control run without it has to fail. If the side
//! fails with probability p whatever is changed, n repeats all pass with probability (1 - p)^n.

use itertools::Itertools;

/// The fewest and the most repeats with the change. At p = 0.8, chance passes the fewest once in
/// 3,000 times, and the most once in 50 million.
const REPEATS: (u64, u64) = (5, 11);
/// The time that those repeats may take together, unless the fewest take longer.
const REPEAT_BUDGET_MILLIS: u64 = 15_000;
/// The fewest and the most control runs.
const CONTROLS: (u64, u64) = (2, 4);
/// The time that new control runs may take together.
const CONTROL_BUDGET_MILLIS: u64 = 15_000;

/// The two kinds of run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// With the change. It should show what the other side does.
    Changed,
    /// Without it. It should show what this side did.
    Control,
}

/// What the runs so far say about a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Confirmed,
    Refuted,
    Undecided,
}

/// The runs that are still needed, and whether any run so far went against the prediction.
#[derive(Debug)]
pub struct Tally {
    repeats_needed: u64,
    controls_needed: u64,
    is_refuted: bool,
}

impl Tally {
    /// Plans the runs from how long one of each kind takes. `earlier_controls` is how often the
    /// search ran this side, with the same outcome each time. Those runs serve as the control when
    /// a new one would be too slow, as it is when the failure is a timeout.
    pub fn new(changed_millis: u64, control_millis: u64, earlier_controls: u32) -> Self {
        let affordable_repeats = REPEAT_BUDGET_MILLIS / changed_millis.max(1);
        let affordable_controls = CONTROL_BUDGET_MILLIS / control_millis.max(1);
        let missing_controls = CONTROLS.0.saturating_sub(earlier_controls.into());
        Self {
            repeats_needed: affordable_repeats.clamp(REPEATS.0, REPEATS.1),
            controls_needed: affordable_controls.clamp(missing_controls, CONTROLS.1),
            is_refuted: false,
        }
    }

    /// The runs to make. The two kinds alternate, so that a passing fault would affect both.
    pub fn remaining_runs(&self) -> Vec<Role> {
        let controls = (0..self.controls_needed).map(|_| Role::Control);
        let repeats = (0..self.repeats_needed).map(|_| Role::Changed);
        controls.interleave(repeats).collect()
    }

    pub fn record(&mut self, role: Role, as_predicted: bool) {
        let needed = match role {
            Role::Changed => &mut self.repeats_needed,
            Role::Control => &mut self.controls_needed,
        };
        *needed = needed.saturating_sub(1);
        self.is_refuted |= !as_predicted;
    }

    pub fn verdict(&self) -> Verdict {
        if self.is_refuted {
            Verdict::Refuted
        } else if self.repeats_needed == 0 && self.controls_needed == 0 {
            Verdict::Confirmed
        } else {
            Verdict::Undecided
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use rstest::rstest;

    use super::*;

    const QUICK: u64 = 200;
    const TIMEOUT: u64 = 40_000;

    fn judge(mut tally: Tally, mut passes: impl FnMut(Role) -> bool) -> Verdict {
        for role in tally.remaining_runs() {
            tally.record(role, passes(role) == (role == Role::Changed));
        }
        tally.verdict()
    }

    /// How many of `bisects` confirm a change that does nothing. Each is assumed to have found a
    /// change that passed once, which is the worst case.
    fn false_confirmations(bisects: usize, failure_rate: f64, millis: (u64, u64)) -> usize {
        let mut random = StdRng::seed_from_u64(1);
        let mut bisect = || {
            let tally = Tally::new(millis.0, millis.1, 2);
            judge(tally, |_| !random.random_bool(failure_rate))
        };
        (0..bisects)
            .filter(|_| bisect() == Verdict::Confirmed)
            .count()
    }

    #[rstest]
    fn chance_is_not_confirmed(#[values(0.8, 0.85, 0.9, 0.95, 0.99)] failure_rate: f64) {
        assert_eq!(false_confirmations(50_000, failure_rate, (QUICK, QUICK)), 0);
        assert!(false_confirmations(50_000, failure_rate, (TIMEOUT, TIMEOUT)) < 25);
    }

    #[rstest]
    fn a_change_that_always_works_is_confirmed(#[values(QUICK, TIMEOUT)] millis: u64) {
        let tally = Tally::new(millis, millis, 2);
        assert_eq!(
            judge(tally, |role| role == Role::Changed),
            Verdict::Confirmed
        );
    }

    #[test]
    fn a_failure_that_has_stopped_by_itself_is_not_confirmed() {
        assert_eq!(
            judge(Tally::new(QUICK, QUICK, 4), |_| true),
            Verdict::Refuted
        );
    }

    #[rstest]
    #[case(2, 0)]
    #[case(1, 1)]
    fn a_slow_control_runs_only_until_it_has_been_repeated(
        #[case] earlier: u32,
        #[case] want: usize,
    ) {
        let runs = Tally::new(QUICK, TIMEOUT, earlier).remaining_runs();
        assert_eq!(
            runs.iter().filter(|role| **role == Role::Control).count(),
            want
        );
    }
}
