//! Which registry a provider comes from, which of its versions a range selects, and `doctor`'s hosts.

use serde_json::json;

use crate::fixture::publish::{self, zip};
use crate::fixture::server::{Reply, Server};
use crate::fixture::signer::Signer;
use crate::fixture::world::{FAKE, World};

#[test]
fn a_range_leaves_out_versions_that_no_cell_can_run() {
    let (world, _, provider) = World::with_fakes(Signer::new());
    let versions = json!([
        { "version": "1.0.0", "protocols": ["4"] },
        { "version": "2.0.0", "protocols": ["4.0", "5.0"], "platforms": [] },
        { "version": "3.0.0", "protocols": null, "platforms": [{ "os": "darwin", "arch": "arm64" }] },
        { "version": "3.6.0", "protocols": ["6.0"], "platforms": [{ "os": "linux", "arch": "amd64" }] },
    ]);
    world.server.serve(
        &provider.listing,
        Reply::json(json!({ "versions": versions })),
    );
    let listed = world.run("list s.yaml --format json --set 'hashicorp/random=>= 1.0'");
    let listed = listed.exits(0).json();
    let cells = listed["cells"].as_array().unwrap().iter();
    let selected: Vec<_> = cells
        .map(|cell| &cell["axes"]["hashicorp/random"])
        .collect();
    assert_eq!(selected, ["2.0.0", "3.6.0"]);
}

#[test]
fn an_address_that_names_a_public_registry_is_fetched_from_it() {
    let (world, _, _) = World::with_fakes(Signer::new());
    publish::opentofu(
        &world.server,
        &world.signer,
        "1.9.1",
        zip(&[("tofu", b"tofu")]),
    );
    let site = world.server.url("");
    let settings = world.folder.read("matrix.yaml").replace(
        &format!("registry.opentofu.org: {site}"),
        &format!("registry.opentofu.org: {site}/empty/"),
    );
    world.folder.write("matrix.yaml", settings);
    let build = |source: &str| {
        let required = format!("required_providers {{\n random = {{ source = \"{source}\" }}\n }}");
        let files = json!({ "main.tf": format!("terraform {{\n {required}\n}}") });
        world.folder.write(
            "s.yaml",
            format!("matrix: {{ opentofu: 1.9.1 }}\nfiles: {files}"),
        );
        world.build()
    };
    build("hashicorp/random")
        .exits(3)
        .says("registry.opentofu.org is no registry");
    build("registry.terraform.io/hashicorp/random").exits(0);
    assert!(world.stores(FAKE));
}

#[test]
fn doctor_checks_each_host_that_the_profile_needs() {
    let (world, mirror) = (World::new(Signer::new()), Server::start());
    mirror.serve("/providers/", Reply::status(503));
    world.folder.write(
        "ca.pem",
        [&*world.server.authority, &mirror.authority].concat(),
    );
    // A port that is bound and does not listen refuses connections.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let images = closed.local_addr().unwrap();
    world.configure(&format!(
        "images: {{ docker.io: '{images}' }}\n  providers: [{{ network_mirror: '{}' }}]",
        mirror.url("/providers/")
    ));
    let report = world.run("doctor --format json").exits(3).json();
    let checks = report["checks"].as_array().unwrap().iter();
    let hosts: Vec<_> = checks
        .filter(|check| check["name"] == "host")
        .map(|check| {
            (
                check["ok"] == true,
                check["detail"]
                    .as_str()
                    .unwrap()
                    .split_once(", ")
                    .unwrap()
                    .1,
            )
        })
        .collect();
    assert_eq!(
        hosts[..2],
        [
            (true, "for terraform versions"),
            (
                false,
                "for mirrored providers, answered 503 Service Unavailable"
            ),
        ]
    );
    assert!(
        matches!(hosts[2..], [(false, detail)] if detail.starts_with("for images, cannot be reached")),
        "{hosts:?}"
    );
}
