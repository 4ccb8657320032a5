//! The flags of `bisect` that are about the source repository.

use std::str::FromStr;

use crate::source::Origin;

/// Where the source is, and whether to build it.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct HistoryOptions {
    /// The source repository, in place of the one that the binary names
    #[cfg_attr(feature = "cli", arg(long, value_name = "PATH_OR_URL"))]
    pub repo: Option<Origin>,
    /// The source repository of a Go module that the program depends on
    #[cfg_attr(feature = "cli", arg(long, value_name = "MODULE=PATH_OR_URL"))]
    pub dependency_repo: Vec<DependencyRepository>,
    /// Build and run commits to confirm which one changes the outcome; this needs Docker
    #[cfg_attr(feature = "cli", arg(long))]
    pub to_commit: bool,
    /// With --to-commit: the command that writes the executable to $OUT [default: go build]
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "COMMAND", requires = "to_commit")
    )]
    pub build: Option<String>,
    /// With --to-commit: the image to build in [default: golang, at the release's Go version]
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "IMAGE", requires = "to_commit")
    )]
    pub build_image: Option<String>,
}

impl HistoryOptions {
    pub(super) fn dependency_repository(&self, module: &str) -> Option<&Origin> {
        let given = self
            .dependency_repo
            .iter()
            .find(|given| given.module == module)?;
        Some(&given.origin)
    }
}

/// A Go module's path, and where its repository is.
#[derive(Debug, Clone)]
pub struct DependencyRepository {
    module: String,
    origin: Origin,
}

impl FromStr for DependencyRepository {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (module, origin) = text
            .split_once('=')
            .ok_or("write it as MODULE=PATH_OR_URL, such as github.com/zclconf/go-cty=../go-cty")?;
        Ok(Self {
            module: module.to_owned(),
            origin: origin.parse()?,
        })
    }
}
