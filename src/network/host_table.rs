//! Which names exist for a cell, and what stands behind each.

use std::net::Ipv4Addr;
use std::sync::Arc;

use itertools::Itertools;

use super::CloudApi;
use crate::matrix::HostGrant;
use crate::scenario::{Host, HostPattern, Hosts, WEB_PORTS};

/// The names that a cell can reach. A service wins over a mock, and a mock over a grant, so a
/// request to a mocked host never goes to the real one. A cloud comes last.
#[derive(Debug, Clone, Default)]
pub struct HostTable {
    pub services: Vec<HostPattern>,
    pub hosts: Hosts,
    pub grants: Vec<HostGrant>,
    pub clouds: Option<Arc<dyn CloudApi>>,
}

/// What answers for a name.
pub(super) enum Destination<'a> {
    Service,
    Mock(&'a HostPattern, &'a Host),
    /// The grants that cover the name, narrowest first.
    Real(Vec<&'a HostGrant>),
    Cloud,
    /// A name that the cell's recording lacks. It is still served, so that the report can name the
    /// request, and the client does not spend minutes retrying the lookup.
    Unrecorded,
    Unknown,
}

impl HostTable {
    pub(super) fn find(&self, name: &str) -> Destination<'_> {
        let mocks = self
            .hosts
            .iter()
            .filter(|(pattern, _)| pattern.covers(name));
        let grants = self
            .grants
            .iter()
            .filter(|grant| grant.endpoint.host.covers(name));
        let grants = grants
            .sorted_by_key(|grant| grant.endpoint.host.breadth())
            .collect_vec();
        if self.services.iter().any(|service| service.covers(name)) {
            Destination::Service
        } else if let Some((pattern, host)) = mocks.min_by_key(|(pattern, _)| pattern.breadth()) {
            Destination::Mock(pattern, host)
        } else if !grants.is_empty() {
            Destination::Real(grants)
        } else if self.cloud_at(name).is_some() {
            Destination::Cloud
        } else if self.hosts.values().any(|host| !host.recorded.is_empty()) {
            Destination::Unrecorded
        } else {
            Destination::Unknown
        }
    }

    /// The cell's clouds, if `name` belongs to one of them.
    pub(super) fn cloud_at(&self, name: &str) -> Option<&dyn CloudApi> {
        self.clouds.as_deref().filter(|clouds| clouds.covers(name))
    }

    /// The ports on which this process answers for `name`.
    pub(super) fn ports(&self, name: &str) -> Vec<u16> {
        let ports = match self.find(name) {
            Destination::Service | Destination::Unknown => Vec::new(),
            Destination::Mock(_, host) => host.open_ports().to_vec(),
            Destination::Real(grants) => grants
                .iter()
                .flat_map(|grant| grant.endpoint.ports())
                .copied()
                .collect(),
            Destination::Cloud | Destination::Unrecorded => WEB_PORTS.to_vec(),
        };
        ports.into_iter().sorted().dedup().collect()
    }

    pub(super) fn how_to_open(&self, name: &str, port: u16) -> String {
        match self.find(name) {
            Destination::Real(_) => format!("--allow-host {name}:{port} would open it"),
            _ => "add it to that host's `ports`".to_owned(),
        }
    }

    /// The hosts that are addresses or `localhost`, which a cell reaches without a DNS lookup.
    pub(super) fn addressed(&self) -> Vec<(String, Ipv4Addr)> {
        let all = self
            .hosts
            .keys()
            .chain(self.grants.iter().map(|grant| &grant.endpoint.host));
        all.filter_map(|host| Some((host.as_str().to_ascii_lowercase(), host.address()?)))
            .unique()
            .collect()
    }

    /// Whether any name leads to a real host.
    pub fn reaches_out(&self) -> bool {
        let shadowed = |name: &str| {
            self.services
                .iter()
                .chain(self.hosts.keys())
                .any(|pattern| pattern.covers(name))
        };
        self.grants
            .iter()
            .any(|grant| !shadowed(grant.endpoint.host.as_str()))
    }

    /// Whether this process answers for any name.
    pub(super) fn serves(&self) -> bool {
        !self.hosts.is_empty() || !self.grants.is_empty() || self.clouds.is_some()
    }
}
