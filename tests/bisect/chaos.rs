//! Bisects that are killed at seeded random points.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Instant;

use rand::RngExt;

use crate::support::{Folder, chaos};

#[test]
fn a_killed_bisect_resumes_to_the_same_timeline() {
    let (folder, (rounds, mut dice)) = (Folder::new(), chaos());
    let matrix = "matrix: { terraform: [1.9.1, 1.9.2, 1.9.6, 1.9.8, 1.10.0, 1.10.2] }";
    let steps = "steps: [shell: 'terraform version | grep -c v1.10; true']";
    // The title gives it a journal of its own.
    folder.write(
        "s.yaml",
        format!(
            "title: {:?}\n{matrix}\nfiles: {{}}\n{steps}",
            folder.path("")
        ),
    );
    folder.run("build s.yaml").exits(0);
    let started = Instant::now();
    let undisturbed = folder.json("bisect s.yaml", 0);
    let length = started.elapsed();
    assert_eq!(
        crate::timeline(&undisturbed),
        "1.9.1..1.9.8 ok, 1.10.0..1.10.2 ok"
    );

    // With one job, the first run is in the journal before the second is reported.
    let mut bisect = folder.command("bisect s.yaml --jobs 1");
    let mut bisect = bisect
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut progress = BufReader::new(bisect.stderr.take().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap().starts_with("[2/")));
    bisect.kill().unwrap();
    bisect.wait().unwrap();
    let resumed = folder.json("bisect s.yaml", 0);
    assert!(
        resumed["notes"].to_string().contains("Resumed"),
        "{resumed}"
    );
    assert_eq!(resumed["segments"], undisturbed["segments"]);

    for _ in 0..rounds {
        let mut bisect = folder
            .command("bisect s.yaml --quiet")
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(length.mul_f64(dice.random()));
        bisect.kill().unwrap();
        bisect.wait().unwrap();
        let again = folder.json("bisect s.yaml", 0);
        assert_eq!(again["segments"], undisturbed["segments"]);
    }
}
