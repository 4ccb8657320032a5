//! A set of facts in which those that could be like a given one are found without a scan.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Fact;
use super::template::plain_words;

/// Facts, grouped by their place and their plain words.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeSet<Fact>", into = "BTreeSet<Fact>")]
pub(super) struct FactIndex(BTreeMap<Fact, BTreeSet<Fact>>);

/// The key of the group at the place of `fact` that has these `words`.
fn key(fact: &Fact, words: String) -> Fact {
    Fact {
        step: fact.step.clone(),
        kind: fact.kind,
        subject: fact.subject.clone(),
        text: words,
        sometimes: false,
    }
}

fn key_of(fact: &Fact) -> Fact {
    key(fact, plain_words(fact.kind, &fact.text))
}

impl FactIndex {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Fact> {
        self.0.values().flatten()
    }

    pub fn get(&self, fact: &Fact) -> Option<&Fact> {
        self.0.get(&key_of(fact))?.get(fact)
    }

    pub fn insert(&mut self, fact: Fact) {
        self.0.entry(key_of(&fact)).or_default().insert(fact);
    }

    pub fn remove(&mut self, fact: &Fact) {
        let key = key_of(fact);
        if let Some(group) = self.0.get_mut(&key) {
            group.remove(fact);
            if group.is_empty() {
                self.0.remove(&key);
            }
        }
    }

    /// The facts at the place of `fact` that have its plain words, or that could stand for any.
    pub fn alike<'a>(&'a self, fact: &Fact) -> impl Iterator<Item = &'a Fact> + use<'a> {
        let (own, any) = (key_of(fact), key(fact, String::new()));
        let others = if own == any { None } else { self.0.get(&any) };
        self.0.get(&own).into_iter().chain(others).flatten()
    }

    /// The facts of the step and kind of `fact` whose subject starts with its subject.
    pub fn at_or_below<'a>(&'a self, fact: &Fact) -> impl Iterator<Item = &'a Fact> + use<'a> {
        let first = key(fact, String::new());
        let groups = self.0.range(first.clone()..).take_while(move |(key, _)| {
            (&key.step, key.kind) == (&first.step, first.kind)
                && key.subject.starts_with(&first.subject)
        });
        groups.flat_map(|(_, group)| group)
    }
}

impl From<BTreeSet<Fact>> for FactIndex {
    fn from(facts: BTreeSet<Fact>) -> Self {
        let mut index = Self::default();
        for fact in facts {
            index.insert(fact);
        }
        index
    }
}

impl From<FactIndex> for BTreeSet<Fact> {
    fn from(index: FactIndex) -> Self {
        index.0.into_values().flatten().collect()
    }
}
