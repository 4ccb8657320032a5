//! The embedded engine builds a Dockerfile as Docker does, or says what to do.

use std::process::Command;

use rstest::rstest;

use crate::rig::{On, Rig, hello, output, printed};

const HEAD: &str = "ARG BASE=alpine:3.20\nARG PLACE=/opt\nFROM ${BASE}\n";

fn rig(on: On, instructions: &str, scenario: &str) -> Rig {
    let rig = Rig::new(on, scenario);
    let project =
        "matrix: { image: own, terraform: 1.9.8 }\nimages: { own: { dockerfile: own/Dockerfile } }";
    rig.folder.write("matrix.yaml", project);
    rig.folder
        .write("own/Dockerfile", format!("{HEAD}{instructions}"));
    rig
}

#[rstest]
fn instructions_have_their_effect(#[values(On::Docker, On::Embedded, On::Rootless)] on: On) {
    let instructions = r#"
ARG PLACE
ARG WORD="two words"
ENV A=1 B="$WORD" PATH=${PLACE}/own:$PATH
ENV C the rest ${NONE:-of it}
LABEL purpose=test
WORKDIR $PLACE
WORKDIR own
COPY tool .
COPY data/*.txt texts/
COPY data /opt/all
ADD pack.tar.gz unpacked
COPY pack.tar.gz /top-file
RUN echo "$WORD $(id -u) $(pwd)" \
    # A comment.
    >made && ln -s /opt/own /top-link && rm /etc/group
RUN ["/bin/sh", "-c", "echo $A >>made"]
USER nobody
ENTRYPOINT ["false"]
"#;
    let script = "echo $A/$B/$C/$WORD; tool; cat /top-link/made; test -e /etc/group; echo $?; \
                  find /opt /top-file -type f | sort | xargs";
    let rig = rig(
        on,
        instructions,
        &format!("files: {{ main.tf: '' }}\nsteps: [shell: '{script}']"),
    );
    rig.folder
        .write("own/tool", "#!/bin/sh\necho from the tool\n");
    rig.folder.write("own/data/a.txt", "");
    rig.folder.write("own/data/deep/b.txt", "");
    let pack = "tar --mtime @0 -cf - data/a.txt | gzip -n >pack.tar.gz";
    output(
        Command::new("sh")
            .args(["-c", pack])
            .current_dir(rig.folder.path("own")),
    );
    let want = "1/two words/the rest of it/\nfrom the tool\ntwo words 0 /opt/own\n1\n1\n\
                /opt/all/a.txt /opt/all/deep/b.txt /opt/own/made /opt/own/texts/a.txt /opt/own/tool \
                /opt/own/unpacked/data/a.txt /top-file";
    assert_eq!(printed(&rig.cells("")[0]), want);
}

#[rstest]
#[case(
    "FROM scratch",
    "more than one FROM; change the Dockerfile, or use --engine docker"
)]
#[case("RUN --mount=type=cache,target=/x true", "RUN --mount; change")]
#[case("USER nobody\nRUN true", "RUN as the user nobody; change")]
#[case("COPY absent /", "absent is not in the Dockerfile's folder")]
#[case("RUN echo $((6 * 7)) went wrong; exit 7", "42 went wrong")]
fn what_cannot_be_built_is_named(#[case] instructions: &str, #[case] message: &str) {
    let ran = rig(On::Embedded, instructions, &hello())
        .run("run s.yaml --format json")
        .exits(3);
    ran.says("cannot build the image own").says(message);
}

#[test]
fn a_root_is_built_once_and_again_if_it_is_damaged_or_pruned() {
    let rig = rig(
        On::Rootless,
        "RUN head -c 2000000 /dev/zero >/large",
        &hello(),
    );
    let builds = || {
        rig.run("run s.yaml")
            .exits(0)
            .stderr
            .contains("Building the image own")
    };
    let roots = || {
        std::fs::read_dir(rig.store().join("roots"))
            .unwrap()
            .map(|root| root.unwrap().path())
    };
    assert_eq!([builds(), builds()], [true, false]);

    let large = roots()
        .map(|root| root.join("files/large"))
        .find(|path| path.exists())
        .unwrap();
    std::fs::write(large, vec![1; 2_000_000]).unwrap();
    assert_eq!([builds(), builds()], [true, false]);

    rig.assert_no_workers();
    rig.run("prune --all").exits(0);
    assert_eq!(roots().count(), 0);
}
