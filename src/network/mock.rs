//! Answers a request from a host's routes.

use std::cell::{Cell, LazyCell};
use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use serde_json::Value;

use super::message::{self, Request, Response};
use crate::scenario::{Echo, Host, HostPattern, Reply, RequestPattern, Route, Template};
use crate::text::regex;

/// The most bytes that a cell's requests can leave in the state.
const MAX_STATE: usize = 64 << 20;

/// Once a reply has echoed this many bytes, further echoes are empty.
const MAX_ECHO: usize = 16 << 20;
/// How much of a body a route searches.
const MAX_SEARCHED: usize = 1 << 20;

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
    values: HashMap<String, String>,
    size: usize,
    counts: HashMap<(HostPattern, Counted), usize>,
    /// Each path pattern, compiled on first use.
    paths: HashMap<String, Option<regex::Regex>>,
}

/// A route that fits a request.
pub struct Chosen<'a> {
    pub route: &'a Route,
    pub reply: Option<&'a Reply>,
    params: HashMap<String, String>,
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
        let (index, route, params) = host.routes.iter().enumerate().find_map(|(index, route)| {
            let params = self.fit(&route.request, request)?;
            let render = self.renderer(request, &params);
            let holds = |(name, want): (_, &Option<Template>)| {
                self.values.get(&render(name)) == want.as_ref().map(&render).as_ref()
            };
            let holds = route.when.iter().all(holds);
            drop(render);
            holds.then_some((index, route, params))
        })?;
        let turn = self.count(name, Counted::Route(index));
        let reply = route.responses.get(turn).or(route.responses.last()).or(route.response.as_ref());
        Some(Chosen { route, reply, params })
    }

    /// Changes the state as the route says, and writes its reply. `None` if the state is full.
    pub fn respond(
        &mut self,
        Chosen { route, reply, params }: &Chosen,
        request: &Request,
    ) -> Option<Response> {
        let changes = {
            let render = self.renderer(request, params);
            route.set.iter().map(|(name, value)| (render(name), value.as_ref().map(&render))).collect_vec()
        };
        for (name, value) in changes {
            let size = |value: &String| name.len() + value.len() + 64;
            self.size -= self.values.remove(&name).as_ref().map_or(0, size);
            if let Some(value) = value {
                self.size = Some(self.size + size(&value)).filter(|size| *size <= MAX_STATE)?;
                self.values.insert(name, value);
            }
        }
        let Some(reply) = reply else { return Some(Response::default()) };
        let render = self.renderer(request, params);
        let body = match &reply.base64 {
            Some(encoded) => BASE64_STANDARD.decode(encoded.as_str().split_whitespace().join("")).ok()?,
            None => reply.body.as_ref().map(&render).unwrap_or_default().into_bytes(),
        };
        let headers = reply.headers.iter().map(|(name, value)| (name.as_str(), render(value)));
        Some(message::response(reply.status.0, headers, body))
    }

    /// The path's parameters, if `request` fits.
    fn fit(&mut self, pattern: &RequestPattern, request: &Request) -> Option<HashMap<String, String>> {
        let fits = pattern
            .method
            .iter()
            .all(|want| want.as_str().eq_ignore_ascii_case(request.head.method.as_str()))
            && pattern
                .query
                .iter()
                .all(|(name, want)| request.query(name.as_str()).as_deref() == Some(want.as_str()))
            && pattern
                .headers
                .iter()
                .all(|(name, want)| request.header(name.as_str()).is_some_and(|own| want.finds(&own)))
            && pattern.body.iter().all(|want| want.finds(&request.start(MAX_SEARCHED)));
        let Some(path) = pattern.path.as_ref().filter(|_| fits) else { return fits.then(HashMap::new) };
        let holes = regex!(r"\{(\w+)\}|\*");
        let compiled = self.paths.entry(path.to_string()).or_insert_with(|| {
            let wild =
                holes.find_iter(path.as_str()).map(|hole| if hole.len() == 1 { ".*" } else { "([^/]+)" });
            let parts = holes.split(path.as_str()).map(regex::escape).interleave(wild.map(str::to_owned));
            regex::Regex::new(&format!("^{}$", parts.format(""))).ok()
        });
        let found = compiled.as_ref()?.captures(request.head.uri.path())?;
        let names =
            holes.captures_iter(path.as_str()).filter_map(|hole| Some(hole.get(1)?.as_str().to_owned()));
        Some(names.zip(found.iter().skip(1).flatten().map(|value| value.as_str().to_owned())).collect())
    }

    fn renderer(&self, request: &Request, params: &HashMap<String, String>) -> impl Fn(&Template) -> String {
        let json = LazyCell::new(|| serde_json::from_slice::<Value>(&request.body).unwrap_or_default());
        let look_up = move |echo: Echo| {
            let text = match echo {
                Echo::Json(path) => return json.pointer(&format!("/{}", path.replace('.', "/"))).cloned(),
                Echo::Method => request.head.method.to_string(),
                Echo::Host => request.host.clone(),
                Echo::Path => request.head.uri.path().to_owned(),
                Echo::Body => request.start(MAX_ECHO).into_owned(),
                Echo::Param(name) => params.get(name)?.clone(),
                Echo::Query(name) => request.query(name)?,
                Echo::Header(name) => request.header(name)?,
                Echo::Form(name) => message::field(&request.body, name)?,
                Echo::State(name) => self.values.get(name)?.clone(),
            };
            Some(Value::from(text))
        };
        let echoed = Cell::new(0);
        move |template| {
            template.render(|echo| {
                let value = (echoed.get() < MAX_ECHO).then(|| look_up(echo))??;
                echoed.set(echoed.get() + value.as_str().map_or_else(|| value.to_string().len(), str::len));
                Some(value)
            })
        }
    }
}
