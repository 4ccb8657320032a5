//! Which cells there are, and which versions they get.

use crate::support::{Folder, each};
use crate::{GREETING, one_cell};

const RANDOM: &str = "terraform {\n  required_providers {\n    random = { source = \"hashicorp/random\", version = \"PIN\" }\n  }\n}\n";

const LOCK: &str =
    "provider \"registry.terraform.io/hashicorp/random\" {\n  version = \"3.5.0\"\n}\n";

fn listed(folder: &Folder, arguments: &str) -> Vec<String> {
    folder
        .run(&format!("list {arguments}"))
        .exits(0)
        .stdout
        .lines()
        .map(str::to_owned)
        .collect()
}

#[test]
fn the_scenario_replaces_the_projects_axes_and_set_replaces_both() {
    let folder = Folder::with_scenario(&format!(
        "matrix: {{ opentofu: 1.9.1, terraform: 1.9.8 }}\n{GREETING}"
    ));
    folder.write("matrix.yaml", "matrix: { image: [alpine, ubuntu, terraform], terraform: 1.5.7 }\nexclude: [{ image: alpine, opentofu: '>= 1' }]\n");
    let all = [
        "alpine terraform=1.9.8",
        "ubuntu terraform=1.9.8",
        "ubuntu opentofu=1.9.1",
        "terraform terraform=1.9.8",
    ];
    assert_eq!(
        listed(&folder, "s.yaml"),
        all.map(|cell| format!("s image={cell}"))
    );
    assert_eq!(
        listed(
            &folder,
            "s.yaml --set image=ubuntu --set 'terraform=>= 1.10.2, <= 1.10.3'"
        ),
        [
            "s image=ubuntu terraform=1.10.2",
            "s image=ubuntu terraform=1.10.3"
        ]
    );
}

#[test]
fn a_provider_with_no_axis_gets_the_locked_version_else_the_newest_allowed() {
    let folder = Folder::new();
    folder.write("bug/main.tf", RANDOM.replace("PIN", "~> 3.5.0"));
    assert_eq!(
        listed(&folder, "bug --set terraform=1.9.8"),
        ["bug image=ubuntu terraform=1.9.8 hashicorp/random=3.5.1"]
    );
    folder.write("bug/.terraform.lock.hcl", "provider \"registry.terraform.io/hashicorp/random\" {\n  version = \"3.5.0\"\n  hashes = [\"h1:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\"]\n}\n");
    let cell = &folder.json("run bug --set terraform=1.9.8", 0)["cells"][0];
    assert_eq!(
        (&cell["axes"]["hashicorp/random"], &cell["status"]),
        (&"3.5.0".into(), &"ok".into())
    );
}

#[rstest::rstest]
#[case::an_example("examples/x/main.tf", RANDOM.replace("PIN", "3.5.0").into(), "3.5.1")]
#[case::its_lock_file("examples/x/.terraform.lock.hcl", LOCK.into(), "3.5.1")]
#[case::a_called_module("m/main.tf", RANDOM.replace("PIN", "3.5.0").into(), "3.5.0")]
#[case::an_override("a_override.tf", RANDOM.replace("PIN", "3.6.0").into(), "3.6.0")]
#[case::no_override("override.prod.tf", RANDOM.replace("PIN", ">= 3.0.0").into(), "3.5.1")]
#[case::latin_1("b.tf", b"# caf\xe9\nresource \"time_static\" \"a\" {}".to_vec(), "3.5.1 hashicorp/time=")]
fn only_the_files_that_a_core_reads_decide_versions(
    #[case] name: &str,
    #[case] content: Vec<u8>,
    #[case] want: &str,
) {
    let folder = Folder::new();
    folder.write(
        "bug/main.tf",
        RANDOM.replace("PIN", "~> 3.5.0") + "module \"m\" { source = \"./m\" }",
    );
    folder.write(&format!("bug/{name}"), content);
    folder
        .run("list bug --set terraform=1.9.8")
        .exits(0)
        .says(&format!("hashicorp/random={want}"));
}

#[test]
fn an_axis_wins_over_a_child_modules_pin_unless_pins_are_kept() {
    let files = serde_json::json!({ "main.tf": "module \"m\" { source = \"./m\" }", "m/main.tf": RANDOM.replace("PIN", "3.1.0") });
    let run = |rest: &str| {
        one_cell(&format!("files: {files}\n{rest}"))
            .json("run s.yaml --set hashicorp/random=3.6.0", 0)["cells"][0]
            .take()
    };
    let cell = run("");
    assert_eq!(cell["status"], "ok");
    assert!(
        cell["findings"][0]
            .as_str()
            .unwrap()
            .starts_with("m/main.tf:3: the constraint \"3.1.0\" was blanked")
    );
    assert_eq!(each(&run("pins: keep")["steps"], "command"), ["init"]);
}

#[test]
fn a_bare_file_runs_and_one_that_does_not_parse_is_passed_through() {
    let folder = Folder::new();
    folder.write("main.tf", "output \"a\" {\n  value = \n}\n");
    let result = folder.json("run main.tf --set 'terraform=[1.5.7, 1.9.8, 1.15.5]'", 0);
    assert_eq!(
        result["outcomes"].as_object().unwrap().len(),
        1,
        "{result:#}"
    );
    assert_eq!(
        each(&result["cells"][0]["steps"][0]["diagnostics"], "place"),
        ["main.tf:2"]
    );
}

#[test]
fn the_lock_file_pins_a_range_until_it_is_refreshed() {
    let folder = Folder::with_scenario(&format!(
        "matrix: {{ terraform: '>= 1.10.2, <= 1.10.3' }}\n{GREETING}"
    ));
    folder.write("matrix.yaml", "");
    folder
        .run("list s.yaml --locked")
        .exits(3)
        .says("--locked forbids");
    assert_eq!(listed(&folder, "s.yaml").len(), 2);
    folder.write(
        "matrix.lock",
        folder
            .read("matrix.lock")
            .replace("1.10.2 1.10.3", "1.10.3"),
    );
    assert_eq!(
        listed(&folder, "s.yaml --locked"),
        ["s image=ubuntu terraform=1.10.3"]
    );
    assert_eq!(listed(&folder, "s.yaml --refresh").len(), 2);
    assert!(folder.read("matrix.lock").contains("1.10.2 1.10.3"));
}

#[test]
fn a_projects_own_image_is_rebuilt_only_when_it_changes() {
    let folder = one_cell("files: {}\nsteps: [{ shell: 'cat /marker; echo $OWN' }]");
    folder.write(
        "matrix.yaml",
        "images:\n  own: { base: 'alpine:3.20', dockerfile: own/Dockerfile }\n",
    );
    folder.write(
        "own/Dockerfile",
        "ARG BASE\nFROM ${BASE}\nCOPY marker /marker\nENV OWN=set\n",
    );
    let build = |marker: &str| {
        folder.write("own/marker", marker);
        folder.run("build s.yaml --set image=own").exits(0)
    };
    let (first, again) = (build("one\n"), build("one\n"));
    assert_eq!(
        (&first.stdout, again.stderr.contains("Building")),
        (&again.stdout, false)
    );
    assert_ne!(build("two\n").stdout, first.stdout);
    assert_eq!(
        folder.json("run s.yaml --set image=own", 0)["cells"][0]["steps"][0]["stdout"],
        "two\nset\n"
    );
}

#[test]
fn an_image_gets_only_the_hidden_files_that_its_dockerfile_names() {
    let folder = one_cell("files: {}\nsteps: [shell: 'ls -A /own']");
    folder.write(
        "matrix.yaml",
        "images: { own: { dockerfile: own/Dockerfile } }",
    );
    folder.write(
        "own/Dockerfile",
        "ARG BASE=\"alpine:3.20\"\nFROM ${BASE}\nCOPY sub /own\nCOPY .terraformrc /own/\n",
    );
    for name in [".terraformrc", "sub/.env", "sub/plain"] {
        folder.write(&format!("own/{name}"), name);
    }
    let result = folder.json("run s.yaml --set image=own", 0);
    assert_eq!(
        result["cells"][0]["steps"][0]["stdout"],
        ".terraformrc\nplain\n"
    );
}
