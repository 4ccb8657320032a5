//! Outcomes: what a cell showed, freed of noise. Everything here is pure.
//!
//! A run of a cell becomes a sorted list of [`Fact`]s. Noise that is known beforehand is taken out
//! of their text; noise that only a second run reveals is learned, as [`Noise`], and taken out after.

mod expect;
mod fact;
mod index;
mod noise;
mod normalise;
mod steadiness;
mod step;
mod template;

use std::collections::BTreeSet;

pub use expect::{judge, meets};
pub use fact::{Fact, Kind, facts};
use itertools::Itertools;
pub use noise::Noise;
use serde::{Deserialize, Serialize};
pub use steadiness::{CellRuns, has_clock, review, runs_to_see};
pub use step::{Limit, StepResult, Usage};

use crate::scenario::Status;
use crate::store::Digest;
use crate::text::shorten;
use crate::yaml::checked_text;

checked_text!(
    /// The same for the same behaviour, on any machine.
    OutcomeId,
    "[0-9a-f]{12}",
    "an outcome's id"
);

/// Whether a cell has the symptom.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    Present,
    Absent,
    /// The cell failed earlier or in another way, which may have hidden it.
    Unknown,
}

/// What a cell showed, without noise.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    pub id: OutcomeId,
    pub status: Status,
    /// The most telling fact, on one line.
    pub summary: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symptom: Option<Presence>,
    pub facts: Vec<Fact>,
}

impl Outcome {
    pub fn new(status: Status, facts: Vec<Fact>) -> Self {
        let identity = format!("{status}\n{}", facts.iter().map(Fact::canonical).join("\n"));
        let id = Digest::of(identity)
            .short(12)
            .parse()
            .expect("a digest is hex");
        // On a tie, prefer the fact from the last step.
        let telling = facts
            .iter()
            .filter(|fact| fact.kind != Kind::Exit || status != Status::Ok || facts.len() == 1);
        let steps = facts.iter().map(|fact| &fact.step).dedup().collect_vec();
        let rank = |fact: &&Fact| {
            let step = steps.iter().position(|step| **step == fact.step);
            (!fact.sometimes, fact.rank(), std::cmp::Reverse(step))
        };
        let mut summary = telling
            .min_by_key(rank)
            .map(|fact| shorten(&fact.headline(), 300))
            .unwrap_or_default();
        if status == Status::Error
            && !facts
                .iter()
                .any(|fact| matches!(fact.kind, Kind::Exit | Kind::Symptom | Kind::Limit))
        {
            summary.insert_str(0, "exit 0 despite: ");
        }
        Self {
            id,
            status,
            summary,
            symptom: None,
            facts,
        }
    }

    /// A cell that the harness could not run.
    pub fn unavailable(reason: &str) -> Self {
        Self::new(
            Status::Unavailable,
            vec![Fact::of_cell(Kind::Unavailable, reason)],
        )
    }

    /// This outcome when only the presence of a symptom matters. Any other failure stays as it is.
    pub fn following(self, pattern: &str, present: bool) -> Self {
        let (symptom, verb) = match (present, self.status) {
            (true, _) => (Presence::Present, "shows"),
            (false, Status::Ok) if !self.has(Kind::Unread) => (Presence::Absent, "does not show"),
            (false, _) => {
                return Self {
                    symptom: Some(Presence::Unknown),
                    ..self
                };
            }
        };
        let facts = vec![Fact::of_cell(Kind::Symptom, &format!("{verb} /{pattern}/"))];
        // Whether a cell with the symptom also fails is beside the point, so the id leaves it out.
        Self {
            symptom: Some(symptom),
            status: self.status,
            ..Self::new(Status::Ok, facts)
        }
    }

    /// One outcome for the runs of a cell: theirs if they agree, else a flaky one.
    pub fn of_runs(runs: Vec<Self>) -> Option<Self> {
        let mut runs = runs
            .into_iter()
            .unique_by(|run| run.id.clone())
            .sorted_by_key(|run| (run.facts.len(), run.id.clone()))
            .collect_vec();
        if runs.len() <= 1 {
            return runs.pop();
        }
        let sets = runs
            .iter()
            .map(|run| run.facts.iter().collect::<BTreeSet<_>>())
            .collect_vec();
        let all = runs.iter().rev().flat_map(|run| &run.facts).unique();
        let steps = all.clone().map(|fact| &fact.step).unique().collect_vec();
        let marked = all
            .sorted_by_key(|fact| (steps.iter().position(|step| **step == fact.step), *fact))
            .map(|fact| Fact {
                sometimes: !sets.iter().all(|set| set.contains(fact)),
                ..fact.clone()
            });
        let seen = |symptom| runs.iter().any(|run| run.symptom == Some(symptom));
        let symptom = [Presence::Present, Presence::Absent, Presence::Unknown]
            .into_iter()
            .find(|symptom| seen(*symptom));
        Some(Self {
            symptom,
            ..Self::new(Status::Flaky, marked.collect())
        })
    }

    /// Whether it shows neither a failure nor the symptom.
    pub fn is_fine(&self) -> bool {
        self.status == Status::Ok
            && self.symptom != Some(Presence::Present)
            && self.facts.iter().all(|fact| fact.kind != Kind::Cost)
    }

    /// Whether any fact is of this `kind`.
    pub fn has(&self, kind: Kind) -> bool {
        self.facts.iter().any(|fact| fact.kind == kind)
    }

    /// Every fact, as text.
    pub fn lines(&self) -> String {
        self.facts.iter().map(Fact::canonical).join("\n")
    }
}
