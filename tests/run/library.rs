//! The library, as another project's tests call it.

use tfrepro::Options;
use tfrepro::scenario::Status;

use crate::{GREETING, one_cell};

fn check(folder: &crate::support::Folder) -> String {
    tfrepro::check(folder.path("s.yaml")).map_or_else(|error| error.to_string(), |()| "passed".to_owned())
}

#[test]
fn a_scenario_that_nothing_checks_fails() {
    assert!(check(&one_cell(GREETING)).contains("nothing checks it"));
}

#[test]
fn a_missing_snapshot_fails_once_its_profile_has_any() {
    let folder = one_cell(&format!("{GREETING}expect: [{{ status: ok }}]"));
    assert_eq!(check(&folder), "passed");
    folder.write(&format!("snapshots/other@{}.snap", crate::support::profile()), "");
    assert!(check(&folder).contains("it has no snapshot"));
}

#[tokio::test]
async fn results_can_be_read_even_in_an_async_test() {
    let result = tfrepro::run(one_cell(GREETING).path("s.yaml"), Options::default()).unwrap();
    assert_eq!(result.cells[0].status, Status::Ok);
    assert_eq!(result.cells[0].steps[0].outputs["greeting"], "hello");
}
