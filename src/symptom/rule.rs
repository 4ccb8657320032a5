//! A symptom that an `expect` rule describes.

use itertools::Itertools;

use super::sign::Sign;
use super::{Evidence, Reported};
use crate::axis::{Axis, Profile};
use crate::outcome::{Presence, meets};
use crate::scenario::{DiagnosticRule, Expectation, Rule, Status};

/// The rule that describes the bug, among the scenario's rules.
#[derive(Debug, Clone)]
pub struct RuleSymptom {
    rules: Vec<Rule>,
    position: usize,
    profile: Profile,
    /// What the reported cell showed, if a rewording of that has the bug too.
    likeness: Option<Sign>,
}

impl RuleSymptom {
    /// The rule of the reported cell, if it describes a failure or singles that cell out. With no
    /// reported cell, the first rule that describes a failure of one of `cells`.
    pub fn of(
        rules: &[Rule],
        profile: Profile,
        reported: Option<Reported>,
        cells: &[&Evidence],
    ) -> Option<Self> {
        let rule_for = |axes| rules.iter().position(|rule| rule.when.fits(axes, profile));
        let is_failure = |position: &usize| {
            rules[*position]
                .expectations()
                .iter()
                .any(describes_failure)
        };
        let position = match reported {
            Some(reported) if reported.is_explicit => {
                let singles_out = |position: &usize| {
                    rules[*position]
                        .when
                        .0
                        .keys()
                        .any(|axis| *axis != Axis::Profile)
                };
                rule_for(reported.axes)
                    .filter(|position| is_failure(position) || singles_out(position))?
            }
            Some(reported) => rule_for(reported.axes).filter(is_failure)?,
            None => cells
                .iter()
                .filter_map(|cell| rule_for(&cell.axes))
                .filter(is_failure)
                .min()?,
        };
        Some(Self {
            rules: rules.to_vec(),
            position,
            profile,
            likeness: None,
        })
    }

    fn rule(&self) -> &Rule {
        &self.rules[self.position]
    }

    pub fn likeness(&self) -> Option<&Sign> {
        self.likeness.as_ref()
    }

    /// Takes `sign`, which `reported` showed, as the bug too, if the rule is about nothing else. A
    /// rule names one wording or one action, and the bug outlasts both.
    pub fn accept_likes_of(&mut self, reported: &Evidence, sign: Sign) {
        let is_about_more = |expected: &Expectation| {
            expected.exit == Some(0)
                || expected.stdout.is_some()
                || expected.requests.is_some()
                || !expected.outputs.is_empty()
        };
        if is_met(self.rule(), reported)
            && !self.rule().expectations().iter().any(is_about_more)
            && matches!(sign, Sign::Messages(_) | Sign::Changes(_))
        {
            self.likeness = Some(sign);
        }
    }

    pub fn presence(&self, cell: &Evidence) -> Presence {
        if is_met(self.rule(), cell) {
            return Presence::Present;
        }
        // The author says what these other cells should do, and this one does it, even if it fails.
        let fitting = self
            .rules
            .iter()
            .position(|rule| rule.when.fits(&cell.axes, self.profile));
        let is_as_meant = fitting.is_some_and(|position| {
            position != self.position && is_met(&self.rules[position], cell)
        });
        match &self.likeness {
            _ if is_as_meant => Presence::Absent,
            Some(sign) => sign.presence(cell),
            None if cell.outcome.status == Status::Ok => Presence::Absent,
            None => Presence::Unknown,
        }
    }

    pub fn describe(&self) -> String {
        let of_steps = self.rule().steps.iter().flat_map(|(id, expected)| {
            phrases(expected)
                .into_iter()
                .map(move |phrase| format!("{phrase} in step {id}"))
        });
        phrases(&self.rule().overall())
            .into_iter()
            .chain(of_steps)
            .join(", and ")
    }
}

/// Whether any run of `cell` shows what `rule` expects.
fn is_met(rule: &Rule, cell: &Evidence) -> bool {
    cell.runs.iter().any(|steps| {
        let of_run = steps
            .iter()
            .map(|step| step.status)
            .max()
            .unwrap_or(Status::Ok);
        meets(rule, cell.outcome.status, steps) || meets(rule, of_run, steps)
    })
}

fn describes_failure(expected: &Expectation) -> bool {
    let expects_some =
        |rule: &Option<DiagnosticRule>| rule.as_ref().is_some_and(|rule| !rule.texts().is_empty());
    expected.status.is_some_and(|status| status != Status::Ok)
        || expected.exit.is_some_and(|code| code != 0)
        || expected.crash.is_some()
        || expects_some(&expected.error)
        || expects_some(&expected.warning)
        || expected
            .changes
            .iter()
            .flatten()
            .any(|(_, action)| action.alters_existing())
}

/// What `expected` asks for, a phrase for each part.
fn phrases(expected: &Expectation) -> Vec<String> {
    let mut phrases = Vec::new();
    phrases.extend(
        expected
            .crash
            .iter()
            .map(|text| format!("a crash with {text}")),
    );
    for (one, several, rule) in [
        ("an error", "errors", &expected.error),
        ("a warning", "warnings", &expected.warning),
    ] {
        match rule.as_ref().map(DiagnosticRule::texts) {
            Some([]) => phrases.push(format!("no {several}")),
            texts => phrases.extend(
                texts
                    .into_iter()
                    .flatten()
                    .map(|text| format!("{one} with {text}")),
            ),
        }
    }
    for (address, action) in expected.changes.iter().flatten() {
        phrases.push(format!("a plan to {action} {address}"));
    }
    phrases.extend(
        expected
            .outputs
            .iter()
            .map(|(name, value)| format!("output {name} = {value}")),
    );
    phrases.extend(
        expected
            .stdout
            .iter()
            .map(|text| format!("stdout with {text}")),
    );
    phrases.extend(
        expected
            .requests
            .iter()
            .flatten()
            .map(|text| format!("a request with {text}")),
    );
    phrases.extend(expected.exit.map(|code| format!("exit code {code}")));
    if phrases.is_empty() {
        phrases.extend(expected.status.map(|status| format!("status {status}")));
        phrases.extend(expected.changes.iter().map(|_| "no changes".to_owned()));
        phrases.extend(expected.requests.iter().map(|_| "no requests".to_owned()));
    }
    phrases
}
