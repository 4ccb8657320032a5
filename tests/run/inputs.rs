//! Files as people save them, and files that are past a limit.

use std::process::Command;

use rstest::rstest;
use tfrepro::scenario::{Scenario, ScenarioFile};

use crate::support::{BINARY, Folder, Ran, repository};

const CLEAN: &str = "title: Größe\nratio: '2.50'\nrepeat: '3'\nmatrix:\n  terraform: '1.10.0'\nenv:\n  A: 'true'\n  B: '8080'\n  C: '1.10'\n  D: '007'\nfiles:\n  módulo ü/main.tf: |\n    a = 1\n    b = 2\nsteps:\n  - plan\n";

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

#[rstest]
#[case::crlf(CLEAN.replace('\n', "\r\n").into())]
#[case::byte_order_mark(format!("\u{feff}{CLEAN}").into())]
#[case::utf16(utf16(CLEAN))]
#[case::unquoted(CLEAN.replace('\'', "").into())]
#[case::short_version(CLEAN.replace("'1.10.0'", "1.10").into())]
#[case::listed_short_version(CLEAN.replace("'1.10.0'", "[1.10]").into())]
#[case::v_prefix(CLEAN.replace("'1.10.0'", "v1.10.0").into())]
#[case::whole_command(CLEAN.replace("- plan", "- terraform plan").into())]
#[case::document_marker(format!("---\n{CLEAN}\n\n").into())]
fn a_saved_file_reads_as_the_clean_one(#[case] bytes: Vec<u8>) {
    let folder = Folder::new();
    let loaded = ScenarioFile::load(&folder.write("my bug é.yaml", bytes)).unwrap();
    assert_eq!(*loaded.scenario, Scenario::parse(CLEAN, "clean").unwrap());
    assert_eq!(loaded.name.as_str(), "my bug é");
}

#[test]
fn another_encoding_is_named_with_its_line() {
    let folder = Folder::new();
    folder.write("s.yaml", b"files: {}\ntitle: Gr\xf6\xdfe\n");
    folder
        .run("list s.yaml")
        .exits(2)
        .says("s.yaml:2: this is not UTF-8");
}

fn alias_bomb() -> String {
    let level = |at: usize| {
        format!(
            "  - &a{} [{}]\n",
            at + 1,
            vec![format!("*a{at}"); 9].join(", ")
        )
    };
    format!(
        "files: {{}}\nexpect:\n- outputs:\n   x:\n    - &a0 [x]\n{}",
        (0..30)
            .map(|at| format!("  {}", level(at)))
            .collect::<String>()
    )
}

fn repeated_large_file() -> String {
    let copies: String = (0..90).map(|at| format!("  f{at}: *big\n")).collect();
    format!("files:\n  big: &big {}\n{copies}", "x".repeat(8 << 20))
}

fn too_many_cells() -> String {
    let versions = (0..200)
        .map(|patch| format!("1.0.{patch}"))
        .collect::<Vec<_>>()
        .join(", ");
    format!(
        "files: {{}}\nmatrix:\n  terraform: [{versions}]\n  a/b: [{versions}]\n  a/c: [{versions}]\n"
    )
}

/// Under a cap of 400 MB of data and 20 s of processor time.
#[rstest]
#[case::size(format!("files: {{}}\n#{}", "x".repeat(17 << 20)), "larger than the limit of 16.0 MiB")]
#[case::nesting(format!("files: {{}}\nexpect: [{{ outputs: {{ x: {} }} }}]", "[".repeat(100_000)), "s.yaml:2:")]
#[case::aliases(alias_bomb(), "s.yaml:")]
#[case::one_large_alias(repeated_large_file(), "s.yaml:")]
#[case::regexes(format!("files: {{}}\nmask: [{}]", r"'\w{100}', ".repeat(2000)), "s.yaml:2: the regexes so far")]
#[case::holes(format!("files: {{}}\nhosts: {{ a.test: {{ routes: [request: {{ path: '{}' }}] }} }}", "/{a}".repeat(500)), "s.yaml:2: a path has at most")]
#[case::addresses(format!("files: {{}}\nhosts: {{ {} }}", (0..1000).map(|at| format!("127.0.{}.{}: {{}},", at / 200, at % 200)).collect::<String>()), "more than 512 ports")]
#[case::cells(too_many_cells(), "8000000 cells are more than the limit of 1000000")]
fn input_past_a_limit_is_refused(#[case] scenario: String, #[case] message: &str) {
    let folder = Folder::with_scenario(&scenario);
    let mut capped = Command::new("sh");
    capped
        .args([
            "-c",
            "ulimit -d 400000; ulimit -t 20; exec \"$0\" list s.yaml --profile stand-in",
            BINARY,
        ])
        .current_dir(folder.path(""));
    Ran::of(&mut capped).exits(2).says(message);
}

#[test]
fn a_link_out_of_a_folder_is_refused() {
    let (outside, folder) = (Folder::new(), Folder::new());
    folder.write("bug/main.tf", "");
    std::os::unix::fs::symlink(outside.write("secret", "x"), folder.path("bug/data")).unwrap();
    folder
        .run("run bug")
        .exits(2)
        .says("bug/data is a link that leaves the folder");
}

#[test]
fn every_scenario_fits_the_schema_and_is_written_back_whole() {
    let schema = jsonschema::validator_for(&Folder::new().run("schema").exits(0).json()).unwrap();
    assert!(!schema.is_valid(&serde_json::json!({ "files": {}, "stpes": [] })));
    for file in ScenarioFile::load_all(&[repository("scenarios")]).unwrap() {
        let as_json: serde_json::Value =
            serde_saphyr::from_str(&std::fs::read_to_string(&file.path).unwrap()).unwrap();
        schema
            .validate(&as_json)
            .unwrap_or_else(|error| panic!("{}: {error}", file.name));
        assert_eq!(
            Scenario::parse(&file.scenario.to_yaml().unwrap(), "again").unwrap(),
            *file.scenario
        );
    }
}

#[test]
fn a_stray_configuration_file_does_not_turn_the_scenarios_off() {
    let folder = Folder::new();
    folder.write("scenarios/a.yaml", "files: {}");
    folder.write("scenarios/bare.tf", "");
    folder
        .run("run")
        .exits(2)
        .says("scenarios/bare.tf would make its folder one configuration");
}

#[test]
fn of_a_folder_called_snapshots_only_the_snapshots_are_left_out() {
    let folder = Folder::new();
    for name in [
        "main.tf",
        "modules/snapshots/main.tf",
        "snapshots/bug@upstream.snap",
    ] {
        folder.write(name, "");
    }
    let files = &ScenarioFile::load(folder.0.path()).unwrap().scenario.files;
    assert_eq!(
        files.0.keys().map(|path| path.as_str()).collect::<Vec<_>>(),
        ["main.tf", "modules/snapshots/main.tf"]
    );
}

#[test]
fn a_block_with_endless_labels_is_passed_through() {
    let folder = Folder::new();
    folder.write("main.tf", format!("module {}{{}}\n", "a ".repeat(100_000)));
    folder
        .run("list main.tf --set terraform=1.9.8")
        .exits(0)
        .says("terraform=1.9.8");
}

#[test]
fn a_few_folders_of_links_to_each_other_are_refused() {
    let folder = Folder::new();
    folder.write("main.tf", "");
    (0..=12).for_each(|depth| std::fs::create_dir(folder.path(&format!("d{depth}"))).unwrap());
    for (depth, link) in itertools::iproduct!(0..12, 0..10) {
        std::os::unix::fs::symlink(
            format!("../d{}", depth + 1),
            folder.path(&format!("d{depth}/{link}")),
        )
        .unwrap();
    }
    folder
        .run("list .")
        .exits(2)
        .says("holds more than the limit");
}

#[test]
fn a_file_that_is_overwritten_keeps_its_mode_and_a_device_is_refused() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::new();
    let path = folder.write("private", "old");
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
    tfrepro::disk::create(&path, "new", true).unwrap();
    assert_eq!(
        (
            &*folder.read("private"),
            path.metadata().unwrap().permissions().mode() & 0o777
        ),
        ("new", 0o600)
    );
    std::os::unix::fs::symlink("/dev/null", folder.path("device")).unwrap();
    assert!(
        tfrepro::disk::create(&folder.path("device"), "new", true).is_err()
            && folder.path("device").is_symlink()
    );
}

#[rstest]
#[case::in_the_project(
    "exclude: [image: alpin]",
    "",
    2,
    "matrix.yaml: there is no image `alpin`"
)]
#[case::in_a_scenario(
    "",
    "exclude: [image: Alpine]",
    2,
    "s.yaml: there is no image `Alpine`"
)]
#[case::of_another_project("", "exclude: [image: rocky]", 0, "image=ubuntu")]
fn a_misspelt_image_in_a_condition_is_named(
    #[case] project: &str,
    #[case] keys: &str,
    #[case] code: i32,
    #[case] want: &str,
) {
    let folder = Folder::with_scenario(&format!("files: {{}}\n{keys}"));
    folder.write(
        "matrix.yaml",
        format!("matrix: {{ terraform: 1.9.8 }}\n{project}"),
    );
    folder.run("list s.yaml").exits(code).says(want);
}
