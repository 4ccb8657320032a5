//! What nothing refers to any more: files, resources in a state, recorded replies and hosts. Each
//! kind is one part, since nearly always all of it can go.

use serde_json::Value;

use super::blocks::Blocks;
use super::cut::{self, Cut, Part, address_in_state, everywhere, state_resources};
use super::trace::Trace;
use crate::configuration::parse;

/// The files and the resources in a state that seem unused. `clues` is the text of the facts that must stay.
pub fn of_files(document: &Value, clues: &str) -> Vec<Part> {
    let (mut empty, mut only_requirements, mut unnamed) = (Vec::new(), Vec::new(), Vec::new());
    // Whatever could name a file: the configuration, and the scenario's other keys.
    let mut settings = document.clone();
    settings["files"].take();
    let mut code = settings.to_string();
    for source in cut::sources(document) {
        if !source.path.is_configuration() {
            continue;
        }
        code += source.text;
        let Some(root) = parse(&source.path, source.text) else {
            continue;
        };
        let blocks = root.children().iter();
        let mut blocks = blocks
            .filter(|block| block.name != "locals" || !block.children().is_empty())
            .peekable();
        if blocks.peek().is_none() {
            empty.push(Cut::Entry(source.entry));
        } else if blocks.all(|block| block.name == "terraform") {
            only_requirements.push(Cut::Entry(source.entry));
        }
    }
    for (entry, path) in cut::files(document) {
        let name = path.rsplit('/').next().unwrap_or_default();
        let is_read_by_core = [".tf", ".tofu", ".terraform"]
            .iter()
            .any(|part| name.contains(part));
        if !is_read_by_core && !code.contains(name) {
            unnamed.push(Cut::Entry(entry));
        }
    }

    let blocks = Blocks::of(document);
    let (addresses, mut orphans) = (blocks.addresses(), Vec::new());
    for (file, at, resource) in state_resources(document) {
        let address = address_in_state(&resource);
        if !addresses.contains(address.as_str()) && !clues.contains(&address) {
            orphans.push(Cut::Inner(file, at));
        }
    }
    parts([empty, only_requirements, unnamed, orphans])
}

/// The recorded replies that `trace` did not use, and the hosts that then answer nothing.
pub fn of_hosts(document: &Value, trace: &Trace) -> Vec<Part> {
    let (mut replies, mut hosts) = (Vec::new(), Vec::new());
    for (host, name) in everywhere(document, &["hosts/*"]) {
        let recorded = host.select(document, "recorded/*");
        let is_used = |position: usize| trace.replayed.contains(&(name.clone(), position));
        for (position, (reply, _)) in recorded.iter().enumerate() {
            if !is_used(position) {
                replies.push(Cut::Entry(reply.clone()));
            }
        }
        let has = |key: &str| !host.select(document, &format!("{key}/*")).is_empty();
        if !has("routes") && !has("faults") && !(0..recorded.len()).any(is_used) {
            hosts.push(Cut::Entry(host));
        }
    }
    parts([replies, hosts])
}

fn parts(kinds: impl IntoIterator<Item = Vec<Cut>>) -> Vec<Part> {
    let kinds = kinds.into_iter().filter(|cuts| !cuts.is_empty());
    kinds.map(Part::from).collect()
}
