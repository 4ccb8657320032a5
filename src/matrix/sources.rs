//! `sources` in matrix.yaml: where releases, providers, modules and base images come from.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::yaml::{as_text, checked_text};

/// The defaults are the vendors and their public registries.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Sources {
    pub terraform: CoreSource,
    pub opentofu: CoreSource,
    /// Mirrors of providers. The first that includes a provider is used, else its registry.
    pub providers: Vec<ProviderMirror>,
    /// For a registry's host, the site that is asked in its place.
    pub registries: BTreeMap<SourceHost, BaseUrl>,
    /// For a registry or a repository, the prefix that is pulled in its place:
    /// `docker.io: mirror.example.com/hub`.
    pub images: ImageMirrors,
    /// Other hosts that scenarios may take providers and modules from.
    pub allow: Vec<SourceHost>,
    /// Git hosts that scenarios may take modules from with your git settings and SSH keys.
    pub git_credentials: Vec<SourceHost>,
}

impl Sources {
    /// Whether any core or provider comes from somewhere else than its vendor or public registry.
    pub fn has_mirrors(&self) -> bool {
        let is_mirrored = |core: &CoreSource| core.url.is_some() || core.index.is_some();
        is_mirrored(&self.terraform)
            || is_mirrored(&self.opentofu)
            || !self.providers.is_empty()
            || !self.registries.is_empty()
    }
}

pub type ImageMirrors = BTreeMap<ImagePrefix, ImagePrefix>;

/// Where a core's releases are. Each default is the vendor's.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CoreSource {
    /// The folder that has a folder for each version.
    pub url: Option<BaseUrl>,
    /// The list of versions.
    #[schemars(with = "Option<String>")]
    pub index: Option<Url>,
    /// The signing key: a URL, or a path relative to matrix.yaml.
    pub key: Option<String>,
    /// The primary keys that are trusted, of those in `key`.
    pub fingerprints: Option<Vec<KeyFingerprint>>,
    /// Check the checksum only.
    pub skip_signatures: bool,
}

/// A mirror, and the providers that it serves.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "MirrorKeys")]
#[schemars(with = "MirrorKeys")]
pub struct ProviderMirror {
    include: Vec<ProviderPattern>,
    pub place: MirrorPlace,
}

/// Where a provider mirror is.
#[derive(Debug, Clone)]
pub enum MirrorPlace {
    Network(BaseUrl),
    Filesystem(PathBuf),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct MirrorKeys {
    /// `[HOST/]NAMESPACE/TYPE`, with `*` for any part. The default is every provider.
    include: Vec<ProviderPattern>,
    network_mirror: Option<BaseUrl>,
    /// Packed or unpacked, relative to matrix.yaml.
    filesystem_mirror: Option<PathBuf>,
}

impl TryFrom<MirrorKeys> for ProviderMirror {
    type Error = &'static str;

    fn try_from(keys: MirrorKeys) -> Result<Self, Self::Error> {
        let place = match (keys.network_mirror, keys.filesystem_mirror) {
            (Some(url), None) => MirrorPlace::Network(url),
            (None, Some(path)) => MirrorPlace::Filesystem(path),
            _ => return Err("a mirror needs either `network_mirror` or `filesystem_mirror`"),
        };
        Ok(Self {
            include: keys.include,
            place,
        })
    }
}

impl ProviderMirror {
    /// Whether this serves the provider with this host, namespace and type.
    pub fn includes(&self, address: [&str; 3]) -> bool {
        let fits = |pattern: &ProviderPattern| {
            let mut parts = pattern.0.rsplit('/').zip(address.iter().rev());
            parts.all(|(wanted, part)| wanted == "*" || wanted.eq_ignore_ascii_case(part))
        };
        self.include.is_empty() || self.include.iter().any(fits)
    }
}

checked_text!(
    /// A provider address in which `*` stands for any part.
    ProviderPattern,
    r"(?:(?:\*|[\w.:-]+)/)?(?:\*|[\w-]+)/(?:\*|[\w-]+)",
    "a pattern such as hashicorp/* or example.com/*/*"
);
checked_text!(
    /// A host's name, with its port unless that is the protocol's own.
    SourceHost,
    r"[A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]{1,5})?",
    "a host such as example.com or example.com:8443"
);
checked_text!(
    /// A registry, or a repository with its registry.
    ImagePrefix,
    r"(?:localhost|[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+|[A-Za-z0-9.-]+:[0-9]+)(?:/[a-z0-9][a-z0-9._-]*)*",
    "a registry such as docker.io, or a path in one such as docker.io/library/alpine"
);
checked_text!(
    /// A PGP key's fingerprint.
    KeyFingerprint,
    r"(?:[0-9A-Fa-f] *){40}|[0-9A-Fa-f]{64}",
    "a whole key fingerprint, of 40 hex digits"
);

impl KeyFingerprint {
    /// In capitals, without spaces.
    pub fn hex(&self) -> String {
        self.0.replace(' ', "").to_uppercase()
    }
}

/// An HTTP or HTTPS URL that paths are joined to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BaseUrl(pub Url);

impl FromStr for BaseUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(&format!("{}/", text.trim_end_matches('/'))).ok();
        let url =
            url.filter(|url| matches!(url.scheme(), "http" | "https") && url.path().ends_with('/'));
        url.map(Self)
            .ok_or_else(|| format!("`{text}` is not a URL such as https://example.com/terraform/"))
    }
}

impl std::fmt::Display for BaseUrl {
    /// Without the password that it may hold.
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{}{}",
            self.0.origin().ascii_serialization(),
            self.0.path()
        )
    }
}

as_text!(BaseUrl);
