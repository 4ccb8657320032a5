//! The scenario file: one bug, described completely.

mod cloud;
mod expect;
mod files;
mod hosts;
mod live;
mod load;
mod needs;
mod pattern;
mod request;
mod scalar;
mod step;
mod template;
mod validate;
mod validate_network;

use std::collections::BTreeMap;

pub use cloud::{Cloud, Clouds};
pub use expect::{ChangeAction, DiagnosticRule, Expectation, RegexMatch, Rule, Status, TextMatch};
pub use files::{File, FileChanges, FilePath, Files};
pub use hosts::*;
use indexmap::IndexMap;
pub use live::{Fingerprint, LiveInfrastructure};
pub use load::{ScenarioFile, ScenarioName, folder_files};
pub use needs::{Endpoint, ImageName, Needs, Service, Services};
pub use pattern::Pattern;
pub use request::CanonicalRequest;
pub use scalar::{Env, EnvName, Period, Tag, Text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use step::{Action, CommandLine, Step, step_ids};
pub use template::{Filling, Placeholder, Template};
pub use validate_network::MAX_LISTENERS;

use crate::axis::{Name, Platform, Selections};
use crate::yaml::{Shorthand, deserialize_shorthand, is_default};

/// A Terraform or OpenTofu bug, as one file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// The format's version. Absent means 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub format: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub title: Option<String>,
    /// Where the bug was reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub issue: Option<String>,
    /// An axis named here replaces that axis of matrix.yaml.
    #[serde(default, skip_serializing_if = "is_default")]
    pub matrix: Selections,
    /// Cells to leave out of the matrix.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<Selections>,
    /// Where the reporter saw the bug. It anchors a bisect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reported: Selections,
    /// Tags for base images, by repository: `alpine: 3.16.2`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, Tag>,
    /// The processor architecture to run on. The default is the engine's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub platform: Option<Platform>,
    /// The clouds to use with made-up credentials and no account.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cloud: Clouds,
    /// The working folder.
    pub files: Files,
    /// The folder among the files in which a core that has `-chdir` is started, and so its
    /// `path.cwd`. The folder of `-chdir` is still relative to the working folder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub start_in: Option<FilePath>,
    /// Files that replace others while a step's versions fit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_version: Vec<VersionedFiles>,
    /// The only variables that a cell gets beyond the harness's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Env,
    /// The `variant` axis.
    #[serde(default, skip_serializing_if = "is_default")]
    pub variants: IndexMap<Name, Variant>,
    /// Mock servers, reached by their real names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hosts: Hosts,
    /// Real servers in containers, reached by name. Whoever runs the scenario has to allow each image.
    #[serde(default, skip_serializing_if = "is_default")]
    pub services: Services,
    /// The real hosts and the variables that whoever runs the scenario has to grant.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: Needs,
    /// What to run. The default is one `plan`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: Vec<Step>,
    /// What belongs to the outcome. The default is errors, warnings, changes and outputs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub watch: Option<Vec<Watch>>,
    /// With `watch: [time, memory]`: a cell differs once it costs this many times as much as the
    /// cheapest cell. The default is 2.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ratio: Option<f64>,
    /// Text and outputs to leave out of outcomes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mask: Vec<Mask>,
    /// The symptom, when only its presence matters.
    #[serde(default, rename = "match", skip_serializing_if = "is_default")]
    pub symptom: Option<Pattern>,
    /// Run each cell up to this many times, until two runs disagree.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeat: Option<std::num::NonZeroU16>,
    /// The time limit of a step. The default is 5m.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<Period>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pins: Pins,
    #[serde(default, skip_serializing_if = "is_default")]
    pub install: Install,
    /// The first rule whose `when` fits a cell decides it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expect: Vec<Rule>,
    /// Secrets were replaced with made-up values, so no step may update an object that existed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub made_up_values: bool,
    /// The configuration describes real objects, which no step may create again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub live_infrastructure: Option<LiveInfrastructure>,
}

impl Scenario {
    pub fn watches(&self, kind: Watch) -> bool {
        let default = [
            Watch::Errors,
            Watch::Warnings,
            Watch::Changes,
            Watch::Outputs,
        ];
        self.watch.as_deref().unwrap_or(&default).contains(&kind)
    }

    /// Whether any rule expects a crash.
    pub fn expects_crash(&self) -> bool {
        let mut expectations = self.expect.iter().flat_map(Rule::expectations);
        expectations
            .any(|expected| expected.crash.is_some() || expected.status == Some(Status::Crash))
    }

    /// The variant called `name`.
    pub fn variant(&self, name: Option<&Name>) -> Option<&Variant> {
        self.variants.get(name?)
    }

    /// The steps that a variant runs.
    pub fn steps_of(&self, variant: Option<&Name>) -> Vec<Step> {
        let steps = match self.variant(variant) {
            Some(variant) if !variant.steps.is_empty() => &variant.steps,
            _ => &self.steps,
        };
        if steps.is_empty() {
            vec![Step::core(CommandLine::of(["plan"]))]
        } else {
            steps.clone()
        }
    }

    /// The files that a variant starts with.
    pub fn files_of(&self, variant: Option<&Name>) -> Files {
        let mut files = self.files.clone();
        if let Some(variant) = self.variant(variant) {
            files.apply(&variant.files);
        }
        files
    }

    /// The environment variables of a variant.
    pub fn env_of(&self, variant: Option<&Name>) -> Env {
        let mut env = self.env.clone();
        if let Some(variant) = self.variant(variant) {
            env.extend(variant.env.clone());
        }
        env
    }

    /// The mocks of a variant. A host that it names replaces that host.
    pub fn hosts_of(&self, variant: Option<&Name>) -> Hosts {
        let mut hosts = self.hosts.clone();
        if let Some(variant) = self.variant(variant) {
            hosts.extend(variant.hosts.clone());
        }
        hosts
    }

    /// Each value of the variant axis, or one `None` where there is no such axis.
    pub fn variant_names(&self) -> Vec<Option<&Name>> {
        if self.variants.is_empty() {
            vec![None]
        } else {
            self.variants.keys().map(Some).collect()
        }
    }
}

/// What one value of the `variant` axis changes in the scenario.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Variant {
    #[serde(skip_serializing_if = "is_default")]
    pub files: FileChanges,
    #[serde(skip_serializing_if = "is_default")]
    pub env: Env,
    #[serde(skip_serializing_if = "is_default")]
    pub hosts: Hosts,
    /// These replace the scenario's steps.
    #[serde(skip_serializing_if = "is_default")]
    pub steps: Vec<Step>,
}

/// Files for some versions only, for a provider whose syntax changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VersionedFiles {
    pub when: Selections,
    pub files: FileChanges,
}

/// Something that can belong to an outcome.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Watch {
    Errors,
    Warnings,
    Changes,
    Outputs,
    Values,
    Requests,
    Time,
    Memory,
}

/// What happens to the configuration's version constraints where an axis disagrees with them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Pins {
    /// They are blanked in the cell's copy.
    #[default]
    Blank,
    Keep,
}

/// The layout of the mirror that `init` installs providers from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Install {
    /// Folders, which `init` links to.
    #[default]
    Unpacked,
    /// Zips, which `init` extracts as it does a registry's.
    Packed,
}

/// Noise to leave out of outcomes: text that matches a regex, or a whole output.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Mask {
    Text(Pattern),
    Output(OutputMask),
}

/// An output whose value is left out of outcomes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OutputMask {
    pub output: String,
}

impl Shorthand for Mask {
    type Long = OutputMask;
    const EXPECTED: &'static str = "a regex, or { output: NAME }";

    fn from_short(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Text)
    }
    fn from_long(output: OutputMask) -> Result<Self, String> {
        Ok(Self::Output(output))
    }
}
deserialize_shorthand!(Mask);
