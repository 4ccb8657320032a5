//! `export --folder` writes files and a script that need nothing of tfrepro.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{Folder, Ran};

#[test]
fn the_script_runs_each_step_with_its_files_and_versions() {
    let folder = Folder::new();
    folder.write(
        "s.yaml",
        r#"
matrix: { terraform: 1.9.8, hashicorp/random: 3.6.0 }
files: { main.tf: 'resource "random_id" "a" {}', old.txt: "" }
steps:
  - { run: apply, with: { hashicorp/random: 3.5.1 } }
  - { run: "plan -var 'a=$(touch no) b'", files: { old.txt: null, new.txt: "" }, env: { WORD: "it's" } }
"#,
    );
    folder
        .run("export s.yaml --folder")
        .exits(0)
        .says("s-files");
    // This stands in for the reader's own Terraform, and prints what it is given.
    let program = folder.write(
        "bin/terraform",
        "#!/bin/sh\necho \"$* | ${WORD-} |\" *.txt \"$(grep -o '3[.0-9]*' tfrepro_override.tf)\"\n",
    );
    std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!(
        "{}:{}",
        folder.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    let mut script = Command::new(folder.path("s-files/run.sh"));
    let ran = Ran::of(script.env("PATH", path).env("TMPDIR", folder.path(""))).exits(0);
    assert_eq!(
        ran.says("This needs terraform 1.9.8.").stdout,
        "init |  | old.txt 3.5.1\napply |  | old.txt 3.5.1\n\
         init -upgrade | it's | new.txt 3.6.0\nplan -var a=$(touch no) b | it's | new.txt 3.6.0\n"
    );
}
