//! From a failing folder or an issue to a scenario, and from a result to something to share.

mod bot;
#[path = "../network/cloud.rs"]
mod cloud;
mod export_folder;
mod formats;
mod guides;
mod import;
mod import_spellings;
mod init;
mod new;
mod reduce;
mod round_trip;
mod secret_places;
mod secrets;
#[path = "../support/mod.rs"]
mod support;
mod triage;
mod upgrade;

use proptest::test_runner::{Config, RngSeed};
use tfrepro::scenario::Scenario;

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// An issue in the core's template. `code` and `actual` go into fences.
fn issue(version: &str, code: &str, actual: &str, steps: &str) -> String {
    format!(
        "### Terraform Version\n\n```\n{version}\n```\n\n### Terraform Configuration Files\n\n```hcl\n{code}\n```\n\n\
         ### Actual Behavior\n\n```\n{actual}\n```\n\n### Steps to Reproduce\n\n{steps}\n"
    )
}

fn scenario(yaml: &str) -> Scenario {
    Scenario::parse(yaml, "s.yaml").unwrap()
}

fn paths(scenario: &Scenario) -> Vec<&str> {
    scenario.files.0.keys().map(|path| path.as_str()).collect()
}

#[track_caller]
fn file<'a>(scenario: &'a Scenario, path: &str) -> &'a str {
    let found = scenario.files.texts().find(|(own, _)| own.as_str() == path);
    found
        .unwrap_or_else(|| panic!("no {path} among {:?}", paths(scenario)))
        .1
}

/// The steps, as they are written.
fn steps(scenario: &Scenario) -> String {
    serde_json::to_string(&scenario.steps).unwrap()
}
