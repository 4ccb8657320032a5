//! A cell that passes a limit ends with an outcome that names it, and the others finish.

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

on_engines!(a_limit_is_named_and_the_other_cells_finish);
fn a_limit_is_named_and_the_other_cells_finish(on: On) {
    let rig = Rig::new(on, SCENARIO);
    let limits = "limits: { memory: 256 MiB, processes: 200, disk: 16 MiB, output: 64 KiB }\n";
    rig.folder.write("matrix.yaml", format!("{PROJECT}{limits}"));
    let cells = rig.cells("--jobs 1");
    let ending = |cell: &serde_json::Value| {
        let limit = &cell["steps"].as_array().unwrap().last().unwrap()["limit"];
        [&cell["axes"]["variant"], &cell["status"], limit].map(|word| word.as_str().unwrap_or("-")).join(" ")
    };
    let want = [
        "memory error memory",
        "processes error processes",
        "disk error disk",
        "tmp error disk",
        "output error output",
        "time timeout time",
        "within ok -",
    ];
    assert_eq!(cells.iter().map(ending).collect::<Vec<_>>(), want);
    rig.assert_no_workers();
}
