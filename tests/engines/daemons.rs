//! Daemons other than a local Docker.

use std::process::Command;

use rstest::rstest;

use crate::rig::{On, Rig, cells, hello, outcomes, output, printed};

#[rstest]
#[case::remote_docker(On::RemoteDocker)]
#[case::podman(On::Podman)]
fn a_daemon_that_shares_no_files_gives_the_same_outcomes(#[case] on: On) {
    let (rig, images) = (
        Rig::new(on, &hello()),
        "--set 'image=[alpine, alpine-compat, terraform]'",
    );
    assert_eq!(
        outcomes(&rig.cells(images)),
        outcomes(&Rig::new(On::Embedded, &hello()).cells(images))
    );

    let script = "readlink $(which terraform) | cut -d/ -f3";
    rig.folder.write(
        "s.yaml",
        format!("files: {{ main.tf: '' }}\nsteps: [shell: '{script}']"),
    );
    let ran = rig
        .run("run s.yaml --format json")
        .exits(0)
        .says("cannot mount the store");
    assert_eq!(printed(&cells(&ran)[0]), "received");
    rig.assert_no_workers();

    let images = || {
        output(Command::new("docker").args([
            "--host",
            &rig.daemon.as_ref().unwrap().host(),
            "images",
        ]))
    };
    assert!(images().contains("tfrepro/alpine"));
    rig.run("prune --images").exits(0);
    assert!(!images().contains("tfrepro/"), "{}", images());
}
