//! A baked or exported image shows what its cell shows, without tfrepro.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::fixture::real::{Tags, docker};
use crate::support::{Folder, Ran};

const UPGRADE: &str = r#"
matrix: { image: [alpine, terraform], terraform: 1.9.8, hashicorp/random: 3.6.3 }
files:
  main.tf: |
    terraform {
      required_providers {
        random = { source = "hashicorp/random", version = "3.6.0" }
      }
    }
    resource "random_pet" "a" {}
steps:
  - { run: apply, with: { hashicorp/random: 3.6.0 } }
  - run: plan
    files:
      more.tf: resource "random_string" "b" { length = 0 }
  - shell: echo not reached
"#;

fn start(tag: &str, arguments: &[&str]) -> Ran {
    docker(&[&["run", "--rm", "--network=none", tag], arguments].concat())
}

fn bake(folder: &Folder) -> Tags {
    Tags(
        folder
            .run("build s.yaml --bake")
            .exits(0)
            .stdout
            .lines()
            .map(str::to_owned)
            .collect(),
    )
}

#[test]
fn a_baked_or_exported_image_shows_the_diagnostic_of_its_cell() {
    let folder = Folder::with_scenario(UPGRADE);
    let cells = folder.json("run s.yaml", 0);
    let mut tags = bake(&folder);
    assert_eq!(tags.0.len(), 2);

    let exported = folder
        .run("export s.yaml --set image=terraform")
        .exits(0)
        .stdout;
    assert_eq!(exported.trim(), "s-image");
    let tag = format!("localhost/tfrepro/exported-test:{}", std::process::id());
    docker(&[
        "build",
        "--tag",
        &tag,
        folder.path("s-image").to_str().unwrap(),
    ])
    .exits(0);
    tags.0.push(tag);

    let text =
        |diagnostic: &Value| [&diagnostic["summary"], &diagnostic["detail"]].map(Value::to_string);
    for (tag, cell) in tags.0.iter().zip([0, 1, 1]) {
        let expected = &cells["cells"][cell]["steps"][1]["diagnostics"][0];
        let printed = start(tag, &["--json"]).exits(1).stdout;
        let messages = printed
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let errors = messages
            .filter(|own| own["@level"] == "error")
            .map(|own| text(&own["diagnostic"]));
        assert_eq!(errors.collect_vec(), [text(expected)]);
        assert!(printed.contains("random v3.6.0") && printed.contains("random v3.6.3"));
        assert!(!printed.contains("not reached"));
    }
    start(&tags.0[0], &[])
        .exits(1)
        .says("Error: Invalid Attribute Value")
        .says("$ terraform plan");
}

#[test]
fn what_a_scenario_wrote_stays_text() {
    let text = "'; echo \"$(echo ran)\" `echo ran` \\\nRUN echo ran\nEOF é";
    let name = "-a b/$(echo ran) 'é'*";
    let scenario = json!({
        "title": text,
        "matrix": { "image": "alpine", "terraform": "1.9.8" },
        "files": { name: text, "gone": "", "go.sh": { "content": "#!/bin/sh\nexit 7\n", "executable": true } },
        "env": { "TEXT": text },
        "steps": [
            { "shell": "printf %s \"$TEXT\" && cat ./-a*/* -", "stdin": text },
            { "run": format!("fmt {}", shlex::try_quote(text).unwrap()), "ok_exit": 2 },
            { "shell": "./go.sh", "continue": true, "files": { "gone": null } },
            { "shell": "test ! -e gone && echo last" },
        ],
    });
    let folder = Folder::with_scenario(&scenario.to_string());
    let ran = start(&bake(&folder).0[0], &[]).exits(7).says("`echo ran`");
    assert!(
        ran.stdout.ends_with(&format!("{}last\n", text.repeat(3))),
        "{}",
        ran.stdout
    );

    folder.run("export s.yaml -o out").exits(0);
    assert!(!folder.read("out/Dockerfile").contains("echo ran"));
    assert_eq!(
        folder.read(&format!("out/tfrepro/steps/1/files/{name}")),
        text
    );
    folder.write("out/Dockerfile", "mine");
    folder.run("export s.yaml -o out").exits(2).says("--force");
    assert_eq!(folder.read("out/Dockerfile"), "mine");
    folder.run("export s.yaml -o out --force").exits(0);
    assert!(folder.read("out/Dockerfile").contains("ENTRYPOINT"));
}

#[test]
fn mocks_are_said_to_be_missing() {
    let scenario = "matrix: { image: alpine, terraform: 1.9.8 }\nfiles: { main.tf: '' }\nhosts: { a.invalid: {} }\n";
    let folder = Folder::with_scenario(scenario);
    folder
        .run("export s.yaml")
        .exits(0)
        .says("a baked image has no mocks")
        .says("a.invalid");
    assert!(folder.read("s-image/tfrepro/run").contains("has no mocks"));
}
