//! What earlier releases stored still opens, and each report format looks as its snapshot does.

#[path = "../support/mod.rs"]
mod support;

use rstest::rstest;
use serde_json::Value;
use support::{Folder, Ran, repository};

/// A copy of the files that the first release wrote.
fn project() -> Folder {
    let (folder, root) = (Folder::new(), repository("tests/released/format-1"));
    for entry in walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(&root).unwrap().to_str().unwrap();
            folder.write(name, std::fs::read(entry.path()).unwrap());
        }
    }
    folder
}

/// Asserts that every value of `old` is at the same place in `new`.
#[track_caller]
fn assert_kept(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_kept(value, &new[key], &format!("{path}.{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(Some(items.len()), new.as_array().map(Vec::len), "{path}");
            for (index, item) in items.iter().enumerate() {
                assert_kept(item, &new[index], &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn scenarios_a_recording_and_a_lock_file_still_match_their_snapshots() {
    let folder = project();
    let lock = folder.read("matrix.lock");
    let result = folder.json("run --locked --profile stand-in", 0);
    let scenarios = result["scenarios"].as_array().unwrap();
    let states: Vec<_> = scenarios
        .iter()
        .map(|scenario| &scenario["snapshot"]["state"])
        .collect();
    assert_eq!(states, ["matches"; 4]);
    assert_eq!(folder.read("matrix.lock"), lock);
}

#[test]
fn an_update_brings_a_snapshot_to_the_newest_format() {
    let (folder, name) = (project(), "snapshots/values@stand-in.snap");
    assert!(!folder.read(name).contains("warning"));
    folder
        .run("run scenarios/values.yaml --update --profile stand-in")
        .exits(0);
    assert!(
        folder.read(name).contains("format: 2") && folder.read(name).contains("The name is set.")
    );
    folder
        .run("run scenarios/values.yaml --profile stand-in")
        .exits(0)
        .says("As expected");
}

#[rstest]
fn a_result_opens_whole(#[values("run", "bisect", "incomplete")] name: &str) {
    let (folder, file) = (project(), format!("results/{name}.json"));
    let stored: Value = serde_json::from_str(&folder.read(&file)).unwrap();
    assert_kept(
        &stored,
        &folder.run(&format!("report {file} --format json")).json(),
        "",
    );
}

#[test]
fn shards_merge() {
    let merged = project().json(
        "report results/shard-1.json results/shard-2.json --profile stand-in",
        0,
    );
    assert_eq!(merged["cells"].as_array().unwrap().len(), 7);
}

#[test]
fn a_record_of_what_was_left_is_repeated_and_its_command_still_removes_it() {
    let folder = project();
    let journal = "state/tfrepro/tfrepro468d8762";
    for name in ["left.txt", "destroy.yaml", "complete"] {
        folder.write(
            &format!("{journal}/{name}"),
            folder.read(&format!("journal/{name}")),
        );
    }
    let flags = "--allow-destroy --allow-host=store.example=http://127.0.0.1:9/ --profile=stand-in";
    let mut command = folder.command(&format!(
        "run {journal}/destroy.yaml {flags} --pass-env MAY_GO"
    ));
    command
        .env("XDG_STATE_HOME", folder.path("state"))
        .env("MAY_GO", "yes");
    Ran::of(&mut command)
        .exits(0)
        .says("left these in a real account");
    assert!(!folder.path(journal).exists());
}

#[rstest]
fn a_report_looks_as_it_did(
    #[values("run", "bisect", "incomplete")] name: &str,
    #[values("text", "markdown", "html", "junit")] format: &str,
) {
    let report = project()
        .run(&format!("report results/{name}.json --format {format}"))
        .stdout;
    // A page's style, script and data are long, and say nothing of what it shows.
    let embedded = regex::Regex::new(r"(?s)<(style|script)\b.*?</(?:style|script)>").unwrap();
    insta::assert_snapshot!(
        format!("{name}-{format}"),
        embedded.replace_all(&report, "<$1/>")
    );
}
