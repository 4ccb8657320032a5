//! What is known about a bug that could point at a commit.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::terms::{Term, visit_terms};
use crate::axis::{Component, Profile};
use crate::explain::schema::{Relevance, SchemaChange};
use crate::explain::side::differing_lines;
use crate::explain::usage::Usage;
use crate::explain::{Cause, Side, builds};
use crate::terraform::Frame;
use crate::text::regex;

/// How much a word counts, by where it was found.
const ONE_SIDED_WEIGHT: f64 = 3.0;
const SYMPTOM_WEIGHT: f64 = 2.0;
const TITLE_WEIGHT: f64 = 2.0;
const STACK_WEIGHT: f64 = 1.5;
const CONFIGURATION_WEIGHT: f64 = 1.0;
/// How many of the program's own frames are looked for in commits.
const OWN_FRAMES: usize = 8;
/// The most search terms. Those of the configuration are dropped first.
const MAX_TERMS: usize = 3000;
/// Words that say nothing about a bug.
const COMMON_WORDS: &str = "an and are as at be been but by can for from has have if in into is it its may \
    must no not of on only or so than that the then this to was when which will with";

/// Words that nearly every scenario has, and how much they count.
const BOILERPLATE: &str = "terraform_data resource required_providers source hashicorp version input value \
    true false string plan apply error";
const BOILERPLATE_WEIGHT: f64 = 0.3;

/// A search term of the bug.
pub struct QueryTerm {
    pub weight: f64,
    /// As it was first written.
    pub text: String,
}

/// The words of a bug, to look for in commits.
#[derive(Default)]
pub struct Query {
    pub terms: Vec<QueryTerm>,
    positions: HashMap<Term, usize>,
}

impl Query {
    /// Adds the terms of `text` that are new. A term keeps the weight that it was first given.
    pub fn add(&mut self, text: &str, weight: f64) {
        visit_terms(text, |term, written| {
            let is_common = COMMON_WORDS
                .split(' ')
                .any(|word| word.eq_ignore_ascii_case(written));
            if !is_common && self.terms.len() < MAX_TERMS && !self.positions.contains_key(&term) {
                self.positions.insert(term, self.terms.len());
                let text = written.to_owned();
                self.terms.push(QueryTerm { weight, text });
            }
        });
    }

    /// The position of `term` in [`Self::terms`].
    pub fn position(&self, term: Term) -> Option<usize> {
        self.positions.get(&term).copied()
    }
}

/// A function that a panic passed through.
pub struct StackEntry {
    /// The file's path in its repository.
    pub file: String,
    pub function: String,
    /// How many frames of the same module are nearer to the panic.
    pub depth: usize,
}

/// Everything that commits are compared with.
#[derive(Default)]
pub struct Clues {
    pub query: Query,
    /// The diagnostics and panic messages of the older side, and of the newer.
    pub messages: [String; 2],
    pub stack: Vec<StackEntry>,
    /// The names whose schema changed, of those that the symptom or the configuration has.
    pub schema_names: Vec<(String, Relevance)>,
    /// The types of the resources and data sources of the provider under test.
    pub resource_types: BTreeSet<String>,
    /// The changed Go modules that are in a panic's stack, each with its distance from the panic.
    pub dependencies: Vec<(String, usize)>,
}

impl Clues {
    /// The clues for the repository of `component`, or for that of its dependency `module`.
    pub fn of(
        sides: &[Side; 2],
        component: &Component,
        profile: Profile,
        module: Option<&str>,
    ) -> Self {
        let [before, after] = sides;
        let is_in_repository = |frame: &Frame| match module {
            Some(module) => frame.package.starts_with(module),
            None => frame.is_in_main_module(),
        };
        let mut stack = Vec::new();
        for side in sides {
            let frames = side.stack().into_iter().filter(is_in_repository);
            stack.extend(
                frames
                    .take(OWN_FRAMES)
                    .zip(0..)
                    .map(|(frame, depth)| StackEntry {
                        file: frame.file(),
                        function: frame.declared_name().to_owned(),
                        depth,
                    }),
            );
        }

        let usage = Usage::of(&after.cell, profile);
        let scenario = after.cell.scenario();
        let mut query = Query::default();
        query.add(BOILERPLATE, BOILERPLATE_WEIGHT);
        for word in one_sided_words(before, after) {
            query.add(&word, ONE_SIDED_WEIGHT);
        }
        query.add(scenario.title.as_deref().unwrap_or_default(), TITLE_WEIGHT);
        for line in differing_lines(before, after).lines().take(100) {
            query.add(line, SYMPTOM_WEIGHT);
        }
        for entry in stack.iter().filter(|entry| entry.depth < 3) {
            query.add(&entry.function, STACK_WEIGHT);
        }
        for text in &usage.texts {
            query.add(text, CONFIGURATION_WEIGHT);
        }

        let mut clues = Self {
            query,
            messages: [before, after].map(|side| side.messages().iter().join("\n")),
            stack,
            ..Self::default()
        };
        if module.is_some() {
            return clues;
        }
        if let Component::Provider(provider) = component {
            let prefix = format!("{}_", provider.name);
            let types = usage.blocks.into_keys().map(|block| block.name);
            clues.resource_types = types.filter(|name| name.starts_with(&prefix)).collect();
        }
        clues.dependencies = builds::implicated(before, after)
            .into_iter()
            .map(|(depth, change)| (change.path.to_owned(), depth))
            .collect();
        clues
    }

    /// Adds what else was found out about the boundary.
    pub fn add_findings(&mut self, schema_changes: &[SchemaChange], causes: &[Cause]) {
        for change in schema_changes {
            if change.relevance != Relevance::Unused {
                self.query.add(&change.name, ONE_SIDED_WEIGHT);
                self.schema_names
                    .push((change.name.clone(), change.relevance));
            }
        }
        for cause in causes.iter().filter(|cause| cause.confirmed) {
            self.query.add(&cause.text, SYMPTOM_WEIGHT);
        }
    }
}

/// The words that only one side showed, if the sides differ in just a few. Those few then say what
/// changed better than the lines that they are in.
fn one_sided_words(before: &Side, after: &Side) -> Vec<String> {
    const FEW: usize = 8;
    let [older, newer] = [before, after].map(|side| {
        let lines = side.shown();
        let words = lines
            .iter()
            .flat_map(|line| regex!(r"[A-Za-z]\w+").find_iter(line));
        words
            .map(|word| word.as_str().to_owned())
            .collect::<BTreeSet<_>>()
    });
    let words = older.symmetric_difference(&newer).cloned().collect_vec();
    if words.len() <= FEW {
        words
    } else {
        Vec::new()
    }
}
