//! Adds exchanges to a scenario. Those that its recording can already answer are left out, and the
//! ids of this run get the names that they have there.

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;

use super::exchange::Exchange;
use super::ids::Pseudonyms;
use super::minted::MintedIds;
use super::web_tokens;
use crate::network::{Generated, Replay};
use crate::scenario::{HostPattern, Recorded, Scenario};

/// Returns a copy of the `earlier` recording to add to, and gives the ids of `run` the made-up
/// values that they have there.
pub(super) fn start(earlier: &Scenario, run: &Scenario, ids: &mut Pseudonyms) -> Result<Scenario> {
    let mut scenario = earlier.clone();
    for entry in earlier.hosts.values().flat_map(|host| &host.recorded) {
        ids.reserve(&reply(entry));
    }
    for (path, made_up) in earlier.files.texts() {
        ids.reserve(made_up);
        if let Some(real) = run.files.0.get(path).and_then(|file| file.text()) {
            ids.align(real, made_up);
        }
    }
    for (name, real) in &run.env {
        let made_up = scenario
            .env
            .entry(name.clone())
            .or_insert_with(|| real.clone());
        if made_up != real && real.as_str().len() >= super::DISTINCT {
            ids.replace_text(real.as_str(), made_up.as_str());
        }
    }
    // The ids that are there are made up already.
    ids.keep(&serde_json::to_string(earlier)?);
    for (_, text) in earlier.files.texts() {
        ids.keep(text);
    }
    Ok(scenario)
}

fn reply(entry: &Recorded) -> String {
    let body = entry
        .body
        .as_ref()
        .map(|body| String::from_utf8_lossy(&body.content))
        .unwrap_or_default();
    format!("{}\n{body}", entry.headers.values().format("\n"))
}

/// One host's earlier recording, and what this run adds to it.
struct Merge {
    earlier: Vec<Recorded>,
    replay: Replay,
    /// How many of the earlier exchanges this run has come past.
    passed: usize,
    /// Whether this run made a write that the earlier one did not, and so may read other things.
    diverged: bool,
    added: Vec<(usize, Recorded)>,
}

/// Returns how many exchanges were added. Their ids are learned, and not yet replaced.
pub(super) fn add(
    scenario: &mut Scenario,
    exchanges: Vec<Exchange>,
    ids: &mut Pseudonyms,
) -> Result<usize> {
    let whole = serde_json::to_string(&*scenario)?;
    for (_, text) in scenario.files.texts() {
        ids.learn(text);
    }
    ids.learn(&whole);
    let mut merges = indexmap::IndexMap::<HostPattern, Merge>::new();
    let (mut steps, mut generated) = (Vec::new(), Generated::new(&scenario.hosts));
    let mut minted = MintedIds::new(&whole);
    for Exchange {
        host,
        port,
        mut entry,
    } in exchanges
    {
        let sent = format!("{host} {} {}", entry.request.target, entry.request.body);
        for (id, earlier) in minted.sent_in(&sent) {
            ids.pair(&id, &earlier);
        }
        ids.learn_sent(
            &percent_encoding::percent_decode_str(&sent).decode_utf8_lossy(),
            &whole,
        );
        ids.rewrite_all(&mut entry.request)?;
        generated.learn(&ids.rewrite(&host), &entry.request.clone().canonical());
        for (live, recorded) in generated.pairs() {
            ids.replace_text(live, recorded);
        }
        ids.rewrite_all(&mut entry.request)?;
        entry.request = entry.request.canonical();
        let name: HostPattern = ids
            .rewrite(&host)
            .parse()
            .map_err(|error| anyhow!("{error}"))?;
        let host = scenario.hosts.entry(name.clone()).or_default();
        host.faults.no_such_host = false;
        super::open_port(host, port, merges.contains_key(&name));
        let merge = merges.entry(name).or_insert_with(|| {
            let earlier = host.recorded.clone();
            Merge {
                replay: Replay::new(&earlier),
                earlier,
                passed: 0,
                diverged: false,
                added: Vec::new(),
            }
        });
        if steps.last() != Some(&entry.step) {
            steps.push(entry.step.clone());
        }
        let known = merge.replay.reply(&merge.earlier, &entry.request, &steps);
        if let Some(place) = known {
            ids.align(&reply(&entry), &reply(&merge.earlier[place]));
            minted.compare(&reply(&entry), &reply(&merge.earlier[place]));
            merge.passed = merge.passed.max(place + 1);
        }
        ids.learn(&reply(&entry));
        for token in web_tokens::find(&reply(&entry)) {
            ids.learn(&token.claim_values().join(" "));
        }
        if known.is_none() || (merge.diverged && !entry.request.is_write()) {
            merge.diverged |= entry.request.is_write();
            merge.added.push((merge.passed, entry));
        }
    }
    let mut count = 0;
    for (name, Merge { earlier, added, .. }) in merges {
        count += added.len();
        let all = added
            .into_iter()
            .merge_by(earlier.iter().cloned().enumerate(), |new, old| {
                new.0 <= old.0
            });
        let all = all.map(|(_, entry)| entry).collect_vec();
        ensure!(
            replies(&all, &earlier) == replies(&earlier, &earlier),
            "this run differs too much from the earlier one for {name} to answer both; record it to a file of its own"
        );
        scenario.hosts[&name].recorded = all;
    }
    Ok(count)
}

/// What `recording` answers to the requests of `run`.
fn replies<'a>(recording: &'a [Recorded], run: &[Recorded]) -> Vec<Option<&'a Recorded>> {
    let (mut replay, mut steps) = (Replay::new(recording), Vec::new());
    let answer = |entry: &Recorded| {
        if steps.last() != Some(&entry.step) {
            steps.push(entry.step.clone());
        }
        replay
            .reply(recording, &entry.request, &steps)
            .map(|place| &recording[place])
    };
    run.iter().map(answer).collect()
}
