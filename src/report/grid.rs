//! Lays a scenario's cells out as a table, for every format that shows one.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::axis::{Axes, Axis, Value};
use crate::outcome::OutcomeId;
use crate::runner::CellResult;

/// An axis with more values makes rows.
const MAX_COLUMNS: usize = 8;

pub struct Grid<'a> {
    /// The coordinates that all cells share, in words.
    pub fixed: String,
    /// The heading of each column. With one varying axis there is one column, and it has none.
    pub columns: Vec<String>,
    pub rows: Vec<Row<'a>>,
    /// The cells of each outcome, in order of first appearance, which gives it its letter.
    pub groups: IndexMap<&'a OutcomeId, Vec<&'a CellResult>>,
}

pub struct Row<'a> {
    pub label: String,
    pub cells: Vec<Option<&'a CellResult>>,
}

/// `ubuntu`, `terraform 1.9.8`, `variant plain`.
fn coordinate((axis, value): (&Axis, &Value)) -> String {
    if *axis == Axis::Image {
        value.to_string()
    } else {
        format!("{axis} {value}")
    }
}

/// `ubuntu, terraform 1.9.8`.
pub fn in_words(axes: &Axes) -> String {
    axes.iter().map(coordinate).join(", ")
}

impl<'a> Grid<'a> {
    pub fn new(cells: &[&'a CellResult]) -> Self {
        let mut values: IndexMap<&Axis, indexmap::IndexSet<Option<&Value>>> = IndexMap::new();
        for axis in cells
            .iter()
            .flat_map(|cell| cell.axes.iter())
            .map(|(axis, _)| axis)
            .unique()
            .sorted()
        {
            values.insert(axis, cells.iter().map(|cell| cell.axes.get(axis)).collect());
        }
        let varies = |axis: &Axis| values[axis].len() > 1;
        let fixed = cells
            .iter()
            .take(1)
            .flat_map(|cell| cell.axes.iter())
            .filter(|(axis, _)| !varies(axis));
        // Names go across, as does the shorter of two version axes. Every cell needs a value there.
        let several = values.keys().filter(|axis| varies(axis)).count() > 1;
        let across = values
            .iter()
            .filter(|(axis, on_axis)| {
                (2..=MAX_COLUMNS).contains(&on_axis.len())
                    && !on_axis.contains(&None)
                    && (several || !axis.is_ordered())
            })
            .min_by_key(|(axis, on_axis)| {
                (
                    axis.is_ordered(),
                    if axis.is_ordered() { on_axis.len() } else { 0 },
                )
            });
        let heading = |axis: &Axis, value: &Value| {
            if axis.is_ordered() {
                coordinate((axis, value))
            } else {
                value.to_string()
            }
        };
        let columns = across.map_or_else(
            || vec![String::new()],
            |(axis, on_axis)| {
                on_axis
                    .iter()
                    .flatten()
                    .map(|value| heading(axis, value))
                    .collect()
            },
        );

        let mut rows: IndexMap<String, Vec<Option<&CellResult>>> = IndexMap::new();
        for cell in cells {
            let on_axis = cell.axes.iter().filter(|(axis, _)| {
                varies(axis) && across.is_none_or(|(across, _)| across != axis)
            });
            let column = across
                .and_then(|(axis, on_axis)| on_axis.get_index_of(&cell.axes.get(axis)))
                .unwrap_or(0);
            rows.entry(on_axis.map(coordinate).join(", "))
                .or_insert_with(|| vec![None; columns.len()])[column] = Some(cell);
        }
        let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
        for cell in rows.values().flatten().flatten() {
            groups.entry(&cell.outcome).or_default().push(*cell);
        }
        let rows = rows
            .into_iter()
            .map(|(label, cells)| Row { label, cells })
            .collect();
        Self {
            fixed: fixed.map(coordinate).join(", "),
            columns,
            rows,
            groups,
        }
    }

    /// The short name of an outcome: A to Z, then A2 and on.
    pub fn letter(&self, outcome: &OutcomeId) -> String {
        let index = self.groups.get_index_of(outcome).unwrap_or(0);
        let letter = char::from(b'A' + (index % 26) as u8);
        if index < 26 {
            letter.to_string()
        } else {
            format!("{letter}{}", index / 26 + 1)
        }
    }

    /// The rows, with each stretch of like ones as one, if there are more than `limit`.
    pub fn folded(&self, limit: usize) -> Vec<Row<'a>> {
        let look = |row: &Row<'a>| {
            row.cells
                .iter()
                .map(|cell| cell.map(|cell| (&cell.outcome, cell.mismatches.is_empty())))
                .collect_vec()
        };
        // Only the last word of a label may differ, or a range would say nothing.
        let stem = |row: &Row| row.label.rsplit_once(' ').map(|(stem, _)| stem.to_owned());
        let stretches = self
            .rows
            .chunk_by(|a, b| self.rows.len() > limit && stem(a) == stem(b) && look(a) == look(b));
        let fold = |rows: &[Row<'a>]| {
            let last = rows[1..]
                .last()
                .and_then(|last| last.label.rsplit(' ').next());
            let label = last.map_or_else(
                || rows[0].label.clone(),
                |last| format!("{} .. {last}", rows[0].label),
            );
            Row {
                label,
                cells: rows[0].cells.clone(),
            }
        };
        stretches.map(fold).collect()
    }
}

/// Each distinct text of `cells`, with the cells that have it.
pub fn shared<'a, Kind: 'a>(
    cells: &[&'a CellResult],
    texts: impl Fn(&'a CellResult) -> &'a [crate::message::Message<Kind>],
) -> Vec<(&'a str, Vec<&'a CellResult>)> {
    let pairs = cells.iter().flat_map(|cell| {
        texts(cell)
            .iter()
            .map(|message| (message.text.as_str(), *cell))
    });
    let mut by_text: HashMap<_, _> = pairs.clone().into_group_map();
    pairs
        .filter_map(|(text, _)| by_text.remove_entry(text))
        .collect()
}
