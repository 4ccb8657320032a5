//! Resolves selections to values, and values to cells.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures::future::try_join_all;
use itertools::Itertools;

use super::{Cell, Project, module_axis};
use crate::axis::{
    Axes, Axis, Component, Constraint, Name, Pick, Product, Profile, Revision, Selection,
    Selections, StepId, Value,
};
use crate::configuration::registry_of;
use crate::configuration::{Requirements, join};
use crate::error::bad_input;
use crate::scenario::{Action, Scenario, ScenarioFile, Step, mocks_provider_registry, step_ids};
use crate::text::list;

/// The most cells that one scenario may have.
const MAX_CELLS: usize = 1_000_000;
const DEFAULT_IMAGE: &str = "ubuntu";

/// Lists the available versions and images. Later stages implement it, since it needs the network.
#[async_trait]
pub trait Versions: Sync {
    fn profile(&self) -> Profile;

    /// The builds that `pick` selects, oldest first: at least one. `core` says whose registry to ask.
    async fn select(
        &self,
        component: &Component,
        core: Product,
        pick: &Pick,
    ) -> Result<Vec<Revision>>;

    /// The newest release that `constraint` allows.
    async fn newest(
        &self,
        component: &Component,
        core: Product,
        constraint: &Constraint,
    ) -> Result<Revision>;

    /// Each image, with the core that it ships, if any.
    fn images(&self) -> Vec<(Name, Option<Product>)>;
}

/// A scenario's axes with their values.
#[derive(Debug, Clone)]
pub struct Matrix {
    pub file: Arc<ScenarioFile>,
    /// What was asked for, after the defaults and `--set`.
    pub selections: Selections,
    pub values: BTreeMap<Axis, Vec<Value>>,
    /// The versions of the programs that no axis names, for each variant and each set of module
    /// versions: those are what decides the files.
    implied: BTreeMap<Axes, Axes>,
    exclude: Vec<Selections>,
    image_cores: Vec<(Name, Option<Product>)>,
    profile: Profile,
}

/// Lays the scenario's axes over the project's, and `set` over both, and resolves them.
pub async fn expand(
    file: &Arc<ScenarioFile>,
    project: &Project,
    set: &Selections,
    versions: &dyn Versions,
) -> Result<Matrix> {
    let scenario = &*file.scenario;
    let selections = selections(scenario, &project.settings.matrix, set);
    let product = selections.default_core();
    let image_cores = versions.images();
    let images = image_cores.iter().map(|(name, _)| name).collect_vec();
    check_conditions(file, project, &images)?;
    let resolved = selections.0.iter().map(async |(axis, selection)| {
        let values = match axis {
            Axis::Version(component) | Axis::StepVersion(component, _) => {
                let picked = selection.0.iter().map(|pick| {
                    versions.select(
                        component,
                        registry_of(component, product, &file.scenario.files),
                        pick,
                    )
                });
                let revisions = Revision::in_order(try_join_all(picked).await?.concat());
                revisions.into_iter().map(Value::Revision).collect()
            }
            Axis::Module(name, _) => module_axis::values(file, name, selection)?,
            Axis::Image => names(&file.path, axis, selection, &images)?,
            Axis::Variant | Axis::Profile => {
                let variants = scenario.variants.keys().collect_vec();
                names(&file.path, axis, selection, &variants)?
            }
        };
        anyhow::Ok((axis.clone(), values))
    });
    let values: BTreeMap<_, _> = try_join_all(resolved.collect_vec())
        .await?
        .into_iter()
        .collect();

    let mut implied = BTreeMap::new();
    for variant in scenario.variant_names() {
        for modules in module_axis::combinations(file, &values)? {
            let scenario = module_axis::at(scenario, variant, &modules);
            let axes = implied_versions(&scenario, variant, &selections, product, versions).await?;
            let key = match variant {
                Some(name) => modules.with(&Axis::Variant, Value::Name(name.clone())),
                None => modules,
            };
            implied.insert(key, axes);
        }
    }
    let exclude = [&project.settings.exclude[..], &scenario.exclude].concat();
    let profile = versions.profile();
    Ok(Matrix {
        file: file.clone(),
        selections,
        values,
        implied,
        exclude,
        image_cores,
        profile,
    })
}

/// The core whose registry serves the providers and modules of the matrix that [`expand`] makes.
pub fn default_core(scenario: &Scenario, project: &Project, set: &Selections) -> Product {
    selections(scenario, &project.settings.matrix, set).default_core()
}

/// The selection on each axis. Later layers win: `reported`, the project, the scenario, `--set`.
pub fn selections(scenario: &Scenario, defaults: &Selections, set: &Selections) -> Selections {
    let name = |name: &Name| Pick::Exact(Value::Name(name.clone()));
    let image = name(&DEFAULT_IMAGE.parse().expect("a valid name"));
    let mut all = Selections([(Axis::Image, Selection(vec![image]))].into());
    // Terraform passes over .tofu files, so a scenario that has one is for OpenTofu unless it says otherwise.
    if scenario.files.only_for_opentofu().next().is_some() {
        all.0.insert(
            Axis::Version(Component::Core(Product::OpenTofu)),
            Selection(vec![Pick::Latest]),
        );
    }
    all.overlay(&scenario.reported);
    if !scenario.variants.is_empty() {
        all.0.insert(
            Axis::Variant,
            Selection(scenario.variants.keys().map(name).collect()),
        );
    }
    // The project and `--set` apply to many scenarios, so drop the axes that this one lacks.
    let mut providers = None;
    let has_step = |id: &StepId| {
        let mut variants = scenario.variant_names().into_iter();
        variants.any(|name| step_ids(&scenario.steps_of(name)).contains(id))
    };
    let mut applicable = |general: &Selections| {
        let mut kept = general.clone();
        kept.0.retain(|axis, _| match axis {
            _ if scenario.matrix.get(axis).is_some() => true,
            Axis::Version(Component::Provider(id)) => providers
                .get_or_insert_with(|| all_providers(scenario))
                .contains(id),
            Axis::StepVersion(_, id) => has_step(id),
            Axis::Module(name, step) => {
                module_axis::is_called(scenario, name) && step.as_ref().is_none_or(has_step)
            }
            Axis::Variant => !scenario.variants.is_empty(),
            Axis::Profile => false,
            Axis::Image | Axis::Version(Component::Core(_)) => true,
        });
        kept
    };
    all.overlay(&applicable(defaults));
    all.overlay(&scenario.matrix);
    all.overlay(&applicable(set));
    all
}

fn all_providers(scenario: &Scenario) -> Vec<crate::axis::ProviderId> {
    let steps = scenario
        .variant_names()
        .into_iter()
        .flat_map(|name| requirements(scenario, name));
    steps.flat_map(|required| required.providers).collect()
}

/// What the configuration requires at each step.
fn requirements(scenario: &Scenario, variant: Option<&Name>) -> Vec<Requirements> {
    let mut files = scenario.files_of(variant);
    let mut all: Vec<Requirements> = Vec::new();
    // A script or a test can run a core in any folder.
    let root = |step: &Step| match &step.action {
        Action::Core(line) if line.subcommand() != "test" => join("", line.folder()),
        _ => None,
    };
    let roots: Option<Vec<_>> = scenario.steps_of(variant).iter().map(root).collect();
    for step in scenario.steps_of(variant) {
        if step.files.is_empty()
            && let Some(unchanged) = all.last()
        {
            all.push(unchanged.clone());
            continue;
        }
        files.apply(&step.files);
        let mut required = match &roots {
            Some(roots) => Requirements::when_run_in(&files, roots),
            None => Requirements::of(&files),
        };
        for overlay in &scenario.by_version {
            let mut files = files.clone();
            files.apply(&overlay.files);
            required
                .providers
                .extend(Requirements::of(&files).providers);
        }
        all.push(required);
    }
    all
}

/// Refuses a condition on a misspelt image, which would silently fit no cell. A scenario may come
/// from a project with other images, so its unknown names are refused only if they resemble a
/// known one.
fn check_conditions(file: &ScenarioFile, project: &Project, images: &[&Name]) -> Result<()> {
    let of_images = |condition: &Selections| condition.get(&Axis::Image).cloned();
    for selection in project.settings.exclude.iter().filter_map(of_images) {
        names(
            project.file.as_ref().unwrap_or(&file.path),
            &Axis::Image,
            &selection,
            images,
        )?;
    }
    let letters = |name: String| {
        name.to_lowercase()
            .replace(|letter: char| !letter.is_alphanumeric(), "")
    };
    let is_near = |pick: &Pick| {
        images
            .iter()
            .any(|image| letters(image.to_string()) == letters(pick.to_string()))
    };
    let scenario = &file.scenario;
    let conditions = scenario
        .exclude
        .iter()
        .chain(scenario.by_version.iter().map(|overlay| &overlay.when));
    let near = conditions
        .filter_map(of_images)
        .flat_map(|selection| selection.0)
        .filter(is_near);
    names(&file.path, &Axis::Image, &Selection(near.collect()), images).map(drop)
}

fn names(file: &Path, axis: &Axis, selection: &Selection, known: &[&Name]) -> Result<Vec<Value>> {
    let value = |pick: &Pick| match pick {
        Pick::Exact(value) if value.name().is_some_and(|name| known.contains(&name)) => {
            Ok(value.clone())
        }
        _ => Err(bad_input!(
            "{}: there is no {axis} `{pick}`; use {}",
            file.display(),
            list(known, "or")
        )),
    };
    selection
        .0
        .iter()
        .unique_by(ToString::to_string)
        .map(value)
        .collect()
}

/// The versions of the programs that no axis names: the locked version, else the newest that the
/// configuration allows. A step gets a per-step axis if its files select another version than the
/// last step's do, or if its `with` is a range.
async fn implied_versions(
    scenario: &Scenario,
    variant: Option<&Name>,
    selections: &Selections,
    product: Product,
    versions: &dyn Versions,
) -> Result<Axes> {
    let steps = scenario.steps_of(variant);
    let planned = steps
        .iter()
        .zip(step_ids(&steps))
        .zip(requirements(scenario, variant));
    let hosts = scenario.hosts_of(variant);
    let mut axes = Axes::default();
    for ((step, id), required) in planned.rev() {
        // A provider whose registry is mocked is the mock's to serve.
        let providers = required
            .providers
            .iter()
            .filter(|id| !mocks_provider_registry(&hosts, id.host_for(product)))
            .cloned()
            .map(Component::Provider);
        for component in providers.chain([Component::Core(product)]) {
            let axis = Axis::Version(component.clone());
            if selections.get(&axis).is_some()
                || (step.with.get(&axis).is_some() && axes.get(&axis).is_some())
            {
                continue;
            }
            let constraint = required.constraint(&component);
            let locked = match &component {
                Component::Provider(id) => {
                    required.locked.get(id).filter(|at| constraint.selects(at))
                }
                Component::Core(_) => None,
            };
            let value = match locked {
                Some(version) => version.clone().into(),
                None => Value::Revision(
                    versions
                        .newest(
                            &component,
                            registry_of(&component, product, &scenario.files),
                            &constraint,
                        )
                        .await?,
                ),
            };
            match axes.get(&axis) {
                None => axes = axes.with(&axis, value),
                Some(later) if *later == value => {}
                Some(_) => axes = axes.with(&Axis::StepVersion(component, id.clone()), value),
            }
        }
        for (axis, selection) in step
            .with
            .0
            .iter()
            .filter(|(_, with)| with.single().is_none())
        {
            if let (Some(component), Some(pick)) = (axis.component(), selection.0.first())
                && let Some(newest) = versions
                    .select(
                        component,
                        registry_of(component, product, &scenario.files),
                        pick,
                    )
                    .await?
                    .pop()
            {
                axes = axes.with(
                    &Axis::StepVersion(component.clone(), id.clone()),
                    Value::Revision(newest),
                );
            }
        }
    }
    Ok(axes)
}

impl Matrix {
    /// Every cell, with the image varying slowest, so that a worker serves many in a row.
    pub fn cells(&self) -> Result<Vec<Cell>> {
        let dimensions = self.dimensions();
        let count = dimensions
            .iter()
            .map(Vec::len)
            .fold(1, usize::saturating_mul);
        let path = self.file.path.display();
        if count > MAX_CELLS {
            return Err(bad_input!(
                "{path}: {count} cells are more than the limit of {MAX_CELLS}"
            ));
        }
        let cells = dimensions
            .iter()
            .multi_cartesian_product()
            .map(|pairs| self.cell(pairs.into_iter().cloned().collect()))
            .filter(|cell| self.includes(&cell.axes))
            .collect_vec();
        if cells.is_empty() {
            return Err(bad_input!(
                "{path}: no cell is left after the exclusions \
                 (the terraform images have cells for Terraform's releases only)"
            ));
        }
        Ok(cells)
    }

    /// The cell at `axes`, completed with the versions of the programs that no axis names.
    pub fn cell(&self, axes: Axes) -> Cell {
        let decides_files = |axis: &Axis| matches!(axis, Axis::Variant | Axis::Module(..));
        let key: Axes = axes
            .iter()
            .filter(|(axis, _)| decides_files(axis))
            .map(|(axis, value)| (axis.clone(), value.clone()))
            .collect();
        let axes = match self.implied.get(&key) {
            Some(implied) => axes.or(implied),
            None => axes,
        };
        Cell {
            file: self.file.clone(),
            axes,
        }
    }

    /// The neighbour of `cell` with `axis` at `value`. The programs that no axis names follow a
    /// module to the versions that it needs.
    pub fn neighbour(&self, cell: &Cell, axis: &Axis, value: Value) -> Cell {
        let mut axes = cell.axes.with(axis, value);
        if matches!(axis, Axis::Module(..)) {
            for (other, _) in cell.axes.iter() {
                if other.component().is_some() && !self.values.contains_key(other) {
                    axes = axes.without(other);
                }
            }
        }
        self.cell(axes)
    }

    /// Whether there is a cell at `axes`.
    pub fn includes(&self, axes: &Axes) -> bool {
        let image_core = self
            .image_cores
            .iter()
            .find(|(name, _)| Some(name) == axes.image())
            .and_then(|(_, core)| *core);
        // An image that ships a core has a tag only for each release of that core.
        let runs_core = image_core.is_none_or(|shipped| {
            axes.core()
                .is_some_and(|(product, build)| product == shipped && build.release().is_some())
        });
        runs_core
            && !self
                .exclude
                .iter()
                .any(|condition| condition.fits(axes, self.profile))
    }

    /// The axes as lists of positions, with the two cores joined into one.
    fn dimensions(&self) -> Vec<Vec<Arc<(Axis, Value)>>> {
        let positions = self
            .values
            .iter()
            .flat_map(|(axis, values)| values.iter().map(move |value| (axis, value)));
        let grouped = positions.chunk_by(|(axis, _)| (!axis.is_core()).then_some(*axis));
        let shared = |(axis, value): (&Axis, &Value)| Arc::new((axis.clone(), value.clone()));
        grouped
            .into_iter()
            .map(|(_, positions)| positions.map(shared).collect())
            .collect()
    }
}
