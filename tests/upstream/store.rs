//! The store and the lock file.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use tfrepro::store::{Digest, Store};

use crate::fixture::publish::{self, zip};
use crate::fixture::signer::Signer;
use crate::fixture::world::{FAKE, PROVIDER, World};
use crate::support::{Folder, Ran};

#[test]
fn eight_processes_download_each_file_once() {
    let (world, core, provider) = World::with_fakes(Signer::new());
    let commands = (0..8).map(|_| world.command("build s.yaml")).collect_vec();
    let start = |mut command: std::process::Command| {
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    };
    for child in commands.into_iter().map(start).collect_vec() {
        Ran::from(child.unwrap().wait_with_output().unwrap()).exits(0);
    }
    let hits = world
        .server
        .requests()
        .into_iter()
        .counts_by(|request| request.path);
    assert!(hits.contains_key(&core.zip) && hits.contains_key(&provider.zip));
    assert!(hits.values().all(|hits| *hits == 1), "{hits:#?}");
}

#[test]
fn a_corrupted_blob_is_fetched_again() {
    let (world, core, provider) = World::with_fakes(Signer::new());
    world.build().exits(0);
    let blob = world
        .folder
        .path(&format!("store/blobs/{}", Digest::of(FAKE)));
    fs::set_permissions(&blob, PermissionsExt::from_mode(0o755)).unwrap();
    fs::write(&blob, FAKE.to_ascii_uppercase()).unwrap();
    world.build().exits(0);
    assert_eq!(fs::read(blob).unwrap(), FAKE);
    assert_eq!(
        [&core.zip, &provider.zip].map(|path| world.server.hits(path)),
        [1, 2]
    );
}

#[test]
fn offline_uses_the_store_and_asks_nobody() {
    let (world, ..) = World::with_fakes(Signer::new());
    world
        .run("build s.yaml --offline")
        .exits(3)
        .says("--offline forbids");
    assert!(world.server.requests().is_empty());
    world.build().exits(0);
    let asked = world.server.requests().len();
    fs::remove_file(world.folder.path("matrix.lock")).unwrap();
    world.run("build s.yaml --offline").exits(0);
    world
        .run("build s.yaml --offline --set terraform=0.1.0")
        .exits(3)
        .says("--offline forbids");
    assert_eq!(world.server.requests().len(), asked);
}

#[test]
fn the_lock_file_holds_versions_and_checksums() {
    let (world, _, provider) = World::with_fakes(Signer::new());
    world
        .run("build s.yaml --locked")
        .exits(3)
        .says("--locked forbids");
    world.build().exits(0);
    assert!(
        world
            .folder
            .read("matrix.lock")
            .contains(&provider.checksum)
    );

    // On another machine, after the publisher has replaced the release.
    fs::remove_dir_all(world.folder.path("store")).unwrap();
    world.publish_provider(zip(&[(PROVIDER, FAKE), ("extra", b"")]));
    world.refuses_provider(&format!("but matrix.lock says {}", provider.checksum));
    world.publish_provider(zip(&[(PROVIDER, FAKE)]));
    world.run("build s.yaml --locked").exits(0);
    publish::provider(
        &world.server,
        &world.signer,
        "3.7.0",
        zip(&[(PROVIDER, b"newer")]),
    );
    world.build().exits(0);
    assert!(!world.stores(b"newer"));
    world.run("build s.yaml --refresh").exits(0);
    assert!(world.stores(b"newer") && world.folder.read("matrix.lock").contains("3.7.0"));
}

/// A store with a blob of 1,000 bytes for each of `ages`, last used that many days ago.
fn aged(folder: &Folder, ages: &[u8]) -> (Store, Vec<Digest>) {
    let store = Store::open(&folder.path("store")).unwrap();
    let digests = ages.iter().map(|days| {
        let digest = store.put(&[*days; 1000]).unwrap().digest;
        let used = SystemTime::now() - Duration::from_hours(24 * u64::from(*days));
        File::open(folder.path(&format!("store/stamps/{digest}")))
            .unwrap()
            .set_modified(used)
            .unwrap();
        digest
    });
    let digests = digests.collect();
    (store, digests)
}

fn left_after(folder: &Folder, flags: &str, digests: &[Digest]) -> Vec<bool> {
    folder.run(&format!("prune --cache store {flags}")).exits(0);
    digests
        .iter()
        .map(|digest| folder.path(&format!("store/blobs/{digest}")).exists())
        .collect()
}

#[test]
fn prune_drops_the_long_unused_and_then_the_least_recently_used() {
    let folder = Folder::new();
    let (store, digests) = aged(&folder, &[3, 31, 1, 29, 2]);
    assert_eq!(
        left_after(&folder, "", &digests),
        [true, false, true, true, true]
    );
    drop(store.blob(&digests[3]));
    assert_eq!(
        left_after(&folder, "--max-size 2000", &digests),
        [false, false, true, true, false]
    );
}

#[test]
fn prune_never_removes_what_is_in_use() {
    let folder = Folder::new();
    let (store, digests) = aged(&folder, &[40, 41]);
    let in_use = store.blob(&digests[0]).unwrap();
    let (used, lease) = store.repository("used").unwrap();
    let (unused, _) = store.repository("unused").unwrap();
    for repository in [&used, &unused] {
        fs::write(repository.join("HEAD"), "text").unwrap();
    }
    assert_eq!(left_after(&folder, "--all", &digests), [true, false]);
    assert!(used.exists() && !unused.exists());
    drop((in_use, lease));
    assert_eq!(left_after(&folder, "--all", &digests), [false, false]);
    assert!(!used.exists());
}

#[test]
fn prune_removes_only_what_the_store_made() {
    let folder = Folder::new();
    let long_ago = SystemTime::now() - Duration::from_hours(1000);
    let own = [
        "tmp/thesis/a",
        "tmp/.tmpAbC123/a",
        "repositories/mine/a",
        "notes/todo",
        "runs/marathon/a",
        "blobs/a",
    ];
    let made = [
        "tmp/tfrepro-scratch-AbC123/a",
        "runs/2020-01-02T030405Z-0123abcd/1.log",
    ];
    for name in own.iter().chain(&made) {
        let path = folder.write(&format!("store/{name}"), "text");
        File::open(path.parent().unwrap())
            .unwrap()
            .set_modified(long_ago)
            .unwrap();
    }
    folder.run("prune --cache store --all").exits(0);
    let exists = |name: &str| folder.path(&format!("store/{name}")).exists();
    assert_eq!((own.map(exists), made.map(exists)), ([true; 6], [false; 2]));
}
