//! Another processor than the daemon's, and the user's own images and tags.
//!
//! No emulator is needed: the "arm64" images are stand-ins that hold this machine's programs, and
//! the `rust` image is a stand-in whose `rustc` copies a prebuilt agent.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::process::Command;

use itertools::Itertools;

use crate::fixture::images::{ImageRegistry, layer, ubuntu_layer};
use crate::fixture::real::{self, Tags, UBUNTU, docker};
use crate::support::{Folder, Ran};

const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent-x86_64"));
const SCENARIO: &str = "files: {}\nsteps: [shell: 'echo $EDITION']\n";

/// A project whose bases come from a registry of its own.
struct Project {
    folder: Folder,
    registry: ImageRegistry,
    ubuntu: Vec<u8>,
}

impl Project {
    fn new(images: &str) -> Self {
        let (folder, registry) = (Folder::with_scenario(SCENARIO), ImageRegistry::start(false));
        let (core, host) = (real::program("terraform", "1.9.8"), &registry.host);
        let matrix = format!("matrix: {{ image: ubuntu, terraform: {core:?} }}");
        let sources = format!("sources: {{ images: {{ docker.io: '{host}' }} }}");
        folder.write("matrix.yaml", format!("{matrix}\n{sources}\n{images}"));
        Self {
            folder,
            registry,
            ubuntu: ubuntu_layer(),
        }
    }

    /// Publishes the `ubuntu` base with `files` added, and returns its digest.
    fn publish_ubuntu(&self, edition: &str, files: &[(&str, &[u8])]) -> String {
        // The registry's address makes the image differ from those of other tests.
        let files = [files, &[("origin", self.registry.host.as_bytes())]].concat();
        let layers = [self.ubuntu.clone(), layer(&files)];
        self.registry
            .publish("library/ubuntu", "24.04", &layers, edition)
    }

    fn publish_compiler(&self, agent: &[u8]) {
        let rustc = b"#!/bin/sh\ntest -f main.rs && cp /prebuilt /agent\n";
        let layers = [
            self.ubuntu.clone(),
            layer(&[("usr/bin/rustc", rustc), ("prebuilt", agent)]),
        ];
        let tag = concat!(env!("CARGO_PKG_RUST_VERSION"), "-alpine");
        self.registry
            .publish("library/rust", tag, &layers, "compiler");
    }

    /// Runs the scenario with a Mac's limit on open files.
    fn run(&self, flags: &str) -> Ran {
        let mut command = Command::new("sh");
        command
            .args([
                "-c",
                r#"ulimit -Sn 256 && exec "$@""#,
                "sh",
                crate::support::BINARY,
            ])
            .args("run s.yaml --profile upstream --engine docker --format json".split(' '))
            .args(flags.split_whitespace())
            .env("TFREPRO_CACHE", self.folder.path("store"))
            .env("NO_PROXY", "127.0.0.1")
            .current_dir(self.folder.path(""));
        Ran::of(&mut command).exits(0)
    }

    /// What each cell printed.
    fn editions(&self, flags: &str) -> Vec<String> {
        let result = self.run(flags).json();
        let cells = result["cells"].as_array().unwrap().iter();
        cells
            .map(|cell| {
                cell["steps"][0]["stdout"]
                    .as_str()
                    .unwrap()
                    .trim()
                    .to_owned()
            })
            .collect()
    }

    fn tag(&self) -> String {
        format!("{}/library/ubuntu:24.04", self.registry.host)
    }
}

fn image_id(tag: &str) -> String {
    docker(&[
        "image",
        "inspect",
        "--format={{.Id}} {{.Architecture}}",
        tag,
    ])
    .exits(0)
    .stdout
}

#[test]
fn another_platform_is_pulled_pinned_and_baked_and_no_tag_is_repointed() {
    let project = Project::new("");
    let first = project.publish_ubuntu("first", &[]);
    project.publish_compiler(AGENT);
    let mut tags = Tags(vec![project.tag()]);
    docker(&["pull", &project.tag()]).exits(0);
    let users_image = image_id(&project.tag());

    assert_eq!(project.editions(""), ["first amd64"]);
    assert_eq!(project.editions("--platform arm64"), ["first arm64"]);
    assert_eq!(
        project.folder.read("matrix.lock").matches(&first).count(),
        2
    );
    assert_eq!(project.editions("--locked --offline"), ["first amd64"]);
    assert_eq!(
        project.editions("--locked --offline --platform arm64"),
        ["first arm64"]
    );

    project.publish_ubuntu("second", &[]);
    assert_eq!(project.editions("--refresh"), ["second amd64"]);
    std::fs::remove_file(project.folder.path("matrix.lock")).unwrap();
    assert_eq!(project.editions("--offline"), ["second amd64"]);

    let mut bake = project
        .folder
        .command("build s.yaml --bake --platform arm64 --profile upstream --engine docker");
    bake.env("TFREPRO_CACHE", project.folder.path("store"))
        .env("NO_PROXY", "127.0.0.1");
    let baked = Ran::of(&mut bake).exits(0).stdout.trim().to_owned();
    tags.0.push(baked.clone());
    docker(&[
        "run",
        "--rm",
        "--network=none",
        "--platform=linux/arm64",
        &baked,
    ])
    .exits(0)
    .says("first arm64");
    assert_eq!(image_id(&project.tag()), users_image);
}

#[test]
fn twenty_cells_that_wait_for_the_agents_build_fit_a_macs_limit_on_open_files() {
    let project = Project::new("");
    project.publish_ubuntu("first", &[]);
    project.publish_compiler(AGENT);
    let variants = (0..20).map(|number| format!("v{number}: {{}}")).join(", ");
    project
        .folder
        .write("s.yaml", format!("{SCENARIO}variants: {{ {variants} }}"));
    assert_eq!(
        project.editions("--platform arm64 --jobs 16"),
        ["first arm64"; 20]
    );
}

#[test]
fn a_base_that_was_built_locally_is_not_pinned_and_can_be_rebuilt() {
    let project = Project::new("images: { ubuntu: { base: 'mine:1' } }");
    let tags = Tags(vec![format!("{}/library/mine:1", project.registry.host)]);
    for (edition, flags) in [("one", ""), ("two", ""), ("three", "--refresh")] {
        let dockerfile = format!("FROM {}\nENV EDITION={edition}\n", *UBUNTU);
        let context = project.folder.write("mine/Dockerfile", dockerfile);
        docker(&[
            "build",
            "--tag",
            &tags.0[0],
            context.parent().unwrap().to_str().unwrap(),
        ])
        .exits(0);
        assert_eq!(project.editions(flags), [edition]);
    }
    assert!(!project.folder.path("matrix.lock").exists());
}

#[test]
#[ignore = "scripts/check-arm64 builds the agent and runs this"]
fn the_arm64_agent_runs_a_step_under_qemu() {
    let read = |variable: &str| std::fs::read(std::env::var(variable).unwrap()).unwrap();
    let (qemu, agent) = (read("TFREPRO_TEST_QEMU"), read("TFREPRO_TEST_ARM64_AGENT"));
    let project = Project::new("");
    project.publish_ubuntu("first", &[("qemu", &qemu), ("arm64-agent", &agent)]);
    project.publish_compiler(b"#!/bin/sh\nexec /qemu /arm64-agent \"$@\"\n");
    let steps = "steps: [shell: 'cat note; id -u; cat /proc/1/comm; exit 3']";
    project.folder.write(
        "s.yaml",
        format!("files: {{ note: \"written\\n\" }}\n{steps}"),
    );
    // qemu-user refuses seccomp filters, and tfrepro has to say so.
    let ran = project
        .run("--platform arm64 --repeat 2")
        .says("cannot install tfrepro's seccomp filter");
    let step = &ran.json()["cells"][0]["steps"][0];
    assert_eq!(
        (&step["stdout"], &step["exit"]),
        (&"written\n65534\nqemu\n".into(), &3.into())
    );
}
