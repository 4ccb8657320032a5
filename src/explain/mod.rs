//! Why and where: the rule that a grid follows, and the causes of a boundary.
//!
//! A cause is called confirmed only after an experiment. Everything else is a difference that was
//! really seen between the two sides, offered as a candidate.

mod builds;
mod conditions;
mod experiments;
mod godebug;
mod traffic;

use std::fs::File;

use anyhow::Result;
pub use conditions::{Condition, conditions};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use self::builds::Build;
use crate::axis::{Axis, Product, Revision};
use crate::matrix::Cell;
use crate::outcome::Outcome;
use crate::runner::{CellResult, Scheduler, Session};
use crate::source::ProgramRef;
use crate::store::Blob;
use crate::text::regex;

/// Something that may explain a boundary.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub text: String,
    /// An experiment that undid it gave one side the other side's outcome.
    pub confirmed: bool,
}

impl Cause {
    fn candidate(text: String) -> Self {
        Self {
            text,
            confirmed: false,
        }
    }
}

/// The cell on one side of a boundary.
pub struct Side {
    cell: Cell,
    revision: Revision,
    result: CellResult,
    outcome: Outcome,
    build: Option<Build>,
}

impl Side {
    pub fn new(scheduler: &Scheduler, cell: &Cell, revision: &Revision) -> Self {
        let (result, outcome) = scheduler.observations.result(cell);
        Self {
            cell: cell.clone(),
            revision: revision.clone(),
            result,
            outcome,
            build: None,
        }
    }

    /// The raw log from the first stack trace on.
    fn trace(&self) -> String {
        let log = self
            .result
            .log
            .as_ref()
            .and_then(|path| std::fs::read_to_string(path).ok())
            .unwrap_or_default();
        regex!(r"(?s)goroutine\s+[0-9]+\s+\[running.*")
            .find(&log)
            .map_or("", |trace| trace.as_str())
            .to_owned()
    }
}

/// What was found out about a boundary.
pub struct Explanation {
    /// The confirmed ones first, then candidates from the most to the least likely.
    pub causes: Vec<Cause>,
    pub compare: Option<String>,
}

/// The executable that `cell` runs for `axis`.
pub async fn executable(session: &Session, cell: &Cell, axis: &Axis) -> Option<Blob> {
    let (component, revision) = (axis.component()?, cell.axes.get(axis)?.revision()?);
    let prepared = session.provisioner.prepare(cell).await.ok()?;
    let entries = prepared.entries();
    let own = entries
        .map(|entry| &entry.program)
        .find(|program| (&program.component, &program.revision) == (component, revision));
    match own {
        Some(program) => Some(program.package.main.clone()),
        // The image brings this core, and the release is the same build.
        None => {
            let wanted = ProgramRef {
                component,
                core: Product::Terraform,
            };
            Some(
                session
                    .catalog
                    .program(wanted, revision, prepared.image.platform)
                    .await
                    .ok()?
                    .package
                    .main,
            )
        }
    }
}

/// Compares the two sides of a boundary on `axis`, the older first, and tries what that suggests.
pub async fn boundary(
    scheduler: &Scheduler<'_>,
    axis: &Axis,
    mut sides: [Side; 2],
) -> Result<Explanation> {
    for side in &mut sides {
        let blob = executable(scheduler.session, &side.cell, axis).await;
        side.build = blob.and_then(|blob| Build::read(&File::open(blob.path).ok()?));
    }
    let [before, after] = &sides;
    let mut causes = experiments::run(scheduler, before, after).await?;
    for (own, other) in [(after, before), (before, after)]
        .into_iter()
        .filter(|(own, _)| !own.outcome.is_fine())
    {
        let findings = own.result.findings.iter().filter(|finding| {
            !other.result.findings.contains(finding) && !finding.kind.is_about_harness()
        });
        causes.extend(
            findings.map(|finding| Cause::candidate(format!("in {}: {finding}", own.revision))),
        );
    }
    let mut compare = None;
    let (mut implicated, mut rest) = (Vec::new(), Vec::new());
    if let (Some(old), Some(new)) = (&before.build, &after.build) {
        implicated = old.dependencies_in(new, &(after.trace() + &before.trace()));
        rest = old.differences(new);
        compare = new.compare_link(&before.revision, &after.revision);
    }
    let candidates = implicated
        .into_iter()
        .chain(traffic::differences(before, after))
        .chain(rest);
    causes.extend(candidates.map(Cause::candidate));
    Ok(Explanation {
        causes: causes
            .into_iter()
            .sorted_by_key(|cause| !cause.confirmed)
            .collect(),
        compare,
    })
}
