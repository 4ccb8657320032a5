//! Azure: a service principal, its tokens, and what the provider reads before any resource.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::{Credentials, Description, Settings, json_response};
use crate::network::{Request, Response};
use crate::text::regex;

const LOGIN_HOST: &str = "login.microsoftonline.com";
pub(super) const DESCRIPTION: Description = Description {
    title: "Azure",
    providers: &["azurerm", "azuread", "azapi"],
    domains: &[
        LOGIN_HOST,
        "graph.microsoft.com",
        "azure.com",
        "azure.net",
        "windows.net",
    ],
};

const SUBSCRIPTION: &str = "00000000-0000-4000-a000-000000000001";
const TENANT: &str = "00000000-0000-4000-a000-000000000002";
const CLIENT: &str = "00000000-0000-4000-a000-000000000003";
const PRINCIPAL: &str = "00000000-0000-4000-a000-000000000004";
/// The start of 2099, in seconds since 1970.
const EXPIRATION: u64 = 4_070_908_800;

pub(super) fn add_credentials(credentials: &mut Credentials, settings: &Settings) {
    credentials.set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
    credentials.set("ARM_TENANT_ID", TENANT);
    credentials.set("ARM_CLIENT_ID", CLIENT);
    // The provider tries a secret before a managed identity, OIDC and the CLI.
    credentials.set("ARM_CLIENT_SECRET", "made-up");
    let identity_endpoint = format!("http://{LOGIN_HOST}/{TENANT}/oauth2/token");
    credentials.set("ARM_MSI_ENDPOINT", identity_endpoint);
    // Version 3 fails unless every resource provider is listed, and version 4 warns of this setting.
    if settings.runs_release("azurerm", regex!(r"^[0-3]\.")) {
        credentials.set("ARM_SKIP_PROVIDER_REGISTRATION", "true");
    }
    // That validation asks which locations exist, and is skipped if it gets no answer.
    credentials.set("ARM_PROVIDER_ENHANCED_VALIDATION", "false");
}

/// The reply to `request`, if it only signs in or asks about the caller or the subscription.
pub(super) fn sign_in(request: &Request) -> Option<Response> {
    let path = request.head.uri.path().to_ascii_lowercase();
    let is_read = request.head.method == http::Method::GET;
    let body = match request.host.as_str() {
        LOGIN_HOST => login(&path, request)?,
        "management.azure.com" if is_read => management(&path)?,
        "graph.microsoft.com" | "graph.windows.net"
            if is_read
                && path.ends_with("/serviceprincipals")
                && request.target().contains(CLIENT) =>
        {
            json!({ "value": [{ "id": PRINCIPAL, "objectId": PRINCIPAL, "appId": CLIENT }] })
        }
        _ => return None,
    };
    Some(json_response(&body))
}

fn login(path: &str, request: &Request) -> Option<Value> {
    let tenant = path.split('/').nth(1)?;
    let authority = format!("https://{LOGIN_HOST}/{tenant}");
    if path.ends_with("/openid-configuration") {
        return Some(json!({
            "issuer": format!("{authority}/v2.0"),
            "authorization_endpoint": format!("{authority}/oauth2/v2.0/authorize"),
            "token_endpoint": format!("{authority}/oauth2/v2.0/token"),
        }));
    }
    if !path.ends_with("/token") {
        return None;
    }
    // The provider reads who it is from the token's claims, and does not check the signature.
    let client = request.field("client_id").unwrap_or(CLIENT.to_owned());
    let claims = json!({ "oid": PRINCIPAL, "tid": tenant, "appid": client, "exp": EXPIRATION });
    let [header, claims] = [json!({ "alg": "none", "typ": "JWT" }), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    Some(json!({
        "access_token": format!("{header}.{claims}.bWFkZS11cA"),
        "token_type": "Bearer",
        "expires_in": 3600,
        "expires_on": EXPIRATION.to_string(),
    }))
}

fn management(path: &str) -> Option<Value> {
    let found = regex!(r"^/subscriptions/([^/]+)(/providers)?/?$").captures(path)?;
    if found.get(2).is_some() {
        // With no resource provider listed, there is none to register.
        return Some(json!({ "value": [] }));
    }
    Some(json!({
        "id": format!("/subscriptions/{}", &found[1]),
        "subscriptionId": &found[1],
        "tenantId": TENANT,
        "displayName": "tfrepro",
        "state": "Enabled",
    }))
}
