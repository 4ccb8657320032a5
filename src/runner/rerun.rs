//! Decides which cells have to run again before their outcomes can be believed.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{RunOverrides, Study};
use crate::matrix::Cell;
use crate::outcome::{Fact, Kind};
use crate::scenario::Status;
use crate::terraform::{SENSITIVE, UNKNOWN};
use crate::text::regex;

/// A clock shows another second after this long.
const TICK: Duration = Duration::from_millis(1100);
/// How often a costly cell is run before its cost is believed.
const COST_RUNS: u32 = 3;

impl Study<'_> {
    /// Runs again just enough of `cells` to find the values that vary and the costs that were
    /// chance: in general one cell for each outcome.
    pub async fn settle(&self, cells: &[Cell]) -> Result<()> {
        let mut batch = self.session().jobs();
        loop {
            let doubtful = self.doubtful(cells);
            if doubtful.is_empty() {
                return Ok(());
            }
            let again = async |(cell, wait): (&Cell, Duration)| {
                tokio::time::sleep(wait).await;
                self.run(cell, &RunOverrides::default()).await
            };
            // What a few teach usually settles the rest. Where it does not, the batches grow.
            let runs = stream::iter(doubtful).take(batch).map(again);
            runs.buffer_unordered(self.session().lookahead())
                .try_collect::<()>()
                .await?;
            batch = batch.saturating_mul(2);
        }
    }

    /// The cells to run again, each with how long to wait first.
    fn doubtful<'c>(&self, cells: &'c [Cell]) -> Vec<(&'c Cell, Duration)> {
        let groups = cells
            .iter()
            .filter_map(|cell| Some((self.outcome(&cell.axes)?, cell)))
            .map(|(outcome, cell)| (outcome.id, cell));
        let groups = groups
            .into_group_map()
            .into_iter()
            .sorted_by_key(|(_, members)| &members[0].axes)
            .collect_vec();
        let mut doubtful = Vec::new();
        for (_, members) in groups
            .iter()
            .filter(|(_, members)| self.may_rerun(members[0]))
        {
            let Some(outcome) = self
                .outcome(&members[0].axes)
                .filter(|outcome| outcome.status < Status::Timeout)
            else {
                continue;
            };
            if outcome.facts.iter().any(|fact| fact.kind == Kind::Cost) {
                doubtful.extend(
                    members
                        .iter()
                        .filter(|cell| self.wants_run(&cell.axes, COST_RUNS))
                        .map(|cell| (*cell, Duration::ZERO)),
                );
                continue;
            }
            let open = outcome
                .facts
                .iter()
                .filter(|fact| fact.kind.is_open_ended())
                .collect_vec();
            let foreign = open
                .iter()
                .filter(|fact| !self.is_literal(fact))
                .collect_vec();
            let has_clock = |fact: &Fact| {
                regex!(r"[0-9]{2}:[0-9]{2}:[0-9]{2}|(?-u:\b)(?:1[0-9]{9}|2[0-9]{13})(?-u:\b)")
                    .is_match(&fact.text)
            };
            let since = |cell: &Cell| self.since_run(&cell.axes).unwrap_or(TICK);
            let most_runs = members
                .iter()
                .map(|cell| self.runs(&cell.axes))
                .max()
                .unwrap_or(0);
            if foreign.iter().any(|fact| has_clock(fact)) {
                // Runs within one second agree on the time. One more is made after it.
                if most_runs < self.repeat() + 1 {
                    doubtful.push((members[0], TICK.saturating_sub(since(members[0]))));
                }
                continue;
            }
            // Two cells that agree are as good as two runs, unless a value with few possibilities
            // is what divides the groups.
            let in_doubt = match (groups.len(), members.len()) {
                (1, 1) => !foreign.is_empty(),
                (_, 1) => !open.is_empty(),
                (1, _) => false,
                _ => open.iter().any(|fact| fact.kind.is_value()),
            };
            if in_doubt && most_runs < 2 {
                doubtful.push((members[0], Duration::ZERO));
            }
        }
        doubtful
    }

    /// Whether `fact` holds nothing that could be random: a value that the scenario spells out, or
    /// a message with nothing like an id in it.
    fn is_literal(&self, fact: &Fact) -> bool {
        let written = |part: &str| {
            self.scenario
                .files
                .texts()
                .any(|(_, text)| text.contains(part))
        };
        if fact.kind.is_value() {
            let value = fact.text.trim_matches('"');
            return [SENSITIVE, UNKNOWN].contains(&value)
                || written(&format!("= {}", fact.text))
                || written(&format!("\"{value}\""));
        }
        let like_an_id = regex!(
            r"[A-Za-z0-9]+(?:-[A-Za-z0-9]+)+|[A-Za-z]*[0-9][A-Za-z0-9]{2,}|[A-Za-z]{3,}[0-9][A-Za-z0-9]*"
        );
        like_an_id
            .find_iter(&fact.text)
            .take(100)
            .all(|word| written(word.as_str()))
    }
}
