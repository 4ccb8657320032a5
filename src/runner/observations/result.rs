//! Puts together what a report shows of one cell.

use std::collections::BTreeMap;

use super::{AlikeRuns, History, Observations};
use crate::matrix::Cell;
use crate::message::{Finding, FindingKind};
use crate::outcome::{self, Fact, Outcome};
use crate::runner::{Attempt, CellResult};
use crate::scenario::Status;
use crate::text::{collapse, list, shorten};

impl Observations {
    /// Everything about `cell` that goes into a report, with its outcome.
    pub fn result(&self, cell: &Cell) -> (CellResult, Outcome) {
        let mut outcome = self
            .outcome(&cell.axes)
            .unwrap_or_else(|| Outcome::unavailable("it was not run"));
        let recorded = self.recorded.lock();
        let never_run = History::default();
        let history = recorded.cells.get(&cell.axes).unwrap_or(&never_run);
        let severity = |runs: &&AlikeRuns| {
            (
                runs.has_symptom,
                runs.raw.status,
                history.mask(&runs.raw.facts, &recorded.noise),
            )
        };
        let mut worst = None;
        let mut attempt = Attempt::default();
        if outcome.status != Status::Unavailable
            && let Some(runs) = history.runs.iter().rev().max_by_key(severity)
        {
            match self.spool.lock().get(&runs.first) {
                Ok(first) => (attempt, worst) = (first, Some(runs)),
                Err(error) => {
                    outcome = Outcome::unavailable(&format!("its result was lost: {error:#}"))
                }
            }
        }
        let Attempt {
            steps,
            mut findings,
            digests,
            log,
            ..
        } = attempt;
        let mut failing_runs = None;
        if let Some(worst) = worst {
            for fact in history.mask(&worst.raw.facts, &recorded.noise) {
                if fact.has_noise() && !worst.raw.facts.contains(&fact) {
                    findings.push(Finding::new(
                        FindingKind::NoiseMasked,
                        noise_finding(&fact, history),
                    ));
                }
            }
            if outcome.status == Status::Flaky {
                let as_bad = history
                    .runs
                    .iter()
                    .filter(|runs| severity(runs) == severity(&worst));
                failing_runs = Some(as_bad.map(|runs| runs.count).sum());
            }
        }
        if let Some(reason) = &history.unavailable {
            findings.push(Finding::new(FindingKind::Unavailable, reason));
        }
        let mismatches = match outcome.status {
            // The rule of a flaky cell describes its worst run. Any other has to hold in every run.
            Status::Flaky => outcome::judge(
                &self.scenario.expect,
                &cell.axes,
                self.profile,
                Status::Flaky,
                &steps,
            ),
            Status::Unavailable => Vec::new(),
            _ => history.mismatches.clone(),
        };
        let result = CellResult {
            scenario: cell.file.name.clone(),
            axes: cell.axes.clone(),
            status: outcome.status,
            outcome: outcome.id.clone(),
            mismatches,
            failing_runs,
            findings,
            steps: worst
                .map(|worst| worst.first.hold(steps))
                .unwrap_or_default(),
            runs: history.runs.iter().map(|runs| runs.count).sum(),
            digests,
            log,
        };
        (result, outcome)
    }
}

/// Says that `template` is left out. If the cell had only a few values there, it names them.
fn noise_finding(template: &Fact, history: &History) -> String {
    const FEW: usize = 3;
    let text = format!(
        "{} differs between runs, so it is left out.",
        template.name()
    );
    let mut values: BTreeMap<&str, u32> = BTreeMap::new();
    for runs in &history.runs {
        for fact in runs
            .raw
            .facts
            .iter()
            .filter(|fact| fact.step == template.step && fact.kind == template.kind)
        {
            if fact.subject == template.subject && fact.kind.is_value() {
                *values.entry(&fact.text).or_default() += runs.count;
            }
        }
    }
    let all: u32 = values.values().sum();
    if !(2..=FEW).contains(&values.len()) || all as usize <= 2 * values.len() {
        return text;
    }
    let values = values
        .iter()
        .map(|(value, times)| format!("{} in {times}", shorten(&collapse(value), 60)));
    format!("{text} Of {all} runs, it was {}.", list(values, "and"))
}
