//! `init` sets a provider's repository up.

use rstest::rstest;

use crate::support::{Folder, Ran, tool};

#[rstest]
#[case(
    "go.mod",
    "module github.com/Acme/terraform-provider-big-widget/v2\r\n",
    ""
)]
#[case("main.go", "Address: \"registry.terraform.io/acme/big-widget\",", "")]
#[case("go.mod", "module example.test/other", "--provider acme/big-widget")]
fn the_provider_is_found(#[case] file: &str, #[case] text: &str, #[case] arguments: &str) {
    let folder = Folder::new();
    folder.write(file, text);
    folder
        .run(&format!("init --action acme/tfrepro@v1 {arguments}"))
        .exits(0);
    let workflow: serde_json::Value =
        serde_saphyr::from_str(&folder.read(".github/workflows/tfrepro.yml")).unwrap();
    let last = workflow["jobs"]["scenarios"]["steps"]
        .as_array()
        .unwrap()
        .last()
        .unwrap();
    assert_eq!(last["uses"], "acme/tfrepro@v1");
    assert_eq!(
        last["with"]["args"],
        "--set acme/big-widget=./terraform-provider-big-widget"
    );
}

#[rstest]
fn the_workflow_passes_actionlint(#[values("", "--action acme/tfrepro@v1")] arguments: &str) {
    let folder = Folder::new();
    folder
        .run(&format!("init --provider acme/widget {arguments}"))
        .exits(0);
    Ran::of(
        tool("actionlint")
            .args(["tfrepro.yml", "tfrepro-triage.yml"])
            .current_dir(folder.path(".github/workflows")),
    )
    .exits(0);
}

#[test]
fn nothing_is_written_unless_all_can_be() {
    let folder = Folder::new();
    folder.run("init").exits(2).says("pass --provider");
    folder.write(".github/workflows/tfrepro.yml", "mine");
    folder
        .run("init --provider acme/widget")
        .exits(2)
        .says("tfrepro.yml exists");
    assert!(
        !folder.path("matrix.yaml").exists()
            && folder.read(".github/workflows/tfrepro.yml") == "mine"
    );
}
