//! From what the search saw to segments, boundaries and the sentence that sums them up.

use std::ops::RangeInclusive;

use itertools::Itertools;

use super::probe::{Class, Prober};
use super::search::{Probe, stretches};
use super::{Boundary, BoundaryKind, Segment};
use crate::axis::Revision;
use crate::outcome::{Outcome, Symptom};
use crate::scenario::Status;
use crate::source::Release;
use crate::text::{count, list};

pub struct Timeline {
    pub segments: Vec<Segment>,
    /// Each with the positions of its two sides on the line.
    pub boundaries: Vec<(Boundary, [usize; 2])>,
    pub headline: String,
    pub notes: Vec<String>,
    pub incomplete: bool,
}

struct Stretch {
    range: RangeInclusive<usize>,
    outcome: Outcome,
}

impl Timeline {
    /// `releases` give the dates that tell a backport from a bug that came back.
    pub fn new(prober: &Prober, releases: &[Release]) -> Self {
        let (line, known) = (prober.line, prober.known());
        let stretch = |range: RangeInclusive<usize>| Stretch {
            outcome: prober
                .scheduler
                .observations
                .result(&line.cells[*range.start()])
                .1,
            range,
        };
        let all = stretches(&known).into_iter().map(stretch).collect_vec();
        let revisions = |range: RangeInclusive<usize>, wanted: &dyn Fn(&Probe<Class>) -> bool| {
            range
                .filter(|at| wanted(&known[*at]))
                .map(|at| line.revision(at).clone())
                .collect_vec()
        };
        let segment = |Stretch { range, outcome }: &Stretch| Segment {
            first: line.revision(*range.start()).clone(),
            last: line.revision(*range.end()).clone(),
            status: outcome.status,
            outcome: outcome.id.clone(),
            summary: summary(outcome, &all),
            symptom: outcome.symptom,
            tested: revisions(range.clone(), &|probe| probe.shown().is_some()),
            inferred: revisions(range.clone(), &|probe| probe.shown().is_none()),
            rate: (outcome.status == Status::Flaky)
                .then(|| prober.rate(&line.cells[range.clone()])),
        };

        // The bug is the symptom; else what the reported cell shows; else any failure.
        let reported = line
            .reported
            .and_then(|at| all.iter().find(|stretch| stretch.range.contains(&at)));
        let is_bug = |outcome: &Outcome| match (outcome.symptom, reported) {
            (Some(symptom), _) => symptom == Symptom::Present,
            (None, Some(reported)) if line.is_reported_by_scenario() => {
                outcome.id == reported.outcome.id
            }
            (None, _) => !outcome.is_fine(),
        };
        // Another failure between two stretches only widens their boundary. At an end of the line it
        // is where the symptom goes out of sight.
        let is_unknown = |stretch: &Stretch| stretch.outcome.symptom == Some(Symptom::Unknown);
        let borders_symptom = |at: usize| {
            let inner = [(0, 1), (all.len() - 1, all.len().saturating_sub(2))]
                .into_iter()
                .find(|(end, _)| *end == at);
            inner
                .and_then(|(_, inner)| all.get(inner))
                .is_some_and(|inner| is_bug(&inner.outcome))
        };
        let judged = all
            .iter()
            .enumerate()
            .filter(|(at, stretch)| !is_unknown(stretch) || borders_symptom(*at));
        let judged = judged.map(|(_, stretch)| stretch).collect_vec();
        let published = |at: usize| {
            releases
                .iter()
                .find(|release| Some(&release.version) == line.revision(at).release())?
                .published
        };
        let mut boundaries = Vec::new();
        for (before, after) in judged
            .iter()
            .tuple_windows()
            .filter(|(before, after)| before.outcome.id != after.outcome.id)
        {
            let (low, high) = (*before.range.end(), *after.range.start());
            let was_seen = boundaries
                .iter()
                .any(|(earlier, _): &(Boundary, _)| earlier.turn == BoundaryKind::Gone);
            let turn = match (is_bug(&before.outcome), is_bug(&after.outcome)) {
                _ if is_unknown(before) => BoundaryKind::FirstSeen,
                _ if is_unknown(after) => BoundaryKind::LastSeen,
                (false, true)
                    if was_seen
                        && predates(
                            line.revision(low),
                            line.revision(high),
                            published(*before.range.start()),
                            published(high),
                        ) =>
                {
                    BoundaryKind::PredatesFix
                }
                (false, true) => BoundaryKind::Introduced,
                (true, false) => BoundaryKind::Gone,
                _ => BoundaryKind::Changed,
            };
            let confidence = [(before, high), (after, low)]
                .into_iter()
                .find(|(flaky, _)| flaky.outcome.status == Status::Flaky)
                .map(|(flaky, steady)| {
                    let rarer = prober.rate(&line.cells[flaky.range.clone()]).rarer();
                    1.0 - (1.0 - rarer).powf(
                        prober
                            .scheduler
                            .observations
                            .runs(&line.cells[steady].axes)
                            .into(),
                    )
                });
            let boundary = Boundary {
                before: line.revision(low).clone(),
                after: line.revision(high).clone(),
                untested: (low + 1..high)
                    .map(|at| line.revision(at).clone())
                    .collect(),
                turn,
                confidence,
                causes: Vec::new(),
                compare: None,
            };
            boundaries.push((boundary, [low, high]));
        }

        let unavailable = known
            .iter()
            .positions(|probe| *probe == Probe::Unavailable)
            .collect_vec();
        let mut notes = unavailable
            .iter()
            .take(10)
            .map(|at| {
                format!(
                    "{} could not be run: {}",
                    line.revision(*at),
                    prober
                        .scheduler
                        .observations
                        .result(&line.cells[*at])
                        .1
                        .lines()
                )
            })
            .collect_vec();
        notes.extend(
            (unavailable.len() > 10).then(|| format!("Nor could {} more.", unavailable.len() - 10)),
        );
        if let Some(first) = all
            .first()
            .map(|first| *first.range.start())
            .filter(|first| known[..*first].contains(&Probe::Unrun))
        {
            notes.push(format!(
                "The range has no lower bound, so the search went back only to {}; --sweep goes on.",
                line.revision(first)
            ));
        }
        let leaps = boundaries
            .iter()
            .map(|(boundary, _)| boundary)
            .filter(|boundary| {
                let releases = boundary.before.release().zip(boundary.after.release());
                boundary.untested.is_empty()
                    && releases.is_some_and(|(before, after)| !after.follows(before))
            });
        let leaps = leaps
            .map(|boundary| format!("{} and {}", boundary.before, boundary.after))
            .join(", or between ");
        if !leaps.is_empty() {
            notes.push(format!(
                "This range or source has no release between {leaps}; the change may lie in one."
            ));
        }
        if all.iter().any(is_unknown) {
            notes.push(
                "Versions that fail in another way count as neither having the symptom nor lacking it."
                    .to_owned(),
            );
        }
        let still_there = judged.last().is_some_and(|last| is_bug(&last.outcome));
        Self {
            segments: all.iter().map(segment).collect(),
            headline: headline(prober, &boundaries, &judged, still_there),
            incomplete: unavailable
                .iter()
                .any(|at| !all.iter().any(|stretch| stretch.range.contains(at))),
            boundaries,
            notes,
        }
    }
}

/// What sets an outcome apart from the others on the line, if its own summary does not.
fn summary(outcome: &Outcome, all: &[Stretch]) -> String {
    let others = all
        .iter()
        .map(|stretch| &stretch.outcome)
        .filter(|other| other.id != outcome.id)
        .collect_vec();
    let shared = others
        .iter()
        .filter(|other| other.summary == outcome.summary && other.status == outcome.status)
        .collect_vec();
    let telling = outcome.status != Status::Ok && shared.is_empty();
    let rivals = if shared.is_empty() {
        others.iter().collect()
    } else {
        shared
    };
    let own = outcome
        .facts
        .iter()
        .filter(|fact| rivals.iter().any(|other| !other.facts.contains(fact)))
        .cloned()
        .collect_vec();
    let text = match outcome.status {
        _ if telling || rivals.is_empty() => outcome.summary.clone(),
        // Facts that every version shows are not what a timeline is about.
        Status::Ok if others.iter().all(|other| other.status != Status::Ok) => {
            Outcome::new(
                Status::Ok,
                own.into_iter()
                    .filter(|fact| fact.kind != crate::outcome::Kind::Change)
                    .collect(),
            )
            .summary
        }
        Status::Ok => Outcome::new(Status::Ok, own).summary,
        _ => own.first().map_or_else(
            || outcome.summary.clone(),
            |fact| crate::text::collapse(&fact.to_string()),
        ),
    };
    if outcome.symptom == Some(Symptom::Unknown) {
        format!("another failure: {text}")
    } else {
        text
    }
}

/// Whether `after` opens a newer release line, and came out before the fix did in the older one.
fn predates(before: &Revision, after: &Revision, fixed: Option<u64>, opened: Option<u64>) -> bool {
    let lines = before
        .release()
        .zip(after.release())
        .map(|(before, after)| (before.line(), after.line()));
    lines.is_some_and(|(before, after)| before != after)
        && opened
            .zip(fixed)
            .is_some_and(|(opened, fixed)| opened <= fixed)
}

fn headline(
    prober: &Prober,
    boundaries: &[(Boundary, [usize; 2])],
    judged: &[&Stretch],
    still_there: bool,
) -> String {
    let line = prober.line;
    let (Some(first), Some(last)) = (judged.first(), judged.last()) else {
        return "Every version that was run fails in another way, so nothing can be said about the symptom."
            .to_owned();
    };
    let (oldest, newest) = (
        line.revision(*first.range.start()),
        line.revision(*last.range.end()),
    );
    if boundaries.is_empty() {
        let known = prober.known();
        let tested = judged
            .iter()
            .flat_map(|stretch| &known[stretch.range.clone()])
            .filter_map(Probe::shown)
            .count();
        return match line.cells.len() - tested {
            0 => format!(
                "Nothing changed in the range: all {tested} versions from {oldest} to {newest} have the same outcome."
            ),
            others => format!(
                "Nothing changed in the {tested} versions that were judged. That proves nothing about the {}.",
                count(others, "other")
            ),
        };
    }
    let mut introduced = false;
    let phrases = boundaries.iter().map(|(boundary, _)| {
        let at = list(boundary.untested.iter().chain([&boundary.after]), "or");
        let at = if boundary.untested.len() > 2 {
            format!("one of {} to {}", boundary.untested[0], boundary.after)
        } else {
            at
        };
        let again = introduced;
        introduced |= boundary.turn != BoundaryKind::Changed;
        match boundary.turn {
            BoundaryKind::Introduced if again => format!("back in {at}"),
            BoundaryKind::Introduced => format!("introduced in {at}"),
            BoundaryKind::Gone if !again => format!("there from {oldest}, gone in {at}"),
            BoundaryKind::Gone => format!("gone in {at}"),
            BoundaryKind::PredatesFix => format!("also in {at}, which is older than that fix"),
            BoundaryKind::FirstSeen => format!("first seen in {at}, after another failure"),
            BoundaryKind::LastSeen => {
                format!("last seen in {}, then another failure", boundary.before)
            }
            BoundaryKind::Changed => format!("changed in {at}"),
        }
    });
    let sentence = phrases
        .collect_vec()
        .into_iter()
        .chain(
            (still_there && newest != &boundaries[boundaries.len() - 1].0.after)
                .then(|| format!("still in {newest}")),
        )
        .join(", ");
    format!("{}{}.", sentence[..1].to_uppercase(), &sentence[1..])
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::backported_after_the_next_line_opened("1.9.8", "1.10.0", Some(200), Some(100), true)]
    #[case::the_next_line_came_later_and_broke_it_again(
        "1.9.8",
        "1.10.0",
        Some(100),
        Some(200),
        false
    )]
    #[case::within_one_line("1.9.7", "1.9.8", Some(200), Some(100), false)]
    #[case::no_dates("1.9.8", "1.10.0", None, None, false)]
    fn a_backport_is_no_reintroduction(
        #[case] before: &str,
        #[case] after: &str,
        #[case] fixed: Option<u64>,
        #[case] opened: Option<u64>,
        #[case] want: bool,
    ) {
        assert_eq!(
            predates(
                &before.parse().unwrap(),
                &after.parse().unwrap(),
                fixed,
                opened
            ),
            want
        );
    }
}
