//! The flags that every command shares, which are also the library's options.

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::Result;

use crate::axis::{Axis, Platform, Profile, Selection};
use crate::engine::EngineOptions;
use crate::matrix::Grants;

/// The settings that every command shares. The default is what no flags give.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Matrix")]
pub struct Options {
    /// Where bases and binaries come from [default: as matrix.yaml says, else upstream]
    #[arg(long, global = true, env = "TFREPRO_PROFILE")]
    pub profile: Option<Profile>,
    /// Replace an axis: terraform=1.9.8, 'image=[alpine, ubuntu]', 'hashicorp/tls=>= 4.0'
    #[arg(long, global = true, value_name = "AXIS=VALUE", value_parser = parse_set)]
    pub set: Vec<(Axis, Selection)>,
    /// The project file [default: the nearest matrix.yaml above the current folder]
    #[arg(long, global = true, value_name = "FILE")]
    pub matrix: Option<PathBuf>,
    /// Force a processor [default: the engine's own]
    #[arg(long, global = true)]
    pub platform: Option<Platform>,
    /// Fail if matrix.lock lacks anything
    #[arg(long, global = true)]
    pub locked: bool,
    /// Resolve ranges and tags anew, and update matrix.lock
    #[arg(long, global = true, conflicts_with_all = ["locked", "offline"])]
    pub refresh: bool,
    /// Use only what the store and the engine already have
    #[arg(long, global = true)]
    pub offline: bool,
    /// Where the store is [default: tfrepro in your cache folder]
    #[arg(long, global = true, value_name = "DIR", env = "TFREPRO_CACHE")]
    pub cache: Option<PathBuf>,

    /// How many cells work at once [default: the number of processors]
    #[arg(long, short, global = true, value_name = "N", help_heading = "Running")]
    pub jobs: Option<NonZero<u16>>,
    /// Run each cell up to N times, until two runs disagree
    #[arg(long, global = true, value_name = "N", help_heading = "Running")]
    pub repeat: Option<NonZero<u16>>,
    /// Turn off plugin TLS and tune Go's runtime; this changes what is under test
    #[arg(long, global = true, help_heading = "Running")]
    pub fast: bool,
    /// Keep each cell's TF_LOG output beside its raw log
    #[arg(long, global = true, help_heading = "Running")]
    pub debug: bool,

    #[command(flatten)]
    pub engine: EngineOptions,
    #[command(flatten)]
    pub grants: Grants,
}

impl Options {
    /// The defaults, with what the `TFREPRO_` variables set.
    pub fn from_env() -> Result<Self> {
        let matches = <Self as clap::Args>::augment_args(clap::Command::new("tfrepro"))
            .try_get_matches_from(["tfrepro"])?;
        Ok(clap::FromArgMatches::from_arg_matches(&matches)?)
    }
}

pub(crate) fn parse_set(text: &str) -> Result<(Axis, Selection), String> {
    let (axis, value) = text.split_once('=').ok_or("write it as AXIS=VALUE")?;
    if axis.ends_with(['<', '>', '!']) {
        let name = axis.trim_end_matches(['<', '>', '!', ' ']);
        return Err(format!(
            "write it as '{name}={}'",
            text[name.len()..].trim()
        ));
    }
    match axis.trim().parse()? {
        Axis::Profile => Err("the profile is chosen with --profile".to_owned()),
        axis => Selection::from_argument(&axis, value).map(|selection| (axis, selection)),
    }
}
