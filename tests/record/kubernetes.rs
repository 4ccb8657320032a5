//! The real Kubernetes provider, with a real API server as the cloud. It needs root.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use base64::Engine;
use serde_json::Value;

use crate::support::{Folder, Ran, each, repository};
use crate::tfrepro;

const CONFIGURATION: &str = r#"
provider "kubernetes" { host = "https://cluster.example" }

resource "kubernetes_cron_job_v1" "report" {
  metadata { name = "report" }
  spec {
    schedule = "0 3 * * *"
    job_template {
      metadata {}
      spec {
        template {
          metadata {}
          spec {
            container {
              name  = "report"
              image = "busybox"
            }
          }
        }
      }
    }
  }
}
"#;

/// It stops when its keeper's input closes, however the test ends.
struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.wait().ok();
    }
}

#[test]
fn a_regression_that_lives_in_state_is_bisected_offline() {
    let (folder, cluster) = (Folder::new(), tempfile::tempdir().unwrap());
    let script =
        r#""$0" install && "$0" up "$1" --api-only && echo up && cat >/dev/null; "$0" down "$1""#;
    let mut keeper = Command::new("setsid");
    keeper
        .args(["sh", "-c", script])
        .arg(repository("scripts/cluster"))
        .arg(cluster.path());
    let mut server = Server(
        keeper
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    assert!(
        BufReader::new(server.0.stdout.take().unwrap())
            .lines()
            .next()
            .is_some(),
        "the server did not start"
    );
    let kubectl = |arguments: &str| {
        let mut command = Command::new(repository("scripts/cluster"));
        Ran::of(
            command
                .arg("kubectl")
                .arg(cluster.path())
                .args(arguments.split(' ')),
        )
        .exits(0)
        .stdout
    };
    kubectl("create serviceaccount reporter");
    kubectl(
        "create clusterrolebinding reporter --clusterrole cluster-admin --serviceaccount default:reporter",
    );
    let token = kubectl("create token reporter");
    let config: Value = serde_json::from_str(&kubectl("config view --raw -o json")).unwrap();
    let setting = |key: &str| config["clusters"][0]["cluster"][key].as_str().unwrap();
    let authority = base64::prelude::BASE64_STANDARD
        .decode(setting("certificate-authority-data"))
        .unwrap();
    let authority = folder.write("ca.pem", authority);
    let granted = |arguments: &str| {
        let grants = format!(
            "--allow-host cluster.example={} --pass-env KUBE_TOKEN --allow-write",
            setting("server")
        );
        Ran::of(
            tfrepro(&folder, &format!("{arguments} {grants}"))
                .env("KUBE_TOKEN", token.trim())
                .env("SSL_CERT_FILE", &authority),
        )
    };
    // With the test's own CA alone, nothing could be downloaded.
    folder.write("app/main.tf", CONFIGURATION);
    let at = |version: &str| {
        format!("--set image=ubuntu --set terraform=1.9.8 --set 'hashicorp/kubernetes={version}'")
    };
    Ran::of(&mut tfrepro(
        &folder,
        &format!("build app {}", at("[2.24.0, 2.25.0]")),
    ))
    .exits(0);

    // The reporter's own apply, long ago. Its state is taken away, so that nothing is cleaned up.
    let apply = "'terraform apply -auto-approve >/dev/null && cat terraform.tfstate && rm terraform.tfstate'";
    let state = granted(&format!("shell app {} --command {apply}", at("2.24.0")))
        .exits(0)
        .stdout;
    folder.write("app/terraform.tfstate", state);
    let new = format!(
        "new app -o s.yaml --state kubernetes_cron_job_v1.report {}",
        at("2.25.0")
    );
    Ran::of(&mut tfrepro(&folder, &new)).exits(0);
    granted("record s.yaml -o r.yaml").exits(0).says("replace");
    let uid = kubectl("get cronjob report -o jsonpath={.metadata.uid}");
    drop(server);

    let text = folder.read("r.yaml");
    assert!(
        !text.contains(&uid)
            && token
                .trim()
                .split('.')
                .skip(1)
                .all(|part| !text.contains(part))
    );
    let bisect = "bisect r.yaml --axis hashicorp/kubernetes --set 'hashicorp/kubernetes=>= 2.24.0, <= 2.26.0' --format json";
    let segments = Ran::of(&mut tfrepro(&folder, bisect)).exits(0).json()["segments"].take();
    assert_eq!(
        each(&segments, "first"),
        ["2.24.0", "2.25.0", "2.25.2"],
        "{segments:#}"
    );
    let replaces = each(&segments, "summary")
        .into_iter()
        .map(|summary| summary.contains("replace"));
    assert_eq!(replaces.collect::<Vec<_>>(), [false, true, false]);
}
