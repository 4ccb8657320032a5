//! `--to-commit`: builds commits and runs the scenario on them, starting with the suspects.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use super::search::{self, Next, Seen};
use super::{Investigation, MAX_SUSPECTS, Ranking, Suspects};
use crate::axis::{Revision, Value};
use crate::explain::{Cause, CauseKind};
use crate::runner::RunOverrides;
use crate::scenario::{CommandLine, Status};
use crate::source::Commit;
use crate::text::{count, shorten};

/// How many more times the commit that was found, and its parent, have to behave the same.
const REPEATS: usize = 4;

/// Finds the commit that changes the outcome, and makes it the first suspect and a confirmed cause.
/// If none can be confirmed, `found` says why.
pub async fn confirm(
    investigation: &Investigation<'_>,
    ranking: &Ranking,
    found: &mut Suspects,
    causes: &mut Vec<Cause>,
) -> Result<()> {
    let (position, builds) = match find(investigation, ranking).await? {
        Ok(culprit) => culprit,
        Err(reason) => {
            found
                .history_notes
                .push(format!("No commit was confirmed: {reason}."));
            found.commit_unconfirmed = true;
            return Ok(());
        }
    };
    let hash = &ranking.range.commits[position].hash;
    let mut suspect = match found
        .suspects
        .iter()
        .position(|suspect| suspect.commit == *hash)
    {
        Some(index) => found.suspects.remove(index),
        None => ranking.suspect(position),
    };
    let newer = &investigation.sides[1].revision;
    let proof = format!(
        "behaves as {newer} does, and its parent does not ({})",
        count(builds, "build")
    );
    causes.push(Cause::confirmed(
        CauseKind::Commit,
        format!("commit {hash} {proof}."),
    ));
    (suspect.confirmed, suspect.weak) = (true, false);
    suspect.why.insert(0, format!("it {proof}"));
    // The other suspects are now known to be innocent.
    found.suspects = vec![suspect];
    Ok(())
}

/// The culprit's position in the range and the number of builds, or why there is no culprit.
async fn find(
    investigation: &Investigation<'_>,
    ranking: &Ranking,
) -> Result<Result<(usize, usize), String>> {
    let sides = investigation.sides;
    if sides
        .iter()
        .any(|side| side.outcome.status == Status::Flaky)
    {
        return Ok(Err(
            "a flaky failure cannot be judged from a few runs of a commit".to_owned(),
        ));
    }
    if !investigation.scheduler.may_rerun(&sides[1].cell) {
        return Ok(Err(
            "commits are not run against a real account; record the scenario first".to_owned(),
        ));
    }
    let Some(first) = ranking.range.commits.first() else {
        return Ok(Err("no commit lies between the two releases".to_owned()));
    };
    let (build, image) = build_settings(investigation);
    let commits = [&first.parent]
        .into_iter()
        .chain(ranking.range.commits.iter().map(|commit| &commit.hash))
        .map(|hash| Commit::in_history(ranking.history.origin(), hash.clone(), &build, &image));
    let catalog = &investigation.session().catalog;
    let revisions = catalog
        .add_commits(investigation.component, commits.collect())
        .await?;

    let suspects = ranking
        .ranked
        .iter()
        .take(MAX_SUSPECTS)
        .map(|ranked| ranked.commit + 1)
        .collect_vec();
    let (mut seen, mut last_fault) = (BTreeMap::new(), String::new());
    let culprit = loop {
        match search::next(revisions.len() - 1, &suspects, &seen) {
            Next::Try(position) => {
                seen.insert(
                    position,
                    run(investigation, &revisions[position], &mut last_fault).await?,
                );
            }
            Next::Found(position) => break position,
            Next::Between(low, high) => {
                let (low, high, fault) =
                    (&revisions[low], &revisions[high], shorten(&last_fault, 600));
                return Ok(Err(format!(
                    "it is after {low} and no later than {high}, but {fault}"
                )));
            }
            Next::NotInSource => {
                let reason = "builds of the first and last commit do not differ as the releases do, \
                              so the cause may lie in how the releases were built";
                return Ok(Err(reason.to_owned()));
            }
        }
    };
    for _ in 0..REPEATS {
        for (position, expected) in [(culprit, Seen::New), (culprit - 1, Seen::Old)] {
            if run(investigation, &revisions[position], &mut last_fault).await? != expected {
                return Ok(Err(format!(
                    "{} does not behave the same in every run",
                    revisions[position]
                )));
            }
        }
    }
    Ok(Ok((culprit - 1, seen.len())))
}

/// Runs the scenario on one commit, which is built if need be. If it cannot, `fault` says why.
async fn run(
    investigation: &Investigation<'_>,
    commit: &Revision,
    fault: &mut String,
) -> Result<Seen> {
    let [older, newer] = investigation.sides;
    let cell = newer
        .cell
        .at(investigation.axis, Value::Revision(commit.clone()));
    let attempt = investigation
        .session()
        .runner
        .attempt(&cell, &RunOverrides::default())
        .await?;
    let outcome = investigation.scheduler.observations.outcome_of(&attempt);
    if let Some(reason) = attempt.unavailable {
        *fault = reason;
        Ok(Seen::Unknown)
    } else if newer.resembles(&outcome, older) {
        Ok(Seen::New)
    } else {
        Ok(Seen::Old)
    }
}

/// The build command and its image: as given, else from the newer release's build information.
fn build_settings(investigation: &Investigation) -> (String, String) {
    let go = investigation.sides[1].go();
    let folder = go.and_then(|go| go.package.as_ref()?.strip_prefix(go.main.as_ref()?));
    let folder = CommandLine::of([format!(".{}", folder.unwrap_or_default())]);
    // The official images keep Go from fetching the newer toolchain that a commit may ask for.
    let build = format!("GOTOOLCHAIN=auto go build -trimpath -o \"$OUT\" {folder}");
    let image = format!("golang:{}", go.map_or("1", |go| &go.toolchain));
    let options = investigation.options;
    (
        options.build.clone().unwrap_or(build),
        options.build_image.clone().unwrap_or(image),
    )
}
