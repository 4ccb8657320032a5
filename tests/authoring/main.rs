//! From a failing folder or an issue to a scenario, and from a result to something to share.

mod formats;
mod guides;
mod import;
mod init;
mod new;
mod reduce;
mod round_trip;
mod secret_places;
mod secrets;
#[path = "../support/mod.rs"]
mod support;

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
