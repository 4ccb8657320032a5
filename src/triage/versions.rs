//! Stands the nearest release in for a version that cannot be had.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;

use super::candidate::Candidate;
use crate::axis::{Axis, Component, Product, Selection, Version};
use crate::configuration::Requirements;
use crate::runner::Session;
use crate::source::ProgramRef;

/// A release that runs in place of a reported version.
#[derive(Debug, Clone)]
pub struct Substitute {
    component: Component,
    reported: Version,
    release: Version,
}

impl Substitute {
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
        let start = format!("{component} {reported} cannot be had, so");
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

/// Makes every version of `candidate` one that can be had. Returns the releases on the other side
/// of those that were replaced, since the bug may have come or gone in between.
pub async fn settle(session: &Session, candidate: &mut Candidate) -> Result<Vec<Substitute>> {
    let reported = candidate.scenario.reported.clone();
    candidate.scenario.matrix.overlay(&reported);
    let (core, set) = (
        candidate.scenario.matrix.default_core(),
        session.resolver.set(),
    );
    let requirements = Requirements::of(&candidate.scenario.files);
    // A remote module's providers are named only by the report.
    let listed = candidate
        .scenario
        .matrix
        .0
        .keys()
        .filter_map(Axis::component)
        .cloned();
    let required = requirements
        .providers
        .iter()
        .cloned()
        .map(Component::Provider);
    let components = required.chain([Component::Core(core)]).chain(listed);
    let components: BTreeSet<Component> = components.collect();
    let mut others = Vec::new();
    for component in components {
        let axis = Axis::Version(component.clone());
        if set.0.keys().any(|given| given.is_same_dimension(&axis)) {
            continue;
        }
        let releases = releases(session, &component, core).await?;
        let constraint = requirements.constraint(&component);
        let wanted = match candidate.scenario.matrix.get(&axis) {
            Some(selection) => selection.single().and_then(|value| value.release()),
            None if releases.iter().any(|release| constraint.selects(release)) => None,
            None => constraint.bounds().next(),
        };
        if let Some(reported) = wanted.cloned() {
            let substitute = |release| Substitute {
                component: component.clone(),
                reported: reported.clone(),
                release,
            };
            let mut substitutes = neighbours(&releases, &reported).into_iter().map(substitute);
            if let Some(nearest) = substitutes.next() {
                nearest.apply(candidate);
            }
            others.extend(substitutes);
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
