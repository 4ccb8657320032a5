//! Drives the search: runs the versions that it asks for, and doubts each boundary that it finds.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, TryFutureExt};
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::Rate;
use super::range::VersionRange;
use super::search::{Probe, Search, sides, stretches};
use crate::event::Event;
use crate::matrix::Cell;
use crate::outcome::{Outcome, OutcomeId, Presence, runs_to_see};
use crate::runner::{Care, RunOverrides, Scheduler};
use crate::scenario::Status;
use crate::symptom::{Evidence, Origin, Reported, Symptom};

/// If every version can be run in about this long, all are: that finds windows between like ends.
const CHEAP: Duration = Duration::from_secs(30);
/// For the estimate, as if each binary had yet to be fetched and unpacked.
const BYTES_PER_SECOND: f64 = 150e6;
/// A cell that has waited this long is likely to wait much longer.
const LONG_WAIT: Duration = Duration::from_secs(4);
/// This many versions that cannot run for one reason show that the reason is not the version.
const HOPELESS: usize = 5;

/// What the search tells apart. With `match`, all other failures are alike.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Class {
    Outcome(OutcomeId),
    OtherFailure,
    /// A guess, for a cell that is still running.
    Stalled,
}

pub struct Prober<'a> {
    pub scheduler: &'a Scheduler<'a>,
    pub range: &'a VersionRange,
    search: Search,
    /// How often each version is run, unless its runs disagree sooner.
    times: u32,
    /// Whether a run takes so little that a few more do not matter.
    quick: bool,
    /// Whether versions away from the boundaries were run only with shortcuts.
    pub took_shortcuts: bool,
}

impl<'a> Prober<'a> {
    pub fn new(scheduler: &'a Scheduler<'a>, range: &'a VersionRange, sweep: bool) -> Self {
        let search = Search {
            anchor: range.anchor,
            open_below: range.open_below && !sweep,
            sweep,
            widen_below: None,
        };
        Self {
            scheduler,
            range,
            search,
            times: scheduler.repeat(),
            quick: false,
            took_shortcuts: false,
        }
    }

    pub fn known(&self) -> Vec<Probe<Class>> {
        let probe = |cell: &Cell| match self.scheduler.observations.outcome(&cell.axes) {
            None => Probe::Unrun,
            Some(outcome) if outcome.status == Status::Unavailable => Probe::Unavailable,
            Some(outcome) if outcome.symptom == Some(Presence::Unknown) => {
                Probe::Shows(Class::OtherFailure)
            }
            Some(outcome) => Probe::Shows(Class::Outcome(outcome.id)),
        };
        self.range.cells.iter().map(probe).collect()
    }

    /// The outcome of the version at `at`.
    pub fn outcome(&self, at: usize) -> Outcome {
        let outcome = self
            .scheduler
            .observations
            .outcome(&self.range.cells[at].axes);
        outcome.unwrap_or_else(|| Outcome::unavailable("it was not run"))
    }

    /// The symptom by what is known so far, and whether each version has it.
    pub fn symptom(&self) -> (Symptom, Vec<Presence>) {
        let observations = &self.scheduler.observations;
        let evidence = self
            .range
            .cells
            .iter()
            .map(|cell| observations.evidence(&cell.axes))
            .collect_vec();
        let ran = evidence.iter().flatten().cloned().collect_vec();
        let reported = self.range.reported_axes.as_ref().map(|axes| Reported {
            axes,
            is_explicit: self.range.is_reported_by_scenario(),
        });
        let symptom = Symptom::of(
            observations.scenario(),
            self.scheduler.session.profile,
            reported,
            &ran,
        );
        let presence = |cell: &Option<Evidence>| {
            cell.as_ref()
                .map_or(Presence::Unknown, |cell| symptom.presence(cell))
        };
        let presences = evidence.iter().map(presence).collect();
        (symptom, presences)
    }

    /// A rewording changes the outcome and not the symptom, so the search goes further back as long
    /// as the oldest version that ran still has that.
    fn widen_while_symptom_is_present(&mut self) {
        let oldest = self
            .known()
            .iter()
            .position(|probe| probe.shown().is_some());
        let (symptom, presences) = self.symptom();
        let is_present =
            |at: &usize| symptom.origin() != Origin::Health && presences[*at] == Presence::Present;
        self.search.widen_below = oldest.filter(is_present);
    }

    /// The cells that have been run.
    pub fn probed(&self) -> Vec<Cell> {
        self.range
            .cells
            .iter()
            .filter(|cell| self.scheduler.observations.outcome(&cell.axes).is_some())
            .cloned()
            .collect()
    }

    /// Returns when every boundary lies between neighbours that have each shown their outcome again.
    pub async fn run(&mut self) -> Result<()> {
        // The reported version is the likeliest to fail slowly, so it is fetched and started first.
        let first = &self.range.cells[self.range.anchor.unwrap_or(self.range.cells.len() - 1)];
        let session = self.scheduler.session;
        session
            .interrupt
            .run_until_cancelled(session.provisioner.prepare(first))
            .await;
        // Repeats and a sweep are asked for to see what plain cells do.
        if self.times == 1 && !self.search.sweep && self.probed().is_empty() {
            self.scheduler.begin_shortcuts(first).await;
        }
        if self.scheduler.takes_shortcuts() && Box::pin(self.run_with_shortcuts()).await? {
            return Ok(());
        }
        let mut measured = false;
        loop {
            self.search().await?;
            self.weigh_cost().await;
            self.widen_while_symptom_is_present();
            let before = (self.known(), self.times);
            if self.search.next(&before.0, 1).is_empty() {
                if !self.scheduler.may_rerun(&self.range.cells[0]) {
                    return Ok(());
                }
                self.confirm().await?;
                self.scheduler
                    .rerun_unconfirmed(&self.probed(), Care::EachMaskedCell)
                    .await?;
                self.allow_for_flakiness(&mut measured).await?;
                if before == (self.known(), self.times) {
                    return Ok(());
                }
            }
        }
    }

    /// Searches with shortcuts, and then runs the reported version and both sides of each boundary
    /// in plain cells. Returns whether those agree.
    async fn run_with_shortcuts(&mut self) -> Result<bool> {
        let (scheduler, range) = (self.scheduler, self.range);
        let reported = async {
            match range.reported {
                Some(at) => scheduler.run_plain(&range.cells[at]).await,
                None => Ok(()),
            }
        };
        let search = async {
            while !self.search.next(&self.known(), 1).is_empty() {
                self.search().await?;
                self.weigh_cost().await;
                self.widen_while_symptom_is_present();
                if self.search.next(&self.known(), 1).is_empty() {
                    scheduler
                        .rerun_unconfirmed(&self.probed(), Care::EachMaskedCell)
                        .await?;
                }
            }
            Ok(())
        };
        tokio::try_join!(reported, search)?;
        let known = self.known();
        let mut places = sides(&known);
        if places.is_empty() {
            // The result is that nothing changes, which the two ends have to bear out.
            places.extend(
                stretches(&known)
                    .iter()
                    .flat_map(|all| [*all.start(), *all.end()]),
            );
        }
        let cells = places.iter().map(|at| &range.cells[*at]).collect_vec();
        self.took_shortcuts = scheduler.end_shortcuts(&cells).await?;
        // These were decided from the time of runs with shortcuts.
        (self.quick, self.search.sweep) = (false, false);
        Ok(self.took_shortcuts)
    }

    async fn search(&self) -> Result<()> {
        let session = self.scheduler.session;
        // Each running probe, with when it began its wait, once it has.
        let mut running: HashMap<usize, Rc<OnceCell<Instant>>> = HashMap::new();
        let (mut probes, mut quickest) = (FuturesUnordered::new(), Duration::MAX);
        let mut confirming = HashSet::new();
        loop {
            let mut known = self.known();
            self.give_up_if_hopeless(&known)?;
            for (at, since) in &running {
                // A cell that waits for longer than others took in all will differ from them. The
                // versions that this calls for are fetched and run during its wait, not after it.
                let stalled = since
                    .get()
                    .is_some_and(|since| since.elapsed() > quickest.saturating_add(LONG_WAIT));
                known[*at] = if stalled {
                    Probe::Shows(Class::Stalled)
                } else {
                    Probe::Running
                };
            }
            let mut free_places = session.lookahead().max(5).saturating_sub(running.len());
            if !self.search.sweep {
                // Versions come most telling first, and the rest would only hold those up.
                let working = running
                    .values()
                    .filter(|since| since.get().is_none())
                    .count();
                free_places = free_places.min((session.jobs() + 1).max(3).saturating_sub(working));
            }
            for at in self
                .search
                .next(&known, session.jobs())
                .into_iter()
                .take(free_places)
            {
                let since = running.entry(at).or_default().clone();
                session.events.emit(Event::CellsPlanned(1));
                probes.push(
                    async move { self.probe(at, &since).await.map(|()| Some(at)) }.boxed_local(),
                );
            }
            // Every running probe is stalled, so use the time to re-run the versions beside the expected boundaries.
            if !running.is_empty()
                && running
                    .keys()
                    .all(|at| known[*at] == Probe::Shows(Class::Stalled))
            {
                for at in sides(&known)
                    .into_iter()
                    .filter(|at| !running.contains_key(at))
                {
                    let cell = &self.range.cells[at];
                    if self.scheduler.may_rerun(cell) && confirming.insert(at) {
                        probes.push(self.run_second(cell).map_ok(|()| None).boxed_local());
                    }
                }
            }
            let Ok(finished) = tokio::time::timeout(Duration::from_secs(1), probes.next()).await
            else {
                continue;
            };
            let Some(at) = finished.transpose()? else {
                return Ok(());
            };
            let Some(at) = at else { continue };
            running.remove(&at);
            self.scheduler.announce(&self.range.cells[at]);
            let (result, _) = self.scheduler.observations.result(&self.range.cells[at]);
            if result.status != Status::Unavailable {
                quickest = quickest.min(Duration::from_millis(result.millis()));
            }
        }
    }

    /// A cell that sits in a long wait costs no processor, so the run that would confirm it is made
    /// during that wait.
    async fn probe(&self, at: usize, waiting_since: &OnceCell<Instant>) -> Result<()> {
        let cell = &self.range.cells[at];
        let (waiting, finished) = (CancellationToken::new(), CancellationToken::new());
        let first = async {
            let _on_any_end = finished.clone().drop_guard();
            self.scheduler
                .run(
                    cell,
                    &RunOverrides {
                        waiting: Some(waiting.clone()),
                        ..RunOverrides::default()
                    },
                )
                .await
        };
        let long_wait = async {
            waiting.cancelled().await;
            waiting_since.get_or_init(Instant::now);
            tokio::time::sleep(LONG_WAIT).await;
        };
        let second = async {
            let eager = !self.search.sweep && self.scheduler.may_rerun(cell);
            if eager && finished.run_until_cancelled(long_wait).await.is_some() {
                self.run_second(cell).await?;
            }
            Ok(())
        };
        tokio::try_join!(first, second)?;
        self.scheduler.observe(cell, self.times).await
    }

    /// Makes the run that confirms the first run of `cell`.
    async fn run_second(&self, cell: &Cell) -> Result<()> {
        if self.scheduler.takes_shortcuts() {
            self.scheduler.run_plain(cell).await
        } else if self.scheduler.observations.wants_run(&cell.axes, 2) {
            self.scheduler.run(cell, &RunOverrides::default()).await
        } else {
            Ok(())
        }
    }

    fn give_up_if_hopeless(&self, known: &[Probe<Class>]) -> Result<()> {
        let anchor_failed = self
            .range
            .anchor
            .is_none_or(|at| known[at] == Probe::Unavailable);
        if !anchor_failed || known.iter().any(|probe| probe.shown().is_some()) {
            return Ok(());
        }
        let reasons = self
            .range
            .cells
            .iter()
            .filter_map(|cell| self.scheduler.observations.outcome(&cell.axes))
            .map(|outcome| outcome.lines())
            .collect_vec();
        if reasons.len() == known.len() || (reasons.len() >= HOPELESS && reasons.iter().all_equal())
        {
            bail!("no version could be run: {}", reasons[0]);
        }
        Ok(())
    }

    /// Decides from the runs so far whether to run every version.
    async fn weigh_cost(&mut self) {
        let probed = self.probed();
        let mut millis = probed
            .iter()
            .map(|cell| self.scheduler.observations.result(cell).0.millis())
            .filter(|millis| *millis > 0)
            .sorted();
        let (Some(median), Some(sample)) = (millis.nth(millis.len() / 2), probed.last()) else {
            return;
        };
        if self.search.sweep && self.quick || !self.scheduler.may_rerun(sample) {
            return;
        }
        let session = self.scheduler.session;
        let size = crate::explain::executable(session, sample, &self.range.axis)
            .await
            .map_or(0, |blob| blob.size);
        let seconds = median as f64 / 1000.0 / session.jobs() as f64;
        let unrun = (self.range.cells.len() - probed.len()) as f64;
        // A commit has to be built first, which no estimate covers.
        let released =
            (0..self.range.cells.len()).all(|at| self.range.revision(at).release().is_some());
        self.quick = seconds < 0.75;
        self.search.sweep |= released
            && unrun * (seconds * f64::from(self.times) + size as f64 / BYTES_PER_SECOND)
                <= CHEAP.as_secs_f64();
    }

    /// Runs both sides of each boundary again. Where the bug did not show, it gets more chances.
    async fn confirm(&self) -> Result<()> {
        let known = self.known();
        let stretches = stretches(&known);
        let again = self.times.max(if self.quick { 4 } else { 2 });
        let mut wanted = sides(&known)
            .into_iter()
            .map(|at| (at, again))
            .collect_vec();
        if stretches.len() == 1 {
            let at = self.range.reported.unwrap_or(*stretches[0].end());
            let times = self.times.max(if self.quick { 20 } else { 2 });
            // Something that shows only now and then may be at the reported version, or at either end.
            let places = if self.quick {
                vec![at, *stretches[0].start(), *stretches[0].end()]
            } else {
                vec![at]
            };
            wanted.extend(places.into_iter().unique().map(|at| (at, times)));
        }
        try_join_all(
            wanted
                .into_iter()
                .map(|(at, times)| self.scheduler.observe(&self.range.cells[at], times)),
        )
        .await
        .map(drop)
    }

    /// Once runs have disagreed, one run proves nothing. This measures how rare the rarer outcome
    /// is, and from then on runs each version often enough to see it.
    async fn allow_for_flakiness(&mut self, measured: &mut bool) -> Result<()> {
        let is_flaky = |cell: &&Cell| {
            self.scheduler
                .observations
                .outcome(&cell.axes)
                .is_some_and(|outcome| outcome.status == Status::Flaky)
        };
        let flaky = self.range.cells.iter().filter(is_flaky).collect_vec();
        let Some(sample) = flaky.first() else {
            return Ok(());
        };
        if !std::mem::replace(measured, true) {
            self.scheduler
                .session
                .events
                .note("Repeats disagree, so each version is now run many times.");
            let overrides = RunOverrides::default();
            try_join_all(
                (0..if self.quick { 24 } else { 8 })
                    .map(|_| self.scheduler.run(sample, &overrides)),
            )
            .await?;
            // The rate is measured at one version, and may be lower at another.
            self.times = self.times.max(runs_to_see(0.6 * self.rate(flaky).rarer()));
        }
        Ok(())
    }

    /// How often the worse outcome showed in flaky `cells`.
    pub fn rate<'c>(&self, cells: impl IntoIterator<Item = &'c Cell>) -> Rate {
        let results = cells
            .into_iter()
            .map(|cell| self.scheduler.observations.result(cell).0)
            .filter_map(|result| Some((result.failing_runs?, result.runs)));
        results.fold(
            Rate {
                failing: 0,
                runs: 0,
            },
            |sum, (failing, runs)| Rate {
                failing: sum.failing + failing,
                runs: sum.runs + runs,
            },
        )
    }
}
