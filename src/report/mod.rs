//! Renders results. A scenario's text, and whatever a cell printed, stays text in every format.

mod answer;
mod details;
mod explanation;
mod grid;
mod html;
mod junit;
mod markdown;
mod text;
mod triage;
pub mod upgrade;
mod wording;

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use crate::bisect::BisectResult;
use crate::outcome::{Outcome, OutcomeId};
use crate::runner::CellResult;
use crate::suite::{Provenance, RunResult};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Format {
    #[default]
    Text,
    Json,
    /// To paste into an issue
    #[cfg_attr(feature = "cli", value(alias = "md"))]
    Markdown,
    /// One page that needs no other file
    Html,
    /// XML for a CI system
    Junit,
}

/// The result of a run or a bisect, ready to render.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
#[expect(clippy::large_enum_variant, reason = "a command makes one")]
pub enum Report {
    Run(RunResult),
    Bisect(BisectResult),
}

impl Report {
    /// Reads what `--format json` wrote, which errors call `name`.
    pub fn from_json(json: &str, name: &str) -> Result<Self> {
        #[derive(serde::Deserialize)]
        struct Head {
            format: u32,
            axis: Option<serde::de::IgnoredAny>,
        }
        let fault = |error: serde_json::Error| {
            crate::error::bad_input!("{name} is not a result of tfrepro: {error}")
        };
        let Head { format, axis } = serde_json::from_str(json).map_err(fault)?;
        crate::format::StoredFormat::Result
            .check(format)
            .map_err(|reason| crate::error::bad_input!("{name}: {reason}"))?;
        match axis {
            Some(_) => serde_json::from_str(json).map(Self::Bisect).map_err(fault),
            None => serde_json::from_str(json).map(Self::Run).map_err(fault),
        }
    }

    fn provenance(&self) -> &Provenance {
        match self {
            Self::Run(result) => &result.provenance,
            Self::Bisect(result) => &result.provenance,
        }
    }

    fn cells(&self) -> &[CellResult] {
        match self {
            Self::Run(result) => &result.cells,
            Self::Bisect(result) => &result.cells,
        }
    }

    fn outcomes(&self) -> &BTreeMap<OutcomeId, Outcome> {
        match self {
            Self::Run(result) => &result.outcomes,
            Self::Bisect(result) => &result.outcomes,
        }
    }

    /// `colour` applies to text only.
    pub fn write(&self, format: Format, colour: bool, out: &mut dyn Write) -> Result<()> {
        match format {
            Format::Text => out.write_all(text::render(self, colour).as_bytes())?,
            Format::Markdown => out.write_all(markdown::render(self).as_bytes())?,
            Format::Html => out.write_all(html::render(self)?.as_bytes())?,
            Format::Junit => out.write_all(junit::render(self)?.as_bytes())?,
            Format::Json => {
                serde_json::to_writer_pretty(&mut *out, self)?;
                writeln!(out)?;
            }
        }
        Ok(out.flush()?)
    }
}
