//! The noise that is learned: values that differed between two runs of one cell.
//!
//! Each is kept as a template: a fact with markers where the runs differed. A template applies to the
//! scenario's other cells too, until one of them has shown that its value is steady.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::index::FactIndex;
use super::template::{ANY_WORD, MARKERS, TEXT, Words, generalise};
use super::{Fact, Kind};

/// The templates of the values that were seen to vary.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Noise(FactIndex);

impl Noise {
    /// Learns from two runs of one cell. What differs and is no mere value stays different.
    pub fn learn(&mut self, one: &[Fact], other: &[Fact]) {
        self.learn_words(one, other, Words::LikeValues);
    }

    /// This noise with the plain words in which `one` and `other` differ, if that is all that does.
    pub fn with_plain_words(&self, one: &[Fact], other: &[Fact]) -> Option<Self> {
        let mut wider = self.clone();
        wider.learn_words(one, other, Words::AlsoPlain);
        (wider != *self && wider.apply(one) == wider.apply(other)).then_some(wider)
    }

    fn learn_words(&mut self, one: &[Fact], other: &[Fact], words: Words) {
        let [one, other] =
            [one, other].map(|facts| self.apply(facts).into_iter().collect::<BTreeSet<_>>());
        let mut unpaired = FactIndex::from(&other - &one);
        let mut alone = Vec::new();
        for fact in one.difference(&other) {
            let pair = |twin: &Fact| {
                Some((
                    twin.clone(),
                    generalise(fact.kind, &fact.text, &twin.text, words)?,
                ))
            };
            let twin = if words == Words::AlsoPlain || fact.text.contains(ANY_WORD) {
                unpaired
                    .at_or_below(fact)
                    .take_while(|twin| same_place(fact, twin))
                    .find_map(pair)
            } else {
                unpaired.alike(fact).find_map(pair)
            };
            match twin {
                Some((twin, text)) => {
                    unpaired.remove(&twin);
                    self.add(Fact {
                        text,
                        ..fact.clone()
                    });
                }
                None => alone.push(fact),
            }
        }
        // A collection whose keys or length vary is left out whole.
        for fact in alone
            .into_iter()
            .chain(unpaired.iter())
            .filter(|fact| matches!(fact.kind, Kind::Output | Kind::Value))
        {
            let in_both = |whole: &Fact| {
                [&one, &other]
                    .iter()
                    .all(|facts| facts.iter().any(|fact| covers(whole, fact)))
            };
            if let Some(whole) = containers(fact).rev().find(in_both) {
                self.add(whole);
            }
        }
    }

    /// The templates that `shown`, the lines of an outcome, has in the places of `facts`.
    pub fn shown_in(shown: &str, facts: &[Fact]) -> Self {
        let shown = shown.replace("\n    ", "\0");
        let templates = shown
            .lines()
            .filter(|line| MARKERS.iter().any(|mark| line.contains(mark)));
        let templates: BTreeSet<_> = templates.map(|line| line.replace('\0', "\n")).collect();
        let places = facts
            .iter()
            .map(|fact| Fact {
                text: String::new(),
                ..fact.clone()
            })
            .unique();
        let at = |place: Fact| {
            let label = place.canonical();
            let texts = templates
                .range(label.clone()..)
                .map_while(|line| line.strip_prefix(&label));
            let at_place = texts.map(|text| Fact {
                text: text.to_owned(),
                ..place.clone()
            });
            at_place
                .chain(containers(&place).filter(|whole| templates.contains(&whole.canonical())))
                .collect_vec()
        };
        Self(places.flat_map(at).collect::<BTreeSet<_>>().into())
    }

    /// Adds what was learned elsewhere.
    pub fn merge(&mut self, other: &Self) {
        for template in other.0.iter() {
            self.add(template.clone());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `facts`, each replaced by the template that it fits.
    pub fn apply(&self, facts: &[Fact]) -> Vec<Fact> {
        self.apply_in_cell(facts, &Self::default(), &BTreeSet::new())
    }

    /// As [`Self::apply`], for a cell whose own runs showed `of_cell`. A fact that is `steady`
    /// there is masked only as far as it varied in that cell.
    pub fn apply_in_cell(
        &self,
        facts: &[Fact],
        of_cell: &Self,
        steady: &BTreeSet<Fact>,
    ) -> Vec<Fact> {
        if self.0.is_empty() {
            return facts.to_vec();
        }
        let masked = |fact: &Fact| {
            let narrow = of_cell.mask(fact);
            let masked = if steady.contains(narrow) {
                narrow
            } else {
                self.mask(fact)
            };
            Fact {
                sometimes: fact.sometimes,
                ..masked.clone()
            }
        };
        let steps = facts.iter().chunk_by(|fact| &fact.step);
        steps
            .into_iter()
            .flat_map(|(_, facts)| facts.map(masked).sorted().dedup())
            .collect()
    }

    /// The template that `fact` fits, or else `fact`.
    pub(super) fn mask<'a>(&'a self, fact: &'a Fact) -> &'a Fact {
        self.template_for(fact).unwrap_or(fact)
    }

    fn add(&mut self, template: Fact) {
        if self.template_for(&template).is_none() {
            let mut narrower = if template.text == TEXT || template.text.contains(ANY_WORD) {
                self.0.at_or_below(&template).cloned().collect_vec()
            } else {
                self.0.alike(&template).cloned().collect_vec()
            };
            narrower.retain(|other| covers(&template, other));
            for other in &narrower {
                self.0.remove(other);
            }
            self.0.insert(template);
        }
    }

    pub(super) fn template_for(&self, fact: &Fact) -> Option<&Fact> {
        if self.0.is_empty() {
            return None;
        }
        containers(fact)
            .filter_map(|whole| self.0.get(&whole))
            .chain(self.0.alike(fact))
            .find(|template| covers(template, fact))
    }
}

fn same_place(one: &Fact, other: &Fact) -> bool {
    (&one.step, one.kind, &one.subject) == (&other.step, other.kind, &other.subject)
}

/// A template for each collection that holds the value in `fact`, the outermost first.
fn containers(fact: &Fact) -> impl DoubleEndedIterator<Item = Fact> {
    let path = if matches!(fact.kind, Kind::Output | Kind::Value) {
        fact.subject.as_str()
    } else {
        ""
    };
    path.match_indices(['.', '[']).map(|(end, _)| Fact {
        step: fact.step.clone(),
        kind: fact.kind,
        subject: fact.subject[..end].to_owned(),
        text: TEXT.to_owned(),
        sometimes: false,
    })
}

/// Whether `fact` fits `template`.
pub(super) fn covers(template: &Fact, fact: &Fact) -> bool {
    if same_place(template, fact) {
        return generalise(fact.kind, &template.text, &fact.text, Words::LikeValues)
            .is_some_and(|text| text == template.text);
    }
    let inside = fact
        .subject
        .strip_prefix(&template.subject)
        .is_some_and(|rest| rest.starts_with(['.', '[']));
    inside && template.text == TEXT && (&template.step, template.kind) == (&fact.step, fact.kind)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn run(kind: Kind, facts: &[(&str, &str)]) -> Vec<Fact> {
        let fact = |(subject, text): &(&str, &str)| Fact {
            subject: (*subject).into(),
            ..Fact::of_cell(kind, text)
        };
        facts.iter().map(fact).collect()
    }

    #[rstest]
    #[case(
        Kind::Stdout,
        "id=a1 state up",
        "id=zz state up",
        "id=q state up",
        "id=q state down"
    )]
    #[case(
        Kind::Error,
        "No\nrequest 1f-2 failed",
        "No\nrequest 9c-0 failed",
        "No\nrequest 77 failed",
        "No\nrequest 77 denied"
    )]
    #[case(
        Kind::Error,
        "no pet \"cat\" here",
        "no pet \"dog\" here",
        "no pet \"eel\" here",
        "no pet \"eel\" there"
    )]
    #[case(Kind::Output, "\"a1\"", "\"b2\"", "\"c3\"", "\"\"")]
    #[case(
        Kind::Output,
        r#""[1,true]""#,
        r#""[2,true]""#,
        r#""[3,true]""#,
        r#""[3,false]""#
    )]
    #[case(
        Kind::Stdout,
        r#"{"id":"a","s":"up"}"#,
        r#"{"id":"b","s":"up"}"#,
        r#"{"id":"c","s":"up"}"#,
        r#"{"id":"c","s":"no"}"#
    )]
    #[case(
        Kind::Stdout,
        "wait 1s\nfine",
        "wait 1s\nwait 2s\nwait 3s\nfine",
        "fine",
        "wait 1s\nbroken"
    )]
    #[case(Kind::Output, "\"a1\"", "\"b2\"", "\"c3\"", "\"(sensitive)\"")]
    #[case(
        Kind::Request,
        "GET /a/x1 -> 200",
        "GET /a/y2 -> 200",
        "GET /a/z3 -> 200",
        "GET /a/z3 -> 404"
    )]
    fn only_the_word_that_varied_is_left_out(
        #[case] kind: Kind,
        #[case] one: &str,
        #[case] two: &str,
        #[case] same: &str,
        #[case] different: &str,
    ) {
        let [one, two, same, different] =
            [one, two, same, different].map(|text| run(kind, &[("", text)]));
        let mut noise = Noise::default();
        noise.learn(&one, &two);
        assert_eq!(noise.apply(&one), noise.apply(&same));
        assert_ne!(noise.apply(&one), noise.apply(&different));
    }

    #[rstest]
    #[case(Kind::Error, "Invalid index", "Invalid value")]
    #[case(Kind::Exit, "1", "2")]
    #[case(Kind::Change, "update", "replace")]
    fn another_behaviour_is_not_noise(#[case] kind: Kind, #[case] one: &str, #[case] other: &str) {
        let mut noise = Noise::default();
        noise.learn(&run(kind, &[("", one)]), &run(kind, &[("", other)]));
        assert_eq!(noise, Noise::default());
    }

    #[test]
    fn a_value_that_is_only_sometimes_empty_is_left_out() {
        let [one, two, empty] =
            ["\"a\"", "\"b\"", "\"\""].map(|text| run(Kind::Output, &[("o", text)]));
        let mut noise = Noise::default();
        noise.learn(&one, &two);
        noise.learn(&one, &empty);
        assert_eq!(noise.apply(&two), noise.apply(&empty));
    }

    #[test]
    fn a_map_with_random_keys_is_left_out_and_its_neighbour_is_kept() {
        let with = |key, size| run(Kind::Output, &[(key, "1"), ("o.size", size)]);
        let mut noise = Noise::default();
        noise.learn(&with("o.ids.a", "2"), &with("o.ids.b", "2"));
        assert_eq!(
            noise.apply(&with("o.ids.a", "2")),
            noise.apply(&with("o.ids.c", "2"))
        );
        assert_ne!(
            noise.apply(&with("o.ids.a", "2")),
            noise.apply(&with("o.ids.a", "3"))
        );
    }
}
