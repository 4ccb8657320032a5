//! Gives a GODEBUG setting to one program of a cell, and to no other.
//!
//! An environment variable would reach the core and every provider alike, and from Go 1.27 on a
//! program refuses to start with a setting that its Go has removed. So the program is started by a
//! shell script that adds the setting.

use anyhow::Result;
use itertools::Itertools;

use super::Prepared;
use crate::axis::{Component, Revision};
use crate::engine::protocol::{STAGE, Staged};
use crate::image::OWN_CORE;
use crate::store::{Blob, Digest, Store};
use crate::terraform::Layout;

/// Where the programs that launchers start are linked, under the stage.
const REAL_PROGRAMS: &str = "real";

/// A GODEBUG setting for one version of one program.
#[derive(Debug, Clone)]
pub struct ScopedGodebug {
    pub component: Component,
    pub revision: Revision,
    /// Such as `tlskyber=0`. If it is empty, the program is launched in the same way with no change.
    pub setting: String,
}

/// A script that takes the place of a program.
pub struct Launcher {
    /// The program that it starts. `None` is the core that the image ships.
    pub program: Option<Digest>,
    pub script: Blob,
}

impl ScopedGodebug {
    /// The launchers that apply this setting in a cell.
    pub(super) fn launchers(&self, prepared: &Prepared, store: &Store) -> Result<Vec<Launcher>> {
        let add_setting = format!(
            "export TFREPRO_GODEBUG=\"$GODEBUG\" GODEBUG=\"${{GODEBUG:+$GODEBUG,}}\"{}",
            shlex::try_quote(&self.setting)?
        );
        // Providers inherit their core's environment, so they have to undo what it was given.
        let restore = "export GODEBUG=\"${TFREPRO_GODEBUG-$GODEBUG}\"";
        let launcher = |program: Option<&Digest>, prelude: &str| {
            let path = match program {
                Some(digest) => format!("{STAGE}/{REAL_PROGRAMS}/{digest}"),
                None => OWN_CORE.to_owned(),
            };
            let script = format!("#!/bin/sh\n{prelude}\nexec {path} \"$@\"\n");
            anyhow::Ok(Launcher {
                program: program.cloned(),
                script: store.put(script.as_bytes())?,
            })
        };

        let is_for_core = matches!(self.component, Component::Core(_));
        let mut launchers = Vec::new();
        let programs = prepared.entries().map(|entry| &entry.program);
        for program in programs.unique_by(|program| &program.package.main.digest) {
            let digest = Some(&program.package.main.digest);
            if program.component == self.component && program.revision == self.revision {
                launchers.push(launcher(digest, &add_setting)?);
            } else if is_for_core && matches!(program.component, Component::Provider(_)) {
                launchers.push(launcher(digest, restore)?);
            }
        }
        if is_for_core && prepared.programs.iter().any(|step| step.core.is_none()) {
            launchers.push(launcher(None, &add_setting)?);
        }
        Ok(launchers)
    }
}

impl Launcher {
    /// Changes a step's layout so that this script is found wherever its program was.
    pub(super) fn install(&self, layout: &mut Layout) {
        let link = |digest: &Digest| Staged::Blob {
            digest: digest.to_string(),
        };
        let Some(program) = &self.program else {
            let path = format!("{}/terraform", Layout::BIN);
            if layout.entries.iter().all(|(taken, _)| *taken != path) {
                layout.entries.push((path, link(&self.script.digest)));
            }
            return;
        };
        for (_, staged) in &mut layout.entries {
            if matches!(staged, Staged::Blob { digest } if digest == program.as_str()) {
                *staged = link(&self.script.digest);
            }
        }
        let real_path = format!("{REAL_PROGRAMS}/{program}");
        layout.entries.push((real_path, link(program)));
    }
}
