//! Blind changes to an input.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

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
