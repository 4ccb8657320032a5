//! Signatures are checked as Terraform and OpenTofu check them.

use pgp::composed::{Deserializable, SignedPublicKey};
use serde_json::{Value, json};

use crate::fixture::publish::{self, Paths, zip};
use crate::fixture::server::Reply;
use crate::fixture::signer::Signer;
use crate::fixture::world::{FAKE, World};
use crate::support::Ran;

fn list_keys(world: &World, provider: &Paths, keys: &[String]) {
    let mut package: Value =
        serde_json::from_slice(&world.server.reply(&provider.package).body).unwrap();
    package["signing_keys"]["gpg_public_keys"] = keys
        .iter()
        .map(|key| json!({ "ascii_armor": key }))
        .collect();
    world.server.serve(&provider.package, Reply::json(package));
}

fn sums(world: &World, paths: &Paths) -> String {
    String::from_utf8(world.server.reply(&paths.sums).body.to_vec()).unwrap()
}

#[test]
fn an_expired_key_passes_among_other_keys_and_blocks() {
    let (world, _, provider) = World::with_fakes(Signer::with("ed25519", "1y"));
    let keys = [Signer::new().armoured(), world.signer.armoured()];
    world.server.serve(
        "/key.asc",
        Reply::ok(format!(
            "Our keys:\r\n{}",
            keys.join("\n").replace('\n', "\r\n")
        )),
    );
    list_keys(&world, &provider, &keys);
    world.build().exits(0);
    assert!(world.stores(FAKE) && world.stores(b"core"));
}

#[test]
fn a_wrong_signature_is_refused() {
    let (world, _, provider) = World::with_fakes(Signer::new());
    let wrong = [
        Signer::new().sign(&sums(&world, &provider)),
        world.signer.sign("other content"),
    ];
    for signature in wrong {
        world
            .server
            .serve(&provider.signature, Reply::ok(signature));
        world.refuses_provider(&format!(
            "does not verify with the key {}",
            world.signer.fingerprint
        ));
    }
    world.server.serve(&provider.signature, Reply::ok("<html>"));
    world.refuses_provider("is not a PGP signature");
    assert_eq!(world.server.hits(&provider.zip), 0);
}

#[test]
fn a_revoked_key_is_refused() {
    let (world, _, provider) = World::with_fakes(Signer::new());
    world.signer.revoke();
    list_keys(&world, &provider, &[world.signer.armoured()]);
    world.refuses_provider("(revoked)");
}

#[test]
fn a_core_is_trusted_only_through_the_pinned_fingerprint() {
    let (world, core, _) = World::with_fakes(Signer::new());
    let other = Signer::new();
    world
        .server
        .serve(&core.signature, Reply::ok(other.sign(&sums(&world, &core))));
    world.server.serve("/key.asc", Reply::ok(other.armoured()));
    world
        .build()
        .exits(3)
        .says(&format!("the trusted one is {}", world.signer.fingerprint));

    // The pinned primary key, with a subkey that it never vouched for.
    let [mut pinned, forged] =
        [&world.signer, &other].map(|own| SignedPublicKey::from_string(&own.armoured()).unwrap().0);
    pinned.public_subkeys.extend(forged.public_subkeys);
    let both = pinned.to_armored_string(Default::default()).unwrap() + &other.armoured();
    world.server.serve("/key.asc", Reply::ok(both));
    world.build().exits(3).says("does not verify");
    assert!(!world.stores(b"core"));
}

#[test]
fn a_core_with_no_signature_needs_asking_for() {
    let (world, core, _) = World::with_fakes(Signer::new());
    world.server.serve(&core.signature, Reply::status(404));
    world.build().exits(3).says("it has no PGP signature");
    let checked = world.folder.read("matrix.yaml");
    world.folder.write(
        "matrix.yaml",
        checked.replace("/terraform,", "/terraform, skip_signatures: true,"),
    );
    world.build().exits(0);
    world.folder.write("matrix.yaml", checked);
    world.build().exits(3).says("it has no PGP signature");
}

#[test]
fn only_opentofus_registry_may_list_no_key() {
    let (world, _, provider) = World::with_fakes(Signer::new());
    publish::opentofu(
        &world.server,
        &world.signer,
        "1.9.1",
        zip(&[("tofu", b"tofu")]),
    );
    list_keys(&world, &provider, &[]);
    world.refuses_provider("lists no key");
    let build = || world.command("build s.yaml --set opentofu=latest");
    Ran::of(build().env("OPENTOFU_ENFORCE_GPG_VALIDATION", "true"))
        .exits(3)
        .says("lists no key");
    Ran::of(&mut build()).exits(0);
    assert!(world.stores(FAKE) && world.stores(b"tofu"));
    // What OpenTofu's registry gave is not Terraform's.
    world.build().exits(3).says("lists no key");
}

#[test]
fn with_no_key_named_the_embedded_one_is_used_and_none_is_fetched() {
    let (world, core, _) = World::with_fakes(Signer::new());
    let signature = world.server.reply(&core.signature);
    world
        .server
        .serve(&format!("{}.72D7468F.sig", core.sums), signature);
    let (site, fingerprint) = (world.server.url(""), &world.signer.fingerprint);
    let keys = format!(", key: {site}/key.asc, fingerprints: [{fingerprint}]");
    world.folder.write(
        "matrix.yaml",
        world.folder.read("matrix.yaml").replace(&keys, ""),
    );
    world.build().exits(3).says(
        "does not verify with the key C874011F0AB405110D02105534365D9472D7468F, which is built in",
    );
    assert_eq!(world.server.hits("/key.asc"), 0);
}
