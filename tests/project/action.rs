//! The GitHub Action's script, and the workflows that use it.

use std::path::Path;
use std::process::Command;

use crate::support::{BINARY, Folder, Ran, profile, repository};

fn action(folder: &Folder, temp: &str, inputs: [&str; 3]) -> Ran {
    let mut command = Command::new(repository("scripts/action"));
    command
        .current_dir(folder.path(""))
        .envs(["ARGS", "SHARD", "MERGE"].into_iter().zip(inputs));
    command.env(
        "PATH",
        format!(
            "{}:{}",
            Path::new(BINARY).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        ),
    );
    command
        .env("RUNNER_TEMP", folder.path(temp))
        .env("TFREPRO_PROFILE", profile());
    Ran::of(
        command
            .env("GITHUB_OUTPUT", folder.path("output"))
            .env("GITHUB_STEP_SUMMARY", folder.path("summary")),
    )
}

#[test]
fn shards_merge_into_a_summary_and_the_verdict_is_the_exit_code() {
    let folder = Folder::new();
    folder.write(
        "scenarios/s.yaml",
        "matrix: { terraform: [1.5.7, 1.9.8] }\nfiles: { a.tf: '' }\nexpect: [{ status: ok }]",
    );
    for shard in ["1", "2"] {
        action(
            &folder,
            shard,
            ["--quiet\n--jobs 1", &format!("{shard}/2"), "false"],
        )
        .exits(0);
        folder.write(
            &format!("all/tfrepro-shards/{shard}/result.json"),
            folder.read(&format!("{shard}/tfrepro/result.json")),
        );
    }
    assert_eq!(folder.read("output"), "part=1-of-2\npart=2-of-2\n");
    action(&folder, "all", ["", "", "true"])
        .exits(0)
        .says("2 ok");
    assert!(folder.read("summary").contains("1.5.7"));

    folder.write(
        "scenarios/s.yaml",
        folder
            .read("scenarios/s.yaml")
            .replace("status: ok", "status: crash"),
    );
    action(&folder, "whole", ["", "", "false"])
        .exits(1)
        .says("expected status crash");
}

#[test]
fn actionlint_accepts_the_workflows_and_their_use_of_the_action() {
    let folder = Folder::new();
    folder.write(".git/HEAD", "");
    for place in ["action.yml", "tfrepro/action.yml"] {
        folder.write(place, std::fs::read(repository("action.yml")).unwrap());
    }
    for entry in [".github/workflows", "examples/workflows"]
        .iter()
        .flat_map(|own| std::fs::read_dir(repository(own)).unwrap().flatten())
    {
        folder.write(
            &format!(".github/workflows/{}", entry.file_name().display()),
            std::fs::read(entry.path()).unwrap(),
        );
    }
    let lint = || Ran::of(crate::support::tool("actionlint").current_dir(folder.path("")));
    lint().exits(0);
    folder.write(
        ".github/workflows/shards.yml",
        folder
            .read(".github/workflows/shards.yml")
            .replace("merge: true", "marge: true"),
    );
    lint().exits(1).says("marge");
}
