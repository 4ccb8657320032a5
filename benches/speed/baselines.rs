//! The same cells, run as a maintainer would run them without tfrepro. None reads any result.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tempfile::TempDir;
use tfrepro::Options;
use tfrepro::axis::Profile;
use tfrepro::engine::protocol::SCRATCH;
use tfrepro::event::Events;
use tfrepro::runner::{Prepared, Session, block_on};
use tfrepro::scenario::{CommandLine, ScenarioFile};
use tfrepro::terraform::Core;

use crate::measure::Contender;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Baseline {
    /// The commands that tfrepro runs, on the host, in a network namespace with nothing in it.
    Floor,
    /// `docker run` for each cell, with the binaries mounted.
    Script,
    /// `docker build` for each cell.
    Recipe,
}

/// A scenario, with a folder for each set of binaries that its cells use.
pub struct Work {
    folder: TempDir,
    cells: Vec<Cell>,
    step: String,
    blobs: PathBuf,
}

struct Cell {
    image: String,
    /// The folder of its binaries.
    set: String,
    /// The arguments that tfrepro gives `init` and the step.
    exact: [String; 2],
}

impl Cell {
    fn new(prepared: &Prepared, parent: &Path) -> Result<Self> {
        let step = &prepared.steps[0];
        let core = Core {
            product: step.core.0,
            version: step.core.1.release().context("no release")?.clone(),
        };
        let exact = ["init", step.step.action.name()].map(|name| {
            core.invocation(&CommandLine::of([name]))
                .arguments
                .join(" ")
                .replace(SCRATCH, ".")
        });
        Ok(Self {
            image: prepared.image.name.clone(),
            set: lay_out(prepared, parent)?,
            exact,
        })
    }
}

impl Work {
    pub fn new(scenario: &str) -> Result<Self> {
        let mut options = Options {
            profile: Some(Profile::StandIn),
            ..Options::default()
        };
        options.engine.engine = Some(tfrepro::engine::EngineKind::Docker);
        let session = Session::new(options, Events::default())?;
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("s.yaml"), scenario)?;
        let file = Arc::new(ScenarioFile::load(&folder.path().join("s.yaml"))?);
        let cells = block_on(async {
            let mut cells = Vec::new();
            for cell in session.resolver.matrix(&file).await?.cells()? {
                let prepared = session.provisioner.prepare(&cell).await?;
                cells.push(Cell::new(&prepared, folder.path())?);
            }
            anyhow::Ok(cells)
        })??;
        let step = match file.scenario.steps[0].action.name() {
            "apply" => "apply -auto-approve",
            other => other,
        };
        Ok(Self {
            folder,
            cells,
            step: step.to_owned(),
            blobs: session.store.blobs(),
        })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn cells(&self) -> usize {
        self.cells.len()
    }

    pub fn contender(&self, baseline: Baseline) -> Result<Contender> {
        let commands = |set: &str, [init, step]: &[String; 2]| {
            format!(
                "cp {set}/main.tf . && export CHECKPOINT_DISABLE=1 && {set}/terraform {init} -plugin-dir={set}/mirror && {set}/terraform {step}"
            )
        };
        let plain = commands("/set", &["init".to_owned(), self.step.clone()]);
        let blobs = self.blobs.display();
        let line = |Cell { image, set, exact }: &Cell| match baseline {
            Baseline::Floor => {
                format!(
                    "cd $(mktemp -d -p /dev/shm) && {} && rm -r $PWD",
                    commands(set, exact)
                )
            }
            Baseline::Script => {
                format!(
                    "docker run --rm --network none -v {set}:/set:ro -v {blobs}:{blobs}:ro -w /tmp {image} sh -c '{plain}'"
                )
            }
            Baseline::Recipe => format!(
                "id=$(printf 'FROM {image}\\nCOPY . /set\\nWORKDIR /tmp\\nRUN {plain}\\n' \
                 | DOCKER_BUILDKIT=0 docker build -q --no-cache --network none -f - {set}-copy) && docker rmi $id"
            ),
        };
        for set in self
            .cells
            .iter()
            .map(|cell| &cell.set)
            .unique()
            .filter(|_| baseline == Baseline::Recipe)
        {
            let copied = Command::new("cp")
                .args(["-RL", set, &format!("{set}-copy")])
                .status()?;
            ensure!(copied.success(), "cannot copy {set}");
        }
        let name = format!("{baseline:?}").to_lowercase();
        fs::write(
            self.folder().join(&name),
            self.cells.iter().map(line).join("\n"),
        )?;
        let jobs = std::thread::available_parallelism()?;
        let mut command = Command::new(if baseline == Baseline::Floor {
            "unshare"
        } else {
            "env"
        });
        command.args((baseline == Baseline::Floor).then_some("-rn"));
        command
            .args([
                "xargs",
                "-a",
                &name,
                "-d",
                "\n",
                "-n1",
                &format!("-P{jobs}"),
                "sh",
                "-c",
            ])
            .current_dir(self.folder());
        command.env("TF_CLI_CONFIG_FILE", "/dev/null");
        // xargs fails if any cell does.
        Ok(Contender::new(&name, command, ""))
    }
}

/// Puts the core, the provider and the configuration of a cell into a folder, once. The programs are
/// links to the store's: how a file lies in the page cache changes its start by up to a sixth.
fn lay_out(prepared: &Prepared, parent: &Path) -> Result<String> {
    let (core, providers) = (&prepared.programs[0].core, &prepared.programs[0].providers);
    let core = &core
        .as_ref()
        .context("the image brings its own core")?
        .program;
    let set = parent.join(
        [core]
            .into_iter()
            .chain(providers.iter().map(|own| &own.program))
            .map(|own| &own.revision)
            .join("-"),
    );
    if !set.exists() {
        fs::create_dir_all(set.join("mirror"))?;
        symlink(&core.package.main.path, set.join("terraform"))?;
        for provider in providers.iter().map(|own| &own.program) {
            let target = format!("linux_{}", prepared.image.platform.arch());
            let folder = set.join(format!(
                "mirror/registry.terraform.io/{}/{}/{target}",
                provider.component, provider.revision
            ));
            fs::create_dir_all(&folder)?;
            symlink(
                &provider.package.main.path,
                folder.join(provider.file_name()),
            )?;
        }
        for (path, file) in &prepared.steps[0].files.0 {
            fs::write(set.join(path.as_str()), &file.content)?;
        }
    }
    Ok(set.display().to_string())
}
