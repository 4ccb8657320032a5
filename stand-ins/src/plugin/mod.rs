//! Terraform's plugin protocol 5: go-plugin's handshake, then gRPC on a Unix socket.

mod grpc;
mod messages;
mod model;
mod object;
mod service;
mod tls;

pub use model::{Attribute, Kind, Provider, Resource};
pub use object::Object;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use service::Service;
use std::{env, fs, path::PathBuf, sync::Arc};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;

const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

/// Whether a core started this process, as opposed to a person.
pub fn started_by_core() -> bool {
    env::var("TF_PLUGIN_MAGIC_COOKIE").is_ok_and(|cookie| cookie == MAGIC_COOKIE)
}

/// Serves the provider until the core asks it to shut down.
pub fn serve(provider: Provider) -> Result<()> {
    let socket = env::var_os("PLUGIN_UNIX_SOCKET_DIR")
        .map_or_else(env::temp_dir, PathBuf::from)
        .join(format!("plugin{}", fastrand::u32(..)));
    // The core sends no certificate under TF_DISABLE_PLUGIN_TLS.
    let identity = env::var("PLUGIN_CLIENT_CERT")
        .ok()
        .map(|pem| tls::Identity::trusting(&pem))
        .transpose()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    runtime.block_on(async {
        // Ctrl-C reaches the whole process group, and the core needs its providers to wind down.
        let _ignored = signal(SignalKind::interrupt())?;
        let listener = UnixListener::bind(&socket)
            .with_context(|| format!("cannot listen on {}", socket.display()))?;
        let certificate = identity
            .as_ref()
            .map(|own| BASE64_STANDARD_NO_PAD.encode(&own.certificate));
        println!(
            "1|5|unix|{}|grpc|{}",
            socket.display(),
            certificate.unwrap_or_default()
        );
        let shutdown = Arc::new(Notify::new());
        let tls = identity.map(|own| own.acceptor);
        tokio::spawn(accept(
            listener,
            tls,
            Arc::new(Service(provider)),
            shutdown.clone(),
        ));
        shutdown.notified().await;
        anyhow::Ok(())
    })?;
    runtime.shutdown_background();
    Ok(fs::remove_file(socket)?)
}

async fn accept(
    listener: UnixListener,
    tls: Option<TlsAcceptor>,
    service: Arc<Service>,
    shutdown: Arc<Notify>,
) {
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, service, shutdown) = (tls.clone(), service.clone(), shutdown.clone());
        tokio::spawn(log_failure(async move {
            match tls {
                Some(tls) => grpc::serve(tls.accept(stream).await?, service, shutdown).await,
                None => grpc::serve(stream, service, shutdown).await,
            }
        }));
    }
}

/// The core copies a plugin's stderr into its own log.
async fn log_failure(task: impl Future<Output = Result<()>>) {
    if let Err(error) = task.await {
        eprintln!("[DEBUG] {error:#}");
    }
}
