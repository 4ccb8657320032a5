//! The manifest of a worker. It is a Job, so that the cluster removes it when its agent ends.

use anyhow::Result;
use bytesize::ByteSize;
use k8s_openapi::api::batch::v1::Job;
use serde_json::json;

use super::AGENT;
use crate::engine::protocol::{RECEIVED, STAGE, WORK};
use crate::engine::{AGENT_CAPABILITIES, HOSTNAME, Image};
use crate::matrix::Limits;

/// This ends a worker that never got a node, or whose connection died unnoticed. If a worker in
/// use reaches it, its cell is retried.
const LONGEST_LIFE_SECONDS: u32 = 6 * 60 * 60;
/// Added to the container's limit, so that the agent stops a step before the kernel kills the
/// whole container. Only the agent can report which limit was exceeded.
const SPARE_MEMORY: ByteSize = ByteSize::mib(512);
const REQUESTED_MEMORY: ByteSize = ByteSize::mib(256);
/// A running cell keeps one processor busy, but many pods are idle or wait for a timeout.
const REQUESTED_PROCESSOR: &str = "250m";

pub fn job(image: &Image, limits: Limits) -> Result<Job> {
    let hardened = |capabilities: &[&str]| {
        json!({
            "runAsUser": 0,
            "runAsGroup": 0,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"], "add": capabilities },
        })
    };
    let resources = json!({
        "requests": { "cpu": REQUESTED_PROCESSOR, "memory": REQUESTED_MEMORY.as_u64().to_string() },
        "limits": { "memory": (limits.memory + SPARE_MEMORY).as_u64().to_string() },
    });
    let in_memory = json!({ "medium": "Memory", "sizeLimit": limits.disk.as_u64().to_string() });
    let folders = [
        ("work", WORK),
        ("stage", STAGE),
        ("tmp", "/tmp"),
        ("received", RECEIVED),
    ];
    let volumes = folders.map(|(name, path)| {
        if path == RECEIVED {
            json!({ "name": name, "emptyDir": {} })
        } else {
            json!({ "name": name, "emptyDir": in_memory })
        }
    });
    let labels = json!({ "app.kubernetes.io/name": "tfrepro", "sidecar.istio.io/inject": "false" });
    let pod = json!({
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "hostname": HOSTNAME,
        "dnsPolicy": "None",
        "dnsConfig": { "nameservers": ["127.0.0.1"], "options": [{ "name": "ndots", "value": "1" }] },
        "nodeSelector": { "kubernetes.io/os": "linux", "kubernetes.io/arch": image.platform.arch() },
        "securityContext": {
            "seccompProfile": { "type": "RuntimeDefault" },
            "sysctls": [{ "name": "net.ipv4.ip_unprivileged_port_start", "value": "0" }],
        },
        "initContainers": [{
            "name": "unplug",
            "image": image.name,
            "command": [AGENT, "unplug"],
            "resources": resources,
            "securityContext": hardened(&["NET_ADMIN"]),
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }],
        "containers": [{
            "name": "agent",
            "image": image.name,
            "command": [AGENT, "pod", limits.memory.as_u64().to_string(), limits.processes.to_string()],
            "workingDir": "/",
            "resources": resources,
            "securityContext": hardened(&AGENT_CAPABILITIES),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": folders.map(|(name, path)| json!({ "name": name, "mountPath": path })),
        }],
        "volumes": volumes,
    });
    Ok(serde_json::from_value(json!({
        "metadata": { "generateName": "tfrepro-", "labels": labels },
        "spec": {
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": 0,
            "activeDeadlineSeconds": LONGEST_LIFE_SECONDS,
            "template": {
                "metadata": { "labels": labels, "annotations": { "linkerd.io/inject": "disabled" } },
                "spec": pod,
            },
        },
    }))?)
}
