//! One test for each file in `scenarios/`. Another project's tests need no more than this.

use std::path::PathBuf;

#[rstest::rstest]
fn scenario(#[files("scenarios/**/*.yaml")] path: PathBuf) -> anyhow::Result<()> {
    tfrepro::check(path)
}
