//! The programs that have versions: the two cores, and providers.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::text::short_regex;
use crate::yaml::as_text;

/// A core: the program that reads the configuration and starts providers.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumString,
)]
#[strum(serialize_all = "lowercase")]
pub enum Product {
    Terraform,
    OpenTofu,
}

impl Product {
    pub const ALL: [Self; 2] = [Self::Terraform, Self::OpenTofu];

    pub fn executable(self) -> &'static str {
        match self {
            Self::Terraform => "terraform",
            Self::OpenTofu => "tofu",
        }
    }

    /// The host that a short provider or module address means to this core.
    pub fn registry(self) -> &'static str {
        match self {
            Self::Terraform => "registry.terraform.io",
            Self::OpenTofu => "registry.opentofu.org",
        }
    }
}

/// A provider's source address. Both public registries count as no host, so that one axis serves
/// Terraform and OpenTofu cells.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProviderId {
    pub host: Option<Arc<str>>,
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl ProviderId {
    /// The registry that `core` would ask for this provider.
    pub fn host_for(&self, core: Product) -> &str {
        self.host.as_deref().unwrap_or(core.registry())
    }

    /// `terraform-provider-NAME`, with which its executable's name starts.
    pub fn program(&self) -> String {
        format!("terraform-provider-{}", self.name)
    }
}

impl FromStr for ProviderId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = short_regex!(
            r"^(?:([a-z0-9][a-z0-9.-]*(?::[0-9]+)?)/)?([a-z0-9][a-z0-9_-]*)/([a-z0-9][a-z0-9_-]*)$"
        );
        let lower = text.to_lowercase();
        let parts = address.captures(&lower).ok_or_else(|| {
            format!("`{text}` is not a provider address such as hashicorp/random")
        })?;
        let public = |host: &&str| Product::ALL.iter().any(|core| core.registry() == *host);
        let host = parts
            .get(1)
            .map(|host| host.as_str())
            .filter(|host| !public(host));
        Ok(Self {
            host: host.map(Arc::from),
            namespace: parts[2].into(),
            name: parts[3].into(),
        })
    }
}

impl fmt::Display for ProviderId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(host) = &self.host {
            write!(f, "{host}/")?;
        }
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A program with versions.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Component {
    Core(Product),
    Provider(ProviderId),
}

impl Component {
    /// The name of its executable, or the start of that name.
    pub fn program(&self) -> String {
        match self {
            Self::Core(product) => product.executable().to_owned(),
            Self::Provider(provider) => provider.program(),
        }
    }
}

impl FromStr for Component {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse()
            .map(Self::Core)
            .or_else(|_| text.parse().map(Self::Provider))
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Core(product) => product.fmt(f),
            Self::Provider(provider) => provider.fmt(f),
        }
    }
}

as_text!(ProviderId, Component);
