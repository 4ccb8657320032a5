//! Exit codes.

use std::io::ErrorKind;

use crate::error::BadInput;
use crate::report::Report;
use crate::runner::Interrupted;
use crate::text::escape_control;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// A failing cell with no expectation is a finding, not a failure.
    Matched = 0,
    Differs = 1,
    BadInput = 2,
    CouldNotRun = 3,
    Interrupted = 130,
    /// Whoever read stdout has stopped, as `head` does.
    BrokenPipe = 141,
}

impl Exit {
    pub fn of(report: &Report) -> Self {
        let (differs, incomplete) = match report {
            Report::Run(result) => (result.differs(), result.is_incomplete()),
            Report::Bisect(result) => (!result.mismatches.is_empty(), result.incomplete),
        };
        match (differs, incomplete) {
            (true, _) => Self::Differs,
            (_, true) => Self::CouldNotRun,
            _ => Self::Matched,
        }
    }

    /// Prints `error`, and says how to exit for it.
    pub fn report(error: &anyhow::Error) -> Self {
        let io = error
            .downcast_ref::<std::io::Error>()
            .map(std::io::Error::kind);
        let json = error
            .downcast_ref::<serde_json::Error>()
            .and_then(serde_json::Error::io_error_kind);
        if error.chain().count() == 1 && io.or(json) == Some(ErrorKind::BrokenPipe) {
            return Self::BrokenPipe;
        }
        eprintln!(
            "{} {}",
            console::style("error:").for_stderr().red().bold(),
            escape_control(&format!("{error:#}"))
        );
        if error.is::<Interrupted>() {
            Self::Interrupted
        } else if BadInput::caused(error) {
            Self::BadInput
        } else {
            Self::CouldNotRun
        }
    }

    /// `git bisect run` takes 125 as "skip", 1 to 127 as "bad", and more as "stop".
    pub fn for_git_bisect(self) -> u8 {
        match self {
            Self::BadInput | Self::CouldNotRun => 125,
            other => other as u8,
        }
    }
}
