//! The result of `upgrade`, which is also its JSON form.

use serde::Serialize;

use super::Move;
use crate::axis::{Axes, Axis, Version};
use crate::explain::{Cause, Suspects};
use crate::scenario::Status;
use crate::suite::Provenance;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The new versions add no error and no change.
    Clean,
    Breaks,
    /// The old versions fail too, which may hide what the new ones do.
    Unknown,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct UpgradeResult {
    #[serde(flatten)]
    pub provenance: Provenance,
    pub verdict: Verdict,
    /// Every upgrade that was tried.
    pub upgrades: Vec<Move>,
    pub culprits: Vec<Culprit>,
    /// The newest versions that were run together and add nothing. It is empty if none is known.
    pub newest_clean: Axes,
    pub new_warnings: Vec<String>,
    /// The errors and changes that the old versions have too.
    pub already_wrong: Vec<String>,
    pub notes: Vec<String>,
    pub cells: Vec<Trial>,
}

/// An upgrade that breaks the plan.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Culprit {
    pub axis: Axis,
    pub last_clean: Version,
    pub first_bad: Version,
    /// Versions between the two that could not be run, or failed in another way.
    pub untested: Vec<Version>,
    /// The other upgrades without which it breaks nothing.
    pub together_with: Vec<Axis>,
    /// What goes wrong with the first bad version.
    pub problems: Vec<String>,
    pub causes: Vec<Cause>,
    #[serde(flatten)]
    pub history: Suspects,
    /// The source changes between the two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compare: Option<String>,
}

/// A set of versions that was run.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Trial {
    pub axes: Axes,
    pub status: Status,
    /// How many errors and changes it has that the old versions lack.
    pub problems: usize,
}

impl UpgradeResult {
    /// Every text that may quote the configuration or its state.
    pub(super) fn texts_mut(&mut self) -> Vec<&mut String> {
        let mut texts: Vec<&mut String> = Vec::new();
        for culprit in &mut self.culprits {
            texts.extend(&mut culprit.problems);
            texts.extend(culprit.causes.iter_mut().map(|cause| &mut cause.text));
        }
        texts.extend(&mut self.new_warnings);
        texts.extend(&mut self.already_wrong);
        texts.extend(&mut self.notes);
        texts
    }
}
