//! The symptom: the part of an outcome that is the bug. Everything here is pure.
//!
//! A command has one [`Symptom`]. It comes from the first of these that exists: `match`; the rule
//! that fits the reported cell, if it describes a failure or singles that cell out; what is wrong
//! with the reported cell; and any departure from health.

pub mod health;
mod likeness;
mod rule;
mod sign;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use self::health::Baseline;
pub use self::likeness::is_same_message;
use self::rule::RuleSymptom;
use self::sign::Sign;
use crate::axis::{Axes, Profile};
use crate::outcome::{Fact, Kind, Outcome, Presence, StepResult};
use crate::scenario::{Pattern, Scenario, Status};

/// What one cell showed.
#[derive(Debug, Clone)]
pub struct Evidence {
    pub axes: Axes,
    pub outcome: Outcome,
    /// The steps of each different run.
    pub runs: Vec<Vec<StepResult>>,
}

/// Where a symptom came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Match,
    Rule,
    ReportedCell,
    /// Nothing says what the bug is, so any departure from health counts.
    Health,
}

/// A symptom as a result tells it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SymptomRecord {
    pub origin: Origin,
    /// A phrase, such as `the crash "nil map"`.
    pub text: String,
}

/// The cell in which the reporter saw the bug.
#[derive(Clone, Copy)]
pub struct Reported<'a> {
    pub axes: &'a Axes,
    /// Whether the scenario names it under `reported`, and it is not merely the only one given.
    pub is_explicit: bool,
}

/// The test that says whether a cell has the bug.
#[derive(Debug, Clone)]
pub struct Symptom(Test);

#[derive(Debug, Clone)]
enum Test {
    Match(Pattern),
    Rule(Box<RuleSymptom>),
    Sign(Sign),
    Unhealthy(Baseline),
}

impl Symptom {
    /// The symptom of `scenario`, given the `cells` that have run. They are in order, oldest first.
    pub fn of(
        scenario: &Scenario,
        profile: Profile,
        reported: Option<Reported>,
        cells: &[Evidence],
    ) -> Self {
        if let Some(pattern) = &scenario.symptom {
            return Self(Test::Match(pattern.clone()));
        }
        let cells: Vec<&Evidence> = cells
            .iter()
            .filter(|cell| cell.outcome.status != Status::Unavailable)
            .collect();
        let baseline = Baseline::of(&cells);
        let reported_cell = reported.and_then(|reported| {
            cells
                .iter()
                .copied()
                .find(|cell| cell.axes == *reported.axes)
        });
        let is_explicit = reported.is_some_and(|reported| reported.is_explicit);
        let sign = reported_cell.and_then(|cell| Sign::of(cell, &cells, &baseline, is_explicit));
        if let Some(mut rule) = RuleSymptom::of(&scenario.expect, profile, reported, &cells) {
            if let (Some(cell), Some(sign)) = (reported_cell, sign) {
                rule.accept_likes_of(cell, sign);
            }
            return Self(Test::Rule(Box::new(rule)));
        }
        Self(sign.map_or(Test::Unhealthy(baseline), Test::Sign))
    }

    pub fn origin(&self) -> Origin {
        match self.0 {
            Test::Match(_) => Origin::Match,
            Test::Rule(_) => Origin::Rule,
            Test::Sign(_) => Origin::ReportedCell,
            Test::Unhealthy(_) => Origin::Health,
        }
    }

    pub fn presence(&self, cell: &Evidence) -> Presence {
        let outcome = &cell.outcome;
        if outcome.status == Status::Unavailable {
            return Presence::Unknown;
        }
        let presence = match &self.0 {
            Test::Match(_) => outcome.symptom.unwrap_or(Presence::Unknown),
            Test::Rule(rule) => rule.presence(cell),
            Test::Sign(sign) => sign.presence(cell),
            Test::Unhealthy(baseline) => baseline.presence(cell),
        };
        // A core that passed over the files cannot be said to be free of the bug.
        if presence == Presence::Absent && outcome.has(Kind::Unread) {
            Presence::Unknown
        } else {
            presence
        }
    }

    /// The facts of the reported cell that the symptom consists of. There are none if it comes from
    /// `match`, or is any departure from health.
    pub fn facts(&self) -> BTreeSet<Fact> {
        match &self.0 {
            Test::Sign(sign) => sign.facts(),
            Test::Rule(rule) => rule.likeness().map(Sign::facts).unwrap_or_default(),
            Test::Match(_) | Test::Unhealthy(_) => BTreeSet::new(),
        }
    }

    pub fn record(&self) -> SymptomRecord {
        let text = match &self.0 {
            Test::Match(pattern) => format!("text that matches /{pattern}/"),
            Test::Rule(rule) => rule.describe(),
            Test::Sign(sign) => sign.describe(),
            Test::Unhealthy(_) => {
                "any failure, change to an existing object, or new warning".to_owned()
            }
        };
        SymptomRecord {
            origin: self.origin(),
            text,
        }
    }
}

#[cfg(test)]
pub(crate) mod tests;
