//! The scenarios have the same outcomes on every engine.
//!
//! Most of a run's time goes to moving binaries, so the core and the image are fixed here.
//! `tfrepro run --engine embedded` runs every cell.

use std::process::Command;
use std::sync::LazyLock;

use itertools::Itertools;
use rstest::rstest;
use serde_json::Value;
use tfrepro::store::Store;

use crate::rig::{On, Rig, cells, outcomes, output};
use crate::support::{Ran, repository};

const RUN: &str = "run scenarios --format json --set terraform=1.9.8 --set image=terraform-compat";

/// A rig with the checkout's project, less the scenarios that need a gigabyte of AWS provider, or
/// a service, which only Docker starts.
fn rig(on: On) -> Rig {
    let rig = Rig::new(on, "");
    let copy = r#"tar --exclude target -cf - matrix.yaml matrix.lock scenarios stand-ins | tar -xf - -C "$0"
                  grep -rlZ -e hashicorp/aws -e ^services: "$0/scenarios" | xargs -0 rm -f"#;
    output(
        Command::new("sh")
            .args(["-c", copy])
            .arg(rig.folder.0.path())
            .current_dir(repository("")),
    );
    rig
}

/// Rules that are written for other versions may fail, but every cell has to run.
fn run(command: &mut Command) -> Vec<Value> {
    let ran = Ran::of(command);
    assert!(matches!(ran.code, Some(0 | 1)), "{}", ran.stderr);
    cells(&ran)
}

fn key(cell: &Value) -> String {
    format!("{} {}", cell["scenario"], cell["axes"])
}

static ON_DOCKER: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let rig = rig(On::Docker);
    // In the checkout, where the stand-in providers' builds are kept.
    let matrix = repository("matrix.yaml");
    run(rig
        .command(RUN)
        .arg("--matrix")
        .arg(matrix)
        .env("TFREPRO_CACHE", Store::default_root().unwrap()))
});

#[rstest]
fn an_engine_gives_what_docker_gives(#[values(On::Embedded, On::Rootless, On::Kubernetes)] on: On) {
    let (want, rig, usual) = (&*ON_DOCKER, rig(on), Store::default_root().unwrap());
    // What that run fetched, so that this one fetches nothing.
    let digests = want
        .iter()
        .filter_map(|cell| cell["digests"].as_object())
        .flat_map(|own| own.values());
    let blobs = digests.unique().map(|digest| {
        usual
            .join("blobs")
            .join(&digest.as_str().unwrap()["sha256:".len()..])
    });
    output(
        Command::new("cp")
            .arg("-an")
            .args(blobs.filter(|blob| blob.exists()))
            .arg(rig.store().join("blobs")),
    );
    output(
        Command::new("cp")
            .arg("-a")
            .args([usual.join("packages"), usual.join("notes")])
            .arg(rig.store()),
    );
    rig.seed_store();

    // A pod is sent each provider, so there one version for each outcome has to do.
    let needed = want.iter().unique_by(|cell| {
        (
            &cell["scenario"],
            &cell[if on == On::Kubernetes {
                "outcome"
            } else {
                "axes"
            }],
        )
    });
    let needed = needed.cloned().collect_vec();
    let axes = needed
        .iter()
        .flat_map(|cell| cell["axes"].as_object().unwrap())
        .filter(|(axis, _)| axis.contains('/'));
    let sets = axes
        .unique()
        .into_group_map()
        .into_iter()
        .filter(|_| on == On::Kubernetes);
    let sets =
        sets.map(|(axis, versions)| format!("--set={axis}=[{}]", versions.iter().join(", ")));

    let got = run(rig.command(RUN).args(sets));
    let got = got
        .into_iter()
        .filter(|cell| needed.iter().any(|own| key(own) == key(cell)))
        .collect_vec();
    assert!(
        needed.iter().map(|cell| &cell["status"]).unique().count() >= 3,
        "the scenarios show too little"
    );
    let [got, needed] = [got, needed].map(|cells| outcomes(&cells).into_iter().sorted().join("\n"));
    assert_eq!(got, needed);
    rig.assert_no_workers();
}
