//! A cell's network: mocks, faults, grants and services.

mod bad_input;
mod cloud;
mod clouds;
mod faults;
mod findings;
mod grants;
mod mocks;
mod services;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;

/// A scenario with `rest`, whose one step is `script`. There, `get` prints a reply and its status.
fn shell(rest: &str, script: &str) -> String {
    let get = r#"get() { wget -S -O - "$@" 2>/tmp/said; echo " $(awk '/^ +HTTP\// { print $2; exit }' /tmp/said)"; }"#;
    let script = Value::from(format!("{get}\n{script}"));
    format!(
        "matrix: {{ image: alpine, terraform: 1.9.8 }}\nfiles: {{}}\nsteps: [{{ shell: {script} }}]\n{rest}"
    )
}

/// The one cell of `scenario`.
#[track_caller]
fn cell(scenario: &str, flags: &str) -> Value {
    support::Folder::with_scenario(scenario).json(&format!("run s.yaml {flags}"), 0)["cells"][0]
        .take()
}

/// The lines that the first step of `cell` printed.
#[track_caller]
fn printed(cell: &Value) -> Vec<&str> {
    cell["steps"][0]["stdout"]
        .as_str()
        .unwrap()
        .lines()
        .map(str::trim)
        .collect()
}

#[track_caller]
fn assert_finding(cell: &Value, text: &str) {
    assert!(
        cell["findings"].to_string().contains(text),
        "{text:?} is not in {:#}",
        cell["findings"]
    );
}

/// A configuration that fetches `url` with Go's client.
fn fetches(url: &str) -> String {
    format!(
        "matrix: {{ image: ubuntu, terraform: 1.9.8, hashicorp/http: 3.4.5 }}\nfiles:\n  main.tf: |\n    \
         data \"http\" \"page\" {{ url = \"{url}\" }}\n    output \"body\" {{ value = data.http.page.response_body }}\n"
    )
}
