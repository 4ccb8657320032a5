//! Finds the cell in which a bug was reported.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::{Cell, Matrix};
use crate::axis::{Axis, Selection, Value};

impl Matrix {
    /// The reported cell, as far as the matrix has it; else the first name and the newest version on
    /// each axis. With it come the values that had to be chosen from several.
    pub fn reported_cell(&self) -> Result<(Cell, Vec<(Axis, Value)>)> {
        let reported = &self.file.scenario.reported;
        let is_reported = |axis: &Axis, value: &Value| {
            reported.get(axis).and_then(Selection::single) == Some(value)
        };
        let cells = self.cells()?;
        let rank = |cell: &Cell| {
            let agreeing = cell
                .axes
                .iter()
                .filter(|(axis, value)| is_reported(axis, value))
                .count();
            let place = |(axis, value): (&Axis, &Value)| {
                let values = self.values.get(axis).map_or(&[][..], Vec::as_slice);
                let at = values
                    .iter()
                    .position(|listed| listed == value)
                    .unwrap_or(0);
                (
                    axis.clone(),
                    if axis.is_ordered() {
                        values.len().saturating_sub(at)
                    } else {
                        at
                    },
                )
            };
            (
                std::cmp::Reverse(agreeing),
                cell.axes.iter().map(place).collect_vec(),
            )
        };
        let cell = cells
            .into_iter()
            .min_by_key(rank)
            .context("the matrix has no cell")?;
        let several = |axis: &Axis| {
            self.values
                .iter()
                .filter(|(other, _)| other.is_same_dimension(axis))
                .flat_map(|(_, values)| values)
                .count()
                > 1
        };
        let chosen = cell
            .axes
            .iter()
            .filter(|(axis, value)| several(axis) && !is_reported(axis, value));
        let chosen = chosen
            .map(|(axis, value)| (axis.clone(), value.clone()))
            .collect();
        Ok((cell, chosen))
    }
}
