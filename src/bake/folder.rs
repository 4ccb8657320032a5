//! A cell as plain files and a short script, for someone who runs their own Terraform.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use anyhow::Result;
use itertools::Itertools;

use super::export::write;
use super::script::quote;
use crate::axis::Profile;
use crate::configuration::LOCK_FILE;
use crate::matrix::{Cell, PlannedStep};
use crate::runner::{StepPlanner, start_folder};
use crate::scenario::{Action, CommandLine, File};
use crate::terraform::Core;
use crate::text::{collapse, escape_control};

/// The file that pins a step's providers. Its name makes it override the configuration's own pins.
const PINS_FILE: &str = "tfrepro_override.tf";

const SCRIPT_START: &str = r#"#!/bin/sh
# Runs the steps in a temporary copy of files/, with your own programs, network and credentials.
# Nothing is sandboxed, so read the files first. `apply` and `destroy` ask before they act.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
cd "$(mktemp -d)"
echo "Working in $PWD" >&2
"#;

/// The files of an exported folder, by path.
pub struct PlainFolder(BTreeMap<String, File>);

impl PlainFolder {
    pub fn of(cell: &Cell, profile: Profile) -> Result<Self> {
        let (mut folder, mut script) = (Self(BTreeMap::new()), SCRIPT_START.to_owned());
        let (mut planner, steps) = (StepPlanner::default(), cell.steps(profile));
        for (index, step) in steps.iter().enumerate() {
            let core = StepPlanner::core_of(step);
            let program = core.product.executable();
            let name = if index == 0 {
                "files".to_owned()
            } else {
                format!("step-{}", index + 1)
            };
            script.push('\n');
            if index == 0 || steps[index - 1].core != step.core {
                let needed =
                    escape_control(&collapse(&format!("This needs {program} {}.", step.core.1)));
                writeln!(script, "echo {} >&2", quote(&needed)?)?;
                if index > 0 {
                    writeln!(
                        script,
                        "echo 'Put it on PATH, then press Enter.' >&2 && read -r _"
                    )?;
                }
            }
            let has_new_programs = planner.enter(step);
            let (mut changes, _) = planner.files(step, &core, cell.scenario().pins);
            if has_new_programs {
                changes.extend(pins(step, &core).map(|(path, file)| (path, Some(file))));
                // A lock file holds the versions and checksums of another installation.
                changes.retain(|path, _| path.name() != LOCK_FILE);
            }
            for (path, file) in &changes {
                match file {
                    Some(file) => drop(folder.0.insert(format!("{name}/{path}"), file.clone())),
                    None => writeln!(script, "rm -f {}", quote(&format!("./{path}"))?)?,
                }
            }
            if changes.values().any(Option::is_some) {
                writeln!(script, "cp -R \"$here/{name}/.\" .")?;
            }
            let env = step
                .env
                .iter()
                .map(|(name, value)| quote(&format!("{name}={value}")));
            let env = env.collect::<Result<Vec<_>>>()?;
            let env = if env.is_empty() {
                String::new()
            } else {
                format!("env {} ", env.join(" "))
            };
            if let Some(init) = planner.init_before(&step.step.action) {
                writeln!(
                    script,
                    "{env}{program} {init}{}",
                    if index > 0 { " -upgrade" } else { "" }
                )?;
            }
            if let Some(stdin) = &step.step.stdin {
                write!(script, "printf %s {} | ", quote(stdin)?)?;
            }
            match &step.step.action {
                Action::Core(line) => {
                    let (global, subcommand, arguments) = line.parts();
                    let mut words = [global, &[subcommand.to_owned()], arguments].concat();
                    match start_folder(cell.scenario(), &mut words) {
                        Some(start) => {
                            let (start, line) =
                                (quote(&format!("./{start}"))?, CommandLine::of(words));
                            write!(script, "(cd {start} && {env}{program} {line})")?;
                        }
                        None => write!(script, "{env}{program} {line}")?,
                    }
                }
                Action::Shell(text) => write!(script, "{env}sh -c {}", quote(text)?)?,
            }
            let allowed = &step.step.ok_exit.0;
            if step.step.keep_going {
                script += " || true";
            } else if !allowed.is_empty() {
                write!(
                    script,
                    " || case $? in {}) ;; *) exit 1 ;; esac",
                    allowed.iter().join("|")
                )?;
            }
            script.push('\n');
        }
        folder.0.insert(
            "run.sh".to_owned(),
            File {
                executable: true,
                ..File::plain(script)
            },
        );
        Ok(folder)
    }

    /// Writes the files into `folder`, over any of the same names.
    pub fn export(&self, folder: &Path) -> Result<()> {
        for (name, file) in &self.0 {
            let mode = if file.executable { 0o755 } else { 0o644 };
            write(&folder.join(name), mode, |path| {
                std::fs::write(path, &file.content)
            })?;
        }
        Ok(())
    }
}

/// The file that makes `init` install the releases of providers that `step` has.
fn pins(step: &PlannedStep, core: &Core) -> Option<(crate::scenario::FilePath, File)> {
    let entries = step.providers.iter().filter_map(|(id, revision)| {
        let (name, version) = (&id.name, revision.release()?);
        Some(if core.version.at_least(0, 13, 0) {
            format!("    {name} = {{ source = \"{id}\", version = \"{version}\" }}\n")
        } else {
            format!("    {name} = \"{version}\"\n")
        })
    });
    let entries = entries.collect::<String>();
    let root = match &step.step.action {
        Action::Core(line) => line.folder(),
        Action::Shell(_) => ".",
    };
    let path = format!("{root}/{PINS_FILE}").parse().ok()?;
    let text = format!("terraform {{\n  required_providers {{\n{entries}  }}\n}}\n");
    (!entries.is_empty() && core.version.at_least(0, 12, 0)).then(|| (path, File::plain(text)))
}
