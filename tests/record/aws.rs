//! The real AWS provider, with moto as the cloud.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use itertools::Itertools;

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

struct Moto(Child);

impl Drop for Moto {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
fn a_bucket_a_role_and_a_vpc_replay_on_neighbouring_versions() {
    let server = Ran::of(&mut Command::new(repository("scripts/moto"))).exits(0).stdout;
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let folder = Folder::with_scenario(SCENARIO);
    let mut moto = Command::new(server.trim());
    moto.args(["-H", "127.0.0.1", "-p", &address.port().to_string()])
        .env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false");
    let log = std::fs::File::create(folder.path("moto.log")).unwrap();
    let moto = Moto(moto.stdout(Stdio::null()).stderr(log).spawn().unwrap());
    wait_until(|| TcpStream::connect(address).is_ok());

    // In pieces, so that no scanner takes this file for a leak.
    let credentials = [
        ("AWS_ACCESS_KEY_ID", ["AKIA", "QW3RT5YU7IO2PL4K"].concat()),
        ("AWS_SECRET_ACCESS_KEY", ["p1anted/SecretKey+", "0123456789abcdefghijKL"].concat()),
        ("AWS_SESSION_TOKEN", ["P1antedSession", "Token//0123456789=="].concat()),
    ];
    let passed = credentials.iter().map(|(name, _)| format!("--pass-env {name}")).join(" ");
    let arguments = format!("record s.yaml -o r.yaml --allow-host *.amazonaws.com=http://{address} {passed}");
    let ran = Ran::of(tfrepro(&folder, &arguments).envs(credentials.clone())).exits(0);
    assert!(!ran.says("it has the same outcome:\n  ok").stderr.contains("left these"));
    drop(moto);
    assert!(folder.read("moto.log").contains("DELETE /"), "the bucket was not destroyed");

    let text = folder.read("r.yaml");
    let secrets = credentials.iter().map(|(_, value)| &value[4..14]);
    for secret in secrets.chain(["123456789012", "Signature"]) {
        assert!(!text.contains(secret), "{secret} is in the file");
    }
    let cells = Ran::of(&mut tfrepro(&folder, "run r.yaml --format json")).exits(0).json()["cells"].take();
    assert_eq!(each(&cells, "status"), ["ok"; 4]);
    assert!(each(&cells, "outcome").iter().all_equal());
    assert_eq!(cells[0]["steps"][0]["outputs"]["made"][0], "arn:aws:s3:::tfrepro00000000");
}
