//! Calls to the Atlas API, whose address these versions of the provider cannot override.

use crate::{http_client, plugin::Object};
use anyhow::Result;
use http::Method;
use serde_json::Value;
use std::fmt::{self, Display, Formatter};

const GROUPS: &str = "https://cloud.mongodb.com/api/atlas/v1.0/groups";

/// A reply that is not 2xx. It displays as the vendor's client words it.
#[derive(Debug)]
pub struct Refusal {
    request: String,
    status: u16,
    pub code: String,
    detail: String,
}

impl Display for Refusal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self {
            request,
            status,
            code,
            detail,
        } = self;
        write!(f, "{request}: {status} (request {code:?}) {detail}")
    }
}

impl std::error::Error for Refusal {}

/// Calls `path` in the resource's project. An empty reply is null.
pub fn call(method: Method, resource: &Object, path: &str, body: Option<Value>) -> Result<Value> {
    let url = format!("{GROUPS}/{}/{path}", resource.text("project_id"));
    let (head, reply) = http_client::send(&method, &url, body)?.into_parts();
    if head.status.is_success() {
        let ignored = method == Method::DELETE || reply.is_empty();
        return Ok(if ignored {
            Value::Null
        } else {
            serde_json::from_str(&reply)?
        });
    }
    let error: Value = serde_json::from_str(&reply).unwrap_or_default();
    Err(Refusal {
        request: format!("{method} {url}"),
        status: head.status.as_u16(),
        code: text(&error, "errorCode").to_owned(),
        detail: text(&error, "detail").to_owned(),
    }
    .into())
}

/// A string field of a reply; empty when absent, as Go decodes it.
pub fn text<'a>(reply: &'a Value, field: &str) -> &'a str {
    reply[field].as_str().unwrap_or_default()
}
