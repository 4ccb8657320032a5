//! A cell that passes a limit ends with an outcome that names it, and the others finish.

use serde_json::json;

use crate::rig::{On, PROJECT, Rig};

const SCENARIO: &str = r#"
files: { main.tf: "" }
variants:
  memory: { steps: [shell: 'text=x; while :; do text=$text$text; done'] }
  processes: { steps: [shell: 'for n in $(seq 400); do sleep 600 & done; wait'] }
  disk: { steps: [shell: 'cat /dev/zero >big'] }
  tmp: { steps: [shell: 'cat /dev/zero >/tmp/big'] }
  output: { steps: [shell: 'yes'] }
  time: { steps: [{ shell: 'sleep 600', timeout: 1s }] }
  within: { steps: [shell: 'head -c 8000000 /dev/zero >big; for n in $(seq 20); do sleep 0.1 & done; wait'] }
"#;

/// Each cell's variant, status and limit, under small limits.
fn endings(on: On, scenario: &str) -> Vec<String> {
    let rig = Rig::new(on, scenario);
    let limits = "limits: { memory: 256 MiB, processes: 200, disk: 16 MiB, output: 64 KiB }\n";
    rig.folder
        .write("matrix.yaml", format!("{PROJECT}{limits}"));
    let ending = |cell: &serde_json::Value| {
        let limit = &cell["steps"].as_array().unwrap().last().unwrap()["limit"];
        [&cell["axes"]["variant"], &cell["status"], limit]
            .map(|word| word.as_str().unwrap_or("-"))
            .join(" ")
    };
    let endings = rig.cells("--jobs 1").iter().map(ending).collect();
    rig.assert_no_workers();
    endings
}

on_engines!(a_limit_is_named_and_the_other_cells_finish);
fn a_limit_is_named_and_the_other_cells_finish(on: On) {
    let want = [
        "memory error memory",
        "processes error processes",
        "disk error disk",
        "tmp error disk",
        "output error output",
        "time timeout time",
        "within ok -",
    ];
    assert_eq!(endings(on, SCENARIO), want);
}

on_engines!(memory_counts_wherever_it_is_kept: docker Docker, embedded Embedded, rootless Rootless);
fn memory_counts_wherever_it_is_kept(on: On) {
    let ways = ["shared", "tables", "thread", "sockets", "pipes", "forks"];
    let variants: serde_json::Map<_, _> = ways
        .iter()
        .map(|way| {
            (
                way.to_string(),
                json!({ "steps": [{ "shell": format!("./hoard {way}") }] }),
            )
        })
        .collect();
    let scenario = json!({ "files": { "hoard": crate::compiled("hoard") }, "variants": variants });
    let want = ways.map(|way| {
        format!(
            "{way} {}",
            if way == "forks" {
                "ok -"
            } else {
                "error memory"
            }
        )
    });
    assert_eq!(endings(on, &scenario.to_string()), want);
}

#[test]
fn the_output_of_all_steps_together_is_bounded() {
    let steps = vec![json!({ "shell": "head -c 60000 /dev/zero" }); 20];
    let scenario = json!({ "files": {}, "variants": { "many": { "steps": steps }, "few": { "steps": steps[..16] } } });
    assert_eq!(
        endings(On::Embedded, &scenario.to_string()),
        ["many error output", "few ok -"]
    );
}

#[test]
fn a_limit_that_the_harness_meets_in_reading_a_steps_values_is_the_steps() {
    let scenario = r#"
files: { main.tf: 'resource "terraform_data" "a" { input = [for n in range(900) : format("%01000d", n)] }' }
variants: { large: {} }
watch: [values]
"#;
    assert_eq!(endings(On::Embedded, scenario), ["large error output"]);
}

#[test]
fn waiting_for_another_cell_is_not_a_cells_time() {
    let scenario = r#"
files: {}
variants:
  patient: { steps: [shell: sleep 2, shell: 'true'] }
  greedy: { steps: [shell: sleep 1, { shell: 'while :; do :; done', timeout: 1h }] }
"#;
    let rig = Rig::new(On::Embedded, scenario);
    rig.folder
        .write("matrix.yaml", format!("{PROJECT}limits: {{ time: 8s }}"));
    let cells = json!(rig.cells("--jobs 1"));
    assert_eq!(crate::support::each(&cells, "status"), ["ok", "timeout"]);
}

#[test]
fn the_logs_and_results_of_one_command_are_bounded() {
    let variants: serde_json::Map<_, _> = (0..12).map(|at| (format!("v{at}"), json!({}))).collect();
    let step = json!({ "shell": "yes $(seq -s ' ' 200) | head -c 2000000" });
    let rig = Rig::new(
        On::Embedded,
        &json!({ "files": {}, "variants": variants, "steps": [step] }).to_string(),
    );
    rig.folder.write(
        "matrix.yaml",
        format!("{PROJECT}limits: {{ store: 64 MiB }}"),
    );
    rig.run("run s.yaml").exits(3).says("raise `limits.store`");
    let logs = walkdir::WalkDir::new(rig.store().join("runs"))
        .into_iter()
        .flatten();
    let size: u64 = logs.map(|log| log.metadata().unwrap().len()).sum();
    assert!((8 << 20..17 << 20).contains(&size), "{size}");
}
