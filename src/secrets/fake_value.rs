//! Made-up values with the shape of real ones, so that what validated the one accepts the other.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use regex::Regex;
use sha2::{Digest, Sha256};

use super::{Kind, values};
use crate::text::regex;

/// Keys that were made for this purpose and protect nothing. A provider parses a key, so random
/// letters would not do.
const RSA: &str = include_str!("keys/rsa-pkcs1.txt");
const RSA_PKCS8: &str = include_str!("keys/rsa-pkcs8.txt");
const EC: &str = include_str!("keys/ec-sec1.txt");
const EC_PKCS8: &str = include_str!("keys/ec-pkcs8.txt");
const ED25519_PKCS8: &str = include_str!("keys/ed25519-pkcs8.txt");
const OPENSSH: &str = include_str!("keys/openssh.txt");

/// A longer value is not fitted to validations, since that takes quadratic time.
const LONGEST_VALIDATED: usize = 256;

/// A made-up value for `value` that passes the `validations` that it passes. Without `salt`, it
/// says nothing of the value but its shape.
pub(super) fn fake_value(value: &str, kind: &Kind, salt: &[u8], validations: &[Regex]) -> String {
    let random = &mut StdRng::from_seed(
        Sha256::new()
            .chain_update(salt)
            .chain_update(value)
            .finalize()
            .into(),
    );
    let fake = same_shape(value, kind, random);
    let passed = validations
        .iter()
        .filter(|pattern| pattern.is_match(value))
        .collect_vec();
    let is_valid = |candidate: &str| passed.iter().all(|pattern| pattern.is_match(candidate));
    if is_valid(&fake) || value.len() > LONGEST_VALIDATED || !value.is_ascii() {
        return fake;
    }
    // Change one character at a time, so that only those that a validation spells out remain.
    let mut fitted = value.to_owned();
    for (at, _) in value.match_indices(char::is_alphanumeric) {
        let real = &value[at..=at];
        for _ in 0..40 {
            fitted.replace_range(at..=at, &scramble(real, random));
            if is_valid(&fitted) {
                break;
            }
            fitted.replace_range(at..=at, real);
        }
    }
    fitted
}

fn same_shape(value: &str, kind: &Kind, random: &mut StdRng) -> String {
    if let Some(address) = network_address(value, random) {
        return address;
    }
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
            let claims = BASE64_URL_SAFE_NO_PAD.encode(r#"{"sub":"made-up","exp":4102444800}"#);
            format!("{header}.{claims}.{}", scramble(signature, random))
        }
        Kind::Token(_, prefix) if *prefix > 0 => {
            value[..*prefix].to_owned() + &scramble(&value[*prefix..], random)
        }
        _ if values::is_uuid(value) => {
            // The digits for the version and the variant are validated.
            let mut fake = scramble(value, random);
            fake.replace_range(14..15, &value[14..15]);
            fake.replace_range(19..20, &value[19..20]);
            fake
        }
        // A five-digit number may be a port, which has an upper limit.
        _ if value.len() == 5 && value.parse::<u16>().is_ok() => {
            random.random_range(10_000..=u16::MAX).to_string()
        }
        _ => {
            let public = regex!(
                r"^(?:[a-z][a-z0-9+]*://|arn:(?:[a-z0-9-]*:){3}(?:aws:)?|(?:Bearer|Basic|Token|token) |\$[0-9][a-z]?\$(?:[0-9]{2}\$)?)"
            );
            let prefix = public.find(value).map_or(0, |prefix| prefix.end());
            let mut fake = value[..prefix].to_owned() + &scramble(&value[prefix..], random);
            // The type of an ARN's resource is validated.
            if let Some(kind) = regex!(r"^arn:(?:[a-z0-9-]*:){4}([a-z-]+)[:/]")
                .captures(value)
                .and_then(|arn| arn.get(1))
            {
                fake.replace_range(kind.range(), kind.as_str());
            }
            fake
        }
    }
}

/// Another address or network of the same size, if `value` is one.
fn network_address(value: &str, random: &mut StdRng) -> Option<String> {
    let (address, length) = match value.split_once('/') {
        Some((address, length)) => (address, Some(length.parse::<u32>().ok()?)),
        None => (value, None),
    };
    let fake = match address.parse().ok()? {
        IpAddr::V4(_) => {
            let bits = Ipv4Addr::new(
                random.random_range(11..100),
                random.random(),
                random.random(),
                9,
            )
            .to_bits();
            let hosts = u32::MAX.checked_shr(length.unwrap_or(32)).unwrap_or(0);
            Ipv4Addr::from_bits(bits & !hosts).to_string()
        }
        IpAddr::V6(_) => {
            let bits = (0x2001_0db8 << 96) | (random.random::<u128>() >> 32);
            let hosts = u128::MAX.checked_shr(length.unwrap_or(128)).unwrap_or(0);
            Ipv6Addr::from_bits(bits & !hosts).to_string()
        }
    };
    Some(fake + &value[address.len()..])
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
    let pieces = regex!(r"(?s)\\u[0-9a-fA-F]{4}|\\+.|%[0-9A-F]{2}|&(?:amp|lt|gt|quot|apos);|.")
        .find_iter(value);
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
