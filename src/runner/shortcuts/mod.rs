//! The shortcuts that a search takes in its tries.
//!
//! With a large provider, nearly all of a cell's time goes into hashing the binary, starting it
//! several times for each command, and sending its schema each time. With shortcuts the provider is
//! started once and keeps running from cell to cell. The core attaches to it through a proxy, which
//! cuts the schema down to the types that the scenario names.
//!
//! That changes what is under test, so a search confirms its result in plain cells.

mod attach;
mod parked;
mod provider;
mod proxy;

use std::collections::HashSet;

pub(super) use attach::{WarmProviders, attach};
use bytesize::ByteSize;
use itertools::Itertools;
pub(super) use parked::ParkedWorkers;

use super::{ExternalAccess, Prepared, SessionContext};
use crate::axis::ProviderId;
use crate::configuration::{parse, reached_folders};
use crate::matrix::PlannedStep;
use crate::scenario::{Action, Install, Watch};
use crate::terraform::Subcommand;
use crate::text::regex;

/// A smaller provider starts so quickly that shortcuts would not pay for their confirmation.
const LARGE_PROVIDER: ByteSize = ByteSize::mib(48);

/// What a search says when it starts again.
pub const SHORTCUTS_DISAGREE: &str =
    "A plain run differs from one with shortcuts, so the search is made again without them.";

/// When searches take shortcuts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::EnumString)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Shortcuts {
    /// With a large provider
    #[default]
    Auto,
    /// With any provider
    Always,
    /// Every try is a plain cell
    Never,
}

/// Whether a search should take shortcuts in this cell.
pub(super) fn apply_to(prepared: &Prepared, context: &SessionContext) -> bool {
    let mut providers = prepared.programs.iter().flat_map(|step| &step.providers);
    let pays = match context.options.shortcuts {
        Shortcuts::Auto => {
            providers.any(|entry| entry.program.package.main.size >= LARGE_PROVIDER.as_u64())
        }
        Shortcuts::Always => providers.next().is_some(),
        Shortcuts::Never => false,
    };
    let scenario = prepared.cell.scenario();
    let is_about_how_providers_run = scenario.install == Install::Packed
        || scenario.watches(Watch::Time)
        || scenario.watches(Watch::Memory)
        || !prepared.launchers.is_empty()
        || context.options.debug;
    pays && !is_about_how_providers_run
        && scenario.services.is_empty()
        && !ExternalAccess::of(&prepared.cell, context).is_live()
        && prepared.steps.iter().all(can_attach)
}

/// A script may use types that no file names, and may run several cores at once.
fn can_attach(step: &PlannedStep) -> bool {
    let subcommand = Subcommand::of(&step.step.action);
    !matches!(subcommand, Subcommand::Shell | Subcommand::Providers)
        && super::StepPlanner::core_of(step).has_mirrors()
}

/// The folder that the core of `step` works in. It is empty for the working folder itself.
fn folder_of(step: &PlannedStep) -> String {
    match &step.step.action {
        Action::Core(line) => crate::configuration::join("", line.folder()).unwrap_or_default(),
        Action::Shell(_) => String::new(),
    }
}

/// Whether `step` may configure `provider` in more than one way. One process holds only one
/// configuration, so the core has to start such a provider itself.
fn has_several_configurations(step: &PlannedStep, provider: &ProviderId) -> bool {
    let folders = reached_folders(&step.files, [folder_of(step)]);
    let roots = step
        .files
        .texts()
        .filter(|(path, text)| {
            path.is_configuration() && folders.contains(path.folder()) && text.contains("provider")
        })
        .filter_map(|(path, text)| parse(path, text))
        .collect_vec();
    // A block's label is a local name, which need not be the provider's own.
    let is_of_another = |name: &str| {
        name != &*provider.name && step.providers.keys().any(|other| *other.name == *name)
    };
    let blocks = roots
        .iter()
        .flat_map(|root| root.under("provider"))
        .filter(|block| !is_of_another(&block.name))
        .collect_vec();
    blocks.len() > 1 || blocks.iter().any(|block| block.text_of("alias").is_some())
}

/// Every word in the cell's files and commands that could be the name of a type.
fn words_of(steps: &[PlannedStep]) -> HashSet<String> {
    let mut words = HashSet::new();
    let mut seen = HashSet::new();
    for step in steps {
        let mut add = |text: &str| {
            for word in regex!(r"[A-Za-z][A-Za-z0-9_-]*").find_iter(text) {
                if !words.contains(word.as_str()) {
                    words.insert(word.as_str().to_owned());
                }
            }
        };
        for (_, text) in step.files.texts() {
            if seen.insert(text) {
                add(text);
            }
        }
        if let Action::Core(line) = &step.step.action {
            add(&line.to_string());
        }
    }
    words
}
