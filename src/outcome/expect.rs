//! Holds a cell to the scenario's `expect` rules.

use itertools::Itertools;
use serde_json::Value;

use super::StepResult;
use crate::axis::{Axes, Profile};
use crate::message::{Mismatch, MismatchKind};
use crate::scenario::{ChangeAction, Expectation, Rule, Status, TextMatch};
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
    let mut verdict = differences(&rule.overall(), status, steps);
    // One lucky run must not pass for a cell that the rule takes to be steady.
    if status == Status::Flaky && rule.status.is_none() {
        verdict.push("repeats disagree, and the rule does not say `status: flaky`".to_owned());
    }
    for (id, expected) in &rule.steps {
        let found = match steps.iter().find(|step| step.id == *id) {
            Some(step) => differences(expected, step.status, std::slice::from_ref(step)),
            None => vec!["it did not run".to_owned()],
        };
        verdict.extend(
            found
                .iter()
                .map(|difference| format!("step {id}: {difference}")),
        );
    }
    verdict
        .into_iter()
        .map(|text| Mismatch::new(MismatchKind::Rule, text))
        .collect()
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
    let texts: [(&str, &[TextMatch], Vec<String>); 5] = [
        (
            "an error with",
            expected.error.as_slice(),
            diagnostics(Severity::Error),
        ),
        (
            "a warning with",
            expected.warning.as_slice(),
            diagnostics(Severity::Warning),
        ),
        (
            "a crash with",
            expected.crash.as_slice(),
            steps.iter().filter_map(|step| step.crash.clone()).collect(),
        ),
        (
            "stdout with",
            expected.stdout.as_slice(),
            steps
                .iter()
                .map(|step| step.stdout.trim_end().to_owned())
                .collect(),
        ),
        (
            "a request with",
            expected.requests.as_deref().unwrap_or_default(),
            requests.clone(),
        ),
    ];
    for (what, wanted, seen) in texts {
        for want in wanted
            .iter()
            .filter(|want| !seen.iter().any(|text| want.finds(text)))
        {
            differ(what, want.to_string(), seen.join("; "));
        }
    }
    if expected.requests.as_ref().is_some_and(Vec::is_empty) && !requests.is_empty() {
        differ("no", "requests".to_owned(), requests.join("; "));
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
