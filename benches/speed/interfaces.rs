//! The same scenarios through each way in: the command, the library and `cargo test`.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use itertools::Itertools;

use crate::measure::{Contender, race};

/// Set to a path, it makes the benchmark's own program check that through the library.
pub const CHECK: &str = "TFREPRO_BENCH_CHECK";
/// These wait for timeouts, which would hide everything else.
const WAITING: [&str; 3] = ["aws", "atlas", "vault"];

pub fn race_all() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = std::fs::read_dir(root.join("scenarios"))?
        .flatten()
        .map(|entry| entry.file_name());
    let names = files.filter_map(|name| Some(name.to_str()?.strip_suffix(".yaml")?.to_owned()));
    let quick = names
        .filter(|name| !WAITING.iter().any(|word| name.contains(word)))
        .sorted()
        .collect_vec();
    race_on(root, &["hello".to_owned()], 9)?;
    race_on(root, &quick, 3)
}

fn race_on(root: &Path, names: &[String], rounds: usize) -> Result<()> {
    // A folder of just these, with their snapshots.
    let folder = tempfile::tempdir()?;
    let scenarios = folder.path().join("scenarios");
    std::fs::create_dir(&scenarios)?;
    for name in names.iter().map(|name| format!("{name}.yaml")) {
        std::fs::copy(root.join("scenarios").join(&name), scenarios.join(name))?;
    }
    std::os::unix::fs::symlink(root.join("snapshots"), folder.path().join("snapshots"))?;

    let mut command = crate::tfrepro(root, "run");
    command.arg(&scenarios);
    let mut library = Command::new(std::env::current_exe()?);
    library.current_dir(root).env(CHECK, &scenarios);
    let mut tests = Command::new(env!("CARGO"));
    tests
        .current_dir(root)
        .args(["test", "--quiet", "--test", "scenarios", "--"]);
    tests.args(
        names
            .iter()
            .map(|name| format!("_{}_yaml", name.replace('-', "_"))),
    );
    // This also builds the tests, and fetches what the cells need.
    ensure!(
        tests.output()?.status.success(),
        "`cargo test --test scenarios` fails"
    );
    let contenders = vec![
        Contender::new("tfrepro run", command, "As expected"),
        Contender::new("tfrepro::check", library, ""),
        Contender::new(
            "cargo test, unoptimised",
            tests,
            &format!("ok. {} passed", names.len()),
        ),
    ];
    race(
        &format!("Each way in, with {} of the scenarios", names.len()),
        contenders,
        rounds,
    )
}
