//! The lines that tell one outcome, for every format: what went wrong first, and set-up last.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::axis::StepId;
use crate::outcome::{Fact, Kind, Outcome, StepResult};
use crate::runner::CellResult;
use crate::scenario::{ChangeAction, Status};
use crate::symptom::health;
use crate::text::shorten;

/// The most altered values that are shown for one resource.
const MAX_DIFFS: usize = 8;
/// The most characters of a line that may be cut.
const MAX_LINE: usize = 1500;

/// One outcome in words.
#[derive(Default)]
pub struct Details {
    /// Its crashes, limits and errors. These are never cut.
    pub failures: Vec<String>,
    /// Its other facts, the most telling first.
    pub rest: Vec<String>,
}

impl Details {
    /// `example` is a cell with this `outcome`, and `siblings` are all outcomes of its scenario.
    pub fn of(outcome: &Outcome, example: Option<&CellResult>, siblings: &[&Outcome]) -> Self {
        let steps = example
            .and_then(|cell| cell.steps.peek().ok())
            .unwrap_or_default();
        let unwanted: BTreeSet<_> = health::unwanted_changes(outcome).into_iter().collect();
        let set_up = set_up_steps(&steps);
        let siblings = siblings
            .iter()
            .map(|sibling| sibling.facts.iter().collect::<BTreeSet<_>>())
            .collect_vec();
        let is_set_up = |fact: &Fact| {
            let is_everywhere =
                || siblings.len() > 1 && siblings.iter().all(|sibling| sibling.contains(fact));
            fact.step
                .as_ref()
                .is_some_and(|step| set_up.contains(&step))
                && !unwanted.contains(fact)
                && !fact.sometimes
                && (fact.action() == Some(ChangeAction::Create)
                    || (fact.kind.is_value() && is_everywhere()))
        };
        let (folded, shown): (Vec<_>, Vec<_>) =
            outcome.facts.iter().partition(|fact| is_set_up(fact));

        let mut details = Self::default();
        for fact in shown.into_iter().sorted_by_key(|fact| fact.rank()) {
            if matches!(
                fact.kind,
                Kind::Unavailable | Kind::Limit | Kind::Crash | Kind::Error
            ) {
                details.failures.push(fact.to_string());
            } else {
                details
                    .rest
                    .push(shorten(&fact.to_string(), MAX_LINE) + &diff_lines(fact, &steps));
            }
        }
        // With `match` the outcome has no facts but that, so the example says what went wrong.
        if outcome.has(Kind::Symptom) && !outcome.is_fine() {
            details.rest.extend(steps.iter().flat_map(what_step_showed));
        }
        for (step, facts) in &folded.into_iter().chunk_by(|fact| &fact.step) {
            let step = step.as_ref().map_or("", StepId::as_str);
            let counts = health::counts(facts);
            details.rest.push(if counts.is_empty() {
                format!("{step}: ok")
            } else {
                format!("{step}: ok, {counts}")
            });
        }
        details
    }

    /// Every failure, then at most `limit` other lines.
    pub fn lines(mut self, limit: usize) -> Vec<String> {
        let left_out = self.rest.len().saturating_sub(limit);
        self.rest.truncate(limit);
        if left_out > 0 {
            self.rest
                .push(format!("and {left_out} more; --format json has them all"));
        }
        [self.failures, self.rest].concat()
    }
}

/// The steps that succeeded before the last.
fn set_up_steps(steps: &[StepResult]) -> Vec<&StepId> {
    let earlier = steps.split_last().map_or(&[][..], |(_, earlier)| earlier);
    earlier
        .iter()
        .filter(|step| step.status == Status::Ok)
        .map(|step| &step.id)
        .collect()
}

fn what_step_showed(step: &StepResult) -> Vec<String> {
    let facts = crate::outcome::facts(std::slice::from_ref(step), &Default::default(), |_| true);
    let is_wrong = |fact: &&Fact| {
        matches!(fact.kind, Kind::Crash | Kind::Error | Kind::Warning) || fact.alters_existing()
    };
    facts
        .iter()
        .filter(is_wrong)
        .map(|fact| fact.to_string() + &diff_lines(fact, std::slice::from_ref(step)))
        .collect()
}

/// For a planned change, `old -> new` for each value that it alters, each on a line of its own.
fn diff_lines(fact: &Fact, steps: &[StepResult]) -> String {
    diffs(fact, steps)
        .iter()
        .map(|line| format!("\n    {line}"))
        .join("")
}

/// `old -> new` for each value that the change in `fact` alters.
fn diffs(fact: &Fact, steps: &[StepResult]) -> Vec<String> {
    let step = steps
        .iter()
        .find(|step| fact.kind == Kind::Change && Some(&step.id) == fact.step.as_ref());
    let Some(diffs) = step.and_then(|step| step.diffs.get(&fact.subject)) else {
        return Vec::new();
    };
    let mut lines = diffs
        .iter()
        .take(MAX_DIFFS)
        .map(ToString::to_string)
        .collect_vec();
    if diffs.len() > MAX_DIFFS {
        lines.push(format!("and {} more", diffs.len() - MAX_DIFFS));
    }
    lines
}
