//! `bisect`: the timeline of outcomes along one version axis, and the cause of each change.

mod journal;
mod probe;
mod range;
mod result;
mod search;
mod timeline;
mod verdict;

use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use itertools::Itertools;
pub use result::{BisectResult, Boundary, BoundaryKind, Rate, Segment};

use self::journal::Journal;
use self::probe::Prober;
use self::range::VersionRange;
use self::timeline::Timeline;
use crate::axis::{Axis, Product, Value};
use crate::explain::{self, Side};
use crate::matrix::Cell;
use crate::message::{FindingKind, Mismatch, MismatchKind};
use crate::outcome::Presence;
use crate::runner::{Scheduler, Session};
use crate::scenario::{Pattern, Scenario, ScenarioFile, Status};
use crate::source::ProgramRef;
use crate::suite::Provenance;
use crate::symptom::Origin;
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
    #[cfg_attr(feature = "cli", command(flatten))]
    pub history: explain::HistoryOptions,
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
    let range = VersionRange::choose(session, &file, request.axis.as_deref()).await?;
    let provenance = Provenance::of(session).await?;

    let (journal, earlier) = Journal::open(session, &range).unzip();
    let write_down = |axes: &_, attempt: &_| {
        if let Some(journal) = &journal {
            journal.add(axes, attempt);
        }
    };
    let scheduler = Scheduler::new(session, file.scenario.clone()).with_listener(&write_down);
    let earlier = earlier.unwrap_or_default();
    let resumed = (!earlier.is_empty()).then(|| {
        format!(
            "Resumed an interrupted bisect, with its {}.",
            count(earlier.len(), "run")
        )
    });
    if let Some(note) = &resumed {
        session.events.note(note);
    }
    for (axes, attempt) in earlier {
        scheduler.observations.record(&axes, attempt);
    }

    let mut prober = Prober::new(&scheduler, &range, request.sweep);
    prober.run().await?;
    let core = range.cells[0]
        .axes
        .core()
        .map_or(Product::Terraform, |(product, _)| product);
    let mut timeline = Timeline::new(&prober, &[]);
    if timeline
        .boundaries
        .iter()
        .skip_while(|(boundary, _)| boundary.turn != BoundaryKind::Gone)
        .any(|(boundary, _)| boundary.turn == BoundaryKind::Introduced)
        && let Some(component) = range.axis.component()
        && let Ok(releases) = session
            .catalog
            .releases(ProgramRef { component, core })
            .await
    {
        timeline = Timeline::new(&prober, &releases);
    }

    let probed = prober.probed();
    let (controls, elsewhere) = (
        controls(session, &range, &timeline),
        elsewhere(&scheduler, &range, &timeline),
    );
    let others = controls.iter().chain(&elsewhere).cloned().collect_vec();
    // Results are taken now: what other cells teach about noise must not change the ids.
    let mut results = probed
        .iter()
        .map(|cell| scheduler.observations.result(cell))
        .collect_vec();
    let explained = timeline.boundaries.iter().map(|(_, sides)| {
        let sides = sides.map(|at| Side::new(&scheduler, &range.cells[at], range.revision(at)));
        explain::boundary(&scheduler, &range.axis, sides, &request.history)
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
    let commit_unconfirmed = explained
        .iter()
        .any(|found| found.history.commit_unconfirmed);
    let boundaries = timeline.boundaries.into_iter().zip(explained);
    let boundaries = boundaries
        .map(|((boundary, _), found)| Boundary {
            causes: found.causes,
            crash_site: found.crash_site,
            history: found.history,
            compare: found.compare,
            ..boundary
        })
        .collect();

    let mut notes = resumed
        .into_iter()
        .chain(range.notes.clone())
        .chain(timeline.notes)
        .collect_vec();
    if request.axis.is_none() && !range.axis.is_core() && timeline.segments.len() == 1 {
        notes.push(format!(
            "No version of {} changes the outcome, so try --axis {core}.",
            range.axis
        ));
    }
    if prober.took_shortcuts {
        session
            .events
            .note("The search took shortcuts. Its result was confirmed in plain cells.");
    }
    if !scheduler.may_rerun(&range.cells[0]) && scheduler.repeat() == 1 {
        notes.push(
            "These cells reach real hosts, so each ran once, unconfirmed; --repeat 2 confirms."
                .to_owned(),
        );
    }
    if !controls.is_empty() {
        notes.extend(steps_with_own_version(session, &range));
    }
    notes.extend(
        controls
            .iter()
            .map(|control| describe_control(&prober, control)),
    );
    let reported = range
        .reported
        .filter(|_| range.is_reported_by_scenario())
        .map(|at| scheduler.observations.result(&range.cells[at]));
    let has_symptom_elsewhere =
        !timeline.misses_symptom && timeline.symptom.origin != Origin::Health;
    if let Some(at) = range.reported
        && has_symptom_elsewhere
        && prober.outcome(at).status != Status::Unavailable
        && prober.symptom().1[at] != Presence::Present
    {
        notes.insert(0, "The reported version does not show the symptom, so this may not be the reporter's bug.".to_owned());
    }
    let findings = results.iter().flat_map(|(result, _)| &result.findings);
    let labels = findings
        .clone()
        .filter(|finding| finding.kind == FindingKind::Emulated);
    notes.extend(labels.map(ToString::to_string).unique().take(4));
    let left_out = findings.filter(|finding| finding.kind == FindingKind::NoiseMasked);
    notes.extend(left_out.map(ToString::to_string).unique().take(10));
    let mut mismatches = reported
        .map(|(result, _)| result.mismatches)
        .unwrap_or_default();
    if timeline.misses_symptom && mismatches.is_empty() {
        mismatches.push(Mismatch::new(
            MismatchKind::SymptomNotSeen,
            "no version showed the symptom",
        ));
    }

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
    if let Some(journal) = &journal {
        journal.finish();
    }
    Ok(BisectResult {
        provenance,
        scenario: file.name.clone(),
        title: file.scenario.title.clone(),
        issue: file.scenario.issue.clone(),
        axis: range.axis.clone(),
        fixed: range.fixed(),
        versions: range.cells.len(),
        probes: timeline
            .segments
            .iter()
            .map(|segment| segment.tested.len())
            .sum(),
        headline: timeline.headline,
        advice: timeline.advice,
        symptom: Some(timeline.symptom),
        segments: timeline.segments,
        boundaries,
        conditions,
        notes,
        mismatches,
        incomplete: commit_unconfirmed || timeline.incomplete,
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
fn controls(session: &Session, range: &VersionRange, timeline: &Timeline) -> Vec<Cell> {
    let starts = timeline
        .boundaries
        .iter()
        .filter(|(boundary, _)| boundary.turn == BoundaryKind::Introduced)
        .map(|(_, [_, after])| *after);
    let control = |at: usize| {
        let (cell, revision) = (&range.cells[at], range.revision(at));
        let steps = cell.steps(session.profile);
        let (axis, value) = (
            range.axis.in_every_step(),
            Value::Revision(revision.clone()),
        );
        let mut control = cell.clone();
        for step in &steps {
            let during = step.step.axes_during(&step.id, &cell.axes);
            if during.get(&axis).is_some_and(|other| *other != value) {
                control = control.at(&axis.in_step(&step.id), value.clone());
            }
        }
        (control.axes != cell.axes).then_some(control)
    };
    starts
        .chain(range.reported)
        .next()
        .and_then(control)
        .into_iter()
        .collect()
}

/// A sentence for each step that runs one version in every cell, as the step before an upgrade does.
fn steps_with_own_version(session: &Session, range: &VersionRange) -> Vec<String> {
    let axis = range.axis.in_every_step();
    let mut sentences = Vec::new();
    for planned in range.cells[0].steps(session.profile) {
        let mut versions = range.cells.iter().map(|cell| {
            let during = planned.step.axes_during(&planned.id, &cell.axes);
            during.get(&axis).cloned()
        });
        if let Ok(Some(version)) = versions.all_equal_value() {
            sentences.push(format!("Step {} always runs {axis} {version}.", planned.id));
        }
    }
    sentences
}

fn describe_control(prober: &Prober, control: &Cell) -> String {
    let version = control
        .axes
        .get(&prober.range.axis)
        .map(ToString::to_string)
        .unwrap_or_default();
    let Some(evidence) = prober.scheduler.observations.evidence(&control.axes) else {
        return format!("{version} in every step was not run.");
    };
    let summary = shorten(&evidence.outcome.summary, 100);
    match prober.symptom().0.presence(&evidence) {
        Presence::Present => {
            format!("With {version} in every step it occurs too, so it needs no upgrade.")
        }
        Presence::Absent => {
            format!("With {version} in every step it does not occur, so the upgrade triggers it.")
        }
        Presence::Unknown if evidence.outcome.status == Status::Unavailable => {
            format!("{version} in every step could not be run: {summary}")
        }
        Presence::Unknown => {
            format!("With {version} in every step it fails in another way: {summary}")
        }
    }
}

/// The first version of each failing segment, in each other image of the matrix.
fn elsewhere(scheduler: &Scheduler, range: &VersionRange, timeline: &Timeline) -> Vec<Cell> {
    let starts = range.cells.iter().enumerate().filter(|(at, _)| {
        timeline
            .segments
            .iter()
            .any(|segment| segment.first == *range.revision(*at))
    });
    let failing = starts.map(|(_, cell)| cell).filter(|cell| {
        scheduler.may_rerun(cell) && !scheduler.observations.result(cell).1.is_fine()
    });
    let images = range
        .matrix
        .values
        .get(&Axis::Image)
        .map_or(&[][..], Vec::as_slice);
    let cells = failing
        .cartesian_product(images)
        .filter(|(cell, image)| cell.axes.get(&Axis::Image) != Some(image));
    cells
        .map(|(cell, image)| cell.at(&Axis::Image, image.clone()))
        .filter(|cell| range.matrix.includes(&cell.axes))
        .collect()
}
