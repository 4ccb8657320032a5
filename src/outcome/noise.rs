//! The noise that is learned: values that differed between two runs of one cell.
//!
//! Each is kept as a template, a fact with markers where the runs differed. A template applies to
//! every cell of the scenario, since a value that varies may well repeat by chance in another.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Fact, Kind};
use crate::terraform::{SENSITIVE, UNKNOWN};
use crate::text::regex;

const WORD: &str = "<varies>";
const LINE: &str = "<line varies>";
const TEXT: &str = "<text varies>";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Noise(BTreeSet<Fact>);

impl Noise {
    /// Learns from two runs of one cell. What differs and is no mere value stays different.
    pub fn learn(&mut self, one: &[Fact], other: &[Fact]) {
        let [one, other] =
            [one, other].map(|facts| self.apply(facts).into_iter().collect::<BTreeSet<_>>());
        let mut unpaired: BTreeSet<&Fact> = other.difference(&one).collect();
        let mut alone = Vec::new();
        for fact in one.difference(&other) {
            let twins = unpaired.range::<Fact, _>(
                Fact {
                    text: String::new(),
                    ..fact.clone()
                }..,
            );
            let mut twins = twins.take_while(|twin| same_place(fact, twin));
            match twins
                .find_map(|twin| Some((*twin, generalise(fact.kind, &fact.text, &twin.text)?)))
            {
                Some((twin, text)) => {
                    unpaired.remove(twin);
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
            .chain(unpaired)
            .filter(|fact| matches!(fact.kind, Kind::Output | Kind::Value))
        {
            let in_both = |whole: &Fact| {
                [&one, &other]
                    .iter()
                    .all(|facts| facts.iter().any(|own| covers(whole, own)))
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
            .filter(|line| [WORD, LINE, TEXT].iter().any(|mark| line.contains(mark)));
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
            let own = texts.map(|text| Fact {
                text: text.to_owned(),
                ..place.clone()
            });
            own.chain(containers(&place).filter(|whole| templates.contains(&whole.canonical())))
                .collect_vec()
        };
        Self(places.flat_map(at).collect())
    }

    /// Adds what was learned elsewhere.
    pub fn merge(&mut self, other: &Self) {
        other
            .0
            .iter()
            .for_each(|template| self.add(template.clone()));
    }

    /// `facts`, each replaced by the template that it fits.
    pub fn apply(&self, facts: &[Fact]) -> Vec<Fact> {
        if self.0.is_empty() {
            return facts.to_vec();
        }
        let steps = facts.iter().chunk_by(|fact| &fact.step);
        let masked = |fact: &Fact| Fact {
            sometimes: fact.sometimes,
            ..self.template_for(fact).unwrap_or(fact).clone()
        };
        steps
            .into_iter()
            .flat_map(|(_, facts)| facts.map(masked).sorted().dedup())
            .collect()
    }

    /// A sentence for each value of `facts` that is left out.
    pub fn findings(&self, facts: &[Fact]) -> Vec<String> {
        let templates = facts
            .iter()
            .filter_map(|fact| self.template_for(fact))
            .unique();
        templates
            .map(|template| {
                format!(
                    "{} differs between runs, so it is left out.",
                    template.name()
                )
            })
            .collect()
    }

    fn add(&mut self, template: Fact) {
        if self.template_for(&template).is_none() {
            self.0.retain(|narrower| !covers(&template, narrower));
            self.0.insert(template);
        }
    }

    fn template_for(&self, fact: &Fact) -> Option<&Fact> {
        let first = Fact {
            text: String::new(),
            sometimes: false,
            ..fact.clone()
        };
        let own = self
            .0
            .range(first..)
            .take_while(|template| same_place(fact, template));
        containers(fact)
            .filter_map(|whole| self.0.get(&whole))
            .chain(own)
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

fn covers(template: &Fact, fact: &Fact) -> bool {
    if same_place(template, fact) {
        return generalise(fact.kind, &template.text, &fact.text)
            .is_some_and(|text| text == template.text);
    }
    let inside = fact
        .subject
        .strip_prefix(&template.subject)
        .is_some_and(|rest| rest.starts_with(['.', '[']));
    inside && template.text == TEXT && (&template.step, template.kind) == (&fact.step, fact.kind)
}

/// The narrowest template that both texts fit, if they differ by no more than values.
fn generalise(kind: Kind, one: &str, other: &str) -> Option<String> {
    if one == other {
        return Some(one.to_owned());
    }
    match kind {
        // That an id is now empty, or a password no longer hidden, is not noise unless it varies too.
        Kind::Output | Kind::Value => {
            let is_blank = |text: &str| {
                ["", "null", "[]", "{}", SENSITIVE, UNKNOWN, TEXT].contains(&text.trim_matches('"'))
            };
            Some(
                if is_blank(one) || is_blank(other) {
                    TEXT
                } else {
                    WORD
                }
                .to_owned(),
            )
        }
        Kind::Stdout => {
            let line =
                |(one, other)| Some(words(kind, one, other).unwrap_or_else(|| LINE.to_owned()));
            let lines = (one != TEXT && other != TEXT)
                .then(|| aligned(one.lines(), other.lines(), line, "\n"));
            Some(lines.flatten().unwrap_or_else(|| TEXT.to_owned()))
        }
        _ if kind.is_open_ended() => aligned(
            one.lines(),
            other.lines(),
            |(one, other)| words(kind, one, other),
            "\n",
        ),
        _ => None,
    }
}

/// Joins `merge` of each pair; `None` unless the two have the same length.
fn aligned<'a>(
    one: impl Iterator<Item = &'a str>,
    other: impl Iterator<Item = &'a str>,
    merge: impl Fn((&'a str, &'a str)) -> Option<String>,
    separator: &str,
) -> Option<String> {
    let merged: Option<Vec<_>> = one
        .zip_longest(other)
        .map(|pair| merge(pair.both()?))
        .collect();
    Some(merged?.join(separator))
}

fn words(kind: Kind, one: &str, other: &str) -> Option<String> {
    if one == LINE || other == LINE {
        return None;
    }
    // Only spaces divide a script's words: a random password may hold anything else.
    let token = if kind == Kind::Stdout {
        regex!(r"^\w+=|\s+|\S+")
    } else {
        regex!(r#""[^\s"/]*"|"|[\s/?&=,()]+|[^\s"/?&=,()]+"#)
    };
    // In a message, a plain word that differs makes it another message.
    let is_value = |word: &str| {
        kind == Kind::Stdout
            || word == WORD
            || regex!(r#"[0-9_-]|[A-Za-z][A-Z]|^[a-f]{4,}$|^".+"$"#).is_match(word)
    };
    // The last word of a request is the status of its reply.
    let status = |text: &str| {
        text.rsplit_once(" -> ")
            .map(|(_, status)| status.to_owned())
    };
    let merge = |(one, other): (&str, &str)| match one == other {
        true => Some(one.to_owned()),
        false => {
            (is_value(one) && is_value(other) && !one.trim().is_empty()).then(|| WORD.to_owned())
        }
    };
    let [ones, others] = [one, other].map(|text| token.find_iter(text).map(|found| found.as_str()));
    aligned(ones, others, merge, "")
        .filter(|_| kind != Kind::Request || status(one) == status(other))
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
