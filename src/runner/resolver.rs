//! From a scenario to its matrix, with the session's sources to ask.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::SessionContext;
use crate::axis::{
    Axis, Component, Constraint, Name, Pick, Product, Profile, Revision, Selection, Selections,
};
use crate::error::bad_input;
use crate::matrix::{self, Cell, Matrix, Versions};
use crate::scenario::{Scenario, ScenarioFile};
use crate::source::{ModulePicks, Modules, ProgramRef, VersionedCall};

/// Expands scenarios into matrices: it resolves version ranges, and fetches remote modules.
pub struct Resolver {
    context: Arc<SessionContext>,
}

impl Resolver {
    pub(super) fn new(context: Arc<SessionContext>) -> Self {
        Self { context }
    }

    /// The axes that `--set` replaces.
    pub fn set(&self) -> Selections {
        Selections(self.context.options.set.iter().cloned().collect())
    }

    /// The matrix of `file`, with `--set` applied.
    pub async fn matrix(&self, file: &Arc<ScenarioFile>) -> Result<Matrix> {
        self.matrix_with(file, &self.set()).await
    }

    /// The matrix of `file`, with the axes of `set` in place of its own. Its cells have copies
    /// of the remote modules among their files.
    pub async fn matrix_with(&self, file: &Arc<ScenarioFile>, set: &Selections) -> Result<Matrix> {
        let SessionContext {
            project, options, ..
        } = &*self.context;
        let core = matrix::default_core(&file.scenario, project, set);
        let vendored = self.vendor(&file.scenario, core, set).await;
        let vendored = vendored.with_context(|| file.path.display().to_string())?;
        let mut file =
            vendored.map_or_else(|| file.clone(), |scenario| Arc::new(file.with(scenario)));
        if !options.cloud.is_empty() {
            let mut scenario = Scenario::clone(&file.scenario);
            scenario.cloud.0.extend(&options.cloud);
            file = Arc::new(file.with(scenario));
        }
        matrix::expand(&file, project, set, self).await
    }

    /// The source of remote modules.
    pub fn modules(&self) -> Modules {
        let context = &*self.context;
        Modules::new(
            context.profile,
            &context.project,
            &context.options.grants,
            &context.store,
            context.lock.clone(),
            context.options.offline,
            context.events.clone(),
        )
    }

    /// `scenario` with copies of its remote modules, and of every version that an axis or a step
    /// picks. It is `None` if there are none.
    async fn vendor(
        &self,
        scenario: &Scenario,
        core: Product,
        set: &Selections,
    ) -> Result<Option<Scenario>> {
        let modules = self.modules();
        let selections = matrix::selections(scenario, &self.context.project.settings.matrix, set);
        let variants = scenario.variant_names().into_iter();
        let steps: Vec<_> = variants.flat_map(|name| scenario.steps_of(name)).collect();
        let mut picks = ModulePicks::new();
        for (axis, selection) in selections
            .0
            .iter()
            .chain(steps.iter().flat_map(|step| &step.with.0))
        {
            if let Axis::Module(name, _) = axis {
                picks
                    .entry(name.clone())
                    .or_default()
                    .extend(selection.0.clone());
            }
        }
        // Where only some steps name a version, the others run the one that the call asks for.
        let mut written = Selections::default();
        for (name, picks) in &mut picks {
            let axis = Axis::Module(name.clone(), None);
            if selections.get(&axis).is_some() {
                continue;
            }
            let calls = VersionedCall::all(&scenario.files, core);
            let version = match calls.iter().find(|call| call.name == *name) {
                Some(call) => modules.written_version(call).await?,
                None => None,
            };
            let version = version.ok_or_else(|| {
                bad_input!("only some steps name a version of {axis}; name one for the others under `matrix`")
            })?;
            picks.push(Pick::Exact(version.clone().into()));
            written.0.insert(axis, Selection::exactly(version.into()));
        }
        let mut vendored = modules.vendor(scenario, core, &picks).await?;
        if let Some(scenario) = &mut vendored {
            scenario.matrix.overlay(&written);
        }
        Ok(vendored)
    }

    /// The folder that a path in `pick` is relative to: matrix.yaml's, if that is where it stands.
    fn base_of(&self, component: &Component, pick: &Pick) -> &Path {
        let has = |selections: &Selections| {
            selections.0.iter().any(|(axis, selection)| {
                axis.component() == Some(component) && selection.0.contains(pick)
            })
        };
        let in_project =
            pick.reaches_host() && has(&self.context.project.settings.matrix) && !has(&self.set());
        match self.context.project.root() {
            Some(root) if in_project => root,
            _ => Path::new(""),
        }
    }

    /// The matrix of a command's only scenario, and its reported cell.
    pub async fn reported(&self, file: &Arc<ScenarioFile>) -> Result<(Matrix, Cell)> {
        let matrix = self.matrix(file).await?;
        self.check_set([&matrix])?;
        let (cell, _) = matrix.reported_cell()?;
        Ok((matrix, cell))
    }

    /// Fails if a `--set` names an axis that none of `matrices` has: it would be ignored.
    pub fn check_set<'a>(
        &self,
        matrices: impl IntoIterator<Item = &'a Matrix> + Clone,
    ) -> Result<()> {
        let unused = |axis: &&Axis| {
            matrices
                .clone()
                .into_iter()
                .all(|matrix| matrix.selections.get(axis).is_none())
        };
        match self
            .context
            .options
            .set
            .iter()
            .map(|(axis, _)| axis)
            .find(unused)
        {
            Some(axis) => Err(bad_input!(
                "--set {axis}: no scenario here has that axis or uses that provider or module"
            )),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Versions for Resolver {
    fn profile(&self) -> Profile {
        self.context.profile
    }

    async fn select(
        &self,
        component: &Component,
        core: Product,
        pick: &Pick,
    ) -> Result<Vec<Revision>> {
        self.context
            .catalog
            .select(
                ProgramRef { component, core },
                pick,
                self.base_of(component, pick),
            )
            .await
    }

    async fn newest(
        &self,
        component: &Component,
        core: Product,
        constraint: &Constraint,
    ) -> Result<Revision> {
        self.context
            .catalog
            .newest(ProgramRef { component, core }, constraint)
            .await
            .map(Revision::Release)
    }

    fn images(&self) -> Vec<(Name, Option<Product>)> {
        self.context.images.names()
    }
}
