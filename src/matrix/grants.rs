//! What the person who runs a scenario lets it reach. A scenario can never grant anything itself.

use crate::scenario::EnvName;

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Grants")]
pub struct Grants {
    /// Give cells this variable of yours; its value is replaced in all output
    #[arg(long, value_name = "NAME", global = true)]
    pub pass_env: Vec<EnvName>,
    /// Let the host fetch providers and modules that a scenario names from this host too
    #[arg(long, value_name = "HOST", global = true)]
    pub allow_source: Vec<String>,
}
