//! Steps: their own versions, files, variables and input, over one state.

use crate::one_cell;
use crate::support::Folder;
use crate::support::each;

#[test]
fn each_step_sees_only_its_own_versions_and_variables() {
    let scenario = r#"
files: { main.tf: 'resource "random_id" "a" { byte_length = 1 }', old.txt: x }
env: { A: all }
steps:
  - shell: echo $A $B $(ls /tfrepro/cell/mirror/registry.terraform.io/hashicorp/random) $(terraform version | head -1)
    with: { hashicorp/random: 3.5.1, terraform: 1.5.7 }
    env: { B: own }
  - shell: echo $A $B $(ls /tfrepro/cell/mirror/registry.terraform.io/hashicorp/random) $(terraform version | head -1)
  - shell: ./new.sh; ls *.txt 2>/dev/null || cat
    stdin: typed
    files: { old.txt: null, new.sh: { content: echo ran, executable: true } }
"#;
    let result = one_cell(scenario).json("run s.yaml --set hashicorp/random=3.6.0", 0);
    let steps = &result["cells"][0]["steps"];
    assert_eq!(each(steps, "id"), ["shell", "shell-2", "shell-3"]);
    assert_eq!(
        each(steps, "stdout"),
        [
            "all own 3.5.1 Terraform v1.5.7\n",
            "all 3.6.0 Terraform v1.9.8\n",
            "ran\ntyped"
        ]
    );
}

#[test]
fn a_failing_step_ends_the_cell_unless_it_may_fail() {
    let scenario = "files: {}\nsteps:\n- { shell: exit 2, ok_exit: 2 }\n- { shell: exit 3, continue: true }\n- { shell: exit 4 }\n- plan\n";
    let cell = &one_cell(scenario).json("run s.yaml", 0)["cells"][0];
    assert_eq!(each(&cell["steps"], "status"), ["ok", "error", "error"]);
}

#[test]
fn files_follow_the_versions_of_each_step() {
    let scenario = r#"
files: { main.tf: 'output "syntax" { value = "new" }' }
by_version:
  - when: { terraform: < 1.6 }
    files: { main.tf: 'output "syntax" { value = "old" }' }
steps:
  - { run: apply, with: { terraform: 1.5.7 } }
  - apply
expect:
  - steps: { apply: { outputs: { syntax: old } }, apply-2: { outputs: { syntax: new } } }
"#;
    one_cell(scenario)
        .run("run s.yaml")
        .exits(0)
        .says("As expected");
}

#[test]
fn a_step_in_another_folder_is_initialised_there() {
    let scenario = "files:\n  a/main.tf: 'module \"m\" { source = \"../m\" }'\n  m/main.tf: 'resource \"terraform_data\" \"d\" {}'\nsteps: [-chdir=a plan]\n";
    let result = one_cell(scenario).json("run s.yaml", 0);
    assert_eq!(
        each(&result["cells"][0]["steps"][0]["changes"], "address"),
        ["module.m.terraform_data.d"]
    );
}

#[test]
fn debug_keeps_the_cores_own_log() {
    let result = one_cell(crate::GREETING).json("run s.yaml --debug", 0);
    let log = std::path::Path::new(result["cells"][0]["log"].as_str().unwrap());
    assert!(
        std::fs::read_to_string(log.with_extension("debug.log"))
            .unwrap()
            .contains("[TRACE]")
    );
}

#[test]
fn the_init_before_a_step_is_not_held_to_a_timeout_while_it_works() {
    let folder = Folder::with_scenario(
        "matrix: { terraform: 1.9.8 }\nfiles: { main.tf: '' }\nsteps: [{ shell: sleep 600, timeout: 1ms }]",
    );
    let steps = &folder.json("run s.yaml", 0)["cells"][0]["steps"];
    assert_eq!(
        (&steps[0]["id"], &steps[0]["status"]),
        (&"shell".into(), &"timeout".into())
    );
}

#[test]
fn a_process_that_the_machine_cannot_start_gives_no_outcome() {
    let folder = Folder::with_scenario(&format!(
        "matrix: {{ terraform: 1.9.8 }}\nfiles: {{}}\nenv: {{ A: {} }}",
        "x".repeat(200_000)
    ));
    folder
        .run("run s.yaml")
        .exits(3)
        .says("128 KiB for a script, argument or variable");
}

#[test]
fn space_that_ran_out_and_was_freed_is_named() {
    let folder = Folder::with_scenario(
        "matrix: { terraform: 1.9.8 }\nfiles: {}\nsteps: [shell: 'cat /dev/zero >big || { rm big; false; }']",
    );
    folder.write("matrix.yaml", "limits: { disk: 8 MiB }");
    folder
        .run("run s.yaml")
        .exits(0)
        .says("found no space left; the disk limit is 8.0 MiB");
}
