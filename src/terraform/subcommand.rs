//! The subcommands of a core, and what the harness has to know of each.

use serde::{Deserialize, Serialize};

use crate::scenario::{Action, CommandLine};

/// What a step runs: a subcommand of the core, or a script.
#[derive(
    Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(from = "String", into = "String")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named as the core names it")]
pub enum Subcommand {
    Apply,
    Console,
    Destroy,
    Fmt,
    ForceUnlock,
    Get,
    Graph,
    Import,
    Init,
    Metadata,
    Modules,
    Output,
    Plan,
    Providers,
    Query,
    Refresh,
    Show,
    State,
    Taint,
    Test,
    Untaint,
    Validate,
    Version,
    Workspace,
    /// A `shell` step.
    Shell,
    /// A subcommand that the harness knows nothing about.
    #[strum(default)]
    Other(String),
}

impl Subcommand {
    pub(crate) fn of(action: &Action) -> Self {
        action.name().to_owned().into()
    }

    pub(crate) fn of_line(line: &CommandLine) -> Self {
        line.subcommand().to_owned().into()
    }

    /// Whether the folder has to be initialised for it.
    pub(crate) fn needs_init(&self) -> bool {
        !matches!(self, Self::Fmt | Self::Version)
    }

    /// Whether it makes a plan, and so reports changes.
    pub(crate) fn plans(&self) -> bool {
        matches!(self, Self::Plan | Self::Apply | Self::Destroy)
    }

    /// Whether it evaluates the whole configuration, and so reports every output when it succeeds.
    pub(crate) fn reports_outputs(&self) -> bool {
        matches!(self, Self::Plan | Self::Apply | Self::Refresh)
    }

    /// Whether it prints progress and diagnostics for a person, and not data.
    pub(crate) fn narrates(&self) -> bool {
        self.plans()
            || matches!(
                self,
                Self::Init
                    | Self::Validate
                    | Self::Refresh
                    | Self::Test
                    | Self::Import
                    | Self::Taint
                    | Self::Untaint
                    | Self::Get
            )
    }

    /// Whether it takes `-no-color`.
    pub(crate) fn has_colour(&self) -> bool {
        self.narrates() || matches!(self, Self::Show | Self::Output | Self::Fmt | Self::Console)
    }

    /// Whether what it prints differs with the version, the platform or the layout of a page, and
    /// so says nothing about a bug.
    pub(crate) fn describes_itself(&self) -> bool {
        matches!(self, Self::Version | Self::Providers | Self::Show)
    }
}

impl From<String> for Subcommand {
    fn from(name: String) -> Self {
        match name.as_str().parse() {
            Ok(known) => known,
            Err(_) => Self::Other(name),
        }
    }
}

impl From<Subcommand> for String {
    fn from(subcommand: Subcommand) -> Self {
        subcommand.to_string()
    }
}
