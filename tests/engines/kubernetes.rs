//! What only the Kubernetes engine has to get right. Its role is that of `deploy/rbac.yaml`.

use serde_json::json;

use crate::rig::{On, Rig, eventually, hello};
use crate::support::{Folder, Ran};

#[test]
fn a_pod_that_still_has_a_network_runs_nothing() {
    let rig = Rig::new(On::Kubernetes, &hello());
    let namespace = rig.namespace.as_ref().unwrap();
    // An image of the engine's own making, started without the init container.
    let run = rig.spawn("run s.yaml --set image=terraform");
    let mut job = json!(null);
    eventually("the job", || {
        let list: serde_json::Value =
            serde_json::from_str(&namespace.kubectl("get jobs -o json")).unwrap();
        job = list["items"][0].clone();
        !job.is_null()
    });
    Ran::from(run.wait_with_output().unwrap()).exits(0);
    let mut spec = job["spec"]["template"]["spec"].take();
    spec["initContainers"] = json!([]);
    spec["containers"][0]["command"] = json!(["/tfrepro/agent"]);
    namespace.apply(
        &json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "plugged" }, "spec": spec })
            .to_string(),
    );
    namespace.kubectl("wait pod/plugged --for jsonpath={.status.phase}=Failed --timeout 90s");
    assert!(
        namespace
            .kubectl("logs plugged")
            .contains("the worker's network is not cut off: eth0 is up")
    );
}

#[test]
fn a_namespace_that_forbids_cutting_the_network_is_refused() {
    let rig = Rig::new(On::Kubernetes, &hello());
    let namespace = rig.namespace.as_ref().unwrap();
    namespace.kubectl(&format!(
        "label namespace {} --overwrite pod-security.kubernetes.io/enforce=baseline",
        namespace.name
    ));
    rig.run("run s.yaml").exits(3).says("NET_ADMIN");
    rig.assert_no_workers();
}

#[test]
fn what_is_missing_is_named() {
    let folder = Folder::with_scenario(&hello());
    let run = |flags: &str| {
        let mut command = folder.command(&format!(
            "run s.yaml --engine kubernetes --kube-context own {flags}"
        ));
        Ran::of(
            command
                .env("KUBECONFIG", folder.path("absent"))
                .env_remove("TFREPRO_KUBE_REPOSITORY"),
        )
    };
    run("").exits(2).says("--kube-repository");
    run("--kube-repository localhost/tfrepro")
        .exits(3)
        .says("KUBECONFIG");
}
