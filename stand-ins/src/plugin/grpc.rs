//! Unary gRPC over one HTTP/2 connection, which is all that a core needs of a provider.

use super::{log_failure, service::Service};
use anyhow::{Context, Result};
use bytes::Bytes;
use h2::{RecvStream, server::SendResponse};
use http::{HeaderMap, HeaderValue, Request, Response};
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;

/// A compression flag and a 32-bit length come before each message.
const PREFIX_LENGTH: usize = 5;
const STATUS_OK: &str = "0";
const STATUS_UNIMPLEMENTED: &str = "12";

/// Answers calls, each on its own thread, so that a slow one holds up no other.
pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    service: Arc<Service>,
    shutdown: Arc<Notify>,
) -> Result<()> {
    let mut connection = h2::server::handshake(stream).await?;
    while let Some(call) = connection.accept().await {
        let (request, reply) = call?;
        let path = request.uri().path();
        if let Some(method) = path.strip_prefix("/tfplugin5.Provider/").map(str::to_owned) {
            tokio::spawn(log_failure(answer(service.clone(), method, request, reply)));
        } else if path == "/plugin.GRPCController/Shutdown" {
            // go-plugin's own server also stops without a reply.
            shutdown.notify_one();
        } else {
            send(reply, None)?;
        }
    }
    Ok(())
}

async fn answer(
    service: Arc<Service>,
    method: String,
    request: Request<RecvStream>,
    reply: SendResponse<Bytes>,
) -> Result<()> {
    let mut body = request.into_body();
    let mut frame = Vec::new();
    while let Some(chunk) = body.data().await {
        let chunk = chunk?;
        body.flow_control().release_capacity(chunk.len())?;
        frame.extend_from_slice(&chunk);
    }
    let call = move || {
        service.call(
            &method,
            frame.get(PREFIX_LENGTH..).context("short gRPC frame")?,
        )
    };
    send(reply, tokio::task::spawn_blocking(call).await??)
}

/// Sends the message, or with none says that there is no such method.
fn send(mut reply: SendResponse<Bytes>, message: Option<Vec<u8>>) -> Result<()> {
    let head = Response::builder().header("content-type", "application/grpc");
    let Some(message) = message else {
        reply.send_response(
            head.header("grpc-status", STATUS_UNIMPLEMENTED).body(())?,
            true,
        )?;
        return Ok(());
    };
    let length = u32::try_from(message.len())?.to_be_bytes();
    let mut stream = reply.send_response(head.body(())?, false)?;
    stream.send_data([&[0][..], &length, &message].concat().into(), false)?;
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from_static(STATUS_OK));
    Ok(stream.send_trailers(trailers)?)
}
