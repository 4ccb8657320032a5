//! Puts labels where a cell printed secrets. It runs for every cell, so it is built to cost nothing
//! where there are none.

use std::borrow::Cow;
use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use itertools::Itertools;
use parking_lot::Mutex;

use super::encodings::{Escape, traces};
use super::known::Known;
use super::survey::Survey;
use super::{Found, Kind, Reading, each_string, find_in_text, names, values};
use crate::scenario::{Action, EnvName, Scenario};
use crate::store::Digest;
use crate::text::{list, splice};

/// The limit on the secrets that a scenario holds. Searching for all their encodings takes a few
/// hundred times as much memory.
const MAX_HELD: ByteSize = ByteSize::mib(1);

/// Replaces secrets in what one cell prints.
#[derive(Debug)]
pub struct Redactor {
    /// The traces of each known secret, with its name.
    known: Known<String>,
    /// Granted values that are too short or too common to look for inside a text.
    too_short: Vec<(EnvName, String)>,
    /// The scenario's `expect` and `match`. What they spell out has to be seen, and is public.
    expected: String,
    replaced: Mutex<BTreeSet<String>>,
}

impl Redactor {
    /// `passed` are the host's variables that the cell was granted.
    pub fn new(scenario: &Scenario, passed: &[(EnvName, String)]) -> Result<Self> {
        let rules =
            serde_json::to_string(&(&scenario.expect, &scenario.symptom)).unwrap_or_default();
        let expected = rules.replace('\\', "");
        let passed = passed.iter().filter(|(name, value)| {
            !value.is_empty() && !names::is_harmless_variable(name.as_str())
        });
        let (too_short, passed): (Vec<_>, Vec<_>) = passed.cloned().partition(|(_, value)| {
            value.len() < 4
                || (value.len() < 10
                    && (values::is_placeholder(value) || values::is_common_word(value)))
        });
        let passed = passed.into_iter().flat_map(|(name, value)| {
            // A granted document, such as a service account's, is often printed in pieces.
            let inner = find_in_text(&value, Reading::File)
                .into_iter()
                .map(|found| Escape::undo(&value[found.span]).0)
                .collect_vec();
            [value]
                .into_iter()
                .chain(inner)
                .map(move |value| (name.to_string(), value))
        });
        let held = held_secrets(scenario);
        ensure!(
            held.iter()
                .map(|(_, value)| value.len() as u64)
                .sum::<u64>()
                <= MAX_HELD.as_u64(),
            "the scenario's secret values take more than the limit of {MAX_HELD}; shorten them"
        );
        let held = held
            .into_iter()
            .filter(|(_, value)| !values::is_common_word(value) && !expected.contains(value));
        let needles = passed.chain(held).flat_map(|(name, value)| {
            traces(&value)
                .into_iter()
                .map(move |trace| (trace, name.clone()))
        });
        Ok(Self {
            known: Known::new(needles),
            too_short,
            expected,
            replaced: Mutex::default(),
        })
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self.known.find(text);
        let mut edits = known
            .into_iter()
            .map(|(span, name)| (span, self.label(name, "")))
            .collect_vec();
        for (name, value) in self
            .too_short
            .iter()
            .filter(|(name, _)| text.contains(name.as_str()))
        {
            let setting = format!("{name}={value}");
            let ends = text
                .match_indices(&setting)
                .map(|(at, _)| at + setting.len());
            edits.extend(ends.map(|end| (end - value.len()..end, self.label(name.as_str(), ""))));
        }
        let known: BTreeSet<_> = edits
            .iter()
            .map(|(span, _)| (span.start, span.end))
            .collect();
        for found in find_in_text(text, Reading::Output) {
            if !known.contains(&(found.span.start, found.span.end))
                && !self.expected.contains(&text[found.span.clone()])
            {
                edits.push((
                    found.span.clone(),
                    self.unknown(&found.kind, &text[found.span]),
                ));
            }
        }
        splice(text, edits)
    }

    /// Replaces secrets in every string of `value`.
    pub fn json(&self, value: &mut serde_json::Value) {
        each_string(value, "", &mut |key, text| {
            if let Cow::Owned(changed) = self.text(text) {
                *text = changed;
            } else if text.len() >= 8
                && names::is_secret_name(key)
                && names::evidence(key).is_some_and(|evidence| values::is_secret(text, evidence))
                && !values::is_wordy(text)
                && !self.expected.contains(&*text)
            {
                *text = self.unknown(&Kind::Named(key.to_owned()), text);
            }
        });
        self.keys(value);
    }

    /// Replaces secrets in the keys of maps. Keys that are plain words stay, since they may be the
    /// fields of a result.
    fn keys(&self, value: &mut serde_json::Value) {
        if let Some(items) = value.as_array_mut() {
            for item in items {
                self.keys(item);
            }
        } else if let Some(map) = value.as_object_mut() {
            for item in map.values_mut() {
                self.keys(item);
            }
            if !map.keys().all(|key| values::is_wordy(key)) {
                let renamed = |(key, item): (String, _)| {
                    (
                        if values::is_wordy(&key) {
                            key
                        } else {
                            self.text(&key).into_owned()
                        },
                        item,
                    )
                };
                *map = std::mem::take(map).into_iter().map(renamed).collect();
            }
        }
    }

    /// A sentence on what was replaced so far, if anything was.
    pub fn finding(&self) -> Option<String> {
        let replaced = self.replaced.lock();
        if replaced.is_empty() {
            return None;
        }
        Some(format!(
            "Secrets were replaced in the output: {}.",
            list(replaced.iter(), "and")
        ))
    }

    /// The label of a secret that has no name of its own. A little of its digest keeps different
    /// values apart: too little to help in guessing it.
    fn unknown(&self, kind: &Kind, secret: &str) -> String {
        let digits = match kind {
            // One key is as good as another, and its type stays in view.
            Kind::PrivateKey(_) => return self.label(&kind.to_string(), ""),
            Kind::Token(_, 1..) | Kind::WebToken => 6,
            Kind::Token(..) | Kind::Named(_) | Kind::Random | Kind::Chosen | Kind::Unparsed => 2,
        };
        self.label(
            &kind.to_string(),
            &format!(" #{}", Digest::of(secret).short(digits)),
        )
    }

    fn label(&self, name: &str, mark: &str) -> String {
        self.replaced.lock().insert(name.to_owned());
        format!("<{name}{mark}>")
    }
}

/// The secrets that the scenario holds and that no pattern would find, each with a name.
fn held_secrets(scenario: &Scenario) -> Vec<(String, String)> {
    let variants = scenario.variants.values();
    let steps = scenario
        .steps
        .iter()
        .chain(variants.clone().flat_map(|variant| &variant.steps));
    let changes = variants
        .clone()
        .map(|variant| &variant.files)
        .chain(steps.clone().map(|step| &step.files));
    let changed = changes
        .flatten()
        .filter_map(|(path, file)| Some((path, file.as_ref()?.text()?)));
    let mut secrets = Vec::new();
    let value =
        |text: &str, found: Found| (found.kind.to_string(), Escape::undo(&text[found.span]).0);
    let mut files = scenario.files.texts().chain(changed).collect_vec();
    let may_declare = |text: &str| {
        ["sensitive", "ephemeral", "_ssm_"]
            .iter()
            .any(|word| text.contains(word))
    };
    if !files
        .iter()
        .any(|(_, text)| may_declare(text) || names::mentions_secret(text))
    {
        files.clear();
    }
    let survey = Survey::of_secrets(&files);
    for (_, text) in files {
        let found = survey
            .in_file(text)
            .iter()
            .cloned()
            .chain(survey.in_script(text));
        secrets.extend(found.map(|found| value(text, found)));
    }
    let env = [&scenario.env]
        .into_iter()
        .chain(variants.map(|variant| &variant.env))
        .chain(steps.clone().map(|step| &step.env));
    for step in steps.clone() {
        let Action::Shell(script) = &step.action else {
            continue;
        };
        secrets.extend(
            survey
                .in_script(script)
                .into_iter()
                .map(|found| value(script, found)),
        );
    }
    let arguments = steps.flat_map(|step| match &step.action {
        Action::Core(line) => line.parts().2,
        Action::Shell(_) => &[],
    });
    let settings = env
        .flatten()
        .map(|(name, value)| (name.as_str(), value.as_str()));
    for (name, text) in settings.chain(arguments.filter_map(|word| super::texts::setting(word))) {
        secrets.extend(
            survey
                .in_setting(name, text)
                .into_iter()
                .map(|found| value(text, found)),
        );
    }
    // Two secrets of one name must not look alike.
    let mut uses = std::collections::HashMap::new();
    let numbered = secrets
        .into_iter()
        .unique_by(|(_, value)| value.clone())
        .map(|(name, value)| {
            let number: &mut usize = uses.entry(name.clone()).or_default();
            *number += 1;
            (
                if *number == 1 {
                    name
                } else {
                    format!("{name} {number}")
                },
                value,
            )
        });
    numbered.collect()
}
