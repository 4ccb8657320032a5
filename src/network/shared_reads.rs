//! What real hosts replied to reads, kept in memory so that later cells need not ask again.
//!
//! A scenario's recording holds no credentials, so it cannot tell two accounts apart. Here a reply
//! serves only the same request from the same caller. Anything else goes to the real host.

use std::collections::HashMap;
use std::sync::Arc;

use bytesize::ByteSize;
use http::{StatusCode, header};
use parking_lot::Mutex;

use super::message::{Request, Response, decode_body};
use super::web_token;
use crate::scenario::CanonicalRequest;
use crate::store::Digest;
use crate::text::regex;

/// Replies beyond this size are not kept, so each cell reads them anew.
const MAX_SIZE: ByteSize = ByteSize::mib(256);
/// The claims in which two web tokens of one caller differ.
const VARYING_CLAIMS: [&str; 4] = ["iat", "nbf", "exp", "jti"];

/// The replies that the cells of one command share. Clones share one collection.
#[derive(Debug, Clone, Default)]
pub struct SharedReads(Arc<Mutex<Kept>>);

#[derive(Debug, Default)]
struct Kept {
    /// A request has several replies if one cell made it several times, as when it polls.
    replies: HashMap<RequestKey, Vec<Response>>,
    /// Each cell signs in anew, so a token stands for the request to which it was issued.
    tokens: HashMap<String, RequestKey>,
    size: u64,
    reused: usize,
}

/// Identifies a request and its caller.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct RequestKey(Digest);

/// One cell's use of the [`SharedReads`].
pub(super) struct CellReads {
    shared: SharedReads,
    /// How many of the replies to each request the cell has had.
    positions: Mutex<HashMap<RequestKey, usize>>,
}

impl SharedReads {
    /// How many requests were answered without asking the real host.
    pub fn reused(&self) -> usize {
        self.0.lock().reused
    }
}

impl CellReads {
    pub fn new(shared: SharedReads) -> Self {
        Self {
            shared,
            positions: Mutex::default(),
        }
    }

    /// The reply that an earlier cell got to `request`, if there is one that this cell has not had.
    pub fn reply(&self, request: &Request) -> Option<Response> {
        let (mut kept, mut positions) = (self.shared.0.lock(), self.positions.lock());
        let key = kept.key(request);
        let replies = kept.replies.get(&key)?;
        let position = positions.entry(key).or_default();
        let reply = replies.get(*position)?.clone();
        *position += 1;
        kept.reused += 1;
        Some(reply)
    }

    /// Keeps the real host's `response` for later cells, if it is the answer to a read.
    pub fn add(&self, request: &Request, canonical: &CanonicalRequest, response: &Response) {
        let tokens = issued_tokens(response);
        let (mut kept, mut positions) = (self.shared.0.lock(), self.positions.lock());
        let key = kept.key(request);
        // A token expires, so a reply that has one is never used again.
        let is_sign_in = !tokens.is_empty();
        for token in tokens {
            if kept.make_room(token.len()) {
                kept.tokens.insert(token, key.clone());
            }
        }
        // Any other error may pass, as a throttle does.
        let is_final = response.status().is_success() || response.status() == StatusCode::NOT_FOUND;
        if is_sign_in || !is_final || canonical.is_write() {
            return;
        }
        let headers = response.headers().values().map(|value| value.len() + 64);
        if kept.make_room(response.body().len() + headers.sum::<usize>() + 256) {
            let mut reply = response.clone();
            // An SDK sets the clock by which it signs from this header.
            reply.headers_mut().remove(header::DATE);
            kept.replies.entry(key.clone()).or_default().push(reply);
            *positions.entry(key).or_default() += 1;
        }
    }
}

impl Kept {
    /// Counts `bytes` against the limit, and says whether they fit.
    fn make_room(&mut self, bytes: usize) -> bool {
        self.size += bytes as u64;
        self.size <= MAX_SIZE.as_u64()
    }

    /// Two requests have one key if they differ only in what is known to vary from run to run.
    fn key(&self, request: &Request) -> RequestKey {
        let varies = regex!(
            r"(?x) user-agent$ | (?:^|-)date$ | request-?id$ | invocation-id$ | trace
            | ^(?:amz-sdk-request|x-goog-api-client|x-amz-content-sha256|content-length|connection)$"
        );
        let mut lines = Vec::new();
        for (name, value) in &request.head.headers {
            if !varies.is_match(name.as_str()) {
                let value = String::from_utf8_lossy(value.as_bytes());
                lines.push(format!("{name}: {}", self.steady_header(&value, request)));
            }
        }
        lines.sort();
        lines.push(format!(
            "{} {} {}",
            request.head.method,
            request.authority(),
            request.target()
        ));
        lines.push(match std::str::from_utf8(&request.body) {
            Ok(body) => steady_text(body),
            Err(_) => Digest::of(&request.body).as_str().to_owned(),
        });
        RequestKey(Digest::of(lines.join("\n")))
    }

    /// The `value` of a header of `request`, with the caller in place of a token or a signature.
    fn steady_header(&self, value: &str, request: &Request) -> String {
        let token = value.rsplit(' ').next().unwrap_or_default();
        if let Some(RequestKey(issued_to)) = self.tokens.get(token) {
            return issued_to.as_str().to_owned();
        }
        let signature = regex!(r"^AWS4-\S+ Credential=([^/]+)/[0-9]+/([^,]+)");
        let Some(found) = signature.captures(value) else {
            return steady_text(value);
        };
        let (_, [access_key, scope]) = found.extract();
        // A temporary key is new in each cell. Its token says whose it is.
        if request.header("x-amz-security-token").is_some() {
            return scope.to_owned();
        }
        format!("{access_key} {scope}")
    }
}

/// `text` without the name of an AWS session, and with the steady claims of each web token in its place.
fn steady_text(text: &str) -> String {
    let text = regex!(r"\bRoleSessionName=[^&]*").replace_all(text, "");
    let steady_claims = |token: &regex::Captures| {
        let Some(mut claims) = web_token::claims(&token[0]) else {
            return token[0].to_owned();
        };
        claims.retain(|name, _| !VARYING_CLAIMS.contains(&name.as_str()));
        serde_json::Value::Object(claims).to_string()
    };
    web_token::pattern()
        .replace_all(&text, steady_claims)
        .into_owned()
}

/// The tokens that `response` hands out, as AWS, OAuth and Vault write them.
fn issued_tokens(response: &Response) -> Vec<String> {
    let encoding = response.headers().get(header::CONTENT_ENCODING);
    let encoding = encoding.map_or(&b"identity"[..], http::HeaderValue::as_bytes);
    let body = decode_body(response.body(), encoding).unwrap_or_default();
    let field =
        regex!(r#"(?i-u)[<"](?:(?:session|access)_?|client_)token(?:>|"\s*:\s*")([!#-;=-~]+)"#);
    let text = String::from_utf8_lossy(&body);
    let tokens = field.captures_iter(&text);
    tokens.map(|found| found[1].to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_URL_SAFE_NO_PAD;
    use rstest::rstest;

    use super::*;

    /// `text` is a line `METHOD TARGET [BODY]`, and then a line for each header.
    fn request(text: &str) -> Request {
        let mut lines = text.lines();
        let words: Vec<_> = lines.next().unwrap().split(' ').collect();
        let mut head = http::Request::builder().method(words[0]).uri(words[1]);
        for (name, value) in lines.filter_map(|line| line.split_once(": ")) {
            head = head.header(name, value);
        }
        Request {
            host: "api.example".to_owned(),
            port: 443,
            tls: true,
            head: head.body(()).unwrap().into_parts().0,
            body: words[2..].concat().into(),
        }
    }

    /// What `cell` gets for the request `text`, when the real host would give `status` and `real`.
    fn ask_with_status(cell: &CellReads, text: &str, status: u16, real: &str) -> String {
        let request = request(text);
        let reply = cell.reply(&request).unwrap_or_else(|| {
            let reply = crate::network::response(status.try_into().unwrap(), [], real.to_owned());
            cell.add(&request, &request.canonical(), &reply);
            reply
        });
        String::from_utf8_lossy(reply.body()).into_owned()
    }

    fn ask(cell: &CellReads, text: &str, real: &str) -> String {
        ask_with_status(cell, text, 200, real)
    }

    fn two_cells() -> [CellReads; 2] {
        let shared = SharedReads::default();
        [shared.clone(), shared].map(CellReads::new)
    }

    fn signed(access_key: &str, signature: &str) -> String {
        format!(
            "POST / Action=DescribeVpcs\nauthorization: AWS4-HMAC-SHA256 \
             Credential={access_key}/20250101/eu-west-1/ec2/aws4_request, Signature={signature}"
        )
    }

    #[rstest]
    #[case::other_client("GET /a\nuser-agent: v1", "GET /a\nuser-agent: v2", "old")]
    #[case::other_signature(&signed("A", "1"), &signed("A", "2"), "old")]
    #[case::other_account(&signed("A", "1"), &signed("B", "1"), "new")]
    #[case::other_token("GET /a\nx-vault-token: a", "GET /a\nx-vault-token: b", "new")]
    #[case::other_key_in_query("GET /a?api_key=a", "GET /a?api_key=b", "new")]
    #[case::other_format("GET /a\naccept: text/xml", "GET /a\naccept: text/csv", "new")]
    #[case::write("POST /a x", "POST /a x", "new")]
    fn only_the_same_read_by_the_same_caller_is_shared(
        #[case] earlier: &str,
        #[case] later: &str,
        #[case] want: &str,
    ) {
        let [first, second] = two_cells();
        ask(&first, earlier, "old");
        assert_eq!(ask(&second, later, "new"), want);
    }

    #[rstest]
    fn an_error_is_shared_only_if_it_is_final(#[values(400, 404, 429, 500)] status: u16) {
        let [first, second] = two_cells();
        ask_with_status(&first, "GET /a", status, "old");
        assert_eq!(ask(&second, "GET /a", "new") == "old", status == 404);
    }

    #[test]
    fn a_cell_that_polls_gets_each_reply_and_then_the_real_host() {
        let [first, second] = two_cells();
        assert_eq!(
            ["1", "2"].map(|real| ask(&first, "GET /a", real)),
            ["1", "2"]
        );
        assert_eq!(
            ["3"; 3].map(|real| ask(&second, "GET /a", real)),
            ["1", "2", "3"]
        );
        assert_eq!(second.shared.reused(), 2);
    }

    #[rstest]
    #[case("reader", "old")]
    #[case("admin", "new")]
    fn a_role_is_assumed_anew_and_its_reads_are_shared(#[case] role: &str, #[case] want: &str) {
        let [first, second] = two_cells();
        let read = |cell, role: &str, session: &str| {
            let assume =
                format!("POST / Action=AssumeRole&RoleArn={role}&RoleSessionName={session}");
            let issued = format!("<SessionToken>{session}</SessionToken>");
            assert_eq!(ask(cell, &assume, &issued), issued);
            let read = format!("{}\nx-amz-security-token: {session}", signed(session, "1"));
            ask(cell, &read, session)
        };
        read(&first, "reader", "old");
        assert_eq!(read(&second, role, "new"), want);
    }

    #[rstest]
    #[case("reader", "old")]
    #[case("admin", "new")]
    fn a_bearer_token_stands_for_whoever_signed_in(#[case] account: &str, #[case] want: &str) {
        let [first, second] = two_cells();
        let read = |cell, account: &str, time: &str| {
            let claims = format!(r#"{{"iss": "{account}", "iat": "{time}"}}"#);
            let claims = BASE64_URL_SAFE_NO_PAD.encode(claims);
            let sign_in = format!("POST /token assertion=eyJhbGc.{claims}.{time}");
            ask(cell, &sign_in, &format!(r#"{{"access_token": "{time}"}}"#));
            ask(cell, &format!("GET /a\nauthorization: Bearer {time}"), time)
        };
        read(&first, "reader", "old");
        assert_eq!(read(&second, account, "new"), want);
    }
}
