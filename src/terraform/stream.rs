//! Reads `-json` output.

use serde::Deserialize;
use serde_json::Value;

use super::{Change, Diagnostic, ParsedOutput, Severity, show, text};
use crate::scenario::ChangeAction;

#[derive(Deserialize)]
struct JsonDiagnostic {
    severity: Severity,
    #[serde(default)]
    summary: String,
    #[serde(default)]
    detail: String,
    #[serde(default)]
    range: Value,
    #[serde(default)]
    snippet: Value,
}

fn diagnostic(json: &Value) -> Option<Diagnostic> {
    let JsonDiagnostic {
        severity,
        summary,
        detail,
        range,
        snippet,
    } = JsonDiagnostic::deserialize(json).ok()?;
    let place = range["filename"]
        .as_str()
        .map(|file| format!("{file}:{}", range["start"]["line"]));
    Some(Diagnostic {
        block: snippet["context"].as_str().unwrap_or_default().to_owned(),
        place: place.unwrap_or_default(),
        ..Diagnostic::new(severity, &summary, &detail)
    })
}

pub fn read(stdout: &str, exit: i32) -> ParsedOutput {
    let mut parsed = ParsedOutput::default();
    let (mut prose, mut applying, mut unshown_outputs) = (String::new(), false, false);
    let mut outputs = super::Values::new();
    for line in stdout.lines() {
        let Ok(message @ Value::Object(_)) = serde_json::from_str(line) else {
            prose.extend([line, "\n"]);
            continue;
        };
        let shown = message["@message"].as_str().unwrap_or_default();
        parsed.stdout.extend([shown, "\n"]);
        match message["type"].as_str().unwrap_or_default() {
            "diagnostic" => parsed
                .diagnostics
                .extend(diagnostic(&message["diagnostic"])),
            "planned_change" => parsed.changes.extend(change(&message["change"])),
            "resource_drift" => parsed.drift.extend(change(&message["change"])),
            "planned_action_invocation" => {
                let address = message["invocation"]["action_addr"]["addr"].as_str();
                parsed.actions.push(address.unwrap_or(shown).to_owned());
            }
            "apply_start" => applying = true,
            "outputs" => {
                // A plan's message has actions in place of values.
                let mut entries = message["outputs"].as_object().into_iter().flatten();
                unshown_outputs = entries.any(|(_, output)| output.get("action").is_some());
                outputs = show::outputs(&message["outputs"]);
            }
            "test_run" if message["test_run"]["status"].is_string() => {
                let [path, run, status] = ["path", "run", "status"]
                    .map(|key| message["test_run"][key].as_str().unwrap_or_default());
                parsed.verdicts.push(format!("{path} {run}: {status}"));
            }
            "" if message["@level"] == "error" => {
                parsed
                    .diagnostics
                    .push(Diagnostic::new(Severity::Error, shown, ""))
            }
            _ => {}
        }
    }
    parsed.diagnostics.extend(text::diagnostics(&prose));
    parsed.stdout += &prose;
    parsed.outputs = (!unshown_outputs).then_some(outputs);
    // How much of a plan that failed gets printed depends on the version, and on a race.
    if exit == 1 && !applying {
        parsed.changes.clear();
    }
    parsed
}

fn change(json: &Value) -> Option<Change> {
    let action = json["action"]
        .as_str()?
        .parse()
        .ok()
        .filter(|action| *action != ChangeAction::NoOp)?;
    Some(Change::new(json["resource"]["addr"].as_str()?, action))
}

pub fn read_validation(stdout: &str) -> ParsedOutput {
    let Ok(document) = serde_json::from_str::<Value>(stdout) else {
        return text::read(stdout);
    };
    let diagnostics = document["diagnostics"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(diagnostic)
        .collect();
    ParsedOutput {
        diagnostics,
        stdout: stdout.to_owned(),
        ..ParsedOutput::default()
    }
}
