//! What is known about a cell once it has run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Digests, Steps};
use crate::axis::Axes;
use crate::message::{Finding, Mismatch};
use crate::outcome::OutcomeId;
use crate::scenario::{ScenarioName, Status};
use crate::yaml::is_default;

/// One cell of a result.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CellResult {
    pub scenario: ScenarioName,
    pub axes: Axes,
    pub status: Status,
    pub outcome: OutcomeId,
    /// What the harness noticed, such as a missing loader, or why the cell could not run.
    #[serde(flatten, with = "crate::message::stored_findings")]
    pub findings: Vec<Finding>,
    /// Of a flaky cell, the steps of the run that failed worst.
    pub steps: Steps,
    /// How often it ran.
    pub runs: u32,
    /// Of a flaky cell, how many runs went as `steps` did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failing_runs: Option<u32>,
    /// How it differs from its `expect` rule or its snapshot.
    #[serde(flatten, with = "crate::message::stored_mismatches_if_any")]
    pub mismatches: Vec<Mismatch>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub digests: Digests,
    /// The raw log.
    #[serde(default, skip_serializing_if = "is_default")]
    pub log: Option<PathBuf>,
}

impl CellResult {
    /// The time that its steps took, with the harness's own commands.
    pub fn millis(&self) -> u64 {
        self.steps
            .peek()
            .unwrap_or_default()
            .iter()
            .map(|step| step.usage.millis + step.usage.harness_millis)
            .sum()
    }
}
