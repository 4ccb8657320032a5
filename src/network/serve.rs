//! One connection: its faults, its TLS, and who answers each of its requests.

use std::io::Cursor;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Result, anyhow, bail, ensure};
use bytes::Bytes;
use http::{Method, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, DuplexStream};
use tokio::sync::OwnedSemaphorePermit;
use tokio_rustls::TlsAcceptor;

use super::host_table::Destination;
use super::message::{self, MAX_BODY, Request, Response, refusal};
use super::mock::Counted;
use super::replay::Replay;
use super::{
    CloudReply, Exchange, Handshake, NetworkFault, NetworkShared, NetworkState, tls, upstream,
};
use crate::engine::Connection;
use crate::matrix::HostGrant;
use crate::scenario::{CanonicalRequest, Host, HostPattern, Period};

/// The first byte of a TLS handshake record.
const HANDSHAKE: u8 = 0x16;
const MAX_HEADERS: usize = 256 << 10;

/// The host, port and scheme that a connection was made to.
#[derive(Clone, Copy)]
struct Origin<'a> {
    name: &'a str,
    port: u16,
    tls: bool,
}

/// A reply's body, which counts against the memory limit until it has been sent.
struct UnsentBody {
    body: Bytes,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for UnsentBody {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

/// Logs a request however it ends, also when the client hangs up first.
struct Logged<'a>(&'a NetworkShared, Exchange);

impl Drop for Logged<'_> {
    fn drop(&mut self) {
        self.0.state().log.request(std::mem::take(&mut self.1));
    }
}

impl NetworkShared {
    pub(super) async fn serve(
        self: Arc<Self>,
        Connection {
            to,
            mut stream,
            reset,
        }: Connection,
    ) {
        let claimed = self.state().claimed.get(&to).cloned();
        if let Some(owner) = claimed {
            owner.send(stream).ok();
            return;
        }
        let relayed = self.state().relayed.get(&to).cloned();
        if let Some(server) = relayed {
            return server.relay(to.port(), stream).await;
        }
        let addressed = self.state().addressed.get(&to).cloned();
        let Some(name) = addressed.or_else(|| self.state().names.get(to.ip()).cloned()) else {
            return;
        };
        if self.converse(&name, to.port(), &mut stream).await.is_err() {
            reset.store(true, Ordering::Relaxed);
        }
    }

    /// Serves one connection. An error resets it.
    async fn converse(&self, name: &str, port: u16, stream: &mut DuplexStream) -> Result<()> {
        let destination = self.host_table.find(name);
        if let Some(grant) = grant_for(&destination, port).filter(|grant| grant.is_raw()) {
            let real = upstream::connect(grant, name, port).await;
            let mut real = real.inspect_err(|error| self.note(unreachable(name, error)))?;
            return Ok(tokio::io::copy_bidirectional(stream, &mut real)
                .await
                .map(drop)?);
        }
        // Five bytes are the header of a TLS record, and fewer than any HTTP request has.
        let mut start = [0; 5];
        stream.read_exact(&mut start).await?;
        let mut largest_hello = None;
        if let Destination::Mock(pattern, host) = destination {
            largest_hello = host.faults.drop_client_hello_over;
            if self.state().mocks.count(pattern, Counted::Connections) < host.faults.reset_first {
                bail!("reset by a fault");
            }
        }
        let (reader, writer) = tokio::io::split(stream);
        let mut stream = tokio::io::join(Cursor::new(start).chain(reader), writer);
        let origin = Origin {
            name,
            port,
            tls: start[0] == HANDSHAKE,
        };
        if !origin.tls {
            return self.speak_http(origin, stream).await;
        }
        let hello_bytes = u16::from_be_bytes([start[3], start[4]]).into();
        let dropped = largest_hello.is_some_and(|largest| hello_bytes > largest);
        self.state().log.handshake(Handshake {
            host: name.to_owned(),
            hello_bytes,
            dropped,
        });
        if dropped {
            return Ok(tokio::io::copy(&mut stream, &mut tokio::io::sink())
                .await
                .map(drop)?);
        }
        let mut names = vec![name.to_owned()];
        if matches!(name, "localhost" | "127.0.0.1") {
            names = vec!["localhost".to_owned(), "127.0.0.1".to_owned()];
        }
        let accepted = TlsAcceptor::from(tls::server(names)?).accept(stream).await;
        let failed = |error: &std::io::Error| {
            // An SDK drops a spare connection as soon as another one becomes free.
            let is_dropped = error.kind() == std::io::ErrorKind::UnexpectedEof;
            if is_dropped && self.host_table.cloud_at(name).is_some() {
                return;
            }
            self.note(format!(
                "A TLS handshake with {name} failed ({error}). Its client has to trust the CA in $SSL_CERT_FILE."
            ));
        };
        self.speak_http(origin, accepted.inspect_err(failed)?).await
    }

    async fn speak_http(
        &self,
        origin: Origin<'_>,
        stream: impl AsyncRead + AsyncWrite + Unpin,
    ) -> Result<()> {
        let service = hyper::service::service_fn(|request| self.handle(origin, request));
        // Shell tools close their side as soon as they have sent a request.
        let served = hyper::server::conn::http1::Builder::new()
            .half_close(true)
            .title_case_headers(true)
            .serve_connection(TokioIo::new(stream), service)
            .await;
        if served.as_ref().is_err_and(hyper::Error::is_parse) {
            self.note(format!(
                "The cell spoke something other than HTTP/1 to {}:{}.",
                origin.name, origin.port
            ));
        }
        Ok(served?)
    }

    async fn handle(
        &self,
        Origin { name, port, tls }: Origin<'_>,
        request: http::Request<Incoming>,
    ) -> Result<http::Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let size = body
            .size_hint()
            .upper()
            .map_or(MAX_BODY as u64, |size| size.min(MAX_BODY as u64));
        let mut permit = self.request_memory.acquire_many(size.try_into()?).await?;
        let body = Limited::new(body, MAX_BODY)
            .collect()
            .await
            .map_err(|error| {
                if error.is::<http_body_util::LengthLimitError>() {
                    self.note(format!(
                        "A request to {name} was larger than the limit of {} MiB.",
                        MAX_BODY >> 20
                    ));
                }
                anyhow!(error)
            })?;
        let request = Request {
            host: name.to_owned(),
            port,
            tls,
            head,
            body: body.to_bytes(),
        };
        // A body of unknown length reserved the maximum, so give back what it did not use.
        drop(permit.split(permit.num_permits().saturating_sub(request.body.len())));
        let canonical = request.canonical();
        let mut logged = Logged(self, request.exchange(&canonical));
        let destination = self.host_table.find(name);
        let mut response = match (&destination, grant_for(&destination, port)) {
            (Destination::Mock(pattern, host), _) => {
                self.mock(pattern, host, &request, &canonical, &mut logged.1)
                    .await?
            }
            (_, Some(grant)) => {
                logged.1.detail.clear();
                self.real(grant, &request, &canonical).await?
            }
            (_, None) => self.unrouted(&request, &canonical, &mut logged.1).await,
        };
        if request.head.method != Method::HEAD {
            response.headers_mut().remove(header::CONTENT_LENGTH);
        }
        response.headers_mut().remove(header::TRANSFER_ENCODING);
        let response = self.held(response).inspect_err(|_| {
            self.note(format!(
                "A reply of {name} was too large beside those that the cell had not read."
            ));
        })?;
        logged.1.status = Some(response.status().as_u16());
        Ok(response.map(Full::new))
    }

    /// Counts `response` against the memory limit until it has been sent.
    fn held(&self, response: Response) -> Result<Response> {
        let headers: usize = response
            .headers()
            .values()
            .map(http::HeaderValue::len)
            .sum();
        ensure!(headers <= MAX_HEADERS, "its headers are too long");
        let _permit = self
            .reply_memory
            .clone()
            .try_acquire_many_owned(response.body().len().try_into()?)?;
        Ok(response.map(|body| Bytes::from_owner(UnsentBody { body, _permit })))
    }

    async fn mock(
        &self,
        pattern: &HostPattern,
        host: &Host,
        request: &Request,
        canonical: &CanonicalRequest,
        exchange: &mut Exchange,
    ) -> Result<Response> {
        let earlier = self.state().mocks.count(pattern, Counted::Requests);
        wait(host.faults.latency).await;
        if let Some(fault) = host
            .faults
            .fail_first
            .filter(|fault| earlier < fault.requests)
        {
            return Ok(message::response(fault.status.0, [], ""));
        }
        let Some(chosen) = self.state().mocks.choose(pattern, host, request) else {
            if !host.recorded.is_empty() || self.host_table.cloud_at(&request.host).is_some() {
                return Ok(self.unrouted(request, canonical, exchange).await);
            }
            // Not 404, which a provider takes for "deleted", nor 500, which it tries again.
            self.note(format!(
                "No route of {pattern} fits {exchange}, so it got 501."
            ));
            return Ok(refusal(
                StatusCode::NOT_IMPLEMENTED,
                "no route fits this request",
            ));
        };
        exchange.label = chosen
            .route
            .label
            .as_ref()
            .map(ToString::to_string)
            .or(exchange.label.take());
        wait(chosen.reply.and_then(|reply| reply.latency)).await;
        let response = self.state().mocks.respond(&chosen, request);
        let Some(response) = response else {
            self.note("The mocks' state is full.".to_owned());
            bail!("the state is full");
        };
        if chosen.reply.is_some_and(|reply| reply.reset) {
            bail!("reset by the route");
        }
        Ok(response)
    }

    /// Answers a request that no route does, from a cloud or a recording.
    async fn unrouted(
        &self,
        request: &Request,
        canonical: &CanonicalRequest,
        exchange: &mut Exchange,
    ) -> Response {
        // Only the body is logged, since the headers hold signatures.
        exchange.detail = crate::text::shorten(&canonical.body, message::MAX_DETAIL);
        let Some(cloud) = self.host_table.cloud_at(&request.host) else {
            return self.replay(request, canonical);
        };
        match cloud.answer(request, canonical).await {
            CloudReply::SignIn(response) => response,
            CloudReply::Emulated(response) => {
                self.record(request, canonical, &response);
                response
            }
            CloudReply::Recorded => self.replay(request, canonical),
            CloudReply::Fault(reason) => {
                let response = refusal(StatusCode::NOT_IMPLEMENTED, &reason);
                self.fault.set(NetworkFault::Cloud(reason)).ok();
                response
            }
        }
    }

    fn replay(&self, request: &Request, canonical: &CanonicalRequest) -> Response {
        let NetworkState {
            log,
            replays,
            generated,
            steps,
            ..
        } = &mut *self.state();
        generated.learn(&request.host, canonical);
        let [name, target, body] = [&request.host, &canonical.target, &canonical.body]
            .map(|text| generated.as_recorded(text));
        let asked = CanonicalRequest {
            target,
            body,
            ..canonical.clone()
        };
        let entry = match self.host_table.find(&name) {
            Destination::Mock(pattern, Host { recorded, .. }) => {
                let replay = replays
                    .entry(pattern.to_string())
                    .or_insert_with(|| Replay::new(recorded));
                let index = replay.reply(recorded, &asked, steps);
                log.replayed
                    .extend(index.map(|index| (pattern.to_string(), index)));
                index.map(|index| &recorded[index])
            }
            _ => None,
        };
        let Some(entry) = entry else {
            let request = format!("{} {}", request.authority(), canonical.brief());
            self.fault.set(NetworkFault::Unrecorded(request)).ok();
            return refusal(StatusCode::NOT_IMPLEMENTED, "this request was not recorded");
        };
        let headers = entry
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), generated.as_live(value)));
        let body = entry.body.as_ref().map(|body| match body.text() {
            Some(text) => generated.as_live(text).into_bytes(),
            None => body.content.to_vec(),
        });
        message::response(entry.status.0, headers, body.unwrap_or_default())
    }

    async fn real(
        &self,
        grant: &HostGrant,
        request: &Request,
        canonical: &CanonicalRequest,
    ) -> Result<Response> {
        if let Some(reads) = &self.reads
            && let Some(response) = reads.reply(request)
        {
            return Ok(response);
        }
        let response = upstream::forward(grant, request).await;
        let response =
            response.inspect_err(|error| self.note(unreachable(&request.host, error)))?;
        if let Some(reads) = &self.reads {
            reads.add(request, canonical, &response);
        }
        self.record(request, canonical, &response);
        Ok(response)
    }

    fn record(&self, request: &Request, canonical: &CanonicalRequest, response: &Response) {
        let step = self.state().steps.last().cloned();
        if let (Some(recorder), Some(step)) = (&self.recorder, step) {
            recorder.add(step, request, canonical, response);
        }
    }
}

fn grant_for<'a>(destination: &Destination<'a>, port: u16) -> Option<&'a HostGrant> {
    let Destination::Real(grants) = destination else {
        return None;
    };
    grants
        .iter()
        .copied()
        .find(|grant| grant.endpoint.ports().contains(&port))
}

fn unreachable(name: &str, error: &anyhow::Error) -> String {
    format!("The granted host {name} could not be reached: {error:#}.")
}

async fn wait(latency: Option<Period>) {
    if let Some(Period(latency)) = latency {
        tokio::time::sleep(latency).await;
    }
}
