//! Kubernetes: a real API server and etcd. There are no controllers and no nodes, so objects are
//! validated, given their defaults and stored, and nothing acts on them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use bytes::Bytes;
use http::header;
use http_body_util::Full;
use serde_json::json;
use tokio::io::DuplexStream;

use super::emulators::{Emulator, EmulatorError, Launcher};
use super::{Credentials, Description, Settings};
use crate::engine::protocol::{HOME, STAGE};
use crate::image::{CondaBuild, ServerImage};
use crate::network::{self, Program, Request, Response, Server};
use crate::text::regex;

const HOST: &str = "kubernetes.default.svc";
pub(super) const DESCRIPTION: Description = Description {
    title: "Kubernetes",
    providers: &["kubernetes", "helm", "kubectl"],
    domains: &[HOST],
};

pub(super) const API_SERVER: ServerImage = ServerImage {
    name: "kube-apiserver",
    version: "1.34.3",
    upstream: "registry.k8s.io/kube-apiserver:v1.34.3",
    stand_in: CondaBuild::Program("kubernetes-server"),
};
const ETCD: ServerImage = ServerImage {
    name: "etcd",
    version: "3.4.16",
    upstream: "registry.k8s.io/etcd:3.6.5-0",
    stand_in: CondaBuild::Program("etcd"),
};
const API_PORT: u16 = 6443;
const ETCD_PORT: u16 = 2379;
/// The administrator's token. Only tfrepro can reach the server, so it need not be secret.
const TOKEN: &str = "made-up";
const POLL: Duration = Duration::from_millis(100);

pub(super) fn add_credentials(credentials: &mut Credentials, settings: &Settings) {
    let setting = regex!(r#"(?:\bconfig_context|\bKUBE_CTX|--context)"?\s*[=: ]\s*"#);
    let mut contexts = settings.values_of(setting);
    contexts.insert("tfrepro");
    let context =
        |name| json!({ "name": name, "context": { "cluster": "tfrepro", "user": "tfrepro" } });
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{ "name": "tfrepro", "cluster": { "server": format!("https://{HOST}") } }],
        "users": [{ "name": "tfrepro", "user": { "token": TOKEN } }],
        "contexts": Vec::from_iter(contexts.into_iter().map(context)),
        "current-context": "tfrepro",
    });
    credentials
        .home_files
        .push((".kube/config", config.to_string()));
    credentials.set("KUBE_CONFIG_PATH", format!("{HOME}/.kube/config"));
}

/// An API server, which keeps its etcd running.
pub(super) struct Cluster(Server);

impl Cluster {
    pub async fn start(launcher: &Launcher) -> Result<Self> {
        let words = |command: String| command.split_whitespace().map(str::to_owned).collect();
        let etcd_url = format!("http://127.0.0.1:{ETCD_PORT}");
        // A cluster of one member waits out an election timeout before it serves.
        let argv = words(format!(
            "etcd --data-dir=etcd --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url} \
             --heartbeat-interval=10 --election-timeout=50"
        ));
        let etcd = Program::new(launcher.images.image(&ETCD).await?, argv);
        let etcd = Arc::new(launcher.servers.launch(etcd));
        let (certificate, key) = network::certificate_pem(HOST)?;
        // The three plugins each wait for a controller or a node to do its part.
        let argv = words(format!(
            "kube-apiserver --etcd-servers={etcd_url} --bind-address=127.0.0.1 --secure-port={API_PORT} \
             --advertise-address=10.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16 \
             --tls-cert-file={STAGE}/server.crt --tls-private-key-file={STAGE}/server.key \
             --service-account-key-file={STAGE}/server.crt --service-account-signing-key-file={STAGE}/server.key \
             --service-account-issuer=https://{HOST} --token-auth-file={STAGE}/tokens.csv \
             --authorization-mode=RBAC --allow-privileged --enable-priority-and-fairness=false \
             --disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection,TaintNodesByCondition"
        ));
        let tokens = format!("{TOKEN},tfrepro,tfrepro,system:masters\n");
        let api_server = Program {
            files: vec![
                ("server.crt", certificate),
                ("server.key", key),
                ("tokens.csv", tokens),
            ],
            backend: Some((etcd.clone(), ETCD_PORT)),
            ..Program::new(launcher.images.image(&API_SERVER).await?, argv)
        };
        let cluster = Self(launcher.servers.launch(api_server));
        let ready = async {
            for path in ["/readyz", "/api/v1/namespaces/default"] {
                while !cluster.has(path).await.unwrap_or(false) {
                    tokio::time::sleep(POLL).await;
                }
            }
        };
        tokio::select! {
            ready = cluster.0.wait_until(ready) => ready?,
            error = etcd.ended() => return Err(error.context("etcd ended")),
        }
        Ok(cluster)
    }

    async fn has(&self, path: &str) -> Result<bool> {
        let request = http::Request::get(path)
            .header(header::HOST, HOST)
            .body(Full::default())?;
        let response = send_as_administrator(self.0.connect(API_PORT).await?, request).await?;
        Ok(response.status().is_success())
    }
}

async fn send_as_administrator(
    stream: DuplexStream,
    mut request: http::Request<Full<Bytes>>,
) -> Result<Response> {
    let token = format!("Bearer {TOKEN}").try_into()?;
    request.headers_mut().insert(header::AUTHORIZATION, token);
    network::send(
        network::connect_trusting_own_ca(HOST, stream).await?,
        request,
    )
    .await
}

#[async_trait]
impl Emulator for Cluster {
    async fn send(&self, request: &Request) -> Result<Response, EmulatorError> {
        // A reply is relayed whole, so a watch or an upgraded connection would never get one.
        let is_watch = matches!(request.field("watch").as_deref(), Some("true" | "1"));
        if is_watch || request.header("upgrade").is_some() {
            return Err(EmulatorError::Missing);
        }
        let exchange = self.0.with_connection(API_PORT, |stream| async {
            send_as_administrator(stream, request.outgoing()?).await
        });
        exchange.await.map_err(EmulatorError::Failed)
    }

    async fn empty(&self) -> Result<()> {
        bail!("an API server caches what it has stored, so only a new one is empty")
    }
}
