//! Replays a recording with no grant, and compares that with the real run.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::matrix::Cell;
use crate::outcome::Outcome;
use crate::runner::{Attempt, Scheduler, Session};
use crate::secrets::{Redactor, Scrubber};
use crate::text::regex;

/// The outcome of the `real` run, and how the replay of `cell` differs from it.
pub(super) async fn replay(
    session: &Session,
    cell: &Cell,
    real: &Attempt,
    scrubber: &mut Scrubber,
) -> Result<(Outcome, Vec<String>)> {
    let _task = session.events.task("Replaying the recording offline");
    let offline = session.without_grants()?;
    let scheduler = Scheduler::new(&offline, cell.file.scenario.clone());
    let redactor = Redactor::new(cell.scenario(), &[])?;
    let compare = async {
        let mut differences = Vec::new();
        // A second run shows which values vary by themselves.
        for runs in 1..=2 {
            scheduler.observe(cell, runs).await?;
            differences = compare(
                &scheduler.observations.outcome_of(real),
                &scheduler.observations.result(cell).1,
                // The replay hides the made-up secrets, also where the real run showed the real text.
                |line| redactor.text(&scrubber.text("results", line)).into_owned(),
            );
            if differences.is_empty() {
                break;
            }
        }
        anyhow::Ok((scheduler.observations.outcome_of(real), differences))
    };
    let compared = compare.await;
    offline.close().await;
    compared
}

fn compare(
    real: &Outcome,
    replayed: &Outcome,
    mut as_replayed: impl FnMut(&str) -> String,
) -> Vec<String> {
    if replayed.status == crate::scenario::Status::Unavailable {
        return vec![replayed.summary.clone()];
    }
    let lines = |outcome: &Outcome, text: String| -> BTreeSet<String> {
        let text = format!("status {}\n{text}", outcome.status);
        without_labels(&text).lines().map(str::to_owned).collect()
    };
    let (one, other) = (lines(real, real.lines()), lines(replayed, replayed.lines()));
    let (only_real, only_replayed) = (one.difference(&other), other.difference(&one));
    let only_real: BTreeSet<_> = only_real
        .map(|line| without_labels(&as_replayed(line)))
        .collect();
    let only_replayed: BTreeSet<_> = only_replayed.cloned().collect();
    (only_real
        .difference(&only_replayed)
        .map(|line| format!("only in the real run: {line}")))
    .chain(
        only_replayed
            .difference(&only_real)
            .map(|line| format!("only in the replay: {line}")),
    )
    .collect()
}

/// A secret and its made-up value are redacted under different labels.
fn without_labels(text: &str) -> String {
    regex!("<[^<>\n]*>").replace_all(text, "<>").into_owned()
}
