//! Names of images in a registry.

use std::fmt;
use std::str::FromStr;

use crate::axis::Platform;
use crate::matrix::{ImageMirrors, Lock};
use crate::text::short_regex;

const DOCKER_HUB: &str = "docker.io";

/// `repository[:tag][@digest]`, kept as it was written.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Reference {
    repository: String,
    tag: Option<String>,
    digest: Option<String>,
}

impl Reference {
    pub fn repository(&self) -> &str {
        &self.repository
    }

    pub fn tag(&self) -> &str {
        self.tag.as_deref().unwrap_or("latest")
    }

    pub fn digest(&self) -> Option<&str> {
        self.digest.as_deref()
    }

    /// The same repository at another tag.
    pub fn tagged(&self, tag: &str) -> Self {
        Self {
            repository: self.repository.clone(),
            tag: Some(tag.to_owned()),
            digest: None,
        }
    }

    /// The same repository at `digest`.
    pub fn at(&self, digest: &str) -> Self {
        Self {
            digest: Some(digest.to_owned()),
            ..self.clone()
        }
    }

    /// The registry's host, and the repository's whole path there.
    pub fn registry_and_path(&self) -> (&str, String) {
        let named = self.repository.split_once('/');
        let named = named.filter(|(first, _)| first.contains(['.', ':']) || *first == "localhost");
        match named.unwrap_or((DOCKER_HUB, &self.repository)) {
            (DOCKER_HUB, official) if !official.contains('/') => {
                (DOCKER_HUB, format!("library/{official}"))
            }
            (registry, path) => (registry, path.to_owned()),
        }
    }

    /// Whether the registry is on this machine. Like Docker, tfrepro speaks plain HTTP to such a one.
    pub fn is_on_loopback(&self) -> bool {
        let host = self.registry_and_path().0.split(':').next();
        matches!(host, Some("localhost" | "127.0.0.1"))
    }

    /// The root of the registry's API.
    pub(super) fn registry_api(&self) -> Result<url::Url, url::ParseError> {
        let scheme = if self.is_on_loopback() {
            "http"
        } else {
            "https"
        };
        let host = match self.registry_and_path().0 {
            DOCKER_HUB => "registry-1.docker.io",
            host => host,
        };
        format!("{scheme}://{host}/v2/").parse()
    }

    /// What an engine has to pull for this: from the mirror that matrix.yaml names, at the digest
    /// that matrix.lock pins. If the result has no digest, pass the pulled one to [`Self::pin`].
    pub fn to_pull(&self, platform: Platform, lock: &Lock) -> anyhow::Result<Self> {
        let digest = match &self.digest {
            Some(digest) => Some(digest.clone()),
            None => lock.image(&self.lock_key(platform))?,
        };
        Ok(Self {
            digest,
            ..self.mirrored(lock.image_mirrors())
        })
    }

    pub fn pin(&self, platform: Platform, lock: &Lock, digest: &str) {
        lock.pin_image(&self.lock_key(platform), digest);
    }

    fn lock_key(&self, platform: Platform) -> String {
        format!("{self} {platform}")
    }

    pub(super) fn mirrored(&self, mirrors: &ImageMirrors) -> Self {
        let (registry, path) = self.registry_and_path();
        let whole = format!("{registry}/{path}");
        // In reverse order, a prefix comes after those that extend it.
        let repository = mirrors.iter().rev().find_map(|(prefix, mirror)| {
            let rest = whole.strip_prefix(prefix.as_str())?;
            (rest.is_empty() || rest.starts_with('/')).then(|| format!("{mirror}{rest}"))
        });
        Self {
            repository: repository.unwrap_or_else(|| self.repository.clone()),
            ..self.clone()
        }
    }
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shape = short_regex!(
            r"^((?:[A-Za-z0-9.-]+(?::[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*)(?::([A-Za-z0-9_][A-Za-z0-9_.-]*))?(?:@(sha256:[0-9a-f]{64}))?$"
        );
        let parts = shape
            .captures(text)
            .ok_or_else(|| format!("`{text}` is not an image such as alpine:3.20"))?;
        let part = |index| parts.get(index).map(|part| part.as_str().to_owned());
        Ok(Self {
            repository: parts[1].to_owned(),
            tag: part(2),
            digest: part(3),
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.digest {
            Some(digest) => write!(f, "{}@{digest}", self.repository),
            None => write!(f, "{}:{}", self.repository, self.tag()),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("alpine:3.20", "hub.example/library/alpine:3.20")]
    #[case("docker.io/ubuntu", "hub.example/library/ubuntu:latest")]
    #[case("hashicorp/terraform:1.9.8", "own.example:5000/tf:1.9.8")]
    #[case("hashicorp/terraform-x:1", "hub.example/hashicorp/terraform-x:1")]
    #[case("localhost/a:1", "localhost/a:1")]
    fn the_longest_whole_prefix_names_the_mirror(#[case] reference: &str, #[case] want: &str) {
        let mirrors = [
            ("docker.io", "hub.example"),
            ("docker.io/hashicorp/terraform", "own.example:5000/tf"),
        ];
        let mirrors = mirrors
            .map(|(from, to)| (from.parse().unwrap(), to.parse().unwrap()))
            .into();
        assert_eq!(
            reference
                .parse::<Reference>()
                .unwrap()
                .mirrored(&mirrors)
                .to_string(),
            want
        );
    }
}
