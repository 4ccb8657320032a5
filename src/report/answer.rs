//! What comes first in every format: what goes wrong, in which versions, and which to use.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::details::Details;
use super::grid::Grid;
use super::wording;
use crate::bisect::{BisectResult, Segment};
use crate::outcome::{Kind, Outcome, OutcomeId, Presence};
use crate::runner::CellResult;
use crate::scenario::Status;
use crate::suite::ScenarioResult;
use crate::symptom::{Origin, health};
use crate::text::count;

type Outcomes = BTreeMap<OutcomeId, Outcome>;

/// The outcomes of one scenario, in words.
pub struct OutcomeWords<'a> {
    outcomes: Vec<&'a Outcome>,
    labels: HashMap<&'a OutcomeId, String>,
}

impl<'a> OutcomeWords<'a> {
    pub fn new(all: &'a Outcomes, cells: impl IntoIterator<Item = &'a CellResult>) -> Self {
        let ids = cells.into_iter().map(|cell| &cell.outcome).unique();
        let found = ids.filter_map(|id| all.get_key_value(id)).collect_vec();
        Self {
            labels: found
                .iter()
                .map(|(id, outcome)| (*id, health::label(outcome)))
                .collect(),
            outcomes: found.into_iter().map(|(_, outcome)| outcome).collect(),
        }
    }

    /// A few words for how a cell ended: its status, or what there is to remark on if that is ok.
    pub fn label(&self, id: &OutcomeId, status: Status) -> String {
        match self.labels.get(id) {
            Some(label) if status == Status::Ok => label.clone(),
            _ => status.to_string(),
        }
    }

    /// The status whose colour goes with [`Self::label`].
    pub fn tint(&self, id: &OutcomeId, status: Status) -> Status {
        if status == Status::Ok && self.label(id, status) != "ok" {
            Status::Flaky
        } else {
            status
        }
    }

    /// The lines of `outcome`, of which `example` is a cell.
    pub fn details(&self, outcome: Option<&Outcome>, example: Option<&CellResult>) -> Details {
        /// Past this many outcomes, comparing each with all would be slow and would fold little.
        const MAX_COMPARED: usize = 26;
        let siblings = if self.outcomes.len() <= MAX_COMPARED {
            &self.outcomes[..]
        } else {
            &[]
        };
        outcome
            .map(|outcome| Details::of(outcome, example, siblings))
            .unwrap_or_default()
    }
}

/// What goes wrong in a scenario's cells and where, then where nothing does. It is `None` if there
/// is only one outcome, or if nothing goes wrong.
pub fn of_run(scenario: &ScenarioResult, grid: &Grid, outcomes: &Outcomes) -> Option<String> {
    const NAMED: usize = 3;
    let (mut wrong, mut clean) = (Vec::new(), Vec::new());
    for (id, cells) in grid
        .groups
        .iter()
        .filter(|(_, cells)| cells[0].status != Status::Unavailable)
    {
        let outcome = outcomes.get(*id)?;
        let place = match wording::place(&scenario.conditions, id) {
            Some(place) => format!("with {place}"),
            None => format!("in {}", count(cells.len(), "cell")),
        };
        match health::what_happens(outcome) {
            Some(what) => wrong.push(format!("It {what} {place}.")),
            None if !outcome.has(Kind::Unread) => clean.push(format!("It is clean {place}.")),
            None => {}
        }
    }
    if wrong.is_empty() || wrong.len() + clean.len() < 2 {
        return None;
    }
    Some(
        wrong
            .into_iter()
            .take(NAMED)
            .chain(clean.into_iter().take(1))
            .join(" "),
    )
}

/// The headline of a bisect, with the versions to use.
pub fn of_bisect(result: &BisectResult) -> String {
    [&result.headline]
        .into_iter()
        .chain(&result.advice)
        .join(" ")
}

/// What a bisect took to be the bug, and why. The headline says it if any departure from health counted.
pub fn symptom(result: &BisectResult) -> Option<String> {
    let symptom = result.symptom.as_ref()?;
    let origin = match symptom.origin {
        Origin::Match => "from `match`",
        Origin::Rule => "as the scenario's rule describes it",
        Origin::ReportedCell => "as the reported version shows it",
        Origin::Health => return None,
    };
    Some(format!("Symptom: {} ({origin}).", symptom.text))
}

/// One segment of a bisect, as a table shows it.
pub struct Row {
    pub versions: String,
    /// Whether those versions have the symptom. It is empty if no version has.
    pub affected: &'static str,
    pub label: String,
    pub tint: Status,
    pub summary: String,
}

pub fn rows(result: &BisectResult) -> Vec<Row> {
    let words = OutcomeWords::new(&result.outcomes, &result.cells);
    let any_affected = result
        .segments
        .iter()
        .any(|segment| segment.symptom == Some(Presence::Present));
    let row = |segment: &Segment| {
        let steps = example(result, segment)
            .and_then(|cell| cell.steps.peek().ok())
            .unwrap_or_default();
        let mut summary = wording::segment_summary(segment);
        let plans_nothing = steps
            .last()
            .is_some_and(|last| last.command.plans() && last.changes.is_empty());
        if summary.is_empty() && segment.status == Status::Ok && plans_nothing {
            summary = "no changes".to_owned();
        }
        Row {
            versions: segment.range(),
            affected: match segment.symptom {
                Some(Presence::Present) => "affected",
                Some(Presence::Absent) if any_affected => "not affected",
                Some(Presence::Unknown) => "unknown",
                _ => "",
            },
            label: words.label(&segment.outcome, segment.status),
            tint: words.tint(&segment.outcome, segment.status),
            summary,
        }
    };
    result.segments.iter().map(row).collect()
}

/// The lines of the first segment that has the symptom: what goes wrong, in full.
pub fn affected_details(result: &BisectResult) -> Option<(String, Details)> {
    let segment = result
        .segments
        .iter()
        .find(|segment| segment.symptom == Some(Presence::Present))?;
    let words = OutcomeWords::new(&result.outcomes, &result.cells);
    Some((
        segment.first.to_string(),
        words.details(
            result.outcomes.get(&segment.outcome),
            example(result, segment),
        ),
    ))
}

/// A cell with the outcome of `segment`.
pub fn example<'a>(result: &'a BisectResult, segment: &Segment) -> Option<&'a CellResult> {
    let is_first = |cell: &CellResult| {
        cell.axes
            .get(&result.axis)
            .and_then(|value| value.revision())
            == Some(&segment.first)
    };
    result
        .cells
        .iter()
        .filter(|cell| cell.outcome == segment.outcome)
        .min_by_key(|cell| !is_first(cell))
}
