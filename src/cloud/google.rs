//! Google Cloud: default credentials, the token endpoints and the metadata service.

use serde_json::json;

use super::{Credentials, Description, json_response, text_response};
use crate::network::{Request, Response};
use crate::text::regex;

const METADATA_HOST: &str = "metadata.google.internal";
pub(super) const DESCRIPTION: Description = Description {
    title: "Google Cloud",
    providers: &["google", "google-beta"],
    domains: &["googleapis.com", "accounts.google.com", METADATA_HOST],
};

const PROJECT: &str = "tfrepro-project";
const PROJECT_NUMBER: &str = "123456789012";
const EMAIL: &str = "tfrepro@tfrepro-project.iam.gserviceaccount.com";
const TOKEN: &str = "made-up";

pub(super) fn add_credentials(credentials: &mut Credentials) {
    let user = json!({
        "type": "authorized_user",
        "client_id": "tfrepro",
        "client_secret": TOKEN,
        "refresh_token": TOKEN,
    });
    let path = ".config/gcloud/application_default_credentials.json";
    credentials.home_files.push((path, user.to_string()));
    // Of the variables that the provider reads for each setting, these come last.
    credentials.set("CLOUDSDK_CORE_PROJECT", PROJECT);
    credentials.set("CLOUDSDK_COMPUTE_REGION", "us-central1");
    credentials.set("CLOUDSDK_COMPUTE_ZONE", "us-central1-a");
    credentials.set("GCE_METADATA_HOST", METADATA_HOST);
}

/// The reply to `request`, if it only signs in or asks about the caller or the project.
pub(super) fn sign_in(request: &Request) -> Option<Response> {
    let service = request.host.split('.').next()?;
    let path = request.head.uri.path();
    let project = regex!(r"^/v1/projects/([^/:]+)(/billingInfo)?$").captures(path);
    let is_read = request.head.method == http::Method::GET;
    let body = match (service, project) {
        ("oauth2" | "accounts" | "www" | "sts" | "metadata", _) if path.ends_with("/token") => {
            json!({ "access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600 })
        }
        ("metadata", _) => return Some(metadata(path)),
        ("openidconnect" | "www", _) if path.ends_with("/userinfo") => {
            json!({ "sub": PROJECT_NUMBER, "email": EMAIL, "email_verified": true })
        }
        ("iamcredentials", _) if path.ends_with(":generateAccessToken") => {
            json!({ "accessToken": TOKEN, "expireTime": "2099-01-01T00:00:00Z" })
        }
        ("cloudresourcemanager", Some(project)) if is_read => json!({
            "projectId": &project[1],
            "name": &project[1],
            "projectNumber": PROJECT_NUMBER,
            "lifecycleState": "ACTIVE",
        }),
        ("cloudbilling", Some(project)) if is_read => json!({ "projectId": &project[1] }),
        _ => return None,
    };
    Some(json_response(&body))
}

fn metadata(path: &str) -> Response {
    let value = match path.rsplit('/').next() {
        Some("project-id") => PROJECT,
        Some("numeric-project-id") => PROJECT_NUMBER,
        Some("email") => EMAIL,
        _ => return crate::network::response(http::StatusCode::NOT_FOUND, [], ""),
    };
    text_response("text/plain", value)
}
