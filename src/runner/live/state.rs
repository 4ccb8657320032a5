//! The objects in a state.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::Value;

use super::object::Object;
use crate::scenario::Fingerprint;

/// The fingerprints of every object in `state`.
pub fn fingerprints(state: &Value) -> BTreeSet<Fingerprint> {
    let mut all = BTreeSet::new();
    for resource in items(&state["resources"]) {
        for instance in items(&resource["instances"]) {
            if let Some(object) = object(resource, instance) {
                all.extend(object.fingerprints(&instance["attributes"]));
            }
        }
    }
    all
}

/// The fingerprints that a planted state may carry of objects that were left out of it. Scenarios
/// written by the first release have them here, and not under `live_infrastructure`.
pub fn left_out(state: &Value) -> impl Iterator<Item = Fingerprint> {
    items(&state["tfrepro_existing"])
        .iter()
        .filter_map(|text| text.as_str()?.parse().ok())
}

pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// `None` for a data source.
fn object(resource: &Value, instance: &Value) -> Option<Object> {
    let block = ["module", "type", "name"]
        .iter()
        .filter_map(|key| resource[key].as_str())
        .join(".");
    let key = instance
        .get("index_key")
        .map(|key| format!("[{key}]"))
        .unwrap_or_default();
    (resource["mode"] != "data").then(|| Object::new(block + &key, &instance["attributes"]))
}

pub fn objects(state: &Value) -> Vec<Object> {
    let resources = items(&state["resources"]).iter();
    resources
        .flat_map(|resource| {
            items(&resource["instances"])
                .iter()
                .filter_map(|instance| object(resource, instance))
        })
        .collect()
}

/// `state` with its data sources, and only the objects that `keep` accepts.
pub fn only(state: &Value, keep: impl Fn(&Object) -> bool) -> Value {
    let mut part = state.clone();
    let Some(resources) = part.get_mut("resources").and_then(Value::as_array_mut) else {
        return part;
    };
    resources.retain_mut(|resource| {
        let kept = items(&resource["instances"])
            .iter()
            .filter(|instance| object(resource, instance).is_none_or(|object| keep(&object)));
        let kept = kept.cloned().collect_vec();
        !kept.is_empty()
            && resource
                .as_object_mut()
                .and_then(|fields| fields.insert("instances".into(), kept.into()))
                .is_some()
    });
    part
}
