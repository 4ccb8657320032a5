//! The checks that need more than one key of the file.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;

use super::{Files, Scenario, Step, step_ids};
use crate::axis::{Axis, Pick, Selections, StepId};
use crate::yaml::{KeyPath, Places};

const MAX_STEPS: usize = 200;
const MAX_VARIANTS: usize = 200;

pub fn check(scenario: &Scenario, places: &Places) -> Result<()> {
    if scenario.variants.len() > MAX_VARIANTS {
        return Err(places.error(
            &"variants".into(),
            format!("more than {MAX_VARIANTS} variants"),
        ));
    }
    if scenario
        .ratio
        .is_some_and(|ratio| ratio.is_nan() || ratio <= 1.0)
    {
        return Err(places.error(&"ratio".into(), "a ratio has to be more than 1"));
    }
    let ids = scenario
        .variant_names()
        .into_iter()
        .flat_map(|name| step_ids(&scenario.steps_of(name)));
    let checker = Checker {
        scenario,
        places,
        ids: ids.collect(),
    };
    checker.files(&scenario.files)?;
    checker.start_in()?;
    super::validate_network::check(scenario, places)?;
    checker.selections(&scenario.matrix, &"matrix".into(), Use::Matrix)?;
    checker.selections(&scenario.reported, &"reported".into(), Use::Reported)?;
    checker.steps(&scenario.steps, &"steps".into())?;
    for (name, variant) in &scenario.variants {
        let at = KeyPath::from("variants")
            .join_key(name.as_str())
            .join_key("steps");
        checker.steps(&variant.steps, &at)?;
    }
    for (index, condition) in scenario.exclude.iter().enumerate() {
        checker.selections(
            condition,
            &KeyPath::from("exclude").join_index(index),
            Use::Condition,
        )?;
    }
    for (index, overlay) in scenario.by_version.iter().enumerate() {
        let at = KeyPath::from("by_version")
            .join_index(index)
            .join_key("when");
        checker.selections(&overlay.when, &at, Use::Condition)?;
    }
    for (index, rule) in scenario.expect.iter().enumerate() {
        let at = KeyPath::from("expect").join_index(index);
        checker.selections(&rule.when, &at.clone().join_key("when"), Use::Condition)?;
        if !rule
            .expectations()
            .iter()
            .any(super::Expectation::checks_something)
        {
            return Err(places.error(&at, "this rule expects nothing; add a key such as `status`"));
        }
        // A rule may name the automatic `init`, which appears as a step when it fails.
        for id in rule.steps.keys().filter(|id| id.as_str() != "init") {
            checker.step_exists(id, &at.clone().join_key("steps").join_key(id.as_str()))?;
        }
    }
    Ok(())
}

/// What a map of axes is for, which decides what it may hold.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Matrix,
    Reported,
    With,
    Condition,
}

/// Checks the parts of one scenario, and reports a fault with its line.
struct Checker<'a> {
    scenario: &'a Scenario,
    places: &'a Places,
    ids: HashSet<StepId>,
}

impl Checker<'_> {
    fn start_in(&self) -> Result<()> {
        let Some(folder) = &self.scenario.start_in else {
            return Ok(());
        };
        let inside = format!("{folder}/");
        let mut paths = self.scenario.files.0.keys();
        if paths.any(|path| path.as_str().starts_with(&inside)) {
            return Ok(());
        }
        let message = format!("none of the files is in the folder `{folder}`");
        Err(self.places.error(&KeyPath::from("start_in"), message))
    }

    fn files(&self, files: &Files) -> Result<()> {
        let names: HashSet<&str> = files.0.keys().map(|path| path.as_str()).collect();
        for path in files.0.keys().map(|path| path.as_str()) {
            let mut folders = path.match_indices('/').map(|(at, _)| &path[..at]);
            if let Some(folder) = folders.find(|folder| names.contains(folder)) {
                let message = format!("`{folder}` is both a file and the folder of `{path}`");
                return Err(self
                    .places
                    .error(&KeyPath::from("files").join_key(path), message));
            }
        }
        Ok(())
    }

    fn steps(&self, steps: &[Step], at: &KeyPath) -> Result<()> {
        if steps.len() > MAX_STEPS {
            return Err(self
                .places
                .error(at, format!("more than {MAX_STEPS} steps")));
        }
        let mut seen = HashSet::new();
        for (index, (step, id)) in steps.iter().zip(step_ids(steps)).enumerate() {
            let at = at.clone().join_index(index);
            self.selections(&step.with, &at.clone().join_key("with"), Use::With)?;
            if !seen.insert(id.clone()) {
                return Err(self
                    .places
                    .error(&at.join_key("id"), format!("two steps are `{id}`")));
            }
        }
        Ok(())
    }

    fn step_exists(&self, id: &StepId, at: &KeyPath) -> Result<()> {
        if self.ids.contains(id) {
            return Ok(());
        }
        let known = self.ids.iter().sorted().join(", ");
        Err(self.places.error(
            at,
            format!("there is no step `{id}`; the steps are {known}"),
        ))
    }

    fn selections(&self, selections: &Selections, at: &KeyPath, purpose: Use) -> Result<()> {
        for (axis, selection) in &selections.0 {
            let at = at.clone().join_key(axis.to_string());
            if let Some(id) = axis.step() {
                self.step_exists(id, &at)?;
            }
            let unknown_variant = selection.0.iter().find(|pick| {
                let declared = |name| self.scenario.variants.contains_key(name);
                *axis == Axis::Variant
                    && !matches!(pick, Pick::Exact(value) if value.name().is_some_and(declared))
            });
            let fault = if selection.0.iter().any(Pick::reaches_host) {
                "a scenario cannot name a local build or a git range; \
                 whoever runs it can, with --set or in matrix.yaml"
                    .to_owned()
            } else if let Some(name) = unknown_variant {
                format!("there is no variant `{name}` under `variants`")
            } else if *axis == Axis::Profile && purpose != Use::Condition {
                "the profile is chosen with --profile or in matrix.yaml".to_owned()
            } else if purpose == Use::Condition && selection.0.contains(&Pick::Latest) {
                "a condition cannot use `latest`; write a constraint such as `>= 1.9`".to_owned()
            } else if purpose == Use::With && (!axis.is_ordered() || axis.step().is_some()) {
                format!("`with` takes the core, providers and modules, not `{axis}`")
            } else if purpose == Use::With && selection.0.len() > 1 {
                format!("a step runs one version; for several, put `{axis}@STEP` in `matrix`")
            } else if purpose == Use::With
                && matches!(axis, Axis::Module(..))
                && selection.single().is_none()
            {
                format!("`with` takes one exact version of `{axis}`")
            } else if purpose == Use::Reported && selection.single().is_none() {
                format!("`reported` takes one exact value for `{axis}`")
            } else {
                continue;
            };
            return Err(self.places.error(&at, fault));
        }
        Ok(())
    }
}
