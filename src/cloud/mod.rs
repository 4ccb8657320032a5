//! Clouds that need no account.
//!
//! A cell gets made-up credentials, and tfrepro itself answers the requests that sign in. Every
//! other request goes to an emulator, which runs in a worker of its own and is started by the
//! first such request. Google and Azure have no emulator.

mod aws;
mod azure;
mod cell;
mod credentials;
mod emulators;
mod google;
mod kubernetes;
mod planted_state;

use std::collections::BTreeSet;

pub use aws::DEFAULT_ACCOUNT as AWS_ACCOUNT;
pub use cell::CellClouds;
pub use credentials::{Credentials, Settings};
pub use emulators::{Emulators, ServerImages};
use http::StatusCode;
pub use planted_state::PlantedState;
use strum::VariantArray;

use crate::axis::{Axis, Component, ProviderId};
use crate::configuration::Requirements;
use crate::message::{Finding, FindingKind};
use crate::network::{self, Response};
use crate::scenario::{Cloud, HostPattern, Scenario};
use crate::text::regex;

/// The facts in which one cloud differs from another.
struct Description {
    /// Its name in a sentence.
    title: &'static str,
    /// The names of the providers that call it.
    providers: &'static [&'static str],
    /// Every host with one of these names, or under one, belongs to it.
    domains: &'static [&'static str],
}

impl Cloud {
    fn description(self) -> &'static Description {
        match self {
            Self::Aws => &aws::DESCRIPTION,
            Self::Google => &google::DESCRIPTION,
            Self::Azure => &azure::DESCRIPTION,
            Self::Kubernetes => &kubernetes::DESCRIPTION,
        }
    }

    /// The cloud that `provider` calls, if it is one of those that tfrepro supplies.
    pub fn of_provider(provider: &ProviderId) -> Option<Self> {
        Self::of_provider_name(&provider.name)
    }

    fn of_provider_name(name: &str) -> Option<Self> {
        let calls = |cloud: &&Self| cloud.description().providers.contains(&name);
        Self::VARIANTS.iter().find(calls).copied()
    }

    pub fn has_emulator(self) -> bool {
        cell::emulator_name(self).is_some()
    }

    /// Whether the host `name`, which may be a wildcard, is one of this cloud's.
    fn covers(self, name: &str) -> bool {
        let name = format!(".{}", name.to_ascii_lowercase());
        self.description().domains.iter().any(|domain| {
            name.strip_suffix(domain)
                .is_some_and(|start| start.ends_with('.'))
        })
    }

    /// Whether a real host that `pattern` matches may be the real counterpart of this cloud. A
    /// cluster can have any name.
    pub fn may_be_at(self, pattern: &HostPattern) -> bool {
        let domains = self.description().domains;
        self == Self::Kubernetes
            || self.covers(pattern.as_str())
            || domains.iter().any(|domain| pattern.covers(domain))
    }
}

/// The clouds that the providers of `scenario` call, and for which it has no hosts of its own.
/// This is the value to give `cloud` in a scenario that tfrepro writes.
pub fn needed_by(scenario: &Scenario) -> BTreeSet<Cloud> {
    let mut providers = Requirements::of(&scenario.files).providers;
    for axis in scenario.matrix.0.keys() {
        if let Axis::Version(Component::Provider(provider)) = axis {
            providers.insert(provider.clone());
        }
    }
    let has_hosts = |cloud: &Cloud| {
        let asked = scenario.needs.hosts.iter().map(|endpoint| &endpoint.host);
        let mut hosts = scenario.hosts.keys().chain(asked);
        hosts.any(|pattern| cloud.may_be_at(pattern))
    };
    providers
        .iter()
        .filter_map(Cloud::of_provider)
        .filter(|cloud| !has_hosts(cloud))
        .collect()
}

/// The advice for a step that `printed` that it could not sign in to `cloud`, if it did.
pub fn missing_credentials(cloud: Cloud, printed: &str) -> Option<Finding> {
    let complaint = match cloud {
        Cloud::Aws => regex!(
            r"(?i)no valid credential sources|NoCredentialProviders|failed to (?:get shared config profile|refresh cached credentials)|Invalid provider configuration|Invalid AWS Region|lookup (?:sts|iam)\.[\w.-]*amazonaws\.com"
        ),
        Cloud::Google => regex!(
            r"could not find default credentials|Attempted to load application default credentials|lookup [\w.-]*\.googleapis\.com"
        ),
        Cloud::Azure => regex!(
            r"(?i)building AzureRM Client|unable to build authorizer|Azure ?CLI|`subscription_id` is a required provider property|building account|lookup login\.microsoftonline\.com"
        ),
        Cloud::Kubernetes => regex!(
            r#"no configuration has been provided|cannot create REST client|"http://localhost/|'config_path' refers to an invalid path|Kubernetes cluster unreachable"#
        ),
    };
    complaint.is_match(printed).then(|| {
        let text = format!(
            "The provider could not sign in to {}. Add `cloud: {cloud}` to the scenario, or pass \
             --cloud {cloud}, to run it with no account. `tfrepro record` uses a real one.",
            cloud.description().title
        );
        Finding::new(FindingKind::CloudNeeded, text)
    })
}

fn json_response(body: &serde_json::Value) -> Response {
    let content_type = ("content-type", "application/json".to_owned());
    network::response(StatusCode::OK, [content_type], body.to_string())
}

fn text_response(content_type: &str, body: impl Into<String>) -> Response {
    let content_type = ("content-type", content_type.to_owned());
    network::response(StatusCode::OK, [content_type], body.into())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("files: { a.tf: 'resource \"aws_vpc\" \"a\" {}' }", &[Cloud::Aws])]
    #[case("files: { a.tf: 'resource \"random_id\" \"a\" {}' }", &[])]
    #[case(
        "matrix: { hashicorp/helm: 2.17.0, hashicorp/google-beta: 6.0.0 }\nfiles: {}",
        &[Cloud::Google, Cloud::Kubernetes]
    )]
    #[case(
        "files: { a.tf: 'provider \"aws\" {}' }\nhosts: { sts.amazonaws.com: {} }",
        &[]
    )]
    #[case(
        "files: { a.tf: 'provider \"aws\" {}' }\nhosts: { notamazonaws.com: {} }",
        &[Cloud::Aws]
    )]
    #[case(
        "files: { a.tf: 'provider \"azurerm\" {}' }\nneeds: { hosts: ['*.azure.com'] }",
        &[]
    )]
    fn a_scenario_needs_the_clouds_that_it_has_no_hosts_for(
        #[case] yaml: &str,
        #[case] clouds: &[Cloud],
    ) {
        let scenario = Scenario::parse(yaml, "test").unwrap();
        assert_eq!(Vec::from_iter(needed_by(&scenario)), clouds);
    }
}
