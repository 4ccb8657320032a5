//! `mongodbatlas_encryption_at_rest`, with an AWS key and a role.

use super::api::{self, text};
use crate::plugin::{Attribute, Kind, Object, Resource};
use anyhow::{Context, Result};
use http::Method;
use serde_json::{Value, json};

const PATH: &str = "encryptionAtRest";

/// The string keys of `aws_kms`, beside their names in the API.
const FIELDS: [(&str, &str); 3] = [
    ("customer_master_key_id", "customerMasterKeyID"),
    ("region", "region"),
    ("role_id", "roleId"),
];

pub struct EncryptionAtRest;

impl Resource for EncryptionAtRest {
    fn name(&self) -> &'static str {
        "mongodbatlas_encryption_at_rest"
    }

    fn attributes(&self) -> Vec<Attribute> {
        vec![
            Attribute::required("project_id", Kind::Text).forcing_replacement(),
            Attribute::optional("aws_kms", Kind::TextMap),
        ]
    }

    fn create(&self, mut planned: Object) -> Result<Object> {
        write(&planned).context("error creating Encryption At Rest")?;
        planned.set("id", planned.text("project_id").to_owned());
        refresh(planned)
    }

    fn read(&self, state: Object) -> Result<Option<Object>> {
        refresh(state).map(Some)
    }

    fn update(&self, planned: Object) -> Result<Object> {
        api::call(Method::GET, &planned, PATH, None)
            .context("error updating Encryption At Rest")?;
        write(&planned).with_context(|| {
            format!("error updating encryption at rest ({})", planned.text("id"))
        })?;
        refresh(planned)
    }

    fn delete(&self, state: &Object) -> Result<()> {
        let off = json!({ "enabled": false });
        let body = json!({ "awsKms": off, "azureKeyVault": off, "googleCloudKms": off });
        api::call(Method::PATCH, state, PATH, Some(body))
            .map(drop)
            .with_context(|| format!("error deleting Encryption At Rest: ({})", state.text("id")))
    }
}

fn write(planned: &Object) -> Result<Value> {
    let kms = planned.map("aws_kms").unwrap_or_default();
    let mut aws = json!({ "enabled": kms.text("enabled") == "true" });
    for (key, field) in FIELDS {
        if !kms.text(key).is_empty() {
            aws[field] = kms.text(key).into();
        }
    }
    let body = json!({ "awsKms": aws, "azureKeyVault": {}, "googleCloudKms": {} });
    api::call(Method::PATCH, planned, PATH, Some(body))
}

fn refresh(mut state: Object) -> Result<Object> {
    let reply =
        api::call(Method::GET, &state, PATH, None).context("error getting Encryption At Rest")?;
    let aws = &reply["awsKms"];
    let mut kms = Object::default();
    kms.set("enabled", (aws["enabled"] == true).to_string());
    for (key, field) in FIELDS {
        if !text(aws, field).is_empty() {
            kms.set(key, text(aws, field));
        }
    }
    state.set("aws_kms", kms);
    Ok(state)
}
