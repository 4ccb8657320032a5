//! A maintainer's own executables and commits, as versions.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::fixture::git::Repository;
use crate::fixture::real::{self, UBUNTU};
use crate::support::{Folder, Ran, each};

/// The cache volumes of the builds of the repository in a folder, removed when the test ends.
pub struct Volume(String);

impl Volume {
    pub fn of(repository: &Repository) -> Self {
        let path = repository.0.canonicalize().unwrap();
        Self(format!(
            "tfrepro-build-{}",
            tfrepro::store::Digest::of(path.to_str().unwrap()).short(12)
        ))
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        real::docker(&["volume", "rm", &self.0]);
    }
}

/// A stand-in for a core's source: a script that fails every plan if `broken`.
fn core(broken: bool) -> String {
    format!(
        "#!/bin/sh\n[ \"$1\" = plan ] && {broken} && echo 'Error: Broken' >&2 && exit 1\nexit 0\n"
    )
}

#[test]
fn a_bisect_names_the_commit_past_one_that_does_not_build() {
    let folder = Folder::with_scenario("files: { main.tf: '' }\nwatch: [errors]\n");
    let repository = Repository::new(folder.path("the repository"));
    let volume = Volume::of(&repository);
    let commit = |number: usize| {
        let make = if number == 4 {
            "echo 'main.go:1: syntax error'; exit 2"
        } else {
            "cp core \"$OUT\""
        };
        let hash = repository.commit(&[("core", &core(number >= 6)), ("make", make)]);
        format!("git:{}", &hash[..12])
    };
    let commits: Vec<_> = (0..9).map(commit).collect();
    let build = "echo \"$COMMIT\" >> /cache/built && sh make";
    let range = json!({ "git": "the repository", "from": "main~8", "to": "HEAD", "build": build, "image": *UBUNTU });
    folder.write(
        "matrix.yaml",
        json!({ "matrix": { "image": "ubuntu", "terraform": range } }).to_string(),
    );
    folder.write("below/empty", "");
    let run =
        |arguments: &str| Ran::of(folder.command(arguments).current_dir(folder.path("below")));

    let result = run("bisect ../s.yaml --axis terraform --format json")
        .exits(0)
        .json();
    assert_eq!(
        each(&result["boundaries"], "before"),
        [&commits[5]],
        "{result:#}"
    );
    assert_eq!(each(&result["boundaries"], "after"), [&commits[6]]);

    let result = run("run ../s.yaml --format json")
        .exits(3)
        .says("main.go:1: syntax error")
        .json();
    let statuses = [
        "ok",
        "ok",
        "ok",
        "ok",
        "unavailable",
        "ok",
        "error",
        "error",
        "error",
    ];
    assert_eq!(each(&result["cells"], "status"), statuses);
    run(&format!("run ../s.yaml --set terraform={}", commits[4]))
        .exits(3)
        .says("does not build");

    // Each commit was built once, the failing one too, and all shared one cache.
    let mount = format!("{}:/cache", volume.0);
    let built = real::docker(&[
        "run",
        "--rm",
        "--network=none",
        "-v",
        &mount,
        &UBUNTU,
        "cat",
        "/cache/built",
    ]);
    assert_eq!(built.exits(0).stdout.lines().count(), 9);
}

#[test]
fn a_mistake_in_a_range_is_named() {
    let folder = Folder::with_scenario("files: { main.tf: '' }\n");
    let repository = Repository::new(folder.path("r"));
    let _volume = Volume::of(&repository);
    repository.commit(&[("a", "1")]);
    repository.commit(&[("a", "2")]);
    let run = |git: &str, from: &str, to: &str| {
        let range =
            json!({ "git": git, "from": from, "to": to, "build": "true", "image": *UBUNTU });
        folder.run(&format!("run s.yaml --set 'terraform={range}'"))
    };
    run("none", "main~1", "main")
        .exits(2)
        .says("there is no repository at none");
    run("r", "v9", "main")
        .exits(2)
        .says("no commit, branch or tag `v9`");
    run("r", "main", "main~1").exits(2).says("is older than");
    run("r", "main", "main")
        .exits(3)
        .says("wrote no file to $OUT");
    folder
        .run("run s.yaml --set terraform=git:0123456")
        .exits(2)
        .says("is in no range");
}

#[test]
fn a_local_build_is_relative_to_where_it_is_named() {
    let folder = Folder::with_scenario(crate::fixture::world::USES_RANDOM);
    symlink(
        real::program("hashicorp/random", "3.6.0"),
        folder.path("provider"),
    )
    .unwrap();
    folder.write(
        "matrix.yaml",
        "matrix: { terraform: 1.9.8, hashicorp/random: ./provider }\n",
    );
    symlink(
        real::program("terraform", "1.9.8"),
        folder.write("below/x", "").with_file_name("core"),
    )
    .unwrap();
    let run = |flags: &str| {
        Ran::of(
            folder
                .command(&format!("run ../s.yaml --format json {flags}"))
                .current_dir(folder.path("below")),
        )
    };
    let cell = &run("--set terraform=./core").exits(0).json()["cells"][0];
    assert_eq!(
        cell["steps"][0]["changes"][0]["address"], "random_pet.a",
        "{cell:#}"
    );
    assert_eq!(cell["axes"]["hashicorp/random"], "./provider");
    run("--set hashicorp/random=./provider")
        .exits(2)
        .says("./provider is not a file");
}
