//! From a grid, the shortest true rule for each outcome.
//!
//! A rule is a union of boxes. A box allows a set of names, or an interval of versions, on each
//! axis. Each grows from one cell for as long as it takes in no cell with another outcome, so it is
//! true of every cell that ran; cells that did not run count for nothing.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::axis::{Axes, Axis, Value};
use crate::outcome::OutcomeId;
use crate::text::list;

/// A rule of more boxes says less than the grid does.
const MAX_BOXES: usize = 4;
const MAX_OUTCOMES: usize = 26;

/// Where an outcome is seen.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    pub outcome: OutcomeId,
    pub text: String,
}

/// An axis with its values in order. Terraform and OpenTofu share one.
type Dimension<'a> = Vec<Option<(&'a Axis, &'a Value)>>;
/// The positions that are allowed on each dimension.
type Region = Vec<BTreeSet<usize>>;

/// The cells as points, each with its position on every dimension that varies.
struct Grid<'a> {
    dimensions: Vec<Dimension<'a>>,
    points: Vec<(Vec<usize>, &'a OutcomeId)>,
}

/// A rule for each outcome of `cells`, if there are several. `is_fine` says which are no failure.
pub fn conditions(
    cells: &[(&Axes, &OutcomeId)],
    is_fine: impl Fn(&OutcomeId) -> bool,
) -> Vec<Condition> {
    let outcomes = cells
        .iter()
        .map(|(_, outcome)| *outcome)
        .unique()
        .collect_vec();
    if !(2..=MAX_OUTCOMES).contains(&outcomes.len()) {
        return Vec::new();
    }
    let grid = Grid::new(cells);
    let rule = |outcome: &OutcomeId| {
        let mut text = grid
            .cover(outcome)?
            .iter()
            .map(|region| grid.describe(region))
            .join("; or ");
        if !is_fine(outcome) && compat_cures(cells, outcome, &is_fine) {
            text += "; libc6-compat cures it";
        }
        Some(Condition {
            outcome: outcome.clone(),
            text,
        })
    };
    outcomes.into_iter().filter_map(rule).collect()
}

/// Whether each cell with `outcome` that has a `-compat` twin is fine there, and some have one.
fn compat_cures(
    cells: &[(&Axes, &OutcomeId)],
    outcome: &OutcomeId,
    is_fine: impl Fn(&OutcomeId) -> bool,
) -> bool {
    let by_axes: HashMap<_, _> = cells.iter().copied().collect();
    let twin = |axes: &Axes| {
        let image = Value::Name(axes.image()?.with_compat());
        by_axes.get(&axes.with(&Axis::Image, image)).copied()
    };
    let mut twins = cells
        .iter()
        .filter(|(_, seen)| *seen == outcome)
        .filter_map(|(axes, _)| twin(axes))
        .peekable();
    twins.peek().is_some() && twins.all(is_fine)
}

impl<'a> Grid<'a> {
    fn new(cells: &[(&'a Axes, &'a OutcomeId)]) -> Self {
        let group = |axis: &'a Axis| (!axis.is_core()).then_some(axis);
        let groups = cells
            .iter()
            .flat_map(|(axes, _)| axes.iter())
            .map(|(axis, _)| axis)
            .unique()
            .sorted()
            .map(group)
            .dedup();
        let mut grid = Self {
            dimensions: Vec::new(),
            points: cells
                .iter()
                .map(|(_, outcome)| (Vec::new(), *outcome))
                .collect(),
        };
        for wanted in groups {
            let positions = cells
                .iter()
                .map(|(axes, _)| axes.iter().find(|(axis, _)| group(axis) == wanted))
                .collect_vec();
            let mut dimension = positions.iter().copied().unique().collect_vec();
            // Names and commits keep the order that they came in.
            dimension.sort_by_key(|at| {
                at.map(|(axis, value)| (axis, value.release().is_none(), value.release()))
            });
            if dimension.len() > 1 {
                let index: HashMap<_, _> = dimension.iter().copied().zip(0..).collect();
                for ((point, _), at) in grid.points.iter_mut().zip(positions) {
                    point.push(index[&at]);
                }
                grid.dimensions.push(dimension);
            }
        }
        grid
    }

    /// A few boxes that together hold exactly the points with `outcome`, if there are such.
    fn cover(&self, outcome: &OutcomeId) -> Option<Vec<Region>> {
        let mut left = self
            .points
            .iter()
            .filter(|(_, seen)| *seen == outcome)
            .map(|(point, _)| point)
            .collect_vec();
        let mut regions = Vec::new();
        while let Some(seed) = left.first() {
            if regions.len() == MAX_BOXES {
                return None;
            }
            // Which dimension grows first decides the box, so each gets a turn at it.
            let grown = (0..self.dimensions.len()).map(|first| self.grow(seed, first, outcome));
            let size = |region: &Region| region.iter().map(BTreeSet::len).sum::<usize>();
            let best = grown.max_by_key(|region| {
                (
                    left.iter()
                        .filter(|point| holds(region, point, None))
                        .count(),
                    size(region),
                )
            })?;
            left.retain(|point| !holds(&best, point, None));
            regions.push(best);
        }
        Some(regions)
    }

    /// The largest box around `seed` with only `outcome` in it, widened on dimension `first` first.
    fn grow(&self, seed: &[usize], first: usize, outcome: &OutcomeId) -> Region {
        let mut region: Region = seed.iter().map(|at| BTreeSet::from([*at])).collect();
        for index in (0..seed.len()).cycle().skip(first).take(seed.len()) {
            let beside = self
                .points
                .iter()
                .filter(|(point, _)| holds(&region, point, Some(index)));
            let (same, other): (Vec<_>, Vec<_>) = beside.partition(|(_, seen)| *seen == outcome);
            let [seen, blocked] = [same, other].map(|points| {
                points
                    .iter()
                    .map(|(point, _)| point[index])
                    .collect::<BTreeSet<_>>()
            });
            let dimension = &self.dimensions[index];
            let free = |at: &usize| !blocked.contains(at);
            region[index] = if blocked.is_empty() {
                (0..dimension.len()).collect()
            } else if dimension[seed[index]].is_some_and(|(axis, _)| axis.is_ordered()) {
                let in_line = |at: &usize| {
                    free(at)
                        && dimension[*at].map(|at| at.0) == dimension[seed[index]].map(|at| at.0)
                };
                let below = (0..seed[index]).rev().take_while(in_line);
                below
                    .chain((seed[index]..dimension.len()).take_while(in_line))
                    .collect()
            } else {
                seen.into_iter().filter(free).collect()
            };
        }
        region
    }

    fn describe(&self, region: &Region) -> String {
        let limited = self
            .dimensions
            .iter()
            .zip(region)
            .filter(|(dimension, allowed)| allowed.len() < dimension.len());
        let (mut versions, mut rest) = (Vec::new(), Vec::new());
        for (dimension, allowed) in limited {
            let values = allowed.iter().filter_map(|at| dimension[*at]).collect_vec();
            let (Some((axis, low)), Some((_, high))) = (values.first(), values.last()) else {
                continue;
            };
            let line = dimension
                .iter()
                .flatten()
                .filter(|(other, _)| other == axis)
                .map(|(_, value)| *value)
                .collect_vec();
            let names = || list(values.iter().map(|(_, value)| value), "or");
            match (axis, line.first() == Some(low), line.last() == Some(high)) {
                (Axis::Image, ..) => rest.push(format!("on {}", names())),
                (Axis::Variant, ..) => rest.push(format!("with variant {}", names())),
                (_, true, true) => versions.push(axis.to_string()),
                _ if low == high => versions.push(format!("{axis} {low}")),
                (_, true, false) => versions.push(format!("{axis} <= {high}")),
                (_, false, true) => versions.push(format!("{axis} >= {low}")),
                (_, false, false) => versions.push(format!("{axis} {low} to {high}")),
            }
        }
        [versions.join(" with ")]
            .into_iter()
            .chain(rest)
            .filter(|part| !part.is_empty())
            .join(" ")
    }
}

/// Whether `point` is in `region`, but for the dimension `except`.
fn holds(region: &Region, point: &[usize], except: Option<usize>) -> bool {
    region
        .iter()
        .zip(point)
        .enumerate()
        .all(|(index, (allowed, at))| Some(index) == except || allowed.contains(at))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(axes: &[(&str, &[&str])], fails: impl Fn(&[&str]) -> bool) -> Vec<String> {
        let [fine, broken]: [OutcomeId; 2] =
            ["000000000000", "111111111111"].map(|id| id.parse().unwrap());
        let cells = axes
            .iter()
            .map(|(_, values)| values.iter().copied())
            .multi_cartesian_product()
            .map(|values| {
                let pairs = axes
                    .iter()
                    .zip(&values)
                    .map(|((axis, _), value)| (axis.parse().unwrap(), (*value).to_owned()));
                (
                    Axes::try_from(pairs.collect::<std::collections::BTreeMap<_, _>>()).unwrap(),
                    if fails(&values) { &broken } else { &fine },
                )
            });
        let cells = cells.collect_vec();
        let cells = cells
            .iter()
            .map(|(axes, outcome)| (axes, *outcome))
            .collect_vec();
        conditions(&cells, |id| *id == fine)
            .into_iter()
            .filter(|rule| rule.outcome == broken)
            .map(|rule| rule.text)
            .collect()
    }

    #[test]
    fn a_version_and_image_rule_names_its_cure() {
        let axes: [(&str, &[&str]); 2] = [
            (
                "image",
                &[
                    "alpine",
                    "alpine-compat",
                    "ubuntu",
                    "terraform",
                    "terraform-compat",
                ],
            ),
            ("a/b", &["1.0.6", "1.0.8", "1.0.10"]),
        ];
        let found = rules(&axes, |at| {
            ["alpine", "terraform"].contains(&at[0]) && at[1] != "1.0.6"
        });
        assert_eq!(
            found,
            ["a/b >= 1.0.8 on alpine or terraform; libc6-compat cures it"]
        );
    }

    #[test]
    fn core_and_provider_interact() {
        let axes: [(&str, &[&str]); 2] = [
            ("terraform", &["1.5.7", "1.9.8", "1.10.0"]),
            ("a/b", &["1.0.0", "2.0.0", "3.0.0", "4.0.0"]),
        ];
        let found = rules(&axes, |at| {
            at[0] != "1.5.7" && ["2.0.0", "3.0.0"].contains(&at[1])
        });
        assert_eq!(found, ["terraform >= 1.9.8 with a/b 2.0.0 to 3.0.0"]);
    }
}
