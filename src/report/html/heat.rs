//! The grid as a heat map. A page is wide, so past a few rows the longest axis goes across.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use crate::axis::{Axes, Axis, Value};
use crate::report::grid::{Grid, Row, in_words};
use crate::runner::CellResult;

/// Past this many rows, tiles lose their words.
const ROOMY_ROWS: usize = 16;
/// A longer axis goes on in another band below.
const BAND: usize = 50;

pub struct Band<'a> {
    /// The axis that goes across, where the columns' headings do not name it.
    pub across: String,
    pub columns: Vec<String>,
    pub rows: Vec<Row<'a>>,
    pub dense: bool,
}

pub fn bands<'a>(grid: &Grid<'a>, cells: &[&'a CellResult]) -> Vec<Band<'a>> {
    if grid.rows.len() <= ROOMY_ROWS {
        return vec![Band {
            across: String::new(),
            columns: grid.columns.clone(),
            rows: grid.folded(usize::MAX),
            dense: false,
        }];
    }
    // Terraform and OpenTofu are one axis.
    let on =
        |axes: &'a Axes, axis: &Axis| axes.iter().find(|(other, _)| other.is_same_dimension(axis));
    let values = |axis: &Axis| {
        cells
            .iter()
            .map(|cell| on(&cell.axes, axis))
            .collect::<IndexSet<Option<(&Axis, &Value)>>>()
    };
    let axes = cells
        .iter()
        .flat_map(|cell| cell.axes.iter())
        .map(|(axis, _)| axis)
        .unique();
    let varying = axes
        .map(|axis| (axis, values(axis)))
        .filter(|(_, own)| own.len() > 1)
        .collect_vec();
    let Some((across, columns)) = varying.iter().max_by_key(|(_, own)| own.len()) else {
        return Vec::new();
    };

    let mut rows: IndexMap<String, Vec<Option<&CellResult>>> = IndexMap::new();
    for cell in cells {
        let rest = cell.axes.without(across);
        let rest = rest
            .iter()
            .filter(|(axis, _)| varying.iter().any(|(own, _)| own == axis));
        let label = in_words(
            &rest
                .map(|(axis, value)| (axis.clone(), value.clone()))
                .collect(),
        );
        let column = columns.get_index_of(&on(&cell.axes, across)).unwrap_or(0);
        rows.entry(label)
            .or_insert_with(|| vec![None; columns.len()])[column] = Some(cell);
    }
    let lines = columns
        .iter()
        .flatten()
        .map(|(axis, _)| axis)
        .unique()
        .collect_vec();
    let heading = |column: &Option<(&Axis, &Value)>| match column {
        Some((axis, value)) if lines.len() > 1 => format!("{axis} {value}"),
        Some((_, value)) => value.to_string(),
        None => "none".to_owned(),
    };
    let width = columns.len().div_ceil(columns.len().div_ceil(BAND));
    let band = |start: usize| {
        let part = start..columns.len().min(start + width);
        let row = |(label, cells): (&String, &Vec<_>)| Row {
            label: label.clone(),
            cells: cells[part.clone()].to_vec(),
        };
        Band {
            across: lines.iter().join(", "),
            columns: columns[part.clone()].iter().map(heading).collect(),
            rows: rows.iter().map(row).collect(),
            dense: true,
        }
    };
    (0..columns.len()).step_by(width).map(band).collect()
}
