//! The scenario that destroys what a cell left.

use std::sync::Arc;

use itertools::Itertools;

use super::location::{Folder, STATE, WORKSPACE};
use super::{ID_VARIABLES, LiveResources, clean_up, state, versions};
use crate::axis::{Axes, Axis, Selections};
use crate::matrix::{Cell, PlannedStep};
use crate::scenario::{Action, CommandLine, File, FilePath, Period, Scenario, Step};

impl LiveResources {
    /// The `-var` and `-var-file` arguments that `folder` was last given, up to `step`.
    pub(super) fn variables(&self, folder: &Folder, step: usize) -> Vec<String> {
        let of = |step: &PlannedStep| {
            let Action::Core(line) = &step.step.action else {
                return None;
            };
            let (own, _, arguments) = line.parts();
            let is_flag = |word: &str| {
                word.trim_start_matches('-')
                    .split('=')
                    .next()
                    .is_some_and(|name| matches!(name, "var" | "var-file"))
                    && word.starts_with('-')
            };
            let before = [""].into_iter().chain(arguments.iter().map(String::as_str));
            let given = arguments.iter().zip(before).filter(|(word, before)| {
                is_flag(word) || (is_flag(before) && !before.contains('='))
            });
            Some(given.map(|(word, _)| word.clone()).collect_vec())
                .filter(|given| own == folder && !given.is_empty())
        };
        self.steps[..=step]
            .iter()
            .rev()
            .find_map(of)
            .unwrap_or_default()
    }

    /// A cell that destroys this one's objects, from states that hold nothing else. It has the last
    /// configuration that worked, since a later step's may be broken on purpose.
    pub(super) fn destroyer(&self) -> Cell {
        let sound = self.tracked().sound;
        let step = &self.steps[sound];
        let mut files = step.files.clone();
        files.0.retain(|path, _| !path.as_str().contains(STATE));
        let mut steps = Vec::new();
        for (location, objects) in self.owned() {
            let Ok(path) = location.state().parse::<FilePath>() else {
                continue;
            };
            let state = state::only(&self.tracked().states[&location], |object| {
                objects.contains(object)
            });
            files.0.insert(path, File::plain(format!("{state:#}\n")));
            // With a refresh, some versions first carry out `import` blocks.
            let destroy = vec!["destroy".into(), "-refresh=false".into()];
            let words = [
                location.folder.clone(),
                destroy,
                self.variables(&location.folder, sound),
            ];
            let mut step = Step::core(CommandLine::of(words.concat()));
            step.env
                .extend(WORKSPACE.parse().ok().zip(location.workspace.parse().ok()));
            steps.push(step);
        }
        let id = ID_VARIABLES
            .iter()
            .filter_map(|name| name.parse().ok().zip(self.id.parse().ok()));
        let image = self
            .cell
            .axes
            .get(&Axis::Image)
            .map(|image| (Axis::Image, image.clone()));
        let axes: Axes = versions(step).chain(image).collect();
        let original = self.cell.scenario();
        let scenario = Scenario {
            title: Some(format!("Destroy what {} left", self.cell.file.name)),
            matrix: Selections::released(&axes),
            files,
            env: id.chain(step.env.clone()).collect(),
            hosts: original.hosts_of(self.cell.axes.variant()),
            services: original.services.clone(),
            needs: original.needs.clone(),
            tags: original.tags.clone(),
            timeout: Some(Period(clean_up::CLEAN_UP_TIMEOUT)),
            steps,
            ..Scenario::default()
        };
        Cell {
            file: Arc::new(self.cell.file.with(scenario)),
            axes,
        }
    }
}
