//! GET with retries, bounded sizes, and tokens that stay with their own host.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use reqwest::header::{HeaderMap, LOCATION, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode};
use serde::de::DeserializeOwned;
use sha2::{Digest as _, Sha256};
use tokio::io::AsyncWriteExt;
use tokio::sync::OnceCell;
use url::Url;

use super::access::{Access, host_of};
use crate::event::Task;
use crate::store::Digest;

/// The waits between tries, unless the server names its own.
const BACKOFF: [Duration; 3] = [
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_secs(4),
];
const LONGEST_WAIT: Duration = Duration::from_mins(2);
const MAX_REDIRECTS: usize = 10;
const MAX_DOCUMENT: ByteSize = ByteSize::mib(16);

/// The server says that there is no such thing.
#[derive(Debug, thiserror::Error)]
#[error("{0} answered 404 Not Found")]
struct NotFound(String);

/// A temporary failure, which is worth another try.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
struct Transient {
    reason: String,
    wait: Option<Duration>,
}

/// `None` in place of a 404.
pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is::<NotFound>() => Ok(None),
        other => other.map(Some),
    }
}

/// An HTTP client that is built on first use.
#[derive(Default)]
pub struct Web(OnceCell<Client>);

/// One GET request that has not been sent yet.
#[derive(Clone, Copy)]
pub struct Get<'a> {
    web: &'a Web,
    url: &'a Url,
    token_of: Option<&'a str>,
    within: Option<&'a Access>,
    backoff: &'a [Duration],
}

/// A response that is small enough to hold in memory.
pub struct Document {
    /// Where it came from, after redirects.
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Document {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let parsed = serde_json::from_slice(&self.body);
        parsed.with_context(|| {
            format!(
                "{} did not answer with the JSON of its protocol",
                shown(&self.url)
            )
        })
    }
}

impl Web {
    pub fn get<'a>(&'a self, url: &'a Url) -> Get<'a> {
        Get {
            web: self,
            url,
            token_of: None,
            within: None,
            backoff: &BACKOFF,
        }
    }

    async fn client(&self) -> Result<&Client> {
        let build = async {
            let builder = super::http_client()?.redirect(reqwest::redirect::Policy::none());
            builder
                .build()
                .context("cannot load the host's CA certificates")
        };
        self.0.get_or_try_init(|| build).await
    }
}

impl<'a> Get<'a> {
    /// Sends the `TF_TOKEN_` variable of `host`, if there is one.
    pub fn token_of(self, host: &'a str) -> Self {
        Self {
            token_of: Some(host),
            ..self
        }
    }

    /// Follows redirects only to hosts that `access` allows.
    pub fn within(self, access: Option<&'a Access>) -> Self {
        Self {
            within: access,
            ..self
        }
    }

    pub fn once(self) -> Self {
        Self {
            backoff: &[],
            ..self
        }
    }

    pub async fn document(self) -> Result<Document> {
        self.retry(|| async {
            let (mut response, mut body) = (self.send().await?, Vec::new());
            while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(error))? {
                body.extend_from_slice(&chunk);
                self.check_size(body.len() as u64, MAX_DOCUMENT)?;
            }
            Ok(Document {
                url: response.url().clone(),
                headers: response.headers().clone(),
                body,
            })
        })
        .await
    }

    /// Streams the body to `path`, and returns its SHA-256.
    pub async fn download(self, path: &Path, limit: ByteSize, task: &Task) -> Result<Digest> {
        self.retry(|| async {
            let mut response = self.send().await?;
            let (total, mut done, mut hasher) = (response.content_length(), 0, Sha256::new());
            self.check_size(total.unwrap_or_default(), limit)?;
            let mut file =
                tokio::io::BufWriter::with_capacity(1 << 18, tokio::fs::File::create(path).await?);
            while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(error))? {
                done += chunk.len() as u64;
                self.check_size(done, limit)?;
                hasher.update(&chunk);
                file.write_all(&chunk)
                    .await
                    .context("cannot write to the store")?;
                task.advance(done, total);
            }
            file.flush().await.context("cannot write to the store")?;
            Ok(hasher.into())
        })
        .await
    }

    async fn retry<T, F: Future<Output = Result<T>>>(self, attempt: impl Fn() -> F) -> Result<T> {
        for default in self.backoff {
            let result = attempt().await;
            let failure = result
                .as_ref()
                .err()
                .and_then(|error| error.downcast_ref::<Transient>());
            let Some(failure) = failure else {
                return result;
            };
            let wait = failure.wait.unwrap_or(*default);
            ensure!(
                wait <= LONGEST_WAIT,
                "{failure}, and asks to wait {} seconds",
                wait.as_secs()
            );
            tracing::debug!(?wait, "trying again, because {failure}");
            tokio::time::sleep(wait).await;
        }
        match attempt().await {
            Err(error) if error.is::<Transient>() => {
                bail!("{error} (tried {} times)", self.backoff.len() + 1)
            }
            result => result,
        }
    }

    async fn send(self) -> Result<Response> {
        let (client, mut url) = (self.web.client().await?, self.url.clone());
        for _ in 0..=MAX_REDIRECTS {
            // A token never follows a redirect to another origin.
            let owner = if url.origin() == self.url.origin() {
                self.token_of
            } else {
                None
            };
            let (token, mut request) = (owner.and_then(token), client.get(url.clone()));
            if let Some(token) = &token {
                request = request.bearer_auth(token);
            }
            let response = request.send().await.map_err(|error| self.broken(error))?;
            let header = |name| {
                response
                    .headers()
                    .get(name)
                    .and_then(|value| value.to_str().ok())
            };
            let status = response.status();
            let reason = format!("{} answered {status}", shown(&url));
            tracing::debug!("{reason}");
            match (status, header(LOCATION)) {
                _ if status.is_success() => return Ok(response),
                (_, Some(location)) if status.is_redirection() => url = follow(&url, location)?,
                (StatusCode::NOT_FOUND, _) => return Err(NotFound(shown(&url)).into()),
                (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                    match (owner.map(variable), token) {
                        (Some(variable), Some(_)) => {
                            bail!("{reason}: it refused the token in {variable}")
                        }
                        (Some(variable), None) => bail!("{reason}; put a token in {variable}"),
                        (None, _) => bail!(reason),
                    }
                }
                _ if matches!(status.as_u16(), 408 | 429 | 500 | 502..) => {
                    return Err(Transient {
                        reason,
                        wait: header(RETRY_AFTER).and_then(retry_after),
                    }
                    .into());
                }
                _ => bail!(reason),
            }
            if let Some(access) = self.within {
                access.check(&host_of(&url))?;
            }
        }
        bail!(
            "{} redirects more than {MAX_REDIRECTS} times",
            shown(self.url)
        )
    }

    fn check_size(self, size: u64, limit: ByteSize) -> Result<()> {
        ensure!(
            size <= limit.as_u64(),
            "{} is larger than the limit of {limit}",
            shown(self.url)
        );
        Ok(())
    }

    fn broken(self, error: reqwest::Error) -> Transient {
        let what = if error.is_body() || error.is_decode() {
            "was cut short"
        } else {
            "cannot be reached"
        };
        let cause = anyhow::Error::new(error.without_url());
        Transient {
            reason: format!("{} {what}: {}", shown(self.url), cause.root_cause()),
            wait: None,
        }
    }
}

/// Resolves a link that the document at `base` holds. An HTTPS document may link only to HTTPS.
pub fn follow(base: &Url, link: &str) -> Result<Url> {
    let url = base
        .join(link)
        .with_context(|| format!("{} names a malformed URL", shown(base)))?;
    let safe = url.scheme() == "https" || url.scheme() == base.scheme();
    ensure!(
        safe,
        "{} names a URL that is not HTTPS: {}",
        shown(base),
        shown(&url)
    );
    Ok(url)
}

/// `url` without its password and query, either of which can be a credential.
pub fn shown(url: &Url) -> String {
    format!("{}://{}{}", url.scheme(), host_of(url), url.path())
}

fn retry_after(value: &str) -> Option<Duration> {
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
    value
        .parse()
        .map(Duration::from_secs)
        .ok()
        .or_else(|| httpdate::parse_http_date(value).ok().map(until))
}

fn variable(host: &str) -> String {
    format!("TF_TOKEN_{}", host.replace('-', "__").replace('.', "_"))
}

fn token(host: &str) -> Option<String> {
    std::env::vars_os().find_map(|(name, value)| {
        let named = name
            .to_str()?
            .strip_prefix("TF_TOKEN_")?
            .replace("__", "-")
            .replace('_', ".");
        value
            .into_string()
            .ok()
            .filter(|value| named.eq_ignore_ascii_case(host) && !value.is_empty())
    })
}
