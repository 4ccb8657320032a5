//! Puts made-up values where a scenario has secrets, the same one wherever a secret recurs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use indexmap::IndexMap;
use itertools::Itertools;

use super::by_declaration::SensitiveAttributes;
use super::encodings::Escape;
use super::fake_value::fake_value;
use super::flow::Mark;
use super::known::Known;
use super::names::{self, Evidence};
use super::packed::{self, Packed, edit_bytes};
use super::parts::secret_parts;
use super::scan::{Scan, Spans, scan};
use super::survey::Survey;
use super::texts::{Role, each_text};
use super::{Found, Kind, values};
use crate::configuration::LOCK_FILE;
use crate::scenario::{FilePath, Files, Scenario};
use crate::text::{count, list, splice};

/// How many layers of base64 are looked through.
const LAYERS: usize = 3;

/// Replaces secrets with made-up values of the same shape.
///
/// A secret is often recognisable in one place only, so it learns from every text of a
/// [`scenario`](Self::scenario) before it rewrites any.
#[derive(Debug)]
pub struct Scrubber {
    salt: [u8; 32],
    schemas: SensitiveAttributes,
    /// The names whose values stay.
    keep: Vec<String>,
    survey: Survey,
    /// Each secret, with its kind and its made-up value.
    secrets: IndexMap<String, (Kind, String)>,
    /// The words of names and paths. A password that is one of them is replaced only where it is
    /// given as a password.
    public_words: HashSet<String>,
    /// Each way to write a secret, with its replacement. It is built anew after a secret is added.
    known: Option<Known<(String, Kind)>>,
    /// What was replaced, by place.
    replaced: BTreeMap<String, BTreeSet<String>>,
}

/// What has to change in one text.
#[derive(Default)]
struct Changes {
    edits: Vec<(Range<usize>, String, Kind)>,
    /// Encoded text, with the name of the secret if all of it is one.
    packed: Vec<(Packed, Option<String>)>,
    /// What must stay as it is.
    code: Spans,
}

impl Default for Scrubber {
    fn default() -> Self {
        Self::new(SensitiveAttributes::default(), &[])
    }
}

impl Scrubber {
    /// The values of the variables and attributes that `keep` names are left as they are.
    pub fn new(schemas: SensitiveAttributes, keep: &[String]) -> Self {
        Self {
            salt: rand::random(),
            schemas,
            keep: keep.iter().map(|name| last_name(name).to_owned()).collect(),
            survey: Survey::default(),
            secrets: IndexMap::new(),
            public_words: HashSet::new(),
            known: None,
            replaced: BTreeMap::new(),
        }
    }

    /// Declares `value` a secret, which the summary calls `name`.
    pub fn secret(&mut self, name: &str, value: &str) {
        self.learn(Role::Secret(name), value, LAYERS);
    }

    /// A made-up value for the environment variable `name`, if `files` make all of `value` a secret.
    pub fn fake_variable(files: &Files, name: &str, value: &str) -> Option<String> {
        let scrubber = Self::default();
        let survey = Survey::for_rewriting(&files.texts().collect_vec(), &scrubber.schemas, &[]);
        let found = survey
            .in_setting(name, value)
            .into_iter()
            .find(|found| found.span.len() == value.len())?;
        Some(fake_value(
            value,
            &found.kind,
            &scrubber.salt,
            &survey.constraints.patterns,
        ))
    }

    /// `text` with made-up values for its secrets and all that were learned. The summary calls it `place`.
    pub fn text(&mut self, place: &str, text: &str) -> String {
        self.rewrite(place, Role::Other, text, LAYERS)
    }

    /// Replaces the secrets in every part of `scenario`.
    pub fn scenario(&mut self, scenario: &mut Scenario) -> Result<()> {
        let mut files: Vec<(FilePath, String)> = Vec::new();
        each_text(&mut scenario.clone(), &mut |_, role, text| {
            if let Role::File(path) = role {
                files.push((path.clone(), text.to_owned()));
            }
            text.to_owned()
        })?;
        let files = files
            .iter()
            .map(|(path, text)| (path, text.as_str()))
            .collect_vec();
        let kept_so_far = std::mem::take(&mut self.survey.kept);
        self.survey = Survey::for_rewriting(&files, &self.schemas, &self.keep);
        self.survey.kept.extend(kept_so_far);
        for (path, _) in &files {
            self.add_public_words(path.as_str());
        }
        each_text(&mut scenario.clone(), &mut |_, role, text| {
            self.learn(role, text, LAYERS);
            text.to_owned()
        })?;
        self.known = None;
        each_text(scenario, &mut |place, role, text| {
            self.rewrite(place, role, text, LAYERS)
        })
    }

    /// What was replaced and where, in lines that hold no secret. `None` if nothing was.
    pub fn summary(&self) -> Option<String> {
        if self.replaced.is_empty() {
            return None;
        }
        let places = self
            .replaced
            .iter()
            .map(|(place, kinds)| format!("  {place}: {}", list(kinds, "and")));
        let number = count(self.replaced.len(), "place");
        Some(format!(
            "Replaced secrets with made-up values in {number}:\n{}",
            places.format("\n")
        ))
    }

    fn add_public_words(&mut self, name: &str) {
        let segments =
            name.split(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter));
        let words = name.split(|letter: char| !letter.is_alphanumeric());
        self.public_words
            .extend(segments.chain(words).chain([name]).map(str::to_owned));
    }

    fn learn(&mut self, role: Role, text: &str, layers: usize) {
        for (packed, name) in self.changes(role, text, layers).packed {
            edit_bytes(&packed.bytes, &mut |inner| {
                self.learn(
                    name.as_deref().map_or(Role::Other, Role::Secret),
                    inner,
                    layers - 1,
                );
                inner.to_owned()
            });
        }
    }

    /// Runs the finders that suit the role of `text`.
    fn find(&self, role: Role, text: &str) -> Scan {
        let mut scanned = scan(
            if let Role::File(path) = role {
                Some(path)
            } else {
                None
            },
            text,
        );
        match role {
            Role::File(_) => scanned.found.extend_from_slice(self.survey.in_file(text)),
            Role::Setting(name) => {
                if names::is_identifier(name) && !text.contains([' ', '?']) {
                    scanned.found.retain(|found| !found.kind.is_guess());
                }
                scanned.found.extend(self.survey.in_setting(name, text));
            }
            Role::Secret(name) => {
                scanned.found.extend(secret_parts(
                    text,
                    0..text.len(),
                    &[],
                    &Mark::new(name, Evidence::Declared),
                ));
            }
            Role::Other => {}
        }
        scanned.found.extend(self.survey.in_script(text));
        scanned
    }

    /// Finds the secrets that `text` shows, and remembers a made-up value for each.
    fn changes(&mut self, role: Role, text: &str, layers: usize) -> Changes {
        if matches!(role, Role::File(path) if path.name() == LOCK_FILE) {
            return Changes::default();
        }
        let Scan {
            mut found,
            code,
            single_words,
        } = self.find(role, text);
        found.retain(|found| !code.overlaps(&found.span));
        let mut kept = Vec::new();
        for Found { span, kind } in &found {
            let is_named = matches!(kind, Kind::Named(name) if self.keep.iter().any(|kept| kept == last_name(name)));
            if is_named || self.survey.kept.contains(&text[span.clone()]) {
                self.survey.kept.insert(Escape::undo(&text[span.clone()]).0);
                kept.push(span.clone());
            }
        }
        kept.extend(
            single_words
                .iter()
                .filter(|span| self.survey.kept.contains(&text[(*span).clone()]))
                .cloned(),
        );
        let kept = Spans::new(kept);
        found.retain(|found| !kept.overlaps(&found.span));

        let mut changes = Changes {
            code,
            ..Changes::default()
        };
        let found = without_overlaps(found);
        let taken = Spans::new(found.iter().map(|found| found.span.clone()).collect());
        for Found { span, kind } in found {
            let written = &text[span.clone()];
            if let Kind::PrivateKey(_) = kind {
                changes
                    .edits
                    .push((span, fake_value(written, &kind, &self.salt, &[]), kind));
            } else if let (Kind::Named(name), Some(bytes), 1..) =
                (&kind, packed::unpack(written), layers)
            {
                // An encoded secret is rewritten from within, so that it still decodes.
                changes
                    .packed
                    .push((Packed { span, bytes }, Some(name.clone())));
            } else {
                let (value, escape) = Escape::undo(written);
                let replacement = escape.apply(&self.remember(value, &kind));
                changes.edits.push((span, replacement, kind));
            }
        }
        if layers > 0 {
            let others = packed::find(text)
                .into_iter()
                .filter(|packed| !taken.overlaps(&packed.span));
            changes.packed.extend(
                others
                    .filter(|packed| !kept.overlaps(&packed.span))
                    .map(|packed| (packed, None)),
            );
        }
        if matches!(role, Role::File(path) if !path.name().contains(".tfstate")) {
            for span in single_words
                .into_iter()
                .filter(|span| !taken.overlaps(span))
            {
                self.add_public_words(&text[span]);
            }
        }
        changes
    }

    /// The made-up value for `value`, which is `value` itself if it has to stay.
    fn remember(&mut self, value: String, kind: &Kind) -> String {
        if self.survey.kept.contains(&value) {
            return value;
        }
        let (_, fake) = self.secrets.entry(value).or_insert_with_key(|value| {
            self.known = None;
            (
                kind.clone(),
                fake_value(value, kind, &self.salt, &self.survey.constraints.patterns),
            )
        });
        fake.clone()
    }

    /// Each way to write each secret that is also replaced where nothing marks it.
    fn recurring_secrets(&self) -> Known<(String, Kind)> {
        let mut needles = Vec::new();
        for (value, (kind, fake)) in &self.secrets {
            let is_plain_word = self.public_words.contains(value) && values::is_readable(value);
            if is_plain_word || values::is_common_word(value) || self.survey.kept.contains(value) {
                continue;
            }
            needles.extend(
                Escape::ALL.map(|escape| (escape.apply(value), (escape.apply(fake), kind.clone()))),
            );
            needles.push((
                BASE64_STANDARD.encode(value),
                (BASE64_STANDARD.encode(fake), kind.clone()),
            ));
        }
        Known::new(needles)
    }

    fn rewrite(&mut self, place: &str, role: Role, text: &str, layers: usize) -> String {
        let Changes {
            edits: mut found,
            packed,
            code,
        } = self.changes(role, text, layers);
        let known = self
            .known
            .take()
            .unwrap_or_else(|| self.recurring_secrets());
        for (span, (fake, kind)) in known.find(text) {
            if !code.overlaps(&span) {
                found.push((span, fake.trim().to_owned(), kind.clone()));
            }
        }
        self.known = Some(known);
        let mut edits = Vec::new();
        for (Packed { span, bytes }, name) in packed {
            let role = name.as_deref().map_or(Role::Other, Role::Secret);
            let edited = edit_bytes(&bytes, &mut |inner| {
                self.rewrite(place, role, inner, layers - 1)
            });
            if edited != bytes {
                edits.push((span.clone(), packed::repack(&text[span], &edited)));
            }
        }
        for (span, replacement, kind) in found {
            if replacement != text[span.clone()] {
                self.replaced
                    .entry(place.to_owned())
                    .or_default()
                    .insert(kind.to_string());
                edits.push((span, replacement));
            }
        }
        splice(text, edits).into_owned()
    }
}

/// `db_password`, given that or `var.db_password` or `TF_VAR_db_password`.
fn last_name(name: &str) -> &str {
    let last = name.rsplit('.').next().unwrap_or(name);
    last.strip_prefix("TF_VAR_").unwrap_or(last)
}

/// Joins secrets that overlap. Of two with the same span, the kind that says more wins.
fn without_overlaps(mut found: Vec<Found>) -> Vec<Found> {
    let keys = found
        .iter()
        .filter(|found| matches!(found.kind, Kind::PrivateKey(_)));
    let keys = Spans::new(keys.map(|found| found.span.clone()).collect());
    found.retain(|found| matches!(found.kind, Kind::PrivateKey(_)) || !keys.overlaps(&found.span));
    found.sort_by_cached_key(|found| {
        (
            found.span.start,
            std::cmp::Reverse(found.span.end),
            found.kind.clone(),
        )
    });
    let mut joined: Vec<Found> = Vec::new();
    for next in found {
        match joined.last_mut() {
            Some(last) if next.span.start < last.span.end => {
                last.span.end = last.span.end.max(next.span.end)
            }
            _ => joined.push(next),
        }
    }
    joined
}
