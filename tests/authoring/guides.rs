//! The guides, run as they are written. A fence with a file's name is written to that file, one of
//! `sh` is run, and each line of one of `text` has to be in what was last printed.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use tfrepro::store::Store;

use crate::support::{BINARY, Folder, Ran, profile, repository};

fn follow(guide: &str, folder: &Folder) {
    let guide = std::fs::read_to_string(repository(guide)).unwrap();
    let path = [
        folder.path("bin"),
        Path::new(BINARY).parent().unwrap().to_owned(),
    ];
    let path = std::env::join_paths(
        path.into_iter()
            .chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())),
    )
    .unwrap();
    let (mut events, mut last, mut checked) = (Parser::new(&guide), None::<Ran>, 0);
    while let Some(event) = events.next() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) = event else {
            continue;
        };
        let text: String = events
            .by_ref()
            .map_while(|event| {
                if let Event::Text(text) = event {
                    Some(text.to_string())
                } else {
                    None
                }
            })
            .collect();
        match (&*info, info.split_once(' ')) {
            (_, Some((_, name))) => drop(folder.write(name, text)),
            ("sh", _) => {
                let mut shell = Command::new("sh");
                shell
                    .args(["-exc", &text])
                    .current_dir(folder.0.path())
                    .env("PATH", &path)
                    .env("TFREPRO_PROFILE", profile());
                last = Some(Ran::of(&mut shell).exits(0));
            }
            ("text", _) => {
                last = Some(text.lines().fold(last.unwrap(), Ran::says));
                checked += 1;
            }
            _ => panic!("nothing checks a fence of `{info}`"),
        }
    }
    assert!(checked >= 2);
}

/// Copies a release out of the store to `to`, as if the person had installed or built it.
fn install(folder: &Folder, program: &str, version: &str, main: &str, to: &str) {
    let scenario = serde_json::json!({ "matrix": { program: version }, "files": { "main.tf": main }, "steps": ["version"] });
    let result = Folder::with_scenario(&scenario.to_string()).json("run s.yaml", 0);
    let digests = result["cells"][0]["digests"].as_object().unwrap();
    let digest = digests
        .iter()
        .find(|(name, _)| name.starts_with(program))
        .unwrap()
        .1
        .as_str()
        .unwrap();
    let root = std::env::var_os("TFREPRO_CACHE")
        .map_or_else(|| Store::default_root().unwrap(), Into::into);
    let blob = Store::open(&root)
        .unwrap()
        .blob(&digest.trim_start_matches("sha256:").parse().unwrap())
        .unwrap();
    std::fs::copy(&blob.path, folder.write(to, "")).unwrap();
    std::fs::set_permissions(folder.path(to), PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn the_reporter() {
    let folder = Folder::new();
    // `new` only asks for the version, and a real core is never run outside a cell.
    std::fs::set_permissions(
        folder.write("bin/terraform", "#!/bin/sh\necho Terraform v1.9.1\n"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    follow("docs/guide-reporter.md", &folder);
}

#[test]
fn the_maintainer() {
    follow("docs/guide-maintainer.md", &Folder::new());
}

#[test]
fn ci() {
    let folder = Folder::new();
    install(
        &folder,
        "hashicorp/random",
        "3.6.0",
        "provider \"random\" {}",
        "terraform-provider-random",
    );
    follow("docs/guide-ci.md", &folder);
    assert_eq!(folder.read("junit.xml").matches("<testcase ").count(), 2);
}

#[test]
fn the_upgrade() {
    follow("docs/guide-upgrade.md", &Folder::new());
}
