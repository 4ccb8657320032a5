//! Takes the outputs of the other states that the root module reads, and points it at the copies.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::Result;
use serde_json::{Value, json};

use super::folder::Folder;
use crate::configuration::{Node, parse};
use crate::disk;
use crate::error::bad_input;
use crate::scenario::File;
use crate::text::splice;

/// Where a scenario has the copies, in the root module.
pub(super) const COPIES: &str = "remote-state";

/// The name of a `terraform_remote_state` block, and a file with the outputs that it reads.
#[derive(Debug, Clone)]
pub struct RemoteState {
    name: String,
    file: PathBuf,
}

impl FromStr for RemoteState {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, file) = text.split_once('=').ok_or("write it as NAME=FILE")?;
        let name = name.trim_start_matches("data.terraform_remote_state.");
        Ok(Self {
            name: name.to_owned(),
            file: file.into(),
        })
    }
}

/// The `terraform_remote_state` blocks of a file.
pub(super) fn blocks(root: &Node) -> impl Iterator<Item = &Node> {
    root.named("data")
        .flat_map(|data| data.under("terraform_remote_state"))
}

pub(super) fn take(folder: &mut Folder, wanted: &[RemoteState]) -> Result<()> {
    for state in wanted {
        let copy = format!("{COPIES}/{}.json", state.name);
        let mut is_found = false;
        for (path, file) in folder.root_sources() {
            let text = file.text().unwrap_or_default();
            let Some(root) = parse(&path, text) else {
                continue;
            };
            let Some(block) = blocks(&root).find(|block| block.name == state.name) else {
                continue;
            };
            let local = format!("backend = \"local\"\n  config  = {{ path = \"{copy}\" }}");
            let mut edits = Vec::new();
            for attribute in block.children() {
                let replacement = match attribute.name.as_str() {
                    "backend" => local.clone(),
                    "config" | "workspace" => String::new(),
                    _ => continue,
                };
                edits.extend(attribute.span.clone().map(|span| (span, replacement)));
            }
            is_found |= !edits.is_empty();
            folder.add(
                Path::new(path.as_str()),
                file.rewritten(&*splice(text, edits)),
            );
        }
        if !is_found {
            return Err(bad_input!(
                "--remote-state {0}: no .tf file of the root module has `data \"terraform_remote_state\" \"{0}\"`",
                state.name
            ));
        }
        folder.add(Path::new(&copy), File::plain(outputs_only(&state.file)?));
    }
    Ok(())
}

/// A state with nothing but the outputs in `path`, which is a state or what `output -json` printed.
fn outputs_only(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    let bytes = std::fs::read(path).map_err(|error| bad_input!("cannot read {name}: {error}"))?;
    let fault =
        || bad_input!("{name} is neither a state nor the output of `terraform output -json`");
    let document: Value =
        serde_json::from_str(&disk::decode(&bytes, &name)?).map_err(|_| fault())?;
    let outputs = if document["version"].is_number() {
        &document["outputs"]
    } else {
        &document
    };
    let is_output = |output: &Value| output.get("value").is_some() && output.get("type").is_some();
    if !outputs
        .as_object()
        .is_some_and(|outputs| outputs.values().all(is_output))
    {
        return Err(fault());
    }
    // Every core reads a state that says it was written by the oldest.
    let state = json!({
        "version": 4, "terraform_version": "0.12.0", "serial": 1, "lineage": "outputs",
        "outputs": outputs, "resources": [],
    });
    Ok(format!("{state:#}\n"))
}
