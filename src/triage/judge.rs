//! Decides whether a run shows what a report claims. Everything here is pure.
//!
//! It is stricter than the `match` that `import` writes, since the scenario may have been repaired.

use itertools::Itertools;

use super::candidate::Candidate;
use super::excerpt::is_placeholder;
use super::repair::needs_schema;
use crate::axis::StepId;
use crate::import::{Claim, ReportedChange, ReportedCrash, ReportedDiagnostic};
use crate::outcome::{StepResult, meets};
use crate::runner::Attempt;
use crate::scenario::{ChangeAction, Pattern, Rule, Status};
use crate::terraform::{Change, Diagnostic, Severity, Subcommand};
use crate::text::{collapse, list, regex, shorten};

/// What one run says about a claim.
#[derive(Debug, Clone, PartialEq)]
pub enum Judgement {
    Shown(Sighting),
    /// The configuration ran as the reporter gave it, and did something else.
    Absent,
    /// The run is no evidence. This is what would make it so.
    Lacks(String),
}

/// Where and how a run showed the symptom.
#[derive(Debug, Clone, PartialEq)]
pub struct Sighting {
    pub step: StepId,
    pub text: String,
    /// The change that is the symptom, if one is.
    pub change: Option<(String, ChangeAction)>,
    /// The diagnostic that is the symptom, if the report gave only a part of it or called it a crash.
    pub diagnostic: Option<Diagnostic>,
}

fn shown(step: &StepResult, text: String) -> Judgement {
    Judgement::Shown(Sighting {
        step: step.id.clone(),
        text,
        change: None,
        diagnostic: None,
    })
}

/// The judgement on those diagnostics of `step` that `fits`: shown, if one is beyond doubt.
fn among_diagnostics(
    claim: &Claim,
    candidate: &Candidate,
    step: &StepResult,
    fits: impl Fn(&Diagnostic) -> bool,
) -> Option<Judgement> {
    let is_whole = matches!(claim, Claim::Diagnostic(reported) if !reported.summary.is_empty());
    let alike = step.diagnostics.iter().filter(|found| fits(found));
    let judgements = alike.map(|found| match doubt(candidate, step, found) {
        Some(missing) => Judgement::Lacks(missing),
        None => Judgement::Shown(Sighting {
            step: step.id.clone(),
            text: found.to_string(),
            change: None,
            diagnostic: (!is_whole).then(|| found.clone()),
        }),
    });
    judgements.min_by_key(|judgement| matches!(judgement, Judgement::Lacks(_)))
}

pub fn judge(claim: &Claim, candidate: &Candidate, attempt: &Attempt) -> Judgement {
    let pattern = claim.pattern();
    let of_step = |step: &StepResult| match claim {
        Claim::Crash(crash) => match has_crash(crash, pattern.as_ref(), step) {
            Some(message) => Some(shown(step, format!("panic: {message}"))),
            // A core catches the panic of a function, and prints it with its stack as an error.
            None => among_diagnostics(claim, candidate, step, |found| {
                let detail = collapse(&found.detail);
                detail.contains("panic in function implementation")
                    && pattern
                        .as_ref()
                        .is_none_or(|pattern| pattern.is_match(&detail))
            }),
        },
        Claim::Diagnostic(reported) => among_diagnostics(claim, candidate, step, |found| {
            is_reported(reported, pattern.as_ref(), found, candidate)
        }),
        Claim::Printed(value) => (step.stdout_is_result && collapse(&step.stdout) == *value)
            .then(|| shown(step, claim.to_string())),
        Claim::Accepted(_) => accepted(claim, candidate, attempt),
        Claim::Change(reported) => planned_change(reported, candidate, step),
        Claim::Counts(counts) => {
            let is_last_plan = attempt
                .steps
                .iter()
                .rfind(|step| step.command.plans())
                .is_some_and(|last| last.id == step.id);
            let has_counts = pattern
                .as_ref()
                .is_some_and(|pattern| pattern.is_match(&step.stdout));
            (is_last_plan && has_counts && candidate.added_resources.is_empty())
                .then(|| shown(step, format!("Plan: {counts}.")))
        }
        Claim::Outputs(outputs) => {
            let rule = Rule {
                outputs: outputs.clone(),
                ..Rule::default()
            };
            let is_last = attempt
                .steps
                .iter()
                .rfind(|step| !step.outputs.is_empty())
                .is_some_and(|last| last.id == step.id);
            (is_last && meets(&rule, step.status, std::slice::from_ref(step)))
                .then(|| shown(step, claim.to_string()))
        }
    };
    attempt
        .steps
        .iter()
        .find_map(of_step)
        .unwrap_or_else(|| without_symptom(candidate, attempt))
}

/// Success is the symptom only of the reporter's whole configuration, since any part may be the wrong one.
fn accepted(claim: &Claim, candidate: &Candidate, attempt: &Attempt) -> Option<Judgement> {
    if attempt.status() != Status::Ok {
        return None;
    }
    if candidate.is_excerpt || !candidate.made_up.is_empty() {
        return Some(Judgement::Lacks(
            "The whole configuration, since what was left out of it may be what should be refused."
                .to_owned(),
        ));
    }
    Some(shown(attempt.steps.last()?, claim.to_string()))
}

/// The judgement on a run that does not have the symptom.
pub fn without_symptom(candidate: &Candidate, attempt: &Attempt) -> Judgement {
    if let Some(reason) = &attempt.unavailable {
        return Judgement::Lacks(format!("A cell that can run here: {reason}"));
    }
    for step in &attempt.steps {
        if step.status == Status::Timeout || step.exit.is_none() {
            return Judgement::Lacks(format!(
                "A configuration whose `{}` can run to its end with no network.",
                step.id
            ));
        }
        for found in step
            .diagnostics
            .iter()
            .filter(|found| found.severity == Severity::Error)
        {
            if let Some(missing) = doubt(candidate, step, found) {
                return Judgement::Lacks(missing);
            }
            if regex!(r"^Invalid (?:resource type|data source)$").is_match(&found.summary) {
                return Judgement::Lacks(format!(
                    "The provider's exact version. The one that was run says: {}",
                    describe(found)
                ));
            }
            if is_about_omission(&found.summary) {
                return Judgement::Lacks(format!(
                    "The rest of the configuration. It stops at: {}",
                    describe(found)
                ));
            }
        }
    }
    Judgement::Absent
}

pub fn describe(found: &Diagnostic) -> String {
    let place = if found.place.is_empty() {
        String::new()
    } else {
        format!(" ({})", found.place)
    };
    let detail = if found.detail.is_empty() {
        String::new()
    } else {
        format!(": {}", found.detail)
    };
    shorten(&collapse(&format!("{}{place}{detail}", found.summary)), 300)
}

pub fn finds(pattern: &Pattern, text: &str) -> bool {
    pattern.is_match(text) || pattern.is_match(&collapse(text))
}

/// The message of the crash in `step`, if it is the reported one.
fn has_crash<'a>(
    crash: &ReportedCrash,
    pattern: Option<&Pattern>,
    step: &'a StepResult,
) -> Option<&'a str> {
    let message = step.crash.as_deref()?;
    // Many bugs share one message of the Go runtime, so the function has to agree too.
    let is_elsewhere = message.contains("runtime error")
        && step.log.contains("goroutine ")
        && crash
            .function
            .as_ref()
            .is_some_and(|function| !step.log.contains(function));
    (pattern.is_none_or(|pattern| finds(pattern, message)) && !is_elsewhere).then_some(message)
}

/// Whether `found` has the reported words, and is about the reported block as far as can be told.
fn is_reported(
    reported: &ReportedDiagnostic,
    pattern: Option<&Pattern>,
    found: &Diagnostic,
    candidate: &Candidate,
) -> bool {
    if (found.severity != reported.severity && !reported.summary.is_empty())
        || !pattern.is_some_and(|pattern| finds(pattern, &found.to_string()))
    {
        return false;
    }
    let Some(block) = reported
        .block
        .as_ref()
        .filter(|block| **block != found.block && !found.block.is_empty())
    else {
        return true;
    };
    // Reporters rename blocks when they make an example, so only the kind of block has to agree.
    let kind = |header: &str| {
        let words = header.split(' ').collect_vec();
        words[..words.len().saturating_sub(1).max(1)].join(" ")
    };
    let are_resources = [block, &found.block]
        .iter()
        .all(|header| header.split(' ').count() == 3);
    let is_in_configuration = block != "locals" && collapse(&candidate.code()).contains(block);
    !is_in_configuration
        && (kind(block) == kind(&found.block) || !(are_resources || reported.detail.is_empty()))
}

/// Whether `summary` is what a core says of a configuration with parts left out.
pub fn is_about_omission(summary: &str) -> bool {
    needs_schema(summary)
        || regex!(
            r"^(?:Reference to undeclared|No value for required variable|No configuration files|Provider configuration not present|Module not installed|Unclosed configuration block|Argument or block definition required|Invalid (?:expression|block definition|character)|Missing (?:newline|expression|attribute separator|item separator)|Configuration for import target does not exist)"
        )
        .is_match(summary)
}

/// If `found` may come from a repair or from the cell's isolation, what is needed to rule that out.
fn doubt(candidate: &Candidate, step: &StepResult, found: &Diagnostic) -> Option<String> {
    let (message, described) = (collapse(&found.to_string()), describe(found));
    let needs_network = regex!(
        r"(?i)dial tcp|no such host|connection refused|valid credential|default credentials|shared config profile|Failed to (?:query available provider|install provider|download module)|not (?:yet )?(?:been )?implemented|no client config"
    );
    let finds_nothing = regex!(
        r"(?i)no matching|not found|couldn't find|no results|returned 0 results|empty result"
    );
    // An emulator starts empty, so a data source finds none of the reporter's objects.
    let needs_objects = found.block.starts_with("data ")
        && !candidate.scenario.cloud.0.is_empty()
        && finds_nothing.is_match(&message);
    if needs_network.is_match(&message) || needs_objects {
        return Some(format!(
            "A way to show it with no real service, such as a recording. Without one it stops at: {described}"
        ));
    }
    if regex!(r"no file exists at|no such file or directory|Unreadable module directory|executable file not found|Failed to read variables file|: not found").is_match(&message) {
        return Some(format!("A file or a program that the configuration uses: {described}"));
    }
    let source = candidate.source(step, found);
    let is_in_module = source.as_ref().is_some_and(|source| source.is_in_module);
    let code = source.map(|source| source.code).unwrap_or_default();
    let was_cut = candidate.is_excerpt
        && !is_in_module
        && (is_about_omission(&found.summary) || message.contains("must be specified"));
    if was_cut || code.lines().next().is_some_and(is_placeholder) {
        return Some(format!(
            "The whole configuration, since what was left out of it may cause: {described}"
        ));
    }
    let mut causes = candidate.assumptions_behind(&code);
    // An added resource has the attributes that the reporter's has, whatever their values.
    if found.severity == Severity::Warning || found.summary == "Unsupported attribute" {
        causes.retain(|cause| !candidate.added_resources.contains(cause));
    }
    for address in &candidate.added_resources {
        if found.block == format!("resource \"{}\"", address.replace('.', "\" \"")) {
            causes.insert(address.clone());
        }
    }
    (!causes.is_empty()).then(|| {
        format!(
            "The real {}, on which this depends: {described}",
            list(causes, "and")
        )
    })
}

fn planned_change(
    reported: &ReportedChange,
    candidate: &Candidate,
    step: &StepResult,
) -> Option<Judgement> {
    if !matches!(step.command, Subcommand::Plan | Subcommand::Apply) {
        return None;
    }
    let is_like = |change: &&Change| {
        let diffs = step.diffs.get(&change.address).into_iter().flatten();
        let is_replacement = change.action == ChangeAction::Replace;
        let paths = diffs
            .filter(|diff| diff.forces_replacement || !is_replacement)
            .map(|diff| &diff.path);
        let listed = if is_replacement {
            &change.forced_by
        } else {
            &change.attributes
        };
        let names = paths
            .chain(listed)
            .flat_map(|path| path.split(['.', '[', ']', '"']))
            .collect_vec();
        let action_fits = match reported.action {
            Some(action) => action == change.action,
            None => is_replacement || change.action == ChangeAction::Update,
        };
        action_fits
            && reported
                .resource_type
                .as_ref()
                .is_none_or(|kind| change.address.split('.').contains(&kind.as_str()))
            && reported
                .attributes
                .iter()
                .all(|name| names.contains(&name.as_str()))
    };
    let change = step.changes.iter().find(is_like)?;
    let is_made_up = |name: &String| {
        candidate
            .made_up
            .iter()
            .any(|value| value.argument == *name)
    };
    let is_assumed = candidate
        .added_resources
        .iter()
        .any(|address| change.address.contains(address))
        || change
            .forced_by
            .iter()
            .chain(&reported.attributes)
            .any(is_made_up);
    // An emulator, or an edit between steps, changes a plan in ways of its own.
    let scenario = &candidate.scenario;
    let is_vague = reported.attributes.is_empty()
        && (!scenario.cloud.0.is_empty()
            || (reported.action.is_none()
                && scenario.steps.iter().any(|step| !step.files.is_empty())));
    Some(if is_assumed {
        Judgement::Lacks(format!(
            "The whole of {}, whose change may come from what was assumed.",
            change.address
        ))
    } else if is_vague {
        Judgement::Lacks("The plan, with the attributes that change.".to_owned())
    } else {
        Judgement::Shown(Sighting {
            step: step.id.clone(),
            text: change.heading().trim().trim_start_matches("# ").to_owned(),
            change: Some((change.address.clone(), change.action)),
            diagnostic: None,
        })
    })
}
