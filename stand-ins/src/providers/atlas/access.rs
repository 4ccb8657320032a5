//! Cloud provider access roles. A role is made by one call and authorized by a second.

use super::api::{self, Refusal, text};
use crate::plugin::{Attribute, Kind, Object, Resource};
use anyhow::{Context, Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use serde_json::{Value, json};
use std::{thread, time::Duration};

const ROLES: &str = "cloudProviderAccess";
const ARN: &str = "iam_assumed_role_arn";
const AUTHORIZE_TRIES: u32 = 3;
const AUTHORIZE_PAUSE: Duration = Duration::from_secs(10);

/// Attribute names beside the fields of a role that they come from.
type Fields = [(&'static str, &'static str); 2];
const IDENTITY: Fields = [("role_id", "roleId"), ("created_date", "createdDate")];
const AWS_ACCOUNT: Fields = [
    ("atlas_aws_account_arn", "atlasAWSAccountArn"),
    (
        "atlas_assumed_role_external_id",
        "atlasAssumedRoleExternalId",
    ),
];
const AUTHORIZED: Fields = [
    (ARN, "iamAssumedRoleArn"),
    ("authorized_date", "authorizedDate"),
];

/// The single resource, with the bug: `create` ignores the ARN, so only a second apply authorizes.
pub struct Access;

impl Access {
    fn state(state: Object, role: &Value) -> Object {
        [IDENTITY, AWS_ACCOUNT, AUTHORIZED]
            .iter()
            .fold(state, |state, fields| copy(fields, role, state))
    }
}

impl Resource for Access {
    fn name(&self) -> &'static str {
        "mongodbatlas_cloud_provider_access"
    }

    fn attributes(&self) -> Vec<Attribute> {
        let mut attributes = role_attributes();
        attributes.extend(AWS_ACCOUNT.map(|(name, _)| Attribute::computed(name, Kind::Text)));
        attributes.push(Attribute::optional(ARN, Kind::Text));
        attributes.push(Attribute::computed("authorized_date", Kind::Text));
        attributes
    }

    fn create(&self, mut planned: Object) -> Result<Object> {
        let role = create_role(&mut planned)?;
        Ok(Self::state(planned, &role))
    }

    fn read(&self, state: Object) -> Result<Option<Object>> {
        Ok(find_role(&state)?.map(|role| Self::state(state, &role)))
    }

    fn update(&self, planned: Object) -> Result<Object> {
        let role = authorize(&planned, planned.text("provider_name"), planned.text(ARN))
            .map_err(failed("updating"))?;
        Ok(Self::state(planned, &role))
    }

    fn delete(&self, state: &Object) -> Result<()> {
        delete_role(state)
    }
}

/// The first half of the split resources: makes the role.
pub struct Setup;

impl Setup {
    fn state(mut state: Object, role: &Value) -> Object {
        state.set("aws", copy(&AWS_ACCOUNT, role, Object::default()));
        copy(&IDENTITY, role, state)
    }
}

impl Resource for Setup {
    fn name(&self) -> &'static str {
        "mongodbatlas_cloud_provider_access_setup"
    }

    fn attributes(&self) -> Vec<Attribute> {
        let mut attributes = role_attributes();
        attributes.push(Attribute::computed("aws", Kind::TextMap));
        attributes
    }

    fn create(&self, mut planned: Object) -> Result<Object> {
        let role = create_role(&mut planned)?;
        Ok(Self::state(planned, &role))
    }

    fn read(&self, state: Object) -> Result<Option<Object>> {
        Ok(find_role(&state)?.map(|role| Self::state(state, &role)))
    }

    fn delete(&self, state: &Object) -> Result<()> {
        delete_role(state)
    }
}

/// The second half: authorizes the role. Destroying it makes no call.
pub struct Authorization;

impl Authorization {
    fn state(mut state: Object, role: &Value) -> Object {
        let [arn, date] = AUTHORIZED;
        state.set("aws", copy(&[arn], role, Object::default()));
        copy(&[date], role, state)
    }
}

impl Resource for Authorization {
    fn name(&self) -> &'static str {
        "mongodbatlas_cloud_provider_access_authorization"
    }

    fn attributes(&self) -> Vec<Attribute> {
        vec![
            Attribute::required("project_id", Kind::Text),
            Attribute::required("role_id", Kind::Text),
            Attribute::optional("aws", Kind::TextMap),
            Attribute::computed("authorized_date", Kind::Text),
        ]
    }

    fn create(&self, mut planned: Object) -> Result<Object> {
        let id = state_id(&[
            ("id", planned.text("role_id")),
            ("project_id", planned.text("project_id")),
        ]);
        planned.set("id", id);
        self.update(planned)
    }

    fn read(&self, state: Object) -> Result<Option<Object>> {
        Ok(find_role(&state)?.map(|role| Self::state(state, &role)))
    }

    fn update(&self, planned: Object) -> Result<Object> {
        let role = find_role(&planned)?.context(
            "cloud provider access role not found in mongodbatlas, please create it first",
        )?;
        let aws = planned.map("aws").unwrap_or_default();
        let mut tries = 1;
        loop {
            match authorize(&planned, text(&role, "providerName"), aws.text(ARN)) {
                Ok(role) => return Ok(Self::state(planned, &role)),
                Err(error) if tries < AUTHORIZE_TRIES && cannot_assume_yet(&error) => {
                    thread::sleep(AUTHORIZE_PAUSE);
                    tries += 1;
                }
                Err(error) => return Err(failed("updating")(error)),
            }
        }
    }
}

fn role_attributes() -> Vec<Attribute> {
    let given = ["project_id", "provider_name"].map(|name| Attribute::required(name, Kind::Text));
    let computed = IDENTITY.map(|(name, _)| Attribute::computed(name, Kind::Text));
    given.into_iter().chain(computed).collect()
}

/// Makes the role, and gives the resource its id.
fn create_role(planned: &mut Object) -> Result<Value> {
    let body = json!({ "providerName": planned.text("provider_name") });
    let role = api::call(Method::POST, planned, ROLES, Some(body)).map_err(failed("creating"))?;
    let id = state_id(&[
        ("id", text(&role, "roleId")),
        ("project_id", planned.text("project_id")),
        ("provider_name", planned.text("provider_name")),
    ]);
    planned.set("id", id);
    Ok(role)
}

fn find_role(state: &Object) -> Result<Option<Value>> {
    let reply = api::call(Method::GET, state, ROLES, None).map_err(failed("reading"))?;
    let mut roles = reply["awsIamRoles"].as_array().into_iter().flatten();
    Ok(roles
        .find(|role| text(role, "roleId") == state.text("role_id"))
        .cloned())
}

fn authorize(state: &Object, provider_name: &str, arn: &str) -> Result<Value> {
    let body = json!({ "providerName": provider_name, "iamAssumedRoleArn": arn });
    api::call(
        Method::PATCH,
        state,
        &format!("{ROLES}/{}", state.text("role_id")),
        Some(body),
    )
}

fn delete_role(state: &Object) -> Result<()> {
    let path = format!(
        "{ROLES}/{}/{}",
        state.text("provider_name"),
        state.text("role_id")
    );
    api::call(Method::DELETE, state, &path, None)
        .map(drop)
        .map_err(failed("deleting"))
}

fn cannot_assume_yet(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<Refusal>()
        .is_some_and(|refusal| refusal.code == "CANNOT_ASSUME_ROLE")
}

/// The real provider puts no colon before the cause here.
fn failed(doing: &str) -> impl FnOnce(anyhow::Error) -> anyhow::Error {
    move |error| anyhow!("error {doing} cloud provider access {error:#}")
}

fn copy(fields: &[(&str, &str)], role: &Value, mut target: Object) -> Object {
    for (attribute, field) in fields {
        target.set(attribute, text(role, field));
    }
    target
}

/// The real provider's form of an id with several parts.
fn state_id(parts: &[(&str, &str)]) -> String {
    let encode = |(key, value): &(&str, &str)| {
        format!(
            "{}:{}",
            BASE64_STANDARD.encode(key),
            BASE64_STANDARD.encode(value)
        )
    };
    parts.iter().map(encode).collect::<Vec<_>>().join("-")
}
