//! What the template and the script are given. Cells, outcomes and digests are referred to by number.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;
use url::Url;

use super::heat;
use crate::bisect::BisectResult;
use crate::explain::Condition;
use crate::outcome::OutcomeId;
use crate::outcome::Presence;
use crate::report::answer::{self, OutcomeWords};
use crate::report::explanation;
use crate::report::grid::{Grid, in_words};
use crate::report::{Report, wording};
use crate::runner::CellResult;
use crate::scenario::Status;
use crate::text::count;

#[derive(Default, Serialize)]
pub struct Page<'a> {
    title: String,
    profile: String,
    /// The figures, or the answer of a bisect.
    lead: String,
    verdict: Option<&'static str>,
    command: &'a str,
    made_by: String,
    sections: Vec<Section<'a>>,
    outcomes: Vec<Outcome<'a>>,
    cells: Vec<Cell<'a>>,
    digests: Vec<(&'a str, &'a str)>,
}

/// One scenario.
#[derive(Default, Serialize)]
struct Section<'a> {
    name: &'a str,
    title: Option<&'a str>,
    issue: Option<Url>,
    /// What goes wrong and where, or what was taken to be the bug.
    answer: Option<String>,
    scope: String,
    failures: Vec<String>,
    snapshot_diff: Option<&'a str>,
    bands: Vec<Band>,
    timeline: Vec<Stretch>,
    boundaries: Vec<Boundary>,
    remarks: Vec<String>,
    outcomes: Vec<usize>,
}

#[derive(Serialize)]
struct Band {
    across: String,
    columns: Vec<String>,
    rows: Vec<(String, Vec<Option<Tile>>)>,
    dense: bool,
}

#[derive(Serialize)]
struct Tile {
    cell: usize,
    outcome: usize,
    label: String,
    unexpected: bool,
}

/// A segment of a bisect: each version, with its cell if it was run.
#[derive(Serialize)]
struct Stretch {
    range: String,
    outcome: Option<usize>,
    status: Status,
    label: String,
    affected: &'static str,
    /// The status whose colour says whether it has the symptom. Sometimes success is the bug.
    verdict: Option<Status>,
    summary: String,
    versions: Vec<(String, Option<usize>)>,
}

#[derive(Serialize)]
struct Boundary {
    before: String,
    after: String,
    causes: Vec<String>,
    links: Vec<(String, Url)>,
    background: Vec<String>,
    compare: Option<Url>,
}

/// An outcome within one scenario.
#[derive(Serialize)]
struct Outcome<'a> {
    scenario: &'a str,
    letter: String,
    /// The status whose colour it has.
    status: Status,
    label: String,
    /// Whether its details are shown without a click.
    is_open: bool,
    /// Tells the outcomes of one status apart.
    shade: usize,
    summary: &'a str,
    size: String,
    place: Option<&'a str>,
    facts: Vec<String>,
    findings: Vec<String>,
    /// The cell whose logs stand for the outcome's.
    example: usize,
}

#[derive(Serialize)]
struct Cell<'a> {
    label: String,
    outcome: usize,
    runs: u32,
    mismatches: Vec<&'a str>,
    findings: Vec<&'a str>,
    digests: Vec<usize>,
    steps: Vec<Step<'a>>,
}

#[derive(Serialize)]
struct Step<'a> {
    id: &'a str,
    status: Status,
    exit: Option<i32>,
    millis: u64,
    harness_millis: u64,
    log: &'a str,
}

/// The numbers of a section's cells, by their address, and of its outcomes.
struct Numbers<'a> {
    cells: HashMap<*const CellResult, usize>,
    outcomes: IndexMap<&'a OutcomeId, usize>,
}

impl<'a> Page<'a> {
    pub fn of(report: &'a Report) -> Self {
        let provenance = report.provenance();
        let mut page = Self {
            profile: wording::profile(provenance),
            command: &provenance.command,
            made_by: format!(
                "tfrepro {}, {} engine",
                provenance.tfrepro, provenance.engine
            ),
            digests: wording::digests(report.cells()).into_iter().collect(),
            ..Self::default()
        };
        match report {
            Report::Run(result) => {
                (page.lead, page.verdict) = (wording::tally(result), wording::verdict(result));
                for (scenario, cells) in result.by_scenario() {
                    let grid = Grid::new(&cells);
                    let numbers = page.add(report, &grid, &scenario.conditions);
                    page.sections.push(Section {
                        name: scenario.name.as_str(),
                        title: scenario.title.as_deref(),
                        issue: wording::link(scenario.issue.as_ref()),
                        answer: answer::of_run(scenario, &grid, &result.outcomes),
                        scope: grid.fixed.clone(),
                        failures: wording::failures(scenario, &cells),
                        snapshot_diff: wording::snapshot_diff(scenario),
                        bands: heat::bands(&grid, &cells)
                            .into_iter()
                            .map(|band| numbers.band(band))
                            .collect(),
                        outcomes: numbers.outcomes.into_values().collect(),
                        ..Section::default()
                    });
                }
            }
            Report::Bisect(result) => page.bisect(report, result),
        }
        page.title = match &page.sections[..] {
            [only] => only.title.unwrap_or(only.name).to_owned(),
            all => count(all.len(), "scenario"),
        };
        page
    }

    fn bisect(&mut self, report: &'a Report, result: &'a BisectResult) {
        // Outcomes get their letters in the order of the timeline.
        let place = |cell: &&CellResult| {
            result
                .segments
                .iter()
                .position(|segment| segment.outcome == cell.outcome)
                .unwrap_or(usize::MAX)
        };
        let mut grid = Grid::new(&[]);
        for cell in result.cells.iter().sorted_by_key(place) {
            grid.groups.entry(&cell.outcome).or_default().push(cell);
        }
        let numbers = self.add(report, &grid, &result.conditions);
        let on_line = result
            .cells
            .iter()
            .rev()
            .filter(|cell| cell.axes.without(&result.axis) == result.fixed);
        let probes: HashMap<_, _> = on_line
            .filter_map(|cell| Some((cell.axes.get(&result.axis)?.revision()?, numbers.cell(cell))))
            .collect();
        let timeline = result
            .segments
            .iter()
            .zip(answer::rows(result))
            .map(|(segment, row)| {
                // Releases sort; commits are known only to be in the order of each list.
                let versions = segment.tested.iter().chain(&segment.inferred);
                let versions = versions.sorted_by_key(|at| {
                    (**at == segment.last, **at != segment.first, at.release())
                });
                Stretch {
                    range: segment.range(),
                    outcome: numbers.outcomes.get(&segment.outcome).copied(),
                    status: row.tint,
                    label: row.label,
                    affected: row.affected,
                    verdict: match segment.symptom {
                        _ if row.affected.is_empty() => None,
                        Some(Presence::Present) => Some(Status::Error),
                        Some(Presence::Absent) => Some(Status::Ok),
                        Some(Presence::Unknown) | None => Some(Status::Unavailable),
                    },
                    summary: row.summary,
                    versions: versions
                        .map(|version| (version.to_string(), probes.get(version).copied()))
                        .collect(),
                }
            });
        let boundaries = result.boundaries.iter().map(|boundary| Boundary {
            before: boundary.before.to_string(),
            after: boundary.after.to_string(),
            causes: wording::causes(boundary),
            links: explanation::links(boundary),
            background: explanation::background(boundary),
            compare: wording::link(boundary.compare.as_ref()),
        });
        self.lead = answer::of_bisect(result);
        self.verdict = result.incomplete.then_some("Incomplete.");
        self.sections.push(Section {
            name: result.scenario.as_str(),
            title: result.title.as_deref(),
            issue: wording::link(result.issue.as_ref()),
            scope: wording::scope(result),
            failures: wording::bisect_failures(result),
            answer: answer::symptom(result),
            timeline: timeline.collect(),
            boundaries: boundaries.collect(),
            remarks: wording::remarks(result),
            outcomes: numbers.outcomes.values().copied().collect(),
            ..Section::default()
        });
    }

    /// Adds the outcomes and cells of one scenario.
    fn add(
        &mut self,
        report: &'a Report,
        grid: &Grid<'a>,
        conditions: &'a [Condition],
    ) -> Numbers<'a> {
        let mut numbers = Numbers {
            cells: HashMap::new(),
            outcomes: IndexMap::new(),
        };
        let mut shades: HashMap<Status, usize> = HashMap::new();
        let words = OutcomeWords::new(
            report.outcomes(),
            grid.groups.values().map(|cells| cells[0]),
        );
        for (id, cells) in &grid.groups {
            let (number, outcome, status) = (
                self.outcomes.len(),
                report.outcomes().get(*id),
                cells[0].status,
            );
            let has_log = cells
                .iter()
                .position(|cell| cell.steps.iter().any(|step| !step.log.is_empty()));
            self.outcomes.push(Outcome {
                scenario: cells[0].scenario.as_str(),
                letter: grid.letter(id),
                status: words.tint(id, status),
                label: words.label(id, status),
                is_open: grid.groups.len() <= 4 && words.tint(id, status) != Status::Ok,
                shade: *shades
                    .entry(status)
                    .and_modify(|shade| *shade += 1)
                    .or_default()
                    % 4,
                summary: outcome.map_or("", |outcome| &outcome.summary),
                size: count(cells.len(), "cell"),
                place: wording::place(conditions, id),
                facts: words.details(outcome, Some(cells[0])).lines(usize::MAX),
                findings: wording::findings(cells).into_iter().take(10).collect(),
                example: self.cells.len() + has_log.unwrap_or(0),
            });
            numbers.outcomes.insert(id, number);
            for cell in cells {
                numbers.cells.insert(*cell, self.cells.len());
                self.cells.push(self.cell(cell, number));
            }
        }
        numbers
    }

    fn cell(&self, cell: &'a CellResult, outcome: usize) -> Cell<'a> {
        let digests = cell
            .digests
            .iter()
            .filter_map(|(name, digest)| self.digests.binary_search(&(name, digest)).ok());
        let steps = cell.steps.iter().map(|step| Step {
            id: step.id.as_str(),
            status: step.status,
            exit: step.exit,
            millis: step.usage.millis,
            harness_millis: step.usage.harness_millis,
            log: &step.log,
        });
        Cell {
            label: in_words(&cell.axes),
            outcome,
            runs: cell.runs,
            mismatches: cell
                .mismatches
                .iter()
                .map(|message| message.text.as_str())
                .collect(),
            findings: cell
                .findings
                .iter()
                .map(|message| message.text.as_str())
                .collect(),
            digests: digests.collect(),
            steps: steps.collect(),
        }
    }
}

impl Numbers<'_> {
    fn cell(&self, cell: &CellResult) -> usize {
        self.cells[&std::ptr::from_ref(cell)]
    }

    fn band(
        &self,
        heat::Band {
            across,
            columns,
            rows,
            dense,
        }: heat::Band,
    ) -> Band {
        // Of two cells at one place, which only a made-up result has, the grid knows one.
        let tile = |cell: &CellResult| {
            Some(Tile {
                cell: *self.cells.get(&std::ptr::from_ref(cell))?,
                outcome: self.outcomes[&cell.outcome],
                label: in_words(&cell.axes),
                unexpected: !cell.mismatches.is_empty(),
            })
        };
        let rows = rows.into_iter().map(|row| {
            (
                row.label,
                row.cells.into_iter().map(|cell| tile(cell?)).collect(),
            )
        });
        Band {
            across,
            columns,
            rows: rows.collect(),
            dense,
        }
    }
}
