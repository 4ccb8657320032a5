//! `tfrepro new`.

use anyhow::Result;

use super::output::Output;
use super::{Context, Exit};
use crate::capture::{self, Request};

const EXAMPLES: &str = "\
Examples:
  tfrepro new -o bug.yaml                                this folder, and `plan`
  tfrepro new infra -o bug.yaml -- tofu apply -var-file=test.tfvars
  tfrepro new -o bug.yaml --state aws_s3_bucket.logs     with one resource's state";

/// Capture a failing folder as one scenario, with its secrets replaced. Nothing is run
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct New {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    request: Request,
}

impl New {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        self.output.check()?;
        self.output
            .deliver(capture::capture(&self.request).await?, context)?;
        Ok(Exit::Matched)
    }
}
