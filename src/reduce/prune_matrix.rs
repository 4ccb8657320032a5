//! Updates a reduced scenario's matrix and conditions to match what is left of the scenario.

use std::collections::BTreeSet;

use crate::axis::{Axes, Axis, Component, Pick, ProviderId, Selection, Selections};
use crate::configuration::Requirements;
use crate::scenario::{Scenario, step_ids};

/// The providers that any of the scenario's files asks for.
fn providers(scenario: &Scenario) -> BTreeSet<ProviderId> {
    let mut found = BTreeSet::new();
    for variant in scenario.variant_names() {
        let (steps, mut files) = (scenario.steps_of(variant), scenario.files_of(variant));
        found.extend(Requirements::of(&files).providers);
        let changes = scenario
            .by_version
            .iter()
            .map(|overlay| &overlay.files)
            .chain(steps.iter().map(|step| &step.files));
        for change in changes.filter(|change| !change.is_empty()) {
            files.apply(change);
            found.extend(Requirements::of(&files).providers);
        }
    }
    found
}

fn is_used(axis: &Axis, providers: &BTreeSet<ProviderId>) -> bool {
    !matches!(axis.component(), Some(Component::Provider(id)) if !providers.contains(id))
}

/// `axes` without the providers that `scenario` no longer needs, so that no run waits for them.
pub fn used_axes(scenario: &Scenario, axes: &Axes) -> Axes {
    let providers = providers(scenario);
    axes.iter()
        .filter(|(axis, _)| is_used(axis, &providers))
        .map(|(axis, value)| (axis.clone(), value.clone()))
        .collect()
}

/// Drops the variants that are not among `cells`: nothing would show that they still work.
pub fn keep_variants(scenario: &mut Scenario, cells: &[&Axes]) {
    let kept = |name: &_| cells.iter().any(|axes| axes.variant() == Some(name));
    scenario.variants.retain(|name, _| kept(name));
    // Drops the removed variants from a condition, and says whether it can still fit a cell.
    let prune = |selections: &mut Selections| {
        let Some(picks) = selections.0.get_mut(&Axis::Variant) else {
            return true;
        };
        picks
            .0
            .retain(|pick| matches!(pick, Pick::Exact(value) if value.name().is_some_and(kept)));
        let can_fit = !picks.0.is_empty();
        if !can_fit {
            selections.0.shift_remove(&Axis::Variant);
        }
        can_fit
    };
    prune(&mut scenario.matrix);
    prune(&mut scenario.reported);
    scenario.expect.retain_mut(|rule| prune(&mut rule.when));
    scenario.exclude.retain_mut(prune);
    scenario
        .by_version
        .retain_mut(|overlay| prune(&mut overlay.when));
}

/// Makes `cell` the one that `scenario` reports, whatever lock file, pin or `--set` had chosen it,
/// and drops the axes of providers that are gone.
pub fn anchor(scenario: &mut Scenario, cell: &Axes, set: &Selections) {
    let providers = providers(scenario);
    let steps = step_ids(&scenario.steps_of(cell.variant()));
    for (axis, exact) in Selections::from(&used_axes(scenario, cell)).0 {
        let (declared, value) = (scenario.matrix.get(&axis), cell.get(&axis));
        if exact.0.iter().any(Pick::reaches_host)
            || axis.step().is_some_and(|step| !steps.contains(step))
        {
            continue;
        }
        let is_listed = declared
            .zip(value)
            .is_some_and(|(declared, value)| declared.holds(value));
        let is_only = declared.and_then(Selection::single).is_some()
            || (declared.is_none() && axis.is_ordered());
        let one = Selections([(axis.clone(), exact)].into());
        if !is_listed && (axis.is_ordered() || declared.is_some() || set.get(&axis).is_some()) {
            scenario.matrix.overlay(&one);
        }
        if !is_only || scenario.reported.get(&axis).is_some() {
            scenario.reported.overlay(&one);
        }
    }
    let conditions = scenario
        .expect
        .iter()
        .map(|rule| &rule.when)
        .chain(&scenario.exclude);
    let asked: BTreeSet<Axis> = conditions.flat_map(|when| when.0.keys().cloned()).collect();
    let with = scenario.steps.iter_mut().map(|step| &mut step.with);
    for selections in [&mut scenario.matrix, &mut scenario.reported]
        .into_iter()
        .chain(with)
    {
        selections
            .0
            .retain(|axis, _| is_used(axis, &providers) || asked.contains(axis));
    }
}
