//! What the person who runs a scenario lets it reach. A scenario can never grant anything itself.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, ensure};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::Project;
use crate::scenario::{CommandLine, Endpoint, EnvName, ImageName, Scenario, ScenarioFile};
use crate::yaml::as_text;

#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", command(next_help_heading = "Grants"))]
pub struct Grants {
    /// Let cells reach this real host: NAME or *.SUFFIX, on ports 80 and 443 unless :PORT follows.
    /// NAME=URL says where it really is
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "NAME[:PORT][=URL]", global = true)
    )]
    pub allow_host: Vec<HostGrant>,
    /// Let steps create objects at a real host, and change those that their cell created
    #[cfg_attr(feature = "cli", arg(long, global = true))]
    pub allow_write: bool,
    /// As --allow-write, and let steps update, replace or destroy objects that already existed
    #[cfg_attr(feature = "cli", arg(long, global = true))]
    pub allow_destroy: bool,
    /// Let a scenario run this image as a service; with no tag, at any tag
    #[cfg_attr(feature = "cli", arg(long, value_name = "IMAGE", global = true))]
    pub allow_service: Vec<ImageName>,
    /// Give cells this variable of yours; its value is replaced in all output
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME", global = true))]
    pub pass_env: Vec<EnvName>,
    /// Let the host fetch providers and modules that a scenario names from this host too
    #[cfg_attr(feature = "cli", arg(long, value_name = "HOST", global = true))]
    pub allow_source: Vec<String>,
}

/// `grants` in matrix.yaml. Each holds only for the scenarios in the project's own `scenarios`
/// folder that ask for it.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ProjectGrants {
    pub hosts: Vec<HostGrant>,
    pub services: Vec<ImageName>,
    pub env: Vec<EnvName>,
    /// As `--allow-write`.
    pub write: bool,
}

/// What a cell may change at a real host. Each level includes the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WriteAccess {
    /// It only reads.
    None,
    /// It may create objects, and change or destroy those.
    CreatedObjects,
    /// It may also change or destroy objects that existed before it ran.
    ExistingObjects,
}

/// A real host that cells may reach.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostGrant {
    pub endpoint: Endpoint,
    /// Where its traffic goes instead of to its own name. `tcp://` relays bytes unread.
    pub target: Option<Url>,
    /// The person granted a wildcard, of which this may be a part.
    pub by_wildcard: bool,
}

impl HostGrant {
    /// Whether its bytes are relayed unread.
    pub fn is_raw(&self) -> bool {
        self.target
            .as_ref()
            .is_some_and(|url| url.scheme() == "tcp")
    }

    /// The part of this that `need` asks for.
    fn narrowed(&self, need: &Endpoint) -> Option<Self> {
        let endpoint = Endpoint {
            host: need.host.clone(),
            port: need.port.or(self.endpoint.port),
        };
        self.meets(need).then(|| Self {
            endpoint,
            ..self.clone()
        })
    }

    /// Whether this grants `need`. A need that names no port is met by port 80 or 443.
    fn meets(&self, need: &Endpoint) -> bool {
        self.endpoint.host.covers(need.host.as_str())
            && need
                .ports()
                .iter()
                .any(|port| self.endpoint.ports().contains(port))
    }
}

impl FromStr for HostGrant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, target) = text
            .split_once('=')
            .map_or((text, None), |(name, url)| (name, Some(url)));
        let endpoint: Endpoint = name.parse()?;
        if endpoint
            .host
            .address()
            .is_some_and(|address| !address.is_loopback())
        {
            return Err(format!(
                "a cell has no route to {name}; give it a name, as in api.test=https://{name}"
            ));
        }
        let is_origin = |url: &Url| {
            matches!(url.scheme(), "http" | "https" | "tcp")
                && url.has_host()
                && url.port_or_known_default().is_some()
                && url.username().is_empty()
                && url.password().is_none()
                && matches!(&url[url::Position::BeforePath..], "" | "/")
        };
        let origin = |target: &str| {
            let url = Url::parse(target).ok().filter(is_origin);
            url.ok_or_else(|| {
                format!("`{target}` is not http://, https:// or tcp:// with only a host and port")
            })
        };
        Ok(Self {
            by_wildcard: endpoint.host.is_wildcard(),
            endpoint,
            target: target.map(origin).transpose()?,
        })
    }
}

impl fmt::Display for HostGrant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.endpoint)?;
        if let Some(target) = &self.target {
            write!(f, "={target}")?;
        }
        Ok(())
    }
}

as_text!(HostGrant);

impl Grants {
    /// These grants, plus those of the project's grants that apply to `file`.
    pub fn for_scenario(&self, file: &ScenarioFile, project: &Project) -> Self {
        let (mut grants, standing, needs) =
            (self.clone(), &project.settings.grants, &file.scenario.needs);
        let asks = !crate::yaml::is_default(needs) || !file.scenario.services.is_empty();
        if standing.write && project.has_scenario(&file.path) {
            grants.allow_write = true;
        }
        if asks && project.has_scenario(&file.path) {
            // If two grants cover a name, the narrower one decides where its traffic goes.
            let hosts = standing
                .hosts
                .iter()
                .sorted_by_key(|grant| grant.endpoint.host.breadth());
            let hosts = hosts
                .cartesian_product(&needs.hosts)
                .filter_map(|(grant, need)| grant.narrowed(need));
            grants.allow_host.extend(hosts);
            grants
                .allow_service
                .extend(standing.services.iter().cloned());
            let variables = self
                .pass_env
                .iter()
                .chain(standing.env.iter().filter(|name| needs.env.contains(name)));
            grants.pass_env = variables.unique().cloned().collect();
        }
        grants
    }

    /// How much a cell may change at a real host.
    pub fn write_access(&self) -> WriteAccess {
        if self.allow_destroy {
            WriteAccess::ExistingObjects
        } else if self.allow_write {
            WriteAccess::CreatedObjects
        } else {
            WriteAccess::None
        }
    }

    /// The flags that grant the same hosts, services and variables.
    pub fn flags(&self) -> Vec<String> {
        let hosts = self
            .allow_host
            .iter()
            .map(|host| format!("--allow-host={host}"));
        let services = self
            .allow_service
            .iter()
            .map(|image| format!("--allow-service={image}"));
        hosts
            .chain(services)
            .chain(
                self.pass_env
                    .iter()
                    .map(|name| format!("--pass-env={name}")),
            )
            .collect()
    }

    /// Fails, naming the flags, unless `scenario` has all that it asks for.
    pub fn check(&self, scenario: &Scenario) -> Result<()> {
        let hosts = scenario
            .needs
            .hosts
            .iter()
            .filter(|need| !self.allow_host.iter().any(|grant| grant.meets(need)));
        let env = scenario
            .needs
            .env
            .iter()
            .filter(|name| !self.pass_env.contains(name));
        let images = scenario
            .services
            .values()
            .map(|service| &service.image)
            .unique();
        let images =
            images.filter(|image| !self.allow_service.iter().any(|grant| allows(grant, image)));
        let flags = hosts
            .map(|host| ["--allow-host".to_owned(), host.to_string()])
            .chain(env.map(|name| ["--pass-env".to_owned(), name.to_string()]))
            .chain(images.map(|image| ["--allow-service".to_owned(), image.to_string()]))
            .collect_vec();
        ensure!(
            flags.is_empty(),
            "the scenario asks for what only you can grant; if you trust it, add {}",
            CommandLine::of(flags.into_iter().flatten())
        );
        Ok(())
    }
}

/// Whether a grant of a service's image covers `image`. A grant with no tag covers every tag.
fn allows(grant: &ImageName, image: &ImageName) -> bool {
    // What follows has to be a tag or a digest: in `grant:5000/other` it would be a registry's port.
    let rest = image.as_str().strip_prefix(grant.as_str());
    let open = !grant
        .as_str()
        .rsplit('/')
        .next()
        .is_some_and(|name| name.contains([':', '@']));
    rest.is_some_and(|rest| {
        rest.is_empty() || (open && rest.starts_with([':', '@']) && !rest.contains('/'))
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("vault", "vault:1.2", true)]
    #[case("vault:1.2", "vault:1.2", true)]
    #[case("vault:1.2", "vault:1.20", false)]
    #[case("vault:1.2", "vault:1.2@sha256:ab", false)]
    #[case("vault", "vault-ui", false)]
    #[case("vault", "vault:5000/other", false)]
    fn a_service_grant_is_as_narrow_as_it_reads(
        #[case] grant: &str,
        #[case] image: &str,
        #[case] want: bool,
    ) {
        assert_eq!(
            allows(&grant.parse().unwrap(), &image.parse().unwrap()),
            want
        );
    }

    #[rstest]
    #[case("a.test", "A.test", true)]
    #[case("a.test", "b.a.test", false)]
    #[case("a.test", "a.test:22", false)]
    #[case("a.test:22", "a.test", false)]
    #[case("*.a.test", "c.b.a.test", true)]
    #[case("*.a.test", "a.test", false)]
    #[case("*.a.test", "ba.test", false)]
    #[case("*.a.test", "*.test", false)]
    fn a_host_grant_is_as_narrow_as_it_reads(
        #[case] grant: &str,
        #[case] need: &str,
        #[case] want: bool,
    ) {
        assert_eq!(
            grant
                .parse::<HostGrant>()
                .unwrap()
                .meets(&need.parse().unwrap()),
            want
        );
    }
}
