//! AWS: credentials for every profile, STS and the metadata service. moto emulates the rest.

mod moto;

use std::fmt::Write;

pub(super) use moto::{MOTO, Moto};
use serde_json::json;

use super::{Credentials, Description, Settings, json_response, text_response};
use crate::network::{Request, Response};
use crate::text::regex;

pub(super) const DESCRIPTION: Description = Description {
    title: "AWS",
    providers: &["aws", "awscc"],
    domains: &["amazonaws.com", "amazonaws.com.cn", "api.aws"],
};

/// The account of a configuration that asks for none.
pub const DEFAULT_ACCOUNT: &str = "123456789012";
const DEFAULT_REGION: &str = "us-east-1";
/// The metadata service has a name, since a cell has no route to its usual address.
const METADATA_HOST: &str = "metadata.tfrepro.amazonaws.com";
/// An access key is this and the id of its account, so no state is needed to tell who is calling.
const KEY_PREFIX: &str = "TFREPRO0";
const SECRET_KEY: &str = "made-up";
const EXPIRATION: &str = "2099-01-01T00:00:00Z";

pub(super) fn add_credentials(credentials: &mut Credentials, settings: &Settings) {
    let allowed = regex!(r#"allowed_account_ids"?\s*[=:]\s*\[\s*"?([0-9]{12})\b"#);
    let account = settings.find(allowed).unwrap_or(DEFAULT_ACCOUNT);
    // The keys are in a file, because the provider warns of a profile beside keys in variables.
    let mut profiles = settings.values_of(regex!(r#"(?:\bprofile|_PROFILE)"?\s*[=: ]\s*"#));
    profiles.insert("default");
    let mut file = String::new();
    for profile in profiles {
        writeln!(
            file,
            "[{profile}]\naws_access_key_id = {KEY_PREFIX}{account}\naws_secret_access_key = {SECRET_KEY}"
        )
        .ok();
    }
    credentials.home_files.push((".aws/credentials", file));
    credentials.set("AWS_DEFAULT_REGION", DEFAULT_REGION);
    let metadata = format!("http://{METADATA_HOST}");
    credentials.set("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata);
}

/// The account whose key signed `request`.
fn account_of(request: &Request) -> String {
    let signature = request.header("authorization").unwrap_or_default();
    let key = signature.split_once(KEY_PREFIX).map_or("", |(_, key)| key);
    let account = regex!("^[0-9]{12}").find(key);
    account.map_or(DEFAULT_ACCOUNT, |id| id.as_str()).to_owned()
}

/// The reply to `request`, if it only signs in or asks who the caller is.
pub(super) fn sign_in(request: &Request) -> Option<Response> {
    if request.host == METADATA_HOST {
        return Some(metadata(request.head.uri.path()));
    }
    if !regex!(r"^sts(?:-fips)?\.").is_match(&request.host) {
        return None;
    }
    let partition = match &request.host {
        host if host.ends_with(".cn") => "aws-cn",
        host if host.contains(".us-gov-") => "aws-us-gov",
        _ => "aws",
    };
    let action = request.field("Action")?;
    let result = match action.as_str() {
        "GetCallerIdentity" => {
            let account = account_of(request);
            format!(
                "<Arn>arn:{partition}:iam::{account}:user/tfrepro</Arn>\
                 <UserId>TFREPRO</UserId><Account>{account}</Account>"
            )
        }
        "AssumeRole" | "AssumeRoleWithWebIdentity" | "AssumeRoleWithSAML" | "GetSessionToken" => {
            let role = request.field("RoleArn").unwrap_or_default();
            let account = match regex!(r"^arn:[\w-]+:iam::([0-9]{12}):").captures(&role) {
                Some(found) => found[1].to_owned(),
                None => account_of(request),
            };
            format!(
                "<Credentials><AccessKeyId>{KEY_PREFIX}{account}</AccessKeyId>\
                 <SecretAccessKey>{SECRET_KEY}</SecretAccessKey><SessionToken>{SECRET_KEY}</SessionToken>\
                 <Expiration>{EXPIRATION}</Expiration></Credentials><AssumedRoleUser>\
                 <Arn>arn:{partition}:sts::{account}:assumed-role/tfrepro/tfrepro</Arn>\
                 <AssumedRoleId>TFREPRO:tfrepro</AssumedRoleId></AssumedRoleUser>"
            )
        }
        _ => return None,
    };
    let body = format!(
        "<{action}Response xmlns=\"https://sts.amazonaws.com/doc/2011-06-15/\">\
         <{action}Result>{result}</{action}Result></{action}Response>"
    );
    Some(text_response("text/xml", body))
}

/// The SDK's complaint that it could not decode a successful reply, if a step `printed` one.
pub(super) fn unreadable_reply(printed: &str) -> Option<String> {
    let complaint = regex!(
        r#"operation error ([\w ]+: \w+), https response error StatusCode: 2[0-9]{2}, [^\n]{0,200}?deserialization failed"#
    );
    Some(complaint.captures(printed)?[1].to_owned())
}

/// What the metadata service of an instance with a role replies at `path`.
fn metadata(path: &str) -> Response {
    let text = |body: &str| text_response("text/plain", body);
    let mut response = match path.trim_start_matches("/latest/").trim_end_matches('/') {
        "api/token" => text(SECRET_KEY),
        "meta-data/iam/security-credentials" => text("tfrepro"),
        "meta-data/iam/security-credentials/tfrepro" => json_response(&json!({
            "Code": "Success",
            "AccessKeyId": format!("{KEY_PREFIX}{DEFAULT_ACCOUNT}"),
            "SecretAccessKey": SECRET_KEY,
            "Token": SECRET_KEY,
            "Expiration": EXPIRATION,
        })),
        "meta-data/iam/info" => json_response(&json!({
            "Code": "Success",
            "InstanceProfileArn": format!("arn:aws:iam::{DEFAULT_ACCOUNT}:instance-profile/tfrepro"),
        })),
        "meta-data/instance-id" => text("i-00000000000000000"),
        "meta-data/placement/region" => text(DEFAULT_REGION),
        "dynamic/instance-identity/document" => {
            json_response(&json!({ "accountId": DEFAULT_ACCOUNT, "region": DEFAULT_REGION }))
        }
        _ => crate::network::response(http::StatusCode::NOT_FOUND, [], ""),
    };
    let lifetime = http::HeaderValue::from_static("21600");
    response
        .headers_mut()
        .insert("x-aws-ec2-metadata-token-ttl-seconds", lifetime);
    response
}
