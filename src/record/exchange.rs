//! From an exchange as it took place to one that can be stored.

use std::collections::HashSet;
use std::io::Read;

use anyhow::{Context, Result};
use http::{HeaderMap, StatusCode, header};
use itertools::Itertools;
use serde_json::Value;

use crate::disk::MAX_INPUT;
use crate::network::RecordedExchange;
use crate::scenario::{self, File, Recorded};
use crate::secrets::{Scrubber, is_secret_name};
use crate::text::regex;

/// A shorter cookie or header is a setting.
const SHORTEST_CREDENTIAL: usize = 12;

pub(super) struct Exchange {
    pub host: String,
    pub port: u16,
    pub entry: Recorded,
}

/// Converts the exchanges, and tells `scrubber` of the secrets that only their structure shows.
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
        [&request_headers, response.headers()]
            .into_iter()
            .for_each(|headers| learn_headers(headers, scrubber));
        // A challenge or a throttle, after which the same request was sent again.
        let put_off = matches!(
            response.status(),
            StatusCode::UNAUTHORIZED | StatusCode::TOO_MANY_REQUESTS
        );
        if !answered.insert((host.clone(), step.clone(), request.clone())) && put_off {
            continue;
        }
        let (mut head, body) = response.into_parts();
        let mut content = body.to_vec();
        if !body.is_empty()
            && let Some(encoding) = head.headers.remove(header::CONTENT_ENCODING)
        {
            content = decode(&body, encoding.as_bytes()).with_context(|| {
                format!(
                    "cannot look for secrets in the reply to {host} {}",
                    request.path()
                )
            })?;
        }
        if request.method != "HEAD" {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        learn_body(&request.body, scrubber);
        if let Ok(text) = std::str::from_utf8(&content) {
            learn_body(text, scrubber);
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

fn decode(body: &[u8], encoding: &[u8]) -> Result<Vec<u8>> {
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

/// Not what varies, nor checksums of a body that may be rewritten.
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

fn learn_body(text: &str, scrubber: &mut Scrubber) {
    for element in regex!(r"<(\w+)>([^<]{8,})</")
        .captures_iter(text)
        .filter(|element| is_secret_name(&element[1]))
    {
        scrubber.secret(&element[1], &element[2]);
    }
    learn_stored(
        &serde_json::from_str(text).unwrap_or_default(),
        false,
        scrubber,
    );
}

/// What a store of secrets holds is secret under any name: Kubernetes's, AWS's and Vault's.
fn learn_stored(json: &Value, secret: bool, scrubber: &mut Scrubber) {
    match json {
        Value::String(text) if secret => {
            use base64::Engine;
            // The configuration and the state have it decoded, and the scrubber follows it into base64.
            let decoded = base64::prelude::BASE64_STANDARD
                .decode(text)
                .ok()
                .and_then(|own| String::from_utf8(own).ok());
            scrubber.secret("a stored secret", decoded.as_ref().unwrap_or(text));
        }
        Value::Array(items) => items
            .iter()
            .for_each(|item| learn_stored(item, secret, scrubber)),
        Value::Object(map) => {
            let held: Vec<&Value> = match (json["kind"].as_str(), json["Type"].as_str()) {
                (Some("Secret"), _) => vec![&json["data"], &json["stringData"]],
                (Some("SecretList"), _) => json["items"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|item| &item["data"])
                    .collect(),
                (_, Some("SecureString")) => vec![&json["Value"]],
                _ if map.contains_key("lease_duration") => vec![&json["data"]["data"]],
                _ => Vec::new(),
            };
            held.into_iter()
                .for_each(|value| learn_stored(value, true, scrubber));
            map.values()
                .for_each(|value| learn_stored(value, secret, scrubber));
        }
        _ => {}
    }
}
