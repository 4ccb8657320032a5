//! The gRPC proxy between a core and a warm provider. It answers the calls for schemas with only
//! the types in use, and passes on every other call.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use futures::stream;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::DuplexStream;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use super::provider::Schemas;
use crate::terraform::plugin::{SchemaCall, SchemaReply};

/// The largest providers send tens of megabytes.
const MAX_SCHEMA: usize = 256 << 20;
/// A core makes one connection each time that it would have started the provider.
const MAX_CONNECTIONS: usize = 128;
const SHUTDOWN: &str = "/plugin.GRPCController/Shutdown";
/// A gRPC message that has no fields.
const EMPTY_MESSAGE: Bytes = Bytes::from_static(&[0; 5]);

type Body = UnsyncBoxBody<Bytes, hyper::Error>;

/// The gRPC status codes that the proxy gives itself.
#[derive(Clone, Copy)]
enum Code {
    Ok = 0,
    Unavailable = 14,
}

/// The proxy for one provider in one cell.
#[derive(Clone)]
struct Proxy {
    provider: SendRequest<Incoming>,
    schemas: Schemas,
    words: Arc<HashSet<String>>,
}

/// Serves each of a core's `connections` from the provider at the other end of `provider`. Only the
/// types that are among `words` are kept in a schema.
pub async fn serve(
    provider: DuplexStream,
    mut connections: UnboundedReceiver<DuplexStream>,
    schemas: Schemas,
    words: Arc<HashSet<String>>,
) -> Result<()> {
    let client = Builder::new(TokioExecutor::new());
    let (provider, connection) = client.handshake(TokioIo::new(provider)).await?;
    let mut tasks = JoinSet::new();
    tasks.spawn(connection);
    let proxy = Proxy {
        provider,
        schemas,
        words,
    };
    while let Some(stream) = connections.recv().await {
        while tasks.try_join_next().is_some() {}
        if tasks.len() > MAX_CONNECTIONS {
            continue;
        }
        let proxy = proxy.clone();
        let service = hyper::service::service_fn(move |request| proxy.clone().answer(request));
        let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        tasks.spawn(server.serve_connection(TokioIo::new(stream), service));
    }
    Ok(())
}

impl Proxy {
    async fn answer(mut self, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        let path = request.uri().path();
        let answer = if path == SHUTDOWN {
            Ok(reply(EMPTY_MESSAGE, Code::Ok))
        } else if let Some(call) = SchemaCall::at(path) {
            self.schema(call, request).await
        } else {
            let sent = self.provider.send_request(request).await;
            sent.map(|response| response.map(BodyExt::boxed_unsync))
                .map_err(anyhow::Error::from)
        };
        // The core then says that the plugin did not respond, as it does when one dies.
        Ok(answer.unwrap_or_else(|_| reply(Bytes::new(), Code::Unavailable)))
    }

    async fn schema(
        &mut self,
        call: SchemaCall,
        request: Request<Incoming>,
    ) -> Result<Response<Body>> {
        let known = self.schemas.lock().get(&call).cloned();
        let schema = match known {
            Some(schema) => schema,
            None => {
                let response = self.provider.send_request(request).await?;
                // A status among the headers is a refusal, as of a call that an old provider lacks.
                if response.headers().contains_key("grpc-status") {
                    return Ok(response.map(BodyExt::boxed_unsync));
                }
                let body = Limited::new(response.into_body(), MAX_SCHEMA).collect();
                let body = body.await.map_err(|error| anyhow!(error))?.to_bytes();
                let schema = Arc::new(SchemaReply::parse(call, &body).context("not a schema")?);
                self.schemas.lock().insert(call, schema.clone());
                schema
            }
        };
        Ok(reply(schema.with_only(&self.words), Code::Ok))
    }
}

fn reply(message: Bytes, code: Code) -> Response<Body> {
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from(code as u16));
    let frames = [Frame::data(message), Frame::trailers(trailers)].map(Ok);
    let mut response = Response::new(StreamBody::new(stream::iter(frames)).boxed_unsync());
    response.headers_mut().insert(
        http::header::CONTENT_TYPE,
        HeaderValue::from_static("application/grpc"),
    );
    response
}
