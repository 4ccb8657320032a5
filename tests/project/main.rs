//! The repository itself: its layers, its docs and its workflows.

mod action;
mod docs;
mod layers;
#[path = "../support/mod.rs"]
mod support;

/// Each file under `folder` that ends with `extension`, with its text.
fn files(folder: &str, extension: &str) -> Vec<(std::path::PathBuf, String)> {
    let paths =
        ignore::Walk::new(support::repository(folder)).map(|entry| entry.unwrap().into_path());
    let paths = paths.filter(|path| path.extension().is_some_and(|own| own == extension));
    let found: Vec<_> = paths
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect();
    assert!(!found.is_empty());
    found
}
