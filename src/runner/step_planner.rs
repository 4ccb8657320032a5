//! What has to be done before each step: which files to write, and whether to run `init`.
//! A worker and a baked image's script both follow this.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use itertools::Itertools;

use crate::axis::{Component, Product, ProviderId, Revision};
use crate::configuration::{LOCK_FILE, Requirements, unpin};
use crate::matrix::PlannedStep;
use crate::scenario::{Action, CommandLine, FileChanges, Files, Pins, Scenario};
use crate::terraform::{Core, Invocation, Subcommand};

/// Remembers what earlier steps have staged, written and initialised.
#[derive(Default)]
pub struct StepPlanner {
    programs: Option<((Product, Revision), BTreeMap<ProviderId, Revision>)>,
    written: Files,
    /// The folders, as `-chdir` options, in which `init` has run since anything changed.
    initialised: HashSet<Vec<String>>,
    /// Whether an earlier `init` has locked versions that may no longer be in the mirror.
    needs_upgrade: bool,
}

/// Where to start a core that gets `arguments`, if not in the working folder. The `-chdir` among
/// them is then rewritten, so that it leads to the same place.
pub fn start_folder<'a>(scenario: &'a Scenario, arguments: &mut [String]) -> Option<&'a str> {
    let start = scenario.start_in.as_ref()?;
    let mut options = arguments
        .iter_mut()
        .take_while(|word| word.starts_with('-'));
    let chdir = options.find(|option| option.starts_with("-chdir="))?;
    let top = "../".repeat(start.as_str().split('/').count());
    let folder = Path::new(&top).join(&chdir["-chdir=".len()..]);
    *chdir = format!("-chdir={}", folder.display());
    Some(start.as_str())
}

impl StepPlanner {
    /// The core of `step`, where it cannot be asked for its version.
    pub fn core_of(step: &PlannedStep) -> Core {
        let (product, revision) = &step.core;
        Core {
            product: *product,
            version: revision.version(),
        }
    }

    /// Moves on to `step`, and says whether its programs have yet to be staged.
    pub fn enter(&mut self, step: &PlannedStep) -> bool {
        let before = self
            .programs
            .replace((step.core.clone(), step.providers.clone()));
        if before == self.programs {
            return false;
        }
        self.needs_upgrade = before.is_some();
        self.initialised.clear();
        true
    }

    /// The files to write and delete before `step`, and a sentence for each pin that was blanked.
    pub fn files(
        &mut self,
        step: &PlannedStep,
        core: &Core,
        pins: Pins,
    ) -> (FileChanges, Vec<String>) {
        let (mut files, mut notes) = (step.files.clone(), Vec::new());
        if pins == Pins::Blank {
            let versions = step
                .programs()
                .map(|(component, revision)| match component {
                    Component::Core(_) => (component, core.version.clone()),
                    Component::Provider(_) => (component, revision.version()),
                });
            let unpinned = unpin(&files, &Requirements::of(&files), &versions.collect_vec());
            (files, notes) = (unpinned.files, unpinned.notes);
        }
        let mut changes = files.changes_since(&self.written);
        // A step's own files are written even if unchanged, since an earlier step may have edited
        // them, and it may delete one that the core made.
        changes.extend(
            step.step
                .files
                .keys()
                .map(|path| (path.clone(), files.0.get(path).cloned())),
        );
        self.written = files;
        if changes
            .keys()
            .any(|path| path.is_configuration() || path.name() == LOCK_FILE)
        {
            self.initialised.clear();
        }
        (changes, notes)
    }

    /// The `init` that has to run before `action`, if one has.
    pub fn init_before(&mut self, action: &Action) -> Option<CommandLine> {
        let folder = match action {
            Action::Core(line) => line.parts().0.to_vec(),
            Action::Shell(_) => Vec::new(),
        };
        let subcommand = Subcommand::of(action);
        let is_due = subcommand.needs_init() && self.initialised.insert(folder.clone());
        if is_due && subcommand != Subcommand::Init {
            Some(CommandLine::of(
                folder.into_iter().chain(["init".to_owned()]),
            ))
        } else {
            None
        }
    }

    /// `line` as `core` has to be given it now.
    pub fn invocation(&self, core: &Core, line: &CommandLine) -> Invocation {
        let mut invocation = core.invocation(line);
        if Subcommand::of_line(line) == Subcommand::Init && self.needs_upgrade {
            invocation
                .arguments
                .insert(line.parts().0.len() + 1, "-upgrade".to_owned());
        }
        invocation
    }
}
