//! `cloud`: made-up credentials, the sign-in endpoints and the emulators.

use serde_json::Value;

use crate::support::{Folder, each};
use crate::{assert_finding, cell, printed, shell};

/// A shell function that calls an AWS service: `aws SERVICE FORM`. No provider is needed for it.
const AWS: &str = r#"aws() {
  get --header "Authorization: AWS4-HMAC-SHA256 Credential=key/20240101/us-east-1/$1/aws4_request," \
    --post-data "$2" "http://$1.us-east-1.amazonaws.com/" | tr -d '\n'; echo
}
"#;

fn kinds(cell: &Value) -> Vec<&str> {
    let kinds = cell["finding_kinds"].as_array().into_iter().flatten();
    // The signature in the `aws` function is redacted from the log.
    let kinds = kinds.filter(|kind| *kind != "secrets-redacted");
    kinds.filter_map(Value::as_str).collect()
}

fn unavailable(scenario: &str) -> Value {
    let mut result = Folder::with_scenario(scenario).json("run s.yaml", 3);
    assert_eq!(result["cells"][0]["status"], "unavailable");
    result["cells"][0].take()
}

#[test]
fn signing_in_starts_no_emulator() {
    let script = r#"
aws sts Action=GetCallerIdentity
get $AWS_EC2_METADATA_SERVICE_ENDPOINT/latest/meta-data/placement/region
grep -c '^\[' ~/.aws/credentials; echo $AWS_DEFAULT_REGION"#;
    let rest = "env: { AWS_PROFILE: team, AWS_DEFAULT_REGION: eu-west-1 }";
    let cell = cell(&shell(rest, &format!("{AWS}{script}")), "--cloud aws");
    let lines = printed(&cell);
    assert!(lines[0].contains("<Account>123456789012<"), "{lines:?}");
    assert_eq!(lines[1..], ["us-east-1 200", "2", "eu-west-1"]);
    assert_eq!(kinds(&cell), [""; 0]);
}

#[rstest::rstest]
fn each_cell_finds_the_emulator_empty_and_is_labelled(
    #[values("embedded", "docker")] engine: &str,
) {
    let script = r#"
aws sns Action=ListTopics | grep -c orders
aws sns 'Action=CreateTopic&Name=orders' >/dev/null
aws sns Action=ListTopics | grep -c orders"#;
    let rest = "cloud: aws\nvariants: { a: {}, b: {}, c: {}, d: {}, e: {} }";
    let folder = Folder::with_scenario(&shell(rest, &format!("{AWS}{script}")));
    let result = folder.json(&format!("run s.yaml --jobs 1 --engine {engine}"), 0);
    for cell in result["cells"].as_array().unwrap() {
        assert_eq!(printed(cell), ["0", "1"]);
        assert_eq!(kinds(cell), ["emulated"]);
        assert_finding(cell, "AWS was emulated by moto");
    }
}

#[test]
fn what_moto_would_silently_get_wrong_is_corrected() {
    let script = r#"
aws iam 'Action=GetPolicy&PolicyArn=arn:aws:iam::aws:policy/ReadOnlyAccess'
vpc=$(aws ec2 'Action=CreateVpc&CidrBlock=10.0.0.0/16' | grep -o 'vpc-[0-9a-f]\{8,\}' | head -1)
made=$(aws ec2 "Action=CreateSubnet&VpcId=$vpc&CidrBlock=10.0.0.0/24&Ipv6CidrBlock=2001:db8::/64")
subnet=$(echo "$made" | grep -o 'subnet-[0-9a-f]\{8,\}' | head -1)
block=$(echo "$made" | grep -o 'subnet-cidr-assoc-[0-9a-f]*')
aws ec2 "Action=ModifySubnetAttribute&SubnetId=$subnet&EnableDns64.Value=true" >/dev/null
aws ec2 "Action=ModifySubnetAttribute&SubnetId=$subnet&PrivateDnsHostnameTypeOnLaunch=resource-name" >/dev/null
aws ec2 "Action=DescribeSubnets&Filter.1.Name=ipv6-cidr-block-association.association-id&Filter.1.Value.1=$block""#;
    let cell = cell(&shell("cloud: aws", &format!("{AWS}{script}")), "");
    let lines = printed(&cell);
    assert!(
        lines[0].contains("<PolicyName>ReadOnlyAccess<"),
        "{lines:?}"
    );
    for part in [
        "<enableDns64>true<",
        "<hostnameType>resource-name<",
        "<state>associated<",
        "<enableResourceNameDnsAAAARecord>false<",
    ] {
        assert!(lines[1].contains(part), "{part} is not in {lines:?}");
    }
    assert_eq!(lines[1].matches("<subnetId>").count(), 1);
}

#[test]
fn cloudwatch_is_answered_in_cbor() {
    let script = r#"
cbor() {
  printf "$2" >body
  get --header 'Authorization: AWS4-HMAC-SHA256 Credential=key/20240101/us-east-1/monitoring/aws4_request,' --post-file body \
    "http://monitoring.us-east-1.amazonaws.com/service/GraniteServiceVersion20100801/operation/$1" | tr -cd A-Za-z; echo
}
cbor PutDashboard '\242\155DashboardName\146orders\155DashboardBody\142{}'
cbor GetDashboard '\241\155DashboardName\146orders'"#;
    let cell = cell(&shell("cloud: aws", script), "");
    // In CBOR, `f` announces a text of six bytes.
    assert!(
        printed(&cell)[1].contains("DashboardNameforders"),
        "{cell:#}"
    );
}

#[test]
fn a_route_overrides_one_reply_and_leaves_the_rest_to_the_emulator() {
    let rest = "cloud: aws\nhosts:\n  sns.us-east-1.amazonaws.com:\n    routes:\n    \
                - { request: { body: ListTopics }, response: { body: odd } }";
    let script = "aws sns Action=ListTopics\naws sns 'Action=CreateTopic&Name=orders'";
    let cell = cell(&shell(rest, &format!("{AWS}{script}")), "");
    let lines = printed(&cell);
    assert_eq!(lines[0], "odd 200");
    assert!(lines[1].contains(":123456789012:orders<"), "{lines:?}");
}

#[rstest::rstest]
#[case(
    "aws",
    "aws sns Action=Levitate",
    "moto 5.1.22 lacks Levitate at sns.us-east-1"
)]
#[case(
    "aws",
    "aws sns Action=CreateTopic",
    "moto 5.1.22 failed on CreateTopic"
)]
#[case(
    "aws",
    "get http://s3.amazonaws.com/moto-api/data.json",
    "lacks GET s3.amazonaws.com/moto-api"
)]
#[case(
    "google",
    "get http://pubsub.googleapis.com/v1/t",
    "no emulator of Google Cloud to answer GET pubsub"
)]
#[case(
    "aws",
    "aws sns Action=ListTopics; echo 'operation error SNS: ListTopics, https response error StatusCode: 200, \
     RequestID: 1, deserialization failed'; false",
    "cannot read (SNS: ListTopics)"
)]
#[case(
    "aws",
    "get http://b.s3.amazonaws.com/?metrics",
    "lacks GET b.s3.amazonaws.com/"
)]
fn what_no_emulator_answers_is_named_and_is_no_outcome(
    #[case] cloud: &str,
    #[case] script: &str,
    #[case] reason: &str,
) {
    let scenario = shell(&format!("cloud: {cloud}"), &format!("{AWS}{script}"));
    assert_finding(&unavailable(&scenario), reason);
}

/// The script goes on trying, as a provider does.
#[test]
fn a_request_that_nothing_answers_stops_the_cell_at_once() {
    let scenario = r#"
matrix: { image: alpine, terraform: 1.9.8 }
cloud: google
files: {}
steps:
  - shell: echo first
  - shell: for try in 1 2 3 4 5; do wget -q http://pubsub.googleapis.com/v1/t; sleep 2; done; echo "gave""up"
  - shell: echo last
"#;
    let (folder, name) = (Folder::new(), format!("stopped{}", rand::random::<u32>()));
    folder.write(&format!("{name}.yaml"), scenario);
    let result = folder.json(&format!("run {name}.yaml"), 3);
    assert_finding(
        &result["cells"][0],
        "to answer GET pubsub.googleapis.com/v1/t",
    );

    let store = tfrepro::store::Store::default_root().unwrap();
    let store = std::env::var_os("TFREPRO_CACHE").map_or(store, Into::into);
    let mut logs = walkdir::WalkDir::new(store.join("runs"))
        .into_iter()
        .flatten();
    let log = logs.find(|log| log.file_name().to_string_lossy().contains(&name));
    let log = std::fs::read_to_string(log.unwrap().path()).unwrap();
    assert!(
        log.contains("\nfirst\n") && log.contains("[stopped: "),
        "{log}"
    );
    assert!(!log.contains("gaveup") && !log.contains("last"), "{log}");
}

/// SNS posts a message to its subscribers, so the emulator itself opens a connection here.
#[test]
fn the_emulator_cannot_reach_the_host() {
    let host = crate::cloud::Cloud::start();
    let topic = "TopicArn=arn:aws:sns:us-east-1:123456789012:t";
    let script = format!(
        "{AWS}aws sns 'Action=CreateTopic&Name=t'\n\
         aws sns 'Action=Subscribe&{topic}&Protocol=http&Endpoint=http://{}/'\n\
         aws sns 'Action=Publish&{topic}&Message=hello'",
        host.address
    );
    assert_finding(
        &unavailable(&shell("cloud: aws", &script)),
        "ConnectionError",
    );
    assert_eq!(host.contents().requests, [""; 0]);
}

#[test]
fn an_emulator_that_passes_a_cells_limits_is_named() {
    let folder = Folder::with_scenario(&shell(
        "cloud: aws",
        &format!("{AWS}aws ec2 Action=DescribeVpcs"),
    ));
    folder.write("matrix.yaml", "limits: { memory: 48MiB }");
    let result = folder.json("run s.yaml", 3);
    assert_finding(&result["cells"][0], "the emulator moto");
}

#[test]
fn a_granted_host_takes_the_place_of_the_cloud() {
    let real = crate::cloud::Cloud::start();
    real.put("/", "real");
    let scenario = shell(
        "cloud: aws",
        "get http://sts.amazonaws.com/; ls -A ~ | grep -c aws; true",
    );
    let grant = format!(
        "--allow-write --allow-host *.amazonaws.com=http://{}",
        real.address
    );
    assert_eq!(printed(&cell(&scenario, &grant)), ["real 200", "0"]);
}

#[test]
fn a_recording_of_the_emulator_needs_none() {
    let script = "aws sns 'Action=CreateTopic&Name=orders' >/dev/null\naws sns Action=ListTopics | grep -c orders\n\
                  [ -z \"$MORE\" ] || aws sns Action=ListSubscriptions >/dev/null";
    let rest =
        "variants: { plain: {}, more: { env: { MORE: yes } } }\nreported: { variant: plain }";
    let folder = Folder::with_scenario(&shell(rest, &format!("{AWS}{script}")));
    folder.run("record s.yaml -o r.yaml --cloud aws").exits(0);
    let replayed = folder.json("run r.yaml", 3);
    assert_eq!(each(&replayed["cells"], "status"), ["ok", "unavailable"]);
    assert_eq!(printed(&replayed["cells"][0]), ["1"]);
    assert_eq!(kinds(&replayed["cells"][0]), [""; 0]);

    let findings = replayed["cells"][1]["findings"][0].as_str().unwrap();
    let (_, advice) = findings.split_once("the same grants and ").unwrap();
    folder
        .run(&format!("record s.yaml --cloud aws {advice}"))
        .exits(0);
    folder.run("run r.yaml").exits(0);
}

#[test]
fn a_run_that_lacks_the_key_says_so_and_new_writes_it() {
    let folder = Folder::new();
    let configuration = "provider \"aws\" {\n  region = \"eu-west-1\"\n  profile = \"team\"\n  \
        assume_role { role_arn = \"arn:aws:iam::210987654321:role/deploy\" }\n}\n\
        data \"aws_caller_identity\" \"me\" {}\n\
        output \"account\" { value = data.aws_caller_identity.me.account_id }\n";
    folder.write("infra/main.tf", configuration);
    let versions = "--fast --set image=ubuntu --set terraform=1.9.8 --set hashicorp/aws=5.67.0";
    // The profile is missing, so the provider stops before it looks for a metadata service.
    let without = folder.json(&format!("run infra {versions}"), 0);
    assert_eq!(kinds(&without["cells"][0])[0], "cloud-needed");
    assert_finding(&without["cells"][0], "--cloud aws");

    folder
        .run(&format!("new infra -o s.yaml {versions}"))
        .exits(0);
    assert!(folder.read("s.yaml").contains("\ncloud: aws\n"));
    folder
        .run("run s.yaml")
        .exits(0)
        .says("output account = \"210987654321\"");
}

#[test]
fn the_objects_of_a_planted_state_are_created_first() {
    let scenario = r#"
matrix: { image: ubuntu, terraform: 1.9.8, hashicorp/aws: 5.67.0 }
cloud: aws
files:
  main.tf: |
    variable "block" {}
    resource "aws_vpc" "main" { cidr_block = var.block }
  terraform.tfstate: |
    { "version": 4, "terraform_version": "1.9.8", "serial": 1, "lineage": "a", "resources": [{
      "mode": "managed", "type": "aws_vpc", "name": "main",
      "provider": "provider[\"registry.terraform.io/hashicorp/aws\"]",
      "instances": [{ "schema_version": 1, "attributes": { "id": "vpc-0a1b2c3d4e5f60718", "cidr_block": "10.1.0.0/16" } }] }] }
steps: [plan -var block=10.1.0.0/16]
expect: [{ status: ok, changes: {} }]
"#;
    assert_finding(
        &cell(scenario, "--fast"),
        "aws_vpc.main was first created in the emulator",
    );
}

#[test]
fn a_kubernetes_resource_and_a_helm_release_apply() {
    let scenario = r#"
matrix: { image: ubuntu, terraform: 1.9.8, hashicorp/kubernetes: [2.25.2, 2.26.0], hashicorp/helm: 2.17.0 }
cloud: kubernetes
files:
  main.tf: |
    provider "kubernetes" {
      config_path    = "~/.kube/config"
      config_context = "production"
    }
    resource "helm_release" "app" {
      name  = "app"
      chart = "./chart"
    }
    data "kubernetes_config_map" "of_chart" {
      metadata { name = helm_release.app.metadata[0].name }
    }
    resource "kubernetes_config_map" "copy" {
      metadata { name = "copy" }
      data = data.kubernetes_config_map.of_chart.data
    }
    output "copied" { value = kubernetes_config_map.copy.data.greeting }
  chart/Chart.yaml: "{ apiVersion: v2, name: chart, version: 1.0.0 }"
  chart/templates/map.yaml: "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: app }\ndata: { greeting: hello }\n"
steps: [apply]
expect: [{ status: ok, outputs: { copied: hello } }]
"#;
    // Both cells create the same names, which works only if each has an empty cluster.
    let result = Folder::with_scenario(scenario).json("run s.yaml --jobs 1", 0);
    assert_eq!(each(&result["cells"], "status"), ["ok", "ok"]);
    assert_finding(
        &result["cells"][1],
        "Kubernetes was emulated by kube-apiserver",
    );
}

#[rstest::rstest]
#[case::google(
    "google",
    "hashicorp/google: 7.33.0",
    "google_pubsub_topic.main",
    r#"resource "google_pubsub_topic" "main" { name = "orders" }"#
)]
#[case::azure(
    "azure",
    "hashicorp/azurerm: 4.74.0",
    "azurerm_resource_group.main",
    "provider \"azurerm\" {\n features {}\n}\n\
     resource \"azurerm_resource_group\" \"main\" {\n name = \"orders\"\n location = \"westeurope\"\n}"
)]
fn an_unedited_configuration_plans(
    #[case] cloud: &str,
    #[case] provider: &str,
    #[case] address: &str,
    #[case] configuration: &str,
) {
    let scenario = format!(
        "matrix: {{ image: ubuntu, terraform: 1.9.8, {provider} }}\ncloud: {cloud}\nfiles: {{ main.tf: {} }}\n\
         expect: [{{ status: ok, changes: {{ {address}: create }} }}]",
        Value::from(configuration)
    );
    assert_eq!(kinds(&cell(&scenario, "")), [""; 0]);
}
