//! From what the search saw to the segments, boundaries and notes of a result.

use itertools::Itertools;

use super::probe::{Class, Prober};
use super::search::Probe;
use super::verdict::{self, Stretch, Transition, Verdict};
use super::{Boundary, Segment};
use crate::axis::Revision;
use crate::outcome::{Fact, Kind, Outcome, Presence};
use crate::scenario::Status;
use crate::source::Release;
use crate::symptom::SymptomRecord;
use crate::text::collapse;

/// The most versions that could not run which get a note each.
const MAX_NOTED: usize = 10;

/// The history of the symptom along the range.
pub struct Timeline {
    pub segments: Vec<Segment>,
    /// Each with the positions of its two sides in the range.
    pub boundaries: Vec<(Boundary, [usize; 2])>,
    pub symptom: SymptomRecord,
    pub headline: String,
    pub advice: Option<String>,
    /// Something says what the bug is, and no version showed it.
    pub misses_symptom: bool,
    pub notes: Vec<String>,
    pub incomplete: bool,
}

impl Timeline {
    /// `releases` give the dates that tell a backport from a bug that came back.
    pub fn new(prober: &Prober, releases: &[Release]) -> Self {
        let (range, known) = (prober.range, prober.known());
        let (symptom, presences) = prober.symptom();
        let ran = known
            .iter()
            .positions(|probe| probe.shown().is_some())
            .collect_vec();
        let stretch = |positions: &[usize]| Stretch {
            range: positions[0]..=positions[positions.len() - 1],
            tested: positions.len(),
            outcome: prober.outcome(positions[0]),
            presence: presences[positions[0]],
        };
        let are_alike = |one: &usize, next: &usize| {
            known[*one] == known[*next] && presences[*one] == presences[*next]
        };
        let stretches = ran.chunk_by(are_alike).map(stretch).collect_vec();

        let published = |at: usize| {
            releases
                .iter()
                .find(|release| Some(&release.version) == range.revision(at).release())?
                .published
        };
        let predates_fix = |before: &Stretch, after: &Stretch| {
            let (fixed, opened) = (*before.range.start(), *after.range.start());
            predates(
                range.revision(*before.range.end()),
                range.revision(opened),
                published(fixed),
                published(opened),
            )
        };
        let transitions = verdict::transitions(&stretches, &predates_fix);
        let boundaries = transitions
            .iter()
            .map(|transition| (boundary(prober, transition), transition.sides()))
            .collect_vec();
        let symptom = symptom.record();
        let versions = (0..range.cells.len())
            .map(|at| range.revision(at).to_string())
            .collect_vec();
        let verdict = Verdict {
            versions: &versions,
            stretches: &stretches,
            transitions: &transitions,
            symptom: &symptom,
        };

        let missing_reported = match range.reported {
            Some(at) if known[at] == Probe::Unavailable => Some(versions[at].clone()),
            _ => range.missing_reported.as_ref().map(ToString::to_string),
        };
        let mut headline = verdict.headline();
        if let Some(version) = &missing_reported {
            headline = format!(
                "The reported version, {version}, could not be run, so the bug was not seen in it. {headline}"
            );
        }
        let is_in_a_stretch =
            |at: usize| stretches.iter().any(|stretch| stretch.range.contains(&at));
        let mut unavailable = known.iter().positions(|probe| *probe == Probe::Unavailable);
        Self {
            segments: stretches
                .iter()
                .map(|stretch| segment(prober, &known, stretch, &stretches))
                .collect(),
            notes: notes(prober, &known, &stretches, &boundaries),
            incomplete: missing_reported.is_some() || !unavailable.all(is_in_a_stretch),
            advice: verdict.advice(),
            misses_symptom: verdict.misses_symptom() && missing_reported.is_none(),
            headline,
            boundaries,
            symptom,
        }
    }
}

fn segment(prober: &Prober, known: &[Probe<Class>], stretch: &Stretch, all: &[Stretch]) -> Segment {
    let Stretch {
        range,
        outcome,
        presence,
        ..
    } = stretch;
    let revision = |at: usize| prober.range.revision(at).clone();
    let (tested, inferred): (Vec<_>, Vec<_>) =
        range.clone().partition(|at| known[*at].shown().is_some());
    let mut summary = summary(outcome, all);
    if *presence == Presence::Unknown && outcome.status != Status::Ok {
        summary.insert_str(0, "another failure: ");
    }
    Segment {
        first: revision(*range.start()),
        last: revision(*range.end()),
        status: outcome.status,
        outcome: outcome.id.clone(),
        summary,
        symptom: Some(*presence),
        tested: tested.into_iter().map(revision).collect(),
        inferred: inferred.into_iter().map(revision).collect(),
        rate: (outcome.status == Status::Flaky)
            .then(|| prober.rate(&prober.range.cells[range.clone()])),
    }
}

fn boundary(prober: &Prober, transition: &Transition) -> Boundary {
    let ([low, high], range) = (transition.sides(), prober.range);
    let mut confidence = None;
    for (stretch, other_side) in [(transition.after, low), (transition.before, high)] {
        if stretch.outcome.status == Status::Flaky {
            let rarer = prober.rate(&range.cells[stretch.range.clone()]).rarer();
            let runs = prober
                .scheduler
                .observations
                .runs(&range.cells[other_side].axes);
            confidence = Some(1.0 - (1.0 - rarer).powf(runs.into()));
        }
    }
    Boundary {
        before: range.revision(low).clone(),
        after: range.revision(high).clone(),
        untested: (low + 1..high)
            .map(|at| range.revision(at).clone())
            .collect(),
        turn: transition.kind,
        confidence,
        causes: Vec::new(),
        crash_site: None,
        history: Default::default(),
        compare: None,
    }
}

fn notes(
    prober: &Prober,
    known: &[Probe<Class>],
    stretches: &[Stretch],
    boundaries: &[(Boundary, [usize; 2])],
) -> Vec<String> {
    let range = prober.range;
    let unavailable = known
        .iter()
        .positions(|probe| *probe == Probe::Unavailable)
        .collect_vec();
    let mut notes = Vec::new();
    for at in unavailable.iter().take(MAX_NOTED) {
        notes.push(format!(
            "{} could not be run: {}",
            range.revision(*at),
            prober.outcome(*at).lines()
        ));
    }
    if unavailable.len() > MAX_NOTED {
        notes.push(format!("Nor could {} more.", unavailable.len() - MAX_NOTED));
    }
    if let Some(first) = stretches.first().map(|first| *first.range.start())
        && known[..first].contains(&Probe::Unrun)
    {
        let first = range.revision(first);
        notes.push(format!("The range has no lower bound, so the search went back only to {first}; --sweep goes on."));
    }
    let skips_releases = |boundary: &&Boundary| {
        let releases = boundary.before.release().zip(boundary.after.release());
        boundary.untested.is_empty()
            && releases.is_some_and(|(before, after)| !after.follows(before))
    };
    let gaps = boundaries
        .iter()
        .map(|(boundary, _)| boundary)
        .filter(skips_releases);
    let gaps = gaps
        .map(|boundary| format!("{} and {}", boundary.before, boundary.after))
        .join(", or between ");
    if !gaps.is_empty() {
        notes.push(format!(
            "This range or source has no release between {gaps}; the change may lie in one."
        ));
    }
    if stretches
        .iter()
        .any(|stretch| stretch.presence == Presence::Unknown)
    {
        notes.push(
            "Versions that fail in another way, or cannot read the configuration, count as neither having the \
             symptom nor lacking it."
                .to_owned(),
        );
    }
    notes
}

/// What sets `outcome` apart from the others in the range.
fn summary(outcome: &Outcome, all: &[Stretch]) -> String {
    let others = all
        .iter()
        .map(|stretch| &stretch.outcome)
        .filter(|other| other.id != outcome.id)
        .collect_vec();
    if outcome.status == Status::Ok && !others.is_empty() {
        // A cell that fails early lacks every later fact, which does not make those facts news.
        let succeeded = others
            .iter()
            .filter(|other| other.status == Status::Ok)
            .collect_vec();
        let is_news = |fact: &&Fact| {
            if succeeded.is_empty() {
                (fact.kind != Kind::Change || fact.alters_existing())
                    && others.iter().any(|other| !other.facts.contains(fact))
            } else {
                succeeded.iter().any(|other| !other.facts.contains(fact))
            }
        };
        return Outcome::new(
            Status::Ok,
            outcome.facts.iter().filter(is_news).cloned().collect(),
        )
        .summary;
    }
    let twins = others
        .iter()
        .filter(|other| other.summary == outcome.summary && other.status == outcome.status)
        .collect_vec();
    let differs = |fact: &&Fact| twins.iter().any(|twin| !twin.facts.contains(fact));
    match outcome
        .facts
        .iter()
        .filter(differs)
        .min_by_key(|fact| fact.rank())
    {
        Some(fact) if fact.headline() != outcome.summary => {
            format!("{} ({})", outcome.summary, collapse(&fact.to_string()))
        }
        _ => outcome.summary.clone(),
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
