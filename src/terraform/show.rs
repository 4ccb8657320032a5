//! Reads the documents of `show -json` and `output -json`.

use itertools::Itertools;
use serde_json::Value;

use super::{Change, Diffs, SENSITIVE, UNKNOWN, Values, diff};
use crate::scenario::ChangeAction;

/// What a saved plan holds.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    pub diffs: Diffs,
    pub outputs: Values,
    pub values: Values,
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// Reads `output -json`.
pub fn read_outputs(document: &[u8]) -> Option<Values> {
    Some(outputs(&serde_json::from_slice(document).ok()?))
}

/// An output that is null is left out, as some versions do.
pub(super) fn outputs(json: &Value) -> Values {
    let value = |output: &Value| {
        if output["sensitive"] == true {
            SENSITIVE.into()
        } else {
            output["value"].clone()
        }
    };
    entries(json)
        .map(|(name, output)| (name.clone(), value(output)))
        .filter(|(_, value)| !value.is_null())
        .collect()
}

/// Reads the attributes of each resource in a state.
pub fn read_state(document: &[u8]) -> Option<Values> {
    let state: Value = serde_json::from_slice(document).ok()?;
    Some(resources(&state["values"]["root_module"]))
}

pub fn read_plan(document: &[u8]) -> Option<Plan> {
    let plan: Value = serde_json::from_slice(document).ok()?;
    let output = |(name, change): (&String, &Value)| {
        let sensitive = plan["planned_values"]["outputs"][name]["sensitive"] == true;
        let value = if sensitive {
            SENSITIVE.into()
        } else {
            marked(&change["after"], &change["after_unknown"], UNKNOWN)
        };
        (!value.is_null()).then(|| (name.clone(), value))
    };
    let (mut changes, mut diffs) = (Vec::new(), Diffs::new());
    for resource in items(&plan["resource_changes"]) {
        let Some(change) = change(resource) else {
            continue;
        };
        let altered = diff::of(&resource["change"], &change.forced_by, &change.attributes);
        if !altered.is_empty() {
            diffs.insert(change.address.clone(), altered);
        }
        changes.push(change);
    }
    changes.sort();
    Some(Plan {
        changes,
        diffs,
        outputs: entries(&plan["output_changes"])
            .filter_map(output)
            .collect(),
        values: resources(&plan["planned_values"]["root_module"]),
    })
}

fn resources(module: &Value) -> Values {
    let of_module = items(&module["resources"]).filter_map(|resource| {
        let mut values = marked(
            &resource["values"],
            &resource["sensitive_values"],
            SENSITIVE,
        );
        // An attribute that a newer provider adds, and that nothing sets, is not a behaviour.
        let unset = |name: &String| resource["values"][name].is_null();
        values.as_object_mut()?.retain(|name, _| !unset(name));
        Some((resource["address"].as_str()?.to_owned(), values))
    });
    of_module
        .chain(items(&module["child_modules"]).flat_map(resources))
        .collect()
}

/// `value` with `label` wherever `marks`, a tree of the same shape, says true.
fn marked(value: &Value, marks: &Value, label: &str) -> Value {
    match (value, marks) {
        (_, Value::Bool(true)) => label.into(),
        (Value::Array(list), _) => list
            .iter()
            .enumerate()
            .map(|(at, item)| marked(item, &marks[at], label))
            .collect(),
        (Value::Object(map), _) => {
            let keys = map.keys().chain(
                entries(marks)
                    .filter(|(_, mark)| **mark == true)
                    .map(|(key, _)| key),
            );
            keys.sorted()
                .dedup()
                .map(|key| (key.clone(), marked(&value[key], &marks[key], label)))
                .collect()
        }
        _ => value.clone(),
    }
}

fn change(resource: &Value) -> Option<Change> {
    let json = &resource["change"];
    let action = match items(&json["actions"])
        .filter_map(Value::as_str)
        .collect_vec()[..]
    {
        ["no-op"] if json["importing"].is_object() => ChangeAction::Import,
        ["no-op"] if resource["previous_address"].is_string() => ChangeAction::Move,
        ["no-op"] | [] => return None,
        [one] => one.parse().ok()?,
        _ => ChangeAction::Replace,
    };
    let mut change = Change::new(resource["address"].as_str()?, action);
    change.create_first = action == ChangeAction::Replace && json["actions"][0] == "create";
    if matches!(action, ChangeAction::Update | ChangeAction::Replace) {
        let forcing = items(&json["replace_paths"]).filter_map(|path| path[0].as_str());
        change.forced_by = forcing.sorted().dedup().map(str::to_owned).collect();
        let names = entries(&json["before"])
            .chain(entries(&json["after"]))
            .map(|(name, _)| name);
        let differs = |name: &&String| match (action, json["after_unknown"][name] == true) {
            // A replacement recomputes everything that is computed, which says nothing.
            (ChangeAction::Replace, true) => false,
            (_, unknown) => unknown || json["before"][name] != json["after"][name],
        };
        let changed = names
            .filter(differs)
            .filter(|name| !change.forced_by.contains(name));
        change.attributes = changed.sorted().dedup().cloned().collect();
    }
    Some(change)
}
