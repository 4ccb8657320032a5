//! Fetches an issue and its comments from GitHub's API.

use std::str::FromStr;

use anyhow::{Context, Result, bail};
use reqwest::{Client, StatusCode};
use serde::de::DeserializeOwned;
use url::Url;

use super::thread::{Entry, Thread};
use crate::disk::MAX_INPUT;
use crate::error::bad_input;
use crate::text::regex;

const PAGE: usize = 100;
const MAX_PAGES: usize = 30;

/// The address of an issue's page.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IssueUrl {
    host: String,
    repository: String,
    number: u64,
}

impl FromStr for IssueUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = regex!(
            r"(?-u)^https?://(?:www\.)?([\w.:-]+)/(\w[\w.-]*/[\w.-]*\w)/(?:issues|pull)/([0-9]{1,12})(?:[/?#][[:graph:]]*)?$"
        );
        let (_, [host, repository, number]) = address
            .captures(text)
            .ok_or_else(|| format!("`{text}` is not the address of a GitHub issue"))?
            .extract();
        Ok(Self {
            host: host.to_owned(),
            repository: repository.to_owned(),
            number: number.parse().map_err(|_| text)?,
        })
    }
}

impl IssueUrl {
    /// `api` is the API's base. The token goes only there, so a link alone cannot draw it to another host.
    pub async fn fetch(&self, api: &Url, token: Option<&str>) -> Result<Thread> {
        let Self {
            host,
            repository,
            number,
        } = self;
        if host != "github.com" && api.host_str() == Some("api.github.com") {
            return Err(bad_input!(
                "{host} is not github.com; name its API with --github-api"
            ));
        }
        let client = crate::source::http_client()?.build()?;
        let issue = format!(
            "{}/repos/{repository}/issues/{number}",
            api.as_str().trim_end_matches('/')
        );
        let mut remaining_bytes = MAX_INPUT.as_u64();
        let first: Entry = get(&client, &issue, token, &mut remaining_bytes).await?;
        // A transferred issue redirects, but its comments are only at the new address. That is used
        // only if it is on the API's own host, since the token goes with the request.
        let comments_url = match &first.comments_url {
            Some(url) if url.origin() == api.origin() => url.to_string(),
            _ => format!("{issue}/comments"),
        };
        let mut comments = Vec::new();
        for page in 1..=MAX_PAGES {
            let url = format!("{comments_url}?per_page={PAGE}&page={page}");
            comments.extend(get::<Vec<Entry>>(&client, &url, token, &mut remaining_bytes).await?);
            if comments.len() < page * PAGE {
                let url = Some(format!("https://{host}/{repository}/issues/{number}"));
                return Ok(Thread {
                    url,
                    ..Thread::from_entries(first, comments)
                });
            }
        }
        Err(bad_input!(
            "the issue has {} comments or more; save the part that matters as a file",
            PAGE * MAX_PAGES
        ))
    }
}

async fn get<T: DeserializeOwned>(
    client: &Client,
    url: &str,
    token: Option<&str>,
    remaining_bytes: &mut u64,
) -> Result<T> {
    let request = client
        .get(url)
        .header("Accept", "application/vnd.github+json");
    let request = token
        .into_iter()
        .fold(request, reqwest::RequestBuilder::bearer_auth);
    let mut response = request.send().await.with_context(|| {
        format!("cannot reach {url}; you can save the issue's text and import that")
    })?;
    match response.status() {
        StatusCode::OK => {}
        StatusCode::NOT_FOUND | StatusCode::GONE => {
            return Err(bad_input!(
                "{url}: there is no such issue, or it is private and needs GITHUB_TOKEN"
            ));
        }
        status @ (StatusCode::UNAUTHORIZED
        | StatusCode::FORBIDDEN
        | StatusCode::TOO_MANY_REQUESTS) => {
            bail!("{url}: {status}; GitHub limits requests that have no valid GITHUB_TOKEN")
        }
        status => bail!("{url}: {status}"),
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        *remaining_bytes = remaining_bytes
            .checked_sub(chunk.len() as u64)
            .ok_or_else(|| bad_input!("the issue is larger than the limit of {MAX_INPUT}"))?;
        body.extend(chunk);
    }
    serde_json::from_slice(&body)
        .with_context(|| format!("{url} did not answer as GitHub's API does"))
}
