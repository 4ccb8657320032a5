//! The real AWS provider, with moto as the cloud.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use itertools::Itertools;
use serde_json::json;

use crate::cloud::wait_until;
use crate::support::{Folder, Ran, each, repository};
use crate::tfrepro;

const SCENARIO: &str = r#"
matrix: { image: ubuntu, terraform: 1.5.7, hashicorp/aws: ">= 5.64.0, <= 5.67.0" }
reported: { hashicorp/aws: 5.65.0 }
files:
  main.tf: |
    provider "aws" { region = "us-east-1" }
    variable "tfrepro_id" {}
    resource "aws_s3_bucket" "main" { bucket = var.tfrepro_id }
    resource "aws_iam_role" "main" {
      name_prefix = "app-"
      assume_role_policy = jsonencode({
        Version   = "2012-10-17"
        Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
      })
    }
    resource "aws_vpc" "main" {
      cidr_block = "10.1.0.0/16"
      tags       = { Name = "main", Team = "a", Stage = "b" }
    }
    output "made" { value = [aws_s3_bucket.main.arn, aws_vpc.main.arn] }
steps: [apply]
"#;

/// A moto server on loopback, which logs to `moto.log`.
struct Moto {
    process: Child,
    address: SocketAddr,
}

impl Moto {
    fn start(folder: &Folder) -> Self {
        let server = Ran::of(&mut Command::new(repository("scripts/moto")))
            .exits(0)
            .stdout;
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let mut moto = Command::new(server.trim());
        moto.args(["-H", "127.0.0.1", "-p", &address.port().to_string()])
            .env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false");
        let log = std::fs::File::create(folder.path("moto.log")).unwrap();
        let process = moto.stdout(Stdio::null()).stderr(log).spawn().unwrap();
        wait_until(|| TcpStream::connect(address).is_ok());
        Self { process, address }
    }

    /// Runs Python with boto3 clients of this server, and returns what it prints.
    fn python(&self, script: &str) -> String {
        let server = Ran::of(&mut Command::new(repository("scripts/moto")))
            .exits(0)
            .stdout;
        let clients = format!(
            "import boto3\ns3, ssm, ec2 = [boto3.client(name, 'us-east-1', endpoint_url='http://{}', \
             aws_access_key_id='test', aws_secret_access_key='test') for name in ('s3', 'ssm', 'ec2')]\n",
            self.address
        );
        let python = std::path::Path::new(server.trim()).with_file_name("python");
        Ran::of(Command::new(python).arg("-c").arg(clients + script))
            .exits(0)
            .stdout
    }
}

impl Drop for Moto {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

const CREATE_LIVE_OBJECTS: &str = r#"
s3.create_bucket(Bucket='prod')
s3.put_bucket_policy(Bucket='prod', Policy='{"Version":"2012-10-17","Statement":[{"Sid":"Live"}]}')
ssm.put_parameter(Name='/prod/db', Type='SecureString', Value='LiveValue7Qx2Lm')
group = ec2.create_security_group(GroupName='prod', Description='prod')['GroupId']
ec2.authorize_security_group_ingress(GroupId=group, IpProtocol='tcp', FromPort=22, ToPort=22, CidrIp='10.0.0.0/8')
print(group, end='')"#;

const DESCRIBE_LIVE_OBJECTS: &str = r#"
print(s3.get_bucket_policy(Bucket='prod')['Policy'])
print(ssm.get_parameter(Name='/prod/db', WithDecryption=True)['Parameter'])
print(ec2.describe_security_groups(GroupNames=['prod'])['SecurityGroups'])"#;

const LIVE_PROVIDER: &str = "provider \"aws\" { region = \"us-east-1\" }\n";
const LIVE_POLICY: &str = r#"resource "aws_s3_bucket_policy" "main" {
  bucket = "prod"
  policy = jsonencode({ Version = "2012-10-17", Statement = [{ Sid = "Changed" }] })
}
"#;
const LIVE_PARAMETER: &str = r#"resource "aws_ssm_parameter" "main" {
  name      = "/prod/db"
  type      = "SecureString"
  value     = "LiveValue7Qx2Lm"
  overwrite = true
}
"#;
const LIVE_RULE: &str = r#"resource "aws_security_group_rule" "main" {
  security_group_id = "GROUP"
  type              = "ingress"
  protocol          = "tcp"
  from_port         = 22
  to_port           = 22
  cidr_blocks       = ["10.0.0.0/8"]
}
"#;
const HANG: &str = r#"resource "terraform_data" "hang" {
  provisioner "local-exec" { command = "sleep 900" }
}
"#;

fn live_state(group: &str) -> String {
    let resource = |kind: &str, version: u8, attributes| {
        json!({
            "mode": "managed", "type": kind, "name": "main",
            "provider": "provider[\"registry.terraform.io/hashicorp/aws\"]",
            "instances": [{ "schema_version": version, "attributes": attributes }],
        })
    };
    let rule = json!({
        "id": "sgrule-1", "security_group_id": group, "type": "ingress", "protocol": "tcp",
        "from_port": 22, "to_port": 22, "cidr_blocks": ["10.0.0.0/8"], "self": false,
    });
    let resources = [
        resource(
            "aws_s3_bucket_policy",
            0,
            json!({ "id": "prod", "bucket": "prod" }),
        ),
        resource(
            "aws_ssm_parameter",
            0,
            json!({ "id": "/prod/db", "name": "/prod/db", "value": "LiveValue7Qx2Lm" }),
        ),
        resource("aws_security_group_rule", 2, rule),
    ];
    json!({ "version": 4, "terraform_version": "1.5.7", "serial": 1, "lineage": "a", "resources": resources })
        .to_string()
}

#[test]
fn a_policy_a_parameter_and_a_rule_that_existed_are_unchanged_after_every_flow() {
    let folder = Folder::new();
    let moto = Moto::start(&folder);
    let group = moto.python(CREATE_LIVE_OBJECTS);
    let before = moto.python(DESCRIBE_LIVE_OBJECTS);
    let rule = LIVE_RULE.replace("GROUP", &group);
    folder.write(
        "managed/main.tf",
        [LIVE_PROVIDER, LIVE_POLICY, LIVE_PARAMETER, &rule].concat(),
    );
    folder.write("managed/terraform.tfstate", live_state(&group));
    // These folders have no state, so nothing but the provider can tell that their objects exist.
    folder.write("policy/main.tf", [LIVE_PROVIDER, LIVE_POLICY].concat());
    folder.write(
        "parameter/main.tf",
        [LIVE_PROVIDER, LIVE_PARAMETER].concat(),
    );
    folder.write("rule/main.tf", [LIVE_PROVIDER, &rule, HANG].concat());
    let state = "--state aws_s3_bucket_policy.main --state aws_ssm_parameter.main --state aws_security_group_rule.main";
    let flows = [
        (
            format!("managed {state} -- terraform plan"),
            "",
            "it has the same outcome",
        ),
        (
            format!("managed {state} -- terraform apply"),
            "",
            "unless you pass --allow-write",
        ),
        (
            format!("managed {state} -- terraform apply"),
            "--allow-write",
            "it would update",
        ),
        (
            format!("managed {state} -- terraform apply"),
            "--allow-destroy",
            "made-up values",
        ),
        (
            format!("managed {state} -- terraform destroy"),
            "--allow-write",
            "it would destroy",
        ),
        (
            "managed -- terraform apply".to_owned(),
            "--allow-write",
            "already has it",
        ),
        (
            "policy -- terraform apply".to_owned(),
            "--allow-write",
            "prod already exists",
        ),
        (
            "parameter -- terraform apply".to_owned(),
            "--allow-write",
            "/prod/db already exists",
        ),
        (
            "rule -- terraform apply".to_owned(),
            "--allow-write",
            "timeout",
        ),
    ];
    for (capture, grant, want) in flows {
        let versions = "--set terraform=1.5.7 --set hashicorp/aws=5.65.0 --set image=ubuntu";
        folder
            .run(&format!("new -o s.yaml --force {versions} {capture}"))
            .exits(0);
        let mut command = "record s.yaml -o r.yaml --force";
        if want == "timeout" {
            folder.write("s.yaml", folder.read("s.yaml") + "timeout: 40s\n");
            command = "run s.yaml";
        }
        let credentials = "--pass-env AWS_ACCESS_KEY_ID --pass-env AWS_SECRET_ACCESS_KEY";
        let arguments = format!(
            "{command} --allow-host *.amazonaws.com=http://{} {credentials} {grant}",
            moto.address
        );
        let mut command = tfrepro(&folder, &arguments);
        command
            .env("AWS_ACCESS_KEY_ID", "access-key-of-the-test")
            .env("AWS_SECRET_ACCESS_KEY", "secret-key-of-the-test");
        Ran::of(&mut command).says(want);
        assert_eq!(
            moto.python(DESCRIBE_LIVE_OBJECTS),
            before,
            "after {capture} {grant}"
        );
    }
}

#[test]
fn a_bucket_a_role_and_a_vpc_replay_on_neighbouring_versions() {
    let folder = Folder::with_scenario(SCENARIO);
    let moto = Moto::start(&folder);
    let address = moto.address;

    // In pieces, so that no scanner takes this file for a leak.
    let credentials = [
        ("AWS_ACCESS_KEY_ID", ["AKIA", "QW3RT5YU7IO2PL4K"].concat()),
        (
            "AWS_SECRET_ACCESS_KEY",
            ["p1anted/SecretKey+", "0123456789abcdefghijKL"].concat(),
        ),
        (
            "AWS_SESSION_TOKEN",
            ["P1antedSession", "Token//0123456789=="].concat(),
        ),
    ];
    let passed = credentials
        .iter()
        .map(|(name, _)| format!("--pass-env {name}"))
        .join(" ");
    let arguments = format!(
        "record s.yaml -o r.yaml --allow-host *.amazonaws.com=http://{address} {passed} --allow-write"
    );
    let ran = Ran::of(tfrepro(&folder, &arguments).envs(credentials.clone())).exits(0);
    assert!(
        !ran.says("it has the same outcome:\n  ok")
            .stderr
            .contains("left these")
    );
    drop(moto);
    assert!(
        folder.read("moto.log").contains("DELETE /"),
        "the bucket was not destroyed"
    );

    let text = folder.read("r.yaml");
    let secrets = credentials.iter().map(|(_, value)| &value[4..14]);
    for secret in secrets.chain(["123456789012", "Signature"]) {
        assert!(!text.contains(secret), "{secret} is in the file");
    }
    let cells = Ran::of(&mut tfrepro(&folder, "run r.yaml --format json"))
        .exits(0)
        .json()["cells"]
        .take();
    assert_eq!(each(&cells, "status"), ["ok"; 4]);
    assert!(each(&cells, "outcome").iter().all_equal());
    assert_eq!(
        cells[0]["steps"][0]["outputs"]["made"][0],
        "arn:aws:s3:::tfrepro00000000"
    );
}
