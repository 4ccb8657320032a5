//! What is wrong with the reported cell, and whether another cell has that too.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Evidence;
use super::health::{Baseline, unwanted_changes};
use super::likeness::is_same_message;
use crate::axis::StepId;
use crate::outcome::{Fact, Kind, Outcome, Presence};
use crate::scenario::{ChangeAction, Status};
use crate::terraform::Subcommand;
use crate::text::{count, shorten};

/// The worst thing that the reported cell showed.
#[derive(Debug, Clone)]
pub enum Sign {
    /// Its crash, its errors or its warnings. Any one of them, in any words, is the symptom.
    Messages(Vec<Fact>),
    /// Its changes to existing objects, each with the mildest change of that object that counts.
    Changes(Vec<(Fact, Harm)>),
    /// A limit that it exceeded, an exit code with no message, or what it cost.
    Exactly(Vec<Fact>),
    /// A value that some other cell lacks.
    Value(Fact),
    /// The lack of a value that some other cell has.
    MissingValue(Fact),
}

/// How much a change does to an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    InPlace,
    Loses,
}

impl Harm {
    fn of(change: &Fact) -> Self {
        if change.kind == Kind::Drift || change.action() == Some(ChangeAction::Update) {
            Self::InPlace
        } else {
            Self::Loses
        }
    }
}

impl Sign {
    /// `None` if `reported` is healthy. Only if it `is_explicit` can a mere value be its symptom.
    pub(super) fn of(
        reported: &Evidence,
        cells: &[&Evidence],
        baseline: &Baseline,
        is_explicit: bool,
    ) -> Option<Self> {
        let outcome = &reported.outcome;
        let of_kind = |kind| {
            outcome
                .facts
                .iter()
                .filter(|fact| fact.kind == kind)
                .cloned()
                .collect_vec()
        };
        let is_new = |fact: &Fact| !baseline.background.contains(fact);
        let changes = unwanted_changes(outcome).into_iter().cloned().collect_vec();
        let changes_where = |wanted: &dyn Fn(&Fact) -> bool| {
            let chosen = changes.iter().filter(|fact| wanted(fact));
            Self::Changes(
                chosen
                    .map(|fact| (fact.clone(), least_harm(fact, cells)))
                    .collect(),
            )
        };
        let mut candidates = Vec::new();
        if outcome.status != Status::Ok {
            // With `-detailed-exitcode`, exit code 2 only says that there are changes.
            let exits = of_kind(Kind::Exit)
                .into_iter()
                .filter(|exit| exit.text != "2" || changes.is_empty());
            candidates.extend([
                Self::Messages(of_kind(Kind::Crash)),
                Self::Exactly(of_kind(Kind::Limit)),
                Self::Messages(of_kind(Kind::Error)),
                Self::Exactly(exits.collect()),
            ]);
        }
        let is_of_plan = |fact: &Fact| {
            fact.step
                .as_ref()
                .is_some_and(|step| !step.as_str().starts_with("apply"))
        };
        candidates.extend([
            changes_where(&is_new),
            Self::Exactly(of_kind(Kind::Cost)),
            Self::Messages(of_kind(Kind::Warning).into_iter().filter(is_new).collect()),
            changes_where(&is_of_plan),
        ]);
        if cells
            .iter()
            .all(|cell| baseline.presence(cell) != Presence::Present)
        {
            if is_explicit {
                candidates.extend(differing_value(reported, cells));
            }
            candidates.extend([
                changes_where(&|_| true),
                Self::Messages(of_kind(Kind::Warning)),
            ]);
        }
        candidates
            .into_iter()
            .find(|sign| !sign.all_facts().is_empty())
    }

    fn all_facts(&self) -> Vec<&Fact> {
        match self {
            Self::Messages(facts) | Self::Exactly(facts) => facts.iter().collect(),
            Self::Changes(changes) => changes.iter().map(|(fact, _)| fact).collect(),
            Self::Value(fact) | Self::MissingValue(fact) => vec![fact],
        }
    }

    pub fn facts(&self) -> BTreeSet<Fact> {
        self.all_facts().into_iter().cloned().collect()
    }

    /// Whether `outcome` has it.
    pub fn is_in(&self, outcome: &Outcome) -> bool {
        let same_place = |one: &Fact, other: &Fact| {
            (&one.step, one.kind, &one.subject) == (&other.step, other.kind, &other.subject)
        };
        let has = |wanted: &Fact| {
            outcome
                .facts
                .iter()
                .any(|fact| same_place(fact, wanted) && fact.text == wanted.text)
        };
        match self {
            Self::Messages(messages) => {
                let mut pairs = messages.iter().cartesian_product(&outcome.facts);
                pairs.any(|(message, fact)| {
                    message.kind == fact.kind && is_same_message(&message.text, &fact.text)
                })
            }
            Self::Changes(changes) => unwanted_changes(outcome).into_iter().any(|fact| {
                changes
                    .iter()
                    .any(|(change, least)| same_place(change, fact) && Harm::of(fact) >= *least)
            }),
            // An exit code that now comes with an error is another failure.
            Self::Exactly(facts) => facts
                .iter()
                .any(|fact| has(fact) && !(fact.kind == Kind::Exit && outcome.has(Kind::Error))),
            Self::Value(fact) => has(fact),
            Self::MissingValue(fact) => outcome.status == Status::Ok && !has(fact),
        }
    }

    pub fn presence(&self, cell: &Evidence) -> Presence {
        let mut steps = self.all_facts().into_iter().map(|fact| fact.step.as_ref());
        if self.is_in(&cell.outcome) {
            Presence::Present
        } else if cell.outcome.status == Status::Ok
            || steps.all(|step| step.is_some_and(|step| got_past(cell, step)))
        {
            Presence::Absent
        } else {
            Presence::Unknown
        }
    }

    pub fn describe(&self) -> String {
        let facts = self.all_facts();
        let first = facts[0];
        let text = match self {
            Self::Messages(_) => {
                let message = Fact {
                    kind: Kind::Error,
                    sometimes: false,
                    ..first.clone()
                }
                .headline();
                format!("the {} \"{}\"", first.kind, shorten(&message, 200))
            }
            Self::Changes(_) => match first.action() {
                Some(ChangeAction::Create) => format!("a plan to create {} again", first.subject),
                Some(ChangeAction::Delete) => format!("a plan to destroy {}", first.subject),
                Some(action) => format!("a plan to {action} {}", first.subject),
                None => format!("drift of {}", first.subject),
            },
            Self::Exactly(_) | Self::Value(_) => shorten(&first.headline(), 200),
            Self::MissingValue(_) => format!("the lack of {}", shorten(&first.headline(), 200)),
        };
        if facts.len() == 1 {
            text
        } else {
            format!("{text}, or {} like it", count(facts.len() - 1, "other"))
        }
    }
}

/// If some cell leaves the object alone, any change to it is unwanted. If none does, the scenario
/// means to change it, and only as much harm as the reported cell does is the symptom.
fn least_harm(change: &Fact, cells: &[&Evidence]) -> Harm {
    let leaves_it_alone = |cell: &&Evidence| {
        let touches = |fact: &Fact| fact.step == change.step && fact.subject == change.subject;
        cell.outcome.status == Status::Ok && !cell.outcome.facts.iter().any(touches)
    };
    if cells.iter().any(leaves_it_alone) {
        Harm::InPlace
    } else {
        Harm::of(change)
    }
}

/// A fact in which `reported` differs from the nearest cell that succeeds with another outcome.
fn differing_value(reported: &Evidence, cells: &[&Evidence]) -> Option<Sign> {
    let position = cells.iter().position(|cell| cell.axes == reported.axes)?;
    let differs = |(_, cell): &(usize, &&Evidence)| {
        cell.outcome.status == Status::Ok
            && cell.outcome.id != reported.outcome.id
            && !cell.outcome.has(Kind::Unread)
    };
    let (_, other) = cells
        .iter()
        .enumerate()
        .filter(differs)
        .min_by_key(|(index, _)| index.abs_diff(position))?;
    let only_in = |one: &Outcome, other: &Outcome| {
        let others: BTreeSet<_> = other.facts.iter().collect();
        one.facts
            .iter()
            .rev()
            .filter(|fact| !others.contains(fact))
            .min_by_key(|fact| fact.rank())
            .cloned()
    };
    match only_in(&reported.outcome, &other.outcome) {
        Some(fact) => Some(Sign::Value(fact)),
        None => only_in(&other.outcome, &reported.outcome).map(Sign::MissingValue),
    }
}

/// Whether the step `id` did its work in every run of `cell`, whatever failed after it.
fn got_past(cell: &Evidence, id: &StepId) -> bool {
    let in_run =
        |steps: &Vec<crate::outcome::StepResult>| match steps.iter().find(|step| step.id == *id) {
            Some(step) => {
                step.status == Status::Ok || (step.command != Subcommand::Shell && step.worked())
            }
            // The first `init` is listed only if it fails.
            None => id.as_str() == "init",
        };
    !cell.runs.is_empty() && cell.runs.iter().all(in_run)
}
