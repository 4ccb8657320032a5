//! Each mistake gives one message that names its cause and place, and the right exit code.

use rstest::rstest;

use crate::support::{Folder, Ran};
use crate::{GREETING, one_cell};

#[rstest]
#[case::mistyped_key("files: {}\nstpes: [plan]\n", "s.yaml:2: unknown field `stpes`")]
#[case::mistyped_key_in_a_step(
    "files: {}\nsteps:\n  - plan\n  - run: plan\n    contine: true\n",
    "s.yaml:5: unknown field `contine`"
)]
#[case::duplicate_key("files:\n  a.tf: x\n  a.tf: y\n", "s.yaml:3:")]
#[case::no_files("title: x\n", "missing field `files`")]
#[case::mistyped_axis(
    "files: {}\nmatrix:\n  terrafrom: 1.9.8\n",
    "s.yaml:3: `terrafrom` is not an axis"
)]
#[case::bad_constraint(
    "files: {}\nmatrix:\n  image: ubuntu\n  terraform: 1.x\n",
    "s.yaml:4: `1.x` is not a version"
)]
#[case::unknown_image(
    "files: {}\nmatrix: { image: alpin, terraform: 1.9.8 }\n",
    "there is no image `alpin`; use alpine,"
)]
#[case::escaping_path(
    "files:\n  ../x.tf: ''\n",
    "s.yaml:2: `../x.tf` leaves the working folder"
)]
#[case::absolute_path(
    "files:\n  /etc/x: ''\n",
    "s.yaml:2: `/etc/x` leaves the working folder"
)]
#[case::local_build(
    "files: {}\nmatrix:\n  terraform: /bin/sh\n",
    "s.yaml:3: a scenario cannot name a local build"
)]
#[case::git_range(
    "files: {}\nsteps:\n  - run: plan\n    with:\n      terraform: { git: ., from: a, to: b, build: x }\n",
    "s.yaml:5: a scenario cannot name"
)]
#[case::unknown_step(
    "files: {}\nexpect:\n  - steps:\n      aply: { exit: 0 }\n",
    "s.yaml:4: there is no step `aply`; the steps are plan"
)]
#[case::empty_rule(
    "files: {}\nexpect:\n  - when: { image: ubuntu }\n",
    "s.yaml:3: this rule expects nothing"
)]
#[case::bad_regex("files: {}\nmatch: '('\n", "s.yaml:2: `(` is not a regex")]
#[case::time_without_unit("files: {}\ntimeout: 30\n", "s.yaml:2: `30` is not a time with a unit")]
#[case::shell_syntax("files: {}\nsteps: [init && plan]\n", "s.yaml:2: `&&` needs a shell")]
#[case::markdown_fence("```yaml\nfiles: {}\n```\n", "s.yaml:1: this is a Markdown fence")]
#[case::no_break_space("files:\u{a0}{}\n", "no-break space")]
#[case::not_a_list("files: {}\nsteps: plan\n", "s.yaml:2: expected a list")]
#[case::newer_format("format: 2\nfiles: {}\nnovelty: 1\n", "s.yaml:1: this is format 2")]
fn bad_input_exits_2(#[case] scenario: &str, #[case] message: &str) {
    let ran = Folder::with_scenario(scenario)
        .run("run s.yaml")
        .exits(2)
        .says(message);
    assert_eq!(
        (ran.stdout.as_str(), ran.stderr.lines().count()),
        ("", 1),
        "{}",
        ran.stderr
    );
}

#[test]
fn a_mistake_in_the_project_file_names_that_file() {
    let folder = one_cell(GREETING);
    folder.write("matrix.yaml", "matrix: {}\nimagse: {}\n");
    folder
        .run("run s.yaml")
        .exits(2)
        .says("matrix.yaml:2: unknown field `imagse`");
}

#[test]
fn a_set_that_would_be_ignored_is_refused() {
    one_cell(GREETING)
        .run("run s.yaml --set hashicorp/random=3.6.0")
        .exits(2)
        .says("--set hashicorp/random");
}

#[test]
fn an_unknown_version_is_unavailable_and_its_neighbours_are_named() {
    let result = one_cell(GREETING).json("run s.yaml --set terraform=1.9.99", 3);
    assert_eq!(result["cells"][0]["status"], "unavailable");
    let reason = result["cells"][0]["findings"][0].as_str().unwrap();
    assert!(
        reason.contains("no terraform 1.9.99") && reason.ends_with("nearest: 1.9.8 and 1.10.0"),
        "{reason}"
    );
}

#[test]
fn a_missing_engine_exits_3_with_one_message() {
    let folder = one_cell(GREETING);
    let mut command = folder.command("run s.yaml --engine docker");
    command.env(
        "DOCKER_HOST",
        format!("unix://{}", folder.path("absent.sock").display()),
    );
    let ran = Ran::of(&mut command)
        .exits(3)
        .says("no Docker engine answers");
    assert_eq!((ran.stdout.as_str(), ran.stderr.lines().count()), ("", 1));
}

#[test]
fn doctor_runs_a_cell() {
    Folder::new()
        .run("doctor")
        .exits(0)
        .says("init and plan ran at image=ubuntu");
}
