//! Decides which cells have to run again before their outcomes can be believed. This is pure.

use std::time::Duration;

use itertools::Itertools;

use super::Observations;
use crate::axis::Axes;
use crate::outcome::{Fact, Kind, has_clock};
use crate::scenario::{Scenario, Status};
use crate::terraform::{SENSITIVE, UNKNOWN};
use crate::text::regex;

/// How often a costly cell is run before its cost is believed.
const COST_RUNS: u32 = 3;
/// How often a cell is run to see a third plain word where it has shown two.
const PLAIN_WORD_RUNS: u32 = 8;
/// How many runs have to agree on a value for a snapshot. It may be a pick from very few.
const SNAPSHOT_RUNS: u32 = 8;

/// How much it is worth to find every value that varies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Care {
    /// One cell of each outcome that could hold something random runs again.
    Sample,
    /// So does each cell in which a value is masked only because it varies in another.
    EachMaskedCell,
    /// Every cell runs twice, and each outcome with values several times.
    Snapshot,
}

/// The positions in `cells` of those to run again, each with how long to wait first.
pub fn unconfirmed(
    observations: &Observations,
    cells: &[&Axes],
    repeat: u32,
    care: Care,
) -> Vec<(usize, Duration)> {
    let masked = observations.review_noise(cells, care >= Care::EachMaskedCell);
    let mut reruns = samples(observations, cells, repeat, care);
    reruns.extend(masked);
    if care == Care::Snapshot {
        let once = (0..cells.len()).filter(|index| observations.wants_run(cells[*index], 2));
        reruns.extend(once.map(|index| (index, Duration::ZERO)));
    }
    reruns.into_iter().unique_by(|(index, _)| *index).collect()
}

/// The cells that stand for an outcome that could be chance.
fn samples(
    observations: &Observations,
    cells: &[&Axes],
    repeat: u32,
    care: Care,
) -> Vec<(usize, Duration)> {
    let ids = cells
        .iter()
        .enumerate()
        .filter_map(|(index, axes)| Some((observations.outcome(axes)?.id, index)));
    let groups = ids.into_group_map().into_values().sorted().collect_vec();
    let mut reruns = Vec::new();
    for members in &groups {
        let first = members[0];
        let Some(outcome) = observations.outcome(cells[first]) else {
            continue;
        };
        if outcome.status == Status::Flaky {
            let may_be_a_name = |index: &&usize| {
                observations.runs(cells[**index]) < PLAIN_WORD_RUNS
                    && observations.may_have_random_word(cells[**index])
            };
            reruns.extend(
                members
                    .iter()
                    .find(may_be_a_name)
                    .map(|index| (*index, Duration::ZERO)),
            );
        }
        if outcome.status >= Status::Timeout {
            continue;
        }
        if outcome.facts.iter().any(|fact| fact.kind == Kind::Cost) {
            let unsure = members
                .iter()
                .filter(|index| observations.wants_run(cells[**index], COST_RUNS));
            reruns.extend(unsure.map(|index| (*index, Duration::ZERO)));
            continue;
        }
        let open_ended = outcome
            .facts
            .iter()
            .filter(|fact| fact.kind.is_open_ended())
            .collect_vec();
        let computed = open_ended
            .iter()
            .filter(|fact| !is_literal(fact, observations.scenario()))
            .collect_vec();
        let most_runs = members
            .iter()
            .map(|index| observations.runs(cells[*index]))
            .max()
            .unwrap_or(0);
        if computed.iter().any(|fact| has_clock(fact)) {
            // Runs within one second agree on the time, so one more is made after that second.
            if most_runs <= repeat {
                reruns.push((first, observations.until_tick(cells[first])));
            }
            continue;
        }
        // Two cells that agree are as good as two runs, unless a value with few possibilities is
        // what divides the groups.
        let in_doubt = match (groups.len(), members.len()) {
            (1, 1) => !computed.is_empty(),
            (_, 1) => !open_ended.is_empty(),
            (1, _) => false,
            _ => open_ended.iter().any(|fact| fact.kind.is_value()),
        };
        let all_runs: u32 = members
            .iter()
            .map(|index| observations.runs(cells[*index]))
            .sum();
        let has_values = open_ended
            .iter()
            .any(|fact| fact.kind.is_value() && !fact.has_noise());
        let lacks_runs_for_snapshot =
            care == Care::Snapshot && has_values && all_runs < SNAPSHOT_RUNS;
        if (in_doubt && most_runs < 2) || lacks_runs_for_snapshot {
            reruns.push((first, Duration::ZERO));
        }
    }
    reruns
}

/// Whether `fact` holds nothing that could be random: it is a value that the scenario spells out, or
/// a message with nothing like an id in it.
fn is_literal(fact: &Fact, scenario: &Scenario) -> bool {
    let is_written = |part: &str| scenario.files.texts().any(|(_, text)| text.contains(part));
    if fact.kind.is_value() {
        let value = fact.text.trim_matches('"');
        return [SENSITIVE, UNKNOWN].contains(&value)
            || is_written(&format!("= {}", fact.text))
            || is_written(&format!("\"{value}\""));
    }
    let like_an_id = regex!(
        r"[A-Za-z0-9]+(?:-[A-Za-z0-9]+)+|[A-Za-z]*[0-9][A-Za-z0-9]{2,}|[A-Za-z]{3,}[0-9][A-Za-z0-9]*"
    );
    like_an_id
        .find_iter(&fact.text)
        .take(100)
        .all(|word| is_written(word.as_str()))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rstest::rstest;

    use super::*;
    use crate::outcome::StepResult;
    use crate::runner::Attempt;
    use crate::runner::spool::AttemptSpool;
    use crate::terraform::Subcommand;

    /// Each of `cells` lists the value of an output in each of its runs.
    #[rstest]
    #[case::spelled_out(&["hello"], &[])]
    #[case::computed(&["x7f"], &[0])]
    #[case::already_confirmed(&["x7f x7f"], &[])]
    #[case::two_cells_agree(&["x7f", "x7f"], &[])]
    #[case::each_outcome_once(&["a", "a", "b"], &[0, 2])]
    #[case::noise_explains_the_rest(&["x1 x2", "x3", "x4"], &[])]
    #[case::a_value_that_comes_back_beside_noise(&["x1 x2", "x3 x3"], &[1])]
    #[case::a_clock(&["12:00:00", "12:00:00"], &[0])]
    fn only_what_could_be_chance_is_run_again(#[case] cells: &[&str], #[case] want: &[usize]) {
        let scenario = Scenario::parse("files: { main.tf: 'x = \"hello\"' }", "s.yaml").unwrap();
        let spool = AttemptSpool::new(std::env::temp_dir(), bytesize::ByteSize::mib(1));
        let observations = Observations::new(
            Arc::new(scenario),
            Default::default(),
            Arc::new(spool.into()),
        );
        let axes: Vec<Axes> = (0..cells.len())
            .map(|index| format!("variant=v{index}").parse().unwrap())
            .collect();
        for (axes, values) in axes.iter().zip(cells) {
            for value in values.split(' ') {
                let mut step = StepResult::blank("plan".parse().unwrap(), Subcommand::Plan);
                step.outputs.insert("o".into(), value.into());
                observations.record(
                    axes,
                    Attempt {
                        steps: vec![step],
                        ..Attempt::default()
                    },
                );
            }
        }
        let reruns = unconfirmed(&observations, &axes.iter().collect_vec(), 1, Care::Sample);
        assert_eq!(reruns.iter().map(|(index, _)| *index).collect_vec(), want);
    }
}
