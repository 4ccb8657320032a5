//! Makes the objects of a planted state exist in an emulator, which starts empty.
//!
//! The configuration is applied to a copy of the state that lacks those objects. The planted state
//! then gets the ids that the emulator gave them, and keeps every other value, since any of those
//! may be what the bug needs.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::Value;

use crate::scenario::Cloud;
use crate::text::regex;

/// A state that a scenario brings, with objects in a cloud that has an emulator.
pub struct PlantedState {
    state: Value,
    /// The positions of those objects' resources in the state.
    emulated: Vec<usize>,
}

/// A planted state whose objects have been created, as far as they could be.
pub struct AdoptedState {
    pub text: String,
    /// The addresses of the objects that exist now.
    pub created: Vec<String>,
    /// The addresses of those that do not.
    pub missing: Vec<String>,
}

impl PlantedState {
    /// `None` if `text` is no state, or has no object in a cloud that `is_emulated`.
    pub fn read(text: &str, is_emulated: impl Fn(Cloud) -> bool) -> Option<Self> {
        let state: Value = serde_json::from_str(text).ok()?;
        let emulated = items(&state["resources"]).iter().positions(|resource| {
            resource["mode"] == "managed"
                && !items(&resource["instances"]).is_empty()
                && cloud_of(resource).is_some_and(&is_emulated)
        });
        let emulated = emulated.collect_vec();
        (!emulated.is_empty()).then_some(Self { state, emulated })
    }

    /// The addresses of the resources to create.
    pub fn targets(&self) -> impl Iterator<Item = String> {
        let resources = &self.state["resources"];
        self.emulated.iter().map(|at| address(&resources[at]))
    }

    /// The state to apply the configuration to. What it keeps, such as a random suffix, gives the
    /// new objects the names of the planted ones.
    pub fn without_emulated_objects(&self) -> String {
        let mut state = self.state.clone();
        let resources = items(&self.state["resources"]).iter().enumerate();
        let others = resources.filter(|(at, _)| self.emulated.binary_search(at).is_err());
        state["resources"] = others.map(|(_, resource)| resource.clone()).collect();
        state.to_string()
    }

    /// This state with the ids that its objects have in the state `applied`.
    pub fn adopt(mut self, applied: &Value) -> AdoptedState {
        let mut new_objects = HashMap::new();
        for resource in items(&applied["resources"]) {
            for instance in items(&resource["instances"]) {
                if resource["mode"] == "managed" && instance["status"] != "tainted" {
                    new_objects.insert(address(resource) + &index(instance), instance);
                }
            }
        }
        let (mut created, mut missing, mut new_ids) = (Vec::new(), Vec::new(), HashMap::new());
        for at in &self.emulated {
            let resource = &mut self.state["resources"][at];
            let block = address(resource);
            for instance in resource["instances"].as_array_mut().into_iter().flatten() {
                let address = block.clone() + &index(instance);
                let Some(new) = new_objects.get(&address) else {
                    missing.push(address);
                    continue;
                };
                new_ids.extend(changed_ids(&instance["attributes"], &new["attributes"]));
                if let Some(identity) = instance.get_mut("identity") {
                    *identity = new["identity"].clone();
                }
                created.push(address);
            }
        }
        replace_strings(&mut self.state, &new_ids);
        AdoptedState {
            text: self.state.to_string(),
            created,
            missing,
        }
    }
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn cloud_of(resource: &Value) -> Option<Cloud> {
    // Terraform 0.12 wrote `provider.NAME`.
    let source = regex!(r#"provider(?:\["([^"]+)"\]|\.([\w-]+))"#);
    let found = source.captures(resource["provider"].as_str()?)?;
    let name = found.get(1).or(found.get(2))?.as_str().rsplit('/').next()?;
    Cloud::of_provider_name(name)
}

fn address(resource: &Value) -> String {
    let parts = ["module", "type", "name"].iter();
    parts.filter_map(|key| resource[key].as_str()).join(".")
}

fn index(instance: &Value) -> String {
    let key = instance.get("index_key");
    key.map(|key| format!("[{key}]")).unwrap_or_default()
}

/// Each id among the attributes `old` that differs in `new`, with its new value.
fn changed_ids(old: &Value, new: &Value) -> Vec<(String, String)> {
    let mut changed = Vec::new();
    for (name, old) in old.as_object().into_iter().flatten() {
        if let (Some(old), Some(new)) = (old.as_str(), new[name].as_str())
            && regex!("(?:^|_)(?:id|arn|url)$").is_match(name)
            && old != new
            && !old.is_empty()
            && !new.is_empty()
        {
            changed.push((old.to_owned(), new.to_owned()));
        }
    }
    changed
}

fn replace_strings(value: &mut Value, new_ids: &HashMap<String, String>) {
    match value {
        Value::String(text) => {
            if let Some(new) = new_ids.get(text) {
                text.clone_from(new);
            }
        }
        Value::Array(items) => {
            for item in items {
                replace_strings(item, new_ids);
            }
        }
        Value::Object(map) => {
            // These say which resource an entry is, and a name may equal an id.
            let is_resource = map.contains_key("instances") && map.contains_key("mode");
            for (key, item) in map {
                if !is_resource || key == "instances" {
                    replace_strings(item, new_ids);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resource(provider: &str, name: &str, attributes: Value) -> Value {
        json!({
            "mode": "managed",
            "type": format!("{provider}_thing"),
            "name": name,
            "provider": format!("provider[\"registry.terraform.io/hashicorp/{provider}\"]"),
            "instances": [{ "attributes": attributes }],
        })
    }

    #[test]
    fn a_planted_state_gets_the_new_ids_and_keeps_its_other_values() {
        let state = |id: &str, size: u32| {
            json!({ "resources": [
                resource("aws", "a", json!({ "id": id, "size": size })),
                resource("aws", "gone", json!({ "id": "x", "parents": [id] })),
                resource("random", "r", json!({ "id": "r" })),
            ] })
        };
        let planted = state("vpc-old", 1).to_string();
        assert!(PlantedState::read(&planted, |_| false).is_none());
        let planted = PlantedState::read(&planted, |cloud| cloud == Cloud::Aws).unwrap();
        assert_eq!(planted.targets().join(" "), "aws_thing.a aws_thing.gone");
        assert!(!planted.without_emulated_objects().contains("aws"));

        let applied = [resource("aws", "a", json!({ "id": "vpc-new", "size": 2 }))];
        let adopted = planted.adopt(&json!({ "resources": applied }));
        assert_eq!(adopted.text, state("vpc-new", 1).to_string());
        assert_eq!(adopted.created, ["aws_thing.a"]);
        assert_eq!(adopted.missing, ["aws_thing.gone"]);
    }
}
