//! `tfrepro import`.

use std::path::PathBuf;

use anyhow::Result;
use url::Url;

use super::output::Output;
use super::{Context, Exit};
use crate::disk;
use crate::error::bad_input;
use crate::import::{IssueUrl, Thread};

const EXAMPLES: &str = "\
Examples:
  tfrepro import issue.md -o bug.yaml
  tfrepro import https://github.com/hashicorp/terraform/issues/35427 -o bug.yaml
  gh issue view 735 --json title,body,author,comments | tfrepro import -o bug.yaml";

/// Write a scenario from the text of an issue. Nothing is run
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Import {
    #[command(flatten)]
    issue: Issue,
    #[command(flatten)]
    output: Output,
}

impl Import {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        self.output.check()?;
        let thread = self.issue.read(context).await?;
        self.output
            .deliver(thread.draft(self.issue.comment)?, context)?;
        Ok(Exit::Matched)
    }
}

/// The arguments that name an issue.
#[derive(Debug, clap::Args)]
pub struct Issue {
    /// A file, the address of a GitHub issue, or - for stdin
    #[arg(value_name = "FILE|URL", default_value = "-")]
    source: PathBuf,
    /// Prefer what this comment says; 0 is the issue itself
    #[arg(long, value_name = "N")]
    pub comment: Option<usize>,
    /// The API to ask for an issue. GITHUB_TOKEN is sent to it, if that is set
    #[arg(
        long,
        value_name = "URL",
        env = "GITHUB_API_URL",
        default_value = "https://api.github.com"
    )]
    github_api: Url,
}

impl Issue {
    pub async fn read(&self, context: &Context) -> Result<Thread> {
        let thread = match self.source.to_str() {
            Some("-") => {
                let bytes = tokio::task::spawn_blocking(|| {
                    disk::read_from(std::io::stdin(), "stdin", disk::MAX_INPUT)
                })
                .await??;
                Thread::from_text(&disk::decode(&bytes, "stdin")?)
            }
            Some(url) if url.starts_with("https://") || url.starts_with("http://") => {
                let issue: IssueUrl = url.parse().map_err(|error| bad_input!("{error}"))?;
                let token = std::env::var("GITHUB_TOKEN")
                    .ok()
                    .filter(|token| !token.is_empty());
                // Opening the session is what sets TLS up.
                context.session()?;
                issue.fetch(&self.github_api, token.as_deref()).await?
            }
            _ => Thread::from_text(&disk::read_text(&self.source)?),
        };
        Ok(thread)
    }
}
