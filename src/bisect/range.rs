//! Chooses the line through the matrix to search along.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use crate::axis::{Axes, Axis, Component, Constraint, Pick, Revision, Selection, Value};
use crate::error::bad_input;
use crate::matrix::{Cell, Matrix};
use crate::runner::Session;
use crate::scenario::ScenarioFile;
use crate::text::list;

/// The cells along one axis, oldest first, with every other axis held.
pub struct VersionRange {
    pub axis: Axis,
    pub cells: Vec<Cell>,
    pub matrix: Matrix,
    /// The reported cell, if it is on the line.
    pub reported: Option<usize>,
    /// The reported cell, whether or not it is in the range.
    pub reported_axes: Option<Axes>,
    /// The reported version, if the range takes it in and the source does not have it.
    pub missing_reported: Option<Value>,
    /// The reported cell, or the one nearest to it.
    pub anchor: Option<usize>,
    pub open_below: bool,
    pub notes: Vec<String>,
}

impl VersionRange {
    pub async fn choose(
        session: &Session,
        file: &Arc<ScenarioFile>,
        asked: Option<&str>,
    ) -> Result<Self> {
        let mut matrix = session.resolver.matrix(file).await?;
        session.resolver.check_set([&matrix])?;
        let mut notes = Vec::new();
        let (start, held) = matrix.reported_cell()?;
        let axis = match asked {
            Some(name) => named_axis(name, &start)?,
            None => sensible_axis(&matrix, &start)?,
        };
        if !axis.is_ordered() {
            return Err(bad_input!(
                "`{axis}` has no order to bisect along; `tfrepro run` shows each of its values"
            ));
        }
        for (other, value) in held
            .iter()
            .filter(|(other, _)| !other.is_same_dimension(&axis))
        {
            notes.push(format!(
                "Held {other} at {value}; `reported` or --set chooses another."
            ));
        }

        // With one value or none there is no range, so the range is every release.
        let mut seen_at = file
            .scenario
            .reported
            .get(&axis)
            .and_then(Selection::single)
            .cloned();
        if matrix
            .selections
            .get(&axis)
            .is_none_or(|selection| matches!(selection.0[..], [Pick::Exact(_) | Pick::Latest]))
        {
            let current = start
                .axes
                .get(&axis)
                .or(start.axes.get(&axis.in_every_step()));
            seen_at = seen_at.or(current.cloned());
            let mut everything = vec![Pick::Range(Constraint::default())];
            everything.extend(
                current
                    .filter(|value| value.release().is_none())
                    .cloned()
                    .map(Pick::Exact),
            );
            let mut wider = (*file.scenario).clone();
            let mut set = session.resolver.set();
            set.0.retain(|other, _| !other.is_same_dimension(&axis));
            wider.matrix.overlay(&crate::axis::Selections(
                [(axis.clone(), Selection(everything))].into(),
            ));
            matrix = session
                .resolver
                .matrix_with(&Arc::new(file.with(wider)), &set)
                .await?;
        }
        let open = |pick: &Pick| matches!(pick, Pick::Range(range) if range.is_open_below());
        let open_below = matrix
            .selections
            .get(&axis)
            .is_some_and(|selection| selection.0.iter().any(open));
        let at = |value: &Value| matrix.neighbour(&start, &axis, value.clone());
        let cells = matrix.values[&axis]
            .iter()
            .map(at)
            .filter(|cell| matrix.includes(&cell.axes))
            .collect_vec();
        if cells.len() < 2 {
            return Err(bad_input!(
                "{axis} has fewer than two versions here; give a range with --set '{axis}=>= ...'"
            ));
        }

        let reported = cells
            .iter()
            .position(|cell| seen_at.is_some() && cell.axes.get(&axis) == seen_at.as_ref());
        let mut anchor = reported;
        let reported_axes = seen_at.as_ref().map(|value| match reported {
            Some(at) => cells[at].axes.clone(),
            None => start.axes.with(&axis, value.clone()),
        });
        let mut missing_reported = None;
        if let (Some(value), None) = (seen_at, reported) {
            anchor = cells
                .iter()
                .position(|cell| cell.axes.get(&axis) > Some(&value))
                .filter(|at| *at > 0);
            let is_wanted = matrix
                .selections
                .get(&axis)
                .is_some_and(|selection| selection.holds(&value));
            if is_wanted
                && reported_axes
                    .as_ref()
                    .is_some_and(|axes| matrix.includes(axes))
            {
                missing_reported = Some(value);
            } else {
                notes.push(format!(
                    "The reported version, {value}, is not among these versions."
                ));
            }
        }
        Ok(Self {
            axis,
            cells,
            matrix,
            reported,
            reported_axes,
            missing_reported,
            anchor,
            open_below,
            notes,
        })
    }

    pub fn revision(&self, at: usize) -> &Revision {
        self.cells[at]
            .axes
            .get(&self.axis)
            .and_then(Value::revision)
            .expect("each cell is on the axis")
    }

    /// Whether the scenario itself says where on this axis the bug was seen.
    pub fn is_reported_by_scenario(&self) -> bool {
        self.cells[0].scenario().reported.get(&self.axis).is_some()
    }

    /// Where the other axes are held.
    pub fn fixed(&self) -> Axes {
        let first = self.cells[0].axes.iter();
        let held = first.filter(|(axis, value)| {
            **axis != self.axis
                && self
                    .cells
                    .iter()
                    .all(|cell| cell.axes.get(axis) == Some(value))
        });
        held.map(|(axis, value)| (axis.clone(), value.clone()))
            .collect()
    }
}

/// A provider may go by its short name.
fn named_axis(name: &str, start: &Cell) -> Result<Axis> {
    let providers = start.axes.iter().map(|(axis, _)| axis);
    let short = providers
        .filter(|axis| matches!(axis, Axis::Version(Component::Provider(id)) if *id.name == *name));
    let axis = short
        .exactly_one()
        .map_or_else(|_| name.parse(), |axis| Ok(axis.clone()))
        .map_err(|error| bad_input!("--axis: {error}"))?;
    let steps = crate::scenario::step_ids(&start.scenario().steps_of(start.axes.variant()));
    match &axis {
        Axis::StepVersion(_, step) | Axis::Module(_, Some(step)) if !steps.contains(step) => Err(
            bad_input!("--axis {axis}: the steps are {}", list(steps, "and")),
        ),
        Axis::Version(used @ Component::Provider(_))
        | Axis::StepVersion(used @ Component::Provider(_), _)
            if !start
                .axes
                .iter()
                .any(|(other, _)| other.component() == Some(used)) =>
        {
            Err(bad_input!(
                "--axis {axis}: the scenario does not use {used}"
            ))
        }
        _ => Ok(axis),
    }
}

/// The only axis with a range; failing that the only one that is reported; failing that the only
/// provider; and the core where there is no provider.
fn sensible_axis(matrix: &Matrix, start: &Cell) -> Result<Axis> {
    let ranged = matrix
        .values
        .iter()
        .filter(|(axis, values)| axis.is_ordered() && values.len() > 1);
    let mut candidates = ranged.map(|(axis, _)| axis).collect_vec();
    if candidates.is_empty() {
        let versions = start
            .axes
            .iter()
            .map(|(axis, _)| axis)
            .filter(|axis| matches!(axis, Axis::Version(_)))
            .collect_vec();
        let reported_core = |axis: &Axis| {
            matrix
                .file
                .scenario
                .reported
                .0
                .keys()
                .exactly_one()
                .is_ok_and(|only| only == axis)
        };
        candidates = versions
            .iter()
            .copied()
            .filter(|axis| !axis.is_core() || versions.len() == 1 || reported_core(axis))
            .collect();
    }
    let reported = candidates
        .iter()
        .filter(|axis| matrix.file.scenario.reported.get(axis).is_some());
    match (&candidates[..], reported.exactly_one()) {
        ([only], _) | (_, Ok(only)) => Ok((*only).clone()),
        _ => Err(bad_input!(
            "which axis? Pass {}",
            list(candidates.iter().map(|axis| format!("--axis {axis}")), "or")
        )),
    }
}
