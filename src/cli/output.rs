//! The scenario file that a command writes for sharing.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::Context;
use crate::capture::Draft;
use crate::disk::{self, Readers};
use crate::error::bad_input;
use crate::runner::stored_sensitive_attributes;
use crate::scenario::{CommandLine, Scenario};
use crate::secrets::{Scrubber, SensitiveAttributes};
use crate::text::{collapse, escape_control};

#[derive(Debug, clap::Args)]
pub struct Output {
    /// The scenario file to write
    #[arg(long = "output", short = 'o', value_name = "FILE")]
    pub path: PathBuf,
    /// Overwrite it if it exists
    #[arg(long)]
    force: bool,
    /// Do not replace secrets. The file is then not fit for sharing
    #[arg(long)]
    pub keep_secrets: bool,
    /// Leave the value of this variable or attribute as it is, even if it looks secret
    #[arg(long, value_name = "NAME", conflicts_with = "keep_secrets")]
    keep: Vec<String>,
}

impl Output {
    /// Fails now if the file could not be written later.
    pub fn check(&self) -> Result<()> {
        disk::refuse_existing(&self.path, self.force)
    }

    /// Replaces the secrets of `draft`, unless they are to be kept, and says so.
    pub fn scrub(
        &self,
        draft: &mut Draft,
        schemas: SensitiveAttributes,
        context: &Context,
    ) -> Result<()> {
        if !self.keep_secrets {
            let mut scrubber = Scrubber::new(schemas, &self.keep);
            let original = draft.scenario.clone();
            scrubber.scenario(&mut draft.scenario)?;
            draft.scenario.made_up_values |= draft.scenario != original;
            for note in &mut draft.notes {
                *note = scrubber.text("notes", note);
            }
            if let Some(summary) = scrubber.summary() {
                context.tell(&summary);
            }
        }
        Ok(())
    }

    /// Writes the file, with the notes at its top for whoever gets it.
    pub fn write(&self, draft: &Draft) -> Result<()> {
        let comments = draft
            .notes
            .iter()
            .map(|note| format!("# {}\n", escape_control(&collapse(note))))
            .join("");
        let (yaml, name) = (
            comments + &draft.scenario.to_yaml()?,
            self.path.display().to_string(),
        );
        if yaml.len() as u64 > disk::MAX_INPUT.as_u64() {
            return Err(bad_input!(
                "{name} would be larger than the limit of {}",
                disk::MAX_INPUT
            ));
        }
        ensure!(
            Scenario::parse(&yaml, &name)? == draft.scenario,
            "{name} would not load as it was meant, so it was not written"
        );
        let holds_secrets = self.keep_secrets || !self.keep.is_empty();
        let readers = if holds_secrets {
            Readers::Owner
        } else {
            Readers::Anyone
        };
        disk::create_for(readers, &self.path, yaml, self.force)
    }

    /// Does all of the above for a new scenario, and tells the person what is in it.
    pub fn deliver(&self, mut draft: Draft, context: &Context) -> Result<()> {
        draft.place(&crate::axis::Selections(
            context.options.set.iter().cloned().collect(),
        ));
        draft.scenario.cloud.0.extend(&context.options.cloud);
        let schemas = stored_sensitive_attributes(&context.options, &draft.scenario);
        self.scrub(&mut draft, schemas, context)?;
        self.write(&draft)?;
        draft.notes.iter().for_each(|note| context.tell(note));
        let scenario = &draft.scenario;
        let steps = scenario
            .steps_of(None)
            .iter()
            .map(|step| step.action.name().to_owned())
            .join(", ");
        let cell = scenario
            .matrix
            .0
            .iter()
            .map(|(axis, selection)| format!("{axis} {selection}"))
            .join(", ");
        let symptom = scenario
            .symptom
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        let parts = [
            ("files", scenario.files.0.keys().join(", ")),
            ("matrix", cell),
            ("steps", steps),
            ("match", symptom),
        ];
        let parts = parts
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(key, text)| format!("  {key:8}{text}\n"))
            .join("");
        let path = CommandLine::of([self.path.display().to_string()]);
        context.print(&format!(
            "Wrote {path}\n{parts}Read it before you share or run it. Then: tfrepro run {path}"
        ))
    }
}
