//! What a cell does wrong that the old versions do not. This is pure.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::outcome::{Fact, Kind, StepResult};
use crate::scenario::ChangeAction;
use crate::symptom::{Evidence, is_same_message};

/// One thing that keeps a plan from being clean. The worst kind is first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Problem {
    /// An error, a crash or a limit.
    Failure(Fact),
    /// The object at an address is created, replaced, destroyed or forgotten.
    Action(String, ChangeAction),
    /// An attribute of the object at an address is updated.
    Update(String, String),
    /// An output gets another value.
    Output(String),
}

impl Problem {
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failure(_))
    }

    /// Whether `other` is this problem, though another version may word it differently.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Failure(one), Self::Failure(other)) => is_same_fact(one, other),
            _ => self == other,
        }
    }
}

fn is_same_fact(one: &Fact, other: &Fact) -> bool {
    // Some versions name no block.
    let is_same_place =
        one.subject == other.subject || one.subject.is_empty() || other.subject.is_empty();
    one.kind == other.kind && is_same_place && is_same_message(&one.text, &other.text)
}

/// The errors, crashes and limits of `cell`, in any of its runs.
pub(super) fn failures(cell: &Evidence) -> Vec<&Fact> {
    let facts = cell.outcome.facts.iter();
    facts
        .filter(|fact| matches!(fact.kind, Kind::Error | Kind::Crash | Kind::Limit))
        .collect()
}

/// The changes that one run plans in its last step.
fn changes(run: &[StepResult]) -> BTreeSet<Problem> {
    let mut found = BTreeSet::new();
    for change in run.last().iter().flat_map(|step| &step.changes) {
        let address = change.address.clone();
        match change.action {
            ChangeAction::Update if !change.attributes.is_empty() => {
                let attributes = change.attributes.iter();
                found.extend(attributes.map(|name| Problem::Update(address.clone(), name.clone())));
            }
            ChangeAction::NoOp | ChangeAction::Read | ChangeAction::Move | ChangeAction::Import => {
            }
            action => drop(found.insert(Problem::Action(address, action))),
        }
    }
    found
}

/// Whether `cell` has no failure and plans nothing.
pub(super) fn is_spotless(cell: &Evidence) -> bool {
    failures(cell).is_empty() && cell.runs.iter().all(|run| changes(run).is_empty())
}

/// The problems that `cell` has in every run, and `old` in none. Outputs count only if both start
/// from one state: two applies may give different ones by chance.
pub(super) fn added(cell: &Evidence, old: &Evidence, same_state: bool) -> Vec<Problem> {
    let (before, now) = (failures(old), failures(cell));
    let is_among = |fact: &Fact, all: &[&Fact]| all.iter().any(|other| is_same_fact(fact, other));
    let mut problems = Vec::new();
    // An old failure hides what comes after it, so that is not known to be new.
    if before.iter().all(|fact| is_among(fact, &now)) {
        let new = now
            .iter()
            .filter(|fact| !fact.sometimes && !is_among(fact, &before));
        problems.extend(new.map(|fact| Problem::Failure((*fact).clone())));
    }
    if !before.is_empty() {
        return problems;
    }
    let planned_before: BTreeSet<_> = old.runs.iter().flat_map(|run| changes(run)).collect();
    let always = cell
        .runs
        .iter()
        .map(|run| changes(run))
        .reduce(|all, run| &all & &run);
    for problem in always.unwrap_or_default() {
        let was_replaced = matches!(&problem, Problem::Update(address, _)
            if planned_before.contains(&Problem::Action(address.clone(), ChangeAction::Replace)));
        if !planned_before.contains(&problem) && !was_replaced {
            problems.push(problem);
        }
    }
    if same_state && now.is_empty() {
        let old_outputs: BTreeSet<_> = old
            .outcome
            .facts
            .iter()
            .map(|fact| (&fact.subject, &fact.text))
            .collect();
        for fact in cell
            .outcome
            .facts
            .iter()
            .filter(|fact| fact.kind == Kind::Output)
        {
            if !fact.sometimes
                && !fact.has_noise()
                && !old_outputs.contains(&(&fact.subject, &fact.text))
            {
                problems.push(Problem::Output(fact.subject.clone()));
            }
        }
    }
    problems.sort();
    problems
}

/// The lines of `cell` that tell `problems`.
pub(super) fn describe(cell: &Evidence, problems: &[Problem]) -> Vec<String> {
    let last = cell
        .runs
        .first()
        .and_then(|run| run.last())
        .map(|step| &step.id);
    let planned = cell
        .outcome
        .facts
        .iter()
        .filter(|fact| fact.kind == Kind::Change && fact.step.as_ref() == last);
    let planned = planned.into_group_map_by(|fact| &fact.subject);
    let line = |problem: &Problem| match problem {
        Problem::Failure(fact) => fact.to_string(),
        Problem::Action(address, _) | Problem::Update(address, _) => match planned.get(address) {
            Some(facts) => format!("{address}: {}", facts[0].text),
            None => format!("{address}: changes"),
        },
        Problem::Output(name) => format!("The output {name} gets another value."),
    };
    problems.iter().map(line).unique().collect()
}

/// Everything that `cell` does wrong, in words.
pub(super) fn describe_all(cell: &Evidence) -> Vec<String> {
    let mut problems = failures(cell)
        .into_iter()
        .cloned()
        .map(Problem::Failure)
        .collect_vec();
    if problems.is_empty() {
        problems.extend(cell.runs.iter().flat_map(|run| changes(run)));
    }
    describe(cell, &problems)
}

/// The warnings of `cell` that `old` does not give.
pub(super) fn new_warnings(cell: &Evidence, old: &Evidence) -> Vec<String> {
    let is_warning = |fact: &&Fact| fact.kind == Kind::Warning;
    let before = old.outcome.facts.iter().filter(is_warning).collect_vec();
    let now = cell.outcome.facts.iter().filter(is_warning);
    let new = now.filter(|fact| !before.iter().any(|other| is_same_fact(fact, other)));
    new.map(Fact::to_string).collect()
}
