//! Puts stand-ins where a scenario has secrets, the same one wherever a secret recurs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use indexmap::IndexMap;
use itertools::Itertools;

use super::declared::{Declared, is_hcl, is_marked, parts, state_secrets};
use super::forms::Escape;
use super::known::Known;
use super::stand_in::stand_in;
use super::texts::{Role, each_change, each_text};
use super::{Found, Kind, Reading, find, names};
use crate::configuration::{LOCK_FILE, Node, identifiers};
use crate::scenario::{Files, Scenario};
use crate::text::{count, list, regex, splice};

/// How many layers of base64 are looked through.
const LAYERS: usize = 2;

/// Replaces secrets with made-up values of the same shape.
///
/// A secret is often recognisable in one place only, so let it [`learn`](Self::learn) from every
/// text before it rewrites any. [`scenario`](Self::scenario) does both.
#[derive(Debug)]
pub struct Scrubber {
    salt: [u8; 32],
    declared: Declared,
    /// Each secret, with its kind and its stand-in.
    secrets: IndexMap<String, (Kind, String)>,
    /// Each way to write a secret, with its replacement. It is built anew after a secret is added.
    known: Option<Known<(String, Kind)>>,
    /// What was replaced, by place.
    replaced: BTreeMap<String, BTreeSet<String>>,
}

impl Default for Scrubber {
    fn default() -> Self {
        let (declared, secrets, replaced) = Default::default();
        Self {
            salt: rand::random(),
            declared,
            secrets,
            known: None,
            replaced,
        }
    }
}

impl Scrubber {
    /// Declares `value` a secret, which the summary calls `name`.
    pub fn secret(&mut self, name: &str, value: &str) {
        self.learn(value);
        for part in parts(value, 0..value.len()) {
            self.remember(value[part].to_owned(), &Kind::Named(name.to_owned()));
        }
    }

    /// A stand-in for the value of the `variable` block, if that is a secret from end to end.
    pub fn stand_in_for(variable: &Node, value: &str) -> Option<String> {
        let secret = is_marked(variable) || names::is_secret(&variable.name, value);
        let kind = Kind::Named(variable.name.clone());
        (secret && !value.contains(['\n', '{', '[']))
            .then(|| stand_in(value, &kind, &Self::default().salt))
    }

    /// Takes note of the secrets that `text` shows.
    pub fn learn(&mut self, text: &str) {
        self.notice(Role::Other, text, LAYERS);
    }

    /// `text` with stand-ins for its own secrets and all that were learned. The summary calls it `place`.
    pub fn text(&mut self, place: &str, text: &str) -> String {
        self.rewrite(place, Role::Other, text, LAYERS)
    }

    /// Replaces the secrets in every part of `scenario`.
    pub fn scenario(&mut self, scenario: &mut Scenario) -> Result<()> {
        let mut versions = vec![scenario.files.clone()];
        each_change(scenario, &mut |changes| {
            versions.push(Files::default());
            versions
                .last_mut()
                .into_iter()
                .for_each(|files| files.apply(changes));
        });
        // A variable that is secret by its use makes the local that it is set from secret, and so on.
        versions
            .iter()
            .cycle()
            .take(versions.len() * 3)
            .for_each(|files| self.declared.learn(files));
        each_text(&mut scenario.clone(), &mut |_, role, text| {
            self.notice(role, text, LAYERS);
            text.to_owned()
        })?;
        each_text(scenario, &mut |place, role, text| {
            self.rewrite(place, role, text, LAYERS)
        })
    }

    /// What was replaced and where, in lines that hold no secret. `None` if nothing was.
    pub fn summary(&self) -> Option<String> {
        let places = self
            .replaced
            .iter()
            .map(|(place, kinds)| format!("  {place}: {}", list(kinds, "and")));
        let number = count(self.replaced.len(), "place");
        (!self.replaced.is_empty()).then(|| {
            format!(
                "Replaced secrets with made-up values in {number}:\n{}",
                places.format("\n")
            )
        })
    }

    fn remember(&mut self, value: String, kind: &Kind) -> &str {
        let entry = self.secrets.entry(value).or_insert_with_key(|value| {
            self.known = None;
            (kind.clone(), stand_in(value, kind, &self.salt))
        });
        &entry.1
    }

    /// The secrets that `text` shows, each with its replacement.
    fn notice(
        &mut self,
        role: Role,
        text: &str,
        layers: usize,
    ) -> Vec<(Range<usize>, String, Kind)> {
        let mut found = find(text, Reading::File);
        let declared = match role {
            Role::File(path) if path.name() == LOCK_FILE => return Vec::new(),
            Role::File(path) => {
                state_secrets(path, text)
                    .iter()
                    .for_each(|(name, value)| self.secret(name, value));
                self.declared.find(path, text)
            }
            Role::Setting(name) => self.declared.in_setting(name, text),
            Role::Other => self.declared.in_script(text).collect(),
        };
        let starts: BTreeSet<_> = found
            .iter()
            .map(|found| (found.span.start, found.span.end))
            .collect();
        found.extend(
            declared
                .into_iter()
                .filter(|own| !starts.contains(&(own.span.start, own.span.end))),
        );
        let code = code(role, text);
        let mut edits = Vec::new();
        for Found { span, kind } in found
            .into_iter()
            .filter(|found| !code.contains_key(&found.span.start))
        {
            let written = &text[span.clone()];
            // Encoded keys and documents are rewritten from within, so that they still decode.
            if decoded(written).is_some_and(|inner| !find(&inner, Reading::File).is_empty())
                && layers > 0
            {
                continue;
            }
            let replacement = if let Kind::PrivateKey(_) = kind {
                stand_in(written, &kind, &self.salt)
            } else {
                let (value, escape) = Escape::undo(written);
                escape.apply(self.remember(value, &kind))
            };
            edits.push((span, replacement, kind));
        }
        for (_, inner) in encoded(text).filter(|_| layers > 0) {
            self.notice(Role::Other, &inner, layers - 1);
        }
        edits
    }

    fn rewrite(&mut self, place: &str, role: Role, text: &str, layers: usize) -> String {
        let mut found = self.notice(role, text, layers);
        let known = self.known.get_or_insert_with(|| {
            let travelling = self
                .secrets
                .iter()
                .filter(|(value, _)| !names::is_common_word(value));
            Known::new(travelling.flat_map(|(value, (kind, stand_in))| {
                let pairs = Escape::ALL.map(|escape| (escape.apply(value), escape.apply(stand_in)));
                let pairs = pairs.into_iter().chain([(
                    BASE64_STANDARD.encode(value),
                    BASE64_STANDARD.encode(stand_in),
                )]);
                pairs.map(|(real, made_up)| (real, (made_up, kind.clone())))
            }))
        });
        let code = code(role, text);
        let is_code = |span: &Range<usize>| {
            code.range(..=span.start)
                .next_back()
                .is_some_and(|(_, end)| *end >= span.end)
        };
        let recurring = known
            .find(text)
            .into_iter()
            .filter(|(span, _)| !is_code(span));
        found.extend(
            recurring
                .map(|(span, (made_up, kind))| (span, made_up.trim().to_owned(), kind.clone())),
        );
        let mut edits = Vec::new();
        for (span, replacement, kind) in found {
            self.replaced
                .entry(place.to_owned())
                .or_default()
                .insert(kind.to_string());
            edits.push((span, replacement));
        }
        for (span, inner) in encoded(text).filter(|_| layers > 0) {
            let rewritten = self.rewrite(place, Role::Other, &inner, layers - 1);
            edits.extend((rewritten != inner).then(|| (span, BASE64_STANDARD.encode(rewritten))));
        }
        splice(text, edits).into_owned()
    }
}

/// The start and end of each name in a configuration. To change one would break it.
fn code(role: Role, text: &str) -> BTreeMap<usize, usize> {
    match role {
        Role::File(path) if is_hcl(path) => identifiers(text)
            .into_iter()
            .map(|span| (span.start, span.end))
            .collect(),
        _ => BTreeMap::new(),
    }
}

fn decoded(written: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(written).ok()?).ok()
}

/// The stretches of `text` that are base64 for some other text.
fn encoded(text: &str) -> impl Iterator<Item = (Range<usize>, String)> {
    regex!("[A-Za-z0-9+/]{14,}={0,2}")
        .find_iter(text)
        .filter_map(|run| Some((run.range(), decoded(run.as_str())?)))
}
