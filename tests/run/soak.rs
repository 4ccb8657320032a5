//! Many cells in one process: one outcome, flat descriptors and flat memory.
//! `TFREPRO_SOAK_CELLS=5000` is the full form.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use itertools::Itertools;

use crate::support::Folder;

const CORES: &str = "[1.5.7, 1.7.5, 1.8.5, 1.9.1, 1.9.2, 1.9.6, 1.9.8, 1.10.0, 1.10.2, 1.10.3]";
const IMAGES: &str = "[alpine, alpine-compat, ubuntu]";

/// The open descriptors of a process, and its own memory in KiB.
fn usage(pid: u32) -> Option<(usize, usize)> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let memory = status.lines().find_map(|line| {
        line.strip_prefix("RssAnon:")?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    })?;
    Some((
        std::fs::read_dir(format!("/proc/{pid}/fd")).ok()?.count(),
        memory,
    ))
}

#[test]
fn many_cells_show_one_outcome_and_leak_nothing() {
    let cells =
        std::env::var("TFREPRO_SOAK_CELLS").map_or(180, |cells| cells.parse::<usize>().unwrap());
    let variants = (0..cells.div_ceil(30))
        .map(|number| format!("v{number}: {{}}"))
        .join(", ");
    let files = "files: { main.tf: 'resource \"terraform_data\" \"a\" { input = 1 }' }";
    let folder = Folder::with_scenario(&format!(
        "matrix: {{ image: {IMAGES}, terraform: {CORES} }}\nvariants: {{ {variants} }}\n{files}"
    ));
    folder.run("build s.yaml").exits(0);
    let mut run = folder
        .command("run s.yaml --jobs 2 --format json")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut progress = BufReader::new(run.stderr.take().unwrap()).lines();
    let samples = progress
        .by_ref()
        .take(cells)
        .step_by(10)
        .filter_map(|_| usage(run.id()))
        .collect_vec();
    // The report does not fit in its pipe, so tfrepro waits here with every result in hand.
    let mut report = BufReader::new(run.stdout.take().unwrap());
    report.fill_buf().unwrap();
    let (_, reporting) = usage(run.id()).unwrap();
    let result: serde_json::Value = serde_json::from_reader(report).unwrap();
    assert!(run.wait().unwrap().success());
    assert_eq!(
        result["outcomes"].as_object().unwrap().len(),
        1,
        "{:#}",
        result["outcomes"]
    );
    // Each has its own run back from the disk.
    for cell in result["cells"].as_array().unwrap() {
        assert_eq!(
            cell["steps"][0]["changes"][0]["address"],
            "terraform_data.a"
        );
        assert!(cell["log"].as_str().unwrap().ends_with(&format!(
            "-{}.log",
            cell["axes"]["variant"].as_str().unwrap()
        )));
    }

    let (early, late) = samples.split_at(samples.len() / 3);
    let [early, late] = [early, late].map(|part| {
        part.iter()
            .fold((0, 0), |most, own| (most.0.max(own.0), most.1.max(own.1)))
    });
    let descriptors = format!("descriptors {} then {}", early.0, late.0);
    let memory = format!(
        "KiB {} then {}, and {reporting} for the report",
        early.1, late.1
    );
    println!("{cells} cells: {descriptors}, {memory}");
    assert!(late.0 <= early.0 + 24, "{descriptors}");
    assert!(late.1 <= early.1 + 2048, "{memory}");
    // Steps stay on disk. The report needs each cell's axes, outcome and log name.
    assert!(reporting <= late.1 + 2048 + cells / 2, "{memory}");
}
