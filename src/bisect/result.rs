//! The result of `bisect`, which is also its JSON form.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::axis::{Axes, Axis, Revision};
use crate::explain::{Cause, Condition, Suspects};
use crate::outcome::{Outcome, OutcomeId, Presence};
use crate::runner::CellResult;
use crate::scenario::{ScenarioName, Status};
use crate::suite::Provenance;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BisectResult {
    #[serde(flatten)]
    pub provenance: Provenance,
    pub scenario: ScenarioName,
    pub title: Option<String>,
    pub issue: Option<String>,
    pub axis: Axis,
    /// Where the other axes were held.
    pub fixed: Axes,
    /// How many versions the range has.
    pub versions: usize,
    /// How many of them were run.
    pub probes: usize,
    /// The answer in a sentence.
    pub headline: String,
    /// Which versions to use, if any has the symptom.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// What was taken to be the bug, and why. Results of the first release do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symptom: Option<crate::symptom::SymptomRecord>,
    pub segments: Vec<Segment>,
    pub boundaries: Vec<Boundary>,
    /// Where each outcome is seen, if other images or variants were tried too.
    pub conditions: Vec<Condition>,
    /// What else a reader has to know: controls, choices that were made, and doubts.
    pub notes: Vec<String>,
    /// How the reported cell differs from what the scenario expects of it.
    #[serde(flatten, with = "crate::message::stored_mismatches")]
    pub mismatches: Vec<crate::message::Mismatch>,
    /// Whether versions that could not run leave a boundary, or an end of the range, uncertain.
    pub incomplete: bool,
    pub outcomes: BTreeMap<OutcomeId, Outcome>,
    /// Every cell that was run: the probes in order, then the others.
    pub cells: Vec<CellResult>,
}

/// A stretch of versions with one outcome.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Segment {
    pub first: Revision,
    pub last: Revision,
    pub status: Status,
    pub outcome: OutcomeId,
    pub summary: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symptom: Option<Presence>,
    pub tested: Vec<Revision>,
    /// Not run: they lie between versions that agree.
    pub inferred: Vec<Revision>,
    /// For a flaky segment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
}

impl Segment {
    /// `1.0.0 .. 1.2.0`, or the one version.
    pub fn range(&self) -> String {
        if self.first == self.last {
            self.first.to_string()
        } else {
            format!("{} .. {}", self.first, self.last)
        }
    }
}

/// How often a flaky failure showed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rate {
    pub failing: u32,
    pub runs: u32,
}

impl Rate {
    /// The share of the rarer of the two outcomes.
    pub fn rarer(self) -> f64 {
        f64::from(self.failing.min(self.runs.saturating_sub(self.failing)))
            / f64::from(self.runs.max(1))
    }
}

/// What a boundary means for the bug.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BoundaryKind {
    Introduced,
    Gone,
    /// A newer line starts with the bug because its fix came later, and was backported.
    PredatesFix,
    /// The symptom is first seen here. Every older version fails in another way, which may hide it.
    FirstSeen,
    /// Every newer version fails in another way, which may hide it.
    LastSeen,
    /// The outcome changes, and the symptom neither comes nor goes.
    Changed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Boundary {
    pub before: Revision,
    pub after: Revision,
    /// Versions between the two that could not be run, or failed in another way than `match`.
    pub untested: Vec<Revision>,
    pub turn: BoundaryKind,
    /// Beside a flaky segment: the chance that a version as flaky would have been seen to be so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
    /// The confirmed ones first, then candidates from the most to the least likely.
    pub causes: Vec<Cause>,
    /// Where the newer side panics, or else the older.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crash_site: Option<crate::terraform::CrashSite>,
    /// The likely commits.
    #[serde(flatten)]
    pub history: Suspects,
    /// The source changes between the two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compare: Option<String>,
}
