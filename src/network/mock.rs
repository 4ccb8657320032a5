//! Answers a request from a host's routes.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;

use super::message::{self, Request, Response};
use super::template::{Fields, StoredValues, TemplateContext};
use crate::scenario::{
    HeaderName, Host, HostPattern, Method, Reply, RequestPattern, Route, Template, Text,
};
use crate::text::regex;

/// The most bytes that a cell's requests can leave in the state.
const MAX_STATE: usize = 64 << 20;

/// The things that are counted for each host.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Counted {
    Connections,
    Requests,
    Route(usize),
}

/// What a cell's mocks remember.
#[derive(Default)]
pub struct State {
    values: StoredValues,
    size: usize,
    counts: HashMap<(HostPattern, Counted), usize>,
    /// Each path pattern, compiled on first use.
    paths: HashMap<String, Option<regex::Regex>>,
}

/// A route that fits a request.
pub struct Chosen<'a> {
    pub route: &'a Route,
    pub reply: Option<&'a Reply>,
    params: Fields,
}

impl State {
    /// Increments a counter, and returns its value from before.
    pub fn count(&mut self, host: &HostPattern, what: Counted) -> usize {
        let count = self.counts.entry((host.clone(), what)).or_default();
        *count += 1;
        *count - 1
    }

    /// The first route of `host` that matches `request`, with the reply whose turn it is.
    pub fn choose<'a>(
        &mut self,
        name: &HostPattern,
        host: &'a Host,
        request: &Request,
    ) -> Option<Chosen<'a>> {
        let context = TemplateContext::new(request);
        let (index, route, params) =
            host.routes.iter().enumerate().find_map(|(index, route)| {
                let params = self.fit(&route.request, &context)?;
                let render = |template| context.render(template, &params, &self.values);
                let holds = |(name, want): (_, &'a Option<Template>)| {
                    self.values.get(&render(name)) == want.as_ref().map(render).as_ref()
                };
                route
                    .when
                    .iter()
                    .all(holds)
                    .then_some((index, route, params))
            })?;
        let turn = self.count(name, Counted::Route(index));
        let reply = route
            .responses
            .get(turn)
            .or(route.responses.last())
            .or(route.response.as_ref());
        Some(Chosen {
            route,
            reply,
            params,
        })
    }

    /// Changes the state as the route says, and writes its reply. `None` if the state is full.
    pub fn respond(
        &mut self,
        Chosen {
            route,
            reply,
            params,
        }: &Chosen,
        request: &Request,
    ) -> Option<Response> {
        let context = TemplateContext::new(request);
        let render = |template| context.render(template, params, &self.values);
        let changes = route
            .set
            .iter()
            .map(|(name, value)| (render(name), value.as_ref().map(render)))
            .collect_vec();
        for (name, value) in changes {
            let size = |value: &Vec<u8>| name.len() + value.len() + 64;
            self.size -= self.values.remove(&name).as_ref().map_or(0, size);
            if let Some(value) = value {
                if self.size + size(&value) > MAX_STATE {
                    return None;
                }
                self.size += size(&value);
                self.values.insert(name, value);
            }
        }
        let Some(reply) = reply else {
            return Some(Response::default());
        };
        let context = TemplateContext::new(request);
        let render = |template| context.render(template, params, &self.values);
        let body = match &reply.base64 {
            Some(encoded) => BASE64_STANDARD
                .decode(encoded.as_str().split_whitespace().join(""))
                .ok()?,
            None => reply.body.as_ref().map(render).unwrap_or_default(),
        };
        let headers = reply.headers.iter().map(|(name, value)| {
            (
                name.as_str(),
                String::from_utf8_lossy(&render(value)).into_owned(),
            )
        });
        Some(message::response(reply.status.0, headers, body))
    }

    /// The parameters of the route's path, if the request matches `pattern`.
    fn fit(&mut self, pattern: &RequestPattern, context: &TemplateContext) -> Option<Fields> {
        if !matches_apart_from_path(pattern, context) {
            return None;
        }
        let Some(path) = &pattern.path else {
            return Some(Fields::new());
        };
        let wildcards = regex!(r"\{(\w+)\}|\*");
        let compiled = self.paths.entry(path.to_string()).or_insert_with(|| {
            let groups = wildcards.find_iter(path.as_str()).map(|wildcard| {
                if wildcard.as_str() == "*" {
                    ".*"
                } else {
                    "([^/]+)"
                }
            });
            let parts = wildcards
                .split(path.as_str())
                .map(regex::escape)
                .interleave(groups.map(str::to_owned));
            regex::Regex::new(&format!("^{}$", parts.format(""))).ok()
        });
        let found = compiled
            .as_ref()?
            .captures(context.request.head.uri.path())?;
        let names = wildcards
            .captures_iter(path.as_str())
            .filter_map(|wildcard| Some(wildcard.get(1)?.as_str().to_owned()));
        let values = found.iter().skip(1).flatten();
        Some(
            names
                .zip(values.map(|value| value.as_str().to_owned()))
                .collect(),
        )
    }
}

fn matches_apart_from_path(pattern: &RequestPattern, context: &TemplateContext) -> bool {
    let method = context.request.head.method.as_str();
    let has_method = |wanted: &Method| wanted.as_str().eq_ignore_ascii_case(method);
    let has_parameter = |(name, wanted): (&Text, &Text)| {
        context.query(name.as_str()).map(String::as_str) == Some(wanted.as_str())
    };
    let has_header = |(name, wanted): (&HeaderName, _)| context.header_has(name.as_str(), wanted);
    pattern.method.as_ref().is_none_or(has_method)
        && pattern.query.iter().all(has_parameter)
        && pattern.headers.iter().all(has_header)
        && pattern
            .body
            .as_ref()
            .is_none_or(|wanted| context.body_has(wanted))
}
