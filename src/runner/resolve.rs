//! From a scenario to its matrix, with the session's sources to ask.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::Session;
use crate::axis::{Axis, Component, Constraint, Name, Pick, Product, Profile, Revision, Selections};
use crate::error::bad_input;
use crate::matrix::{self, Matrix, Versions};
use crate::scenario::ScenarioFile;
use crate::source::Wanted;

impl Session {
    /// The axes that `--set` replaces.
    pub fn set(&self) -> Selections {
        Selections(self.options.set.iter().cloned().collect())
    }

    /// The matrix of `file`, with `--set` applied.
    pub async fn matrix(&self, file: &Arc<ScenarioFile>) -> Result<Matrix> {
        self.matrix_with(file, &self.set()).await
    }

    /// The matrix of `file`, with the axes of `set` in place of its own.
    pub async fn matrix_with(&self, file: &Arc<ScenarioFile>, set: &Selections) -> Result<Matrix> {
        matrix::expand(file, &self.project, set, self).await
    }

    /// Fails if a `--set` names an axis that none of `matrices` has: it would be ignored.
    pub fn check_set<'a>(&self, matrices: impl IntoIterator<Item = &'a Matrix> + Clone) -> Result<()> {
        let unused =
            |axis: &&Axis| matrices.clone().into_iter().all(|matrix| matrix.selections.get(axis).is_none());
        match self.options.set.iter().map(|(axis, _)| axis).find(unused) {
            Some(axis) => {
                Err(bad_input!("--set {axis}: no scenario here has that axis or uses that provider"))
            }
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Versions for Session {
    fn profile(&self) -> Profile {
        self.profile
    }

    async fn select(&self, component: &Component, core: Product, pick: &Pick) -> Result<Vec<Revision>> {
        self.catalog.select(Wanted { component, core }, pick).await
    }

    async fn newest(
        &self,
        component: &Component,
        core: Product,
        constraint: &Constraint,
    ) -> Result<Revision> {
        self.catalog.newest(Wanted { component, core }, constraint).await.map(Revision::Release)
    }

    fn images(&self) -> Vec<(Name, Option<Product>)> {
        self.images.names()
    }
}
