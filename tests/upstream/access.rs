//! A scenario makes the host fetch only from hosts that the person allows.

use rstest::rstest;

use crate::fixture::publish::{self, zip};
use crate::fixture::server::{Reply, Server};
use crate::fixture::signer::Signer;
use crate::fixture::world::{FAKE, PROVIDER, World};

fn world_and_stranger() -> (World, Server) {
    let (world, stranger) = (World::with_fakes(Signer::new()).0, Server::start());
    world.folder.write(
        "ca.pem",
        format!("{}{}", world.server.authority, stranger.authority),
    );
    (world, stranger)
}

#[rstest]
fn another_registry_has_to_be_allowed(#[values("", "version = \"3.6.0\"")] version: &str) {
    let (world, stranger) = world_and_stranger();
    let host = &stranger.host;
    publish::provider(&stranger, &world.signer, "3.6.0", zip(&[(PROVIDER, FAKE)]));
    let source = format!("source = \"{host}/hashicorp/random\"\n{version}");
    world.folder.write(
        "main.tf",
        format!("terraform {{\nrequired_providers {{\nr = {{\n{source}\n}}\n}}\n}}\n"),
    );
    let refusal = format!("--allow-source {host}");
    world.run("build main.tf").exits(2).says(&refusal);
    world
        .run("build main.tf --allow-source 127.0.0.1")
        .exits(2)
        .says(&refusal);
    assert!(stranger.requests().is_empty());

    world.run(&format!("build main.tf {refusal}")).exits(0);
    assert!(world.stores(FAKE));
    // Being in the store is no permission.
    world.run("build main.tf").exits(2).says(&refusal);
    world.configure(&format!("allow: ['{host}']"));
    world.run("build main.tf").exits(0);
}

#[rstest]
fn a_modules_host_has_to_be_allowed(
    #[values(
        "HOST/a/b/c",
        "git::https://HOST/a.git",
        "https://HOST/a.zip",
        "git::ssh://git@HOST/a.git"
    )]
    source: &str,
) {
    let (world, stranger) = world_and_stranger();
    let call = format!(
        "module \"m\" {{ source = \"{}\" }}\n",
        source.replace("HOST", &stranger.host)
    );
    let refusal = format!("--allow-source {}", stranger.host);
    world.folder.write("main.tf", &call);
    world
        .run("build main.tf")
        .exits(2)
        .says("main.tf: the module \"m\"")
        .says(&refusal);

    // Nor can a module that is allowed reach it.
    world.server.serve(
        "/outer.zip",
        Reply::ok(zip(&[("main.tf", call.as_bytes())])),
    );
    world.folder.write(
        "main.tf",
        format!(
            "module \"o\" {{ source = \"{}\" }}\n",
            world.server.url("/outer.zip")
        ),
    );
    world
        .run(&format!(
            "build main.tf --allow-source {}",
            world.server.host
        ))
        .exits(2)
        .says(&refusal);
    assert!(stranger.requests().is_empty());
}

#[rstest]
#[case("https://HOST/a.zip", "/a.zip", 2, "--allow-source")]
#[case("git::https://HOST/a.git", "/a.git/info/refs", 3, "302")]
fn an_allowed_host_cannot_redirect_to_another(
    #[case] source: &str,
    #[case] path: &str,
    #[case] code: i32,
    #[case] message: &str,
) {
    let (world, stranger) = world_and_stranger();
    let host = &world.server.host;
    world.server.serve(
        path,
        Reply::status(302).header("location", &stranger.url(path)),
    );
    world.folder.write(
        "main.tf",
        format!(
            "module \"m\" {{ source = \"{}\" }}\n",
            source.replace("HOST", host)
        ),
    );
    world
        .run(&format!("build main.tf --allow-source {host}"))
        .exits(code)
        .says(message);
    assert!(stranger.requests().is_empty());
}

#[test]
fn ssh_needs_more_than_an_allowed_host() {
    let (world, stranger) = world_and_stranger();
    let host = &stranger.host;
    world.folder.write(
        "main.tf",
        format!("module \"m\" {{ source = \"git::ssh://git@{host}/a.git\" }}\n"),
    );
    world
        .run(&format!("build main.tf --allow-source {host}"))
        .exits(2)
        .says("sources.git_credentials");
}
