//! A cell, and the steps that it runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::axis::{Axes, Axis, Component, Product, Profile, ProviderId, Revision, StepId, Value};
use crate::configuration::Requirements;
use crate::scenario::{
    Env, Files, Scenario, ScenarioFile, Step, mocks_provider_registry, step_ids,
};

/// A scenario at one value on each axis.
#[derive(Debug, Clone)]
pub struct Cell {
    pub file: Arc<ScenarioFile>,
    pub axes: Axes,
}

/// A step with everything that the scenario and the axes decide for it.
#[derive(Debug, Clone)]
pub struct PlannedStep {
    pub id: StepId,
    pub step: Step,
    pub core: (Product, Revision),
    pub providers: BTreeMap<ProviderId, Revision>,
    /// All of the scenario's files as they stand at this step.
    pub files: Files,
    pub env: Env,
}

impl PlannedStep {
    /// The core, then each provider.
    pub fn programs(&self) -> impl Iterator<Item = (Component, &Revision)> {
        let providers = self
            .providers
            .iter()
            .map(|(id, at)| (Component::Provider(id.clone()), at));
        [(Component::Core(self.core.0), &self.core.1)]
            .into_iter()
            .chain(providers)
    }
}

impl Cell {
    pub fn scenario(&self) -> &Scenario {
        &self.file.scenario
    }

    /// The neighbouring cell with `axis` at `value`.
    pub fn at(&self, axis: &Axis, value: Value) -> Self {
        Self {
            file: self.file.clone(),
            axes: self.axes.with(axis, value),
        }
    }

    /// The same coordinates in an edited copy of the scenario.
    pub fn edited(&self, edit: impl FnOnce(&mut Scenario)) -> Self {
        let mut scenario = self.scenario().clone();
        edit(&mut scenario);
        Self {
            file: Arc::new(self.file.with(scenario)),
            axes: self.axes.clone(),
        }
    }

    /// The steps to run, each with its versions, files and variables.
    pub fn steps(&self, profile: Profile) -> Vec<PlannedStep> {
        let (scenario, variant) = (self.scenario(), self.axes.variant());
        let steps = scenario.steps_of(variant);
        let plan = |(index, (step, id)): (usize, (&Step, StepId))| {
            let axes = step.axes_during(&id, &self.axes);
            let mut files = scenario.files_of(variant);
            for overlay in &scenario.by_version {
                if overlay.when.fits(&axes, profile) {
                    files.apply(&overlay.files);
                }
            }
            for earlier in &steps[..=index] {
                files.apply(&earlier.files);
            }
            let providers = axes.iter().filter_map(|(axis, value)| match axis {
                Axis::Version(Component::Provider(id)) => {
                    Some((id.clone(), value.revision()?.clone()))
                }
                _ => None,
            });
            let (product, revision) = axes.core().expect("expansion gives every cell a core");
            PlannedStep {
                id,
                step: step.clone(),
                core: (product, revision.clone()),
                providers: providers.collect(),
                files,
                env: scenario
                    .env_of(variant)
                    .into_iter()
                    .chain(step.env.clone())
                    .collect(),
            }
        };
        steps
            .iter()
            .zip(step_ids(&steps))
            .enumerate()
            .map(plan)
            .collect()
    }

    /// The providers that `step` has to get from a mock of their registry: those that no axis names.
    pub fn mocked_providers(&self, step: &PlannedStep) -> Vec<ProviderId> {
        let hosts = self.scenario().hosts_of(self.axes.variant());
        if hosts.is_empty() {
            return Vec::new();
        }
        Requirements::of(&step.files)
            .providers
            .into_iter()
            .filter(|id| !step.providers.contains_key(id))
            .filter(|id| mocks_provider_registry(&hosts, id.host_for(step.core.0)))
            .collect()
    }
}
