//! The cell that destroys what another cell left.

use std::sync::Arc;

use itertools::Itertools;

use super::clean_up::CLEAN_UP_TIMEOUT;
use super::location::{STATE, WORKSPACE};
use super::{LiveResources, state};
use crate::axis::{Axes, Axis, Selections, Value};
use crate::matrix::{Cell, PlannedStep};
use crate::runner::cell::ID_VARIABLES;
use crate::scenario::{CommandLine, File, FilePath, Period, Scenario, Step};

/// A cell that destroys the objects of `resources`, from states that hold nothing else. It has the
/// last configuration that worked, since a later step's may be broken on purpose.
pub fn cell(resources: &LiveResources) -> Cell {
    let working_step = resources.tracked().working_step;
    let step = &resources.steps[working_step];
    let mut files = step.files.clone();
    files.0.retain(|path, _| !path.as_str().contains(STATE));
    let mut steps = Vec::new();
    for (location, objects) in resources.owned() {
        let Ok(path) = location.state().parse::<FilePath>() else {
            continue;
        };
        let state = state::only(&resources.tracked().states[&location], |object| {
            objects.contains(object)
        });
        files.0.insert(path, File::plain(format!("{state:#}\n")));
        // With a refresh, some versions first carry out `import` blocks.
        let destroy = vec!["destroy".into(), "-refresh=false".into()];
        let words = [
            location.folder.clone(),
            destroy,
            resources.variable_arguments(&location.folder, working_step),
        ];
        let mut step = Step::core(CommandLine::of(words.concat()));
        step.env
            .extend(WORKSPACE.parse().ok().zip(location.workspace.parse().ok()));
        steps.push(step);
    }
    let original = &resources.cell;
    let id = ID_VARIABLES
        .iter()
        .filter_map(|name| name.parse().ok().zip(resources.id.parse().ok()));
    let image = original
        .axes
        .get(&Axis::Image)
        .map(|image| (Axis::Image, image.clone()));
    let axes: Axes = versions_of(step).into_iter().chain(image).collect();
    let scenario = Scenario {
        title: Some(format!("Destroy what {} left", original.file.name)),
        matrix: Selections::released(&axes),
        files,
        env: id.chain(step.env.clone()).collect(),
        hosts: original.scenario().hosts_of(original.axes.variant()),
        services: original.scenario().services.clone(),
        needs: original.scenario().needs.clone(),
        tags: original.scenario().tags.clone(),
        timeout: Some(Period(CLEAN_UP_TIMEOUT)),
        steps,
        ..Scenario::default()
    };
    Cell {
        file: Arc::new(original.file.with(scenario)),
        axes,
    }
}

/// The axes to run [`cell`] at, in order: its own, then with the versions of each step, then with
/// those at the two ends of the matrix.
pub fn versions_to_try(resources: &LiveResources, matrix_cells: &[Cell]) -> Vec<Axes> {
    let mut alternatives = resources.steps.iter().rev().map(versions_of).collect_vec();
    for end in [matrix_cells.last(), matrix_cells.first()]
        .into_iter()
        .flatten()
    {
        let versions = end
            .axes
            .iter()
            .filter(|(axis, _)| matches!(axis, Axis::Version(_)));
        alternatives.push(
            versions
                .map(|(axis, value)| (axis.clone(), value.clone()))
                .collect(),
        );
    }
    let first = cell(resources).axes;
    let mut all = vec![first.clone()];
    for versions in alternatives {
        all.push(
            versions
                .into_iter()
                .fold(first.clone(), |axes, (axis, value)| axes.with(&axis, value)),
        );
    }
    all.into_iter().unique().collect()
}

fn versions_of(step: &PlannedStep) -> Vec<(Axis, Value)> {
    step.programs()
        .map(|(component, revision)| (Axis::Version(component), Value::Revision(revision.clone())))
        .collect()
}
