//! `hosts`: mock servers, their faults, and recordings of real ones.

use std::net::Ipv4Addr;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CanonicalRequest, Period, Template, Text, TextMatch};
use crate::axis::StepId;
use crate::yaml::{checked_text, is_default};

/// The ports of a mock or a grant that names none.
pub const WEB_PORTS: [u16; 2] = [80, 443];

checked_text!(
    /// A host's name, or `*.suffix` for every name under it.
    HostPattern,
    r"(?:\*\.)?[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*",
    "a host name or `*.suffix`: leave out the scheme, the port and the path"
);
checked_text!(
    /// An HTTP method, in any case.
    Method,
    "[A-Za-z-]+",
    "an HTTP method"
);
checked_text!(
    /// The name of an HTTP header, in any case.
    HeaderName,
    "[A-Za-z0-9!#$%&'*+.^_`|~-]+",
    "a header's name"
);
checked_text!(
    /// A path, in which `{NAME}` stands for one segment and `*` for any text.
    PathPattern,
    r"[/*][^?\s]*",
    "a path: start it with `/`, and put a query under `query`"
);

impl HostPattern {
    pub fn is_wildcard(&self) -> bool {
        self.as_str().starts_with('*')
    }

    /// Whether this pattern matches `name`, which may itself be a narrower wildcard.
    pub fn covers(&self, name: &str) -> bool {
        let pattern = self.as_str().to_ascii_lowercase();
        let name = name.to_ascii_lowercase();
        match pattern.strip_prefix('*') {
            Some(suffix) => name.ends_with(suffix),
            None => pattern == name,
        }
    }

    /// The IP address, if this is `localhost` or an address and so needs no DNS lookup.
    pub fn address(&self) -> Option<Ipv4Addr> {
        if self.as_str().eq_ignore_ascii_case("localhost") {
            return Some(Ipv4Addr::LOCALHOST);
        }
        self.as_str().parse().ok()
    }

    /// Sorts a name before a wildcard, and a narrow wildcard before a wide one.
    pub fn breadth(&self) -> impl Ord + use<> {
        (self.is_wildcard(), std::cmp::Reverse(self.as_str().len()))
    }
}

/// Mock servers, by the names that reach them.
pub type Hosts = IndexMap<HostPattern, Host>;

/// Whether `hosts` has a mock of the provider registry at `host`, which may have a port.
pub fn mocks_provider_registry(hosts: &Hosts, host: &str) -> bool {
    let name = host.split(':').next().unwrap_or(host);
    let mocks = hosts.iter().filter(|(pattern, _)| pattern.covers(name));
    mocks
        .min_by_key(|(pattern, _)| pattern.breadth())
        .is_some_and(|(_, mock)| mock.serves_providers())
}

/// A mock server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Host {
    /// The default is 80 and 443. Each takes both HTTP and HTTPS.
    #[serde(skip_serializing_if = "is_default")]
    pub ports: Vec<u16>,
    #[serde(skip_serializing_if = "is_default")]
    pub faults: Faults,
    /// The first route that matches a request answers it.
    #[serde(skip_serializing_if = "is_default")]
    pub routes: Vec<Route>,
    /// The values of `random_*` resources in `recorded`. A replay pairs them with those of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub generated: Vec<Text>,
    /// What the real host replied, in order, as `tfrepro record` writes it. Routes come first.
    #[serde(skip_serializing_if = "is_default")]
    pub recorded: Vec<Recorded>,
}

impl Host {
    /// Whether this mock, at a registry's name, stands for a registry of providers. It does unless
    /// its discovery document offers other services and not providers.
    fn serves_providers(&self) -> bool {
        let replies = self
            .routes
            .iter()
            .flat_map(|route| route.response.iter().chain(&route.responses));
        let recorded = self
            .recorded
            .iter()
            .filter_map(|entry| entry.body.as_ref()?.text());
        let bodies: Vec<&str> = replies
            .filter_map(|reply| Some(reply.body.as_ref()?.as_str()))
            .chain(recorded)
            .collect();
        let offers = |service: &str| bodies.iter().any(|body| body.contains(service));
        offers("providers.v1") || !(offers("modules.v1") || offers("tfe.v2"))
    }

    pub fn open_ports(&self) -> &[u16] {
        if self.ports.is_empty() {
            &WEB_PORTS
        } else {
            &self.ports
        }
    }
}

/// Network faults between a cell and a host.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Faults {
    /// A TLS ClientHello of more bytes than this gets no answer.
    #[serde(skip_serializing_if = "is_default")]
    pub drop_client_hello_over: Option<usize>,
    /// Every reply is delayed by this much.
    #[serde(skip_serializing_if = "is_default")]
    pub latency: Option<Period>,
    /// This many connections are reset before one is served.
    #[serde(skip_serializing_if = "is_default")]
    pub reset_first: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub fail_first: Option<FailFirst>,
    /// The name does not resolve, and reports do not list it as an unmocked host.
    #[serde(skip_serializing_if = "is_default")]
    pub no_such_host: bool,
}

/// The first `requests` requests get `status`, whatever they ask.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FailFirst {
    pub requests: usize,
    pub status: StatusCode,
}

/// A final HTTP status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "u16", into = "u16")]
pub struct StatusCode(#[schemars(with = "u16")] pub http::StatusCode);

impl Default for StatusCode {
    fn default() -> Self {
        Self(http::StatusCode::OK)
    }
}

impl TryFrom<u16> for StatusCode {
    type Error = String;

    fn try_from(code: u16) -> Result<Self, String> {
        let status = http::StatusCode::from_u16(code)
            .ok()
            .filter(|status| !status.is_informational());
        status
            .map(Self)
            .ok_or_else(|| format!("{code} is not a status from 200 to 999"))
    }
}

impl From<StatusCode> for u16 {
    fn from(status: StatusCode) -> Self {
        status.0.as_u16()
    }
}

/// Values that all of a cell's mocks share, by name. Null is "not set".
pub type StateValues = IndexMap<Template, Option<Template>>;

/// Which requests a mock answers, and with what.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Route {
    /// The route's name in the log of requests, and so in outcomes.
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<Text>,
    #[serde(skip_serializing_if = "is_default")]
    pub request: RequestPattern,
    /// The route fits only while the state has these values.
    #[serde(skip_serializing_if = "is_default")]
    pub when: StateValues,
    /// Changes the state, after the response's latency and before it is written.
    #[serde(skip_serializing_if = "is_default")]
    pub set: StateValues,
    #[serde(skip_serializing_if = "is_default")]
    pub response: Option<Reply>,
    /// One for each request in turn. The last repeats.
    #[serde(skip_serializing_if = "is_default")]
    pub responses: Vec<Reply>,
}

/// What a request needs in order to match a route. Every key is optional.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RequestPattern {
    #[serde(skip_serializing_if = "is_default")]
    pub method: Option<Method>,
    #[serde(skip_serializing_if = "is_default")]
    pub path: Option<PathPattern>,
    /// Parameters with exactly these values.
    #[serde(skip_serializing_if = "is_default")]
    pub query: IndexMap<Text, Text>,
    /// Found in the header's value.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: IndexMap<HeaderName, TextMatch>,
    /// Found in the body.
    #[serde(skip_serializing_if = "is_default")]
    pub body: Option<TextMatch>,
}

/// A mock's HTTP response.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Reply {
    /// The default is 200.
    #[serde(skip_serializing_if = "is_default")]
    pub status: StatusCode,
    #[serde(skip_serializing_if = "is_default")]
    pub headers: IndexMap<HeaderName, Template>,
    #[serde(skip_serializing_if = "is_default")]
    pub body: Option<Template>,
    /// A body that is not text.
    #[serde(skip_serializing_if = "is_default")]
    pub base64: Option<Text>,
    #[serde(skip_serializing_if = "is_default")]
    pub latency: Option<Period>,
    /// Reset the connection instead of replying.
    #[serde(skip_serializing_if = "is_default")]
    pub reset: bool,
}

/// One exchange with a real host.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recorded {
    /// The step during which it took place.
    pub step: StepId,
    pub request: CanonicalRequest,
    #[serde(default)]
    pub status: StatusCode,
    #[serde(default, skip_serializing_if = "is_default")]
    pub headers: IndexMap<HeaderName, String>,
    /// The reply's body: text, or `{ base64: ... }`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub body: Option<super::File>,
}
