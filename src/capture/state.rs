//! The part of a state that some resources need. Their instances are copied as they are, so schema
//! versions, identities and private data stay what the provider wrote.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::disk;
use crate::error::bad_input;
use crate::runner::without_keys;
use crate::text::shorten;

/// Where the local backend keeps the state of `workspace`.
pub(super) fn local_path(workspace: Option<&str>) -> PathBuf {
    workspace
        .map_or_else(PathBuf::new, |name| {
            Path::new("terraform.tfstate.d").join(name)
        })
        .join("terraform.tfstate")
}

/// Stands for every address.
pub const WHOLE_STATE: &str = "all";

/// A state with only the resources at `addresses` and those that they depend on.
pub(super) fn extract(source: &Path, addresses: &[String]) -> Result<String> {
    let name = source.display().to_string();
    let advice =
        "for a remote state, save the output of `terraform state pull` and pass it as --state-file";
    // A whole state may be far larger than a scenario.
    let bytes = std::fs::read(source)
        .map_err(|error| bad_input!("cannot read {name}: {error}; {advice}"))?;
    let mut state: Value = serde_json::from_str(&disk::decode(&bytes, &name)?)
        .map_err(|error| bad_input!("{name} is not a state: {error}"))?;
    let Some(Value::Array(mut resources)) = state.get_mut("resources").map(Value::take) else {
        return Err(bad_input!(
            "{name} is not a plain state of Terraform 0.12 or later; {advice}"
        ));
    };
    if addresses.iter().any(|address| address == WHOLE_STATE) {
        state["resources"] = resources.into();
        return Ok(format!("{state:#}\n"));
    }
    let all = resources.iter().flat_map(|resource| {
        instances(resource)
            .iter()
            .map(move |instance| (address(resource, instance), instance))
    });
    let all = all.collect_vec();
    let mut kept = BTreeSet::new();
    for wanted in addresses {
        let covers = |held: &str| {
            held.strip_prefix(wanted.as_str())
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let found = all
            .iter()
            .positions(|(held, _)| covers(held) || covers(&without_keys(held)))
            .collect_vec();
        if found.is_empty() {
            let known = shorten(
                &all.iter()
                    .map(|(held, _)| without_keys(held))
                    .unique()
                    .join(", "),
                400,
            );
            return Err(bad_input!(
                "--state {wanted}: {name} has no such resource; it has {}",
                if all.is_empty() { "none" } else { &known }
            ));
        }
        kept.extend(found);
    }
    let mut by_block = (0..all.len()).into_group_map_by(|index| without_keys(&all[*index].0));
    let mut pending = kept.iter().copied().collect_vec();
    while let Some(index) = pending.pop() {
        let needs = ["dependencies", "depends_on"]
            .iter()
            .filter_map(|key| all[index].1[key].as_array())
            .flatten();
        let needed = needs
            .filter_map(|block| by_block.remove(block.as_str()?))
            .flatten();
        pending.extend(needed.filter(|index| kept.insert(*index)));
    }
    let mut index = 0..;
    for listed in resources
        .iter_mut()
        .filter_map(|resource| resource.get_mut("instances")?.as_array_mut())
    {
        listed.retain(|_| index.next().is_some_and(|index| kept.contains(&index)));
    }
    resources.retain(|resource| !instances(resource).is_empty());
    let [version, writer, serial, lineage] =
        ["version", "terraform_version", "serial", "lineage"].map(|key| &state[key]);
    let part = json!({
        "version": version, "terraform_version": writer, "serial": serial, "lineage": lineage,
        "outputs": {}, "resources": resources,
    });
    Ok(format!("{part:#}\n"))
}

fn instances(resource: &Value) -> &[Value] {
    resource["instances"].as_array().map_or(&[], Vec::as_slice)
}

fn address(resource: &Value, instance: &Value) -> String {
    let data = (resource["mode"] == "data").then_some("data");
    let block = [
        resource["module"].as_str(),
        data,
        resource["type"].as_str(),
        resource["name"].as_str(),
    ];
    let key = instance
        .get("index_key")
        .map(|key| format!("[{key}]"))
        .unwrap_or_default();
    block.iter().flatten().join(".") + &key
}
