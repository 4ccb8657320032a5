//! Snapshots are compared and updated cell by cell.

use crate::GREETING;
use crate::support::{Folder, profile};

fn recorded() -> (Folder, String) {
    let folder = Folder::new();
    folder.write(
        "scenarios/s.yaml",
        format!("matrix: {{ terraform: [1.5.7, 1.9.8] }}\n{GREETING}"),
    );
    folder.run("run --update").exits(0).says("Wrote");
    (folder, format!("snapshots/s@{}.snap", profile()))
}

#[test]
fn a_changed_outcome_exits_1_with_a_diff_and_a_partial_update_keeps_the_other_cell() {
    let (folder, name) = recorded();
    folder.run("run").exits(0).says("As expected");
    let before = folder.read(&name);
    folder.write(
        "scenarios/s.yaml",
        folder.read("scenarios/s.yaml").replace("hello", "bye"),
    );
    folder
        .run("run")
        .exits(1)
        .says("- | plan: output greeting = \"hello\"")
        .says("+ | plan: output greeting = \"bye\"");
    assert_eq!(folder.read(&name), before);

    folder.run("run --update --set terraform=1.9.8").exits(0);
    let after = folder.read(&name);
    assert!(
        after.contains("terraform=1.5.7\n | plan: output greeting = \"hello\""),
        "{after}"
    );
    assert!(
        after.contains("terraform=1.9.8\n | plan: output greeting = \"bye\""),
        "{after}"
    );
}

#[test]
fn nothing_is_written_from_an_incomplete_run() {
    let (folder, name) = recorded();
    let before = folder.read(&name);
    folder
        .run("run --update --set 'terraform=[1.9.6, 1.9.99]'")
        .exits(3)
        .says("was not written");
    assert_eq!(folder.read(&name), before);
}

#[test]
fn insta_reads_it_and_line_ends_do_not_matter() {
    let (folder, name) = recorded();
    let snapshot = insta::Snapshot::from_file(&folder.path(&name)).unwrap();
    assert_eq!(snapshot.metadata().source(), Some("scenarios/s.yaml"));
    folder.write(
        &name,
        format!("\u{feff}{}", folder.read(&name).replace('\n', "\r\n")),
    );
    folder.run("run").exits(0).says("As expected");
    folder.write(&name, folder.read(&name) + "<<<<<<< HEAD\n");
    folder.run("run").exits(2).says("left from a merge");
    folder.run("run --update").exits(0).says("Wrote");
    folder.run("run").exits(0).says("As expected");
}

#[test]
fn a_local_build_in_the_matrix_erases_nothing() {
    let (folder, name) = recorded();
    let before = folder.read(&name);
    folder.write("scenarios/s.yaml", GREETING);
    let core =
        folder.json("run --set terraform=1.9.8", 0)["cells"][0]["digests"]["terraform 1.9.8"]
            .take();
    let blobs = tfrepro::store::Store::default_root().unwrap().join("blobs");
    let core = blobs.join(core.as_str().unwrap().trim_start_matches("sha256:"));
    std::os::unix::fs::symlink(core, folder.path("terraform")).unwrap();
    folder.write("matrix.yaml", "matrix: { terraform: ./terraform }");
    folder.run("run --update").exits(0);
    assert_eq!(folder.read(&name), before);
}

#[test]
fn a_scenario_neither_uses_nor_overwrites_the_snapshot_of_a_namesake() {
    let folder = Folder::new();
    folder.write("matrix.yaml", crate::ONE_CELL);
    folder.write("a/bug.yaml", GREETING);
    folder.write("b/bug.yaml", GREETING.replace("hello", "bye"));
    folder.run("run a/bug.yaml --update").exits(0);
    folder.run("run b/bug.yaml").exits(0);
    folder
        .run("run b/bug.yaml --update")
        .exits(2)
        .says("a/bug.yaml; give b/bug.yaml another name");
    folder.run("run a/bug.yaml").exits(0).says("As expected");
}

#[test]
fn a_fast_run_writes_none_even_through_report() {
    let folder = crate::one_cell(GREETING);
    folder.write(
        "1.json",
        folder.json("run s.yaml --fast --shard 1/1", 0).to_string(),
    );
    folder.run("report 1.json --update").exits(2).says("--fast");
    assert!(!folder.path("snapshots").exists());
}

#[test]
fn a_partial_run_accepts_what_varies_in_a_cell_that_it_skips() {
    let folder = Folder::new();
    let scenario = r#"
matrix: { terraform: 1.9.8 }
files: {}
variants: { fixed: { env: { ID: a1 } }, random: {} }
steps: [shell: 'echo id ${ID:-$(cat /proc/sys/kernel/random/uuid)} is up; echo ready']
"#;
    folder.write("scenarios/s.yaml", scenario);
    folder
        .run("run --update")
        .exits(0)
        .says("id <varies> is up");
    folder
        .run("run --set variant=fixed")
        .exits(0)
        .says("As expected");
    folder.write("scenarios/s.yaml", scenario.replace("is up", "is down"));
    folder.run("run --set variant=fixed").exits(1);
}

#[test]
fn one_scenario_that_cannot_run_keeps_every_snapshot_from_being_written() {
    let folder = Folder::new();
    folder.write(
        "scenarios/fine.yaml",
        format!("matrix: {{ terraform: 1.9.8 }}\n{GREETING}"),
    );
    folder.write(
        "scenarios/needy.yaml",
        format!("matrix: {{ terraform: 1.9.8 }}\nneeds: {{ env: [A] }}\n{GREETING}"),
    );
    folder.run("run --update").exits(3).says("was not written");
    assert!(!folder.path("snapshots").exists());
}
