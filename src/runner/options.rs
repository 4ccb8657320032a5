//! The flags that every command shares, which are also the library's options.

use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;

use crate::axis::{Axis, Platform, Profile, Selection};
use crate::engine::{EngineOptions, KubernetesOptions};
use crate::error::bad_input;
use crate::matrix::Grants;
use crate::scenario::Cloud;

/// The settings that every command shares. The default is what no flags give.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", command(next_help_heading = "Matrix"))]
pub struct Options {
    /// Where bases and binaries come from [default: as matrix.yaml says, else upstream]
    #[cfg_attr(feature = "cli", arg(long, global = true, env = "TFREPRO_PROFILE"))]
    pub profile: Option<Profile>,
    /// Replace an axis: terraform=1.9.8, 'image=[alpine, ubuntu]', 'hashicorp/tls=>= 4.0'
    #[cfg_attr(feature = "cli", arg(long, global = true, value_name = "AXIS=VALUE", value_parser = parse_set))]
    pub set: Vec<(Axis, Selection)>,
    /// The project file [default: the nearest matrix.yaml above the current folder]
    #[cfg_attr(feature = "cli", arg(long, global = true, value_name = "FILE"))]
    pub matrix: Option<PathBuf>,
    /// Force a processor [default: the engine's own]
    #[cfg_attr(feature = "cli", arg(long, global = true))]
    pub platform: Option<Platform>,
    /// Fail if matrix.lock lacks anything
    #[cfg_attr(feature = "cli", arg(long, global = true))]
    pub locked: bool,
    /// Resolve ranges and tags anew, and update matrix.lock
    #[cfg_attr(feature = "cli", arg(long, global = true, conflicts_with_all = ["locked", "offline"]))]
    pub refresh: bool,
    /// Use only what the store and the engine already have
    #[cfg_attr(feature = "cli", arg(long, global = true))]
    pub offline: bool,
    /// Where the store is [default: tfrepro in your cache folder]
    #[cfg_attr(
        feature = "cli",
        arg(long, global = true, value_name = "DIR", env = "TFREPRO_CACHE")
    )]
    pub cache: Option<PathBuf>,

    /// How many cells work at once [default: the number of processors]
    #[cfg_attr(
        feature = "cli",
        arg(long, short, global = true, value_name = "N", help_heading = "Running")
    )]
    pub jobs: Option<NonZero<u16>>,
    /// Run each cell up to N times, until two runs disagree
    #[cfg_attr(
        feature = "cli",
        arg(long, global = true, value_name = "N", help_heading = "Running")
    )]
    pub repeat: Option<NonZero<u16>>,
    /// Use this cloud with made-up credentials and no account, as `cloud` in a scenario does
    #[cfg_attr(
        feature = "cli",
        arg(long, global = true, value_delimiter = ',', help_heading = "Running")
    )]
    pub cloud: Vec<Cloud>,
    /// Turn off plugin TLS and tune Go's runtime; this changes what is under test
    #[cfg_attr(feature = "cli", arg(long, global = true, help_heading = "Running"))]
    pub fast: bool,
    /// When a search keeps providers running between its tries; results are confirmed without that
    #[cfg_attr(
        feature = "cli",
        arg(
            long,
            global = true,
            value_name = "WHEN",
            default_value = "auto",
            env = "TFREPRO_SHORTCUTS",
            help_heading = "Running"
        )
    )]
    pub shortcuts: super::Shortcuts,
    /// Keep each cell's TF_LOG output beside its raw log
    #[cfg_attr(feature = "cli", arg(long, global = true, help_heading = "Running"))]
    pub debug: bool,

    #[cfg_attr(feature = "cli", command(flatten))]
    pub engine: EngineOptions,
    #[cfg_attr(feature = "cli", command(flatten))]
    pub grants: Grants,
}

impl Options {
    /// The defaults, with what the `TFREPRO_` variables set.
    pub fn from_env() -> Result<Self> {
        Ok(Self {
            profile: variable("TFREPRO_PROFILE")?,
            shortcuts: variable("TFREPRO_SHORTCUTS")?.unwrap_or_default(),
            cache: variable("TFREPRO_CACHE")?,
            engine: EngineOptions {
                engine: variable("TFREPRO_ENGINE")?,
                kubernetes: KubernetesOptions {
                    kube_repository: variable("TFREPRO_KUBE_REPOSITORY")?,
                    kube_context: variable("TFREPRO_KUBE_CONTEXT")?,
                    kube_namespace: variable("TFREPRO_KUBE_NAMESPACE")?,
                },
            },
            ..Self::default()
        })
    }
}

/// The value of the environment variable `name`, unless it is unset or empty.
fn variable<T: FromStr>(name: &str) -> Result<Option<T>> {
    let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    match value.to_str().map(str::parse) {
        Some(Ok(parsed)) => Ok(Some(parsed)),
        _ => Err(bad_input!(
            "`{}` is not a valid value for {name}",
            value.display()
        )),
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
