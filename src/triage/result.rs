//! The result of `triage`, which is also its JSON form.

use serde::Serialize;

use crate::axis::{Axes, Axis, Profile, Version};
use crate::bisect::BisectResult;
use crate::outcome::Presence;

/// Whether the reported symptom was seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Reproduced,
    /// The report's configuration ran, and showed something else.
    NotReproduced,
    /// The report lacks something, or what it needs cannot be had here.
    Incomplete,
}

/// Everything that `triage` found out about one issue.
#[derive(Debug, Clone, Serialize)]
pub struct TriageResult {
    pub verdict: Verdict,
    pub profile: Profile,
    /// What the issue says goes wrong.
    pub claim: Option<String>,
    /// The cell that showed it.
    pub cell: Option<Axes>,
    /// What that cell showed.
    pub observed: Option<String>,
    /// Each guess, repair and substitution that the verdict rests on.
    pub assumed: Vec<String>,
    /// What to ask the reporter for.
    pub missing: Vec<String>,
    /// Each run that did not show the symptom, and how it ended.
    pub tried: Vec<String>,
    pub newest: Option<NewestRelease>,
    pub bisect: Option<BisectResult>,
    /// What could not be done, and why.
    pub notes: Vec<String>,
    /// The scenario that was written, as YAML.
    pub scenario: Option<String>,
}

/// Whether the newest release of the bisected program has the symptom.
#[derive(Debug, Clone, Serialize)]
pub struct NewestRelease {
    pub axis: Axis,
    pub version: Version,
    pub symptom: Presence,
}
