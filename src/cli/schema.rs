//! `tfrepro schema`.

use anyhow::Result;
use schemars::schema_for;

use super::{Context, Exit};
use crate::matrix::Settings;
use crate::scenario::Scenario;

/// Print the JSON schema of a file, for editors
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  tfrepro schema > scenario.schema.json\n  \
    and start each scenario with: # yaml-language-server: $schema=scenario.schema.json")]
pub struct Schema {
    #[arg(value_enum, default_value_t = Kind::Scenario)]
    file: Kind,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Kind {
    Scenario,
    Matrix,
}

impl Schema {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let schema = match self.file {
            Kind::Scenario => schema_for!(Scenario),
            Kind::Matrix => schema_for!(Settings),
        };
        context.print(&serde_json::to_string_pretty(&schema)?)?;
        Ok(Exit::Matched)
    }
}
