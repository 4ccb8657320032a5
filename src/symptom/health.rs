//! What is wrong with an outcome, when nothing says what the bug is.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Evidence;
use crate::axis::Axes;
use crate::outcome::{Fact, Kind, Outcome, Presence};
use crate::scenario::{ChangeAction, Status};
use crate::text::regex;

/// The planned changes of `outcome` to objects that exist, and its drift. To create an object that
/// an earlier step applied is such a change too.
pub fn unwanted_changes(outcome: &Outcome) -> Vec<&Fact> {
    let mut applied = BTreeSet::new();
    let mut changes = Vec::new();
    for fact in &outcome.facts {
        let is_create = fact.action() == Some(ChangeAction::Create);
        let is_apply = fact
            .step
            .as_ref()
            .is_some_and(|step| step.as_str().starts_with("apply"));
        if fact.alters_existing() || (is_create && !is_apply && applied.contains(&fact.subject)) {
            changes.push(fact);
        }
        if is_create && is_apply {
            applied.insert(&fact.subject);
        } else if fact.action() == Some(ChangeAction::Delete) {
            applied.remove(&fact.subject);
        }
    }
    changes
}

/// Terraform's counts for the changes of one step, such as "1 to add, 1 to replace".
pub fn counts<'a>(facts: impl IntoIterator<Item = &'a Fact>) -> String {
    let numbers = facts
        .into_iter()
        .filter_map(Fact::action)
        .sorted()
        .dedup_with_count();
    let verb = |action| match action {
        ChangeAction::Create => "add".to_owned(),
        ChangeAction::Update => "change".to_owned(),
        ChangeAction::Delete => "destroy".to_owned(),
        other => other.to_string(),
    };
    numbers
        .map(|(number, action)| format!("{number} to {}", verb(action)))
        .join(", ")
}

/// The counts of the last step of `outcome` that changes an existing object, if any does.
fn unwanted_counts(outcome: &Outcome) -> Option<String> {
    let last = unwanted_changes(outcome)
        .into_iter()
        .rfind(|fact| fact.kind == Kind::Change)?;
    Some(counts(
        outcome.facts.iter().filter(|fact| fact.step == last.step),
    ))
}

/// The first thing to say of an outcome beyond its status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Remark {
    Symptom,
    #[strum(to_string = "files unread")]
    Unread,
    Changes,
    Drift,
    #[strum(to_string = "costly")]
    Cost,
    Warning,
}

impl Remark {
    pub fn on(outcome: &Outcome) -> Option<Self> {
        let remarks = [
            (Self::Symptom, outcome.symptom == Some(Presence::Present)),
            (Self::Unread, outcome.has(Kind::Unread)),
            (Self::Changes, unwanted_counts(outcome).is_some()),
            (Self::Drift, outcome.has(Kind::Drift)),
            (Self::Cost, outcome.has(Kind::Cost)),
            (Self::Warning, outcome.has(Kind::Warning)),
        ];
        remarks
            .into_iter()
            .find(|(_, applies)| *applies)
            .map(|(remark, _)| remark)
    }
}

/// A few words for how `outcome` ended. Only a cell with nothing to remark on is "ok".
pub fn label(outcome: &Outcome) -> String {
    match (outcome.status, Remark::on(outcome)) {
        (Status::Ok, Some(Remark::Changes)) => unwanted_counts(outcome).unwrap_or_default(),
        (Status::Ok, Some(remark)) => remark.to_string(),
        (status, _) => status.to_string(),
    }
}

/// What a cell with `outcome` does wrong, to follow "It": "plans 1 to replace". `None` if nothing.
pub fn what_happens(outcome: &Outcome) -> Option<String> {
    let counts = unwanted_counts(outcome);
    let text = match outcome.status {
        Status::Unavailable => return None,
        _ if outcome.symptom == Some(Presence::Present) => "shows the symptom",
        Status::Crash => "crashes",
        Status::Timeout => "times out",
        Status::Flaky => "goes wrong in some runs",
        Status::Error if outcome.has(Kind::Error) || counts.is_none() => "fails",
        _ if counts.is_some() => return counts.map(|counts| format!("plans {counts}")),
        _ if outcome.has(Kind::Drift) => "finds drift",
        _ if outcome.has(Kind::Cost) => "costs more",
        _ if outcome.has(Kind::Warning) => "gives a warning",
        _ => return None,
    };
    Some(text.to_owned())
}

/// Whether `outcome` is that of a program that does not understand the configuration.
fn cannot_read(outcome: &Outcome) -> bool {
    let unknown_syntax = regex!(
        r"(?i)^(?:Unsupported (?:block type|argument|Terraform Core version|attribute)|Invalid (?:resource type|data source|type specification|version constraint|provider configuration|block definition)|Call to unknown function|Unknown provider function|Reserved (?:block type|argument) name|Incompatible (?:provider|API) version|Experiment|Error (?:parsing|loading|reading config)|Unknown (?:root level key|token))|has no command named|flag provided but not defined|Usage: terraform"
    );
    let mut errors = outcome.facts.iter().filter(|fact| fact.kind == Kind::Error);
    outcome.status == Status::Error && errors.any(|fact| unknown_syntax.is_match(&fact.text))
}

/// What is normal among some cells, and so is no departure from health.
#[derive(Debug, Clone, Default)]
pub(super) struct Baseline {
    /// The changes and warnings of every cell that succeeds. A scenario that edits a variable
    /// between two steps means its change, and a deprecation may be older than the whole range.
    pub background: BTreeSet<Fact>,
    /// The oldest cells, as long as those cannot read the configuration.
    too_old: BTreeSet<Axes>,
}

impl Baseline {
    pub fn of(cells: &[&Evidence]) -> Self {
        let outcomes = cells.iter().map(|cell| &cell.outcome).collect_vec();
        let mut baseline = Self::default();
        if let Some(first_reader) = outcomes.iter().position(|outcome| !cannot_read(outcome)) {
            baseline.too_old = cells[..first_reader]
                .iter()
                .map(|cell| cell.axes.clone())
                .collect();
        }
        let succeeded = outcomes
            .iter()
            .filter(|outcome| outcome.status == Status::Ok && !outcome.has(Kind::Unread));
        let fact_sets = succeeded
            .clone()
            .map(|outcome| outcome.facts.iter().collect::<BTreeSet<_>>());
        let common = fact_sets
            .reduce(|common, facts| &common & &facts)
            .unwrap_or_default();
        // If nothing else sets any cell apart, changes that all of them plan are what there is to tell.
        let judged = cells.iter().filter(|cell| !baseline.is_too_old(cell));
        let cells_differ = !judged.map(|cell| &cell.outcome.id).all_equal();
        let counts_as_normal = |fact: &&Fact| {
            fact.kind == Kind::Warning || (cells_differ && succeeded.clone().count() > 1)
        };
        baseline.background = common
            .into_iter()
            .filter(counts_as_normal)
            .cloned()
            .collect();
        baseline
    }

    fn is_too_old(&self, cell: &Evidence) -> bool {
        self.too_old.contains(&cell.axes) || cell.outcome.has(Kind::Unread)
    }

    /// Whether `cell` departs from health.
    pub fn presence(&self, cell: &Evidence) -> Presence {
        let outcome = &cell.outcome;
        if self.is_too_old(cell) {
            return Presence::Unknown;
        }
        let remarks = outcome
            .facts
            .iter()
            .filter(|fact| matches!(fact.kind, Kind::Warning | Kind::Cost));
        let mut departures = remarks.chain(unwanted_changes(outcome));
        if outcome.status != Status::Ok || departures.any(|fact| !self.background.contains(fact)) {
            Presence::Present
        } else {
            Presence::Absent
        }
    }
}
