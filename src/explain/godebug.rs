//! The GODEBUG settings that two builds run with.

use std::fmt;

use itertools::Itertools;

use crate::binary::BuildInfo;
use crate::text::regex;

const HISTORY: &str = include_str!("godebug.txt");

/// A row of the history.
struct Row {
    name: &'static str,
    since: u32,
    until: Option<u32>,
    old: &'static str,
    new: &'static str,
    topic: &'static str,
}

fn history() -> impl Iterator<Item = Row> {
    HISTORY
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| {
            let (name, since, until, old, new, topic) = line
                .split_whitespace()
                .collect_tuple()
                .expect("six columns");
            Row {
                name,
                since: since.parse().expect("a number"),
                until: until.parse().ok(),
                old,
                new,
                topic,
            }
        })
}

/// A GODEBUG setting whose default differs between two builds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    pub name: String,
    /// Its value in the older and in the newer build.
    pub values: [String; 2],
    /// Whether each build can be told to behave as the other.
    pub settable: [bool; 2],
    topic: Option<&'static str>,
}

impl Difference {
    /// Whether `symptom` has words of this setting's topic. A setting with no known topic may
    /// concern anything.
    pub fn concerns(&self, symptom: &str) -> bool {
        self.topic.is_none_or(|topic| {
            regex::Regex::new(&format!("(?i){topic}")).is_ok_and(|topic| topic.is_match(symptom))
        })
    }

    /// Whether it is worth showing: it concerns `symptom`, and the cell did what it affects.
    pub fn could_explain(&self, symptom: &str, used_network: bool) -> bool {
        let is_about_network = regex!("^(?:tls|http|net|multipathtcp)").is_match(&self.name);
        self.concerns(symptom) && (used_network || !is_about_network)
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [old, new] = &self.values;
        write!(f, "{} {old} -> {new}", self.name)
    }
}

/// The settings whose values differ between two builds, and that at least one of them reads.
pub fn differences(old: &BuildInfo, new: &BuildInfo) -> Vec<Difference> {
    let (Some(old_go), Some(new_go)) = (old.go_minor(), new.go_minor()) else {
        return Vec::new();
    };
    let builds = [(old.godebug(), old_go), (new.godebug(), new_go)];
    let known = history().filter_map(|known| {
        let reads = |go: u32| go >= known.since && known.until.is_none_or(|until| go < until);
        let values = builds.each_ref().map(|(overrides, go)| {
            let default = if *go < known.since {
                known.old
            } else {
                known.new
            };
            (*overrides.get(known.name).unwrap_or(&default)).to_owned()
        });
        let settable = [reads(old_go), reads(new_go)];
        (values[0] != values[1] && settable.contains(&true)).then(|| Difference {
            name: known.name.to_owned(),
            values,
            settable,
            topic: Some(known.topic),
        })
    });
    // A setting newer than the history shows only where a build names it. Most are 0 or 1.
    let ignored = |name: &str| {
        name.starts_with("win") || name.starts_with("go") || name == "decoratemappings"
    };
    let names = builds
        .iter()
        .flat_map(|(overrides, _)| overrides.keys())
        .unique();
    let unknown = names
        .filter(|name| {
            old_go == new_go && !ignored(name) && history().all(|known| known.name != **name)
        })
        .filter_map(|name| {
            let [old, new] = builds
                .each_ref()
                .map(|(overrides, _)| overrides.get(name).copied());
            let opposite = |value: Option<&str>| if value == Some("0") { "1" } else { "0" };
            let values =
                [old.unwrap_or(opposite(new)), new.unwrap_or(opposite(old))].map(str::to_owned);
            (old != new).then(|| Difference {
                name: (*name).to_owned(),
                values,
                settable: [true; 2],
                topic: None,
            })
        });
    known.chain(unknown).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build(toolchain: &str, godebug: &str) -> BuildInfo {
        BuildInfo {
            toolchain: toolchain.into(),
            settings: [("DefaultGODEBUG".into(), godebug.into())].into(),
            ..BuildInfo::default()
        }
    }

    fn about_handshakes(old: &BuildInfo, new: &BuildInfo) -> Vec<String> {
        let related = differences(old, new)
            .into_iter()
            .filter(|found| found.concerns("TLS handshake timeout"));
        related
            .map(|found| format!("{} {:?} {:?}", found.name, found.values, found.settable))
            .collect()
    }

    #[test]
    fn a_toolchains_own_default_differs_unless_the_build_holds_it_back() {
        let old = build("1.22.6", "");
        assert_eq!(
            about_handshakes(&old, &build("1.23.0", "")),
            [r#"tlskyber ["0", "1"] [false, true]"#]
        );
        assert!(about_handshakes(&old, &build("1.23.1", "tlskyber=0")).is_empty());
    }

    #[test]
    fn dropping_a_setting_from_go_mod_is_a_difference() {
        let found = about_handshakes(&build("1.23.5", "tlskyber=0"), &build("1.23.5", ""));
        assert_eq!(found, [r#"tlskyber ["0", "1"] [true, true]"#]);
    }

    #[test]
    fn a_removed_setting_is_never_given_to_go_1_27() {
        let found = differences(&build("1.22.6", ""), &build("1.27.3", ""));
        let for_newer = found.iter().filter(|setting| setting.settable[1]);
        let names = for_newer.map(|setting| setting.name.as_str()).collect_vec();
        assert!(names.contains(&"tlsmlkem") && names.contains(&"tracebacklabels"));
        for removed in ["tlskyber", "tls3des", "asynctimerchan", "x509keypairleaf"] {
            assert!(!names.contains(&removed), "{removed}");
        }
    }

    #[test]
    fn every_topic_is_a_regex() {
        assert!(history().all(|known| regex::Regex::new(known.topic).is_ok()));
    }
}
