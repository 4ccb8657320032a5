//! The whole upstream profile, with real programs, a real image registry and real cells.

use std::path::Path;
use std::process::Command;

use base64::Engine;
use serde_json::json;

use crate::fixture::images::ImageRegistry;
use crate::fixture::publish;
use crate::fixture::real::{self, Tags, UBUNTU, docker};
use crate::fixture::server::Reply;
use crate::fixture::signer::Signer;
use crate::fixture::world::{PROVIDER, World};
use crate::support::{Ran, each};

/// Set in the copy of the test program that runs with only loopback.
const ISOLATED: &str = "TFREPRO_TEST_ISOLATED";

#[test]
fn pulled_images_and_signed_releases_run_a_scenario() {
    let images = ImageRegistry::start(true);
    let registry = images.host.as_str();
    let world = World::new(Signer::with("rsa2048", "never"));
    let (server, signer) = (&world.server, &world.signer);
    publish::terraform(
        server,
        signer,
        "1.9.8",
        real::zip("terraform", "1.9.8", "terraform"),
    );
    publish::opentofu(
        server,
        signer,
        "1.9.1",
        real::zip("opentofu", "1.9.1", "tofu"),
    );
    let provider = world.publish_provider(real::zip("hashicorp/random", "3.6.0", PROVIDER));
    world.configure(&format!("images: {{ docker.io: '{registry}/hub' }}"));

    let login = base64::prelude::BASE64_STANDARD.encode("test:secret");
    world.folder.write(
        "docker/config.json",
        json!({ "auths": { registry: { "auth": login } } }).to_string(),
    );
    let settings = world.folder.path("docker");
    let bases = [
        ("alpine", "library/alpine:3.20"),
        ("ubuntu", "library/ubuntu:24.04"),
        ("terraform", "hashicorp/terraform:1.9.8"),
    ];
    let (mut pulled, mut digests) = (Tags::default(), Vec::new());
    for (name, path) in bases {
        let tag = format!("{registry}/hub/{path}");
        docker(&["tag", &real::image(name), &tag]).exits(0);
        pulled.0.push(tag.clone());
        let pushed = docker(&["--config", settings.to_str().unwrap(), "push", &tag])
            .exits(0)
            .stdout;
        digests.push(
            pushed
                .split_whitespace()
                .find(|word| word.starts_with("sha256:"))
                .unwrap()
                .to_owned(),
        );
        docker(&["rmi", &tag]).exits(0);
    }
    world.folder.write(
        "s.yaml",
        "matrix: { image: [alpine, ubuntu, terraform], terraform: latest, opentofu: latest }
files:
  main.tf: resource \"random_pet\" \"a\" {}
expect: [{ status: ok, steps: { plan: { changes: { random_pet.a: create } } } }]
",
    );
    let run = |flags: &str, settings: &Path| {
        Ran::of(
            world
                .command(&format!("run s.yaml --format json {flags}"))
                .env("DOCKER_CONFIG", settings),
        )
    };
    run("--set image=alpine", &world.folder.path("image"))
        .exits(3)
        .says("cannot pull");

    let result = run("", &settings).exits(0).json();
    assert_eq!(result["profile"], "upstream");
    assert_eq!(each(&result["cells"], "status"), ["ok"; 5]);
    let lock = world.folder.read("matrix.lock");
    assert!(
        digests
            .iter()
            .chain([&provider.checksum])
            .all(|pin| lock.contains(pin)),
        "{lock}"
    );
    assert!(!lock.contains(registry), "{lock}");

    // The tag moves, and a daemon that has never seen it still gets the pinned image.
    let alpine = &pulled.0[0];
    docker(&["rmi", alpine]).exits(0);
    docker(&["tag", &UBUNTU, alpine]).exits(0);
    docker(&["--config", settings.to_str().unwrap(), "push", alpine]).exits(0);
    docker(&["rmi", alpine]).exits(0);
    pulled
        .0
        .push(format!("{registry}/hub/library/alpine@{}", digests[0]));
    run(
        "--locked --set image=alpine --set terraform=1.9.8",
        &settings,
    )
    .exits(0)
    .says(&digests[0]);

    let export = "export s.yaml --offline --set image=alpine --set terraform=1.9.8";
    world.run(export).exits(0);
    assert!(
        world
            .folder
            .read("s-image/Dockerfile")
            .contains(&format!(" alpine:3.20@{}", digests[0]))
    );
}

#[test]
fn the_registrys_dates_reach_the_releases() {
    let (world, ..) = World::with_fakes(Signer::new());
    let dated =
        json!({ "attributes": { "version": "3.6.0", "published-at": "2020-01-01T00:00:00Z" } });
    world.server.serve(
        "/v2/providers/hashicorp/random",
        Reply::json(json!({ "included": [dated] })),
    );
    world.build().exits(0);
    let notes = std::fs::read_dir(world.folder.path("store/notes"))
        .unwrap()
        .flatten();
    let mut notes = notes.map(|note| std::fs::read_to_string(note.path()).unwrap());
    assert!(notes.any(|note| note.contains(r#"{"version":"3.6.0","published":1577836800}"#)));
}

/// What the other tests show holds for a real registry only if this server behaves like one.
#[test]
fn real_terraform_accepts_the_test_server() {
    let core = real::program("terraform", "1.9.8");
    let archive = real::zip("hashicorp/random", "3.6.0", PROVIDER);
    if std::env::var_os(ISOLATED).is_none() {
        let mut isolated = Command::new("unshare");
        isolated.args([
            "--map-root-user",
            "--net",
            "sh",
            "-c",
            "ip link set lo up && exec \"$@\"",
            "sh",
        ]);
        isolated
            .arg(std::env::current_exe().unwrap())
            .env(ISOLATED, "1");
        isolated.args([
            "--exact",
            "end_to_end::real_terraform_accepts_the_test_server",
        ]);
        Ran::of(&mut isolated).exits(0).says("1 passed");
        return;
    }
    let world = World::new(Signer::with("rsa2048", "1y"));
    let (host, provider) = (&world.server.host, world.publish_provider(archive.clone()));
    let init = |folder: &str, configuration: String, settings: String| {
        world
            .folder
            .write(&format!("{folder}/main.tf"), configuration);
        let mut init = Command::new(&core);
        init.args(["init", "-no-color"])
            .current_dir(world.folder.path(folder))
            .env_clear();
        init.env(
            "TF_CLI_CONFIG_FILE",
            world.folder.write("terraformrc", settings),
        )
        .env("CHECKPOINT_DISABLE", "1");
        Ran::of(
            init.env("SSL_CERT_FILE", world.folder.path("ca.pem"))
                .env("HOME", world.folder.path(folder)),
        )
    };

    world.server.serve(
        "/v1/modules/a/b/c/versions",
        Reply::json(json!({ "modules": [{ "versions": [{ "version": "1.0.0" }] }] })),
    );
    world.server.serve(
        "/v1/modules/a/b/c/1.0.0/download",
        Reply::status(204).header("x-terraform-get", "/m.zip"),
    );
    let required = format!(
        "terraform {{\n required_providers {{\n r = {{ source = \"{host}/hashicorp/random\" }}\n }}\n}}\n"
    );
    world.server.serve(
        "/m.zip",
        Reply::ok(publish::zip(&[("main.tf", required.as_bytes())])),
    );
    let call = format!("module \"m\" {{ source = \"{host}/a/b/c\" }}\n");
    init("registry", call.clone(), String::new())
        .exits(0)
        .says("v3.6.0 (self-signed");
    let lock = world.folder.read("registry/.terraform.lock.hcl");
    let hash = lock
        .split('"')
        .find(|word| word.starts_with("h1:"))
        .unwrap();

    world.server.serve(
        &provider.signature,
        Reply::ok(world.signer.sign("other content")),
    );
    init("forged", call, String::new())
        .exits(1)
        .says("signature");

    // The hash that Terraform made is also the one that tfrepro makes.
    publish::mirrored(&world.server, "3.6.0", archive, &[hash]);
    let mirror = world.server.url("/mirror/");
    let settings =
        format!("provider_installation {{\n network_mirror {{ url = \"{mirror}\" }}\n}}\n");
    init("mirrored", "provider \"random\" {}\n".to_owned(), settings)
        .exits(0)
        .says("verified checksum");
    publish::terraform(
        &world.server,
        &world.signer,
        "1.9.8",
        publish::zip(&[("terraform", b"core")]),
    );
    world.configure(&format!("providers: [{{ network_mirror: {mirror} }}]"));
    world.build().exits(0);
}
