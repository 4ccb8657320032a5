//! `tfrepro bisect`.

use std::path::PathBuf;

use anyhow::Result;

use super::{Context, Exit};
use crate::bisect::{Request, bisect};
use crate::report::Report;
use crate::scenario::ScenarioFile;

const EXAMPLES: &str = "\
Examples:
  tfrepro bisect bug.yaml
  tfrepro bisect bug.yaml --set 'hashicorp/aws=>= 5.16.0, <= 5.70.0'
  tfrepro bisect main.tf --axis terraform --match 'Invalid index'
  tfrepro bisect bug.yaml --repo ../terraform --to-commit     confirm the commit by building it
  tfrepro bisect upgrade.yaml --axis hashicorp/tls@apply     which old versions' state breaks?";

/// Find the versions in which the outcome changes, and why
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Bisect {
    /// A scenario file, a .tf file or a folder
    scenario: PathBuf,
    #[command(flatten)]
    request: Request,
}

impl Bisect {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let file = ScenarioFile::load(&self.scenario)?;
        let mut result = bisect(context.session()?, &file, &self.request).await?;
        result.provenance.command = context.command_line()?;
        context.emit(&Report::Bisect(result))
    }
}
