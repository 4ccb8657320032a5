//! From a scenario to its matrix, with the session's sources to ask.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::SessionContext;
use crate::axis::{
    Axis, Component, Constraint, Name, Pick, Product, Profile, Revision, Selections,
};
use crate::error::bad_input;
use crate::matrix::{self, Matrix, Versions};
use crate::scenario::ScenarioFile;
use crate::source::{Modules, ProgramRef};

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
            profile,
            project,
            options,
            store,
            lock,
            events,
            ..
        } = &*self.context;
        let modules = Modules::new(
            *profile,
            project,
            &options.grants,
            store,
            lock.clone(),
            options.offline,
            events.clone(),
        );
        let core = matrix::default_core(&file.scenario, project, set);
        let vendored = modules.vendor(&file.scenario, core).await;
        let vendored = vendored.with_context(|| file.path.display().to_string())?;
        let mut file =
            vendored.map_or_else(|| file.clone(), |scenario| Arc::new(file.with(scenario)));
        if !options.cloud.is_empty() {
            let mut scenario = crate::scenario::Scenario::clone(&file.scenario);
            scenario.cloud.0.extend(&options.cloud);
            file = Arc::new(file.with(scenario));
        }
        matrix::expand(&file, project, set, self).await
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
                "--set {axis}: no scenario here has that axis or uses that provider"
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
