//! Which folders a core reads when it is run in some of them.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::parse;
use crate::scenario::Files;

/// `roots`, and the folders of the local modules that they call, however indirectly.
pub fn reached_folders(files: &Files, roots: impl IntoIterator<Item = String>) -> BTreeSet<String> {
    let callers = files
        .texts()
        .filter(|(path, text)| path.is_configuration() && text.contains("module"));
    let by_folder = callers.into_group_map_by(|(path, _)| path.folder());
    let (mut reached, mut waiting) = (BTreeSet::new(), roots.into_iter().collect_vec());
    while let Some(folder) = waiting.pop() {
        if reached.insert(folder.clone()) {
            for root in by_folder
                .get(&*folder)
                .into_iter()
                .flatten()
                .filter_map(|(path, text)| parse(path, text))
            {
                let sources = root
                    .under("module")
                    .filter_map(|call| call.text_of("source"));
                let local = sources.filter(|source| source.starts_with('.'));
                waiting.extend(local.filter_map(|source| join(&folder, source)));
            }
        }
    }
    reached
}

/// Resolves `path` against `folder`. `None` if the result is outside the scenario's folder.
pub fn join(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}
