//! Judges a run for `git bisect run`.

use std::sync::Arc;

use anyhow::Result;

use super::RunResult;
use crate::axis::Selections;
use crate::outcome::Presence;
use crate::runner::{Scheduler, Session};
use crate::scenario::{ScenarioFile, Status};
use crate::symptom::{Evidence, Origin, Reported, Symptom};

/// Whether any cell of `result` has its scenario's symptom. `files` are the scenarios that ran.
pub async fn presence(
    session: &Session,
    files: &[Arc<ScenarioFile>],
    result: &RunResult,
) -> Result<Presence> {
    let mut all = Vec::new();
    for (file, (_, cells)) in files.iter().zip(result.by_scenario()) {
        let reported = reported_cell(session, file).await?;
        for cell in cells {
            let outcome = result.outcomes[&cell.outcome].clone();
            let evidence = Evidence {
                axes: cell.axes.clone(),
                outcome,
                runs: vec![cell.steps.to_vec()],
            };
            // Each commit has to be judged by the same symptom, so it is learned from the commit
            // itself only if nothing else has run.
            let known = std::slice::from_ref(reported.as_ref().unwrap_or(&evidence));
            let at = reported.as_ref().map(|cell| Reported {
                axes: &cell.axes,
                is_explicit: true,
            });
            let symptom = Symptom::of(&file.scenario, session.profile, at, known);
            let describes_health =
                matches!(symptom.origin(), Origin::ReportedCell | Origin::Health);
            all.push(match symptom.presence(&evidence) {
                _ if cell.status == Status::Unavailable => Presence::Unknown,
                // Rules that describe no failure say what is right, so a commit that breaks one is bad.
                _ if describes_health && !cell.mismatches.is_empty() => Presence::Present,
                _ if describes_health && !file.scenario.expect.is_empty() => Presence::Absent,
                presence => presence,
            });
        }
    }
    let worst = [Presence::Present, Presence::Unknown, Presence::Absent]
        .into_iter()
        .find(|presence| all.contains(presence));
    Ok(worst.unwrap_or(Presence::Unknown))
}

/// Runs the cell that the scenario reports, if its symptom has to be learned from that.
async fn reported_cell(session: &Session, file: &Arc<ScenarioFile>) -> Result<Option<Evidence>> {
    if file.scenario.reported.is_empty() || file.scenario.symptom.is_some() {
        return Ok(None);
    }
    let matrix = session
        .resolver
        .matrix_with(file, &Selections::default())
        .await?;
    let (cell, _) = matrix.reported_cell()?;
    let scheduler = Scheduler::new(session, file.scenario.clone());
    if !scheduler.may_rerun(&cell) {
        return Ok(None);
    }
    scheduler.observe(&cell, scheduler.repeat()).await?;
    Ok(scheduler.observations.evidence(&cell.axes))
}
