//! What a plan would write.

use serde_json::Value;

use super::object::Object;
use super::state::items;

/// One thing that applying a plan would do at a real host.
#[derive(Debug, Clone, PartialEq)]
pub enum Write {
    /// The object has no id yet. `planned` has the attributes that are known.
    Create {
        object: Object,
        planned: Value,
    },
    Update(Object),
    Replace {
        object: Object,
        planned: Value,
    },
    Destroy(Object),
    /// An `action` block at this address, which can do anything to any object.
    Invoke(String),
}

/// The writes in a document of `show -json`, or `None` if it is no plan.
pub fn writes(document: &[u8]) -> Option<Vec<Write>> {
    let plan: Value = serde_json::from_slice(document).ok()?;
    if !plan["format_version"].is_string() {
        return None;
    }
    let mut writes = Vec::new();
    for resource in items(&plan["resource_changes"])
        .iter()
        .filter(|resource| resource["mode"] != "data")
    {
        let change = &resource["change"];
        let object = Object::new(resource["address"].as_str()?.to_owned(), &change["before"]);
        let planned = change["after"].clone();
        let does = |action: &str| {
            items(&change["actions"])
                .iter()
                .any(|listed| listed == action)
        };
        if does("create") && does("delete") {
            writes.push(Write::Replace { object, planned });
        } else if does("create") {
            writes.push(Write::Create { object, planned });
        } else if does("delete") {
            writes.push(Write::Destroy(object));
        } else if does("update") {
            writes.push(Write::Update(object));
        }
    }
    for action in items(&plan["action_invocations"]) {
        writes.push(Write::Invoke(action["address"].as_str()?.to_owned()));
    }
    Some(writes)
}
