//! Network and filesystem mirrors take the place of a registry.

use crate::fixture::publish::{self, ARCH, zip};
use crate::fixture::signer::Signer;
use crate::fixture::world::{FAKE, PROVIDER, World};

#[test]
fn a_network_mirrors_hashes_are_checked() {
    let (world, _, registry) = World::with_fakes(Signer::new());
    let mirror = world.server.url("/mirror");
    world.configure(&format!(
        "providers: [{{ include: [acme/*], filesystem_mirror: none }}, {{ include: [hashicorp/*], network_mirror: {mirror} }}]"
    ));
    let archive = zip(&[(PROVIDER, FAKE)]);
    publish::mirrored(
        &world.server,
        "3.6.0",
        archive.clone(),
        &["h1:AAAA", "zh:0000"],
    );
    world.refuses_provider("has none of the checksums that the mirror lists");
    publish::mirrored(
        &world.server,
        "3.6.0",
        archive,
        &["h1:AAAA", &format!("zh:{}", registry.checksum)],
    );
    world.build().exits(0);
    assert!(world.stores(FAKE));
    assert_eq!(world.server.hits(&registry.listing), 0);
}

#[test]
fn a_filesystem_mirror_is_read_in_both_layouts_and_again_when_it_changes() {
    let (world, ..) = World::with_fakes(Signer::new());
    world.configure("providers: [{ filesystem_mirror: my mirror }]");
    let folder = "my mirror/registry.terraform.io/hashicorp/random";
    let packed = format!("{folder}/terraform-provider-random_1.0.0_linux_{ARCH}.zip");
    let unpacked = format!("{folder}/2.0.0/linux_{ARCH}/terraform-provider-random");
    world.folder.write(&packed, zip(&[(PROVIDER, b"packed")]));
    world.folder.write(&unpacked, "unpacked");
    world.folder.write("below/empty", "");
    let build = |flags: &str| {
        let mut command = world.command(&format!(
            "build ../s.yaml --set 'hashicorp/random=>= 1' {flags}"
        ));
        crate::support::Ran::of(command.current_dir(world.folder.path("below"))).exits(0)
    };
    build("");
    assert!(world.stores(b"packed") && world.stores(b"unpacked"));
    assert!(world.folder.path(&unpacked).exists());
    world.folder.write(&unpacked, "rebuilt");
    build("--offline");
    assert!(world.stores(b"rebuilt"));
}
