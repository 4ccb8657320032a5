//! The provider registry protocol.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use itertools::Itertools;
use serde::Deserialize;
use url::Url;

use super::signature::{Keyring, listed_checksum};
use super::{FetchRequest, ReleaseSource};
use crate::axis::{Product, ProviderId, Version};
use crate::host::OrLog;
use crate::source::Release;
use crate::source::registry::{Registries, Service};
use crate::source::web::{follow, shown};
use crate::store::{Digest, Fetched};

/// How long to wait for release dates, which are optional.
const DATES_TIMEOUT: Duration = Duration::from_secs(5);

/// One provider in one registry.
pub struct Registry<'a> {
    pub registries: &'a Registries,
    pub host: &'a str,
    pub site: Url,
    pub id: &'a ProviderId,
}

/// The registry's list of a provider's versions.
#[derive(Deserialize)]
struct Listing {
    versions: Option<Vec<ListedVersion>>,
}

/// One entry of a [`Listing`]. Only `version` is required.
#[derive(Deserialize)]
struct ListedVersion {
    version: String,
    protocols: Option<Vec<String>>,
    platforms: Option<Vec<ListedPlatform>>,
}

#[derive(Deserialize)]
struct ListedPlatform {
    os: String,
}

impl ListedVersion {
    /// Cells run on Linux, and their cores need plugin protocol 5 or later. An empty list says nothing.
    fn cannot_run(&self) -> bool {
        let protocols = self.protocols.as_deref().unwrap_or_default();
        let platforms = self.platforms.as_deref().unwrap_or_default();
        let is_too_old = |protocol: &String| {
            let major = protocol.split('.').next().unwrap_or_default();
            major.parse::<u32>().is_ok_and(|major| major < 5)
        };
        (!protocols.is_empty() && protocols.iter().all(is_too_old))
            || (!platforms.is_empty() && platforms.iter().all(|platform| platform.os != "linux"))
    }
}

/// The registry's description of one build of one version.
#[derive(Deserialize)]
struct Package {
    os: String,
    arch: String,
    filename: String,
    download_url: String,
    shasum: String,
    shasums_url: String,
    #[serde(default)]
    shasums_signature_url: String,
    signing_keys: Option<SigningKeys>,
}

#[derive(Deserialize)]
struct SigningKeys {
    gpg_public_keys: Option<Vec<Key>>,
}

#[derive(Deserialize)]
struct Key {
    ascii_armor: String,
}

impl Registry<'_> {
    fn path(&self, rest: &str) -> String {
        format!("{}/{}/{rest}", self.id.namespace, self.id.name)
    }

    /// Release dates, from the undocumented API behind HashiCorp's site. The protocol has none.
    async fn dates(&self) -> Option<HashMap<Version, u64>> {
        if self.host != Product::Terraform.registry() {
            return None;
        }
        let path = format!(
            "v2/providers/{}/{}?include=provider-versions",
            self.id.namespace, self.id.name
        );
        let url = self.site.join(&path).ok()?;
        let asked = tokio::time::timeout(
            DATES_TIMEOUT,
            self.registries.web.get(&url).once().document(),
        );
        let answer: serde_json::Value = asked
            .await
            .or_log("no release dates")?
            .and_then(|answer| answer.json())
            .or_log("no release dates")?;
        let dated = answer["included"].as_array()?.iter().filter_map(|entry| {
            let text = |key: &str| entry["attributes"][key].as_str();
            let date = humantime::parse_rfc3339_weak(text("published-at")?).ok()?;
            Some((
                text("version")?.parse().ok()?,
                date.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs(),
            ))
        });
        Some(dated.collect())
    }

    /// OpenTofu's registry lacks the keys of many providers, and OpenTofu installs them anyway.
    fn may_be_unsigned(&self) -> bool {
        let enforced =
            std::env::var("OPENTOFU_ENFORCE_GPG_VALIDATION").is_ok_and(|value| value == "true");
        self.host == Product::OpenTofu.registry() && !enforced
    }
}

#[async_trait]
impl ReleaseSource for Registry<'_> {
    fn origin(&self) -> String {
        match shown(&self.site) {
            site if site == format!("https://{}/", self.host) => self.host.to_owned(),
            site => format!("{} ({site})", self.host),
        }
    }

    async fn releases(&self) -> Result<Vec<Release>> {
        let path = self.path("versions");
        let (listing, dates) = tokio::join!(
            self.registries.ask(self.host, Service::Providers, &path),
            self.dates()
        );
        let Some(listing) = listing? else {
            return Ok(Vec::new());
        };
        let (dates, mut releases) = (dates.unwrap_or_default(), Vec::new());
        for entry in listing.json::<Listing>()?.versions.unwrap_or_default() {
            if let Ok(version) = entry.version.parse() {
                releases.push(Release {
                    published: dates.get(&version).copied(),
                    cannot_run: entry.cannot_run(),
                    version,
                });
            }
        }
        Ok(releases)
    }

    async fn fetch(&self, request: FetchRequest<'_>) -> Result<Fetched> {
        let (web, arch) = (&self.registries.web, request.platform.arch());
        let path = self.path(&format!("{}/download/linux/{arch}", request.version));
        let answer = self
            .registries
            .ask(self.host, Service::Providers, &path)
            .await?;
        let answer = answer.with_context(|| request.no_build())?;
        let package: Package = answer.json()?;
        ensure!(
            package.os == "linux" && package.arch == arch,
            "the registry answered with the build for {}/{}",
            package.os,
            package.arch
        );
        let sums = web
            .get(&follow(&answer.url, &package.shasums_url)?)
            .document()
            .await?
            .body;
        let keys = package
            .signing_keys
            .and_then(|keys| keys.gpg_public_keys)
            .unwrap_or_default();
        if keys.is_empty() {
            ensure!(
                self.may_be_unsigned(),
                "the registry lists no key to check its signature with"
            );
        } else {
            let keys = keys.iter().map(|key| &key.ascii_armor).join("\n");
            let signature = web
                .get(&follow(&answer.url, &package.shasums_signature_url)?)
                .document()
                .await?;
            Keyring::parse(&keys)
                .context("the registry's list of keys")?
                .verify(&sums, &signature.body)?;
        }
        let checksum: Digest = listed_checksum(&sums, &package.filename)?;
        ensure!(
            package.shasum.eq_ignore_ascii_case(checksum.as_str()),
            "the registry gives the checksum {}, and the publisher {checksum}",
            package.shasum
        );
        let zip = follow(&answer.url, &package.download_url)?;
        request
            .download(web, &zip, Some(&checksum))
            .await?
            .into_package(request.component)
    }
}
