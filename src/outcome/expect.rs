//! Holds a cell to the scenario's `expect` rules.

use itertools::Itertools;
use serde_json::Value;

use super::StepResult;
use crate::axis::{Axes, Profile};
use crate::message::{Mismatch, MismatchKind};
use crate::scenario::{ChangeAction, DiagnosticRule, Expectation, Rule, Status};
use crate::terraform::Severity;
use crate::text::{collapse, shorten};

/// Judges a cell by the first rule that fits it.
pub fn judge(
    rules: &[Rule],
    axes: &Axes,
    profile: Profile,
    status: Status,
    steps: &[StepResult],
) -> Vec<Mismatch> {
    if rules.is_empty() || status == Status::Unavailable {
        return Vec::new();
    }
    let Some(rule) = rules.iter().find(|rule| rule.when.fits(axes, profile)) else {
        return vec![Mismatch::new(
            MismatchKind::NoRule,
            "no `expect` rule fits this cell",
        )];
    };
    let mut texts = rule_differences(rule, status, steps);
    // One lucky run must not pass for a cell that the rule takes to be steady.
    if status == Status::Flaky && rule.status.is_none() {
        texts.push("repeats disagree, and the rule does not say `status: flaky`".to_owned());
    }
    texts
        .into_iter()
        .map(|text| Mismatch::new(MismatchKind::Rule, text))
        .collect()
}

/// Whether a run shows all that `rule` expects, whatever cells the rule is for.
pub fn meets(rule: &Rule, status: Status, steps: &[StepResult]) -> bool {
    rule_differences(rule, status, steps).is_empty()
}

fn rule_differences(rule: &Rule, status: Status, steps: &[StepResult]) -> Vec<String> {
    let mut texts = differences(&rule.overall(), status, steps);
    for (id, expected) in &rule.steps {
        let found = match steps.iter().find(|step| step.id == *id) {
            Some(step) => differences(expected, step.status, std::slice::from_ref(step)),
            None => vec!["it did not run".to_owned()],
        };
        texts.extend(
            found
                .iter()
                .map(|difference| format!("step {id}: {difference}")),
        );
    }
    texts
}

fn differences(expected: &Expectation, status: Status, steps: &[StepResult]) -> Vec<String> {
    let mut verdict = Vec::new();
    let mut differ = |what: &str, want: String, got: String| {
        let got = if got.is_empty() {
            "none".to_owned()
        } else {
            shorten(&collapse(&got), 200)
        };
        verdict.push(format!("expected {what} {want}, got {got}"));
    };
    let unread = steps
        .iter()
        .flat_map(|step| &step.unread_files)
        .unique()
        .join(", ");
    if expected.status == Some(Status::Ok) && status == Status::Ok && !unread.is_empty() {
        differ(
            "status",
            "ok".to_owned(),
            format!("a core that does not read {unread}"),
        );
    }
    if let Some(want) = expected.status.filter(|want| *want != status) {
        differ("status", want.to_string(), status.to_string());
    }
    let exit = steps.last().and_then(|step| step.exit);
    if let Some(want) = expected.exit.filter(|want| Some(*want) != exit) {
        differ("exit", want.to_string(), exit.iter().join(""));
    }

    let diagnostics = |severity| {
        let all = steps.iter().flat_map(|step| &step.diagnostics);
        all.filter(|found| found.severity == severity)
            .map(ToString::to_string)
            .collect_vec()
    };
    let requests = steps
        .iter()
        .flat_map(|step| &step.network.requests)
        .map(|request| request.searchable())
        .collect_vec();
    // Each row has what is expected, if anything, and what was seen. An empty list expects none.
    let texts = [
        (
            "an error",
            "errors",
            expected.error.as_ref().map(DiagnosticRule::texts),
            diagnostics(Severity::Error),
        ),
        (
            "a warning",
            "warnings",
            expected.warning.as_ref().map(DiagnosticRule::texts),
            diagnostics(Severity::Warning),
        ),
        (
            "a crash",
            "crash",
            expected.crash.as_ref().map(std::slice::from_ref),
            steps.iter().filter_map(|step| step.crash.clone()).collect(),
        ),
        (
            "stdout",
            "stdout",
            expected.stdout.as_ref().map(std::slice::from_ref),
            steps
                .iter()
                .map(|step| step.stdout.trim_end().to_owned())
                .collect(),
        ),
        (
            "a request",
            "requests",
            expected.requests.as_deref(),
            requests,
        ),
    ];
    for (singular, plural, wanted, seen) in texts {
        let Some(wanted) = wanted else { continue };
        if wanted.is_empty() && !seen.is_empty() {
            differ("no", plural.to_owned(), seen.join("; "));
        }
        for want in wanted
            .iter()
            .filter(|want| !seen.iter().any(|text| want.finds(text)))
        {
            differ(
                &format!("{singular} with"),
                want.to_string(),
                seen.join("; "),
            );
        }
    }

    // A step that succeeds reports every output, so one that it lacks is gone.
    let reporting = steps.iter().rfind(|step| {
        let reports = step.command.reports_outputs() && step.status == Status::Ok;
        reports || !step.outputs.is_empty()
    });
    for (name, want) in &expected.outputs {
        let got = reporting
            .and_then(|step| step.outputs.get(name))
            .unwrap_or(&Value::Null);
        if !same_value(want, got) {
            differ(
                &format!("output {name} to be"),
                want.to_string(),
                got.to_string(),
            );
        }
    }
    // For a whole cell, the changes are those of the last step that makes a plan.
    let planning = steps.iter().rfind(|step| step.command.plans());
    let changes = planning.map_or(&[][..], |step| &step.changes);
    if let Some(wanted) = &expected.changes {
        if planning.is_none_or(|step| {
            step.status != Status::Ok && step.exit != Some(2) && changes.is_empty()
        }) {
            differ(
                "a plan",
                "to compare changes with".to_owned(),
                String::new(),
            );
        } else if wanted.is_empty() && !changes.is_empty() {
            differ(
                "no",
                "changes".to_owned(),
                changes
                    .iter()
                    .map(|change| format!("{} {}", change.action, change.address))
                    .join(", "),
            );
        }
        for (address, want) in wanted {
            let got = changes
                .iter()
                .find(|change| change.address == *address)
                .map_or(ChangeAction::NoOp, |change| change.action);
            if got != *want {
                differ(&format!("{address} to"), want.to_string(), got.to_string());
            }
        }
    }
    verdict
}

/// YAML cannot say whether `8080` or `1.10` is text, so scalars are compared as they are spelled.
fn same_value(want: &Value, got: &Value) -> bool {
    let spelled = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    match (want, got) {
        (Value::Array(want), Value::Array(got)) => {
            want.len() == got.len()
                && want
                    .iter()
                    .zip(got)
                    .all(|(want, got)| same_value(want, got))
        }
        (Value::Object(want), Value::Object(got)) => {
            want.len() == got.len()
                && want
                    .iter()
                    .all(|(key, want)| got.get(key).is_some_and(|got| same_value(want, got)))
        }
        (_, Value::Number(got)) => match (spelled(want).parse::<i128>(), got.as_i128()) {
            (Ok(want), Some(got)) => want == got,
            _ => spelled(want).parse().ok() == got.as_f64(),
        },
        _ => spelled(want) == spelled(got),
    }
}
