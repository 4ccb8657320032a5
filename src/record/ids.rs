//! Replaces the ids of accounts and resources, each with the same made-up one everywhere.

use std::collections::{HashMap, HashSet, VecDeque};

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Replacement;
use crate::secrets::edit_text_runs;
use crate::text::regex;

/// The made-up id for each real one.
#[derive(Debug, Default)]
pub(super) struct Pseudonyms {
    /// Replaced wherever they are, even inside a word.
    texts: Vec<Replacement>,
    /// An id that is kept stands for itself.
    ids: HashMap<String, String>,
    taken: HashSet<String>,
    last: u64,
}

/// The ids that `text` shows by their shape and their surroundings.
fn find(text: &str) -> impl Iterator<Item = &str> {
    let shapes = regex!(
        r#"(?x-u)
          \b([0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})\b
        | \barn:[\w-]+:[\w-]+:[\w-]*:([0-9]{12})\b
        | (?i:account|owner)(?i:[_-]?ids?)? [\\"'>=:\[\s]+ ([0-9]{12})\b
        | \b([0-9]{12})\.dkr\.
        | [a-z]-([0-9a-f]{17})\b
        | \b(?:vpc|vpce|subnet|sg|rtb|rtbassoc|acl|aclassoc|igw|nat|eni|eipalloc|dopt|i|ami|vol|snap|pcx|assoc)-([0-9a-f]{8})\b
        | \b(A(?:ROA|IDA|GPA|NPA|IPA)[A-Z0-9]{16,17})\b
        | <ID>([0-9a-f]{64})<
        | [/"]([0-9a-f]{24})\b"#
    );
    shapes
        .captures_iter(text)
        .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str()))
}

/// An escape, or a word that may be an id.
fn word_pattern() -> &'static regex::Regex {
    regex!(
        r"%[0-9A-F]{2}|\\[nrt]|\\u[0-9a-f]{4}|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9A-Za-z]+"
    )
}

/// The pieces of `text` that are replaced as one.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    word_pattern().find_iter(text).map(|word| word.as_str())
}

fn shape(id: &str) -> (usize, bool) {
    (id.len(), id.starts_with('A') && !id.contains('-'))
}

impl Pseudonyms {
    pub fn new(texts: Vec<Replacement>, kept: &[String]) -> Self {
        let mut ids = Self {
            texts,
            ..Self::default()
        };
        for id in kept {
            ids.keep(id);
            ids.pair(id, id);
        }
        ids
    }

    /// How many ids are replaced.
    pub fn len(&self) -> usize {
        self.ids
            .iter()
            .filter(|(real, made_up)| real != made_up)
            .count()
    }

    /// Gives each new id in `text` a made-up one.
    pub fn learn(&mut self, text: &str) {
        self.learn_all(find(text));
    }

    /// Keeps an id that first appears in a request, since the provider made it up and will send it
    /// again in a replay. An id that is written in the `scenario` is replaced as usual.
    pub fn learn_sent(&mut self, request: &str, scenario: &str) {
        let new: Vec<_> = find(request)
            .filter(|id| !self.ids.contains_key(*id))
            .collect();
        self.learn_all(new.into_iter().filter(|id| scenario.contains(id)));
        self.keep(request);
    }

    fn learn_all<'a>(&mut self, ids: impl Iterator<Item = &'a str>) {
        for id in ids {
            while !self.ids.contains_key(id) {
                self.last += 1;
                let made_up = match shape(id) {
                    (36, _) => format!("00000000-0000-4000-8000-{:012}", self.last),
                    (length, true) => format!("{}{:0>2$}", &id[..4], self.last, length - 4),
                    (length, false) => format!("1{:0>1$}", self.last, length - 1),
                };
                if !self.taken.contains(&made_up) {
                    self.pair(id, &made_up);
                }
            }
        }
    }

    /// Leaves each new id in `text` as it is.
    pub fn keep(&mut self, text: &str) {
        for id in find(text) {
            self.pair(id, id);
        }
    }

    /// Keeps the ids in `text` from being given to anything else.
    pub fn reserve(&mut self, text: &str) {
        self.taken.extend(find(text).map(str::to_owned));
    }

    /// Gives the ids in `real` the values that they have in `made_up`, an earlier recording of it.
    pub fn align(&mut self, real: &str, made_up: &str) {
        let mut earlier: HashMap<_, VecDeque<_>> = HashMap::new();
        for id in find(made_up) {
            earlier.entry(shape(id)).or_default().push_back(id);
        }

        for id in find(real) {
            if let Some(name) = earlier.get_mut(&shape(id)).and_then(VecDeque::pop_front)
                && !self.ids.contains_key(id)
                && !self
                    .ids
                    .iter()
                    .any(|(real, given)| given == name && real != given)
            {
                self.pair(id, name);
            }
        }
    }

    pub fn replace_text(&mut self, real: &str, made_up: &str) {
        if self.texts.iter().all(|Replacement(known, _)| known != real) {
            self.texts
                .push(Replacement(real.to_owned(), made_up.to_owned()));
        }
    }

    /// Has `real` replaced with `made_up`, unless it has a replacement.
    pub fn pair(&mut self, real: &str, made_up: &str) {
        if !self.ids.contains_key(real) {
            self.ids.insert(real.to_owned(), made_up.to_owned());
            self.taken.insert(made_up.to_owned());
        }
    }

    /// `text` rewritten, unless all of it is replaced as one.
    pub fn remains_of(&self, text: &str) -> Option<String> {
        let whole = self.ids.contains_key(text)
            || self.texts.iter().any(|Replacement(real, _)| real == text);
        (!whole).then(|| self.rewrite(text))
    }

    pub fn rewrite(&self, text: &str) -> String {
        let text = self
            .texts
            .iter()
            .fold(text.to_owned(), |text, Replacement(real, made_up)| {
                text.replace(real, made_up)
            });
        let renamed = |word: &regex::Captures| {
            self.ids
                .get(&word[0])
                .map_or(&word[0], String::as_str)
                .to_owned()
        };
        word_pattern().replace_all(&text, renamed).into_owned()
    }

    /// Rewrites every key and every string in `whole`.
    pub fn rewrite_all<T: Serialize + DeserializeOwned>(&self, whole: &mut T) -> Result<()> {
        let rewritten = self.rewrite_json(serde_json::to_value(&*whole)?, "");
        *whole =
            serde_json::from_value(rewritten).context("a replacement made the scenario invalid")?;
        Ok(())
    }

    fn rewrite_json(&self, json: Value, key: &str) -> Value {
        match json {
            Value::String(text) => match BASE64_STANDARD.decode(&text) {
                Ok(bytes) if key == "base64" => BASE64_STANDARD
                    .encode(edit_text_runs(&bytes, |text| self.rewrite(text)))
                    .into(),
                _ => self.rewrite(&text).into(),
            },
            Value::Array(items) => items
                .into_iter()
                .map(|item| self.rewrite_json(item, key))
                .collect(),
            Value::Object(map) => Value::Object(
                map.into_iter()
                    .map(|(key, value)| (self.rewrite(&key), self.rewrite_json(value, &key)))
                    .collect(),
            ),
            other => other,
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(
        "arn:aws:iam::210987654321:role/a",
        "x%3A210987654321%3A b-210987654321",
        "x%3A100000000001%3A b-100000000001"
    )]
    #[case(
        "<vpcId>vpc-0a1b2c3d4e5f60718</vpcId>",
        "VpcId.1=vpc-0a1b2c3d4e5f60718",
        "VpcId.1=vpc-10000000000000001"
    )]
    #[case(
        "\"uid\": \"5f2b9c1e-77aa-4b1c-9d3e-0123456789ab\"",
        "/a/5f2b9c1e-77aa-4b1c-9d3e-0123456789ab",
        "/a/00000000-0000-4000-8000-000000000001"
    )]
    #[case(
        "size 210987654321, commit-0a1b2c3d",
        "210987654321 0a1b2c3d",
        "210987654321 0a1b2c3d"
    )]
    fn an_id_that_one_text_shows_is_replaced_in_others(
        #[case] shown: &str,
        #[case] text: &str,
        #[case] want: &str,
    ) {
        let mut ids = Pseudonyms::default();
        ids.learn(shown);
        assert_eq!(ids.rewrite(text), want);
    }
}
