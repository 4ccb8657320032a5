//! No key of a scenario makes the host write a path, run a program or pull an image.

use rstest::rstest;

use crate::support::Folder;

const NO_BUILD: &str = "a scenario cannot name a local build or a git range";

#[rstest]
#[case::parent(
    "steps: [{ run: plan, files: { ../x: a } }]",
    "leaves the working folder"
)]
#[case::absolute("variants: { a: { files: { /x: a } } }", "leaves the working folder")]
#[case::local_build("matrix: { terraform: ./terraform }", NO_BUILD)]
#[case::local_build_of_a_step("steps: [{ run: plan, with: { terraform: ./terraform } }]", NO_BUILD)]
#[case::reported_local_build("reported: { terraform: ./terraform }", NO_BUILD)]
#[case::git_range(
    "matrix: { terraform: { git: ., from: a, to: b, build: 'true' } }",
    NO_BUILD
)]
#[case::image("matrix: { image: busybox }", "there is no image `busybox`")]
#[case::tag("tags: { alpine: 3/../other }", "is not an image tag")]
#[case::own_grants("grants: { env: [HOME] }", "unknown field `grants`")]
fn a_key_that_would_reach_the_host_is_refused(#[case] keys: &str, #[case] message: &str) {
    let folder = Folder::with_scenario(&format!("files: {{ main.tf: '' }}\n{keys}"));
    folder.write("terraform", "");
    folder.run("run s.yaml --offline").exits(2).says(message);
}

#[test]
fn a_project_file_beside_a_scenario_is_not_read() {
    let folder = Folder::new();
    folder.write(
        "sent/s.yaml",
        "files: { main.tf: '' }\nmatrix: { image: theirs, terraform: 1.9.8 }",
    );
    folder.write("sent/matrix.yaml", "images: { theirs: { base: alpine } }");
    folder
        .run("run sent/s.yaml --offline")
        .exits(2)
        .says("there is no image `theirs`");
}

#[test]
fn a_scenario_cannot_retag_a_base_of_the_projects_own() {
    let folder = Folder::with_scenario(
        "matrix: { image: own, terraform: 1.9.8 }\ntags: { corp.test/ci: prod }\nfiles: {}",
    );
    folder.write(
        "matrix.yaml",
        "images: { own: { base: 'corp.test/ci:test' } }",
    );
    folder
        .run("run s.yaml --offline")
        .exits(3)
        .says("only the project's own scenarios may choose another tag");
}
