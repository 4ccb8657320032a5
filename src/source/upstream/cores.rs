//! Terraform's and OpenTofu's official releases.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;

use super::signature::{Keyring, listed_checksum};
use super::{FetchRequest, ReleaseSource, releases};
use crate::axis::Product;
use crate::disk;
use crate::matrix::KeyFingerprint;
use crate::source::registry::Registries;
use crate::source::web::{optional, shown};
use crate::source::{LISTING_LIFE, Release};
use crate::store::Fetched;

/// Where a vendor publishes its releases, and the key that signs them.
struct Published {
    url: &'static str,
    index: &'static str,
    /// The public key, in ASCII armour. It is embedded, so that no download depends on a key server.
    key: &'static str,
    /// The vendor's current key. It is fetched only if the project trusts other fingerprints.
    key_url: &'static str,
    fingerprint: &'static str,
}

const HASHICORP: Published = Published {
    url: "https://releases.hashicorp.com/terraform/",
    index: "https://releases.hashicorp.com/terraform/index.json",
    key: include_str!("keys/hashicorp.asc"),
    key_url: "https://www.hashicorp.com/.well-known/pgp-key.txt",
    fingerprint: "C874011F0AB405110D02105534365D9472D7468F",
};
const OPENTOFU: Published = Published {
    url: "https://github.com/opentofu/opentofu/releases/download/",
    index: "https://get.opentofu.org/tofu/api.json",
    key: include_str!("keys/opentofu.asc"),
    key_url: "https://get.opentofu.org/opentofu.asc",
    fingerprint: "E3E6E43D84CB852EADB0051D0C0AF313E5FD9F80",
};

/// Where the key that checks a vendor's signatures comes from.
pub enum KeySource {
    Embedded(&'static str),
    Url(Url),
    File(PathBuf),
}

/// The releases of one core, at the vendor's site or the project's mirror of it.
pub struct Vendor<'a> {
    product: Product,
    registries: &'a Registries,
    pub url: Url,
    pub index: Url,
    pub key: KeySource,
    /// `None` if signatures are not checked.
    fingerprints: Option<Vec<String>>,
}

impl<'a> Vendor<'a> {
    pub fn new(product: Product, registries: &'a Registries) -> Result<Self> {
        let sources = &registries.project.settings.sources;
        let (configured, default, index) = match product {
            Product::Terraform => (&sources.terraform, HASHICORP, "index.json"),
            Product::OpenTofu => (&sources.opentofu, OPENTOFU, "api.json"),
        };
        let (url, index) = match &configured.url {
            Some(url) => (url.0.clone(), url.0.join(index)?),
            None => (default.url.parse()?, default.index.parse()?),
        };
        let fingerprints = match &configured.fingerprints {
            Some(trusted) => trusted.iter().map(KeyFingerprint::hex).collect(),
            None => vec![default.fingerprint.to_owned()],
        };
        let key = match configured.key.as_deref() {
            Some(key) => match Url::parse(key) {
                Ok(url) => KeySource::Url(url),
                Err(_) => KeySource::File(registries.project.resolve(key.as_ref())),
            },
            None if fingerprints == [default.fingerprint] => KeySource::Embedded(default.key),
            None => KeySource::Url(default.key_url.parse()?),
        };
        Ok(Self {
            product,
            registries,
            url,
            index: configured.index.clone().unwrap_or(index),
            key,
            fingerprints: (!configured.skip_signatures).then_some(fingerprints),
        })
    }

    async fn verify(&self, sums: &[u8], signature: &[u8], fingerprints: &[String]) -> Result<()> {
        let verified = self.keyring(fingerprints).await?.verify(sums, signature);
        if let (Err(error), KeySource::Embedded(_)) = (&verified, &self.key) {
            bail!(
                "{error:#}, which is built in; if the vendor has a newer one, name it with `sources.{}.key`",
                self.product
            );
        }
        verified
    }

    async fn keyring(&self, fingerprints: &[String]) -> Result<Keyring> {
        let Registries { web, store, .. } = self.registries;
        let trusted = |text: &str| Keyring::parse(text)?.pinned(fingerprints);
        let url = match &self.key {
            KeySource::Embedded(text) => return trusted(text),
            KeySource::File(path) => {
                return trusted(&disk::read_text(path)?)
                    .with_context(|| format!("the key {}", path.display()));
            }
            KeySource::Url(url) => url,
        };
        let download = async {
            let text = String::from_utf8_lossy(&web.get(url).document().await?.body).into_owned();
            trusted(&text).map(|_| text)
        };
        let text = store
            .cached(
                &format!("key {url} {fingerprints:?}"),
                LISTING_LIFE,
                download,
            )
            .await;
        text.and_then(|text| trusted(&text))
            .with_context(|| format!("the key {}", shown(url)))
    }

    /// The first signature file that exists.
    async fn signature(&self, sums: &Url, fingerprints: &[String]) -> Result<Vec<u8>> {
        let endings = match self.product {
            // An old release's plain `.sig` is by HashiCorp's former key.
            Product::Terraform => {
                let by_key = fingerprints
                    .iter()
                    .map(|fingerprint| format!("{}.sig", &fingerprint[fingerprint.len() - 8..]));
                by_key.chain(["sig".to_owned()]).collect_vec()
            }
            // Its `.sig` is cosign's.
            Product::OpenTofu => vec!["gpgsig".to_owned()],
        };
        let mut failure = None;
        for ending in endings {
            match optional(
                self.registries
                    .web
                    .get(&format!("{sums}.{ending}").parse()?)
                    .document()
                    .await,
            ) {
                Ok(Some(signature)) => return Ok(signature.body),
                Ok(None) => {}
                // Try the next name anyway, since a private S3 bucket answers 403 for a missing file.
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.unwrap_or_else(|| {
            anyhow!(
                "it has no PGP signature; to fetch it anyway, set `sources.{}.skip_signatures`",
                self.product
            )
        }))
    }
}

#[async_trait]
impl ReleaseSource for Vendor<'_> {
    fn origin(&self) -> String {
        // This keys the store, so that an unchecked download is not later taken for a checked one.
        shown(&self.url)
            + if self.fingerprints.is_none() {
                " (signatures skipped)"
            } else {
                ""
            }
    }

    async fn releases(&self) -> Result<Vec<Release>> {
        #[derive(Deserialize)]
        struct Index<T> {
            versions: T,
        }
        #[derive(Deserialize)]
        struct Named {
            id: String,
        }
        let index = self.registries.web.get(&self.index).document().await?;
        Ok(match self.product {
            Product::Terraform => releases(
                index
                    .json::<Index<BTreeMap<String, IgnoredAny>>>()?
                    .versions
                    .keys(),
            ),
            Product::OpenTofu => releases(
                index
                    .json::<Index<Vec<Named>>>()?
                    .versions
                    .iter()
                    .map(|release| &release.id),
            ),
        })
    }

    async fn fetch(&self, request: FetchRequest<'_>) -> Result<Fetched> {
        let (web, version) = (&self.registries.web, request.version);
        let prefix = if self.product == Product::OpenTofu {
            "v"
        } else {
            ""
        };
        let folder = self.url.join(&format!("{prefix}{version}/"))?;
        // The signed file lists the zip under this name, so no other version can pass for it.
        let stem = format!("{}_{version}", self.product.executable());
        let (zip, sums_url) = (
            format!("{stem}_{}.zip", request.target()),
            folder.join(&format!("{stem}_SHA256SUMS"))?,
        );
        let sums = web.get(&sums_url).document().await?.body;
        if let Some(fingerprints) = &self.fingerprints {
            ensure!(
                !fingerprints.is_empty(),
                "`sources.{}.fingerprints` trusts no key",
                self.product
            );
            let signature = self.signature(&sums_url, fingerprints).await?;
            self.verify(&sums, &signature, fingerprints).await?;
        }
        let checksum = listed_checksum(&sums, &zip)
            .ok()
            .with_context(|| request.no_build())?;
        request
            .download(web, &folder.join(&zip)?, Some(&checksum))
            .await?
            .into_package(request.component)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn embedded_keyring(vendor: &Published) -> Keyring {
        let keyring = Keyring::parse(vendor.key).unwrap();
        keyring.pinned(&[vendor.fingerprint.to_owned()]).unwrap()
    }

    #[test]
    fn each_embedded_key_has_its_vendors_fingerprint() {
        embedded_keyring(&HASHICORP);
        embedded_keyring(&OPENTOFU);
    }

    #[test]
    #[ignore = "TFREPRO_SIGNED_SUMS has to name a folder of HashiCorp's SHA256SUMS files and their .sig files"]
    fn real_signatures_verify_with_the_embedded_key() {
        let folder = std::env::var_os("TFREPRO_SIGNED_SUMS").unwrap();
        let (keyring, mut verified) = (embedded_keyring(&HASHICORP), 0);
        for entry in std::fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if let Some(sums) = path.to_str().unwrap().strip_suffix(".sig") {
                let (sums, signature) =
                    (std::fs::read(sums).unwrap(), std::fs::read(&path).unwrap());
                keyring.verify(&sums, &signature).unwrap();
                assert!(keyring.verify(&sums[1..], &signature).is_err());
                verified += 1;
            }
        }
        assert!(verified > 0);
    }
}
