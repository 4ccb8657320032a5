//! The checks on `hosts` and `services` that need more than one key.

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;

use super::{Hosts, Route, Scenario};
use crate::yaml::{KeyPath, Places};

const MAX_PORTS: usize = 16;
const MAX_ROUTES: usize = 1000;
const MAX_SERVICES: usize = 8;
/// The most ports that all of a cell's hosts may listen on. Each takes a thread of the agent, which
/// counts against the cell's limit of processes.
pub const MAX_LISTENERS: usize = 512;
const MAX_PATH: usize = 2048;
const MAX_WILDCARDS: usize = 32;

pub fn check(scenario: &Scenario, places: &Places) -> Result<()> {
    hosts(&scenario.hosts, &"hosts".into(), places)?;
    for (name, variant) in &scenario.variants {
        hosts(
            &variant.hosts,
            &KeyPath::from("variants")
                .join_key(name.as_str())
                .join_key("hosts"),
            places,
        )?;
    }
    // Services share the cell's loopback interface, and most listen on all of its addresses.
    let mocks = scenario
        .variants
        .values()
        .flat_map(|variant| &variant.hosts)
        .chain(&scenario.hosts);
    let mut taken = mocks.flat_map(|(_, host)| host.open_ports()).collect_vec();
    for (index, (name, service)) in scenario.services.iter().enumerate() {
        let fault = if index >= MAX_SERVICES {
            format!("more than {MAX_SERVICES} services")
        } else if scenario.hosts.contains_key(name) {
            format!("`{name}` is both a service and a mock")
        } else if service.ports.is_empty() || service.ports.contains(&0) {
            "a service needs `ports`, each from 1 to 65535".to_owned()
        } else if let Some(port) = service.ports.iter().find(|port| taken.contains(port)) {
            format!(
                "port {port} is taken by a mock or another service; have this one listen on another"
            )
        } else {
            taken.extend(&service.ports);
            continue;
        };
        return Err(places.error(&KeyPath::from("services").join_key(name.as_str()), fault));
    }
    Ok(())
}

fn hosts(hosts: &Hosts, at: &KeyPath, places: &Places) -> Result<()> {
    let mut listeners = 0;
    for (name, host) in hosts {
        let at = at.clone().join_key(name.as_str());
        listeners += name.address().map_or(0, |_| host.open_ports().len());
        if listeners > MAX_LISTENERS {
            return Err(places.error(
                &at,
                format!("the mocked addresses have more than {MAX_LISTENERS} ports"),
            ));
        }
        if name.address().is_some_and(|address| !address.is_loopback()) {
            let message =
                format!("a cell has no route to {name}; mock a name, or an address in 127.0.0.0/8");
            return Err(places.error(&at, message));
        }
        if host.ports.len() > MAX_PORTS || host.ports.contains(&0) {
            let message = format!("a host has at most {MAX_PORTS} ports, each from 1 to 65535");
            return Err(places.error(&at.join_key("ports"), message));
        }
        if host.routes.len() > MAX_ROUTES {
            return Err(places.error(
                &at.join_key("routes"),
                format!("more than {MAX_ROUTES} routes"),
            ));
        }
        if let Some((index, fault)) = host
            .routes
            .iter()
            .enumerate()
            .find_map(|(index, route)| Some((index, fault(route)?)))
        {
            return Err(places.error(&at.join_key("routes").join_index(index), fault));
        }
    }
    Ok(())
}

/// What is wrong with `route`, if anything.
fn fault(route: &Route) -> Option<String> {
    let path = route.request.path.as_ref().map_or("", |path| path.as_str());
    if path.len() > MAX_PATH || path.matches(['{', '*']).count() > MAX_WILDCARDS {
        return Some(format!(
            "a path has at most {MAX_PATH} bytes, and {MAX_WILDCARDS} of `{{NAME}}` and `*`"
        ));
    }
    if route.response.is_some() && !route.responses.is_empty() {
        return Some("a route has either `response` or `responses`".to_owned());
    }
    route
        .response
        .iter()
        .chain(&route.responses)
        .find_map(|reply| match (&reply.base64, &reply.body) {
            (None, _) => None,
            (Some(_), Some(_)) => Some("a response has either `body` or `base64`".to_owned()),
            (Some(encoded), None) => BASE64_STANDARD
                .decode(encoded.as_str().split_whitespace().join(""))
                .err()
                .map(|error| format!("`base64` does not decode: {error}")),
        })
}
