//! What a module's `source` names.

use anyhow::Result;
use url::Url;

use crate::axis::Product;
use crate::error::bad_input;
use crate::source::access::host_of;
use crate::source::web::shown;
use crate::text::regex;

/// A remote package, and the folder in it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    pub package: Remote,
    pub folder: String,
}

/// Where a package is fetched from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remote {
    /// `path` is `NAMESPACE/NAME/SYSTEM`.
    Registry {
        host: String,
        path: String,
    },
    /// `remote` is what git is given: `url`, or the same in scp's form.
    Git {
        url: Url,
        remote: String,
        reference: String,
    },
    Archive(Url),
}

impl Remote {
    pub fn host(&self) -> String {
        match self {
            Self::Registry { host, .. } => host.clone(),
            Self::Git { url, .. } | Self::Archive(url) => host_of(url),
        }
    }
}

impl std::fmt::Display for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Registry { host, path } => write!(f, "{host}/{path}"),
            Self::Git { url, reference, .. } => write!(f, "{} at {reference}", shown(url)),
            Self::Archive(url) => f.write_str(&shown(url)),
        }
    }
}

impl Address {
    /// `None` for what needs no network: a path, or something that the core will refuse itself.
    pub fn parse(source: &str, core: Product) -> Result<Option<Self>> {
        let parts =
            regex!(r"(?s)^(?:([a-z0-9]+)::)?((?:[a-z0-9+]+://)?.*?)(?://([^?]*))?(?:\?(.*))?$");
        let Some(parts) = parts.captures(source) else {
            return Ok(None);
        };
        let part = |index| parts.get(index).map_or("", |part| part.as_str());
        let (forced, place, mut folder, query) = (part(1), part(2), part(3).to_owned(), part(4));
        let refuse = |reason: &str| Err(bad_input!("{reason}"));
        if place.starts_with(['.', '/']) || place.starts_with("file:") {
            // The core looks for these in the cell, where none of the host's files are.
            return Ok(None);
        }
        let hosted =
            regex!(r"^((?:github\.com|bitbucket\.org)/[\w.-]+/[\w.-]+?)(?:\.git)?(?:/(.*))?$");
        let scp = regex!(r"^(\w[\w.-]*@[A-Za-z0-9][A-Za-z0-9.-]*):/?([\w~][\w./~-]*)$");
        let registry = regex!(
            r"^(?:([A-Za-z0-9][A-Za-z0-9-]*\.[A-Za-z0-9.-]+(?::[0-9]+)?)/)?((?:[A-Za-z0-9][A-Za-z0-9_-]*/){2}[a-z0-9]+)$"
        );
        let package = if let (Some(hosted), "" | "git") = (hosted.captures(place), forced) {
            folder = hosted.get(2).map_or(folder.clone(), |inner| {
                format!("{}/{folder}", inner.as_str())
            });
            git(&format!("https://{}.git", &hosted[1]), None, query)?
        } else if let (Some(scp), "" | "git") = (scp.captures(place), forced) {
            git(
                &format!("ssh://{}/{}", &scp[1], &scp[2]),
                Some(place),
                query,
            )?
        } else if forced == "git" {
            git(place, None, query)?
        } else if let (Some(found), "", "") = (registry.captures(place), forced, query) {
            let host = found
                .get(1)
                .map_or(core.registry(), |host| host.as_str())
                .to_lowercase();
            Remote::Registry {
                host,
                path: found[2].to_owned(),
            }
        } else if forced.is_empty() && place.starts_with("https://") {
            // The rest of the query may be signed, so it is left exactly as it is.
            let kept: Vec<_> = query
                .split('&')
                .filter(|pair| !pair.starts_with("archive="))
                .collect();
            let Ok(mut url) = Url::parse(place) else {
                return Ok(None);
            };
            url.set_query(Some(&*kept.join("&")).filter(|query| !query.is_empty()));
            Remote::Archive(url)
        } else if !forced.is_empty()
            || place.contains("://")
            || regex!(r"\.(amazonaws|googleapis)\.com/").is_match(place)
        {
            return refuse(
                "only registries, git and HTTPS archives are fetched; put the module's files in the scenario",
            );
        } else {
            return Ok(None);
        };
        Ok(Some(Self { package, folder }))
    }
}

/// Nothing that reaches git's command line can be read as an option or as another transport.
fn git(url: &str, scp: Option<&str>, query: &str) -> Result<Remote> {
    let plain = |url: &Url| {
        matches!(url.scheme(), "https" | "ssh")
            && regex!(r"^[A-Za-z0-9][A-Za-z0-9.-]*$").is_match(url.host_str().unwrap_or_default())
            && (url.scheme() == "https" || regex!(r"^(\w[\w.-]*)?$").is_match(url.username()))
            && (url.scheme() == "https" || url.password().is_none())
            && url.fragment().is_none()
    };
    let url = Url::parse(url).ok().filter(plain);
    let url =
        url.ok_or_else(|| bad_input!("a git module needs a plain https:// or ssh:// address"))?;
    let mut reference = "HEAD".to_owned();
    for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
        match &*key {
            "ref" if regex!(r"^\w[\w./+@-]*$").is_match(&value) => reference = value.into_owned(),
            "ref" => return Err(bad_input!("`{value}` is not a branch, a tag or a commit")),
            "depth" => {}
            _ => {
                return Err(bad_input!(
                    "a git module takes `ref` and `depth`, and no `{key}`"
                ));
            }
        }
    }
    Ok(Remote::Git {
        remote: scp.unwrap_or(url.as_str()).to_owned(),
        url,
        reference,
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("acme/vpc/aws", "registry.terraform.io/acme/vpc/aws", "")]
    #[case(
        "Reg.example:8443/acme/vpc/aws//modules/a",
        "reg.example:8443/acme/vpc/aws",
        "modules/a"
    )]
    #[case(
        "github.com/acme/vpc//a?ref=v1",
        "https://github.com/acme/vpc.git at v1",
        "a"
    )]
    #[case(
        "github.com/acme/vpc/a",
        "https://github.com/acme/vpc.git at HEAD",
        "a/"
    )]
    #[case(
        "git@example.com:acme/vpc.git?depth=1&ref=x/y",
        "ssh://example.com/acme/vpc.git at x/y",
        ""
    )]
    #[case(
        "git::https://u:p@example.com/vpc.git//a/b?ref=1",
        "https://example.com/vpc.git at 1",
        "a/b"
    )]
    #[case(
        "https://example.com/tarball/v1//*?archive=tar.gz",
        "https://example.com/tarball/v1",
        "*"
    )]
    fn remote_sources_are_understood(
        #[case] source: &str,
        #[case] package: &str,
        #[case] folder: &str,
    ) {
        let address = Address::parse(source, Product::Terraform).unwrap().unwrap();
        assert_eq!(
            (&*address.package.to_string(), &*address.folder),
            (package, folder)
        );
    }

    #[rstest]
    fn paths_and_mistakes_are_left_to_the_core(
        #[values(
            "./a",
            "../a/b/c",
            "/etc",
            "git::file:///etc",
            "git::/etc",
            "modules/vpc",
            ""
        )]
        source: &str,
    ) {
        assert_eq!(Address::parse(source, Product::Terraform).unwrap(), None);
    }

    #[rstest]
    #[case("git::ext::sh -c true")]
    #[case("git::ssh://-oProxyCommand=true/a")]
    #[case("git::ssh://-oProxyCommand=true@example.com/a")]
    #[case("git::--upload-pack=true")]
    #[case("git::git://example.com/a")]
    #[case("git::http://example.com/a")]
    #[case("git::https://example.com/a?ref=--upload-pack=true")]
    #[case("git::ssh://example.com/a?sshkey=AAAA")]
    #[case("hg::https://example.com/a")]
    #[case("bucket.s3.amazonaws.com/a.zip")]
    fn other_transports_and_options_are_refused(#[case] source: &str) {
        assert!(Address::parse(source, Product::Terraform).is_err());
    }
}
