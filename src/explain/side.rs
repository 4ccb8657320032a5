//! The two sides of a boundary: what each cell showed, and how its program was built.

use std::collections::BTreeSet;
use std::fs::File;

use itertools::Itertools;

use super::builds::Build;
use crate::axis::{Axis, Product, Revision};
use crate::binary::BuildInfo;
use crate::matrix::Cell;
use crate::outcome::{Outcome, Presence, StepResult};
use crate::runner::{CellResult, Scheduler, Session};
use crate::source::ProgramRef;
use crate::store::Blob;
use crate::terraform::{Frame, read_stack};
use crate::text::{collapse, regex};

/// The cell on one side of a boundary.
pub struct Side {
    pub(super) cell: Cell,
    pub(super) revision: Revision,
    pub(super) result: CellResult,
    pub(super) outcome: Outcome,
    pub(super) steps: Vec<StepResult>,
    pub(super) build: Option<Build>,
}

impl Side {
    /// Takes what `scheduler` has seen of `cell`, which is at `revision` on the boundary's axis.
    pub fn new(scheduler: &Scheduler, cell: &Cell, revision: &Revision) -> Self {
        let (result, outcome) = scheduler.observations.result(cell);
        Self {
            cell: cell.clone(),
            revision: revision.clone(),
            steps: result.steps.peek().unwrap_or_default().into_owned(),
            result,
            outcome,
            build: None,
        }
    }

    pub(super) async fn read_build(&mut self, session: &Session, axis: &Axis) {
        if let Some(blob) = executable(session, &self.cell, axis).await
            && let Ok(file) = File::open(blob.path)
        {
            self.build = Build::read(&file);
        }
    }

    pub(super) fn go(&self) -> Option<&BuildInfo> {
        self.build.as_ref()?.go.as_ref()
    }

    /// Whether `outcome` shows what tells this side from `other`: the symptom or its absence if
    /// they differ in that, else this side's whole outcome.
    pub(super) fn resembles(&self, outcome: &Outcome, other: &Self) -> bool {
        match (self.outcome.symptom, other.outcome.symptom) {
            (Some(Presence::Present), Some(Presence::Absent))
            | (Some(Presence::Absent), Some(Presence::Present)) => {
                outcome.symptom == self.outcome.symptom
            }
            _ => outcome.id == self.outcome.id,
        }
    }

    /// How long one run took.
    pub(super) fn millis(&self) -> u64 {
        self.result.millis()
    }

    /// The frames of this side's panic, innermost first.
    pub(super) fn stack(&self) -> Vec<Frame> {
        if self.steps.iter().any(|step| step.crash.is_some())
            && let Some(path) = &self.result.log
            && let Ok(log) = std::fs::read_to_string(path)
        {
            return read_stack(&log);
        }
        let diagnostics = self.steps.iter().flat_map(|step| &step.diagnostics);
        diagnostics
            .map(|diagnostic| read_stack(&diagnostic.detail))
            .find(|frames| !frames.is_empty())
            .unwrap_or_default()
    }

    /// The text of each diagnostic and panic, on one line and without its stack trace.
    pub(super) fn messages(&self) -> BTreeSet<String> {
        let mut messages = BTreeSet::new();
        for step in &self.steps {
            messages.extend(step.crash.as_deref().map(collapse));
            for diagnostic in &step.diagnostics {
                let text = format!("{} {}", diagnostic.summary, diagnostic.detail);
                let mut before_stack = regex!(r"goroutine\s+[0-9]+\s+\[").split(&text);
                messages.extend(before_stack.next().map(collapse));
            }
        }
        messages
    }

    /// Everything that the cell showed, one line for each thing, whatever the scenario watches.
    pub(super) fn shown(&self) -> BTreeSet<String> {
        let mut lines = self.messages();
        for step in &self.steps {
            for change in &step.changes {
                lines.insert(format!("{} {}", change.address, change.action));
                // A replacement changes every computed attribute too, which says nothing.
                let attributes = if change.forced_by.is_empty() {
                    &change.attributes
                } else {
                    &change.forced_by
                };
                lines.extend(
                    attributes
                        .iter()
                        .map(|name| format!("{} {name}", change.address)),
                );
            }
            if step.stdout_is_result {
                lines.extend(step.stdout.lines().map(collapse));
            }
        }
        let values = self
            .outcome
            .facts
            .iter()
            .filter(|fact| fact.kind.is_value());
        lines.extend(values.map(|fact| {
            // Terraform's code and commits call this value unknown.
            let text = fact.text.replace("known after apply", "unknown");
            format!("{} {text}", fact.subject)
        }));
        lines
    }

    /// Whether the cell looked up a name, or made a connection.
    pub(super) fn used_network(&self) -> bool {
        self.steps.iter().map(|step| &step.network).any(|log| {
            !(log.lookups.is_empty() && log.handshakes.is_empty() && log.requests.is_empty())
        })
    }
}

/// What only one of two sides showed, a line for each thing.
pub(super) fn differing_lines(before: &Side, after: &Side) -> String {
    before
        .shown()
        .symmetric_difference(&after.shown())
        .join("\n")
}

/// The executable that `cell` runs for `axis`.
pub async fn executable(session: &Session, cell: &Cell, axis: &Axis) -> Option<Blob> {
    let (component, revision) = (axis.component()?, cell.axes.get(axis)?.revision()?);
    let prepared = session.provisioner.prepare(cell).await.ok()?;
    let fetched = prepared
        .entries()
        .map(|entry| &entry.program)
        .find(|program| program.component == *component && program.revision == *revision);
    if let Some(program) = fetched {
        return Some(program.package.main.clone());
    }
    // The image ships this core, and the release is the same build.
    let release = ProgramRef {
        component,
        core: Product::Terraform,
    };
    let program = session
        .catalog
        .program(release, revision, prepared.image.platform);
    Some(program.await.ok()?.package.main)
}
