//! `triage`: from the readings of an issue to one answer.

mod axis;
mod candidate;
mod excerpt;
mod judge;
mod module;
mod providers;
mod repair;
mod required;
mod result;
mod search;
mod values;
mod versions;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
pub use result::{NewestRelease, TriageResult, Verdict};
use tokio::time::{Instant, timeout_at};

use self::judge::Judgement;
use self::search::{Reproduction, Search};
use crate::axis::{Axis, Selections};
use crate::capture::Draft;
use crate::error::bad_input;
use crate::import::{Claim, Reading, TERRAGRUNT};
use crate::runner::{Interrupted, Session};
use crate::scenario::{Rule, Scenario, ScenarioFile, ScenarioName, step_ids};
use crate::terraform::Severity;
use crate::text::{list, shorten};
use crate::{bisect, reduce};

/// A longer time limit is taken as this one, which no clock overflows on.
const MAX_TIME_LIMIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// The options of one triage.
#[derive(Debug, Clone)]
pub struct Request {
    /// What the result calls the scenario.
    pub name: ScenarioName,
    /// After this long, what is known so far is the result.
    pub time_limit: Duration,
    /// The options of the bisect. With no axis, one is chosen by trying.
    pub bisect: bisect::Request,
}

/// Tries `readings`, of which the first is the likeliest. With the result comes the scenario that
/// shows the symptom, or else the one that came nearest.
pub async fn triage(
    session: &Session,
    readings: &[Reading],
    request: &Request,
) -> Result<(TriageResult, Scenario)> {
    let deadline = Instant::now() + request.time_limit.min(MAX_TIME_LIMIT);
    if !session.options.grants.allow_host.is_empty() {
        return Err(bad_input!(
            "`triage` runs a stranger's text with made-up values, so it reaches no real host; leave out --allow-host"
        ));
    }
    let first = readings
        .first()
        .ok_or_else(|| bad_input!("the issue has no text"))?;
    let claim = readings.iter().find_map(|reading| reading.claim.clone());
    let mut result = TriageResult {
        verdict: Verdict::Incomplete,
        profile: session.profile,
        claim: claim.as_ref().map(|claim| shorten(&claim.to_string(), 500)),
        cell: None,
        observed: None,
        assumed: Vec::new(),
        missing: Vec::new(),
        tried: Vec::new(),
        newest: None,
        bisect: None,
        notes: Vec::new(),
        scenario: None,
    };
    // The path is outside any project, whose grants would otherwise hold for a pasted scenario.
    let file = ScenarioFile {
        name: request.name.clone(),
        path: "/issue.yaml".into(),
        scenario: Arc::default(),
    };
    let mut search = Search {
        session,
        file,
        claim,
        tried: Vec::new(),
        nearest_miss: None,
    };
    let mut found = None;
    if search.claim.is_some() || first.is_pasted {
        // With no engine, the fault is this machine's and not the report's.
        if let Ok(engine) = timeout_at(deadline, session.provisioner.pool()).await {
            engine?;
        }
        found = within(
            deadline,
            "The search",
            &mut result.notes,
            search.run(readings),
        )
        .await?
        .flatten();
    }
    result.tried = search.tried.clone();
    let scenario = match found {
        Some(found) => investigate(&search, &found, request, deadline, &mut result).await?,
        None => explain_miss(search, readings, &mut result),
    };
    Ok((result, scenario))
}

/// The result of `work`, or `None` with a note if it fails or `deadline` passes first.
async fn within<T>(
    deadline: Instant,
    name: &str,
    notes: &mut Vec<String>,
    work: impl Future<Output = Result<T>>,
) -> Result<Option<T>> {
    match timeout_at(deadline, Box::pin(work)).await {
        Ok(Ok(value)) => return Ok(Some(value)),
        Ok(Err(error)) if error.is::<Interrupted>() => return Err(error),
        Ok(Err(error)) => notes.push(format!("{name} failed: {error:#}")),
        Err(_) => notes.push(format!("{name} was stopped by the time limit.")),
    }
    Ok(None)
}

/// Gives the verdict on an issue that was not reproduced, and says what to ask for.
fn explain_miss(search: Search, readings: &[Reading], result: &mut TriageResult) -> Scenario {
    let first = &readings[0];
    let lacks_configuration = readings
        .iter()
        .all(|reading| reading.draft.scenario.files.0.is_empty());
    if first.is_terragrunt {
        result.missing.push(TERRAGRUNT.to_owned());
    } else if lacks_configuration {
        result
            .missing
            .push("The configuration, as text in the issue.".to_owned());
    }
    if search.claim.is_none() && !first.is_pasted {
        result.missing.push("What goes wrong: the whole error, the plan, or the actual value beside the expected one.".to_owned());
    }
    if !first.is_pasted && !first.draft.scenario.reported.0.keys().any(Axis::is_core) {
        result
            .missing
            .push("The output of `terraform version` or `tofu version`.".to_owned());
    }
    if first.steps_are_guessed {
        result
            .missing
            .push("The exact commands, in order.".to_owned());
    }
    let Some((candidate, judgement)) = search.nearest_miss else {
        return first.draft.scenario.clone();
    };
    result.assumed = candidate.assumptions();
    match judgement {
        Judgement::Lacks(missing) => result.missing.push(missing),
        // A search that was cut short, or that had none of the configuration, refutes nothing.
        _ if !result.notes.is_empty() || first.is_terragrunt || lacks_configuration => {}
        _ => {
            result.verdict = Verdict::NotReproduced;
            if !candidate.made_up.is_empty() {
                let subjects = candidate.made_up.iter().map(|value| &value.subject);
                result.missing.push(format!(
                    "The real {}.",
                    shorten(&list(subjects, "and"), 400)
                ));
            }
            result.missing.push(
                "Whatever else differs from these runs, such as state, variables or other files. `tfrepro new` captures them.".to_owned(),
            );
        }
    }
    candidate.scenario
}

/// Bisects and reduces a reproduction for as long as there is time, and returns the smallest scenario.
async fn investigate(
    search: &Search<'_>,
    found: &Reproduction,
    request: &Request,
    deadline: Instant,
    result: &mut TriageResult,
) -> Result<Scenario> {
    let session = search.session;
    session
        .events
        .note(format!("Reproduced with {}.", found.cell.axes));
    result.verdict = Verdict::Reproduced;
    result.cell = Some(found.cell.axes.clone());
    result.observed = Some(shorten(&found.sighting.text, 1500));
    result.assumed = found.candidate.assumptions();
    let reported = match &search.claim {
        Some(Claim::Diagnostic(reported)) => Some(reported),
        _ => None,
    };
    if found.sighting.diagnostic.is_none()
        && reported.is_some_and(|reported| reported.detail.is_empty() && reported.block.is_none())
    {
        result.assumed.push(
            "The issue gives only the first line of the message, so only that was compared."
                .to_owned(),
        );
    }
    let scenario = pinned(found, search.claim.is_some());
    if !scenario.cloud.0.is_empty() {
        result.assumed.push(format!(
            "No real account was used: tfrepro stood in for {}.",
            scenario.cloud.0.iter().join(", ")
        ));
    }

    let share = |part: f64| {
        Instant::now()
            + deadline
                .saturating_duration_since(Instant::now())
                .mul_f64(part)
    };
    let mut along = request.bisect.clone();
    if along.axis.is_none() {
        result.newest = within(
            share(0.5),
            "Choosing what to bisect",
            &mut result.notes,
            axis::choose(search, found),
        )
        .await?
        .flatten();
        along.axis = result.newest.as_ref().map(|newest| newest.axis.to_string());
    }
    let file = search.file_of(for_bisect(&scenario, found, search.claim.as_ref()));
    result.bisect = within(
        share(0.75),
        "The bisect",
        &mut result.notes,
        bisect::bisect(session, &file, &along),
    )
    .await?;

    // A bisect also follows the symptom through rewordings, so its view of the newest release holds.
    let last = result
        .bisect
        .as_ref()
        .and_then(|bisect| bisect.segments.last());
    if let (Some(newest), Some(last)) = (&mut result.newest, last)
        && last.last.release() == Some(&newest.version)
    {
        newest.symptom = last.symptom.unwrap_or(newest.symptom);
    }
    if matches!(search.claim, Some(Claim::Accepted(_)))
        || reported.is_some_and(|reported| judge::is_about_omission(&reported.summary))
    {
        result.notes.push(
            "The scenario was not reduced, since removing parts of it would cause this symptom too."
                .to_owned(),
        );
        return Ok(scenario);
    }

    let file = search.file_of(scenario.clone());
    let reduction = reduce::Request {
        against: Selections::default(),
        time_limit: share(0.6).saturating_duration_since(Instant::now()),
    };
    let shrink = async {
        let reduced = reduce::reduce(session, &file, &reduction).await?;
        // The reduction keeps `match`, which is looser than the test that the verdict rests on.
        let smaller = candidate::Candidate {
            scenario: reduced.scenario.clone(),
            ..Default::default()
        };
        let judgement = search.trial(&smaller).await?.judgement;
        anyhow::ensure!(
            matches!(judgement, Judgement::Shown(_)),
            "the smaller scenario shows something else"
        );
        Ok(reduced)
    };
    Ok(
        match within(deadline, "The reduction", &mut result.notes, shrink).await? {
            Some(reduced) => {
                result.notes.extend(reduced.notes);
                reduced.scenario
            }
            None => scenario,
        },
    )
}

/// The scenario of `found` at the cell that showed the symptom. One that was imported ends with the
/// step that showed it.
fn pinned(found: &Reproduction, is_imported: bool) -> Scenario {
    let mut draft = Draft {
        scenario: found.candidate.scenario.clone(),
        notes: Vec::new(),
    };
    draft.place(&Selections::released(&found.cell.axes));
    let mut scenario = draft.scenario;
    if is_imported
        && let Some(last) = step_ids(&scenario.steps)
            .iter()
            .position(|id| *id == found.sighting.step)
    {
        scenario.steps.truncate(last + 1);
    }
    if let Some(change) = &found.sighting.change {
        scenario.symptom = None;
        scenario.expect = vec![Rule {
            changes: Some([change.clone()].into()),
            ..Rule::default()
        }];
    }
    scenario
}

/// Without `match`, a bisect follows the reported cell's errors through rewordings. That is right
/// only if that cell has no error but the reported one.
fn for_bisect(scenario: &Scenario, found: &Reproduction, claim: Option<&Claim>) -> Scenario {
    let mut scenario = scenario.clone();
    if let (Some(Claim::Diagnostic(reported)), Some(pattern)) = (claim, &scenario.symptom) {
        let diagnostics = found
            .attempt
            .steps
            .iter()
            .flat_map(|step| &step.diagnostics);
        let mut errors = diagnostics.filter(|diagnostic| diagnostic.severity == Severity::Error);
        if reported.severity == Severity::Error
            && errors.all(|error| judge::finds(pattern, &error.to_string()))
        {
            scenario.symptom = None;
        }
    }
    scenario
}
