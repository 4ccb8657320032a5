//! How the two sides of a boundary differ on the network.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Cause, CauseKind, Side};
use crate::text::{list_first, shorten};

const MAX_NAMED: usize = 5;
/// A ClientHello varies by a few bytes with the host's name and the Go version.
const HELLO_SLACK: usize = 200;

pub fn differences(before: &Side, after: &Side) -> Vec<Cause> {
    let mut texts = Vec::new();
    if let (Some(old), Some(new)) = (largest_hello(before), largest_hello(after))
        && old.abs_diff(new) > HELLO_SLACK
    {
        texts.push(format!(
            "the TLS ClientHello is {new} bytes instead of {old}"
        ));
    }
    for (side, other) in [(after, before), (before, after)] {
        let only_here = requests(side)
            .difference(&requests(other))
            .map(|request| shorten(request, 120))
            .collect_vec();
        if !only_here.is_empty() {
            let named = list_first(&only_here, MAX_NAMED);
            texts.push(format!("only {} requests {named}", side.revision));
        }
    }
    texts
        .into_iter()
        .map(|text| Cause::candidate(CauseKind::Traffic, text))
        .collect()
}

fn largest_hello(side: &Side) -> Option<usize> {
    let handshakes = side.steps.iter().flat_map(|step| &step.network.handshakes);
    handshakes.map(|handshake| handshake.hello_bytes).max()
}

fn requests(side: &Side) -> BTreeSet<String> {
    let requests = side.steps.iter().flat_map(|step| &step.network.requests);
    requests.map(ToString::to_string).collect()
}
