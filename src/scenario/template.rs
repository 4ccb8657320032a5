//! Text in a mock's reply that echoes the request or the state.
//!
//! A scenario is a stranger's code and this runs on the host, so there are no loops and no
//! expressions: only look-ups.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use crate::text::regex;
use crate::yaml::as_text;

/// Text in which `{{ request.PART }}` and `{{ state.NAME }}` are filled in. `| json` after either
/// writes the value as JSON. Any other braces are text.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Template(String);

/// What a template can look up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placeholder<'a> {
    Method,
    Host,
    Path,
    Body,
    /// A `{NAME}` of the route's path.
    Param(&'a str),
    Query(&'a str),
    Header(&'a str),
    Form(&'a str),
    /// A path in a JSON body, with dots between its keys and indexes.
    Json(&'a str),
    State(&'a str),
}

impl<'a> Placeholder<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let Some(part) = text.strip_prefix("request.") else {
            return text.strip_prefix("state.").map(Self::State);
        };
        Some(match part.split_once('.').unwrap_or((part, "")) {
            ("method", "") => Self::Method,
            ("host", "") => Self::Host,
            ("path", "") => Self::Path,
            ("body", "") => Self::Body,
            (_, "") => return None,
            ("params", name) => Self::Param(name),
            ("query", name) => Self::Query(name),
            ("headers", name) => Self::Header(name),
            ("form", name) => Self::Form(name),
            ("json", path) => Self::Json(path),
            _ => return None,
        })
    }
}

fn placeholder_pattern() -> &'static regex::Regex {
    regex!(r"\{\{ *((?:request|state)\.[^\s{}|]+) *(\| *json *)?\}\}")
}

impl Template {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Fills in the placeholders. One that `look_up` does not find becomes empty, or `null` as JSON.
    pub fn render(&self, look_up: impl Fn(Placeholder) -> Option<Filling>) -> Vec<u8> {
        let mut rendered = Vec::with_capacity(self.0.len());
        let mut copied = 0;
        for placeholder in placeholder_pattern().captures_iter(&self.0) {
            let span = placeholder.get_match().range();
            rendered.extend(&self.0.as_bytes()[copied..span.start]);
            copied = span.end;
            let filling = Placeholder::parse(&placeholder[1]).and_then(&look_up);
            let as_json = placeholder.get(2).is_some();
            rendered.extend(match filling {
                Some(filling) => filling.into_bytes(as_json),
                None if as_json => b"null".to_vec(),
                None => Vec::new(),
            });
        }
        rendered.extend(&self.0.as_bytes()[copied..]);
        rendered
    }
}

/// The value of a placeholder.
pub enum Filling {
    /// Text, or a body that need not be text.
    Bytes(Vec<u8>),
    /// A value from a JSON body.
    Json(Value),
}

impl Filling {
    fn into_bytes(self, as_json: bool) -> Vec<u8> {
        match (self, as_json) {
            (Self::Bytes(bytes), false) => bytes,
            (Self::Bytes(bytes), true) => Value::from(String::from_utf8_lossy(&bytes))
                .to_string()
                .into(),
            (Self::Json(Value::String(text)), false) => text.into(),
            (Self::Json(value), _) => value.to_string().into(),
        }
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match placeholder_pattern()
            .captures_iter(text)
            .find(|placeholder| Placeholder::parse(&placeholder[1]).is_none())
        {
            None => Ok(Self(text.to_owned())),
            Some(placeholder) => Err(format!(
                "`{}` is no part of a request: use method, host, path, body, params.NAME, \
                 query.NAME, headers.NAME, form.NAME or json.PATH",
                &placeholder[1]
            )),
        }
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

as_text!(Template);
