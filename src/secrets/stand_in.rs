//! Made-up values with the shape of real ones, so that what validated the one accepts the other.

use std::net::Ipv4Addr;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sha2::{Digest, Sha256};

use super::Kind;
use crate::text::regex;

/// Keys that were made for this purpose and protect nothing. A provider parses a key, so random
/// letters would not do.
const RSA: &str = include_str!("keys/rsa-pkcs1.txt");
const RSA_PKCS8: &str = include_str!("keys/rsa-pkcs8.txt");
const EC: &str = include_str!("keys/ec-sec1.txt");
const EC_PKCS8: &str = include_str!("keys/ec-pkcs8.txt");
const ED25519_PKCS8: &str = include_str!("keys/ed25519-pkcs8.txt");
const OPENSSH: &str = include_str!("keys/openssh.txt");

/// The stand-in for `value`. Without `salt`, it says nothing of the value but its shape.
pub(super) fn stand_in(value: &str, kind: &Kind, salt: &[u8]) -> String {
    let random = &mut StdRng::from_seed(
        Sha256::new()
            .chain_update(salt)
            .chain_update(value)
            .finalize()
            .into(),
    );
    match kind {
        Kind::PrivateKey(label) => {
            private_key(label, value).unwrap_or_else(|| scramble(value, random))
        }
        Kind::WebToken => {
            let (header, signature) = value
                .split('.')
                .step_by(2)
                .collect_tuple()
                .unwrap_or_default();
            let claims = BASE64_URL_SAFE_NO_PAD.encode(r#"{"sub":"stand-in","exp":4102444800}"#);
            format!("{header}.{claims}.{}", scramble(signature, random))
        }
        Kind::Token(_, prefix) if *prefix > 0 => {
            value[..*prefix].to_owned() + &scramble(&value[*prefix..], random)
        }
        _ if value.parse::<Ipv4Addr>().is_ok() => {
            Ipv4Addr::new(10, random.random(), random.random(), 9).to_string()
        }
        _ => {
            let public = regex!(
                r"^(?:[a-z][a-z0-9+]*://|arn:(?:[a-z0-9-]*:){3}|(?:Bearer|Basic|Token|token) |\$[0-9][a-z]?\$(?:[0-9]{2}\$)?)"
            );
            let prefix = public.find(value).map_or(0, |prefix| prefix.end());
            value[..prefix].to_owned() + &scramble(&value[prefix..], random)
        }
    }
}

/// A key of the same type, with its lines broken as those of `body` are.
fn private_key(label: &str, body: &str) -> Option<String> {
    let gap = regex!(r"^(?:[ \t\r\n│#>]|\\+[nr])*").find(body)?.as_str();
    let key = match (label, body[gap.len()..].get(..8)?) {
        _ if body.contains(": ") => return None,
        ("RSA PRIVATE KEY", _) => RSA,
        ("EC PRIVATE KEY", _) => EC,
        ("OPENSSH PRIVATE KEY", _) => OPENSSH,
        ("PRIVATE KEY", "MC4CAQAw") => ED25519_PKCS8,
        ("PRIVATE KEY", start) if start.starts_with("MII") => RSA_PKCS8,
        ("PRIVATE KEY", _) => EC_PKCS8,
        _ => return None,
    };
    Some(key.lines().map(|line| format!("{gap}{line}")).join(""))
}

/// Letters for letters and digits for digits. Hex stays hex, and base64 stays base64.
fn scramble(value: &str, random: &mut StdRng) -> String {
    let hex = value.len() >= 16
        && value
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    if !hex
        && value.ends_with('=')
        && let Ok(bytes) = BASE64_STANDARD.decode(value)
    {
        return BASE64_STANDARD.encode(match std::str::from_utf8(&bytes) {
            Ok(text) => scramble(text, random).into_bytes(),
            Err(_) => bytes.iter().map(|_| random.random()).collect(),
        });
    }
    // Punctuation is kept, since it is often what sets a bug off, unless it is most of the secret.
    let mostly_signs = value
        .chars()
        .filter(|letter| letter.is_alphanumeric())
        .count()
        * 2
        < value.chars().count();
    let letters = if hex { 6 } else { 26 };
    let pieces = regex!(r"(?s)\\u[0-9a-fA-F]{4}|\\+.|%[0-9A-F]{2}|.").find_iter(value);
    let replaced = pieces.map(|piece| {
        let mut from =
            |first: u8, number: u8| char::from(first + random.random_range(0..number)).to_string();
        match piece.as_str().chars().exactly_one() {
            Ok('a'..='z') => from(b'a', letters),
            Ok('A'..='Z') => from(b'A', letters),
            // A number may not start with a zero.
            Ok('0'..='9') => from(b'1', 9),
            Ok(letter) if !letter.is_ascii() => ["é", "語", "😀"][letter.len_utf8() - 2].to_owned(),
            Ok(_) if mostly_signs => from(b'*', 5),
            _ => piece.as_str().to_owned(),
        }
    });
    replaced.collect()
}
