//! The search for a smaller scenario: each level in turn, until nothing more goes or time runs out.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value as Document;
use tokio::time::Instant;

use super::goal::Goal;
use super::level::{self, COARSE, Hints, Level, Offer, TIDY};
use super::trace::Trace;
use super::values::Probe;
use super::{lines, sweep};
use crate::event::Task;
use crate::runner::Session;
use crate::scenario::{Action, Scenario};
use crate::store::Digest;
use crate::text::count;

/// Progress is reported when lines go, and at least this often.
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

/// A scenario that has shown the bug.
#[derive(Clone)]
pub struct Candidate {
    pub document: Document,
    pub trace: Rc<Trace>,
}

/// One search, with the verdicts on the candidates tried so far.
pub struct Search<'a> {
    session: &'a Session,
    goal: &'a Goal<'a>,
    shortcuts: bool,
    clues: String,
    /// The candidate that was accepted last.
    best: RefCell<Candidate>,
    verdicts: RefCell<HashMap<Digest, Option<Rc<Trace>>>>,
    /// The progress that was reported last: when, and how many lines were left.
    progress: RefCell<Option<(Instant, usize, Task)>>,
}

impl<'a> Search<'a> {
    pub fn new(
        session: &'a Session,
        goal: &'a Goal<'a>,
        start: Candidate,
        shortcuts: bool,
    ) -> Self {
        Self {
            session,
            goal,
            shortcuts,
            clues: goal.clues(),
            best: start.into(),
            verdicts: RefCell::default(),
            progress: RefCell::default(),
        }
    }

    /// The smallest scenario so far.
    pub fn best(&self) -> Document {
        self.best.borrow().document.clone()
    }

    /// [`Self::best`] without all that the tidying levels offer. That has not been run.
    pub fn best_tidied(&self) -> Document {
        let Candidate {
            mut document,
            trace,
        } = self.best.borrow().clone();
        for level in TIDY {
            let offer = level.offer(&document, &self.hints(&trace, ""));
            document = offer.without(&Vec::from_iter(0..offer.size()));
        }
        document
    }

    /// Searches until nothing more goes. If this is cancelled, [`Self::best`] has what was reached.
    pub async fn run(&self) -> Result<()> {
        // Removing one thing can make others unnecessary, so each group of levels is repeated.
        loop {
            while self.pass(&COARSE).await? {}
            if !self.pass(&level::fine()).await? {
                break;
            }
        }
        // Removing comments and blanks changes every candidate's digest, which would have wasted
        // the cached verdicts.
        self.pass(&TIDY).await.map(drop)
    }

    /// Tries each of `levels`, and says whether any removed something.
    async fn pass(&self, levels: &[Level]) -> Result<bool> {
        let mut has_shrunk = false;
        for &level in levels {
            if self.try_level(level).await? {
                has_shrunk = true;
                // What the removed parts referred to can often go now, and in one try.
                if !TIDY.contains(&level) && level != Level::Unrelated {
                    self.try_level(Level::Unrelated).await?;
                }
            }
        }
        Ok(has_shrunk)
    }

    async fn try_level(&self, level: Level) -> Result<bool> {
        let Candidate { document, trace } = self.best.borrow().clone();
        let root = root_folder(&serde_json::from_value(document.clone())?);
        let offer = match level {
            Level::Values => self.offer_values(&document, &root).await?,
            _ => level.offer(&document, &self.hints(&trace, &root)),
        };
        let holds = async |chosen: Vec<usize>| {
            let candidate = offer.without(&chosen);
            Ok(candidate != document && self.check(candidate, level).await?.is_some())
        };
        let accept = |chosen: &[usize]| {
            let mut document = offer.without(chosen);
            let verdict = self.verdicts.borrow().get(&digest(&document)).cloned();
            if matches!(level, Level::FileTexts | Level::Strings | Level::Values) {
                document["made_up_values"] = true.into();
            }
            if let Some(trace) = verdict.flatten() {
                self.best.replace(Candidate { document, trace });
            }
        };
        let removed = sweep::sweep(offer.size(), self.session.jobs(), holds, accept).await?;
        let runs = self.goal.runs.load(Ordering::Relaxed);
        tracing::debug!(
            ?level,
            offered = offer.size(),
            removed = removed.len(),
            runs,
            "tried a level"
        );
        self.report_progress()?;
        Ok(!removed.is_empty())
    }

    fn hints<'b>(&'b self, trace: &'b Trace, root: &'b str) -> Hints<'b> {
        Hints {
            clues: &self.clues,
            trace,
            root,
        }
    }

    async fn offer_values<'b>(&self, document: &'b Document, root: &str) -> Result<Offer<'b>> {
        let mut parts = Vec::new();
        if let Some(probe) = Probe::new(document, root, self.goal.replaceable()) {
            let cell = self.goal.reported(&probe.scenario);
            parts = probe.parts(&self.goal.attempt(&cell, self.shortcuts).await?);
        }
        Ok(Offer::all(document, parts))
    }

    /// The trace of `candidate`, which `level` has made, if it shows the bug.
    async fn check(&self, candidate: Document, level: Level) -> Result<Option<Rc<Trace>>> {
        let digest = digest(&candidate);
        if let Some(verdict) = self.verdicts.borrow().get(&digest) {
            return Ok(verdict.clone());
        }
        let mut verdict = None;
        if let Ok(scenario) = serde_json::from_value::<Scenario>(candidate)
            // A rule or an axis may name the step that went.
            && (level != Level::Steps || Scenario::parse(&scenario.to_yaml()?, "").is_ok())
            && let Some(trace) = self.goal.check(&scenario, self.shortcuts).await?
            && !self.goal.spreads(&scenario, self.shortcuts).await?
        {
            verdict = Some(Rc::new(trace));
        }
        self.verdicts.borrow_mut().insert(digest, verdict.clone());
        self.report_progress()?;
        Ok(verdict)
    }

    fn report_progress(&self) -> Result<()> {
        let left = lines(&serde_json::from_value(self.best())?);
        let mut progress = self.progress.borrow_mut();
        if let Some((at, reported, _)) = &*progress
            && *reported == left
            && at.elapsed() < REPORT_INTERVAL
        {
            return Ok(());
        }
        let runs = count(self.goal.runs.load(Ordering::Relaxed), "run");
        let text = format!("{} left after {runs}", count(left, "line"));
        *progress = Some((Instant::now(), left, self.session.events.task(text)));
        Ok(())
    }
}

/// The digest of what `document` runs. Its mark for made-up values changes nothing in a run.
fn digest(document: &Document) -> Digest {
    let keys = document.as_object().into_iter().flatten();
    let keys = keys.filter(|(key, _)| *key != "made_up_values");
    Digest::of(
        keys.map(|(key, value)| format!("{key}{value}"))
            .collect::<String>(),
    )
}

/// The folder in which the last step of the core runs.
fn root_folder(scenario: &Scenario) -> String {
    let folder = scenario
        .steps
        .iter()
        .rev()
        .find_map(|step| match &step.action {
            Action::Core(line) => crate::configuration::join("", line.folder()),
            Action::Shell(_) => None,
        });
    folder.unwrap_or_default()
}
