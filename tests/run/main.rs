//! `run` and its neighbours, through the real binary.

mod errors;
mod expectations;
mod inputs;
mod library;
mod matrix;
mod outcomes;
mod shards;
mod shell;
mod snapshots;
mod soak;
mod steps;
#[path = "../support/mod.rs"]
mod support;
mod symptoms;

/// One cell, in place of the built-in defaults.
const ONE_CELL: &str = "matrix: { image: ubuntu, terraform: 1.9.8 }\n";
const GREETING: &str = "files:\n  main.tf: output \"greeting\" { value = \"hello\" }\n";

/// A folder whose `s.yaml` runs `rest` in one cell.
fn one_cell(rest: &str) -> support::Folder {
    support::Folder::with_scenario(&format!("{ONE_CELL}{rest}"))
}
