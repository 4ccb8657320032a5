//! `bisect`: the timeline of outcomes along one version axis, and the cause of each change.

mod journal;
mod probe;
mod range;
mod result;
mod search;
mod timeline;

use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use itertools::Itertools;
pub use range::start as reported_cell;
pub use result::{BisectResult, Boundary, BoundaryKind, Rate, Segment};

use self::journal::Journal;
use self::probe::Prober;
use self::range::VersionRange;
use self::timeline::Timeline;
use crate::axis::{Axis, Product, Value};
use crate::explain::{self, Side};
use crate::matrix::Cell;
use crate::outcome::{Outcome, Symptom};
use crate::runner::{Scheduler, Session};
use crate::scenario::{Pattern, Scenario, ScenarioFile, Status};
use crate::source::ProgramRef;
use crate::suite::Provenance;
use crate::text::{count, shorten};

/// What to bisect.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct Request {
    /// terraform, opentofu, a provider, or one step's version: hashicorp/tls@apply [default: the axis with a range]
    #[cfg_attr(feature = "cli", arg(long))]
    pub axis: Option<String>,
    /// Run every version
    #[cfg_attr(feature = "cli", arg(long))]
    pub sweep: bool,
    /// Follow just this symptom; other failures count as neither present nor absent
    #[cfg_attr(feature = "cli", arg(long = "match", value_name = "REGEX"))]
    pub symptom: Option<Pattern>,
}

pub async fn bisect(
    session: &Session,
    file: &ScenarioFile,
    request: &Request,
) -> Result<BisectResult> {
    let symptom = request.symptom.clone().or(file.scenario.symptom.clone());
    let file = Arc::new(file.with(Scenario {
        symptom,
        ..(*file.scenario).clone()
    }));
    let line = VersionRange::choose(session, &file, request.axis.as_deref()).await?;
    let provenance = Provenance::of(session).await?;

    let (journal, earlier) = Journal::open(session, &line).unzip();
    let write_down = |axes: &_, attempt: &_| {
        journal
            .iter()
            .for_each(|journal| journal.add(axes, attempt))
    };
    let scheduler = Scheduler::new(session, file.scenario.clone()).with_listener(&write_down);
    let earlier = earlier.unwrap_or_default();
    let resumed = (!earlier.is_empty()).then(|| {
        format!(
            "Resumed an interrupted bisect, with its {}.",
            count(earlier.len(), "run")
        )
    });
    resumed.iter().for_each(|note| session.events.note(note));
    earlier
        .into_iter()
        .for_each(|(axes, attempt)| scheduler.observations.record(&axes, attempt));

    let mut prober = Prober::new(&scheduler, &line, request.sweep);
    prober.run().await?;
    let core = line.cells[0]
        .axes
        .core()
        .map_or(Product::Terraform, |(product, _)| product);
    let mut timeline = Timeline::new(&prober, &[]);
    if timeline
        .boundaries
        .iter()
        .skip_while(|(boundary, _)| boundary.turn != BoundaryKind::Gone)
        .any(|(boundary, _)| boundary.turn == BoundaryKind::Introduced)
        && let Ok(releases) = session
            .catalog
            .releases(ProgramRef {
                component: &line.component,
                core,
            })
            .await
    {
        timeline = Timeline::new(&prober, &releases);
    }

    let probed = prober.probed();
    let (controls, elsewhere) = (
        controls(session, &line, &timeline),
        elsewhere(&scheduler, &line, &timeline),
    );
    let others = controls.iter().chain(&elsewhere).cloned().collect_vec();
    // Results are taken now: what other cells teach about noise must not change the ids.
    let mut results = probed
        .iter()
        .map(|cell| scheduler.observations.result(cell))
        .collect_vec();
    let explained = timeline.boundaries.iter().map(|(_, sides)| {
        let sides = sides.map(|at| Side::new(&scheduler, &line.cells[at], line.revision(at)));
        explain::boundary(&scheduler, &line.axis, sides)
    });
    let (explained, ()) = tokio::try_join!(
        try_join_all(explained.collect_vec()),
        scheduler.observe_all(&others)
    )?;
    results.extend(
        others
            .iter()
            .map(|cell| scheduler.observations.result(cell)),
    );
    let boundaries = timeline.boundaries.into_iter().zip(explained);
    let boundaries = boundaries
        .map(|((boundary, _), found)| Boundary {
            causes: found.causes,
            compare: found.compare,
            ..boundary
        })
        .collect();

    let mut notes = resumed
        .into_iter()
        .chain(line.notes.clone())
        .chain(timeline.notes)
        .collect_vec();
    if !scheduler.may_rerun(&line.cells[0]) && scheduler.repeat() == 1 {
        notes.push(
            "These cells reach real hosts, so each ran once, unconfirmed; --repeat 2 confirms."
                .to_owned(),
        );
    }
    notes.extend(
        controls
            .iter()
            .map(|control| describe_control(&scheduler, &line, control)),
    );
    let reported = line
        .reported
        .filter(|_| line.is_reported_by_scenario())
        .map(|at| scheduler.observations.result(&line.cells[at]));
    if reported.as_ref().is_some_and(|(result, outcome)| {
        result.status != Status::Unavailable
            && outcome.symptom.is_some_and(|seen| seen != Symptom::Present)
    }) {
        notes.insert(
            0,
            "The reported cell does not show the symptom, so this may not be the reporter's bug."
                .to_owned(),
        );
    }
    let left_out = results
        .iter()
        .flat_map(|(_, outcome)| scheduler.observations.noise().findings(&outcome.facts));
    notes.extend(left_out.unique().take(10));

    let grid = results.iter().filter(|(result, _)| {
        result.status != Status::Unavailable
            && !controls.iter().any(|control| control.axes == result.axes)
    });
    let grid = grid
        .map(|(result, _)| (&result.axes, &result.outcome))
        .collect_vec();
    let is_fine = |id: &_| {
        results
            .iter()
            .any(|(_, outcome)| outcome.id == *id && outcome.is_fine())
    };
    let conditions = if elsewhere.is_empty() {
        Vec::new()
    } else {
        explain::conditions(&grid, is_fine)
    };
    journal.iter().for_each(Journal::finish);
    Ok(BisectResult {
        provenance,
        scenario: file.name.clone(),
        title: file.scenario.title.clone(),
        issue: file.scenario.issue.clone(),
        axis: line.axis.clone(),
        fixed: line.fixed(),
        versions: line.cells.len(),
        probes: timeline
            .segments
            .iter()
            .map(|segment| segment.tested.len())
            .sum(),
        headline: timeline.headline,
        segments: timeline.segments,
        boundaries,
        conditions,
        notes,
        mismatches: reported
            .map(|(result, _)| result.mismatches)
            .unwrap_or_default(),
        incomplete: timeline.incomplete,
        outcomes: results
            .iter()
            .map(|(_, outcome)| (outcome.id.clone(), outcome.clone()))
            .collect(),
        // Only the reported cell is held to the rules: a wider range leaves them behind.
        cells: results
            .into_iter()
            .map(|(result, _)| crate::runner::CellResult {
                mismatches: Vec::new(),
                ..result
            })
            .collect(),
    })
}

/// Where steps run different versions, the first version with the bug is run with itself in every
/// step. That tells a bug of the upgrade from a bug of the version.
fn controls(session: &Session, line: &VersionRange, timeline: &Timeline) -> Vec<Cell> {
    let starts = timeline
        .boundaries
        .iter()
        .filter(|(boundary, _)| boundary.turn == BoundaryKind::Introduced)
        .map(|(_, [_, after])| *after);
    let control = |at: usize| {
        let (cell, revision) = (&line.cells[at], line.revision(at));
        let steps = cell.steps(session.profile);
        let differing = steps.iter().filter(|step| {
            step.programs()
                .any(|(component, own)| component == line.component && own != revision)
        });
        let axes = differing.map(|step| Axis::StepVersion(line.component.clone(), step.id.clone()));
        let control = axes.fold(cell.clone(), |cell, axis| {
            cell.at(&axis, Value::Revision(revision.clone()))
        });
        (control.axes != cell.axes).then_some(control)
    };
    starts
        .chain(line.reported)
        .next()
        .and_then(control)
        .into_iter()
        .collect()
}

fn describe_control(scheduler: &Scheduler, line: &VersionRange, control: &Cell) -> String {
    let version = control.axes.get(&line.axis);
    let original = line
        .cells
        .iter()
        .find(|cell| cell.axes.get(&line.axis) == version)
        .map(|cell| scheduler.observations.result(cell).1);
    let (outcome, version) = (
        scheduler.observations.result(control).1,
        version.map(ToString::to_string).unwrap_or_default(),
    );
    let verdict = match original {
        _ if outcome.status == Status::Unavailable => {
            format!("could not be run: {}", outcome.summary)
        }
        Some(Outcome { id, .. }) if id == outcome.id => {
            "has the same outcome, so no upgrade is needed for it".to_owned()
        }
        _ if outcome.is_fine() => "is ok with another outcome, so it takes the upgrade".to_owned(),
        _ => format!(
            "has another outcome: {} {}",
            outcome.status,
            shorten(&outcome.summary, 100)
        ),
    };
    format!("Control: {version} in every step {verdict}.")
}

/// The first version of each failing segment, in each other image of the matrix.
fn elsewhere(scheduler: &Scheduler, line: &VersionRange, timeline: &Timeline) -> Vec<Cell> {
    let starts = line.cells.iter().enumerate().filter(|(at, _)| {
        timeline
            .segments
            .iter()
            .any(|segment| segment.first == *line.revision(*at))
    });
    let failing = starts.map(|(_, cell)| cell).filter(|cell| {
        scheduler.may_rerun(cell) && !scheduler.observations.result(cell).1.is_fine()
    });
    let images = line
        .matrix
        .values
        .get(&Axis::Image)
        .map_or(&[][..], Vec::as_slice);
    let cells = failing
        .cartesian_product(images)
        .filter(|(cell, image)| cell.axes.get(&Axis::Image) != Some(image));
    cells
        .map(|(cell, image)| cell.at(&Axis::Image, image.clone()))
        .filter(|cell| line.matrix.includes(&cell.axes))
        .collect()
}
