//! The values that a planned change alters, as a printed plan shows them: `old -> new`.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{SENSITIVE, UNKNOWN};
use crate::text::shorten;

/// The most values of one resource that are kept.
const MAX_DIFFS: usize = 40;
/// The most characters of one value that are shown.
const MAX_SHOWN: usize = 120;

/// The altered values of each resource, by its address.
pub type Diffs = BTreeMap<String, Vec<AttributeDiff>>;

/// One value of an existing object that a plan alters.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AttributeDiff {
    /// Such as `tags.Name` or `rule[0].port`.
    pub path: String,
    /// The value in the state.
    pub before: Value,
    /// The planned value.
    pub after: Value,
    /// Whether the resource has to be replaced because of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forces_replacement: bool,
}

impl fmt::Display for AttributeDiff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [before, after] = [&self.before, &self.after].map(|value| match value.as_str() {
            Some(label @ (SENSITIVE | UNKNOWN)) => label.to_owned(),
            _ => value.to_string(),
        });
        // Two long values that begin alike are shown from near where they first differ.
        let same = before
            .chars()
            .zip(after.chars())
            .take_while(|(one, other)| one == other)
            .count();
        let skipped = if same > MAX_SHOWN / 2 {
            same - MAX_SHOWN / 4
        } else {
            0
        };
        let [before, after] = [before, after].map(|text| {
            let rest = shorten(&text.chars().skip(skipped).collect::<String>(), MAX_SHOWN);
            if skipped > 0 {
                format!("...{rest}")
            } else {
                rest
            }
        });
        let reason = if self.forces_replacement {
            " (forces replacement)"
        } else {
            ""
        };
        write!(f, "{}: {before} -> {after}{reason}", self.path)
    }
}

/// One place in a change's two values, with the marks that the plan has there.
#[derive(Clone, Copy)]
struct Position<'a> {
    before: &'a Value,
    after: &'a Value,
    unknown: &'a Value,
    sensitive: [&'a Value; 2],
}

impl<'a> Position<'a> {
    fn child(self, index: impl serde_json::value::Index) -> Self {
        let at = |value: &'a Value| value.get(&index).unwrap_or(&Value::Null);
        Self {
            before: at(self.before),
            after: at(self.after),
            unknown: at(self.unknown),
            sensitive: self.sensitive.map(at),
        }
    }

    /// The keys of the objects here.
    fn keys(self) -> Vec<&'a String> {
        let objects = [self.before, self.after, self.unknown]
            .into_iter()
            .filter_map(Value::as_object);
        objects
            .flat_map(|object| object.keys())
            .sorted()
            .dedup()
            .collect()
    }
}

/// The values that `change`, the field of that name in `show -json`, alters in `attributes`. Those
/// that force a replacement come first, and those that are only recomputed last.
pub(super) fn of(
    change: &Value,
    forced_by: &[String],
    attributes: &[String],
) -> Vec<AttributeDiff> {
    // Before 0.15 a plan does not say which values are sensitive, so it cannot be quoted safely.
    if change.get("after_sensitive").is_none() {
        return Vec::new();
    }
    let root = Position {
        before: &change["before"],
        after: &change["after"],
        unknown: &change["after_unknown"],
        sensitive: [&change["before_sensitive"], &change["after_sensitive"]],
    };
    let mut diffs = Vec::new();
    for name in forced_by.iter().chain(attributes) {
        let start = diffs.len();
        collect(name.clone(), root.child(name), &mut diffs);
        for diff in &mut diffs[start..] {
            diff.forces_replacement = forced_by.contains(name);
        }
    }
    diffs.sort_by_key(|diff| (!diff.forces_replacement, diff.after == UNKNOWN));
    diffs.truncate(MAX_DIFFS);
    diffs
}

fn collect(path: String, at: Position, diffs: &mut Vec<AttributeDiff>) {
    let is_unknown = *at.unknown == true;
    if at.before == at.after && !has_mark(at.unknown) {
        return;
    }
    if !is_unknown && !at.sensitive.contains(&&Value::Bool(true)) {
        match (at.before, at.after) {
            (Value::Object(_), Value::Object(_)) => {
                for key in at.keys() {
                    collect(format!("{path}.{key}"), at.child(key), diffs);
                }
                return;
            }
            (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
                for index in 0..before.len() {
                    collect(format!("{path}[{index}]"), at.child(index), diffs);
                }
                return;
            }
            _ => {}
        }
    }
    let (mut before, mut after) = (at.before.clone(), at.after.clone());
    if at.sensitive.into_iter().any(has_mark) {
        (before, after) = (SENSITIVE.into(), SENSITIVE.into());
    }
    if is_unknown {
        after = UNKNOWN.into();
    }
    diffs.push(AttributeDiff {
        path,
        before,
        after,
        forces_replacement: false,
    });
}

/// Whether a tree of marks says true anywhere.
fn has_mark(marks: &Value) -> bool {
    match marks {
        Value::Array(items) => items.iter().any(has_mark),
        Value::Object(fields) => fields.values().any(has_mark),
        mark => *mark == true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_differs_is_shown_and_nothing_sensitive() {
        let change = json!({
            "before": { "tags": { "Name": "old", "Team": "a" }, "size": null, "arn": "x", "users": [{ "word": "hunter2" }] },
            "after": { "tags": { "Name": "new", "Team": "a" }, "size": -1, "users": [] },
            "after_unknown": { "arn": true },
            "before_sensitive": { "users": [{ "word": true }] },
            "after_sensitive": {},
        });
        let diffs = of(
            &change,
            &["size".into()],
            &["arn", "tags", "users"].map(str::to_owned),
        );
        let want = [
            "size: null -> -1 (forces replacement)",
            "tags.Name: \"old\" -> \"new\"",
            "users: (sensitive) -> (sensitive)",
            "arn: \"x\" -> (known after apply)",
        ];
        assert_eq!(diffs.iter().map(ToString::to_string).collect_vec(), want);
    }
}
