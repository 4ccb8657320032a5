//! Terraform's and OpenTofu's own releases.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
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

/// What a vendor publishes. The key is fetched, and trusted only if it has the fingerprint.
struct Published {
    url: &'static str,
    index: &'static str,
    key: &'static str,
    fingerprint: &'static str,
}

const HASHICORP: Published = Published {
    url: "https://releases.hashicorp.com/terraform/",
    index: "https://releases.hashicorp.com/terraform/index.json",
    key: "https://www.hashicorp.com/.well-known/pgp-key.txt",
    fingerprint: "C874011F0AB405110D02105534365D9472D7468F",
};
const OPENTOFU: Published = Published {
    url: "https://github.com/opentofu/opentofu/releases/download/",
    index: "https://get.opentofu.org/tofu/api.json",
    key: "https://get.opentofu.org/opentofu.asc",
    fingerprint: "E3E6E43D84CB852EADB0051D0C0AF313E5FD9F80",
};

pub struct Vendor<'a> {
    product: Product,
    registries: &'a Registries,
    url: Url,
    index: Url,
    key: &'a str,
    /// `None` if signatures are not checked.
    fingerprints: Option<Vec<String>>,
}

impl<'a> Vendor<'a> {
    pub fn new(product: Product, registries: &'a Registries) -> Result<Self> {
        let sources = &registries.project.settings.sources;
        let (own, default, index) = match product {
            Product::Terraform => (&sources.terraform, HASHICORP, "index.json"),
            Product::OpenTofu => (&sources.opentofu, OPENTOFU, "api.json"),
        };
        let (url, index) = match &own.url {
            Some(url) => (url.0.clone(), url.0.join(index)?),
            None => (default.url.parse()?, default.index.parse()?),
        };
        let fingerprints = match &own.fingerprints {
            Some(own) => own.iter().map(KeyFingerprint::hex).collect(),
            None => vec![default.fingerprint.to_owned()],
        };
        Ok(Self {
            product,
            registries,
            url,
            index: own.index.clone().unwrap_or(index),
            key: own.key.as_deref().unwrap_or(default.key),
            fingerprints: (!own.skip_signatures).then_some(fingerprints),
        })
    }

    async fn keyring(&self, fingerprints: &[String]) -> Result<Keyring> {
        let Registries {
            web,
            store,
            project,
            ..
        } = self.registries;
        let trusted = |text: &str| Keyring::parse(text)?.pinned(fingerprints);
        let Some(url) = Url::parse(self.key).ok() else {
            let path = project.resolve(self.key.as_ref());
            return trusted(&disk::read_text(&path)?)
                .with_context(|| format!("the key {}", path.display()));
        };
        let download = async {
            let text = String::from_utf8_lossy(&web.get(&url).document().await?.body).into_owned();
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
            .with_context(|| format!("the key {}", shown(&url)))
    }

    /// The first signature file that exists.
    async fn signature(&self, sums: &Url, fingerprints: &[String]) -> Result<Vec<u8>> {
        let endings = match self.product {
            // An old release's plain `.sig` is by HashiCorp's former key.
            Product::Terraform => {
                let by_key = fingerprints
                    .iter()
                    .map(|own| format!("{}.sig", &own[own.len() - 8..]));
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
                // A bucket that may not be listed says 403 for what it lacks.
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(None), Err)?.with_context(|| {
            format!(
                "it has no PGP signature; `sources.{}.skip_signatures` does without",
                self.product
            )
        })
    }
}

#[async_trait]
impl ReleaseSource for Vendor<'_> {
    fn origin(&self) -> String {
        // What was stored unchecked must not pass for checked later.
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
                    .map(|own| &own.id),
            ),
        })
    }

    async fn fetch(&self, order: FetchRequest<'_>) -> Result<Fetched> {
        let (web, version) = (&self.registries.web, order.version);
        let prefix = if self.product == Product::OpenTofu {
            "v"
        } else {
            ""
        };
        let folder = self.url.join(&format!("{prefix}{version}/"))?;
        // The signed file lists the zip under this name, so no other version can pass for it.
        let stem = format!("{}_{version}", self.product.executable());
        let (zip, sums_url) = (
            format!("{stem}_{}.zip", order.target()),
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
            self.keyring(fingerprints)
                .await?
                .verify(&sums, &signature)?;
        }
        let checksum = listed_checksum(&sums, &zip)
            .ok()
            .with_context(|| order.no_build())?;
        order
            .download(web, &folder.join(&zip)?, Some(&checksum))
            .await?
            .into_package(order.component)
    }
}
