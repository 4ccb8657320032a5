//! The mutations, and the loop that watches for hangs.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const SHORT_RUN: u64 = 400;
const HANG: Duration = Duration::from_secs(60);
const AWKWARD: [&[u8]; 12] = [
    b"\n",
    b"\r\n",
    b"\0",
    b"\xff\xff\xff\xff",
    b"\x7f\xff",
    b"{",
    b"\"",
    b"```",
    b"${",
    b"  ",
    "é│".as_bytes(),
    b"99999999999999999999",
];

/// One of `seeds`, changed in a few places.
pub fn mutated(dice: &mut StdRng, seeds: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = seeds.choose(dice).unwrap().as_ref().to_vec();
    for _ in 0..dice.random_range(1..5) {
        let start = dice.random_range(0..=bytes.len());
        let end = (start + dice.random_range(0..24)).min(bytes.len());
        let other = seeds.choose(dice).unwrap().as_ref();
        let (end, new) = match dice.random_range(0..7) {
            0 | 1 => ((start + 1).min(bytes.len()), vec![dice.random()]),
            2 => (end, Vec::new()),
            3 => (start, AWKWARD.choose(dice).unwrap().to_vec()),
            4 => (start, bytes[start..end].repeat(dice.random_range(1..200))),
            5 => (end, other[dice.random_range(0..other.len())..].to_vec()),
            _ => (bytes.len(), Vec::new()),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

/// Calls `case` with one seed after another. It returns whether its input got past the parser,
/// which some have to: otherwise only the first check would be under test.
pub fn fuzz(mut case: impl FnMut(&mut StdRng) -> bool + Send + 'static) {
    let seconds = std::env::var("TFREPRO_FUZZ_SECONDS")
        .ok()
        .map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let first = std::env::var("TFREPRO_FUZZ_SEED")
        .map_or_else(|_| seconds.map_or(0, |_| rand::random::<u32>().into()), |seed| seed.parse().unwrap());
    let (starting, seeds) = mpsc::channel();
    let worker = std::thread::spawn(move || {
        let started = Instant::now();
        let cases = (first..)
            .take_while(|seed| seconds.map_or(seed - first < SHORT_RUN, |limit| started.elapsed() < limit));
        cases.filter(|seed| starting.send(*seed).is_ok() && case(&mut StdRng::seed_from_u64(*seed))).count()
    });
    let mut last = first;
    loop {
        match seeds.recv_timeout(HANG) {
            Ok(seed) => last = seed,
            Err(RecvTimeoutError::Timeout) => panic!("a hang; TFREPRO_FUZZ_SEED={last} repeats it"),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    let accepted = worker.join().unwrap_or_else(|_| panic!("a panic; TFREPRO_FUZZ_SEED={last} repeats it"));
    println!("{}: {} inputs, {accepted} accepted", std::thread::current().name().unwrap(), last - first + 1);
    assert!(accepted > 0);
}
