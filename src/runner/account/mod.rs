//! Cells that reach a real account: what they created, and its removal.

mod clean_up;
mod destroyer;
mod guard;
mod journal;
mod ledger;
mod object;
mod plan;
mod policy;
mod site;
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
use self::object::Object;
use self::site::{Folder, Site, WORKSPACE};
use super::{Prepared, Session};
use crate::axis::{Axes, Axis, Component, Selection, Selections};
use crate::engine::Seat;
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
pub struct Account {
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
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    ledger: Ledger,
    /// The last whole state of each.
    states: BTreeMap<Site, Value>,
    /// The last step that the cell entered.
    step: usize,
    /// The last step whose configuration is known to work.
    sound: usize,
}

impl std::fmt::Debug for Account {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.id)
    }
}

/// The versions of `step`, as axes.
fn versions(step: &PlannedStep) -> impl Iterator<Item = (Axis, crate::axis::Value)> {
    step.programs().map(|(component, revision): (Component, _)| {
        (Axis::Version(component), crate::axis::Value::Revision(revision.clone()))
    })
}

impl Account {
    pub fn open(session: &Session, prepared: &Prepared, grants: &Grants) -> Result<Arc<Self>> {
        let id = format!("tfrepro{:08x}", rand::random::<u32>());
        let mut books = Books::default();
        for (_, text) in prepared.steps.iter().flat_map(|step| step.files.texts()).unique() {
            let planted: Value = serde_json::from_str(text).unwrap_or_default();
            state::objects(&planted).into_iter().for_each(|object| books.ledger.plant(object.address));
            books.ledger.existing.extend(state::left_out(&planted));
        }
        if let Some(live) = &prepared.cell.scenario().live_infrastructure {
            books.ledger.existing.extend(live.objects.iter().cloned());
        }
        let passed = grants.passed_env()?;
        let project = session.project.file.iter().map(|file| format!("--matrix={}", file.display()));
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
            flags: project.chain([format!("--profile={}", session.profile)]).collect(),
            events: session.events.clone(),
            changed: Notify::new(),
            books: books.into(),
        }))
    }

    /// Fails if `subject` may not have `effect`, given what the states hold by now.
    pub(super) fn check_effect(&self, subject: &str, effect: Effect) -> Result<()> {
        let books = self.books();
        let imported =
            books.states.values().flat_map(state::objects).any(|object| !books.ledger.owns(&object));
        self.policy.check_effect(subject, effect, imported)
    }

    /// Says whether `output` told of a change.
    pub fn hear(&self, output: &[u8]) -> bool {
        let news = self.books().ledger.hear(output);
        if news {
            self.changed.notify_one();
        }
        news
    }

    /// Looks at what the last step left, before the next can choose another workspace.
    pub async fn enter(&self, step: usize, seat: &Seat) {
        self.catch_up(seat).await;
        self.books().step = step;
    }

    /// The current step's configuration has worked.
    pub fn vouch(&self) {
        let books = &mut *self.books();
        books.sound = books.step;
    }

    /// Keeps the journal up to date with the worker, until it is dropped.
    pub async fn follow(self: Arc<Self>, seat: Arc<Seat>) {
        loop {
            if tokio::time::timeout(OFTEN, self.changed.notified()).await.is_ok() {
                tokio::time::sleep(SOON).await;
            }
            self.catch_up(&seat).await;
        }
    }

    /// Reads the worker's states, and writes the journal. A state that is half written, or cannot
    /// be read, leaves the last one in place.
    pub async fn catch_up(&self, seat: &Seat) {
        let read = async |path| {
            let read = seat.tool(Tool::Read { path, limit: crate::disk::MAX_INPUT.as_u64() }).await.ok()?;
            String::from_utf8(read.stdout).ok()
        };
        let known = self.books().states.keys().cloned().collect_vec();
        let named =
            self.steps.iter().flat_map(|step| &step.env).filter(|(name, _)| name.as_str() == WORKSPACE);
        let named = named.map(|(_, value)| value.to_string()).chain(self.workspace.clone()).collect_vec();
        let mut sites = Vec::new();
        for folder in self.folders() {
            let selected = read(Site::new(&folder, "").selection()).await.unwrap_or_default();
            sites.extend(named.iter().chain([&selected]).map(|workspace| Site::new(&folder, workspace)));
        }
        for site in sites.into_iter().chain(known).unique().collect_vec() {
            let state = read(site.state()).await.and_then(|text| serde_json::from_str(&text).ok());
            self.books().states.extend(state.map(|state| (site, state)));
        }
        if let Err(error) = self.write_journal() {
            self.events.note(format!("What the cell creates cannot be kept track of: {error:#}"));
        }
    }

    fn write_journal(&self) -> Result<()> {
        let Some(notice) = self.notice() else {
            self.journal.clear();
            return Ok(());
        };
        let complete =
            self.left().len() == self.owned().iter().map(|(_, objects)| objects.len()).sum::<usize>();
        self.journal.write(&notice, &self.destroyer().scenario().to_yaml()?, complete)
    }

    fn left(&self) -> Vec<String> {
        let books = self.books();
        books.ledger.left(&books.states.values().flat_map(state::objects).collect_vec())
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
            let start = ["tfrepro", "run", &self.journal.scenario().to_string_lossy(), "--allow-destroy"]
                .map(str::to_owned);
            let command =
                CommandLine::of(start.into_iter().chain(self.grants.flags()).chain(self.flags.clone()));
            notice += &format!("To destroy those that are in its state, run\n  {command}\n");
        }
        Some(format!("{notice}This is repeated until {} is gone.", self.journal.folder().display()))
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
    fn owned(&self) -> Vec<(Site, Vec<Object>)> {
        let (books, folders) = (self.books(), self.folders());
        let own = books.states.iter().filter_map(|(site, state)| {
            let mut objects = state::objects(state);
            objects.retain(|object| books.ledger.owns(object));
            (!objects.is_empty()).then(|| (site.clone(), objects))
        });
        own.sorted_by_key(|(site, _)| folders.iter().position(|folder| *folder == site.folder)).collect()
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.write_journal().ok();
        self.notice().into_iter().for_each(|notice| self.events.note(notice));
    }
}

impl Selections {
    /// Exactly `axes`, without the builds that a scenario cannot name.
    pub fn released(axes: &Axes) -> Self {
        let named =
            axes.iter().filter(|(_, value)| value.revision().is_none_or(|own| own.release().is_some()));
        Self(named.map(|(axis, value)| (axis.clone(), Selection::exactly(value.clone()))).collect())
    }
}
