//! Daemons other than a local Docker.

use rstest::rstest;

use crate::rig::{On, Rig, hello, outcomes, printed};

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
    assert_eq!(printed(&rig.cells("")[0]), "received");
    rig.assert_no_workers();
}
