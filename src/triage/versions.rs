//! Chooses releases in place of versions that cannot be had, or that a report does not give.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;

use super::candidate::Candidate;
use super::providers;
use crate::axis::{Axis, Component, Pick, Product, Selection, Version};
use crate::configuration::Requirements;
use crate::import::is_mentioned;
use crate::runner::{Interrupted, Session};
use crate::source::ProgramRef;

/// A release that runs in place of a reported version, or where none is reported.
#[derive(Debug, Clone)]
pub struct Substitute {
    component: Component,
    reported: Option<Version>,
    release: Version,
}

impl Substitute {
    /// Whether the report gives no version at all.
    pub fn is_guess(&self) -> bool {
        self.reported.is_none()
    }

    pub fn apply(&self, candidate: &mut Candidate) {
        let Self {
            component,
            reported,
            release,
        } = self;
        let (axis, selection) = (
            Axis::Version(component.clone()),
            Selection::exactly(release.clone().into()),
        );
        candidate
            .scenario
            .matrix
            .0
            .insert(axis.clone(), selection.clone());
        candidate.scenario.reported.0.insert(axis, selection);
        let start = match reported {
            Some(reported) => format!("{component} {reported} cannot be had, so"),
            None => format!(
                "The issue gives no version of {component}, and the newest did not show it, so"
            ),
        };
        candidate
            .assumed
            .retain(|assumption| !assumption.starts_with(&start));
        candidate
            .assumed
            .push(format!("{start} {release} was run."));
    }
}

/// The releases of `component`, oldest first.
pub async fn releases(
    session: &Session,
    component: &Component,
    core: Product,
) -> Result<Vec<Version>> {
    let listed = session
        .catalog
        .releases(ProgramRef { component, core })
        .await?;
    Ok(listed
        .iter()
        .map(|release| release.version.clone())
        .collect())
}

/// The releases on either side of `wanted`, the nearer first. It is empty if `wanted` is released.
fn neighbours(releases: &[Version], wanted: &Version) -> Vec<Version> {
    if releases.contains(wanted) {
        return Vec::new();
    }
    let stable = releases.iter().filter(|release| !release.is_prerelease());
    let sides = [
        stable.clone().rfind(|release| *release < wanted),
        stable.clone().find(|release| *release > wanted),
    ];
    let distance = |release: &Version| {
        let ((major, minor), (wanted_major, wanted_minor)) = (release.line(), wanted.line());
        (major.abs_diff(wanted_major), minor.abs_diff(wanted_minor))
    };
    sides
        .into_iter()
        .flatten()
        .cloned()
        .sorted_by_key(distance)
        .collect()
}

/// The release before `current`, the last of the line before, and one about twice as far back.
pub fn older_probes<'a>(releases: &'a [Version], current: &Version) -> Vec<&'a Version> {
    let older = &releases[..releases.partition_point(|release| release < current)];
    let previous_line = older
        .iter()
        .rfind(|release| release.line() != current.line());
    [older.last(), previous_line, older.get(older.len() / 2)]
        .into_iter()
        .flatten()
        .unique()
        .collect()
}

/// Removes the providers that nothing needs: those that the report only lists, and those that its
/// configuration declares, does not use, and that cannot be had.
pub async fn drop_idle_providers(session: &Session, candidate: &mut Candidate) -> Result<()> {
    let (core, code) = (candidate.scenario.matrix.default_core(), candidate.code());
    for id in Requirements::of(&candidate.scenario.files).providers {
        if providers::is_used(&id, &code) {
            continue;
        }
        match releases(session, &Component::Provider(id.clone()), core).await {
            Err(error) if error.is::<Interrupted>() => return Err(error),
            Ok(releases) if !releases.is_empty() => {}
            _ => providers::remove(candidate, &id),
        }
    }
    let needed = Requirements::of(&candidate.all_files()).providers;
    let scenario = &mut candidate.scenario;
    for selections in [&mut scenario.matrix, &mut scenario.reported] {
        selections.0.retain(|axis, _| match axis.component() {
            Some(Component::Provider(id)) => needed.contains(id) || is_mentioned(id, &code),
            _ => true,
        });
    }
    // The clouds were those of all the listed providers.
    scenario.cloud.0.clear();
    Ok(())
}

/// Makes every version of `candidate` one that can be had. Returns other releases to try: those on
/// the other side of the ones that were replaced, since the bug may have come or gone in between,
/// and older ones of a program whose version is not given.
pub async fn settle(session: &Session, candidate: &mut Candidate) -> Result<Vec<Substitute>> {
    let reported = candidate.scenario.reported.clone();
    candidate.scenario.matrix.overlay(&reported);
    let (core, set) = (
        candidate.scenario.matrix.default_core(),
        session.resolver.set(),
    );
    let requirements = Requirements::of(&candidate.all_files());
    let required = requirements.providers.iter().cloned();
    let listed = candidate
        .scenario
        .matrix
        .0
        .keys()
        .filter_map(Axis::component);
    let components: BTreeSet<Component> = required
        .map(Component::Provider)
        .chain([Component::Core(core)])
        .chain(listed.cloned())
        .collect();
    let mut others = Vec::new();
    for component in components {
        let axis = Axis::Version(component.clone());
        if set.0.keys().any(|given| given.is_same_dimension(&axis)) {
            continue;
        }
        let releases = releases(session, &component, core).await?;
        let constraint = requirements.constraint(&component);
        let selection = candidate.scenario.matrix.get(&axis);
        let mut allowed = releases.clone();
        allowed.retain(|release| constraint.selects(release));
        let wanted = match selection {
            Some(selection) => selection.single().and_then(|value| value.release()),
            None if allowed.is_empty() => constraint.bounds().next(),
            None => None,
        }
        .cloned();
        let is_open = selection.is_none_or(|selection| selection.0 == [Pick::Latest]);
        let substitute = |release| Substitute {
            component: component.clone(),
            reported: wanted.clone(),
            release,
        };
        if let Some(wanted) = &wanted {
            let mut substitutes = neighbours(&releases, wanted).into_iter().map(substitute);
            if let Some(nearest) = substitutes.next() {
                nearest.apply(candidate);
            }
            others.extend(substitutes);
        } else if is_open && let Some(newest) = allowed.last() {
            others.extend(
                older_probes(&allowed, newest)
                    .into_iter()
                    .cloned()
                    .map(substitute),
            );
        }
        for step in &mut candidate.scenario.steps {
            // State has to come from before the upgrade, so the older neighbour is taken.
            if let Some(selection) = step.with.0.get_mut(&axis)
                && let Some(old) = selection
                    .single()
                    .and_then(|value| value.release())
                    .cloned()
                && let Some(release) = neighbours(&releases, &old).into_iter().min()
            {
                candidate.assumed.push(format!("Before the upgrade, {component} {release} stands for {old}, which cannot be had."));
                *selection = Selection::exactly(release.into());
            }
        }
    }
    Ok(others)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("1.9.1", "")]
    #[case("1.9.0", "1.9.1 1.8.5")]
    #[case("1.9.4", "1.9.1 1.9.8")]
    #[case("1.12.0", "1.9.8")]
    fn the_nearer_release_comes_first(#[case] wanted: &str, #[case] want: &str) {
        let releases =
            ["1.8.5", "1.9.1", "1.9.8", "1.13.0-rc1"].map(|version| version.parse().unwrap());
        assert_eq!(
            neighbours(&releases, &wanted.parse().unwrap())
                .iter()
                .join(" "),
            want
        );
    }
}
