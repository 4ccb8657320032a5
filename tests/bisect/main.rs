//! `bisect`, through the real binary and on real releases.

mod causes;
mod chaos;
mod search;
mod shortcuts;
mod statistics;
#[path = "../support/mod.rs"]
mod support;
mod verdicts;

use itertools::Itertools;
use serde_json::Value;
use support::{Folder, repository};

/// The arguments that name one of the project's scenarios.
fn own(name: &str) -> String {
    format!(
        "'{}' --matrix '{}'",
        repository(&format!("scenarios/{name}.yaml")).display(),
        repository("matrix.yaml").display()
    )
}

/// `first..last status` for each segment.
fn timeline(result: &Value) -> String {
    let segments = result["segments"].as_array().unwrap().iter();
    segments
        .map(|segment| {
            format!(
                "{}..{} {}",
                segment["first"], segment["last"], segment["status"]
            )
            .replace('"', "")
        })
        .join(", ")
}

/// Bisects one of the project's scenarios, and holds it to its line in timelines.txt.
fn bisect_known(name: &str) -> Value {
    let known = include_str!("timelines.txt")
        .lines()
        .find_map(|line| line.strip_prefix(&format!("{name}: ")));
    let result = Folder::new().json(&format!("bisect {}", own(name)), 0);
    assert_eq!(Some(&*timeline(&result)), known);
    result
}

#[rstest::rstest]
fn real_regressions_have_their_known_timelines(
    #[values(
        "count-self-reference-panic",
        "http-content-type-error-warning-ok",
        "module-output-loses-sensitivity",
        "plan-exit-zero-on-bad-var-file",
        "provider-meta-bad-name-panic",
        "random-empty-alphabet-panic",
        "removed-provisioner-in-module",
        "templatefile-sensitive-map",
        "time-offset-combined-value"
    )]
    name: &str,
) {
    bisect_known(name);
}
