//! Errors and warnings.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::regex;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub summary: String,
    pub detail: String,
    /// The block that it is about, such as `resource "a" "b"`. Unlike a line or an address, every
    /// version gives this, in text and in JSON.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub block: String,
    /// Such as `main.tf:2`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub place: String,
}

impl Diagnostic {
    /// Text cannot tell a summary of several paragraphs from its detail, so JSON is read likewise.
    pub fn new(severity: Severity, summary: &str, detail: &str) -> Self {
        let (summary, rest) = summary
            .trim()
            .split_once("\n\n")
            .unwrap_or((summary.trim(), ""));
        let detail = format!("{rest}\n\n{}", detail.trim()).trim().to_owned();
        Self {
            severity,
            summary: summary.to_owned(),
            detail,
            block: String::new(),
            place: String::new(),
        }
    }

    /// Caused by the mirror, or a wrapper that only some versions put around the real error.
    pub(super) fn is_harness_noise(&self) -> bool {
        regex!(
            r"^(?:Incomplete lock file information|(?:\[reset\])?\s*(?:Terraform|OpenTofu) encountered problems during initiali|There are some problems with the configuration)"
        )
        .is_match(&self.summary)
    }

    /// One of the ways, picked by a race, in which a core says that a provider has died.
    pub fn is_crash_echo(&self) -> bool {
        regex!(
            r"^(?:Plugin did not respond|Request cancelled|Plugin error|The terraform-provider-\S+ plugin crashed)|rpc error: code = (?:Unavailable|Canceled)"
        )
        .is_match(&self.summary)
    }
}

/// Whether a core that `printed` this may have lost its connection to a provider.
pub fn mentions_lost_provider(printed: &str) -> bool {
    regex!(r"Plugin did not respond|Request cancelled|Plugin error|rpc error: code = ")
        .is_match(printed)
}

/// Of many values for undeclared variables, a core names two or three at random, and some versions
/// miscount the rest. Only the warning that there are many is kept.
pub(super) fn merge_undeclared(diagnostics: &mut Vec<Diagnostic>) {
    if let Some(many) = diagnostics
        .iter_mut()
        .find(|found| found.summary == "Values for undeclared variables")
    {
        many.detail.clear();
        diagnostics.retain(|found| {
            found.severity == Severity::Error || found.summary != "Value for undeclared variable"
        });
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.severity, self.summary)?;
        if self.detail.is_empty() {
            Ok(())
        } else {
            write!(f, "\n{}", self.detail)
        }
    }
}
