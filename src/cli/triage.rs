//! `tfrepro triage`.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;

use super::import::Issue;
use super::output::Output;
use super::{Context, Exit};
use crate::capture::Draft;
use crate::configuration::Requirements;
use crate::error::bad_input;
use crate::runner::stored_sensitive_attributes;
use crate::scenario::Period;
use crate::text::shorten;
use crate::triage::{Request, TriageResult, Verdict, triage};

const EXAMPLES: &str = "\
Examples:
  tfrepro triage issue.md -o bug.yaml
  tfrepro triage https://github.com/hashicorp/terraform/issues/35427 -o bug.yaml --format markdown

Exit codes: 0 reproduced, 1 not reproduced, 2 bad input, 3 incomplete.";

/// Reproduce an issue, bisect it, reduce it, and print an answer to paste
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Triage {
    #[command(flatten)]
    issue: Issue,
    #[command(flatten)]
    output: Output,
    /// What to bisect: terraform, opentofu or a provider [default: found by trying each]
    #[arg(long)]
    axis: Option<String>,
    /// Stop after this long, and answer with what is known
    #[arg(long, value_name = "TIME", default_value = "15m")]
    time_limit: Period,
    #[command(flatten)]
    history: crate::explain::HistoryOptions,
}

impl Triage {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let start = Instant::now();
        self.output.check()?;
        if !TriageResult::has_format(context.format) {
            return Err(bad_input!("`triage` prints text, markdown or json"));
        }
        let (thread, session) = (self.issue.read(context).await?, context.session()?);
        let mut readings = thread.readings(self.issue.comment)?;
        // Secrets go first, so that what is run is what is written and posted.
        let mut claims = Vec::new();
        // A large provider's schema takes seconds to read, and most readings have the same providers.
        let mut sensitive = BTreeMap::new();
        for reading in &mut readings {
            let draft = &mut reading.draft;
            draft.place(&session.resolver.set());
            // The claim and the assumptions quote the issue, so they are scrubbed as its notes.
            draft.notes = std::mem::take(&mut reading.assumptions);
            draft
                .notes
                .extend(reading.claim.as_ref().map(ToString::to_string));
            let schemas = sensitive
                .entry(Requirements::of(&draft.scenario.files).providers)
                .or_insert_with(|| stored_sensitive_attributes(&context.options, &draft.scenario));
            self.output.scrub(draft, schemas.clone(), context)?;
            if reading.claim.is_some() {
                claims.extend(draft.notes.pop());
            }
            reading.assumptions = std::mem::take(&mut draft.notes);
            if draft.scenario.made_up_values {
                reading
                    .assumptions
                    .push("Values that look secret were replaced with made-up ones.".to_owned());
            }
        }
        let stem = self
            .output
            .path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        let request = Request {
            name: stem
                .parse()
                .map_err(|error| bad_input!("--output: {error}"))?,
            time_limit: self.time_limit.0.saturating_sub(start.elapsed()),
            bisect: crate::bisect::Request {
                axis: self.axis,
                history: self.history,
                ..Default::default()
            },
        };
        let (mut result, scenario) = Box::pin(triage(session, &readings, &request)).await?;
        result.claim = claims.first().map(|claim| shorten(claim, 500));
        if result.verdict == Verdict::Reproduced || !scenario.files.0.is_empty() {
            result.scenario = Some(scenario.to_yaml()?);
            self.output.write(&Draft {
                scenario,
                notes: result.assumed.clone(),
            })?;
            context.tell(&format!("Wrote {}.", self.output.path.display()));
        }
        context.progress.clear();
        result.write(
            context.format,
            console::colors_enabled(),
            &mut std::io::stdout().lock(),
        )?;
        Ok(match result.verdict {
            Verdict::Reproduced => Exit::Matched,
            Verdict::NotReproduced => Exit::Differs,
            Verdict::Incomplete => Exit::CouldNotRun,
        })
    }
}
