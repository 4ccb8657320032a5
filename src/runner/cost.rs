//! `watch: [time, memory]`: a cost becomes a fact when it is a multiple of the cheapest cell's.
//!
//! Time is processor time, which other work on the machine cannot stretch. Only a cell that was
//! seen waiting is also judged by the clock. Each figure is the least of a cell's runs.

use serde::{Deserialize, Serialize};

use crate::outcome::{Fact, Kind, StepResult};
use crate::scenario::{Scenario, Watch};

const DEFAULT_RATIO: f64 = 2.0;
/// Differences below these are within the noise of starting a program.
const LEAST_MILLIS: u64 = 100;
const LEAST_BYTES: u64 = 32 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cost {
    millis: u64,
    cpu_millis: u64,
    peak_memory: u64,
    waited: bool,
}

impl Cost {
    pub fn of(steps: &[StepResult]) -> Self {
        let usages = steps.iter().map(|step| step.usage);
        Self {
            millis: usages.clone().map(|usage| usage.millis).sum(),
            cpu_millis: usages.clone().map(|usage| usage.cpu_millis).sum(),
            peak_memory: usages
                .clone()
                .map(|usage| usage.peak_memory)
                .max()
                .unwrap_or(0),
            waited: usages.clone().any(|usage| usage.waited),
        }
    }

    pub fn least(self, other: Self) -> Self {
        Self {
            millis: self.millis.min(other.millis),
            cpu_millis: self.cpu_millis.min(other.cpu_millis),
            peak_memory: self.peak_memory.min(other.peak_memory),
            waited: self.waited && other.waited,
        }
    }

    pub fn facts(self, cheapest: Self, scenario: &Scenario) -> Vec<Fact> {
        let ratio = scenario.ratio.unwrap_or(DEFAULT_RATIO);
        let over = |amount: u64, base: u64, least| {
            amount as f64 >= ratio * base as f64 && amount >= base + least
        };
        let slow = over(self.cpu_millis, cheapest.cpu_millis, LEAST_MILLIS)
            || (self.waited && over(self.millis, cheapest.millis, LEAST_MILLIS));
        let large = over(self.peak_memory, cheapest.peak_memory, LEAST_BYTES);
        let costs = [
            (Watch::Time, slow, "time of the fastest"),
            (Watch::Memory, large, "memory of the smallest"),
        ];
        let shown = costs
            .into_iter()
            .filter(|(watch, over, _)| *over && scenario.watches(*watch));
        shown
            .map(|(_, _, what)| {
                Fact::of_cell(
                    Kind::Cost,
                    &format!("takes at least {ratio}x the {what} cell"),
                )
            })
            .collect()
    }
}
