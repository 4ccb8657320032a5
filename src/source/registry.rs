//! Service discovery, which provider and module registries share.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use url::Url;

use super::LISTING_LIFE;
use super::access::Access;
use super::web::{Document, Web, follow, optional, shown};
use crate::axis::Profile;
use crate::error::bad_input;
use crate::matrix::{Grants, Project};
use crate::store::Store;

pub const DISCOVERY_PATH: &str = ".well-known/terraform.json";

/// A protocol that a registry may offer.
#[derive(Debug, Clone, Copy, strum::Display)]
pub enum Service {
    #[strum(to_string = "providers.v1")]
    Providers,
    #[strum(to_string = "modules.v1")]
    Modules,
}

/// A client for provider and module registries, with the project's settings for them.
pub struct Registries {
    pub web: Web,
    pub access: Access,
    pub project: Arc<Project>,
    pub store: Store,
}

impl Registries {
    pub fn new(profile: Profile, project: &Arc<Project>, grants: &Grants, store: &Store) -> Self {
        let access = Access::new(profile, &project.settings.sources, grants);
        Self {
            web: Web::default(),
            access,
            project: project.clone(),
            store: store.clone(),
        }
    }

    /// The site that answers for `host`, if it may be asked.
    pub fn site(&self, host: &str) -> Result<Url> {
        self.access.check(host)?;
        let mut named = self.project.settings.sources.registries.iter();
        match named.find(|(name, _)| name.as_str().eq_ignore_ascii_case(host)) {
            Some((_, site)) => Ok(site.0.clone()),
            None => Url::parse(&format!("https://{host}/"))
                .map_err(|_| bad_input!("`{host}` is not a host")),
        }
    }

    /// Asks a service of `host` for `path`. A 404 is `None`.
    pub async fn ask(&self, host: &str, service: Service, path: &str) -> Result<Option<Document>> {
        let url = self.discover(host, service).await?.join(path)?;
        optional(self.web.get(&url).token_of(host).document().await)
    }

    async fn discover(&self, host: &str, service: Service) -> Result<Url> {
        let url = self.site(host)?.join(DISCOVERY_PATH)?;
        let ask = async {
            let document = optional(self.web.get(&url).token_of(host).document().await)?;
            let document = document
                .with_context(|| format!("{host} is no registry: it lacks {}", url.path()))?;
            let services: BTreeMap<String, serde_json::Value> = document.json()?;
            let base = services
                .get(&service.to_string())
                .and_then(serde_json::Value::as_str);
            let base =
                base.with_context(|| format!("{host} does not offer the service {service}"))?;
            follow(&document.url, &format!("{}/", base.trim_end_matches('/')))
        };
        self.store
            .cached(&format!("{service} at {}", shown(&url)), LISTING_LIFE, ask)
            .await
    }
}
