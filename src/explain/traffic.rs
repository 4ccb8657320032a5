//! How the two sides of a boundary differ on the network.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Side;
use crate::text::shorten;

const NAMED: usize = 5;
/// A ClientHello varies by a few bytes with the host's name and the Go version.
const HELLO_SLACK: usize = 200;

pub fn differences(before: &Side, after: &Side) -> Vec<String> {
    let logs = |side: &'_ Side| {
        side.result
            .steps
            .iter()
            .map(|step| step.network.clone())
            .collect_vec()
    };
    let [old, new] = [logs(before), logs(after)];
    let mut found = Vec::new();
    let [old_hello, new_hello] = [&old, &new].map(|logs| {
        logs.iter()
            .flat_map(|log| &log.handshakes)
            .map(|handshake| handshake.hello_bytes)
            .max()
    });
    if let Some((old, new)) = old_hello
        .zip(new_hello)
        .filter(|(old, new)| old.abs_diff(*new) > HELLO_SLACK)
    {
        found.push(format!(
            "the TLS ClientHello is {new} bytes instead of {old}"
        ));
    }
    let [old, new] = [old, new].map(|logs| {
        logs.iter()
            .flat_map(|log| &log.requests)
            .map(ToString::to_string)
            .collect::<BTreeSet<_>>()
    });
    for (side, own, other) in [(after, &new, &old), (before, &old, &new)] {
        let only = own
            .difference(other)
            .map(|request| shorten(request, 120))
            .collect_vec();
        let more = only
            .len()
            .checked_sub(NAMED)
            .filter(|more| *more > 0)
            .map(|more| format!("and {more} more"));
        if !only.is_empty() {
            found.push(format!(
                "only {} requests {}",
                side.revision,
                only.into_iter().take(NAMED).chain(more).join("; ")
            ));
        }
    }
    found
}
