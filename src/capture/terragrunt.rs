//! A Terragrunt unit, as the plain module, files and inputs that it renders to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::command::Command;
use super::folder::{Folder, tidy};
use crate::configuration::parse;
use crate::error::bad_input;
use crate::scenario::{EnvName, File, FilePath, Files};
use crate::text::regex;

const UNIT_FILE: &str = "terragrunt.hcl";
const CACHE: &str = ".terragrunt-cache";

/// What `terragrunt render --json` prints.
#[derive(Deserialize)]
struct Rendered {
    terraform: Option<Source>,
    terraform_binary: Option<String>,
    inputs: Option<BTreeMap<String, Value>>,
    generate: Option<BTreeMap<String, Generated>>,
}

#[derive(Deserialize)]
struct Source {
    source: Option<String>,
}

#[derive(Deserialize)]
struct Generated {
    path: String,
    contents: String,
    if_exists: Option<String>,
    disable: Option<bool>,
}

pub(super) struct Unit {
    /// The folder of its `terragrunt.hcl`.
    pub folder: PathBuf,
    /// The root module that it runs.
    pub module: PathBuf,
    rendered: Rendered,
}

impl Unit {
    /// The unit at `path`, or the one in whose cache `path` lies. It is `None` for any other folder.
    pub async fn render(path: &Path, command: &Command) -> Result<Option<Self>> {
        let Ok(path) = path.canonicalize() else {
            return Ok(None);
        };
        let cache = path.ancestors().find(|folder| folder.ends_with(CACHE));
        let folder = cache.and_then(Path::parent).unwrap_or(&path).to_owned();
        let file = folder.join(UNIT_FILE);
        if !file.is_file() && command.is_terragrunt {
            return Err(bad_input!(
                "{} has no {UNIT_FILE}; name the folder of a unit",
                folder.display()
            ));
        }
        // Whoever types the core's own name in a unit's folder runs it without Terragrunt.
        if !file.is_file() || (command.program.is_some() && cache.is_none()) {
            return Ok(None);
        }
        if !crate::host::has("terragrunt") {
            return Err(bad_input!(
                "{} is a Terragrunt unit, whose inputs only terragrunt can work out; put terragrunt on PATH",
                file.display()
            ));
        }
        let mut render = tokio::process::Command::new("terragrunt");
        render
            .args(["render", "--json", "--non-interactive"])
            .current_dir(&folder);
        render.envs(
            command
                .env
                .iter()
                .map(|(name, value)| (name.as_str(), value)),
        );
        let printed = crate::host::run(&mut render).await;
        let printed = printed
            .context("cannot render the unit; that needs a Terragrunt with `render --json`")?;
        let rendered: Rendered =
            serde_json::from_slice(&printed).context("cannot read what terragrunt rendered")?;
        let source = rendered
            .terraform
            .as_ref()
            .and_then(|block| block.source.as_deref());
        let module = match source {
            _ if cache.is_some() => path.clone(),
            None | Some("") => folder.clone(),
            Some(local) if local.starts_with(['.', '/']) => tidy(&folder.join(local)),
            Some(_) => downloaded(&folder)?,
        };
        Ok(Some(Self {
            folder,
            module,
            rendered,
        }))
    }

    /// The core that the unit names, if it does.
    pub fn program(&self) -> Option<&str> {
        self.rendered
            .terraform_binary
            .as_deref()
            .filter(|name| !name.is_empty())
    }

    /// Lays the unit's own files and its generated ones over the module, as Terragrunt does.
    pub fn add_files(&self, module: &mut Folder) -> Result<()> {
        for entry in self.folder.read_dir()? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let is_read = regex!(r"^[^.].*\.(?:tf|tofu|tfvars)(?:\.json)?$").is_match(&name);
            if is_read && self.folder != module.root {
                let file = File::plain(crate::disk::read(&self.folder.join(&name))?);
                module.add(Path::new(&name), file);
            }
        }
        for generated in self.rendered.generate.iter().flat_map(BTreeMap::values) {
            let path: FilePath = generated
                .path
                .parse()
                .map_err(|error| bad_input!("{UNIT_FILE}: {error}"))?;
            let path = Path::new(path.as_str());
            let is_skipped =
                generated.if_exists.as_deref() == Some("skip") && module.root.join(path).exists();
            if generated.disable != Some(true) && !is_skipped {
                module.add(path, File::plain(generated.contents.as_str()));
            }
        }
        module.notes.push(
            "The Terragrunt unit was taken as the module and the inputs that it renders to. \
             Its hooks and extra_arguments were left out."
                .to_owned(),
        );
        Ok(())
    }

    /// The inputs for which `files` declare a variable, as Terragrunt passes them.
    pub fn inputs(&self, files: &Files) -> Vec<(EnvName, String)> {
        let mut declared = BTreeSet::new();
        for (path, text) in files.texts().filter(|(path, _)| path.is_configuration()) {
            if let Some(root) = parse(path, text) {
                declared.extend(root.under("variable").map(|variable| variable.name.clone()));
            }
        }
        let mut variables = Vec::new();
        for (name, value) in self.rendered.inputs.iter().flatten() {
            if declared.contains(name)
                && !value.is_null()
                && let Ok(variable) = format!("TF_VAR_{name}").parse()
            {
                variables.push((
                    variable,
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned),
                ));
            }
        }
        variables
    }
}

/// The newest copy of a remote module in the unit's cache. Terragrunt marks the folder in which it runs.
fn downloaded(unit: &Path) -> Result<PathBuf> {
    let entries = walkdir::WalkDir::new(unit.join(CACHE)).into_iter();
    let entries = entries
        .filter_entry(|entry| entry.file_name() != ".terraform")
        .flatten();
    let copies = entries.filter(|entry| entry.file_name() == ".terragrunt-source-version");
    let newest = copies.max_by_key(|entry| entry.metadata().ok()?.modified().ok());
    match newest.as_ref().and_then(|entry| entry.path().parent()) {
        Some(folder) => Ok(folder.to_owned()),
        None => Err(bad_input!(
            "the module of {} is remote, and has not been downloaded; run `terragrunt init` there first",
            unit.display()
        )),
    }
}
