//! Answers a request from a recording.
//!
//! Another version may read more or less often, and Terraform handles resources in any order, so
//! replies cannot simply be served in sequence. A read gets the reply from the matching point in
//! the recording. That point follows from the current step, and from which of the recorded writes
//! to the same object the cell has made.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::axis::StepId;
use crate::scenario::{CanonicalRequest, Recorded};
use crate::text::regex;

/// One host's recording, and how far a cell has come through it.
pub struct Replay {
    /// The indexes of each request in the recording.
    indexes: HashMap<CanonicalRequest, Vec<usize>>,
    writes: Vec<Write>,
    served: Vec<bool>,
}

/// A recorded request that changed something.
struct Write {
    index: usize,
    /// The names and ids in it and in its reply.
    words: HashSet<String>,
}

impl Replay {
    pub fn new(recorded: &[Recorded]) -> Self {
        let indexes = recorded
            .iter()
            .enumerate()
            .map(|(index, entry)| (entry.request.clone().canonical(), index));
        let writes = recorded
            .iter()
            .enumerate()
            .filter(|(_, entry)| entry.request.is_write());
        let writes = writes.map(|(index, Recorded { request, body, .. })| {
            let reply = body
                .as_ref()
                .and_then(|body| body.text())
                .unwrap_or_default();
            Write {
                index,
                words: [&*request.target, &request.body, reply]
                    .into_iter()
                    .flat_map(words)
                    .collect(),
            }
        });
        Self {
            indexes: indexes.into_group_map(),
            writes: writes.collect(),
            served: vec![false; recorded.len()],
        }
    }

    /// The index of the reply to `request`, in a cell that has entered `steps`.
    pub fn reply(
        &mut self,
        recorded: &[Recorded],
        request: &CanonicalRequest,
        steps: &[StepId],
    ) -> Option<usize> {
        let indexes = self.indexes.get(request)?;
        let index = if request.is_write() {
            let in_this_step = |index: &usize| steps.last() == Some(&recorded[*index].step);
            let fresh = indexes.iter().copied().filter(|index| !self.served[*index]);
            fresh
                .clone()
                .find(in_this_step)
                .or(fresh.min())
                .or(indexes.last().copied())?
        } else {
            self.read(recorded, request, indexes, steps)?
        };
        self.served[index] = true;
        Some(index)
    }

    fn read(
        &self,
        recorded: &[Recorded],
        request: &CanonicalRequest,
        indexes: &[usize],
        steps: &[StepId],
    ) -> Option<usize> {
        let subject = subject(request);
        let related = self
            .writes
            .iter()
            .filter(|write| !write.words.is_disjoint(&subject));
        let mut related = related.map(|write| write.index).collect_vec();
        // A listing names no object, so any write may affect it.
        let named = !related.is_empty();
        if !named {
            related = self.writes.iter().map(|write| write.index).collect();
        }
        let writes_before = |index: usize| related.partition_point(|write| *write < index);
        let made = |writes: &[usize]| writes.iter().filter(|write| self.served[**write]).count();

        // A stretch is a run of replies with no related write between them. Its replies differ
        // only when the client was polling.
        let stretches = indexes.chunk_by(|one, other| {
            (writes_before(*one), &recorded[*one].step)
                == (writes_before(*other), &recorded[*other].step)
        });
        let (mut current, mut passed) = (None::<&[usize]>, 0);
        for stretch in stretches {
            let between = &related[passed..writes_before(stretch[0])];
            let begun = steps.contains(&recorded[stretch[0]].step);
            let used_up =
                current.is_none_or(|current| current.iter().all(|index| self.served[*index]));
            let reached = match made(between) {
                _ if between.is_empty() => begun || current.is_none(),
                all if all == between.len() => true,
                0 => current.is_none() && !named,
                // Some were made. The rest may belong to another resource that is still waiting.
                _ => used_up || stretch.iter().any(|index| self.served[*index]),
            };
            if reached {
                (current, passed) = (Some(stretch), passed + between.len());
            }
        }
        // There is no reply if the object was written later, and never read again.
        let overwrites = |write: &usize| {
            self.served[*write]
                && request.action().is_none()
                && recorded[*write].request.target == request.target
        };
        let current = current.filter(|_| !related[passed..].iter().any(overwrites))?;
        current
            .iter()
            .find(|index| !self.served[**index])
            .or(current.last())
            .copied()
    }
}

fn words(text: &str) -> impl Iterator<Item = String> {
    regex!(r"%[0-9A-Fa-f]{2}|[^\w.-]")
        .split(text)
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
}

/// The words that say what a read is about: the end of its path, and the values that it sends.
fn subject(request: &CanonicalRequest) -> HashSet<String> {
    let query = request
        .target
        .split_once('?')
        .map_or("", |(_, query)| query);
    let fields = [query, &request.body]
        .into_iter()
        .flat_map(|text| url::form_urlencoded::parse(text.as_bytes()));
    let values =
        fields.filter(|(name, _)| !regex!("(?i)^(?:action|(?:api-)?version)$").is_match(name));
    let in_json = regex!(r#"[:\[,]"([^"]+)"[,\]}]"#)
        .captures_iter(&request.body)
        .map(|found| found[1].to_owned());
    let last_segment = request
        .path()
        .rsplit('/')
        .find(|segment| !segment.is_empty())
        .map(str::to_owned);
    let values = values
        .map(|(_, value)| value.into_owned())
        .chain(in_json)
        .chain(last_segment);
    values
        .filter_map(|value| words(&value).last())
        .filter(|word| !matches!(&**word, "true" | "false"))
        .collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// `STEP METHOD TARGET`, with commas between.
    fn parse(script: &str) -> Vec<Recorded> {
        let entry = |text: &str| {
            let (step, method, target) = text.split_whitespace().collect_tuple().unwrap();
            let request = CanonicalRequest {
                method: method.into(),
                target: target.into(),
                operation: None,
                body: String::new(),
            };
            Recorded {
                step: step.parse().unwrap(),
                request,
                status: Default::default(),
                headers: Default::default(),
                body: None,
            }
        };
        script.split(',').map(entry).collect()
    }

    #[rstest]
    #[case::more_reads(
        "a GET /x, a PUT /x, a GET /x",
        "a GET /x, a GET /x, a PUT /x, a GET /x, a GET /x",
        "0 0 1 2 2"
    )]
    #[case::fewer_reads("a GET /x, a GET /x, a PUT /x, a GET /x", "a PUT /x, a GET /x", "2 3")]
    #[case::polling(
        "a PUT /x, a GET /x, a GET /x",
        "a PUT /x, a GET /x, a GET /x, a GET /x",
        "0 1 2 2"
    )]
    #[case::other_order(
        "a GET /x, a PUT /x, a PUT /y, a GET /x",
        "a PUT /y, a GET /x, a PUT /x, a GET /x",
        "2 0 1 3"
    )]
    #[case::neighbour_is_late(
        "a GET /x, a PUT /x, a PUT /y, a GET /x",
        "a PUT /x, a GET /x",
        "1 3"
    )]
    #[case::drift_waits_for_its_step("a GET /x, b GET /x", "a GET /x, a GET /x, b GET /x", "0 0 1")]
    #[case::update_not_made(
        "a PUT /x, a GET /x, b PATCH /x, b GET /x",
        "a PUT /x, b GET /x, b GET /x",
        "0 1 1"
    )]
    #[case::never_read_before_it_existed("a PUT /x, a GET /x", "a GET /x", "-")]
    #[case::never_read_after_the_write("a GET /x, a DELETE /x", "a DELETE /x, a GET /x", "1 -")]
    #[case::unknown("a GET /x", "a GET /y, a PUT /x", "- -")]
    fn replies_follow_the_writes(#[case] recording: &str, #[case] calls: &str, #[case] want: &str) {
        let recorded = parse(recording);
        let (mut replay, mut steps) = (Replay::new(&recorded), Vec::new());
        let mut indexes = parse(calls).into_iter().map(|call| {
            steps.push(call.step);
            replay
                .reply(&recorded, &call.request, &steps)
                .map_or("-".to_owned(), |index| index.to_string())
        });
        assert_eq!(indexes.join(" "), want);
    }
}
