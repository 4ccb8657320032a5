//! Shards, merged, equal one run.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::GREETING;
use crate::support::{Folder, repository};

/// A result without what is bound to differ: times, logs and how often a flaky cell was run.
fn essence(result: &Value) -> Value {
    let cells = result["cells"].as_array().unwrap().iter();
    let cells = cells.map(|cell| {
        json!([
            cell["scenario"],
            cell["axes"],
            cell["status"],
            cell["outcome"],
            cell["mismatches"]
        ])
    });
    let scenarios = result["scenarios"].as_array().unwrap().iter();
    let scenarios = scenarios.map(|own| {
        json!([
            own["name"],
            own["conditions"],
            own["problems"],
            own["snapshot"]
        ])
    });
    json!([
        result["profile"],
        cells.collect_vec(),
        scenarios.collect_vec(),
        result["outcomes"]
    ])
}

fn shard_and_merge(folder: &Folder, arguments: &str) -> Value {
    for index in 1..=4 {
        let shard = folder.json(&format!("run {arguments} --shard {index}/4"), 0);
        folder.write(&format!("{index}.json"), shard.to_string());
    }
    folder.json("report 3.json 1.json 4.json 2.json", 0)
}

#[test]
fn four_shards_equal_one_run_and_any_other_set_is_refused() {
    let folder = Folder::new();
    let matrix = "matrix: { image: [alpine, ubuntu], terraform: [1.5.7, 1.9.8, 1.10.0] }\n";
    folder.write("scenarios/a.yaml", format!("{matrix}{GREETING}"));
    folder.write(
        "scenarios/b.yaml",
        format!(
            "{matrix}files: {{ main.tf: 'output \"id\" {{ value = uuid() }}' }}\nsteps: [apply]"
        ),
    );
    folder.run("run --update").exits(0);
    assert_eq!(
        essence(&shard_and_merge(&folder, "")),
        essence(&folder.json("run", 0))
    );

    folder
        .run("report 1.json 2.json 4.json")
        .exits(3)
        .says("shard 3 of 4 is missing");
    folder
        .run("report 1.json 2.json 3.json 4.json 2.json")
        .exits(3)
        .says("shard 2/4 is given twice");
    folder.write(
        "other.json",
        folder
            .json("run --shard 4/4 --set terraform=1.9.8", 0)
            .to_string(),
    );
    folder
        .run("report 1.json 2.json 3.json other.json")
        .exits(3)
        .says("shards of different runs");

    let snapshot = format!("snapshots/a@{}.snap", crate::support::profile());
    folder.write(&snapshot, folder.read(&snapshot).replace("hello", "bye"));
    folder
        .run("report 1.json 2.json 3.json 4.json")
        .exits(1)
        .says("differs from the snapshot");
    std::fs::remove_file(folder.path(&snapshot)).unwrap();
    folder
        .run("report 1.json 2.json 3.json 4.json")
        .exits(3)
        .says("merge in a checkout");
}

#[test]
fn shards_are_balanced_and_keep_a_binarys_cells_together() {
    let versions = (0..12).map(|minor| format!("1.{minor}.0")).join(", ");
    let folder = Folder::with_scenario(&format!(
        "matrix: {{ image: [alpine, ubuntu], terraform: [1.5.7, 1.9.8], a/b: [{versions}] }}\nfiles: {{}}"
    ));
    assert_eq!(
        folder.json("list s.yaml --shards 3", 0)["shards"],
        json!(["1/3", "2/3", "3/3"])
    );
    for index in 1..=4 {
        let cells = folder.json(&format!("list s.yaml --shard {index}/4"), 0)["cells"]
            .as_array()
            .unwrap()
            .clone();
        assert_eq!(
            (
                cells.len(),
                cells
                    .iter()
                    .map(|cell| cell["axes"]["a/b"].to_string())
                    .unique()
                    .count()
            ),
            (12, 3)
        );
    }
}

#[test]
#[ignore = "runs the whole corpus twice; scripts/soak runs it"]
fn the_whole_corpus_in_four_shards_equals_one_run() {
    let folder = Folder::new();
    let corpus = format!(
        "'{}' --matrix '{}'",
        repository("scenarios").display(),
        repository("matrix.yaml").display()
    );
    assert_eq!(
        essence(&shard_and_merge(&folder, &corpus)),
        essence(&folder.json(&format!("run {corpus}"), 0))
    );
}
