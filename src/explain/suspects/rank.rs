//! Orders commits by how well they fit a bug. This is pure.
//!
//! A commit's score is its text similarity, scaled so that the best has 1, plus a weight for each
//! piece of direct evidence.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::clues::Clues;
use super::digest::{CommitDigest, Field};
use crate::explain::schema::Relevance;
use crate::text::{list, shorten};

/// The usual parameters of BM25: how soon repeats of a term stop counting, and how much a long
/// text is discounted.
const SATURATION: f64 = 1.2;
const LENGTH_DISCOUNT: f64 = 0.75;
/// Evidence with at least this weight is more than a hint.
const STRONG: f64 = 0.5;
/// With no such evidence, the first commit has to lead by this factor not to be called weak.
const CLEAR_LEAD: f64 = 1.5;

/// A kind of direct evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum EvidenceKind {
    Message,
    TestedMessage,
    Schema,
    Stack,
    Dependency,
    ResourceFile,
}

/// One reason to suspect a commit.
struct Evidence {
    kind: EvidenceKind,
    weight: f64,
    reason: String,
}

/// A commit's place in the ranking.
#[derive(Debug)]
pub struct Ranked {
    /// Its position in the list of digests.
    pub commit: usize,
    pub why: Vec<String>,
    pub is_weak: bool,
    score: f64,
}

/// Ranks the commits that change the program, the most likely first. `is_in_both` says that a
/// commit was backported to the older version, which makes it an unlikely cause.
pub fn rank(
    digests: &[CommitDigest],
    clues: &Clues,
    is_in_both: impl Fn(usize) -> bool,
) -> Vec<Ranked> {
    let candidates = digests
        .iter()
        .positions(CommitDigest::changes_program)
        .collect_vec();
    let digests = candidates
        .iter()
        .map(|commit| &digests[*commit])
        .collect_vec();
    let similarities = similarities(&digests, clues);
    let best_similarity = similarities
        .iter()
        .map(Similarity::total)
        .fold(f64::MIN_POSITIVE, f64::max);
    let mut evidence = digests
        .iter()
        .map(|digest| evidence(digest, clues))
        .collect_vec();
    discount_later_schema_changes(&mut evidence);
    discount_common_evidence(&mut evidence);

    let mut ranking = Vec::new();
    for (commit, similarity, evidence) in itertools::izip!(candidates, similarities, evidence) {
        let direct: f64 = evidence.iter().map(|evidence| evidence.weight).sum();
        let score = similarity.total() / best_similarity + direct;
        let is_weak = evidence.iter().all(|evidence| evidence.weight < STRONG);
        let mut why = evidence
            .into_iter()
            .sorted_by(|one, other| other.weight.total_cmp(&one.weight))
            .map(|evidence| evidence.reason)
            .collect_vec();
        why.extend(similarity.reason(clues));
        ranking.push(Ranked {
            commit,
            why,
            is_weak,
            score: if is_in_both(commit) {
                score / 3.0
            } else {
                score
            },
        });
    }
    ranking.sort_by(|one, other| other.score.total_cmp(&one.score));
    match &mut ranking[..] {
        [only] => {
            only.is_weak = false;
            only.why.insert(
                0,
                "it is the only commit that changes the program".to_owned(),
            );
        }
        [first, second, ..] if first.score > second.score * CLEAR_LEAD => first.is_weak = false,
        _ => {}
    }
    for ranked in &mut ranking {
        if ranked.why.is_empty() {
            ranked
                .why
                .push("it changes the program, but nothing ties it to the symptom".to_owned());
        }
    }
    ranking
}

/// Of the commits that add or remove one name, the first is the one that changed the schema.
fn discount_later_schema_changes(oldest_first: &mut [Vec<Evidence>]) {
    let mut seen = BTreeSet::new();
    for evidence in oldest_first.iter_mut().flatten() {
        if evidence.kind == EvidenceKind::Schema && !seen.insert(evidence.reason.clone()) {
            evidence.weight /= 2.0;
        }
    }
}

/// Evidence that many commits have says less about each.
fn discount_common_evidence(all: &mut [Vec<Evidence>]) {
    let mut weights: BTreeMap<EvidenceKind, Vec<f64>> = BTreeMap::new();
    for evidence in all.iter().flatten() {
        weights
            .entry(evidence.kind)
            .or_default()
            .push(evidence.weight);
    }
    for evidence in all.iter_mut().flatten() {
        let as_strong = weights[&evidence.kind]
            .iter()
            .filter(|weight| **weight >= evidence.weight);
        evidence.weight /= (as_strong.count() as f64).powf(0.3);
    }
}

/// The strongest evidence of each kind.
fn evidence(digest: &CommitDigest, clues: &Clues) -> Vec<Evidence> {
    let mut all = Vec::new();
    let mut add = |kind, weight: f64, reason: String| {
        all.push(Evidence {
            kind,
            weight,
            reason,
        })
    };
    let [_, newer_messages] = &clues.messages;
    for (quote, added) in &digest.quotes {
        let (weight, verb) = match (added.signum(), newer_messages.contains(quote)) {
            (1, true) => (1.5, "adds"),
            (-1, false) => (1.5, "removes"),
            _ => (0.4, "changes code that prints"),
        };
        add(
            EvidenceKind::Message,
            weight,
            format!("it {verb} the text \"{}\"", shorten(quote, 80)),
        );
    }
    for quote in &digest.quotes_in_tests {
        add(
            EvidenceKind::TestedMessage,
            0.3,
            format!("its tests have the text \"{}\"", shorten(quote, 80)),
        );
    }
    for (name, relevance) in &clues.schema_names {
        let Some(added) = digest.schema_names.get(name) else {
            continue;
        };
        let weight = if *relevance == Relevance::InSymptom {
            1.0
        } else {
            0.5
        };
        let (weight, verb) = match added.signum() {
            1 => (weight, "adds"),
            -1 => (weight, "removes"),
            _ => (weight / 2.0, "changes code for"),
        };
        add(
            EvidenceKind::Schema,
            weight,
            format!("it {verb} {name}, which changed in the schema"),
        );
    }
    for (position, entry) in clues.stack.iter().enumerate() {
        let nearness = 1.0 / (1.0 + entry.depth as f64 / 3.0);
        if digest.stack_entries.contains(&position) {
            let reason = format!(
                "it changes {} in {}, which is in the panic's stack",
                entry.function, entry.file
            );
            add(EvidenceKind::Stack, 0.9 * nearness, reason);
        } else if digest.code_files.contains(&entry.file) {
            let reason = format!("it changes {}, which is in the panic's stack", entry.file);
            add(EvidenceKind::Stack, 0.3 * nearness, reason);
        }
    }
    for (module, depth) in &clues.dependencies {
        if let Some(version) = digest.upgrades.get(module) {
            let reason = format!("it moves {module}, which is in the panic's stack, to {version}");
            add(
                EvidenceKind::Dependency,
                1.3 / (1.0 + *depth as f64),
                reason,
            );
        }
    }
    for name in &clues.resource_types {
        if let Some(file) = digest.code_files.iter().find(|file| implements(file, name)) {
            add(
                EvidenceKind::ResourceFile,
                0.4,
                format!("it changes {file}, which is named for {name}"),
            );
        }
    }
    all.into_iter()
        .sorted_by(|one, other| {
            one.kind
                .cmp(&other.kind)
                .then(other.weight.total_cmp(&one.weight))
        })
        .dedup_by(|one, other| one.kind == other.kind)
        .collect()
}

/// Whether a file's path has every word of a resource's type, apart from the provider's name. So
/// `internal/service/s3/bucket.go` is named for `aws_s3_bucket`, and `bucket_acl.go` is not.
fn implements(path: &str, resource_type: &str) -> bool {
    let words = resource_type.split('_').skip(1).collect_vec();
    let file = path.trim_end_matches(".go");
    let file = ["_data_source", "_resource", "_ephemeral"]
        .iter()
        .fold(file, |file, suffix| file.trim_end_matches(suffix));
    let parts = file.split(['/', '_']).collect_vec();
    parts.last() == words.last() && words.iter().all(|word| parts.contains(word))
}

/// How much the text of one commit resembles the bug.
#[derive(Default, Clone)]
struct Similarity {
    by_field: [f64; Field::ALL.len()],
    /// By the term's position in the query.
    by_term: BTreeMap<usize, f64>,
}

impl Similarity {
    fn total(&self) -> f64 {
        self.by_field.iter().sum()
    }

    /// Names the fields and the words that count most.
    fn reason(&self, clues: &Clues) -> Option<String> {
        let mut words: Vec<String> = Vec::new();
        for (term, _) in self
            .by_term
            .iter()
            .sorted_by(|one, other| other.1.total_cmp(one.1))
        {
            let word = clues.query.terms[*term].text.to_lowercase();
            if words.len() < 4
                && !words
                    .iter()
                    .any(|known| known.contains(&word) || word.contains(known))
            {
                words.push(word);
            }
        }
        if words.is_empty() {
            return None;
        }
        let fields = Field::ALL
            .into_iter()
            .filter(|field| self.by_field[*field as usize] > self.total() / 6.0)
            .map(|field| match field {
                Field::Message => "message",
                Field::Changelog => "changelog entry",
                Field::Places | Field::Code => "code",
                Field::Tests => "tests",
            })
            .dedup();
        let words = words.iter().map(|word| format!("\"{word}\"")).join(", ");
        Some(format!(
            "words of the bug are in its {}: {words}",
            list(fields, "and")
        ))
    }
}

fn field_weight(field: Field) -> f64 {
    match field {
        Field::Message => 1.5,
        Field::Changelog | Field::Places => 1.0,
        Field::Code => 0.6,
        Field::Tests => 0.4,
    }
}

/// BM25 of each field against the query.
fn similarities(digests: &[&CommitDigest], clues: &Clues) -> Vec<Similarity> {
    let mut similarities = vec![Similarity::default(); digests.len()];
    let commits = digests.len() as f64;
    for field in Field::ALL {
        let texts = digests
            .iter()
            .map(|digest| digest.field(field))
            .collect_vec();
        let lengths = texts
            .iter()
            .map(|text| f64::from(text.length))
            .filter(|length| *length > 0.0);
        let mean_length = lengths.clone().sum::<f64>() / lengths.count().max(1) as f64;
        let commits_with = texts.iter().flat_map(|text| text.counts.keys()).counts();
        for (text, similarity) in texts.iter().zip(&mut similarities) {
            let relative_length = f64::from(text.length) / mean_length;
            let damping = SATURATION * (1.0 - LENGTH_DISCOUNT + LENGTH_DISCOUNT * relative_length);
            for (term, count) in &text.counts {
                let (count, others) = (f64::from(*count), commits_with[term] as f64);
                let rarity = (1.0 + (commits - others + 0.5) / (others + 0.5)).ln();
                let weight = field_weight(field) * clues.query.terms[*term].weight;
                let score = weight * rarity * count / (count + damping);
                similarity.by_field[field as usize] += score;
                *similarity.by_term.entry(*term).or_default() += score;
            }
        }
    }
    similarities
}
