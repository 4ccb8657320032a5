//! Finds JSON web tokens in text, and reads their claims. No signature is checked.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use regex::Regex;
use serde_json::{Map, Value};

use crate::text::regex;

/// Matches one token.
pub fn pattern() -> &'static Regex {
    regex!(r"(?-u)\beyJ[\w-]+\.eyJ[\w-]+\.[\w-]*")
}

pub fn claims(token: &str) -> Option<Map<String, Value>> {
    let claims = BASE64_URL_SAFE_NO_PAD
        .decode(token.split('.').nth(1)?)
        .ok()?;
    serde_json::from_slice(&claims).ok()
}
