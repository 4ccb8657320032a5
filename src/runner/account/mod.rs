//! Cells that reach a real account: what they created, and its removal.

mod clean_up;
mod destroyer;
mod guard;
mod journal;
mod ledger;
mod location;
mod object;
mod plan;
mod policy;
mod state;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
pub(super) use guard::unchecked;
use itertools::Itertools;
pub use journal::{notices, settle};
pub use object::without_keys;
pub(super) use policy::{Effect, Policy};
use serde_json::Value;
pub use state::fingerprints;
use tokio::sync::Notify;

use self::journal::Journal;
use self::ledger::Ledger;
use self::location::{Folder, StateLocation, WORKSPACE};
use self::object::Object;
use super::{Prepared, Session};
use crate::axis::{Axes, Axis, Component, Selection, Selections};
use crate::engine::WorkerLease;
use crate::engine::protocol::Tool;
use crate::event::Events;
use crate::matrix::{Cell, Grants, PlannedStep};
use crate::scenario::{Action, CommandLine};
use crate::secrets::Redactor;

/// The id of every cell that reaches no real host, and what a real id becomes in results.
pub const PLAIN_ID: &str = "tfrepro00000000";
/// The variables that hold the id.
pub const ID_VARIABLES: [&str; 2] = ["TFREPRO_ID", "TF_VAR_tfrepro_id"];
/// How soon after a core reports a change its state is read, and how often otherwise.
const SOON: Duration = Duration::from_millis(50);
const OFTEN: Duration = Duration::from_secs(2);

/// One cell's dealings with real hosts. If anything is left when it is dropped, the person is told.
pub struct LiveResources {
    /// For names that no other cell uses.
    pub id: String,
    cell: Cell,
    steps: Vec<PlannedStep>,
    grants: Grants,
    pub(super) policy: Policy,
    /// The flags that choose the same project and profile.
    flags: Vec<String>,
    /// The workspace that a granted variable chooses.
    workspace: Option<String>,
    /// An id or a key can hold a secret.
    redactor: Redactor,
    journal: Journal,
    events: Events,
    changed: Notify,
    tracked: Mutex<TrackedState>,
}

#[derive(Default)]
struct TrackedState {
    ledger: Ledger,
    /// The last whole state of each.
    states: BTreeMap<StateLocation, Value>,
    /// The last step that the cell entered.
    step: usize,
    /// The last step whose configuration is known to work.
    sound: usize,
}

impl std::fmt::Debug for LiveResources {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.id)
    }
}

/// The versions of `step`, as axes.
fn versions(step: &PlannedStep) -> impl Iterator<Item = (Axis, crate::axis::Value)> {
    step.programs()
        .map(|(component, revision): (Component, _)| {
            (
                Axis::Version(component),
                crate::axis::Value::Revision(revision.clone()),
            )
        })
}

impl LiveResources {
    pub fn open(session: &Session, prepared: &Prepared, grants: &Grants) -> Result<Arc<Self>> {
        let id = format!("tfrepro{:08x}", rand::random::<u32>());
        let mut tracked = TrackedState::default();
        for (_, text) in prepared
            .steps
            .iter()
            .flat_map(|step| step.files.texts())
            .unique()
        {
            let planted: Value = serde_json::from_str(text).unwrap_or_default();
            state::objects(&planted)
                .into_iter()
                .for_each(|object| tracked.ledger.plant(object.address));
            tracked.ledger.existing.extend(state::left_out(&planted));
        }
        if let Some(live) = &prepared.cell.scenario().live_infrastructure {
            tracked.ledger.existing.extend(live.objects.iter().cloned());
        }
        let passed = grants.passed_env()?;
        let project = session
            .project
            .file
            .iter()
            .map(|file| format!("--matrix={}", file.display()));
        Ok(Arc::new(Self {
            journal: Journal::open(&id)?,
            id,
            cell: prepared.cell.clone(),
            steps: prepared.steps.clone(),
            grants: grants.clone(),
            policy: Policy::new(&prepared.cell, grants.write_access()),
            redactor: Redactor::new(prepared.cell.scenario(), &passed)?,
            workspace: passed
                .into_iter()
                .find(|(name, _)| name.as_str() == WORKSPACE)
                .map(|(_, value)| value),
            flags: project
                .chain([format!("--profile={}", session.profile)])
                .collect(),
            events: session.events.clone(),
            changed: Notify::new(),
            tracked: tracked.into(),
        }))
    }

    /// Fails if `subject` may not have `effect`, given what the states hold by now.
    pub(super) fn check_effect(&self, subject: &str, effect: Effect) -> Result<()> {
        let tracked = self.tracked();
        let imported = tracked
            .states
            .values()
            .flat_map(state::objects)
            .any(|object| !tracked.ledger.owns(&object));
        self.policy.check_effect(subject, effect, imported)
    }

    /// Says whether `output` told of a change.
    pub fn observe_stdout(&self, output: &[u8]) -> bool {
        let news = self.tracked().ledger.observe_stdout(output);
        if news {
            self.changed.notify_one();
        }
        news
    }

    /// Looks at what the last step left, before the next can choose another workspace.
    pub async fn enter(&self, step: usize, lease: &WorkerLease) {
        self.catch_up(lease).await;
        self.tracked().step = step;
    }

    /// The current step's configuration has worked.
    pub fn mark_step_as_working(&self) {
        let tracked = &mut *self.tracked();
        tracked.sound = tracked.step;
    }

    /// Keeps the journal up to date with the worker, until it is dropped.
    pub async fn follow(self: Arc<Self>, lease: Arc<WorkerLease>) {
        loop {
            if tokio::time::timeout(OFTEN, self.changed.notified())
                .await
                .is_ok()
            {
                tokio::time::sleep(SOON).await;
            }
            self.catch_up(&lease).await;
        }
    }

    /// Reads the worker's states, and writes the journal. A state that is half written, or cannot
    /// be read, leaves the last one in place.
    pub async fn catch_up(&self, lease: &WorkerLease) {
        let read = async |path| {
            let read = lease
                .tool(Tool::Read {
                    path,
                    limit: crate::disk::MAX_INPUT.as_u64(),
                })
                .await
                .ok()?;
            String::from_utf8(read.stdout).ok()
        };
        let known = self.tracked().states.keys().cloned().collect_vec();
        let named = self
            .steps
            .iter()
            .flat_map(|step| &step.env)
            .filter(|(name, _)| name.as_str() == WORKSPACE);
        let named = named
            .map(|(_, value)| value.to_string())
            .chain(self.workspace.clone())
            .collect_vec();
        let mut locations = Vec::new();
        for folder in self.folders() {
            let selected = read(StateLocation::new(&folder, "").selection())
                .await
                .unwrap_or_default();
            locations.extend(
                named
                    .iter()
                    .chain([&selected])
                    .map(|workspace| StateLocation::new(&folder, workspace)),
            );
        }
        for location in locations.into_iter().chain(known).unique().collect_vec() {
            let state = read(location.state())
                .await
                .and_then(|text| serde_json::from_str(&text).ok());
            self.tracked()
                .states
                .extend(state.map(|state| (location, state)));
        }
        if let Err(error) = self.write_journal() {
            self.events.note(format!(
                "What the cell creates cannot be kept track of: {error:#}"
            ));
        }
    }

    fn write_journal(&self) -> Result<()> {
        let Some(notice) = self.notice() else {
            self.journal.clear();
            return Ok(());
        };
        let complete = self.left().len()
            == self
                .owned()
                .iter()
                .map(|(_, objects)| objects.len())
                .sum::<usize>();
        self.journal
            .write(&notice, &self.destroyer().scenario().to_yaml()?, complete)
    }

    fn left(&self) -> Vec<String> {
        let tracked = self.tracked();
        tracked.ledger.left(
            &tracked
                .states
                .values()
                .flat_map(state::objects)
                .collect_vec(),
        )
    }

    /// What is left, and how to remove it.
    pub fn notice(&self) -> Option<String> {
        let left = self.left();
        if left.is_empty() {
            return None;
        }
        let (name, axes, lines) = (&self.cell.file.name, &self.cell.axes, left.join("\n  "));
        let lines = self.redactor.text(&lines);
        let mut notice = format!("{name} ({axes}) left these in a real account:\n  {lines}\n");
        if !self.owned().is_empty() {
            let start = [
                "tfrepro",
                "run",
                &self.journal.scenario().to_string_lossy(),
                "--allow-destroy",
            ]
            .map(str::to_owned);
            let command = CommandLine::of(
                start
                    .into_iter()
                    .chain(self.grants.flags())
                    .chain(self.flags.clone()),
            );
            notice += &format!("To destroy those that are in its state, run\n  {command}\n");
        }
        Some(format!(
            "{notice}This is repeated until {} is gone.",
            self.journal.folder().display()
        ))
    }

    /// The folders in which the steps run a core, the last used first.
    fn folders(&self) -> Vec<Folder> {
        let of = |step: &PlannedStep| match &step.step.action {
            Action::Core(line) => line.parts().0.to_vec(),
            Action::Shell(_) => Folder::new(),
        };
        self.steps.iter().rev().map(of).unique().collect()
    }

    /// The cell's own objects in each state that has any, the last used folder first.
    fn owned(&self) -> Vec<(StateLocation, Vec<Object>)> {
        let (tracked, folders) = (self.tracked(), self.folders());
        let own = tracked.states.iter().filter_map(|(location, state)| {
            let mut objects = state::objects(state);
            objects.retain(|object| tracked.ledger.owns(object));
            (!objects.is_empty()).then(|| (location.clone(), objects))
        });
        own.sorted_by_key(|(location, _)| {
            folders.iter().position(|folder| *folder == location.folder)
        })
        .collect()
    }

    fn tracked(&self) -> MutexGuard<'_, TrackedState> {
        self.tracked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for LiveResources {
    fn drop(&mut self) {
        self.write_journal().ok();
        self.notice()
            .into_iter()
            .for_each(|notice| self.events.note(notice));
    }
}

impl Selections {
    /// Exactly `axes`, without the builds that a scenario cannot name.
    pub fn released(axes: &Axes) -> Self {
        let named = axes
            .iter()
            .filter(|(_, value)| value.revision().is_none_or(|own| own.release().is_some()));
        Self(
            named
                .map(|(axis, value)| (axis.clone(), Selection::exactly(value.clone())))
                .collect(),
        )
    }
}
