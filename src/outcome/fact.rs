//! Facts: the lines of an outcome.

use std::fmt;
use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::template::MARKERS;
use super::{Limit, StepResult, normalise};
use crate::axis::StepId;
use crate::scenario::{ChangeAction, Mask, Scenario, Watch};
use crate::store::Digest;
use crate::terraform::{Change, Severity, Subcommand};
use crate::text::{collapse, list, shorten};
use crate::yaml::is_default;

const MASKED: &str = "<masked>";
const MAX_TEXT: usize = 16_000;
/// Each part of a value repeats its path.
const MAX_PATH: usize = 1000;
/// A collection that would give a step more facts than this is one fact.
const MAX_LEAVES: usize = 100_000;

/// In the order in which a step's facts are listed.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Unavailable,
    Symptom,
    Limit,
    Crash,
    Exit,
    Error,
    /// The core did not read some of the files.
    Unread,
    Warning,
    Change,
    /// A refresh found an object changed or deleted.
    Drift,
    /// The plan invokes an `action` block.
    Action,
    Output,
    Stdout,
    Value,
    Request,
    Cost,
}

impl Kind {
    /// Whether its text comes from the scenario's world, and so may hold something random.
    pub fn is_open_ended(self) -> bool {
        self.is_value()
            || matches!(
                self,
                Self::Crash | Self::Error | Self::Warning | Self::Request
            )
    }

    pub fn is_value(self) -> bool {
        matches!(self, Self::Output | Self::Stdout | Self::Value)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fact {
    /// `None` for a fact about the whole cell.
    pub step: Option<StepId>,
    pub kind: Kind,
    /// What it is about: a block, an address, or the path of a value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subject: String,
    /// For a diagnostic, the summary on the first line and the detail on the second.
    pub text: String,
    /// Only some runs of a flaky cell show it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sometimes: bool,
}

impl Fact {
    pub fn of_cell(kind: Kind, text: &str) -> Self {
        Self {
            step: None,
            kind,
            subject: String::new(),
            text: text.to_owned(),
            sometimes: false,
        }
    }

    /// The action of a planned change. The frozen form of its text starts with it.
    pub fn action(&self) -> Option<ChangeAction> {
        if self.kind != Kind::Change {
            return None;
        }
        self.text.split(' ').next()?.parse().ok()
    }

    /// Whether it is a change to an object that exists, other than by a `destroy` step, or drift.
    pub fn alters_existing(&self) -> bool {
        let is_teardown = self
            .step
            .as_ref()
            .is_some_and(|step| step.as_str().starts_with("destroy"));
        self.kind == Kind::Drift
            || (!is_teardown && self.action().is_some_and(ChangeAction::alters_existing))
    }

    /// How well it sums up an outcome; lower is better.
    pub fn rank(&self) -> u8 {
        match self.kind {
            Kind::Unavailable | Kind::Symptom | Kind::Limit | Kind::Crash => 0,
            Kind::Unread => 1,
            Kind::Error => 2,
            _ if self.alters_existing() => 3,
            Kind::Exit | Kind::Cost => 4,
            Kind::Warning => 5,
            Kind::Stdout | Kind::Output | Kind::Change | Kind::Drift | Kind::Action => 6,
            Kind::Value | Kind::Request => 7,
        }
    }

    /// The fact on one line, with no more labels than it needs.
    pub fn headline(&self) -> String {
        match self.kind {
            Kind::Error | Kind::Crash if !self.sometimes => {
                let (summary, detail) = self.text.split_once('\n').unwrap_or((&self.text, ""));
                // A long detail is usually advice, and then a chain of causes with the root last.
                let root = detail.rsplit("\": ").next().unwrap_or(detail);
                let shown = if detail.len() > 160 { root } else { detail };
                [summary, shown]
                    .iter()
                    .filter(|part| !part.is_empty())
                    .join(": ")
            }
            _ => collapse(&self.to_string()),
        }
    }

    /// Whether noise was left out of its text.
    pub fn has_noise(&self) -> bool {
        MARKERS.iter().any(|marker| self.text.contains(marker))
    }

    /// What a person would call the value that this fact holds.
    pub fn name(&self) -> String {
        let step = self
            .step
            .as_ref()
            .map_or_else(String::new, |step| format!(" in step {step}"));
        match self.kind {
            Kind::Output | Kind::Value => format!("The {} {}{step}", self.kind, self.subject),
            Kind::Stdout => format!("Part of the stdout{step}"),
            kind => format!(
                "Part of the {kind} \"{}\"{step}",
                shorten(self.text.lines().next().unwrap_or_default(), 60)
            ),
        }
    }
}

impl Fact {
    /// The form that outcome ids are made from, and that snapshots hold. It is frozen: a change to
    /// it would change every id. How reports word a fact is free to differ.
    pub fn canonical(&self) -> String {
        let Self {
            step,
            kind,
            subject,
            text,
            sometimes,
        } = self;
        let step = step
            .as_ref()
            .map_or_else(String::new, |step| format!("{step}: "));
        let sometimes = if *sometimes { "sometimes " } else { "" };
        let text = text.replace('\n', "\n    ");
        let body = match kind {
            Kind::Unavailable | Kind::Symptom | Kind::Limit | Kind::Cost | Kind::Unread => text,
            Kind::Exit => format!("exit {text}"),
            Kind::Change | Kind::Drift | Kind::Action => format!("{subject}: {text}"),
            Kind::Output | Kind::Value => format!("{kind} {subject} = {text}"),
            _ if subject.is_empty() => format!("{kind}: {text}"),
            _ => format!("{kind} in {subject}: {text}"),
        };
        format!("{step}{sometimes}{body}")
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.canonical())
    }
}

/// The facts of one run: those that `watched` asks for, masked as the scenario says.
pub fn facts(
    steps: &[StepResult],
    scenario: &Scenario,
    watched: impl Fn(Watch) -> bool,
) -> Vec<Fact> {
    let of_step = |step: &StepResult| {
        let fact = |(kind, subject, text): (Kind, String, String)| {
            let always_counts = matches!(kind, Kind::Exit | Kind::Limit);
            let text = cut(
                if always_counts {
                    text
                } else {
                    masked(text, scenario)
                },
                MAX_TEXT,
            );
            let subject = masked(subject, scenario);
            Fact {
                step: Some(step.id.clone()),
                kind,
                subject,
                text,
                sometimes: false,
            }
        };
        shown(step, scenario, &watched)
            .into_iter()
            .map(fact)
            .sorted()
            .dedup()
    };
    steps.iter().flat_map(of_step).collect()
}

/// Each mask sees the text as it was, so none can match, and multiply, what another left. Spans are
/// joined mask by mask: `splice` would hold every match of every mask at once.
fn masked(text: String, scenario: &Scenario) -> String {
    let mut spans: Vec<Range<usize>> = Vec::new();
    for mask in &scenario.mask {
        let Mask::Text(pattern) = mask else { continue };
        let all = spans
            .into_iter()
            .merge_by(pattern.spans(&text), |one, other| one.start <= other.start);
        let joined = all.coalesce(|one, next| {
            if next.start < one.end {
                Ok(one.start..one.end.max(next.end))
            } else {
                Err((one, next))
            }
        });
        spans = joined.collect();
    }
    let Some(last) = spans.last() else {
        return text;
    };
    let starts = [0].into_iter().chain(spans.iter().map(|span| span.end));
    let between = starts
        .zip(&spans)
        .map(|(start, next)| &text[start..next.start]);
    between.chain([&text[last.end..]]).join(MASKED)
}

/// Cuts a text of more than `limit` bytes. Its digest stands for the rest.
fn cut(text: String, limit: usize) -> String {
    if text.len() <= limit {
        return text;
    }
    format!(
        "{} (sha256 {})",
        shorten(&text, limit / 4),
        Digest::of(&text).short(12)
    )
}

fn shown(
    step: &StepResult,
    scenario: &Scenario,
    watched: &impl Fn(Watch) -> bool,
) -> Vec<(Kind, String, String)> {
    let plain = |kind, text| (kind, String::new(), text);
    match step.limit {
        // What a step had shown when it was stopped depends on the moment.
        Some(Limit::Time) => return vec![plain(Kind::Limit, "timed out".to_owned())],
        Some(limit) => return vec![plain(Kind::Limit, format!("exceeded the {limit} limit"))],
        None => {}
    }
    let mut facts = Vec::new();
    match (&step.crash, step.exit) {
        // So does what came before a crash. Its exit code depends on the version.
        (Some(message), _) => return vec![plain(Kind::Crash, normalise::message(message))],
        (None, Some(code)) if code != 0 => facts.push(plain(Kind::Exit, code.to_string())),
        (None, _) => {}
    }
    for found in &step.diagnostics {
        let (kind, watch) = match found.severity {
            Severity::Error => (Kind::Error, Watch::Errors),
            Severity::Warning => (Kind::Warning, Watch::Warnings),
        };
        if watched(watch) {
            let text = format!(
                "{}\n{}",
                normalise::message(&found.summary),
                normalise::message(&found.detail)
            );
            // Some versions' `init` reads the configuration with a loader that names no block.
            let block = if step.command == Subcommand::Init {
                String::new()
            } else {
                found.block.clone()
            };
            facts.push((kind, block, text.trim_end().to_owned()));
        }
    }
    if !step.unread_files.is_empty() {
        facts.push(plain(
            Kind::Unread,
            format!(
                "this version does not read {}",
                list(&step.unread_files, "or")
            ),
        ));
    }
    if watched(Watch::Changes) {
        for change in &step.drift {
            let verb = if change.action == ChangeAction::Delete {
                "deleted"
            } else {
                "changed"
            };
            facts.push((
                Kind::Drift,
                change.address.clone(),
                format!("{verb} outside of Terraform"),
            ));
        }
        for address in &step.actions {
            facts.push((Kind::Action, address.clone(), "invoke".to_owned()));
        }
        facts.extend(
            step.changes
                .iter()
                .map(|change| (Kind::Change, change.address.clone(), describe(change))),
        );
    }
    if watched(Watch::Outputs) {
        for (name, value) in &step.outputs {
            let hidden = scenario
                .mask
                .iter()
                .any(|mask| matches!(mask, Mask::Output(masked) if masked.output == *name));
            if hidden {
                facts.push((Kind::Output, name.clone(), MASKED.to_owned()));
            } else {
                leaves(Kind::Output, name.clone(), value, &mut facts);
            }
        }
        if step.stdout_is_result && !step.stdout.trim().is_empty() {
            facts.push(plain(Kind::Stdout, normalise::data(step.stdout.trim_end())));
        }
    }
    if watched(Watch::Values) {
        for (address, value) in &step.values {
            leaves(Kind::Value, address.clone(), value, &mut facts);
        }
    }
    if watched(Watch::Requests) {
        facts.extend(
            step.network
                .requests
                .iter()
                .map(|request| plain(Kind::Request, request.to_string())),
        );
    }
    facts
}

fn describe(change: &Change) -> String {
    let phrase = |names: &[String], one, many| match names.len() {
        0 => None,
        1 => Some(format!("{} {one}", names[0])),
        _ => Some(format!("{} {many}", list(names, "and"))),
    };
    // Always the singular, as Terraform prints it, so that one `match` finds it.
    let forced = phrase(
        &change.forced_by,
        "forces replacement",
        "each forces replacement",
    );
    let order = change
        .create_first
        .then(|| "created before it is destroyed".to_owned());
    let reasons = [
        forced,
        phrase(&change.attributes, "changes", "change"),
        order,
    ]
    .iter()
    .flatten()
    .join("; ");
    if reasons.is_empty() {
        change.action.to_string()
    } else {
        format!("{} ({reasons})", change.action)
    }
}

/// One fact for each scalar, so that one random part does not hide the rest of a value.
fn leaves(kind: Kind, path: String, value: &Value, facts: &mut Vec<(Kind, String, String)>) {
    let (path, parts) = (
        cut(path, MAX_PATH),
        1..=MAX_LEAVES.saturating_sub(facts.len()),
    );
    match value {
        Value::Array(items) if parts.contains(&items.len()) => {
            for (index, item) in items.iter().enumerate() {
                leaves(kind, format!("{path}[{index}]"), item, facts);
            }
        }
        Value::Object(map) if parts.contains(&map.len()) => {
            for (key, item) in map {
                leaves(kind, format!("{path}.{}", key.escape_debug()), item, facts);
            }
        }
        scalar => facts.push((kind, path, normalise::value(&scalar.to_string()))),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::apart(&["a+", "[0-9]"], "aa-12-b", "<masked>-<masked><masked>-b")]
    #[case::overlapping(&["bc", "ab"], "abcd", "<masked>d")]
    #[case::not_each_others_marks(&["x", "[a-f]+"], "x fe", "<masked> <masked>")]
    #[case::repeated(&["."; 40], "é", "<masked>")]
    #[case::empty_matches(&["[0-9]*"], "a1b", "a<masked>b")]
    fn masks_replace_what_they_match(
        #[case] masks: &[&str],
        #[case] text: &str,
        #[case] want: &str,
    ) {
        let mask = masks
            .iter()
            .map(|mask| Mask::Text(mask.parse().unwrap()))
            .collect();
        assert_eq!(
            masked(
                text.to_owned(),
                &Scenario {
                    mask,
                    ..Scenario::default()
                }
            ),
            want
        );
    }

    #[rstest]
    #[case::long_key(100_000, 1000)]
    #[case::many_items(1, 200_000)]
    fn a_large_value_gives_few_bytes_and_still_counts_whole(
        #[case] key: usize,
        #[case] items: usize,
    ) {
        let [one, other] = [0, 1].map(|last| {
            let list = std::iter::repeat_n(0, items).chain([last]).collect_vec();
            let mut step = StepResult::blank("plan".parse().unwrap(), Subcommand::Plan);
            step.outputs
                .insert("o".into(), serde_json::json!({ "k".repeat(key): list }));
            facts(&[step], &Scenario::default(), |_| true)
        });
        assert!(one.iter().join("").len() < 1_000_000);
        assert!(one != other);
    }
}
