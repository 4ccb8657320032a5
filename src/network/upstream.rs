//! The only way out of a cell: to a host that the person granted.
//!
//! Requests are read and sent again rather than relayed as bytes. Otherwise a cell could put
//! another site's name in the `Host` header, and reach that site on a shared server.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http::header;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use rustls::RootCertStore;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use super::message::{MAX_BODY, Request, Response};
use super::tls;
use crate::matrix::HostGrant;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The headers that belong to one connection.
const HOP_BY_HOP: [&str; 5] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "transfer-encoding",
    "upgrade",
];

/// Trusts what the person's machine does, which `SSL_CERT_FILE` can change.
static ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// The host that traffic for `name` really goes to.
fn real_host<'a>(grant: &'a HostGrant, name: &'a str) -> &'a str {
    grant
        .target
        .as_ref()
        .and_then(url::Url::host_str)
        .map_or(name, |host| host.trim_matches(['[', ']']))
}

pub async fn connect(grant: &HostGrant, name: &str, port: u16) -> Result<TcpStream> {
    let port = grant
        .target
        .as_ref()
        .and_then(url::Url::port_or_known_default)
        .unwrap_or(port);
    let connect = async {
        let found = tokio::net::lookup_host((real_host(grant, name), port))
            .await?
            .collect();
        Ok(TcpStream::connect(&*permitted(grant, found)?).await?)
    };
    tokio::time::timeout(CONNECT_TIMEOUT, connect)
        .await
        .context("it does not accept a connection")?
}

/// The addresses that `grant` allows. A wildcard allows only public ones, since anyone may own a
/// name under it and point that name at the user's private network.
fn permitted(grant: &HostGrant, mut found: Vec<SocketAddr>) -> Result<Vec<SocketAddr>> {
    if grant.target.is_none() && grant.by_wildcard {
        found.retain(|address| is_public(address.ip()));
        ensure!(
            !found.is_empty(),
            "its address is private, and a wildcard reaches public ones only; grant it by name"
        );
    }
    Ok(found)
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let reserved = matches!(
                v4.octets(),
                [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            !(reserved || v4.is_loopback() || v4.is_private() || v4.is_link_local())
        }
        // Global unicast, but for the ranges that wrap an IPv4 address.
        IpAddr::V6(v6) => match v6.segments() {
            [0x2001, 0, ..] | [0x2002, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

impl Request {
    /// The request to send on. It is left as it is, since a signature covers its path and headers.
    pub fn outgoing(&self) -> Result<http::Request<Full<bytes::Bytes>>> {
        let mut outgoing = http::Request::new(Full::new(self.body.clone()));
        *outgoing.method_mut() = self.head.method.clone();
        *outgoing.uri_mut() = self.target().parse()?;
        ensure!(
            outgoing.method() != http::Method::CONNECT,
            "tfrepro opens no tunnel"
        );
        *outgoing.headers_mut() = self.head.headers.clone();
        for name in HOP_BY_HOP {
            outgoing.headers_mut().remove(name);
        }
        if self.header("host") != Some(format!("{}:{}", self.host, self.port)) {
            outgoing
                .headers_mut()
                .insert(header::HOST, self.authority().try_into()?);
        }
        Ok(outgoing)
    }
}

pub async fn forward(grant: &HostGrant, request: &Request) -> Result<Response> {
    let outgoing = request.outgoing()?;
    let stream = connect(grant, &request.host, request.port).await?;
    if grant
        .target
        .as_ref()
        .map_or(request.tls, |target| target.scheme() == "https")
    {
        let name = real_host(grant, &request.host);
        send(tls::connect(name, ROOTS.clone(), stream).await?, outgoing).await
    } else {
        send(stream, outgoing).await
    }
}

/// Sends one request on `stream`, and reads the whole reply.
pub async fn send(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: http::Request<Full<bytes::Bytes>>,
) -> Result<Response> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let (mut head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, MAX_BODY)
        .collect()
        .await
        .map_err(|error| anyhow!("its reply: {error}"))?;
    for name in HOP_BY_HOP {
        head.headers.remove(name);
    }
    head.version = http::Version::HTTP_11;
    Ok(Response::from_parts(head, body.to_bytes()))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn a_wildcard_reaches_no_private_address(
        #[values(
            "127.0.0.1",
            "0.0.0.0",
            "10.1.2.3",
            "172.16.0.1",
            "192.168.1.1",
            "169.254.1.1",
            "100.64.0.1",
            "::1",
            "fe80::1",
            "fd00::1",
            "::ffff:10.0.0.1",
            "64:ff9b::a00:1",
            "2002:a00:1::"
        )]
        address: IpAddr,
    ) {
        let (private, public) = (
            SocketAddr::new(address, 443),
            "203.0.113.7:443".parse().unwrap(),
        );
        let permits = |grant: &str, found| permitted(&grant.parse().unwrap(), found).ok();
        assert_eq!(permits("*.a.test", vec![private]), None);
        assert_eq!(
            permits("*.a.test", vec![private, public]),
            Some(vec![public])
        );
        assert_eq!(permits("b.a.test", vec![private]), Some(vec![private]));
    }
}
