//! Runs and repairs the readings of an issue until one shows the reported symptom.

use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;

use super::candidate::Candidate;
use super::judge::{self, Judgement, Sighting};
use super::{excerpt, module, providers, repair, versions};
use crate::axis::{Axis, Component, ProviderId};
use crate::capture::Draft;
use crate::import::{self, Claim, Reading};
use crate::matrix::Cell;
use crate::outcome::{Presence, StepResult};
use crate::runner::{
    Attempt, Interrupted, RunOverrides, SHORTCUTS_DISAGREE, Scheduler, Session, provider_schema,
};
use crate::scenario::{Action, CommandLine, Period, Scenario, ScenarioFile, Status, Step};
use crate::symptom::{Origin, Reported, Symptom};
use crate::terraform::{ProviderSchema, Severity};
use crate::text::{collapse, list, shorten};

/// How many times one candidate is repaired.
const MAX_ROUNDS: usize = 12;
/// The time limit of a step. A provider that retries a missing service would otherwise use up the whole.
const STEP_TIMEOUT: Duration = Duration::from_secs(120);

/// A candidate that shows the symptom.
pub struct Reproduction {
    pub candidate: Candidate,
    pub cell: Cell,
    pub attempt: Attempt,
    pub sighting: Sighting,
}

/// One run of a candidate.
pub struct Trial {
    cell: Cell,
    attempt: Attempt,
    pub judgement: Judgement,
    took_shortcuts: bool,
}

/// A search, with what it has learned so far. That outlasts a search that the time limit cuts short.
pub struct Search<'a> {
    pub session: &'a Session,
    /// The name and path that each candidate runs under.
    pub file: ScenarioFile,
    /// What the issue claims. A pasted scenario has none, and is held to its own rules.
    pub claim: Option<Claim>,
    pub tried: Vec<String>,
    /// The first candidate that did not show the symptom, or else the first that ran to its end.
    pub nearest_miss: Option<(Candidate, Judgement)>,
}

impl Search<'_> {
    pub fn file_of(&self, scenario: Scenario) -> Arc<ScenarioFile> {
        Arc::new(self.file.with(scenario))
    }

    pub async fn run(&mut self, readings: &[Reading]) -> Result<Option<Reproduction>> {
        // A configuration that the reporter gave comes before one that has to be built.
        let has_configuration = |reading: &Reading| {
            reading.is_pasted
                || reading
                    .draft
                    .scenario
                    .files
                    .0
                    .keys()
                    .any(|path| path.is_configuration())
        };
        for reading in readings
            .iter()
            .sorted_by_key(|reading| !has_configuration(reading))
        {
            if reading.claim.is_some() {
                self.claim.clone_from(&reading.claim);
            }
            let mut candidates = Vec::new();
            if has_configuration(reading) {
                candidates.push(Candidate::of(reading));
            } else {
                match module::candidates(self.session, reading).await {
                    Ok(of_module) => candidates.extend(of_module),
                    Err(error) => self.record_failure(Candidate::of(reading), error)?,
                }
                candidates.extend(excerpt::from_quoted_lines(reading));
            }
            for mut candidate in candidates {
                match self.try_reading(reading, &mut candidate).await {
                    Ok(Some(found)) => return Ok(Some(self.restated(found))),
                    Ok(None) => {}
                    Err(error) => self.record_failure(candidate, error)?,
                }
            }
        }
        Ok(None)
    }

    /// Where the report gave only a part of a diagnostic, makes the whole of it the symptom.
    fn restated(&mut self, mut found: Reproduction) -> Reproduction {
        if let Some(diagnostic) = &found.sighting.diagnostic {
            let claim = Claim::Diagnostic(diagnostic.into());
            let mut draft = Draft {
                scenario: found.candidate.scenario,
                notes: Vec::new(),
            };
            import::expect(&claim, &mut draft);
            found.candidate.scenario = draft.scenario;
            found.candidate.assumed.push(
                "The issue does not show the whole message, so only what it says of it was compared."
                    .to_owned(),
            );
            self.claim = Some(claim);
        }
        found
    }

    /// Records that `candidate` could not be run. Only an interruption ends the search.
    fn record_failure(&mut self, candidate: Candidate, error: anyhow::Error) -> Result<()> {
        if error.is::<Interrupted>() {
            return Err(error);
        }
        let missing = format!("A cell that can run here: {error:#}");
        self.record_miss(candidate, Judgement::Lacks(missing));
        Ok(())
    }

    fn record_miss(&mut self, candidate: Candidate, mut judgement: Judgement) {
        if judgement == Judgement::Absent && !candidate.absent_providers.is_empty() {
            judgement = Judgement::Lacks(format!(
                "A way to show it without {}, which cannot be had here.",
                list(&candidate.absent_providers, "and")
            ));
        }
        let is_nearer = match &self.nearest_miss {
            Some((_, known)) => *known != Judgement::Absent && judgement == Judgement::Absent,
            None => true,
        };
        if is_nearer {
            self.nearest_miss = Some((candidate, judgement));
        }
    }

    /// Tries one reading as it is, then in the default image, with more steps, and at other versions.
    async fn try_reading(
        &mut self,
        reading: &Reading,
        candidate: &mut Candidate,
    ) -> Result<Option<Reproduction>> {
        if !reading.is_pasted {
            module::fetch(self.session, candidate).await?;
            versions::drop_idle_providers(self.session, candidate).await?;
        }
        let substitutes = versions::settle(self.session, candidate).await?;
        let mut trial = self.repair_and_run(candidate).await?;
        if trial.judgement == Judgement::Absent
            && !reading.is_pasted
            && self.use_idle_providers(candidate, &trial.cell).await?
        {
            trial = self.repair_and_run(candidate).await?;
        }
        let is_blocked = |trial: &Trial| matches!(trial.judgement, Judgement::Lacks(_));
        if is_blocked(&trial)
            && let Some(image) = candidate.scenario.matrix.0.shift_remove(&Axis::Image)
        {
            candidate.scenario.reported.0.shift_remove(&Axis::Image);
            candidate.scenario.tags.clear();
            candidate
                .assumed
                .push(format!("The default image was run in place of {image}."));
            trial = self.repair_and_run(candidate).await?;
        }
        if trial.judgement == Judgement::Absent
            && trial.attempt.status() == Status::Ok
            && let Some(mut longer) = self.with_more_steps(candidate)
        {
            let further = self.repair_and_run(&mut longer).await?;
            // Steps that the reporter listed have had their say, whatever stops the added ones.
            if reading.steps_are_guessed || !is_blocked(&further) {
                (*candidate, trial) = (longer, further);
            }
        }
        for substitute in substitutes {
            if matches!(trial.judgement, Judgement::Shown(_)) {
                break;
            }
            // Older releases are a guess, which is worth its downloads only for a whole configuration that ran.
            if substitute.is_guess() && (candidate.is_excerpt || is_blocked(&trial)) {
                continue;
            }
            let mut other = candidate.clone();
            substitute.apply(&mut other);
            let at_other = self.repair_and_run(&mut other).await?;
            if matches!(at_other.judgement, Judgement::Shown(_)) {
                (*candidate, trial) = (other, at_other);
            }
        }
        let Trial {
            cell,
            attempt,
            judgement,
            ..
        } = trial;
        let candidate = candidate.clone();
        if let Judgement::Shown(sighting) = judgement {
            return Ok(Some(Reproduction {
                candidate,
                cell,
                attempt,
                sighting,
            }));
        }
        self.record_miss(candidate, judgement);
        Ok(None)
    }

    /// Has the core configure each provider that has a block and no use. Says whether there was one.
    async fn use_idle_providers(&self, candidate: &mut Candidate, cell: &Cell) -> Result<bool> {
        let (code, before) = (candidate.code(), candidate.scenario.clone());
        for id in providers_of(cell) {
            if !providers::is_used(id, &code)
                && !providers::configurations(id, &code).is_empty()
                && let Some(schema) = self.schema(cell, id).await?
            {
                providers::put_to_use(candidate, id, &schema);
            }
        }
        Ok(candidate.scenario != before)
    }

    /// `candidate` with the steps that a reporter may have taken for granted, if it lacks them.
    fn with_more_steps(&self, candidate: &Candidate) -> Option<Candidate> {
        let steps = candidate.scenario.steps_of(None);
        let has_tests = candidate
            .scenario
            .files
            .0
            .keys()
            .any(|path| path.name().contains("test."));
        let wanted: &[&str] = match self.claim.as_ref()? {
            Claim::Accepted(_) | Claim::Printed(_) => return None,
            _ if has_tests => &["test"],
            Claim::Change(_) | Claim::Counts(_) => &["apply", "plan"],
            Claim::Outputs(_) => &["apply"],
            Claim::Crash(_) | Claim::Diagnostic(_) => &["apply", "plan", "apply", "destroy"],
        };
        let mut listed = steps.iter().map(|step| step.action.name());
        let added = wanted
            .iter()
            .skip_while(|name| listed.any(|step| step == **name))
            .collect_vec();
        let Action::Core(last) = &steps.last()?.action else {
            return None;
        };
        if added.is_empty() {
            return None;
        }
        let (global, _, arguments) = last.parts();
        let is_variable = |at: &usize| {
            arguments[*at].starts_with("-var")
                || (*at > 0 && matches!(&*arguments[at - 1], "-var" | "-var-file"))
        };
        let variables = (0..arguments.len())
            .filter(is_variable)
            .map(|at| arguments[at].clone())
            .collect_vec();
        let step = |name: &&&str| {
            Step::core(CommandLine::of(
                [global, &[(**name).to_owned()], &variables].concat(),
            ))
        };
        let mut longer = candidate.clone();
        longer.scenario.steps = steps
            .iter()
            .cloned()
            .chain(added.iter().map(step))
            .collect();
        longer.assumed.push(format!(
            "More steps were tried after the reported ones: {}.",
            added.iter().join(", ")
        ));
        Some(longer)
    }

    /// Runs `candidate`, and repairs it for as long as its errors say how.
    async fn repair_and_run(&mut self, candidate: &mut Candidate) -> Result<Trial> {
        let unrepaired = candidate.clone();
        let mut trial = self.repair(candidate, true).await?;
        if trial.took_shortcuts {
            let plain = self.trial(candidate).await?;
            let agrees = discriminant(&plain.judgement) == discriminant(&trial.judgement);
            trial = plain;
            if !agrees {
                self.session.events.note(SHORTCUTS_DISAGREE);
                *candidate = unrepaired;
                trial = self.repair(candidate, false).await?;
            }
        }
        if matches!(trial.judgement, Judgement::Shown(_)) {
            self.confirm(candidate, &mut trial).await?;
        } else {
            self.note_trial(&trial);
        }
        Ok(trial)
    }

    /// Returns the run of `candidate` after its last repair. With `shortcuts`, every run but the
    /// first takes them: most reports need no repair, and then nothing has to be confirmed.
    async fn repair(&self, candidate: &mut Candidate, shortcuts: bool) -> Result<Trial> {
        // The last candidate that showed the symptom, beside other errors that a repair may remove.
        let mut shown: Option<(Candidate, Trial)> = None;
        let mut round = 0;
        loop {
            let clouds = crate::cloud::needed_by(&Scenario {
                files: candidate.all_files(),
                ..candidate.scenario.clone()
            });
            candidate.scenario.cloud.0.extend(clouds);
            let trial = self.trial_with(candidate, shortcuts && round > 0).await?;
            let is_shown = matches!(trial.judgement, Judgement::Shown(_));
            if !is_shown && let Some((earlier, trial)) = shown {
                *candidate = earlier;
                return Ok(trial);
            }
            let mut steps = trial.attempt.steps.clone();
            if is_shown {
                // The symptom itself is not to be repaired. Nor is a scenario that someone pasted.
                let pattern = self.claim.as_ref().and_then(Claim::pattern);
                for step in &mut steps {
                    step.diagnostics.retain(|found| {
                        pattern
                            .as_ref()
                            .is_some_and(|pattern| !judge::finds(pattern, &found.to_string()))
                    });
                }
            }
            round += 1;
            let (before, schemas) = (candidate.clone(), self.schemas(&trial.cell, &steps).await?);
            if round > MAX_ROUNDS
                || !repair::repair(candidate, &steps, self.claim.as_ref(), &schemas)
            {
                *candidate = before;
                return Ok(trial);
            }
            shown = is_shown.then_some((before, trial));
        }
    }

    /// Withdraws a sighting that goes away when each made-up value is changed.
    async fn confirm(&mut self, candidate: &Candidate, trial: &mut Trial) -> Result<()> {
        let other = candidate.with_other_values();
        if other.scenario == candidate.scenario {
            return Ok(());
        }
        let again = self.trial(&other).await?;
        if !matches!(again.judgement, Judgement::Shown(_)) {
            let subjects = candidate
                .made_up
                .iter()
                .map(|value| &value.subject)
                .join(", ");
            trial.judgement = Judgement::Lacks(format!(
                "The real values of {subjects}. The symptom shows with some made-up values and not with others."
            ));
            self.note_trial(&again);
        }
        Ok(())
    }

    /// Runs the reported cell of `candidate` once.
    pub async fn trial(&self, candidate: &Candidate) -> Result<Trial> {
        self.trial_with(candidate, false).await
    }

    async fn trial_with(&self, candidate: &Candidate, shortcuts: bool) -> Result<Trial> {
        let file = self.file_of(candidate.scenario.clone());
        let (cell, _) = self.session.resolver.matrix(&file).await?.reported_cell()?;
        let took_shortcuts = shortcuts && self.session.runner.has_shortcuts(&cell).await;
        let (attempt, judgement) = self.judge_cell(candidate, &cell, took_shortcuts).await?;
        Ok(Trial {
            took_shortcuts,
            cell,
            attempt,
            judgement,
        })
    }

    /// Runs `cell`, which is one of `candidate`, once.
    pub async fn judge_cell(
        &self,
        candidate: &Candidate,
        cell: &Cell,
        shortcuts: bool,
    ) -> Result<(Attempt, Judgement)> {
        let _task = self.session.events.task(format!("Trying {}", cell.axes));
        let cell = cell.edited(|scenario| {
            scenario.timeout.get_or_insert(Period(STEP_TIMEOUT));
        });
        let attempt = self
            .session
            .runner
            .attempt(&cell, &RunOverrides::with_shortcuts(shortcuts))
            .await?;
        let judgement = match &self.claim {
            Some(claim) => judge::judge(claim, candidate, &attempt),
            None => self.judge_by_rules(candidate, &cell, &attempt),
        };
        Ok((attempt, judgement))
    }

    /// Holds a pasted scenario to its own `match` or rule, or else takes its failure for the bug.
    fn judge_by_rules(&self, candidate: &Candidate, cell: &Cell, attempt: &Attempt) -> Judgement {
        let observations = Scheduler::new(self.session, cell.file.scenario.clone()).observations;
        observations.record(&cell.axes, attempt.clone());
        let without = judge::without_symptom(candidate, attempt);
        let (Some(evidence), Some(step)) =
            (observations.evidence(&cell.axes), attempt.steps.last())
        else {
            return without;
        };
        let reported = Reported {
            axes: &cell.axes,
            is_explicit: !cell.scenario().reported.is_empty(),
        };
        let symptom = Symptom::of(
            cell.scenario(),
            self.session.profile,
            Some(reported),
            std::slice::from_ref(&evidence),
        );
        let is_stated = matches!(symptom.origin(), Origin::Match | Origin::Rule);
        if symptom.presence(&evidence) == Presence::Present
            && (is_stated || without == Judgement::Absent)
        {
            Judgement::Shown(Sighting {
                step: step.id.clone(),
                text: evidence.outcome.summary,
                change: None,
                diagnostic: None,
            })
        } else {
            without
        }
    }

    /// The schemas of the providers in whose blocks `steps` found something missing.
    async fn schemas(&self, cell: &Cell, steps: &[StepResult]) -> Result<Vec<ProviderSchema>> {
        let diagnostics = steps.iter().flat_map(|step| &step.diagnostics);
        let blocks = diagnostics
            .filter(|found| repair::needs_schema(&found.summary))
            .map(|found| &found.block)
            .join(" ");
        let mut schemas = Vec::new();
        for id in providers_of(cell) {
            if blocks.contains(&format!("\"{}", id.name.trim_end_matches("-beta"))) {
                schemas.extend(self.schema(cell, id).await?);
            }
        }
        Ok(schemas)
    }

    /// The schema of `id`, or `None` with a note if it cannot be read.
    async fn schema(&self, cell: &Cell, id: &ProviderId) -> Result<Option<ProviderSchema>> {
        match provider_schema(self.session, cell, id).await {
            Ok(schema) => Ok(Some(schema)),
            Err(error) if error.is::<Interrupted>() => Err(error),
            Err(error) => {
                let note = format!("The schema of {id} could not be read: {error:#}.");
                self.session.events.note(note);
                Ok(None)
            }
        }
    }

    fn note_trial(&mut self, Trial { cell, attempt, .. }: &Trial) {
        let mut diagnostics = attempt.steps.iter().flat_map(|step| &step.diagnostics);
        let ending = (attempt.unavailable.clone())
            .or_else(|| {
                attempt
                    .steps
                    .iter()
                    .find_map(|step| Some(format!("panic: {}", step.crash.as_ref()?)))
            })
            .or_else(|| {
                diagnostics
                    .find(|found| found.severity == Severity::Error)
                    .map(judge::describe)
            })
            .unwrap_or_else(|| attempt.status().to_string());
        let steps = attempt.steps.iter().map(|step| &step.id).join(", ");
        let line = format!(
            "{} ({steps}): {}",
            cell.axes,
            shorten(&collapse(&ending), 300)
        );
        if !self.tried.contains(&line) {
            self.tried.push(line);
        }
    }
}

fn providers_of(cell: &Cell) -> impl Iterator<Item = &ProviderId> {
    cell.axes.iter().filter_map(|(axis, _)| match axis {
        Axis::Version(Component::Provider(id)) => Some(id),
        _ => None,
    })
}
