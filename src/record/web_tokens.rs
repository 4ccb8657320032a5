//! Keeps the claims by which a provider reads from its token who it is.
//!
//! A made-up web token has none of the real one's claims. Without these, the Azure providers would
//! make a request in the replay that they did not make in the real run.

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use itertools::Itertools;
use serde_json::Value;

use super::Replacement;
use super::ids::Pseudonyms;
use crate::network::web_token;
use crate::scenario::Scenario;
use crate::secrets::Scrubber;

/// The ids of the principal, its tenant and its application, and the scope that marks a user.
const KEPT_CLAIMS: [&str; 5] = ["oid", "tid", "appid", "azp", "scp"];

/// A web token in a reply, with those of its claims that are kept.
pub(super) struct WebToken {
    text: String,
    claims: Vec<(&'static str, String)>,
}

/// The tokens in `text` that have any of the kept claims.
pub(super) fn find(text: &str) -> Vec<WebToken> {
    let tokens = web_token::pattern().find_iter(text);
    let read = |token: &str| {
        let all = web_token::claims(token)?;
        let kept = |name| Some((name, all.get(name)?.as_str()?.to_owned()));
        let claims = KEPT_CLAIMS.into_iter().filter_map(kept).collect_vec();
        let text = token.to_owned();
        (!claims.is_empty()).then_some(WebToken { text, claims })
    };
    let tokens = tokens.map(|token| token.as_str()).unique();
    tokens.filter_map(read).collect()
}

impl WebToken {
    pub fn claim_values(&self) -> impl Iterator<Item = &str> {
        self.claims.iter().map(|(_, value)| value.as_str())
    }
}

/// Gives the made-up counterpart of each of `tokens` in `scenario` its claims, with made-up ids.
pub(super) fn restore_claims(
    scenario: &mut Scenario,
    tokens: &[WebToken],
    ids: &Pseudonyms,
    scrubber: &mut Scrubber,
) -> Result<()> {
    let mut replacements = Vec::new();
    for token in tokens {
        let made_up = scrubber.text("hosts", &token.text);
        let (Some(mut claims), Some((header, _, signature))) = (
            web_token::claims(&made_up),
            made_up.split('.').collect_tuple(),
        ) else {
            continue;
        };
        for (name, value) in &token.claims {
            let value = scrubber.text("hosts", &ids.rewrite(value));
            claims.insert((*name).to_owned(), value.into());
        }
        let claims = BASE64_URL_SAFE_NO_PAD.encode(Value::Object(claims).to_string());
        let restored = format!("{header}.{claims}.{signature}");
        replacements.push(Replacement(made_up, restored));
    }
    if replacements.is_empty() {
        return Ok(());
    }
    Pseudonyms::new(replacements, &[]).rewrite_all(&mut scenario.hosts)
}
