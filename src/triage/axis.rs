//! Chooses what to bisect, by running other releases of the core and of each provider.

use anyhow::Result;
use itertools::Itertools;

use super::judge::Judgement;
use super::result::NewestRelease;
use super::search::{Reproduction, Search};
use super::versions;
use crate::axis::{Axis, Component, Product, Version};
use crate::import::Claim;
use crate::outcome::Presence;
use crate::scenario::Status;

/// The axis along which the symptom comes or goes, with what its newest release shows. If none is
/// found, it is the axis that the symptom points at.
pub async fn choose(search: &Search<'_>, found: &Reproduction) -> Result<Option<NewestRelease>> {
    let core = found
        .cell
        .axes
        .core()
        .map_or(Product::Terraform, |(product, _)| product);
    let axes = found
        .cell
        .axes
        .iter()
        .filter_map(|(axis, value)| match axis {
            Axis::Version(component) => Some((axis, component, value.release()?)),
            _ => None,
        });
    let axes = axes
        .sorted_by_key(|(_, component, _)| likelihood_rank(component, found))
        .collect_vec();
    let mut fallback = None;
    for (axis, component, current) in &axes {
        let mut releases = versions::releases(search.session, component, core).await?;
        releases.retain(|release| !release.is_prerelease());
        let Some(newest) = releases.last() else {
            continue;
        };
        let presence = async |version: &Version| {
            if version == *current {
                return Ok((Presence::Present, false));
            }
            let cell = found.cell.at(axis, version.clone().into());
            let (attempt, judgement) = search.judge_cell(&found.candidate, &cell, false).await?;
            let presence = match judgement {
                Judgement::Shown(_) => Presence::Present,
                // A crash is mostly fixed into an ordinary error.
                Judgement::Absent
                    if attempt.status() == Status::Ok
                        || attempt.status() < found.attempt.status()
                        || matches!(search.claim, Some(Claim::Accepted(_))) =>
                {
                    Presence::Absent
                }
                _ => Presence::Unknown,
            };
            anyhow::Ok((presence, attempt.status() == Status::Ok))
        };
        let (symptom, _) = presence(newest).await?;
        let answer = NewestRelease {
            axis: (*axis).clone(),
            version: newest.clone(),
            symptom,
        };
        if symptom == Presence::Absent || axes.len() == 1 {
            return Ok(Some(answer));
        }
        for older in versions::older_probes(&releases, current) {
            if presence(older).await? == (Presence::Absent, true) {
                return Ok(Some(answer));
            }
        }
        fallback.get_or_insert(answer);
    }
    Ok(fallback)
}

/// The program that is upgraded comes first, then a provider whose resource or plugin shows the
/// symptom, then the core.
fn likelihood_rank(component: &Component, found: &Reproduction) -> u8 {
    let axis = Axis::Version(component.clone());
    if found
        .candidate
        .scenario
        .steps
        .iter()
        .any(|step| step.with.get(&axis).is_some())
    {
        return 0;
    }
    let Component::Provider(id) = component else {
        return 2;
    };
    let prefix = format!("{}_", id.name);
    let is_named = found.sighting.text.contains(&prefix)
        || found
            .attempt
            .steps
            .iter()
            .filter(|step| step.id == found.sighting.step)
            .any(|step| {
                (step.crash.is_some() && step.log.contains(&id.program()))
                    || step
                        .diagnostics
                        .iter()
                        .any(|diagnostic| diagnostic.block.contains(&prefix))
            });
    if is_named { 1 } else { 3 }
}
