//! A report's claim as `match` and a rule, which the same bug will fit on another machine.

use itertools::Itertools;

use super::claim::Claim;
use crate::capture::Draft;
use crate::scenario::{
    Action, ChangeAction, CommandLine, DiagnosticRule, Pattern, RegexMatch, Rule, Status, Step,
    TextMatch,
};
use crate::terraform::Severity;
use crate::text::regex;

/// More words only make a pattern brittle.
const MAX_WORDS: usize = 40;

impl Claim {
    /// A regex for the text that shows it, if text does.
    pub fn pattern(&self) -> Option<Pattern> {
        let regex = match self {
            Self::Crash(crash) => generalise(crash.message.as_ref()?),
            Self::Diagnostic(found) => found.key_parts().into_iter().map(generalise).join(".*"),
            Self::Change(change) => match change.action {
                Some(ChangeAction::Replace) if !change.attributes.is_empty() => {
                    "forces replacement"
                }
                Some(ChangeAction::Replace) => "must be replaced",
                Some(ChangeAction::Delete) => "will be destroyed",
                Some(_) => "will be updated in-place",
                None => "must be replaced|will be updated in-place",
            }
            .to_owned(),
            Self::Counts(counts) => format!(r"\b{counts}"),
            Self::Printed(value) => format!("^{}$", regex::escape(value).replace(r"\-", "-")),
            Self::Outputs(_) | Self::Accepted(_) => return None,
        };
        regex.parse().ok()
    }
}

/// Makes `claim` the scenario's only symptom. `match` lets a bisect follow it. The rule makes a run
/// that lacks it fail, as one does whose configuration is incomplete.
pub fn expect(claim: &Claim, draft: &mut Draft) {
    draft.scenario.symptom = None;
    draft.scenario.expect.clear();
    let finding =
        |regex: Option<Pattern>| regex.map(|regex| TextMatch::Regex(RegexMatch { regex }));
    let (pattern, mut rule) = (claim.pattern(), Rule::default());
    let text = finding(pattern.clone());
    match claim {
        Claim::Crash(_) if text.is_none() => rule.status = Some(Status::Crash),
        Claim::Crash(_) => rule.crash = text,
        Claim::Diagnostic(_) if text.is_none() => return,
        Claim::Diagnostic(found) => match found.severity {
            Severity::Error => rule.error = text.map(DiagnosticRule::One),
            Severity::Warning => rule.warning = text.map(DiagnosticRule::One),
        },
        Claim::Change(change) => {
            let words = match change.action {
                Some(ChangeAction::Replace) => "[Rr]eplace",
                Some(ChangeAction::Delete) => "[1-9][0-9]* to destroy",
                Some(_) => "[1-9][0-9]* to change",
                None => "[1-9][0-9]* to (?:change|destroy)",
            };
            rule.stdout = finding(words.parse().ok());
            end_with_a_plan(draft);
        }
        Claim::Counts(_) | Claim::Printed(_) => rule.stdout = text,
        Claim::Accepted(command) => {
            rule.status = Some(Status::Ok);
            end_with(command, draft);
        }
        Claim::Outputs(outputs) => rule.outputs = outputs.clone(),
    }
    // A crash is known by its message anyway, and is mostly fixed into an ordinary error, which
    // `match` would count as no evidence either way.
    if !matches!(claim, Claim::Crash(_)) {
        draft.scenario.symptom = pattern;
    }
    draft.scenario.expect.push(rule);
}

/// Drops the steps after `command`, since those may rightly fail. If no step runs it, it is the only one.
fn end_with(command: &str, draft: &mut Draft) {
    let steps = &mut draft.scenario.steps;
    match steps.iter().position(|step| step.action.name() == command) {
        Some(position) => steps.truncate(position + 1),
        None => *steps = vec![Step::core(CommandLine::of([command]))],
    }
}

/// People read a plan off `apply`, but only a `plan` step says what forces a replacement.
fn end_with_a_plan(draft: &mut Draft) {
    let steps = &mut draft.scenario.steps;
    let Some((last, earlier)) = steps.split_last_mut() else {
        return;
    };
    let Action::Core(line) = &last.action else {
        return;
    };
    let (global, "apply", flags) = line.parts() else {
        return;
    };
    let plan = CommandLine::of([global, &["plan".to_owned()], flags].concat());
    if earlier.iter().any(|step| step.action.name() == "apply") {
        last.action = Action::Core(plan);
    } else {
        steps.push(Step::core(plan));
    }
    draft.notes.push(
        "The last step is a `plan`, since only that shows what forces a replacement.".to_owned(),
    );
}

/// `text` as a regex, with a wildcard for each word that belongs to one machine, account or run.
fn generalise(text: &str) -> String {
    const ANY: &str = r"\S+";
    let varies = regex!(
        r"://|^\W*(?:/|[A-Z]:\\|arn:|module\.|0x)|[0-9]{5}|[0-9a-f]{8}|[0-9]\.[0-9]+\.[0-9]|[0-9][A-Za-z]+[0-9]|(?i:redacted)|\*\*\*|[xX]{4}|^\W*<.*>\W*$|^\(\S+-\S+\):?$|^\W*provider\["
    );
    let word = |word: &str| match word {
        _ if varies.is_match(word) => ANY.to_owned(),
        "Terraform" | "OpenTofu" => "(?:Terraform|OpenTofu)".to_owned(),
        _ => regex::escape(word).replace(r"\-", "-"),
    };
    let words = text
        .trim_end_matches(['.', ':'])
        .split_whitespace()
        .take(MAX_WORDS)
        .map(word)
        .collect_vec();
    // Wildcards alone would fit any error at all.
    if words.iter().all(|word| word == ANY) {
        regex::escape(text)
    } else {
        words.join(" ")
    }
}
