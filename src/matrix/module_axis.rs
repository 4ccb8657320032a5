//! The `module.NAME` axis. By now each of its versions has been fetched, and is a `by_version`
//! overlay whose condition is that version.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use crate::axis::{Axes, Axis, ModuleName, Name, Profile, Revision, Selection, Value};
use crate::configuration::parse;
use crate::error::bad_input;
use crate::scenario::{FileChanges, Scenario, ScenarioFile, VersionedFiles, step_ids};

/// The providers are worked out for each combination, which means reading all of its files.
const MAX_COMBINATIONS: usize = 4096;

/// Whether a file that the scenario starts with has a `module` block called `name`.
pub fn is_called(scenario: &Scenario, name: &ModuleName) -> bool {
    for variant in scenario.variant_names() {
        let files = scenario.files_of(variant);
        for (path, text) in files.texts() {
            if path.is_configuration()
                && let Some(root) = parse(path, text)
                && root
                    .under("module")
                    .any(|block| block.name == name.as_str())
            {
                return true;
            }
        }
    }
    false
}

/// The fetched versions of the module `name` that `selection` picks, oldest first.
pub fn values(file: &ScenarioFile, name: &ModuleName, selection: &Selection) -> Result<Vec<Value>> {
    let axis = Axis::Module(name.clone(), None);
    let overlays = file.scenario.by_version.iter();
    let fetched = overlays.filter_map(|overlay| overlay.when.get(&axis)?.single()?.release());
    let fetched = fetched.sorted().dedup().collect_vec();
    let mut picked = Vec::new();
    for pick in &selection.0 {
        picked.extend(pick.among(fetched.iter().copied()));
    }
    if picked.is_empty() {
        return Err(bad_input!(
            "{}: {axis}: no `module \"{name}\"` block has a registry or git source, \
             written as a plain string, with the version {selection}",
            file.path.display()
        ));
    }
    let releases = picked.into_iter().map(|at| Revision::Release(at.clone()));
    Ok(Revision::in_order(releases)
        .into_iter()
        .map(Value::Revision)
        .collect())
}

/// Every way to choose one value on each module axis. With no such axis there is one, empty way.
pub fn combinations(file: &ScenarioFile, values: &BTreeMap<Axis, Vec<Value>>) -> Result<Vec<Axes>> {
    let mut all = vec![Axes::default()];
    for (axis, values) in values {
        if !matches!(axis, Axis::Module(..)) {
            continue;
        }
        if all.len() * values.len() > MAX_COMBINATIONS {
            return Err(bad_input!(
                "{}: the module axes have more than {MAX_COMBINATIONS} combinations",
                file.path.display()
            ));
        }
        let pairs = all.iter().cartesian_product(values);
        all = pairs
            .map(|(axes, value)| axes.with(axis, value.clone()))
            .collect();
    }
    Ok(all)
}

/// `scenario` with the files of just these versions of its `modules`, as files of the steps of
/// `variant`. That is the form in which the providers of each step can be read.
pub fn at<'a>(scenario: &'a Scenario, variant: Option<&Name>, modules: &Axes) -> Cow<'a, Scenario> {
    if modules.iter().next().is_none() {
        return Cow::Borrowed(scenario);
    }
    let is_of_module = |overlay: &&VersionedFiles| {
        let mut axes = overlay.when.0.keys();
        axes.len() > 0 && axes.all(|axis| matches!(axis, Axis::Module(..)))
    };
    let (of_modules, others): (Vec<_>, Vec<_>) = scenario.by_version.iter().partition(is_of_module);
    let mut steps = scenario.steps_of(variant);
    let ids = step_ids(&steps);
    let mut earlier = FileChanges::new();
    for (step, id) in steps.iter_mut().zip(ids) {
        let axes = step.axes_during(&id, modules);
        let mut files = FileChanges::new();
        for overlay in &of_modules {
            if overlay.when.fits(&axes, Profile::default()) {
                files.extend(overlay.files.clone());
            }
        }
        step.files
            .extend(earlier.keys().map(|path| (path.clone(), None)));
        step.files.extend(files.clone());
        earlier = files;
    }
    let mut chosen = Scenario {
        by_version: others.into_iter().cloned().collect(),
        ..scenario.clone()
    };
    match variant.and_then(|name| chosen.variants.get_mut(name)) {
        Some(variant) => variant.steps = steps,
        None => chosen.steps = steps,
    }
    Cow::Owned(chosen)
}
