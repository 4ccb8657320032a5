//! Answers a request from a host's routes.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;

use super::message::{self, Request, Response};
use super::template::{Fields, TemplateContext};
use crate::scenario::{Host, HostPattern, Reply, RequestPattern, Route, Template};
use crate::text::regex;

/// The most bytes that a cell's requests can leave in the state.
const MAX_STATE: usize = 64 << 20;

/// What a count is kept of, for each host.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Counted {
    Connections,
    Requests,
    Route(usize),
}

/// What a cell's mocks remember.
#[derive(Default)]
pub struct State {
    values: Fields,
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
    /// Counts one more, and says how many came before it.
    pub fn count(&mut self, host: &HostPattern, what: Counted) -> usize {
        let count = self.counts.entry((host.clone(), what)).or_default();
        *count += 1;
        *count - 1
    }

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
            let size = |value: &String| name.len() + value.len() + 64;
            self.size -= self.values.remove(&name).as_ref().map_or(0, size);
            if let Some(value) = value {
                self.size = Some(self.size + size(&value)).filter(|size| *size <= MAX_STATE)?;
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
            None => reply
                .body
                .as_ref()
                .map(render)
                .unwrap_or_default()
                .into_bytes(),
        };
        let headers = reply
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), render(value)));
        Some(message::response(reply.status.0, headers, body))
    }

    /// The path's parameters, if `request` fits.
    fn fit(&mut self, pattern: &RequestPattern, context: &TemplateContext) -> Option<Fields> {
        let request = context.request;
        let fits = pattern.method.iter().all(|want| {
            want.as_str()
                .eq_ignore_ascii_case(request.head.method.as_str())
        }) && pattern.query.iter().all(|(name, want)| {
            context
                .query(name.as_str())
                .is_some_and(|own| own == want.as_str())
        }) && pattern
            .headers
            .iter()
            .all(|(name, want)| context.header_has(name.as_str(), want))
            && pattern.body.iter().all(|want| context.body_has(want));
        let Some(path) = pattern.path.as_ref().filter(|_| fits) else {
            return fits.then(HashMap::new);
        };
        let holes = regex!(r"\{(\w+)\}|\*");
        let compiled = self.paths.entry(path.to_string()).or_insert_with(|| {
            let wild = holes
                .find_iter(path.as_str())
                .map(|hole| if hole.len() == 1 { ".*" } else { "([^/]+)" });
            let parts = holes
                .split(path.as_str())
                .map(regex::escape)
                .interleave(wild.map(str::to_owned));
            regex::Regex::new(&format!("^{}$", parts.format(""))).ok()
        });
        let found = compiled.as_ref()?.captures(request.head.uri.path())?;
        let names = holes
            .captures_iter(path.as_str())
            .filter_map(|hole| Some(hole.get(1)?.as_str().to_owned()));
        Some(
            names
                .zip(
                    found
                        .iter()
                        .skip(1)
                        .flatten()
                        .map(|value| value.as_str().to_owned()),
                )
                .collect(),
        )
    }
}
