//! Cells that reach a real account: what they created, and its removal.

mod clean_up;
mod guard;
mod journal;
mod ledger;
mod state;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
pub use journal::{notices, settle};
use serde_json::Value;
use tokio::sync::Notify;

use self::journal::Journal;
use self::ledger::{Ledger, Object};
use super::{Prepared, Session};
use crate::axis::{Axes, Axis, Component, Selection, Selections};
use crate::engine::Seat;
use crate::engine::protocol::Tool;
use crate::event::Events;
use crate::matrix::{Cell, Grants, PlannedStep};
use crate::scenario::{Action, CommandLine, File, FilePath, Scenario, Step};

/// The id of every cell that reaches no real host, and what a real id becomes in results.
pub const PLAIN_ID: &str = "tfrepro00000000";
/// The variables that hold the id.
pub const ID_VARIABLES: [&str; 2] = ["TFREPRO_ID", "TF_VAR_tfrepro_id"];
const STATE: &str = "terraform.tfstate";
/// How soon after a core reports a change its state is read, and how often otherwise.
const SOON: Duration = Duration::from_millis(50);
const OFTEN: Duration = Duration::from_secs(2);

/// The options that choose a core's folder, such as `-chdir=app`.
type Folder = Vec<String>;

/// One cell's dealings with real hosts. If anything is left when it is dropped, the person is told.
pub struct Account {
    /// For names that no other cell uses.
    pub id: String,
    cell: Cell,
    steps: Vec<PlannedStep>,
    grants: Grants,
    /// The flags that choose the same project and profile.
    flags: Vec<String>,
    journal: Journal,
    events: Events,
    changed: Notify,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    ledger: Ledger,
    /// The last whole state of each folder.
    states: BTreeMap<Folder, Value>,
    /// The last step that the cell entered.
    step: usize,
}

impl std::fmt::Debug for Account {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.id)
    }
}

fn path_in(folder: &Folder, name: &str) -> String {
    let inner = folder.iter().find_map(|option| option.strip_prefix("-chdir="));
    format!("{}/{name}", inner.unwrap_or("."))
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
            let planted = state::objects(&serde_json::from_str(text).unwrap_or_default());
            planted.into_iter().for_each(|object| books.ledger.plant(object.address));
        }
        let project = session.project.file.iter().map(|file| format!("--matrix={}", file.display()));
        Ok(Arc::new(Self {
            journal: Journal::open(&id)?,
            id,
            cell: prepared.cell.clone(),
            steps: prepared.steps.clone(),
            grants: grants.clone(),
            flags: project.chain([format!("--profile={}", session.profile)]).collect(),
            events: session.events.clone(),
            changed: Notify::new(),
            books: books.into(),
        }))
    }

    pub fn hear(&self, output: &[u8]) {
        if self.books().ledger.hear(output) {
            self.changed.notify_one();
        }
    }

    pub fn enter(&self, step: usize) {
        self.books().step = step;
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
        for folder in self.folders() {
            let workspace = read(path_in(&folder, ".terraform/environment")).await.unwrap_or_default();
            let name = match workspace.trim() {
                "" | "default" => STATE.to_owned(),
                own => format!("{STATE}.d/{own}/{STATE}"),
            };
            let state = read(path_in(&folder, &name)).await.and_then(|text| serde_json::from_str(&text).ok());
            self.books().states.extend(state.map(|state| (folder, state)));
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

    /// The cell's own objects in each folder that has any.
    fn owned(&self) -> Vec<(Folder, Vec<Object>)> {
        let books = self.books();
        let own = |folder: Folder| {
            let mut objects = state::objects(books.states.get(&folder)?);
            objects.retain(|object| books.ledger.owns(object));
            (!objects.is_empty()).then_some((folder, objects))
        };
        self.folders().into_iter().filter_map(own).collect()
    }

    /// The `-var` and `-var-file` arguments that `folder` was last given.
    fn variables(&self, folder: &Folder) -> Vec<String> {
        let of = |step: &PlannedStep| {
            let Action::Core(line) = &step.step.action else { return None };
            let (own, _, arguments) = line.parts();
            let is_flag = |word: &str| {
                word.trim_start_matches('-')
                    .split('=')
                    .next()
                    .is_some_and(|name| matches!(name, "var" | "var-file"))
                    && word.starts_with('-')
            };
            let before = [""].into_iter().chain(arguments.iter().map(String::as_str));
            let given = arguments
                .iter()
                .zip(before)
                .filter(|(word, before)| is_flag(word) || (is_flag(before) && !before.contains('=')));
            Some(given.map(|(word, _)| word.clone()).collect_vec())
                .filter(|given| own == folder && !given.is_empty())
        };
        let step = self.books().step;
        self.steps[..=step].iter().rev().find_map(of).unwrap_or_default()
    }

    /// A cell that destroys this one's objects, from states that hold nothing else.
    fn destroyer(&self) -> Cell {
        let step = &self.steps[self.books().step];
        let mut files = step.files.clone();
        files.0.retain(|path, _| !path.as_str().contains(STATE));
        let mut steps = Vec::new();
        for (folder, objects) in self.owned() {
            let Ok(path) = path_in(&folder, STATE).parse::<FilePath>() else { continue };
            let state = state::only(&self.books().states[&folder], |object| objects.contains(object));
            files.0.insert(path, File::plain(format!("{state:#}\n")));
            // With a refresh, some versions first carry out `import` blocks.
            let words =
                [folder.clone(), vec!["destroy".into(), "-refresh=false".into()], self.variables(&folder)];
            steps.push(Step::core(CommandLine::of(words.concat())));
        }
        let id = ID_VARIABLES.iter().filter_map(|name| name.parse().ok().zip(self.id.parse().ok()));
        let image = self.cell.axes.get(&Axis::Image).map(|image| (Axis::Image, image.clone()));
        let axes =
            versions(step).chain(image).fold(Axes::default(), |axes, (axis, value)| axes.with(&axis, value));
        let original = self.cell.scenario();
        let scenario = Scenario {
            title: Some(format!("Destroy what {} left", self.cell.file.name)),
            matrix: Selections::released(&axes),
            files,
            env: id.chain(step.env.clone()).collect(),
            hosts: original.hosts_of(self.cell.axes.variant()),
            services: original.services.clone(),
            needs: original.needs.clone(),
            tags: original.tags.clone(),
            timeout: Some(crate::scenario::Period(clean_up::PATIENCE)),
            steps,
            ..Scenario::default()
        };
        Cell { file: Arc::new(self.cell.file.with(scenario)), axes }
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
