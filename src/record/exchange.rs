//! Converts real requests and replies into the form that a scenario stores.

use std::collections::HashSet;

use anyhow::{Context, Result};
use http::{HeaderMap, StatusCode, header};
use itertools::Itertools;

use crate::network::{RecordedExchange, decode_body};
use crate::scenario::{self, File, Recorded};
use crate::secrets::{Scrubber, is_secret_name};
use crate::text::regex;

/// A cookie or header value that is shorter than this is taken for a setting.
const SHORTEST_CREDENTIAL: usize = 12;

/// One request and its reply, with the host that answered.
pub(super) struct Exchange {
    pub host: String,
    pub port: u16,
    pub entry: Recorded,
}

/// Converts the exchanges, and tells `scrubber` of the credentials in their headers.
pub(super) fn convert(
    real_exchanges: Vec<RecordedExchange>,
    scrubber: &mut Scrubber,
) -> Result<Vec<Exchange>> {
    let mut answered = HashSet::new();
    let mut exchanges = Vec::new();
    for RecordedExchange {
        host,
        port,
        step,
        request,
        request_headers,
        response,
    } in real_exchanges.into_iter().rev()
    {
        learn_headers(&request_headers, scrubber);
        learn_headers(response.headers(), scrubber);
        // A challenge or a throttle, after which the same request was sent again.
        let was_retried = matches!(
            response.status(),
            StatusCode::UNAUTHORIZED | StatusCode::TOO_MANY_REQUESTS
        );
        if !answered.insert((host.clone(), step.clone(), request.clone())) && was_retried {
            continue;
        }
        let (mut head, body) = response.into_parts();
        let mut content = body.to_vec();
        if !body.is_empty()
            && let Some(encoding) = head.headers.remove(header::CONTENT_ENCODING)
        {
            content = decode_body(&body, encoding.as_bytes()).with_context(|| {
                format!(
                    "cannot look for secrets in the reply to {host} {}",
                    request.path()
                )
            })?;
        }
        if request.method != "HEAD" {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        if let Ok(text) = std::str::from_utf8(&content) {
            content = regex!(r"(<(?i:RequestId|HostId)>)[^<]+")
                .replace_all(text, "${1}0")
                .into_owned()
                .into_bytes();
        }
        let headers = head
            .headers
            .keys()
            .filter(|name| is_stored(name.as_str()))
            .filter_map(|name| {
                let values = head
                    .headers
                    .get_all(name)
                    .iter()
                    .filter_map(|value| value.to_str().ok())
                    .join(", ");
                Some((name.as_str().parse().ok()?, values))
            });
        let (headers, body) = (
            headers.sorted().collect(),
            (!content.is_empty()).then(|| File::plain(content)),
        );
        let entry = Recorded {
            step,
            request,
            status: scenario::StatusCode(head.status),
            headers,
            body,
        };
        exchanges.push(Exchange { host, port, entry });
    }
    exchanges.reverse();
    Ok(exchanges)
}

/// Whether a reply header is stored. Those that vary are not, nor checksums of a body that may be rewritten.
fn is_stored(header: &str) -> bool {
    let noise = regex!(
        r"(?x) ^(?:date|server|age|via|vary|expires|cache-control|pragma|alt-svc|audit-id|digest|content-md5|x-amz-id-2)$
        | ^(?:access-control-|strict-transport|content-security|cf-|x-cache|x-kubernetes-pf-)
        | request-?id | trace | correlation | ratelimit | checksum | crc32 | -hash$ | cookie | session | csrf
        | ^x-(?:frame|xss|content-type)-"
    );
    !noise.is_match(header) && !is_secret_name(header)
}

/// Credentials in headers are never stored, but a body may repeat them.
fn learn_headers(headers: &HeaderMap, scrubber: &mut Scrubber) {
    for (name, value) in headers
        .iter()
        .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)))
    {
        let parts = match name {
            "set-cookie" => regex!(r"^[^=]*=([^;]+)"),
            "cookie" => regex!(r"=([^;]+)"),
            _ if value.starts_with("AWS4-") => regex!(r"(?:Credential|Signature)=([^/,\s]+)"),
            _ if is_secret_name(name) => regex!(r"^(?:\w+ +)?(\S+)$"),
            _ => continue,
        };
        for part in parts
            .captures_iter(value)
            .filter(|part| part[1].len() >= SHORTEST_CREDENTIAL)
        {
            scrubber.secret(name, &part[1]);
        }
    }
}
