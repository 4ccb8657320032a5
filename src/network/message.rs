//! A request and a reply, each whole in memory.

use std::borrow::Cow;
use std::io::Read;

use anyhow::Result;
use bytes::Bytes;
use http::request::Parts;
use http::{StatusCode, header};
use itertools::Itertools;

use super::Exchange;
use crate::disk::MAX_INPUT;
use crate::scenario::CanonicalRequest;
use crate::store::Digest;
use crate::text::shorten;

/// The largest body of a request, and of a real host's reply.
pub const MAX_BODY: usize = 64 << 20;
/// How much of a request's headers, and of its body, the log keeps.
pub const MAX_DETAIL: usize = 4000;
const MAX_URL: usize = 500;
/// In the canonical form, a longer body is replaced by its digest.
const MAX_CANONICAL_BODY: usize = 256 << 10;

pub type Response = http::Response<Bytes>;

/// An HTTP request that a cell made.
pub struct Request {
    /// The name that the connection was made to, whatever the request itself claims.
    pub host: String,
    pub port: u16,
    pub tls: bool,
    pub head: Parts,
    pub body: Bytes,
}

impl Request {
    /// The first `limit` bytes of the body, as text.
    pub fn start(&self, limit: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body[..self.body.len().min(limit)])
    }

    pub fn header(&self, name: &str) -> Option<String> {
        let values = self.head.headers.get_all(name);
        let mut values = values
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()))
            .peekable();
        values.peek()?;
        Some(values.join(", "))
    }

    /// The value of `name` in the query, else in a body that is a form.
    pub fn field(&self, name: &str) -> Option<String> {
        let query = self.head.uri.query().unwrap_or_default();
        let form = if self.is_form() { &self.body[..] } else { &[] };
        [query.as_bytes(), form]
            .into_iter()
            .flat_map(url::form_urlencoded::parse)
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
    }

    fn is_form(&self) -> bool {
        self.header("content-type")
            .is_some_and(|kind| kind.contains("x-www-form-urlencoded"))
    }

    /// The path and the query, as they were sent.
    pub fn target(&self) -> &str {
        self.head
            .uri
            .path_and_query()
            .map_or("/", |target| target.as_str())
    }

    /// The host, with the port unless that is the scheme's default.
    pub fn authority(&self) -> String {
        let usual = if self.tls { 443 } else { 80 };
        if self.port == usual {
            self.host.clone()
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    /// The form in which recordings and logs hold this request.
    pub fn canonical(&self) -> CanonicalRequest {
        let body = match std::str::from_utf8(&self.body) {
            Ok(text) if text.len() <= MAX_CANONICAL_BODY && !text.contains('\0') => {
                if self.is_form() && !text.starts_with(['{', '[']) {
                    CanonicalRequest::form_body(text)
                } else {
                    text.to_owned()
                }
            }
            _ => format!("sha256:{}", Digest::of(&self.body)),
        };
        let request = CanonicalRequest {
            method: self.head.method.to_string(),
            target: self.target().to_owned(),
            operation: self.header("x-amz-target"),
            body,
        };
        request.canonical()
    }

    /// Its entry in the log, before it has a reply.
    pub fn exchange(&self, canonical: &CanonicalRequest) -> Exchange {
        let scheme = if self.tls { "https" } else { "http" };
        let headers = self.head.headers.keys().filter_map(|name| {
            Some(format!(
                "{name}: {}",
                shorten(&self.header(name.as_str())?, MAX_URL)
            ))
        });
        let body = self.start(MAX_DETAIL);
        Exchange {
            method: shorten(&canonical.method, 20),
            url: shorten(
                &format!("{scheme}://{}{}", self.authority(), canonical.target),
                MAX_URL,
            ),
            label: canonical.action().map(|action| shorten(&action, 100)),
            status: None,
            detail: format!(
                "{}\n\n{body}",
                shorten(&headers.sorted().join("\n"), MAX_DETAIL)
            ),
        }
    }
}

/// A reply with the headers that are valid. The server frames the body itself.
pub fn response<'a>(
    status: StatusCode,
    headers: impl IntoIterator<Item = (&'a str, String)>,
    body: impl Into<Bytes>,
) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    for (name, value) in headers {
        if let (Ok(name), Ok(value)) = (header::HeaderName::try_from(name), value.trim().try_into())
        {
            response.headers_mut().append(name, value);
        }
    }
    response
}

/// A reply that comes from the harness, and says so.
pub fn refusal(status: StatusCode, reason: &str) -> Response {
    response(
        status,
        [("content-type", "text/plain".to_owned())],
        format!("tfrepro: {reason}\n"),
    )
}

/// Unpacks a body that has the content `encoding`.
pub fn decode_body(body: &[u8], encoding: &[u8]) -> Result<Vec<u8>> {
    let reader: Box<dyn Read> = match encoding {
        b"identity" => Box::new(body),
        b"gzip" => Box::new(flate2::read::MultiGzDecoder::new(body)),
        b"deflate" => Box::new(flate2::read::ZlibDecoder::new(body)),
        other => anyhow::bail!("it is encoded as {}", other.escape_ascii()),
    };
    crate::disk::read_from(
        reader,
        &format!("a reply, which may take {MAX_INPUT} unpacked,"),
        MAX_INPUT,
    )
}
