//! Keeps track of what one cell has in a real account.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::Notify;

use super::journal::Journal;
use super::ledger::Ledger;
use super::location::{Folder, StateLocation, WORKSPACE};
use super::object::Object;
use super::policy::{Effect, Policy};
use super::{destroyer, state};
use crate::engine::WorkerLease;
use crate::engine::protocol::Tool;
use crate::event::Events;
use crate::matrix::{Cell, PlannedStep};
use crate::runner::{ExternalAccess, Prepared, SessionContext};
use crate::scenario::{Action, CommandLine};
use crate::secrets::Redactor;
use crate::text::regex;

/// How soon after a core reports a change its state is read.
const READ_DELAY: Duration = Duration::from_millis(50);
/// A large state takes long to read, so the wait is at least this many times the last reading.
const WAIT_PER_READ: u32 = 20;
/// How often the states are read when no change is reported.
const READ_INTERVAL: Duration = Duration::from_secs(2);

/// The real objects of one cell. If any is left when this is dropped, the person is told.
pub struct LiveResources {
    /// For names that no other cell uses.
    pub id: String,
    pub cell: Cell,
    pub steps: Vec<PlannedStep>,
    pub policy: Policy,
    /// The flags that give a later command the same grants, project and profile.
    flags: Vec<String>,
    /// The workspaces that the steps' variables, or granted ones, choose.
    named_workspaces: Vec<String>,
    /// An object's id or key can hold a secret.
    redactor: Redactor,
    journal: Journal,
    events: Events,
    changed: Notify,
    tracked: Mutex<TrackedState>,
}

/// What is known so far of the cell's objects.
#[derive(Default)]
pub struct TrackedState {
    pub ledger: Ledger,
    /// The last whole state at each location.
    pub states: BTreeMap<StateLocation, Value>,
    /// The position of the last step that the cell entered.
    current_step: usize,
    /// The position of the last step whose configuration is known to work.
    pub working_step: usize,
}

impl LiveResources {
    pub fn open(context: &SessionContext, prepared: &Prepared) -> Result<Self> {
        let id = format!("tfrepro{:08x}", rand::random::<u32>());
        let (cell, steps) = (&prepared.cell, &prepared.steps);
        let mut tracked = TrackedState::default();
        for (_, text) in steps.iter().flat_map(|step| step.files.texts()).unique() {
            let planted: Value = serde_json::from_str(text).unwrap_or_default();
            for object in state::objects(&planted) {
                tracked.ledger.plant(object.address);
            }
            tracked.ledger.existing.extend(state::left_out(&planted));
        }
        if let Some(live) = &cell.scenario().live_infrastructure {
            tracked.ledger.existing.extend(live.objects.iter().cloned());
        }

        let access = ExternalAccess::of(cell, context);
        let granted = access.variables()?;
        let of_steps = steps
            .iter()
            .flat_map(|step| &step.env)
            .map(|(name, value)| (name, value.as_str()));
        let variables = of_steps.chain(granted.iter().map(|(name, value)| (name, value.as_str())));
        let workspaces = variables.filter(|(name, _)| name.as_str() == WORKSPACE);
        let mut flags = access.grants.flags();
        if let Some(file) = &context.project.file {
            flags.push(format!("--matrix={}", file.display()));
        }
        flags.push(format!("--profile={}", context.profile));
        Ok(Self {
            journal: Journal::open(&id)?,
            id,
            cell: cell.clone(),
            steps: steps.clone(),
            policy: Policy::new(cell, access.grants.write_access()),
            flags,
            named_workspaces: workspaces
                .map(|(_, value)| value.to_owned())
                .unique()
                .collect(),
            redactor: Redactor::new(cell.scenario(), &granted)?,
            events: context.events.clone(),
            changed: Notify::new(),
            tracked: Mutex::new(tracked),
        })
    }

    pub fn tracked(&self) -> MutexGuard<'_, TrackedState> {
        self.tracked.lock()
    }

    /// Fails if `subject` may not have `effect`, given what the states hold by now.
    pub fn check_effect(&self, subject: &str, effect: Effect) -> Result<()> {
        let tracked = self.tracked();
        let imported = tracked
            .states
            .values()
            .flat_map(state::objects)
            .any(|object| !tracked.ledger.owns(&object));
        self.policy.check_effect(subject, effect, imported)
    }

    /// Reads more of what a core prints, and says whether it told of a change.
    pub fn observe_stdout(&self, output: &[u8]) -> bool {
        let told_of_change = self.tracked().ledger.observe_stdout(output);
        if told_of_change {
            self.changed.notify_one();
        }
        told_of_change
    }

    /// Reads what the last step left, before the step at `index` can choose another workspace.
    pub async fn enter(&self, index: usize, lease: &WorkerLease) {
        self.catch_up(lease).await;
        self.tracked().current_step = index;
    }

    pub fn mark_step_as_working(&self) {
        let tracked = &mut *self.tracked();
        tracked.working_step = tracked.current_step;
    }

    /// Keeps the journal up to date with the worker, until the future is dropped.
    pub async fn follow(self: Arc<Self>, lease: Arc<WorkerLease>) {
        let mut delay = READ_DELAY;
        loop {
            if tokio::time::timeout(READ_INTERVAL, self.changed.notified())
                .await
                .is_ok()
            {
                tokio::time::sleep(delay).await;
            }
            let started = Instant::now();
            self.catch_up(&lease).await;
            delay = (started.elapsed() * WAIT_PER_READ).clamp(READ_DELAY, READ_INTERVAL);
        }
    }

    /// Reads the worker's states, and writes the journal. If a state is half written or cannot be
    /// read, the last one that could stays in place.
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
        let mut locations = Vec::new();
        for folder in self.folders() {
            let selected = read(StateLocation::new(&folder, "").selection())
                .await
                .unwrap_or_default();
            let workspaces = self.named_workspaces.iter().chain([&selected]);
            locations.extend(workspaces.map(|workspace| StateLocation::new(&folder, workspace)));
        }
        locations.extend(self.tracked().states.keys().cloned());
        for location in locations.into_iter().unique().collect_vec() {
            if let Some(state) = read(location.state())
                .await
                .and_then(|text| serde_json::from_str(&text).ok())
            {
                self.tracked().states.insert(location, state);
            }
        }
        self.write_journal();
    }

    fn write_journal(&self) {
        let Some(notice) = self.notice() else {
            return self.journal.clear();
        };
        let destroyable: usize = self.owned().iter().map(|(_, objects)| objects.len()).sum();
        let complete = self.left().len() == destroyable;
        let scenario = destroyer::cell(self).scenario().to_yaml();
        if let Err(error) =
            scenario.and_then(|scenario| self.journal.write(&notice, &scenario, complete))
        {
            self.events.note(format!(
                "What the cell creates cannot be kept track of: {error:#}"
            ));
        }
    }

    /// A line for each object that the cell has left, or may have.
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
            let command = CommandLine::of(start.into_iter().chain(self.flags.clone()));
            notice += &format!("To destroy those that are in its state, run\n  {command}\n");
        }
        Some(format!(
            "{notice}This is repeated until {} is gone.",
            self.journal.folder().display()
        ))
    }

    /// The folders in which the steps run a core, the last used first.
    fn folders(&self) -> Vec<Folder> {
        let folder_of = |step: &PlannedStep| match &step.step.action {
            Action::Core(line) => line.parts().0.to_vec(),
            Action::Shell(_) => Folder::new(),
        };
        self.steps.iter().rev().map(folder_of).unique().collect()
    }

    /// The objects that the cell created, for each state that has any, the last used folder first.
    pub fn owned(&self) -> Vec<(StateLocation, Vec<Object>)> {
        let (tracked, folders) = (self.tracked(), self.folders());
        let mut owned = Vec::new();
        for (location, state) in &tracked.states {
            let mut objects = state::objects(state);
            objects.retain(|object| tracked.ledger.owns(object));
            if !objects.is_empty() {
                owned.push((location.clone(), objects));
            }
        }
        owned.sort_by_key(|(location, _)| {
            folders.iter().position(|folder| *folder == location.folder)
        });
        owned
    }

    /// The `-var` and `-var-file` arguments that `folder` was last given, up to the step at `index`.
    pub fn variable_arguments(&self, folder: &[String], index: usize) -> Vec<String> {
        for step in self.steps[..=index].iter().rev() {
            let Action::Core(line) = &step.step.action else {
                continue;
            };
            let (step_folder, _, arguments) = line.parts();
            let (mut given, mut words) = (Vec::new(), arguments.iter().cloned());
            while let Some(word) = words.next() {
                if regex!("^--?var(?:-file)?=").is_match(&word) {
                    given.push(word);
                } else if regex!("^--?var(?:-file)?$").is_match(&word) {
                    given.push(word);
                    given.extend(words.next());
                }
            }
            if step_folder == folder && !given.is_empty() {
                return given;
            }
        }
        Vec::new()
    }
}

impl Drop for LiveResources {
    fn drop(&mut self) {
        self.write_journal();
        if let Some(notice) = self.notice() {
            self.events.note(notice);
        }
    }
}
