//! Answers that rest on chance or on measurement. `TFREPRO_TRIES=20` makes each test the full
//! trial, in which one miss in twenty is allowed.

use crate::support::{Folder, repository};
use crate::timeline;

fn nearly_always(want: &str, bisect: impl Fn() -> String) {
    let tries: usize = std::env::var("TFREPRO_TRIES").map_or(1, |tries| tries.parse().unwrap());
    let misses: Vec<_> = (0..tries)
        .map(|_| bisect())
        .filter(|found| found != want)
        .collect();
    println!("{} of {tries} right", tries - misses.len());
    assert!(misses.len() <= tries / 20, "wanted {want}, got {misses:#?}");
}

#[test]
fn a_flaky_boundary_is_found_without_being_told_to_repeat() {
    let scenario =
        std::fs::read_to_string(repository("scenarios/flaky-refresh-only-exit-code.yaml")).unwrap();
    let folder = Folder::with_scenario(&scenario.replace("repeat: 30\n", ""));
    assert!(!folder.read("s.yaml").contains("repeat"));
    nearly_always("1.5.7..1.11.2 flaky, 1.13.5..1.15.5 ok", || {
        let result = folder.run("bisect s.yaml --format json").json();
        assert!(
            result["boundaries"][0]["confidence"]
                .as_f64()
                .is_some_and(|chance| chance > 0.95),
            "{result:#}"
        );
        timeline(&result)
    });
}

/// The stand-in does three times the work from 1.9.0, and holds far more memory from 1.12.0.
fn workload(watch: &str, range: &str) -> String {
    let scenario = r#"
files:
  main.tf: |
    terraform {
      required_providers {
        workload = { source = "tfrepro/workload" }
      }
    }
    resource "workload_job" "j" { count = 3 }
steps: [apply]
"#;
    let folder = Folder::with_scenario(&format!(
        "matrix: {{ image: ubuntu, tfrepro/workload: '{range}' }}\nwatch: [{watch}]{scenario}"
    ));
    timeline(&folder.json(
        &format!(
            "bisect s.yaml --profile stand-in --matrix '{}'",
            repository("matrix.yaml").display()
        ),
        0,
    ))
}

#[test]
fn a_threefold_slowdown_is_found() {
    nearly_always("1.7.0..1.8.0 ok, 1.9.0..1.10.0 ok", || {
        workload("time", ">= 1.7, <= 1.10")
    });
}

#[test]
fn no_slowdown_is_found_where_there_is_none() {
    nearly_always("1.5.0..1.8.0 ok", || workload("time", ">= 1.5, <= 1.8"));
}

#[test]
fn memory_growth_is_found() {
    nearly_always("1.11.0..1.11.0 ok, 1.12.0..1.12.0 ok", || {
        workload("memory", ">= 1.11, <= 1.12")
    });
}
