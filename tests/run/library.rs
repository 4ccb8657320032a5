//! The library, as another project's tests call it.

use tfrepro::Options;
use tfrepro::scenario::Status;

use crate::{GREETING, one_cell};

fn check(folder: &crate::support::Folder) -> String {
    tfrepro::check(folder.path("s.yaml"))
        .map_or_else(|error| error.to_string(), |()| "passed".to_owned())
}

#[test]
fn a_scenario_that_nothing_checks_fails() {
    assert!(check(&one_cell(GREETING)).contains("nothing checks it"));
}

#[test]
fn a_missing_snapshot_fails_once_its_profile_has_any() {
    let folder = one_cell(&format!("{GREETING}expect: [{{ status: ok }}]"));
    assert_eq!(check(&folder), "passed");
    folder.write(
        &format!("snapshots/other@{}.snap", crate::support::profile()),
        "",
    );
    assert!(check(&folder).contains("it has no snapshot"));
}

#[test]
fn no_snapshot_comes_from_a_fast_run() {
    use tfrepro::suite::SnapshotMode;
    let folder = one_cell(GREETING);
    let mut options = Options::from_env().unwrap();
    options.fast = true;
    let session = tfrepro::runner::Session::new(options, Default::default()).unwrap();
    let files = [
        tfrepro::scenario::ScenarioFile::load(&folder.path("s.yaml"))
            .unwrap()
            .into(),
    ];
    let result = tfrepro::runner::block_on(async {
        let result = tfrepro::suite::run(&session, &files, None, SnapshotMode::Update).await;
        session.close().await;
        result
    });
    assert!(
        result
            .unwrap()
            .unwrap_err()
            .to_string()
            .contains("no snapshot is written")
    );
    assert!(!folder.path("snapshots").exists());
}

#[tokio::test]
async fn results_can_be_read_even_in_an_async_test() {
    let result = tfrepro::run(one_cell(GREETING).path("s.yaml"), Options::default()).unwrap();
    assert_eq!(result.cells[0].status, Status::Ok);
    assert_eq!(result.cells[0].steps[0].outputs["greeting"], "hello");
}
