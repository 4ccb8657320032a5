//! Why and where: the rule that a grid follows, and the causes of a boundary.
//!
//! A cause is called confirmed only after repeated experiments. Everything else is a difference that
//! was really seen between the two sides, and is offered as a candidate.

mod builds;
mod cause;
mod conditions;
mod experiment;
mod godebug;
mod schema;
mod side;
mod suspects;
mod traffic;
mod usage;

use anyhow::Result;
pub use cause::{Cause, CauseKind};
pub use conditions::{Condition, conditions};
pub use side::{Side, executable};
pub use suspects::{HistoryOptions, Suspect, Suspects};

use crate::axis::Axis;
use crate::runner::Scheduler;
use crate::terraform::CrashSite;

/// What was found out about a boundary.
pub struct Explanation {
    /// The confirmed ones first, then candidates from the most to the least likely.
    pub causes: Vec<Cause>,
    /// A link to the source changes between the two sides.
    pub compare: Option<String>,
    pub history: Suspects,
    /// Where the newer side panics, or else the older.
    pub crash_site: Option<CrashSite>,
}

/// Compares the two sides of a boundary on `axis`, the older first, and tests what that suggests.
pub async fn boundary(
    scheduler: &Scheduler<'_>,
    axis: &Axis,
    mut sides: [Side; 2],
    options: &HistoryOptions,
) -> Result<Explanation> {
    let session = scheduler.session;
    for side in &mut sides {
        side.read_build(session, axis).await;
    }
    let [before, after] = &sides;
    let mut causes = experiment::run_all(scheduler, axis, &sides).await?;
    let is_explained = causes.iter().any(|cause| cause.confirmed);
    causes.extend(findings_of(after, before));
    causes.extend(findings_of(before, after));
    // Reading a large provider's schemas takes seconds, which a confirmed cause makes needless.
    let mut schema_changes = Vec::new();
    if !is_explained {
        schema_changes = schema::changes(session, axis, &sides).await?;
    }
    causes.extend(
        schema_changes
            .iter()
            .map(|change| change.cause(&after.revision)),
    );
    causes.extend(builds::dependencies_in_stack(before, after));
    causes.extend(traffic::differences(before, after));
    causes.extend(builds::differences(before, after));
    let mut history = Suspects::default();
    if let Some(component) = axis.component() {
        let investigation = suspects::Investigation {
            scheduler,
            axis,
            component,
            sides: &sides,
            options,
        };
        history = Box::pin(investigation.run(&schema_changes, &mut causes)).await?;
    }
    causes.sort_by_key(|cause| (!cause.confirmed, cause.background));
    Ok(Explanation {
        causes,
        history,
        crash_site: [after, before]
            .iter()
            .flat_map(|side| &side.steps)
            .find_map(|step| step.crash_site.clone()),
        compare: builds::compare_link(before, after),
    })
}

/// What was noticed in `side`, if it fails, and not in `other`.
fn findings_of(side: &Side, other: &Side) -> Vec<Cause> {
    if side.outcome.is_fine() {
        return Vec::new();
    }
    side.result
        .findings
        .iter()
        .filter(|finding| !finding.kind.is_about_harness())
        .filter(|finding| !other.result.findings.contains(finding))
        .map(|finding| format!("in {}: {finding}", side.revision))
        .map(|text| Cause::candidate(CauseKind::Finding, text))
        .collect()
}
