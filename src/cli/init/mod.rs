//! `tfrepro init`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;

use super::{Context, Exit};
use crate::axis::ProviderId;
use crate::disk;
use crate::error::bad_input;
use crate::text::regex;
use crate::yaml::checked_text;

const EXAMPLES: &str = "\
Examples:
  tfrepro init                                           in a provider's checkout
  tfrepro init --provider acme/widget --action OWNER/tfrepro@v1";

checked_text!(
    /// Where tfrepro's own GitHub action is.
    ActionRef,
    r"[A-Za-z0-9_.-]+/[A-Za-z0-9_./-]+@[A-Za-z0-9_./-]+",
    "an action such as OWNER/REPOSITORY@REF"
);

/// Set a provider's repository up: matrix.yaml, a first scenario, and GitHub workflows that run it and answer issues
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Init {
    /// The provider's checkout
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// The provider's address [default: from main.go or go.mod]
    #[arg(long, value_name = "NAMESPACE/NAME")]
    provider: Option<ProviderId>,
    /// Where tfrepro's action is [default: cloned from the repository variable TFREPRO_GIT]
    #[arg(long, value_name = "OWNER/REPOSITORY@REF")]
    action: Option<ActionRef>,
    /// Overwrite files that exist
    #[arg(long)]
    force: bool,
}

impl Init {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let provider = self.provider.or_else(|| provider_in(&self.folder)).ok_or_else(|| {
            bad_input!(
                "neither main.go nor go.mod in {} names a provider; pass --provider NAMESPACE/NAME",
                self.folder.display()
            )
        })?;
        let last_steps = if self.action.is_some() {
            include_str!("by-action.yml")
        } else {
            include_str!("by-clone.yml")
        };
        let files = [
            ("matrix.yaml", include_str!("project.yml").to_owned()),
            (
                "scenarios/starts.yaml",
                include_str!("scenario.yml").to_owned(),
            ),
            (
                ".github/workflows/tfrepro.yml",
                [include_str!("workflow.yml"), last_steps].concat(),
            ),
            (
                ".github/workflows/tfrepro-triage.yml",
                include_str!("triage.yml").to_owned(),
            ),
        ];
        let (clone_step, action) = match &self.action {
            Some(action) => ("", action.as_str()),
            None => (include_str!("clone-action.yml"), "./.tfrepro-action"),
        };
        for (name, _) in &files {
            disk::refuse_existing(&self.folder.join(name), self.force)?;
        }
        for (name, template) in &files {
            let text = template
                .replace("@ADDRESS@", &provider.to_string())
                .replace("@NAME@", &provider.name)
                .replace("@CLONE@", clone_step)
                .replace("@ACTION@", action);
            disk::create(&self.folder.join(name), text, self.force)?;
        }
        let (names, program) = (
            files.iter().map(|(name, _)| name).join(", "),
            provider.program(),
        );
        context.print(&format!("Wrote {names}.\nTo try your build: go build -o {program} . && tfrepro run --set {provider}=./{program}"))?;
        if self.action.is_none() {
            context.tell("Set the repository variable TFREPRO_GIT to the URL that you installed tfrepro from; the workflow needs it.");
        }
        Ok(Exit::Matched)
    }
}

/// The address that the provider serves under, else the one that its module's path implies.
fn provider_in(folder: &Path) -> Option<ProviderId> {
    let read = |name: &str| disk::read_text(&folder.join(name)).unwrap_or_default();
    let (main, module) = (read("main.go"), read("go.mod"));
    let served =
        regex!(r#""registry\.(?:terraform\.io|opentofu\.org)/([\w-]+)/([\w-]+)""#).captures(&main);
    let implied =
        || regex!(r"(?m)^module\s+\S*?([\w-]+)/terraform-provider-([\w-]+)").captures(&module);
    served
        .or_else(implied)
        .and_then(|parts| format!("{}/{}", &parts[1], &parts[2]).parse().ok())
}
