//! Checks SHA256SUMS files as Terraform does.
//!
//! Expiry is not checked: publishers do not sign old releases again, and a bisect needs those.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey};
use pgp::packet::{Signature, SignatureType};
use pgp::types::KeyDetails;

use crate::store::Digest;
use crate::text::{list, regex};

/// Keys that may have signed a release.
pub struct Keyring(Vec<SignedPublicKey>);

impl Keyring {
    /// Every key in every armoured block of `text`.
    pub fn parse(text: &str) -> Result<Self> {
        let block = regex!(
            r"(?s)-----BEGIN PGP PUBLIC KEY BLOCK-----.*?-----END PGP PUBLIC KEY BLOCK-----"
        );
        let blocks = block
            .find_iter(text)
            .filter_map(|block| SignedPublicKey::from_string_many(block.as_str()).ok());
        let keys = blocks
            .flat_map(|(keys, _)| keys.map_while(Result::ok))
            .collect_vec();
        ensure!(
            !keys.is_empty(),
            "there is no readable PGP public key in it"
        );
        Ok(Self(keys))
    }

    /// Keeps the keys whose primary key has one of these fingerprints.
    pub fn pinned(self, fingerprints: &[String]) -> Result<Self> {
        let (kept, others): (Vec<_>, Vec<_>) = self
            .0
            .into_iter()
            .partition(|key| fingerprints.contains(&fingerprint(key)));
        ensure!(
            !kept.is_empty(),
            "its fingerprint is {}, and the trusted one is {}",
            list(others.iter().map(fingerprint).unique(), "and"),
            list(fingerprints, "or")
        );
        Ok(Self(kept))
    }

    /// Fails unless the binary, detached `signature` of `content` is by one of these keys.
    pub fn verify(&self, content: &[u8], signature: &[u8]) -> Result<()> {
        let signatures = DetachedSignature::from_bytes_many(signature)
            .into_iter()
            .flatten();
        let signatures = signatures.map_while(Result::ok).filter(|detached| {
            matches!(
                detached.signature.typ(),
                Some(SignatureType::Binary | SignatureType::Text)
            )
        });
        let signatures = signatures.collect_vec();
        ensure!(
            !signatures.is_empty(),
            "the signature of its checksums is not a PGP signature"
        );
        let revoked = self.0.iter().flat_map(revoked).collect_vec();
        let usable = |key: &String| !revoked.contains(key);
        let signed = |(key, signature): (&SignedPublicKey, &DetachedSignature)| {
            // Anyone can append a subkey to a key, so it counts only if the primary key has signed it.
            let by_subkey = |subkey: &SignedPublicSubKey| {
                usable(&fingerprint(subkey))
                    && signature.verify(subkey, content).is_ok()
                    && has_signed(key, subkey, SignatureType::SubkeyBinding)
            };
            usable(&fingerprint(key))
                && (signature.verify(key, content).is_ok()
                    || key.public_subkeys.iter().any(by_subkey))
        };
        if self.0.iter().cartesian_product(&signatures).any(signed) {
            return Ok(());
        }
        let name = |key| {
            fingerprint(key)
                + if usable(&fingerprint(key)) {
                    ""
                } else {
                    " (revoked)"
                }
        };
        bail!(
            "the signature of its checksums does not verify with the key {}",
            list(self.0.iter().map(name).unique(), "or")
        )
    }
}

fn fingerprint(key: &impl KeyDetails) -> String {
    hex::encode_upper(key.fingerprint().as_bytes())
}

/// Whether `subkey` has a valid signature of this kind by `key`.
fn has_signed(key: &SignedPublicKey, subkey: &SignedPublicSubKey, kind: SignatureType) -> bool {
    let valid = |signature: &Signature| {
        signature
            .verify_subkey_binding(&key.primary_key, &subkey.key)
            .is_ok()
    };
    subkey
        .signatures
        .iter()
        .any(|signature| signature.typ() == Some(kind) && valid(signature))
}

/// The fingerprints of what `key` has revoked: itself, or subkeys.
fn revoked(key: &SignedPublicKey) -> impl Iterator<Item = String> {
    let is_revoked = key
        .details
        .revocation_signatures
        .iter()
        .any(|signature| signature.verify_key(&key.primary_key).is_ok());
    let subkeys = key
        .public_subkeys
        .iter()
        .filter(|subkey| has_signed(key, subkey, SignatureType::SubkeyRevocation));
    subkeys
        .map(fingerprint)
        .chain(is_revoked.then(|| fingerprint(key)))
}

/// The checksum that a SHA256SUMS file gives for `file`.
pub fn listed_checksum(sums: &[u8], file: &str) -> Result<Digest> {
    let sums = String::from_utf8_lossy(sums);
    let mut lines = sums
        .lines()
        .filter_map(|line| line.split_whitespace().next_tuple());
    let found = lines.find(|(_, name)| name.trim_start_matches('*') == file);
    let checksum = found.and_then(|(checksum, _)| checksum.to_lowercase().parse().ok());
    checksum.with_context(|| format!("its checksums have no line for {file}"))
}
