//! Recordings of the real Azure and Google providers, and of names and ids that differ in each run.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::{Method, Response};
use serde_json::{Value, json};

use crate::cloud::{Cloud, Contents};
use crate::support::{Folder, Ran};
use crate::tfrepro;

const PRINCIPAL: &str = "7c0e51aa-3b1d-4f6e-9a42-5d8c1e2f3a4b";
const TENANT: &str = "1f9d7e23-6c4a-4b8e-8d15-0a2b3c4d5e6f";
const CLIENT: &str = "b4a8c6d2-9e1f-4a7b-b3c5-6d7e8f9a0b1c";
const SUBSCRIPTION: &str = "e5d3b1a9-2c4e-4f60-a8b7-9c0d1e2f3a4b";

fn reply(status: u16, body: &Value) -> Option<Response<String>> {
    let response = Response::builder().status(status);
    let response = response.header("content-type", "application/json");
    response.body(body.to_string()).ok()
}

/// Signs in, and deletes a resource group by a long-running operation. The object store does the rest.
fn azure(contents: &mut Contents, method: &Method, path: &str) -> Option<Response<String>> {
    if path.ends_with("/token") {
        let claims = json!({ "oid": PRINCIPAL, "tid": TENANT, "appid": CLIENT, "upn": "someone" });
        let [header, claims] = [json!({ "alg": "RS256", "typ": "JWT" }), claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        let token = format!("{header}.{claims}.c2lnbmVkIGJ5IHRoZSB0ZXN0IHNlcnZlcg");
        return reply(
            200,
            &json!({ "access_token": token, "token_type": "Bearer", "expires_in": 3599 }),
        );
    }
    if path.ends_with("/providers") || path.ends_with("/resources") {
        return reply(200, &json!({ "value": [] }));
    }
    let is_polled = path.contains("/operationresults/");
    let polls = contents
        .requests
        .iter()
        .filter(|line| line.contains("/operationresults/"));
    if method == Method::DELETE || (is_polled && polls.count() < 2) {
        contents.objects.remove(path);
        let operation = format!(
            "https://management.azure.com/subscriptions/{SUBSCRIPTION}/operationresults/eyJqb2JJZCI6IlJFU09VUkNFR1JPVVAifQ\
             ?api-version=2023-07-01&t=638712345678901234&s=Zk3x9Qa01zzP0m2Hh77abW5vLr8TcYdN4eUg6"
        );
        let accepted = Response::builder().status(202).header("retry-after", "1");
        return accepted
            .header("location", operation)
            .body(String::new())
            .ok();
    }
    if is_polled {
        return reply(200, &json!({}));
    }
    (method == Method::GET && contents.objects.contains_key(path)).then(|| {
        reply(
            200,
            &json!({ "id": path, "name": "orders", "location": "westeurope" }),
        )
    })?
}

#[test]
fn an_azure_recording_replays_with_its_long_running_operation() {
    let folder = Folder::with_scenario(
        r#"
matrix: { image: ubuntu, terraform: 1.9.8, hashicorp/azurerm: 4.74.0 }
cloud: azure
env: { ARM_PROVIDER_ENHANCED_VALIDATION: "false" }
files:
  main.tf: |
    provider "azurerm" {
      features {}
    }
    data "azurerm_client_config" "me" {}
    resource "azurerm_resource_group" "main" {
      name     = "orders"
      location = "westeurope"
    }
    output "me" { value = data.azurerm_client_config.me.object_id }
steps: [apply, destroy]
"#,
    );
    let cloud = Cloud::start();
    cloud.contents().special = Some(azure);
    let variables = [
        ("ARM_TENANT_ID", TENANT),
        ("ARM_CLIENT_ID", CLIENT),
        ("ARM_SUBSCRIPTION_ID", SUBSCRIPTION),
        ("ARM_CLIENT_SECRET", "Zq8~mintedBy.TheHost_77x"),
    ];
    let mut record = tfrepro(&folder, "record s.yaml -o r.yaml --allow-write --fast");
    for host in ["login.microsoftonline.com", "management.azure.com"] {
        record.arg(format!("--allow-host={host}=http://{}", cloud.address));
    }
    for (name, value) in variables {
        record.args(["--pass-env", name]).env(name, value);
    }
    Ran::of(&mut record)
        .exits(0)
        .says("it has the same outcome");

    let recording = folder.read("r.yaml");
    assert!(recording.contains("/operationresults/") && !recording.contains("\ncloud:"));
    let token = regex::Regex::new(r"eyJ[\w-]+\.(eyJ[\w-]+)\.").unwrap();
    let claims = BASE64_URL_SAFE_NO_PAD.decode(&token.captures(&recording).unwrap()[1]);
    let everything = recording + &String::from_utf8(claims.unwrap()).unwrap();
    for real in variables
        .map(|(_, value)| value)
        .iter()
        .chain(&[PRINCIPAL, "someone"])
    {
        assert!(!everything.contains(real), "{real} is in {everything}");
    }
}

/// Signs in, and creates a network by a long-running operation.
fn google(contents: &mut Contents, method: &Method, path: &str) -> Option<Response<String>> {
    let polls = contents
        .requests
        .iter()
        .filter(|line| line.contains("/operations/"));
    let operation = |status| json!({ "name": "operation-1735689600000-62a9b1c3d4e5f-0a1b2c3d", "status": status });
    let body = match path.rsplit('/').next()? {
        "token" => {
            json!({ "access_token": "ya29.c0AfB7xQ2mLk9ZpT4vWn8RsYd3Hj6", "expires_in": 3599 })
        }
        "userinfo" => json!({ "email": "deploy@example.com" }),
        _ if method != Method::GET => operation("RUNNING"),
        _ if path.contains("/operations/") => {
            operation(if polls.count() < 2 { "RUNNING" } else { "DONE" })
        }
        name => json!({ "name": name }),
    };
    reply(200, &body)
}

#[test]
fn a_google_recording_replays_with_a_current_key_file() {
    let folder = Folder::with_scenario(
        r#"
matrix: { image: ubuntu, terraform: 1.9.8, hashicorp/google: 7.33.0 }
env: { GCE_METADATA_HOST: metadata.test }
hosts: { metadata.test: { routes: [{ response: { status: 404 } }] } }
files:
  main.tf: |
    provider "google" { project = "acme-prod-481516" }
    resource "google_compute_network" "main" { name = "orders" }
    output "id" { value = google_compute_network.main.id }
steps: [apply]
"#,
    );
    let cloud = Cloud::start();
    cloud.contents().special = Some(google);
    let key = json!({
        "type": "service_account",
        "project_id": "acme-prod-481516",
        "private_key_id": "3f7a9c1e5b2d8f4a6c0e9b7d1f3a5c8e2b4d6f0a",
        "private_key": format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", include_str!("../../src/secrets/keys/rsa-pkcs8.txt").trim()),
        "client_email": "deploy@acme-prod-481516.iam.gserviceaccount.com",
        "token_uri": "https://oauth2.googleapis.com/token",
        "universe_domain": "googleapis.com",
    });
    let arguments = format!(
        "record s.yaml -o r.yaml --allow-write --fast --pass-env GOOGLE_CREDENTIALS --allow-host *.googleapis.com=http://{}",
        cloud.address
    );
    let mut record = tfrepro(&folder, &arguments);
    Ran::of(record.env("GOOGLE_CREDENTIALS", key.to_string()))
        .exits(0)
        .says("it has the same outcome");
    let recording = folder.read("r.yaml");
    assert!(recording.contains("/operations/") && !recording.contains("3f7a9c1e5b2d"));
}

#[test]
fn random_names_and_minted_ids_are_paired() {
    let folder = Folder::with_scenario(
        r#"
matrix: { image: ubuntu, terraform: 1.9.8, hashicorp/aws: 5.67.0, hashicorp/random: 3.9.0 }
cloud: aws
watch: [errors, changes]
files:
  main.tf: |
    resource "random_id" "suffix" { byte_length = 4 }
    resource "random_pet" "name" {}
    resource "aws_cloudwatch_log_group" "app" { name = "app-${random_id.suffix.hex}" }
    resource "aws_s3_bucket" "app" { bucket = "app-${random_pet.name.id}" }
    resource "aws_api_gateway_rest_api" "api" { name = "orders" }
    resource "aws_api_gateway_method" "get" {
      rest_api_id   = aws_api_gateway_rest_api.api.id
      resource_id   = aws_api_gateway_rest_api.api.root_resource_id
      http_method   = "GET"
      authorization = "NONE"
    }
steps: [apply]
"#,
    );
    let record = |flags: &str| {
        Ran::of(&mut tfrepro(
            &folder,
            &format!("record s.yaml -o r.yaml --fast {flags}"),
        ))
    };
    record("").exits(0).says("it has the same outcome");
    let recording = folder.read("r.yaml");
    record("--extend").exits(0).says("with 0 new exchanges");
    assert_eq!(folder.read("r.yaml"), recording);
}
