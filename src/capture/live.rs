//! Tells whether a folder manages real objects, and which.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::disk;
use crate::runner::fingerprints;
use crate::scenario::LiveInfrastructure;

/// What is known of the objects that the root module in `root` manages. `named_state` is a state
/// that the person named, and `has_backend` says that the configuration has one.
pub(super) fn infrastructure(
    root: &Path,
    named_state: Option<&Path>,
    has_backend: bool,
) -> Option<LiveInfrastructure> {
    let mut states = local_states(root);
    states.extend(named_state.map(Path::to_owned));
    // A local state beside a backend is a stale copy at best.
    let is_remote =
        has_backend || was_initialised_with_backend(root) || root.join("terragrunt.hcl").exists();
    if is_remote && named_state.is_none() {
        return Some(LiveInfrastructure::unread());
    }
    if states.is_empty() {
        return None;
    }
    let mut live = LiveInfrastructure::default();
    for path in states {
        match read_json(&path) {
            Some(state) if state["resources"].is_array() => {
                live.objects.extend(fingerprints(&state))
            }
            // It is encrypted, damaged or from before Terraform 0.12.
            _ => return Some(LiveInfrastructure::unread()),
        }
    }
    Some(live)
}

/// The sentence that tells the reader of the scenario about `live`.
pub(super) fn note(live: &LiveInfrastructure) -> String {
    let rule = if live.unread_state {
        "Its state was not read, so against a real host no step creates anything."
    } else {
        "Against a real host, no step creates what its state holds."
    };
    format!("The names in this scenario are those of live infrastructure. {rule}")
}

/// The states of every workspace, and any other that lies in the folder.
fn local_states(root: &Path) -> Vec<PathBuf> {
    let entries = |folder: &Path| {
        folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let mut files: Vec<PathBuf> = entries(root).collect();
    for workspace in entries(&root.join("terraform.tfstate.d")) {
        files.extend(entries(&workspace));
    }
    files.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "tfstate")
            && path.metadata().is_ok_and(|metadata| metadata.len() > 0)
    });
    files
}

/// The backend may be in a file that was generated or ignored, and so not captured.
fn was_initialised_with_backend(root: &Path) -> bool {
    read_json(&root.join(".terraform/terraform.tfstate"))
        .is_some_and(|settings| settings["backend"].is_object())
}

fn read_json(path: &Path) -> Option<Value> {
    let bytes = std::fs::read(path).ok()?;
    serde_json::from_str(&disk::decode(&bytes, &path.display().to_string()).ok()?).ok()
}
