//! Names that differ in each run: those that providers make from the time and a counter, as for
//! `name_prefix`, and the values of `random_*` resources, which a recording lists.
//!
//! A replay pairs each with the name that the recording has in the same place of the same request.

use std::collections::{HashMap, HashSet};

use aho_corasick::{AhoCorasick, MatchKind};
use itertools::Itertools;

use crate::scenario::{CanonicalRequest, Hosts};
use crate::text::regex;

/// How much longer than the recorded name its counterpart may be.
const MAX_GROWTH: usize = 32;
/// How many lengths of names are tried for one request and one template.
const MAX_TRIES: usize = 10_000;

fn timestamped() -> &'static regex::Regex {
    regex!("2[0-9]{17}[0-9a-f]{8}")
}

fn spelled(host: &str, request: &CanonicalRequest) -> String {
    let operation = request.operation.as_deref().unwrap_or_default();
    format!(
        "{host} {} {} {operation} {}",
        request.method, request.target, request.body
    )
}

/// A recorded request, cut at its generated names.
#[derive(Debug)]
struct Template {
    start: String,
    /// Each name, with the text that follows it.
    parts: Vec<(String, String)>,
}

/// Replaces several texts at once.
#[derive(Debug, Default)]
struct Renaming(Option<(AhoCorasick, Vec<String>)>);

impl Renaming {
    fn new<'a>(pairs: impl Iterator<Item = (&'a String, &'a String)>) -> Self {
        let (old, new): (Vec<_>, Vec<_>) = pairs.map(|(old, new)| (old, new.clone())).unzip();
        Self(finder(old).map(|finder| (finder, new)))
    }

    fn apply(&self, text: &str) -> String {
        match &self.0 {
            Some((finder, new)) => finder.replace_all(text, new),
            None => text.to_owned(),
        }
    }
}

fn finder(texts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Option<AhoCorasick> {
    let mut builder = AhoCorasick::builder();
    builder.match_kind(MatchKind::LeftmostLongest);
    builder.build(texts).ok()
}

/// The names in a recording, and those of the running cell that have been paired with them.
#[derive(Debug, Default)]
pub struct Generated {
    templates: Vec<Template>,
    /// The recorded requests that hold no generated name.
    plain: HashSet<String>,
    live_by_recorded: HashMap<String, String>,
    to_recorded: Renaming,
    to_live: Renaming,
}

impl Generated {
    pub fn new(hosts: &Hosts) -> Self {
        let mut generated = Self::default();
        for (name, host) in hosts {
            let listed = host.generated.iter().map(|name| name.as_str());
            let listed = finder(listed.filter(|name| !name.is_empty()));
            for entry in &host.recorded {
                let request = spelled(name.as_str(), &entry.request.clone().canonical());
                let spans = listed.iter().flat_map(|listed| listed.find_iter(&request));
                let spans = spans
                    .map(|found| found.range())
                    .chain(timestamped().find_iter(&request).map(|found| found.range()));
                let (mut texts, mut names, mut end) = (Vec::new(), Vec::new(), 0);
                for span in spans.sorted_by_key(|span| span.start) {
                    if span.start >= end {
                        texts.push(request[end..span.start].to_owned());
                        end = span.end;
                        names.push(request[span].to_owned());
                    }
                }
                if names.is_empty() {
                    generated.plain.insert(request);
                    continue;
                }
                texts.push(request[end..].to_owned());
                generated.templates.push(Template {
                    start: texts.remove(0),
                    parts: names.into_iter().zip(texts).collect(),
                });
            }
        }
        generated
    }

    /// Pairs the new names in `request` with those of a recorded request that is otherwise the same.
    pub fn learn(&mut self, host: &str, request: &CanonicalRequest) {
        if self.templates.is_empty() {
            return;
        }
        let live = spelled(host, request);
        if self.plain.contains(&live) {
            return;
        }
        let fitting = self.templates.iter().filter_map(|template| {
            let (rest, mut pairs) = (live.strip_prefix(&template.start)?, Vec::new());
            self.fit(&template.parts, rest, &mut pairs, &mut { MAX_TRIES })
                .then_some(pairs)
        });
        // Prefer known pairs, then equal names: one from a state file is the same in both runs.
        let best = fitting.min_by_key(|pairs| {
            let renamed = pairs.iter().filter(|(recorded, live)| recorded != live);
            (renamed.count(), pairs.len())
        });
        let new_pairs = best.unwrap_or_default().into_iter();
        let new_pairs = new_pairs.map(|(recorded, live)| (recorded.to_owned(), live.to_owned()));
        let new_pairs = new_pairs.collect_vec();
        if !new_pairs.is_empty() {
            self.live_by_recorded.extend(new_pairs);
            self.to_live = Renaming::new(self.live_by_recorded.iter());
            self.to_recorded = Renaming::new(self.pairs());
        }
    }

    /// Whether `text` is `parts` with other names. If so, the new pairs are added to `pairs`.
    fn fit<'a>(
        &self,
        parts: &'a [(String, String)],
        text: &'a str,
        pairs: &mut Vec<(&'a str, &'a str)>,
        tries: &mut usize,
    ) -> bool {
        let (mut parts, mut text) = (parts, text);
        // Names that are paired already leave no choice.
        while let Some(((name, after), rest)) = parts.split_first() {
            let new = pairs.iter().find(|(recorded, _)| recorded == name);
            let known = self.live_by_recorded.get(name).map(String::as_str);
            let Some(live) = known.or(new.map(|(_, live)| *live)) else {
                break;
            };
            match text
                .strip_prefix(live)
                .and_then(|text| text.strip_prefix(after))
            {
                Some(remaining) => (parts, text) = (rest, remaining),
                None => return false,
            }
        }
        let Some((name, after)) = parts.first() else {
            return text.is_empty();
        };
        for length in 1..=name.len() + MAX_GROWTH {
            let Some((live, rest)) = text.split_at_checked(length) else {
                continue;
            };
            if *tries == 0 || !rest.starts_with(after) || !is_alike(name, live) {
                continue;
            }
            *tries -= 1;
            let is_taken = self.live_by_recorded.values().any(|taken| taken == live)
                || pairs.iter().any(|(_, taken)| *taken == live);
            pairs.push((name, live));
            if !is_taken && self.fit(parts, text, pairs, tries) {
                return true;
            }
            pairs.pop();
        }
        false
    }

    /// Each name that the cell generated, with the recorded name that it stands for.
    pub fn pairs(&self) -> impl Iterator<Item = (&String, &String)> {
        let pairs = self.live_by_recorded.iter();
        pairs.map(|(recorded, live)| (live, recorded))
    }

    pub fn as_recorded(&self, text: &str) -> String {
        self.to_recorded.apply(text)
    }

    pub fn as_live(&self, text: &str) -> String {
        self.to_live.apply(text)
    }
}

/// Whether what made the name `recorded` could also have made `live`.
fn is_alike(recorded: &str, live: &str) -> bool {
    if timestamped().is_match(recorded) {
        return live.len() == recorded.len() && timestamped().is_match(live);
    }
    // The length of a number or a pet's name varies, and what stands between its words does not.
    let both = |pattern: &regex::Regex| pattern.is_match(recorded) && pattern.is_match(live);
    let between_words = |name: &str| name.replace(|c: char| c.is_ascii_lowercase(), "");
    both(regex!("^[0-9]{2,}$"))
        || (both(regex!("^[A-Za-z0-9_.-]*[a-z]{2}$"))
            && between_words(recorded) == between_words(live))
        || (live.len() == recorded.len() && both(regex!("^[A-Za-z0-9_.-]+$")))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn get(target: &str) -> CanonicalRequest {
        CanonicalRequest {
            method: "GET".into(),
            target: target.into(),
            operation: None,
            body: String::new(),
        }
    }

    #[rstest]
    #[case::hex("/app-0a1b2c3d", "/app-ffee0011", "/app-0a1b2c3d")]
    #[case::longer_pet("/calm-fox/x", "/enormous-walrus/x", "/calm-fox/x")]
    #[case::two_names("/calm-fox-0a1b2c3d", "/big-owl-99887766", "/calm-fox-0a1b2c3d")]
    #[case::name_prefix(
        "/a20240101000000000000000001",
        "/a2025020200000000000000000f",
        "/a20240101000000000000000001"
    )]
    #[case::another_difference("/app-0a1b2c3d", "/web-ffee0011", "/web-ffee0011")]
    #[case::another_shape("/app-0a1b2c3d", "/app-ffee00112", "/app-ffee00112")]
    #[case::not_listed("/app-12ab34cd", "/app-ffee0011", "/app-ffee0011")]
    #[case::recorded_as_it_is("/0a1b2c3d /settings", "/settings", "/settings")]
    #[case::one_name_one_partner("/0a1b2c3d", "/ffee0011 /ffee0022", "/0a1b2c3d /ffee0022")]
    fn only_generated_names_are_paired(
        #[case] recording: &str,
        #[case] calls: &str,
        #[case] want: &str,
    ) {
        let entry = |target| serde_json::json!({ "step": "apply", "request": get(target) });
        let recorded = recording.split(' ').map(entry).collect_vec();
        let host =
            serde_json::json!({ "generated": ["0a1b2c3d", "calm-fox"], "recorded": recorded });
        let hosts = serde_json::from_value(serde_json::json!({ "h": host })).unwrap();
        let mut generated = Generated::new(&hosts);
        let mut asked = calls.split(' ').map(|target| {
            generated.learn("h", &get(target));
            let asked = generated.as_recorded(target);
            assert_eq!(generated.as_live(&asked), target);
            asked
        });
        assert_eq!(asked.join(" "), want);
    }
}
