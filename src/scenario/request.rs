//! The canonical form of an HTTP request, by which a recording finds its reply.
//!
//! Headers are left out, and with them signatures, dates, user agents and cookies. So are the
//! fields that carry a credential or vary by run. Keys are sorted.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::form_urlencoded;

use crate::text::regex;
use crate::yaml::is_default;

/// What a request asks for, without what varies from run to run and from SDK to SDK.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CanonicalRequest {
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// The operation, where a header names it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub operation: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub body: String,
}

/// Whether a field carries a credential, or a value that is new in each run.
fn is_left_out(name: &str) -> bool {
    regex!(
        r"(?xi-u)^(?:
            x-(?:amz|goog)-(?:algorithm|credential|date|expires|security-token|signature|signedheaders) | x-id
          | awsaccesskeyid | sig | signature(?:method|version|nonce)? | nonce | timestamp
          | client(?:request)?token | idempotency[_-]?(?:token|key) | callerreference | request[_-]?id
          | rolesessionname | (?:webidentity|security|session|access|refresh|subject|id)_?token | samlassertion
          | client_?(?:secret|assertion) | assertion | jwt | secret_id | api[_-]?key
          | [a-z_]*password
        )$"
    )
    .is_match(name)
}

impl CanonicalRequest {
    /// The canonical form of a body that is sent as `application/x-www-form-urlencoded`.
    pub fn form_body(encoded: &str) -> String {
        sorted_fields(encoded)
    }

    /// Normalises the target and the body, so that any two spellings of a request become equal.
    pub fn canonical(self) -> Self {
        let (path, query) = self.target.split_once('?').unwrap_or((&self.target, ""));
        let query = sorted_fields(query);
        let target = if query.is_empty() {
            path.to_owned()
        } else {
            format!("{path}?{query}")
        };
        let body = match serde_json::from_str::<Value>(&self.body) {
            Ok(json) => sorted_json(json).to_string(),
            Err(_) if self.body.trim_start().starts_with('<') => plain_xml(&self.body),
            Err(_) if self.body.starts_with("Action=") || self.body.contains("&Action=") => {
                sorted_fields(&self.body)
            }
            Err(_) => self.body,
        };
        Self {
            target,
            body,
            ..self
        }
    }

    pub fn path(&self) -> &str {
        self.target
            .split_once('?')
            .map_or(&self.target, |(path, _)| path)
    }

    /// The operation, for an API that serves many at one path.
    pub fn action(&self) -> Option<String> {
        let in_header = self
            .operation
            .as_ref()
            .and_then(|target| target.rsplit('.').next())
            .map(str::to_owned);
        let in_query = || field(self.target.split_once('?')?.1.as_bytes(), "Action");
        in_header
            .or_else(in_query)
            .or_else(|| field(self.body.as_bytes(), "Action"))
    }

    /// Whether the request may change data at the host.
    pub fn is_write(&self) -> bool {
        let reads =
            regex!("^(?:Describe|Get|List|Head|Lookup|Search|BatchGet|Query|Scan|AssumeRole)");
        match self.action() {
            Some(action) => !reads.is_match(&action),
            None => {
                !matches!(&*self.method, "GET" | "HEAD" | "OPTIONS")
                    && !regex!(r"[?&]dryRun=|:(?:get|list|test)[A-Z]").is_match(&self.target)
                    && !regex!(r#""query":"(?:query|\{)"#).is_match(&self.body)
            }
        }
    }

    /// The request on one line, for messages.
    pub fn brief(&self) -> String {
        let parts = [
            &*self.method,
            &self.target,
            self.operation.as_deref().unwrap_or_default(),
            &self.body,
        ];
        crate::text::shorten(&crate::text::collapse(&parts.join(" ")), 400)
    }
}

/// The value of `name` in a query or a form.
fn field(encoded: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(encoded)
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}

/// A query or a form with its fields sorted, and without those that vary by run.
fn sorted_fields(encoded: &str) -> String {
    let fields = form_urlencoded::parse(encoded.as_bytes()).filter(|(name, _)| !is_left_out(name));
    let fields = fields.map(|(name, value)| (name.into_owned(), value.into_owned()));
    // AWS numbers tags in the order of a Go map, which differs in each run.
    let tag = regex!(r"^(.*Tags?(?:\.member)?)\.([0-9]+)\.(Key|Value)$");
    let (tags, mut fields): (Vec<_>, Vec<_>) = fields.partition(|(name, _)| tag.is_match(name));
    let parts = tags.iter().filter_map(|(name, value)| {
        let (_, [list, number, part]) = tag.captures(name)?.extract();
        Some(((list, number), (part, value)))
    });
    let tags = parts
        .sorted()
        .into_group_map()
        .into_iter()
        .map(|((list, _), parts)| (list, parts))
        .sorted();
    for (list, tags) in &tags.chunk_by(|(list, _)| *list) {
        for (number, (_, parts)) in (1..).zip(tags) {
            fields.extend(
                parts
                    .into_iter()
                    .map(|(part, value)| (format!("{list}.{number}.{part}"), value.clone())),
            );
        }
    }
    // A stable sort: the order of one name's values can matter.
    fields.sort_by(|(one, _), (other, _)| one.cmp(other));
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(fields)
        .finish()
}

fn sorted_json(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(sorted_json).collect(),
        Value::Object(map) => {
            let kept = map
                .into_iter()
                .filter(|(name, value)| !(value.is_string() && is_left_out(name)));
            let sorted =
                kept.sorted_by(|(one, _), (other, _)| one.cmp(other))
                    .map(|(name, value)| {
                        let mut value = sorted_json(value);
                        if name.eq_ignore_ascii_case("tags")
                            && let Some(tags) = value.as_array_mut()
                        {
                            tags.sort_by_cached_key(Value::to_string);
                        }
                        (name, value)
                    });
            Value::Object(sorted.collect())
        }
        other => other,
    }
}

/// XML without its declaration, namespaces and spacing, and with its tags sorted.
fn plain_xml(text: &str) -> String {
    let noise =
        regex!(r#"<\?xml[^>]*>| xmlns(?::\w+)?="[^"]*"|<CallerReference>[^<]*</CallerReference>"#);
    let text = regex!(r">\s+<")
        .replace_all(noise.replace_all(text, "").trim(), "><")
        .into_owned();
    let sort = |tags: &regex::Captures| tags[0].split_inclusive("</Tag>").sorted().join("");
    regex!(r"(?:<Tag>(?:<\w+>[^<]*</\w+>){1,2}</Tag>)+")
        .replace_all(&text, sort)
        .into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rstest::rstest;

    use super::*;

    fn canonical((target, body): (&str, &str)) -> CanonicalRequest {
        CanonicalRequest {
            method: "POST".into(),
            target: target.into(),
            operation: None,
            body: body.into(),
        }
        .canonical()
    }

    #[rstest]
    #[case(("/a?y=1&x=2&X-Amz-Signature=f0", ""), ("/a?x=2&y=1&x-id=Get", ""))]
    #[case(("/", r#"{"b": 1, "a": {"clientToken": "x"}}"#), ("/", r#"{"a":{"clientToken":"y"},"b":1}"#))]
    #[case(("/", "Action=A&Tags.member.1.Key=a&Tags.member.1.Value=1&Tags.member.2.Key=b&Tags.member.2.Value=2"),
           ("/", "Action=A&Tags.member.1.Key=b&Tags.member.1.Value=2&Tags.member.2.Key=a&Tags.member.2.Value=1"))]
    #[case(("/", "<T xmlns=\"x\">\n<Tag><Key>b</Key></Tag><Tag><Key>a</Key></Tag></T>"),
           ("/", "<T><Tag><Key>a</Key></Tag><Tag><Key>b</Key></Tag></T>"))]
    fn noise_is_left_out(#[case] one: (&str, &str), #[case] other: (&str, &str)) {
        assert_eq!(canonical(one), canonical(other));
    }

    #[rstest]
    #[case(("/a?NextToken=1", ""), ("/a?NextToken=2", ""))]
    #[case(("/", r#"{"a": [1, 2]}"#), ("/", r#"{"a": [2, 1]}"#))]
    #[case(("/", r#"{"a": null}"#), ("/", "{}"))]
    #[case(("/", "Action=A&Tag.1.Key=a&Tag.1.Value=1&Tag.2.Key=b&Tag.2.Value=2"),
           ("/", "Action=A&Tag.1.Key=a&Tag.1.Value=2&Tag.2.Key=b&Tag.2.Value=1"))]
    fn what_is_asked_is_kept(#[case] one: (&str, &str), #[case] other: (&str, &str)) {
        assert_ne!(canonical(one), canonical(other));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_canonical_request_stays_the_same(target in "/[a-c?&=%+1]{0,12}", body in "(Action=)?[a-c&=%{}\":1 ]{0,16}") {
            let once = canonical((&target, &body));
            prop_assert_eq!(once.clone().canonical(), once);
        }
    }
}
