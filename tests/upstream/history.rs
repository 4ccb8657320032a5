//! The commit behind a boundary. The releases are real, and the repositories are made here.

use serde_json::Value;

use crate::fixture::git::Repository;
use crate::fixture::real::UBUNTU;
use crate::own_builds::Volume;
use crate::support::{Folder, Ran, each, repository};

/// 3.6.0 panics in `generateRandomBytes`, and 3.6.1 gives an error in its place.
fn bisect_random(flags: &str) -> String {
    let scenario = repository("scenarios/random-empty-alphabet-panic.yaml");
    format!(
        "bisect '{}' --set 'hashicorp/random=[3.6.0, 3.6.1]' {flags}",
        scenario.display()
    )
}

/// A history for those two releases, and the hashes of its commits that are worth suspecting.
struct RandomHistory {
    repository: Repository,
    adds_the_error: String,
    changes_the_function: String,
}

impl RandomHistory {
    fn new(folder: &Folder) -> Self {
        let repository = Repository::new(folder.path("source"));
        let function =
            |body: &str| format!("package random\n\nfunc generateRandomBytes() {{\n\t{body}\n}}\n");
        repository.commit(&[
            ("internal/random/string.go", &function("one()")),
            ("logo.png", "large"),
        ]);
        repository.git(&["tag", "v3.6.0"]);
        repository.git(&["checkout", "--quiet", "-b", "elsewhere"]);
        let original = repository.commit_as("Refuse an empty alphabet (#40)", &[]);
        repository.git(&["checkout", "--quiet", "main"]);

        let words = "random_string panic: special upper lower numeric all false";
        repository.commit_as(words, &[("README.md", words), ("a_test.go", words)]);
        repository.commit_as("Tidy", &[("tidy.go", "package main\n")]);
        let changes_the_function = repository.commit_as(
            "Rework (#41)",
            &[("internal/random/string.go", &function("two()"))],
        );
        let adds_the_error = repository.commit_as(
            &format!("backport of commit {original} (#42)"),
            &[(
                "check.go",
                "var text = \"At least one attribute out of %s must be specified\"\n",
            )],
        );
        repository.commit_as("Tidy again", &[("tidy.go", "package main // tidy\n")]);
        repository.git(&["tag", "--annotate", "--message=Release", "v3.6.1"]);
        Self {
            repository,
            adds_the_error,
            changes_the_function,
        }
    }

    /// Deletes a file's content, as a partial clone lacks it.
    fn lose(&self, path: &str) {
        let hash = self.repository.git(&["rev-parse", &format!("HEAD:{path}")]);
        let (folder, name) = hash.split_at(2);
        std::fs::remove_file(
            self.repository
                .0
                .join(".git/objects")
                .join(folder)
                .join(name),
        )
        .unwrap();
    }

    /// Asserts that the two commits with evidence come first, and returns them in the order of
    /// this type's fields.
    #[track_caller]
    fn assert_ranked<'a>(&self, boundary: &'a Value) -> [&'a Value; 2] {
        let first_two = &boundary["suspects"].as_array().unwrap()[..2];
        [&self.adds_the_error, &self.changes_the_function].map(|hash| {
            let suspect = first_two.iter().find(|suspect| suspect["commit"] == **hash);
            suspect.unwrap_or_else(|| panic!("{hash} is not among the first two: {boundary:#}"))
        })
    }
}

#[test]
fn commits_are_ranked_by_evidence_and_never_called_confirmed() {
    let folder = Folder::new();
    let history = RandomHistory::new(&folder);
    let result = folder.json(&bisect_random("--repo source"), 0);
    let boundary = &result["boundaries"][0];
    let [first, second] = history.assert_ranked(boundary);
    assert_eq!(boundary["ranked_commits"], 4);

    let third = &boundary["suspects"][2];
    assert_eq!(
        (&first["title"], &first["pull"]),
        (&"Refuse an empty alphabet".into(), &42.into())
    );
    assert!(
        first["link"]
            .as_str()
            .unwrap()
            .ends_with("/terraform-provider-random/pull/42")
    );
    assert_eq!(
        first["why"][0],
        "it adds the text \"At least one attribute out of\""
    );
    assert!(
        second["why"][0]
            .as_str()
            .unwrap()
            .starts_with("it changes generateRandomBytes")
    );
    assert_eq!([&first["weak"], &third["weak"]], [false, true]);

    folder.write("result.json", result.to_string());
    let report = folder
        .run("report result.json")
        .says("Likely commit")
        .says("on weak evidence");
    assert!(!report.stdout.contains("(confirmed)"), "{}", report.stdout);
}

#[test]
fn a_clone_that_lacks_files_is_ranked_by_the_rest() {
    let folder = Folder::new();
    let history = RandomHistory::new(&folder);
    history.lose("tidy.go");
    let result = folder.json(&bisect_random("--repo source/.git"), 0);
    let boundary = &result["boundaries"][0];
    history.assert_ranked(boundary);
    assert!(
        boundary["history_notes"].to_string().contains("1 file"),
        "{boundary:#}"
    );
}

#[test]
fn a_remote_is_fetched_in_part_and_then_serves_offline() {
    let folder = Folder::new();
    let history = RandomHistory::new(&folder);
    history
        .repository
        .git(&["config", "uploadpack.allowFilter", "true"]);
    // A fetch that asked for every file would now fail.
    history.lose("logo.png");
    let url = format!("https://git.test/{:x}", rand::random::<u64>());
    let bisect = |flags: &str| {
        let mut command = folder.command(&bisect_random(&format!(
            "--repo {url} --format json {flags}"
        )));
        let rewrite = format!("url.file://{}.insteadOf", history.repository.0.display());
        command.envs([
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", &rewrite),
            ("GIT_CONFIG_VALUE_0", &url),
        ]);
        Ran::of(&mut command).exits(0).json()["boundaries"][0].clone()
    };
    // This also puts the releases into the store, which --offline needs.
    folder
        .run(&bisect_random(""))
        .exits(0)
        .says("--allow-source github.com");

    let unfetched = bisect("--offline");
    assert_eq!(unfetched["suspects"], Value::Array(Vec::new()));
    assert!(
        unfetched["history_notes"]
            .to_string()
            .contains("--offline forbids")
    );

    let fetched = bisect("");
    let [backport, _] = history.assert_ranked(&fetched);
    assert_eq!(backport["title"], "Refuse an empty alphabet");
    std::fs::remove_dir_all(&history.repository.0).unwrap();
    assert_eq!(bisect("--offline")["suspects"], fetched["suspects"]);
}

#[test]
fn a_wrong_repository_is_named() {
    let folder = Folder::new();
    folder
        .run(&bisect_random("--repo absent"))
        .exits(2)
        .says("neither a folder nor the URL");
    Repository::new(folder.path("other")).commit(&[]);
    folder
        .run(&bisect_random("--repo other"))
        .exits(0)
        .says("it has no tag v3.6.0");
}

/// Between these releases go-cty went from v1.16.0 to v1.16.3, and the older panics in `element`.
#[test]
fn a_dependency_in_the_stack_leads_to_its_commit_and_to_the_upgrade_that_brought_it() {
    let folder = Folder::new();
    let dependency = Repository::new(folder.path("cty"));
    let release = |tag: &str, message: &str, file: &str| {
        let hash = dependency.commit_as(message, &[(file, tag)]);
        dependency.git(&["tag", tag]);
        hash
    };
    release("v1.16.0", "Start", "a.go");
    release("v1.16.1", "Speed up sets", "cty/set.go");
    let fix = release(
        "v1.16.2",
        "element takes a negative index",
        "cty/function/stdlib/collection.go",
    );
    release("v1.16.3", "Speed up maps", "cty/map.go");

    let core = Repository::new(folder.path("core"));
    let upgrades = ["0", "1", "2", "3"].map(|patch| {
        core.commit(&[(
            "go.mod",
            &format!("require (\n\tgithub.com/zclconf/go-cty v1.16.{patch}\n)\n"),
        )])
    });
    core.git(&["tag", "v1.11.2", &upgrades[0]]);
    core.git(&["tag", "v1.13.5"]);

    let arguments = format!(
        "bisect '{}' --set 'terraform=[1.11.2, 1.13.5]' --repo core --dependency-repo github.com/zclconf/go-cty=cty",
        repository("scenarios/element-negative-index-console.yaml").display()
    );
    let result = folder.run(&format!("{arguments} --format json")).json();
    let first = &result["boundaries"][0]["suspects"][0];
    assert_eq!(
        [&first["commit"], &first["upstream"]["commit"]],
        [&upgrades[2], &fix],
        "{first:#}"
    );
}

/// The real 1.10.0 fails this scenario, and so does a stand-in core that says that it is 1.10.
const FAILS_FROM_1_10: &str = r#"
title: The gearbox jams
matrix: { image: ubuntu, terraform: [1.9.8, 1.10.0] }
files: {}
steps:
  - shell: "if terraform version | grep -q v1.10; then echo 'Error: Jammed' >&2; exit 1; fi"
"#;

#[rstest::rstest]
#[case::the_ranking_is_right(137, 2..=2)]
#[case::the_ranking_is_wrong(61, 3..=14)]
fn to_commit_finds_the_commit_among_200(
    #[case] culprit: usize,
    #[case] builds: std::ops::RangeInclusive<usize>,
) {
    let folder = Folder::with_scenario(FAILS_FROM_1_10);
    let source = Repository::new(folder.path("source"));
    let _volume = Volume::of(&source);
    let commit = |number: usize| {
        let version = if number < culprit { "1.9.8" } else { "1.10.0" };
        let core = format!("#!/bin/sh\necho Terraform v{version}\n");
        let message = if number == 137 {
            "Rework the gearbox"
        } else {
            "Tidy"
        };
        source.commit_as(
            message,
            &[("core", &core), ("main.go", &number.to_string())],
        )
    };
    let commits: Vec<String> = (0..=200).map(commit).collect();
    source.git(&["tag", "v1.9.8", &commits[0]]);
    source.git(&["tag", "v1.10.0"]);

    let flags = format!(
        "--repo source --to-commit --build 'cp core $OUT' --build-image {}",
        *UBUNTU
    );
    let ran = folder
        .run(&format!("bisect s.yaml {flags} --format json"))
        .exits(0);
    let boundary = &ran.json()["boundaries"][0];
    assert_eq!(
        each(&boundary["suspects"], "commit"),
        [&commits[culprit]],
        "{boundary:#}"
    );
    assert_eq!(boundary["suspects"][0]["confirmed"], true);
    assert_eq!(boundary["causes"][0]["kind"], "commit");
    assert!(
        builds.contains(&ran.stderr.matches("Building terraform git:").count()),
        "{}",
        ran.stderr
    );
}

#[test]
fn to_commit_is_incomplete_if_nothing_builds() {
    let folder = Folder::with_scenario(FAILS_FROM_1_10);
    let source = Repository::new(folder.path("source"));
    let _volume = Volume::of(&source);
    for tag in ["v1.9.8", "v1.10.0"] {
        source.commit(&[("main.go", &format!("{tag} {}", rand::random::<u64>()))]);
        source.git(&["tag", tag]);
    }
    let flags = format!(
        "--repo source --to-commit --build 'echo no compiler; false' --build-image {}",
        *UBUNTU
    );
    folder
        .run(&format!("bisect s.yaml {flags}"))
        .exits(3)
        .says("No commit was confirmed")
        .says("no compiler");
}
