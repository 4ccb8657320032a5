//! From stretches of versions to the boundaries between them, and the sentences that sum them up.
//! Everything here is pure.

use std::ops::RangeInclusive;

use itertools::Itertools;

use super::BoundaryKind;
use crate::outcome::{Fact, Kind, Outcome, Presence};
use crate::scenario::Status;
use crate::symptom::{Origin, SymptomRecord, health};
use crate::text::{count, list};

/// Consecutive versions that behave alike.
pub struct Stretch {
    /// The positions of its first and last version, which both ran.
    pub range: RangeInclusive<usize>,
    /// How many of its versions ran.
    pub tested: usize,
    pub outcome: Outcome,
    pub presence: Presence,
}

/// The place between two stretches. Between them may lie versions that say nothing of the symptom.
pub struct Transition<'a> {
    pub before: &'a Stretch,
    pub after: &'a Stretch,
    pub kind: BoundaryKind,
}

impl Transition<'_> {
    /// The positions of its two sides.
    pub fn sides(&self) -> [usize; 2] {
        [*self.before.range.end(), *self.after.range.start()]
    }
}

/// Says whether the second stretch opens a release line that came out before the first one's fix.
pub type PredatesFix<'a> = &'a dyn Fn(&Stretch, &Stretch) -> bool;

/// The transitions of `stretches`, oldest first. Another failure between two stretches only widens
/// their transition. At an end of the range, it is where the symptom goes out of sight.
pub fn transitions<'a>(stretches: &'a [Stretch], predates_fix: PredatesFix) -> Vec<Transition<'a>> {
    let judged = stretches
        .iter()
        .positions(|stretch| stretch.presence != Presence::Unknown)
        .collect_vec();
    let (Some(&first), Some(&last)) = (judged.first(), judged.last()) else {
        return Vec::new();
    };
    let mut all = Vec::new();
    if first > 0 && stretches[first].presence == Presence::Present {
        all.push(Transition {
            before: &stretches[first - 1],
            after: &stretches[first],
            kind: BoundaryKind::FirstSeen,
        });
    }
    for (before, after) in judged
        .iter()
        .map(|index| &stretches[*index])
        .tuple_windows()
    {
        let was_gone = all
            .iter()
            .any(|earlier: &Transition| earlier.kind == BoundaryKind::Gone);
        let kind = match (before.presence, after.presence) {
            (Presence::Absent, Presence::Present) if was_gone && predates_fix(before, after) => {
                BoundaryKind::PredatesFix
            }
            (Presence::Absent, Presence::Present) => BoundaryKind::Introduced,
            (Presence::Present, Presence::Absent) => BoundaryKind::Gone,
            _ if before.outcome.id == after.outcome.id => continue,
            _ => BoundaryKind::Changed,
        };
        all.push(Transition {
            before,
            after,
            kind,
        });
    }
    if let Some(after) = stretches.get(last + 1) {
        let before = &stretches[last];
        let kind = if before.presence == Presence::Present {
            BoundaryKind::LastSeen
        } else {
            BoundaryKind::Changed
        };
        all.push(Transition {
            before,
            after,
            kind,
        });
    }
    all
}

/// All that the sentences of a bisect are made from.
pub struct Verdict<'a> {
    /// The name of every version of the range.
    pub versions: &'a [String],
    pub stretches: &'a [Stretch],
    pub transitions: &'a [Transition<'a>],
    pub symptom: &'a SymptomRecord,
}

impl Verdict<'_> {
    fn with(&self, presence: Presence) -> impl DoubleEndedIterator<Item = &Stretch> {
        self.stretches
            .iter()
            .filter(move |stretch| stretch.presence == presence)
    }

    /// Whether something says what the bug is, and no version showed it.
    pub fn misses_symptom(&self) -> bool {
        self.symptom.origin != Origin::Health && self.with(Presence::Present).next().is_none()
    }

    /// The answer: when the symptom came and went.
    pub fn headline(&self) -> String {
        let mut sentences = Vec::new();
        if self.misses_symptom() {
            sentences.push(format!(
                "No version showed the expected symptom: {}.",
                self.symptom.text
            ));
        }
        let judged = self
            .stretches
            .iter()
            .filter(|stretch| stretch.presence != Presence::Unknown)
            .collect_vec();
        let clauses = self.clauses(&judged).join(", ");
        if judged.is_empty() {
            sentences.push("Every version that was run fails in another way.".to_owned());
        } else if !clauses.is_empty() {
            sentences.push(format!("{}{}.", clauses[..1].to_uppercase(), &clauses[1..]));
        }
        if self.transitions.is_empty() && !judged.is_empty() {
            sentences.push(self.nothing_changed(&judged));
        }
        if self.symptom.origin == Origin::Health {
            sentences.extend(self.what_happens());
        }
        sentences.join(" ")
    }

    fn clauses(&self, judged: &[&Stretch]) -> Vec<String> {
        let (Some(oldest), Some(newest)) = (judged.first(), judged.last()) else {
            return Vec::new();
        };
        let ever_present = self.with(Presence::Present).next().is_some();
        let mut clauses = Vec::new();
        let mut was_present = oldest.presence == Presence::Present;
        if was_present
            && self
                .transitions
                .first()
                .is_none_or(|first| first.kind != BoundaryKind::FirstSeen)
        {
            clauses.push(format!(
                "there from {}",
                self.versions[*oldest.range.start()]
            ));
        }
        // The newest version that a clause has named as having the symptom.
        let mut named = *oldest.range.start();
        for transition in self.transitions {
            let ([low, high], after) = (transition.sides(), transition.after);
            let at = match &self.versions[low + 1..=high] {
                [first, _, _, .., last] => format!("one of {first} to {last}"),
                few => list(few, "or"),
            };
            clauses.push(match transition.kind {
                BoundaryKind::Introduced if was_present => format!("back in {at}"),
                BoundaryKind::Introduced => format!("introduced in {at}"),
                BoundaryKind::Gone if self.symptom.origin == Origin::Health => {
                    format!("clean in {at}")
                }
                BoundaryKind::Gone => format!("gone in {at}"),
                BoundaryKind::PredatesFix => format!("also in {at}, which is older than that fix"),
                BoundaryKind::FirstSeen => format!("first seen in {at}, after another failure"),
                BoundaryKind::LastSeen => {
                    format!("last seen in {}, then another failure", self.versions[low])
                }
                BoundaryKind::Changed if after.presence == Presence::Unknown => {
                    format!("another failure from {at}")
                }
                // A change among versions that lack the symptom would read as if it were the symptom's.
                BoundaryKind::Changed if after.presence == Presence::Absent && ever_present => {
                    continue;
                }
                BoundaryKind::Changed if is_rewording(transition) => format!("reworded in {at}"),
                BoundaryKind::Changed => format!("changed in {at}"),
            });
            was_present |= after.presence == Presence::Present;
            named = high;
        }
        if newest.presence == Presence::Present && named < *newest.range.end() {
            clauses.push(format!("still in {}", self.versions[*newest.range.end()]));
        }
        clauses
    }

    fn nothing_changed(&self, judged: &[&Stretch]) -> String {
        let tested: usize = judged.iter().map(|stretch| stretch.tested).sum();
        let others = self.versions.len() - tested;
        if others > 0 {
            let (tested, others) = (count(tested, "version"), count(others, "other"));
            return format!(
                "Nothing changed in the {tested} that could be judged. That proves nothing about the {others}."
            );
        }
        let (oldest, newest) = (&self.versions[0], &self.versions[tested - 1]);
        let has_noise = judged[0].outcome.facts.iter().any(Fact::has_noise);
        let limit = if has_noise {
            ", apart from values that vary between runs and could hide a change"
        } else {
            ""
        };
        format!(
            "Nothing changed in the range: all {tested} versions from {oldest} to {newest} have the same outcome{limit}."
        )
    }

    /// With no symptom to name, this says what the unhealthy versions do.
    fn what_happens(&self) -> Option<String> {
        const NAMED: usize = 3;
        let doings = self.with(Presence::Present).filter_map(|stretch| {
            let [first, last] =
                [stretch.range.start(), stretch.range.end()].map(|index| &self.versions[*index]);
            let versions = if first == last {
                first.clone()
            } else {
                format!("{first} to {last}")
            };
            Some(format!(
                "{} in {versions}",
                health::what_happens(&stretch.outcome)?
            ))
        });
        let doings = doings.rev().take(NAMED).collect_vec();
        (!doings.is_empty()).then(|| format!("It {}.", list(doings.iter().rev(), "and")))
    }

    /// Which versions to use. It is `None` if no version has the symptom.
    pub fn advice(&self) -> Option<String> {
        let last_present = self.with(Presence::Present).next_back()?;
        let end = *last_present.range.end();
        let before = self
            .with(Presence::Absent)
            .rfind(|stretch| *stretch.range.end() < end);
        let later = self
            .stretches
            .iter()
            .filter(|stretch| *stretch.range.start() > end);
        let later = later.skip_while(|stretch| stretch.presence != Presence::Absent);
        let clean = later
            .take_while(|stretch| stretch.presence == Presence::Absent)
            .collect_vec();
        // An old version that fails in its own way is no alternative to a later one that works.
        let works = |stretch: &Stretch| stretch.outcome.status == Status::Ok;
        let has_working_fix = clean.iter().any(|stretch| works(stretch));
        let before = match before {
            Some(stretch) if works(stretch) || !has_working_fix => {
                Some(&self.versions[*stretch.range.end()])
            }
            _ => None,
        };
        let after = clean.first().zip(clean.last()).map(|(first, last)| {
            let (first, last) = (*first.range.start(), *last.range.end());
            match &self.versions[first..=last] {
                [only, ..] if last + 1 == self.versions.len() => format!("{only} and later"),
                [first, .., last] => format!("{first} to {last}"),
                only => only.concat(),
            }
        });
        Some(match (before, after) {
            (Some(before), Some(after)) => format!("Use {before}, or {after}."),
            (Some(before), None) => format!("Use {before}."),
            (None, Some(after)) => format!("Use {after}."),
            (None, None) => "No version here is known to be free of it.".to_owned(),
        })
    }
}

/// Whether two sides with the symptom differ only in the words of their messages.
fn is_rewording(transition: &Transition) -> bool {
    let is_message = |fact: &Fact| matches!(fact.kind, Kind::Error | Kind::Warning | Kind::Crash);
    let [before, after] = [transition.before, transition.after].map(|stretch| {
        let facts = stretch.outcome.facts.iter();
        facts
            .map(|fact| (&fact.step, fact.kind, (!is_message(fact)).then_some(fact)))
            .collect_vec()
    });
    transition.after.presence == Presence::Present
        && before == after
        && transition
            .before
            .outcome
            .facts
            .iter()
            .zip(&transition.after.outcome.facts)
            .all(|(one, other)| {
                one == other || crate::symptom::is_same_message(&one.text, &other.text)
            })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rstest::rstest;

    use super::*;
    use crate::scenario::Scenario;
    use crate::symptom::tests::cell;
    use crate::symptom::{Reported, Symptom};
    use crate::text::regex;

    /// The headline and the advice for versions 1.0.0, 1.1.0 and on, which showed `history`.
    fn sentences(history: &[&str], reported: Option<usize>) -> String {
        let cells = history
            .iter()
            .enumerate()
            .map(|(minor, what)| cell(minor, what))
            .collect_vec();
        let reported = reported.map(|index| Reported {
            axes: &cells[index].axes,
            is_explicit: true,
        });
        let symptom = Symptom::of(&Scenario::default(), Default::default(), reported, &cells);
        let ran = (0..cells.len())
            .filter(|index| cells[*index].outcome.status != Status::Unavailable)
            .collect_vec();
        let stretch = |indices: &[usize]| Stretch {
            range: indices[0]..=indices[indices.len() - 1],
            tested: indices.len(),
            outcome: cells[indices[0]].outcome.clone(),
            presence: symptom.presence(&cells[indices[0]]),
        };
        let stretches = ran
            .chunk_by(|one, next| history[*one] == history[*next])
            .map(stretch)
            .collect_vec();
        let verdict = Verdict {
            versions: &(0..cells.len())
                .map(|minor| format!("1.{minor}.0"))
                .collect_vec(),
            stretches: &stretches,
            transitions: &transitions(&stretches, &|_, _| false),
            symptom: &symptom.record(),
        };
        [verdict.headline()]
            .into_iter()
            .chain(verdict.advice())
            .join(" ")
    }

    #[test]
    fn an_old_version_that_fails_is_not_advised_beside_one_that_works() {
        let history = [
            ("other", Presence::Absent),
            ("crash", Presence::Present),
            ("ok", Presence::Absent),
        ];
        let stretches = history
            .iter()
            .enumerate()
            .map(|(at, (what, presence))| Stretch {
                range: at..=at,
                tested: 1,
                outcome: cell(at, what).outcome,
                presence: *presence,
            });
        let verdict = Verdict {
            versions: &["1", "2", "3"].map(str::to_owned),
            stretches: &stretches.collect_vec(),
            transitions: &[],
            symptom: &SymptomRecord {
                origin: Origin::Rule,
                text: String::new(),
            },
        };
        assert_eq!(verdict.advice().unwrap(), "Use 3 and later.");
    }

    #[rstest]
    #[case(
        "ok replace ok ok",
        Some(0),
        "Introduced in 1.1.0, clean in 1.2.0. It plans 1 to replace in 1.1.0. Use 1.0.0, or 1.2.0 and later."
    )]
    #[case(
        "ok update replace replace",
        Some(1),
        "Introduced in 1.1.0, changed in 1.2.0, still in 1.3.0. Use 1.0.0."
    )]
    #[case(
        "error reworded",
        Some(1),
        "There from 1.0.0, reworded in 1.1.0. No version here is known to be free of it."
    )]
    #[case(
        "crash other ok other",
        Some(0),
        "There from 1.0.0, gone in 1.1.0 or 1.2.0, another failure from 1.3.0. Use 1.2.0."
    )]
    fn a_history_reads_as_it_was(
        #[case] history: &str,
        #[case] reported: Option<usize>,
        #[case] want: &str,
    ) {
        assert_eq!(sentences(&history.split(' ').collect_vec(), reported), want);
    }

    /// Whether a version that showed `what` truly has the bug of one that showed `reported`. `None`
    /// if it cannot be known.
    fn truth(what: &str, reported: Option<&str>) -> Option<bool> {
        let family = |what: &str| match what {
            "error" | "reworded" => "error",
            "update" | "grown" | "replace" => "change",
            "crash" => "crash",
            "other" => "other",
            _ => "healthy",
        };
        match (what, reported.map(family)) {
            ("unavailable", _) => None,
            (_, None | Some("healthy")) => Some(family(what) != "healthy"),
            (_, Some(bug)) if family(what) == bug => Some(true),
            _ => matches!(family(what), "healthy" | "change").then_some(false),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_version_is_called_fixed_with_the_symptom_or_broken_without_it(
            windows in prop::collection::vec(
                (prop::sample::select(&["ok", "error", "reworded", "other", "crash", "update", "grown", "replace", "unavailable"][..]), 1..3_usize),
                1..7,
            ),
            healthy_at: prop::sample::Index,
            reported: Option<prop::sample::Index>,
        ) {
            let mut history = windows.iter().flat_map(|(what, length)| vec![*what; *length]).collect_vec();
            // With no clean version at all, a change may be what the scenario means to make.
            history.insert(healthy_at.index(history.len() + 1), "ok");
            let reported = reported.map(|index| index.index(history.len()));
            let text = sentences(&history, reported);
            let claims = regex!(r"(?i)(gone in|clean in|use|, or|introduced in|back in|seen in|still in|there from|reworded in) (?:one of )?((?:1\.[0-9]+\.0(?:, | or | to )?)+)");
            let mut claimed_broken = false;
            for claim in claims.captures_iter(&text) {
                let is_clean = ["gone in", "clean in", "use", ", or"].contains(&claim[1].to_lowercase().as_str());
                let minors = regex!(r"1\.([0-9]+)\.0").captures_iter(&claim[2]).map(|found| found[1].parse::<usize>().unwrap());
                let truths = minors.map(|minor| truth(history[minor], reported.map(|index| history[index]))).collect_vec();
                prop_assert!(!truths.contains(&Some(is_clean)), "{history:?} {reported:?}: {text}");
                prop_assert_eq!(truths.last(), Some(&Some(!is_clean)), "{:?} {:?}: {}", history, reported, text);
                claimed_broken |= !is_clean;
            }
            let is_broken = history.iter().any(|what| truth(what, reported.map(|index| history[index])) == Some(true));
            prop_assert_eq!(claimed_broken, is_broken, "{:?} {:?}: {}", history, reported, text);
        }
    }
}
