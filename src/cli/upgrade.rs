//! `tfrepro upgrade`.

use anyhow::Result;

use super::output::Output;
use super::{Context, Exit};
use crate::error::bad_input;
use crate::report::{self, Format};
use crate::runner::stored_sensitive_attributes;
use crate::upgrade::{Request, Verdict, upgrade};

const EXAMPLES: &str = "\
Examples:
  tfrepro upgrade                                        from git's HEAD to the working folder
  tfrepro upgrade infra --base origin/main --format markdown
  tfrepro upgrade --state-file pulled.tfstate -o bug.yaml -- terraform plan -var-file=prod.tfvars
  tfrepro upgrade --set 'terraform=[1.5.7, 1.9.8]'       an upgrade that no file names

Exit codes: 0 clean, 1 an upgrade breaks the plan, 2 bad input, 3 no answer.";

/// Find which upgrades of the core, providers and modules break a folder's plan
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("path", |path| path.required(false)))]
pub struct Upgrade {
    #[command(flatten)]
    output: Option<Output>,
    #[command(flatten)]
    request: Request,
}

impl Upgrade {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        if matches!(context.format, Format::Html | Format::Junit) {
            return Err(bad_input!("`upgrade` prints text, markdown or json"));
        }
        if let Some(output) = &self.output {
            output.check()?;
        }
        let (result, mut draft) = upgrade(context.session()?, &self.request).await?;
        context.print(&match context.format {
            Format::Json => serde_json::to_string_pretty(&result)?,
            Format::Markdown => report::upgrade::markdown(&result),
            _ => report::upgrade::text(&result),
        })?;
        if let Some(output) = &self.output {
            draft.scenario.cloud.0.extend(&context.options.cloud);
            let schemas = stored_sensitive_attributes(&context.options, &draft.scenario);
            output.scrub(&mut draft, schemas, context)?;
            output.write(&draft)?;
            context.tell(&format!(
                "Wrote {}. Read it before you share it.",
                output.path.display()
            ));
        }
        Ok(match result.verdict {
            Verdict::Clean => Exit::Matched,
            Verdict::Breaks => Exit::Differs,
            Verdict::Unknown => Exit::CouldNotRun,
        })
    }
}
