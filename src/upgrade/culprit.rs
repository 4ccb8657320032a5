//! Finds the upgrades that break the plan, one problem at a time, and then the newest clean versions.

use anyhow::Result;
use itertools::Itertools;

use super::problem::{self, Problem};
use super::trials::Trials;
use super::{Culprit, Move, moves, search};
use crate::axis::{Axes, Revision, Version};
use crate::explain::{self, HistoryOptions, Side};

pub(super) struct Found {
    pub culprits: Vec<Culprit>,
    pub newest_clean: Option<Axes>,
    pub warnings: Vec<String>,
    /// The versions with which every culprit breaks: the new ones of only what that takes.
    pub versions: Axes,
    /// The versions that the answer rests on: both sides of each culprit, and the newest clean ones.
    decisive: Vec<Axes>,
}

/// `versions` with each of `moves` made.
fn moved(versions: &Axes, moves: &[Move]) -> Axes {
    moves.iter().fold(versions.clone(), |axes, one| {
        axes.with(&one.axis, one.to.clone().into())
    })
}

pub(super) async fn find_all(trials: &mut Trials<'_>, all: &[Move]) -> Result<Found> {
    // A clean upgrade needs no search, so the new versions run in a plain cell first.
    trials.must_run(&moved(&trials.old.clone(), all)).await?;
    trials.begin_shortcuts().await;
    let found = search_all(trials, all).await?;
    if trials.confirm(&found.decisive).await? {
        return Ok(found);
    }
    search_all(trials, all).await
}

async fn search_all(trials: &mut Trials<'_>, all: &[Move]) -> Result<Found> {
    let old = trials.old.clone();
    let mut decisive = Vec::new();
    let (mut remaining, mut culprits) = (all.to_vec(), Vec::new());
    let (mut involved, mut held_back, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    let last = loop {
        let seen = trials.must_run(&moved(&old, &remaining)).await?;
        warnings.extend(problem::new_warnings(&seen.evidence, &trials.before()));
        let Some(problem) = seen.problems.first() else {
            break seen;
        };
        let breaks = async |set: Vec<Move>| {
            Ok(trials.must_run(&moved(&old, &set)).await?.has(problem) == Some(true))
        };
        let set = search::smallest_set(&remaining, breaks).await?;
        let blamed = blamed_among(trials, &set, problem).await?;
        for one in &blamed {
            let mut culprit = narrow(trials, one, &moved(&old, &set), problem).await?;
            for side in [&culprit.last_clean, &culprit.first_bad] {
                decisive.push(moved(&old, &set).with(&one.axis, side.clone().into()));
            }
            let others = blamed.iter().filter(|other| *other != one);
            culprit.together_with = others.map(|other| other.axis.clone()).collect();
            culprits.push(culprit);
        }
        // To hold one of the set back is enough. A provider or a module is easier to hold than the core.
        let (Some(held), Some(culprit)) = (blamed.last(), culprits.last()) else {
            break seen;
        };
        remaining.retain(|one| one != held);
        held_back.push((held.clone(), culprit.last_clean.clone()));
        involved.extend(set);
    };
    let mut newest_clean = None;
    if trials.is_clean(&last) {
        newest_clean = Some(advance(trials, moved(&old, &remaining), &held_back).await?);
    }
    decisive.extend(newest_clean.clone());
    Ok(Found {
        decisive,
        versions: moved(&old, if culprits.is_empty() { all } else { &involved }),
        culprits,
        newest_clean,
        warnings: warnings.into_iter().unique().collect(),
    })
}

/// The members of `set` without which `problem` is gone. Without any other, the rest of the set
/// fails earlier, as a module does that needs a newer provider.
async fn blamed_among(
    trials: &mut Trials<'_>,
    set: &[Move],
    problem: &Problem,
) -> Result<Vec<Move>> {
    let mut blamed = Vec::new();
    for one in set {
        let rest = set
            .iter()
            .filter(|other| *other != one)
            .cloned()
            .collect_vec();
        let versions = moved(&trials.old, &rest);
        if trials.run(&versions).await?.has(problem) == Some(false) {
            blamed.push(one.clone());
        }
    }
    Ok(if blamed.is_empty() {
        set.to_vec()
    } else {
        blamed
    })
}

/// Bisects `one` to its first version with `problem`. Everything else stays at `versions`.
async fn narrow(
    trials: &mut Trials<'_>,
    one: &Move,
    versions: &Axes,
    problem: &Problem,
) -> Result<Culprit> {
    let mut line =
        moves::releases(trials.scheduler.session, &trials.file.scenario, &one.axis).await?;
    let (low, high) = ((&one.from).min(&one.to), (&one.from).max(&one.to));
    line.retain(|version| low < version && version < high);
    if one.to < one.from {
        line.reverse();
    }
    line.insert(0, one.from.clone());
    line.push(one.to.clone());
    let at = |index: usize| versions.with(&one.axis, line[index].clone().into());
    let is_bad = async |index| Ok(trials.run(&at(index)).await?.has(problem));
    let (clean, bad) = search::boundary(line.len(), is_bad).await?;

    let (before, after) = (trials.run(&at(clean)).await?, trials.run(&at(bad)).await?);
    let sides = [(&before, clean), (&after, bad)].map(|(seen, index)| {
        Side::new(
            &trials.scheduler,
            &seen.cell,
            &Revision::Release(line[index].clone()),
        )
    });
    let options = HistoryOptions::default();
    let explanation = explain::boundary(&trials.scheduler, &one.axis, sides, &options).await?;
    Ok(Culprit {
        axis: one.axis.clone(),
        last_clean: line[clean].clone(),
        first_bad: line[bad].clone(),
        untested: line[clean + 1..bad].to_vec(),
        together_with: Vec::new(),
        problems: problem::describe(&after.evidence, &after.problems),
        causes: explanation.causes,
        history: explanation.history,
        compare: explanation.compare,
    })
}

/// Moves each upgrade that was held back as far as the `clean` versions stay clean: to the newest
/// release, which may have a fix, or else to its last clean version.
async fn advance(
    trials: &mut Trials<'_>,
    mut clean: Axes,
    held_back: &[(Move, Version)],
) -> Result<Axes> {
    for (one, last_clean) in held_back {
        let mut releases =
            moves::releases(trials.scheduler.session, &trials.file.scenario, &one.axis).await?;
        let newest = releases.pop().filter(|newest| *newest > one.to);
        for version in newest.into_iter().chain([last_clean.clone()]) {
            let versions = clean.with(&one.axis, version.into());
            let seen = trials.run(&versions).await?;
            if trials.is_clean(&seen) {
                clean = versions;
                break;
            }
        }
    }
    Ok(clean)
}
