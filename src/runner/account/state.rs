//! The objects in a state, and those that a plan would destroy.

use itertools::Itertools;
use serde_json::Value;

use super::ledger::Object;

/// The key of a planted state under which `new` marks the objects of the whole state that it left
/// out. Cores pass over it.
pub const EXISTING: &str = "tfrepro_existing";

/// Something by which each object of `state` is known again, and which does not name it.
pub fn marks(state: &Value) -> Vec<String> {
    objects(state).iter().filter_map(Object::mark).collect()
}

pub fn existing(state: &Value) -> impl Iterator<Item = String> {
    items(&state[EXISTING]).iter().filter_map(|mark| Some(mark.as_str()?.to_owned()))
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// `None` for a data source.
fn object(resource: &Value, instance: &Value) -> Option<Object> {
    let block = ["module", "type", "name"].iter().filter_map(|key| resource[key].as_str()).join(".");
    let key = instance.get("index_key").map(|key| format!("[{key}]")).unwrap_or_default();
    (resource["mode"] != "data").then(|| Object::new(block + &key, &instance["attributes"]))
}

pub fn objects(state: &Value) -> Vec<Object> {
    let resources = items(&state["resources"]).iter();
    resources
        .flat_map(|resource| items(&resource["instances"]).iter().filter_map(|own| object(resource, own)))
        .collect()
}

/// `state` with its data sources, and only the objects that `keep` accepts.
pub fn only(state: &Value, keep: impl Fn(&Object) -> bool) -> Value {
    let mut part = state.clone();
    let Some(resources) = part.get_mut("resources").and_then(Value::as_array_mut) else { return part };
    resources.retain_mut(|resource| {
        let kept = items(&resource["instances"])
            .iter()
            .filter(|own| object(resource, own).is_none_or(|own| keep(&own)));
        let kept = kept.cloned().collect_vec();
        !kept.is_empty()
            && resource.as_object_mut().and_then(|own| own.insert("instances".into(), kept.into())).is_some()
    });
    part
}

/// What the plan in a document of `show -json` destroys or replaces.
pub fn doomed(document: &[u8]) -> Option<Vec<Object>> {
    let plan =
        serde_json::from_slice::<Value>(document).ok().filter(|plan| plan["format_version"].is_string())?;
    let destroys = |resource: &&Value| {
        resource["mode"] != "data" && items(&resource["change"]["actions"]).contains(&"delete".into())
    };
    let object = |resource: &Value| {
        Some(Object::new(resource["address"].as_str()?.to_owned(), &resource["change"]["before"]))
    };
    items(&plan["resource_changes"]).iter().filter(destroys).map(object).collect()
}
