//! Downloads that are cut, and fetches that are killed, at seeded random points.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use itertools::Itertools;
use rand::RngExt;
use rand::seq::IndexedRandom;
use tfrepro::store::Digest;

use crate::fixture::publish::zip;
use crate::fixture::server::Reply;
use crate::fixture::signer::Signer;
use crate::fixture::world::{PROVIDER, World};
use crate::support::chaos;

/// A world, and what an undisturbed fetch leaves in it.
struct Trial {
    world: World,
    provider: Vec<u8>,
    lock: String,
    length: Duration,
}

impl Trial {
    fn new() -> Self {
        let (world, ..) = World::with_fakes(Signer::new());
        // Large enough for a kill to find it half written.
        let provider = b"provider".repeat(1 << 20);
        world.publish_provider(zip(&[(PROVIDER, &provider)]));
        world.build().exits(0);
        let mut trial = Self {
            lock: world.folder.read("matrix.lock"),
            world,
            provider,
            length: Duration::ZERO,
        };
        trial.start_afresh();
        let started = Instant::now();
        trial.world.build().exits(0);
        trial.length = started.elapsed();
        trial
    }

    fn start_afresh(&self) {
        fs::remove_dir_all(self.world.folder.path("store")).unwrap();
        fs::remove_file(self.world.folder.path("matrix.lock")).unwrap();
    }

    fn is_complete(&self) -> bool {
        self.world.stores(b"core") && self.world.stores(&self.provider)
    }

    /// Nothing wrong was kept, so the next fetch ends as an undisturbed one does.
    fn assert_recovers(&self) {
        for blob in fs::read_dir(self.world.folder.path("store/blobs"))
            .into_iter()
            .flatten()
            .flatten()
        {
            assert_eq!(
                blob.file_name(),
                Digest::of_file(&blob.path()).unwrap().as_str()
            );
        }
        self.world.build().exits(0);
        assert!(self.is_complete());
        assert_eq!(self.world.folder.read("matrix.lock"), self.lock);
    }
}

#[test]
fn a_cut_download_gives_the_whole_file_or_none() {
    let (trial, (rounds, mut dice)) = (Trial::new(), chaos());
    let server = &trial.world.server;
    let paths = server
        .requests()
        .into_iter()
        .map(|request| request.path)
        .filter(|path| server.serves(path))
        .sorted()
        .dedup()
        .collect_vec();
    let mut whole = 0;
    for _ in 0..rounds {
        let path = paths.choose(&mut dice).unwrap();
        let sound = server.reply(path);
        let cut = Some(dice.random_range(0..sound.body.len()));
        let broken = Reply {
            cut,
            unsized_body: dice.random(),
            ..sound.clone()
        };
        if dice.random() {
            server.serve(path, broken)
        } else {
            server.serve_once(path, broken)
        }
        trial.start_afresh();
        let code = trial.world.build().code;
        assert_eq!(
            code,
            Some(if trial.is_complete() { 0 } else { 3 }),
            "{path} at {cut:?}"
        );
        whole += u64::from(trial.is_complete());
        server.serve(path, sound);
        trial.assert_recovers();
    }
    println!("{rounds} rounds: {whole} gave the whole files, and the rest exited 3");
}

#[test]
fn a_killed_fetch_leaves_the_store_whole() {
    let (trial, (rounds, mut dice)) = (Trial::new(), chaos());
    for _ in 0..rounds {
        trial.start_afresh();
        let mut fetch = trial
            .world
            .command("build s.yaml --quiet")
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(trial.length.mul_f64(dice.random()));
        fetch.kill().unwrap();
        fetch.wait().unwrap();
        assert!(
            fs::read_to_string(trial.world.folder.path("matrix.lock"))
                .ok()
                .is_none_or(|now| now == trial.lock)
        );
        trial.assert_recovers();
    }
    println!("{rounds} rounds");
}
