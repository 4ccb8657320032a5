//! The GitHub Action's script, and the workflows that use it.

use std::os::unix::fs::PermissionsExt;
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
fn the_answer_of_an_upgrade_is_posted() {
    let folder = Folder::new();
    folder.write("main.tf", "");
    // This stands in for GitHub's program, and prints what it would post.
    let gh = folder.write(
        "bin/gh",
        "#!/bin/sh\necho \"posted to $3 with $GH_TOKEN: $(cat \"$5\")\"\n",
    );
    std::fs::set_permissions(gh, PermissionsExt::from_mode(0o755)).unwrap();
    let programs = [
        folder.path("bin"),
        Path::new(BINARY).parent().unwrap().to_owned(),
    ];
    let inherited = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths(
        programs
            .into_iter()
            .chain(std::env::split_paths(&inherited)),
    );
    let mut command = Command::new(repository("scripts/action"));
    command
        .current_dir(folder.path(""))
        .env("PATH", path.unwrap())
        .envs([
            ("ARGS", "--set terraform=[1.5.7,1.9.8]"),
            ("UPGRADE", "true"),
        ])
        .envs([("COMMENT_TOKEN", "token"), ("PULL_REQUEST", "7")])
        .env("RUNNER_TEMP", folder.path("temp"))
        .env("TFREPRO_PROFILE", profile())
        .env("GITHUB_STEP_SUMMARY", folder.path("summary"));
    Ran::of(&mut command)
        .exits(0)
        .says("posted to 7 with token: **The plan gets no new error");
    assert!(folder.read("summary").contains("1.9.8"));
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
        .flat_map(|folder| std::fs::read_dir(repository(folder)).unwrap().flatten())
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

#[test]
fn a_release_is_used_only_if_it_is_undamaged_and_of_the_same_source() {
    let (folder, version) = (Folder::new(), concat!("v", env!("CARGO_PKG_VERSION")));
    // A file: URL may not have the spaces that the folder's name has.
    let site = tempfile::tempdir().unwrap();
    let release = site.path().join("releases/download").join(version);
    let download = || {
        let mut script = Command::new(repository("scripts/download-release"));
        Ran::of(
            script
                .arg(format!("file://{}", site.path().display()))
                .arg(folder.path("bin")),
        )
    };
    let in_release = |script: &str| {
        let mut shell = Command::new("sh");
        let archive = format!(
            "tfrepro-{version}-{}-unknown-linux-musl.tar.gz",
            std::env::consts::ARCH
        );
        shell
            .args(["-ec", script])
            .env("ARCHIVE", archive)
            .env("SCRIPTS", repository("scripts"));
        Ran::of(shell.current_dir(&release)).exits(0);
    };
    assert_ne!(download().code, Some(0));

    std::fs::create_dir_all(&release).unwrap();
    in_release("echo stand-in >tfrepro; tar -czf $ARCHIVE tfrepro; echo other >SOURCE_DIGEST");
    download().exits(1).says("built from other source");
    in_release(
        r#""$SCRIPTS/source-digest" >SOURCE_DIGEST; printf '%064d  %s\n' 0 $ARCHIVE >SHA256SUMS"#,
    );
    download().exits(1).says("did NOT match");
    assert!(!folder.path("bin/tfrepro").exists());
    in_release("sha256sum $ARCHIVE >SHA256SUMS");
    download().exits(0);
    assert_eq!(folder.read("bin/tfrepro"), "stand-in\n");
}

/// macOS has bash 3.2, and dash accepts none of what later versions added.
#[test]
fn the_test_script_runs_in_a_posix_shell_on_a_machine_like_a_mac() {
    let folder = Folder::new();
    for (name, body) in [("cargo", r#"echo cargo "$@""#), ("docker", "true")] {
        let path = folder.write(name, format!("#!/bin/sh\n{body}\n"));
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    std::os::unix::fs::symlink(which::which("dirname").unwrap(), folder.path("dirname")).unwrap();
    let mut script = Command::new(which::which("dash").unwrap());
    script
        .arg(repository("scripts/test"))
        .env("PATH", folder.path(""))
        .env_remove("CI");
    let ran = Ran::of(&mut script)
        .exits(0)
        .says("SKIPPED: all but the unit tests");
    assert_eq!(
        ran.stdout,
        "cargo test --locked --no-fail-fast --lib --test scenarios --\n"
    );
    Ran::of(script.env("CI", "true")).exits(1);
}
