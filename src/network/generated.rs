//! Names that providers generate from the time and a counter, as for `name_prefix`.
//!
//! They differ in each run, so a replay maps each to the name that the recording has in the same
//! request.

use std::collections::HashMap;

use itertools::Itertools;

use crate::scenario::{CanonicalRequest, Hosts};
use crate::text::regex;

fn pattern() -> &'static regex::Regex {
    regex!("2[0-9]{17}[0-9a-f]{8}")
}

fn spelled(host: &str, request: &CanonicalRequest) -> String {
    format!(
        "{host} {} {} {:?} {}",
        request.method, request.target, request.operation, request.body
    )
}

/// The recorded name that each of a cell's names stands for.
#[derive(Debug, Default)]
pub struct Generated(HashMap<String, String>);

impl Generated {
    /// Maps the new names in `request` to those of a recorded request that is otherwise the same.
    pub fn learn(&mut self, host: &str, request: &CanonicalRequest, hosts: &Hosts) {
        let live = spelled(host, request);
        let names = pattern()
            .find_iter(&live)
            .map(|name| name.as_str())
            .collect_vec();
        if names.iter().all(|name| self.0.contains_key(*name)) {
            return;
        }
        let all = hosts.iter().flat_map(|(name, host)| {
            host.recorded
                .iter()
                .map(|entry| spelled(name.as_str(), &entry.request))
        });
        let alike = all.filter(|recorded| pattern().split(recorded).eq(pattern().split(&live)));
        let pairs = |recorded: String| {
            let theirs = pattern()
                .find_iter(&recorded)
                .map(|name| name.as_str().to_owned());
            names
                .iter()
                .map(ToString::to_string)
                .zip(theirs)
                .collect_vec()
        };
        let is_free = |(live, recorded): &(String, String)| match self.0.get(live) {
            Some(known) => known == recorded,
            None => !self.0.values().contains(recorded),
        };
        // Prefer equal names: one that comes from a state file is the same in both runs.
        let fitting = alike.map(pairs).filter(|pairs| pairs.iter().all(is_free));
        let best = fitting.min_by_key(|pairs| {
            pairs
                .iter()
                .filter(|(live, recorded)| live != recorded)
                .count()
        });
        self.0.extend(best.into_iter().flatten());
    }

    /// Each name that the cell generated, with the recorded name that it maps to.
    pub fn pairs(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    pub fn as_recorded(&self, text: &str) -> String {
        rename(text, |name| self.0.get(name))
    }

    pub fn as_live(&self, text: &str) -> String {
        rename(text, |name| {
            self.pairs()
                .find(|(_, recorded)| *recorded == name)
                .map(|(live, _)| live)
        })
    }
}

fn rename<'a>(text: &str, other: impl Fn(&str) -> Option<&'a String>) -> String {
    let renamed =
        |name: &regex::Captures| other(&name[0]).map_or(&name[0], String::as_str).to_owned();
    pattern().replace_all(text, renamed).into_owned()
}
