//! `new`: a failing folder as one scenario. It only reads: no core runs the configuration.

mod backend;
mod command;
mod folder;
mod gaps;
mod live;
mod paths;
mod referenced_files;
mod remote_state;
mod setting;
mod state;
mod terragrunt;
pub(crate) mod words;

use std::path::PathBuf;

use anyhow::Result;

use self::command::Command;
use self::folder::Folder;
pub(crate) use self::folder::{relative, tidy};
pub use self::remote_state::RemoteState;
pub(crate) use self::setting::{read_version_file, version_files};
pub use self::state::WHOLE_STATE;
use self::terragrunt::Unit;
use crate::axis::Selections;
use crate::error::bad_input;
use crate::scenario::{EnvName, File, FilePath, Scenario, Step};

/// What to capture.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct Request {
    /// The folder in which the command fails
    #[cfg_attr(feature = "cli", arg(value_name = "DIR", default_value = "."))]
    pub folder: PathBuf,
    /// Take this resource or module from the state, with what it depends on; `all` takes the whole state
    #[cfg_attr(feature = "cli", arg(long, value_name = "ADDRESS"))]
    pub state: Vec<String>,
    /// The folder's state, such as the output of `terraform state pull` [default: the local one]
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE"))]
    pub state_file: Option<PathBuf>,
    /// Take the outputs that this terraform_remote_state block reads, from `terraform output -json` or a state
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME=FILE"))]
    pub remote_state: Vec<RemoteState>,
    /// Take this file or folder too, even if it is ignored (relative to DIR)
    #[cfg_attr(feature = "cli", arg(long, value_name = "PATH"))]
    pub include: Vec<PathBuf>,
    /// Take this variable's value from the environment
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub env: Vec<EnvName>,
    /// Take the copies of remote modules that `init` downloaded, as local modules
    #[cfg_attr(feature = "cli", arg(long))]
    pub remote_modules: bool,
    /// The command that fails [default: plan]
    #[cfg_attr(feature = "cli", arg(last = true, value_name = "COMMAND"))]
    pub command: Vec<String>,
}

/// A scenario that was made for the person, with its secrets still in it.
#[derive(Debug, Clone, Default)]
pub struct Draft {
    pub scenario: Scenario,
    /// What was left out, guessed or not found.
    pub notes: Vec<String>,
}

impl Draft {
    /// Names the clouds that the providers call, so that the scenario runs with no account.
    pub fn add_clouds(&mut self) {
        let clouds = crate::cloud::needed_by(&self.scenario);
        self.scenario.cloud.0.extend(clouds);
    }

    /// Makes `cell` the one cell that runs, and the one from which a bisect starts.
    pub fn place(&mut self, cell: &Selections) {
        self.scenario.matrix.overlay(cell);
        let mut exact = cell.clone();
        exact.0.retain(|_, selection| selection.single().is_some());
        self.scenario.reported.overlay(&exact);
    }
}

/// A captured folder, and where on this machine it came from.
pub struct Capture {
    pub draft: Draft,
    /// The root module.
    pub root: PathBuf,
    /// The folder with the lock file: the root module, or a Terragrunt unit.
    pub home: PathBuf,
    /// The state in the scenario, if one was taken.
    pub state: Option<FilePath>,
}

/// What to do about a state that was not asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OtherState {
    Leave,
    Take,
}

/// Reads the folder and the surroundings that `request` names.
pub async fn capture(request: &Request) -> Result<Draft> {
    Ok(read(request, OtherState::Leave).await?.draft)
}

/// As [`capture`], and says where the files came from.
pub async fn read(request: &Request, other_state: OtherState) -> Result<Capture> {
    let mut command = Command::parse(&request.command)?;
    let named = request.folder.join(&command.chdir);
    let unit = Unit::render(&named, &command).await?;
    let mut folder = Folder::open(unit.as_ref().map_or(&named, |unit| &unit.module))?;
    if let Some(unit) = &unit {
        unit.add_files(&mut folder)?;
    }
    referenced_files::walk(
        &mut folder,
        command.subcommand == "test",
        request.remote_modules,
    )?;
    if folder.is_empty() {
        let (shown, notes) = (request.folder.display(), folder.notes.join(" "));
        return Err(bad_input!(
            "{}",
            format!("{shown} has no .tf file to take. {notes}").trim_end()
        ));
    }
    let root = folder.root.clone();
    let home = unit
        .as_ref()
        .map_or(root.clone(), |unit| unit.folder.clone());
    command.take_files(&mut folder)?;
    for path in &request.include {
        folder.include(&request.folder.join(path))?;
    }
    remote_state::take(&mut folder, &request.remote_state)?;
    let workspace = setting::workspace(&root, &command.env);
    let state = take_state(&mut folder, request, workspace.as_deref(), other_state)?;

    let start = if unit.is_some() {
        root.clone()
    } else {
        request.folder.canonicalize()?
    };
    let finished = folder.finish(&start)?;
    let state = state.and_then(|path| {
        format!("./{}/{}", finished.chdir, path.display())
            .parse()
            .ok()
    });
    let mut draft = Draft {
        scenario: Scenario {
            files: finished.files,
            start_in: finished.start_in,
            ..Scenario::default()
        },
        notes: finished.notes,
    };
    let has_backend = draft.remove_backends() || command.names_state || unit.is_some();
    if let Some(live) = live::infrastructure(&root, request.state_file.as_deref(), has_backend) {
        draft.notes.push(live::note(&live));
        draft.scenario.live_infrastructure = Some(live);
    }
    let line = command.line(&finished.chdir);
    draft.scenario.steps = vec![Step::core(line.clone())];
    setting::image(&mut draft);
    let program = command
        .program
        .as_deref()
        .or(unit.as_ref().and_then(Unit::program));
    setting::core(&mut draft, &home, program).await;
    setting::providers(&mut draft, &home);
    draft.add_clouds();
    let mut given = unit
        .map(|unit| unit.inputs(&draft.scenario.files))
        .unwrap_or_default();
    given.extend(command.env);
    setting::env(&mut draft, &given, &request.env, workspace)?;
    gaps::note(&mut draft, &line);
    Ok(Capture {
        draft,
        root,
        home,
        state,
    })
}

/// Takes the part of the state that is wanted, and returns its path in the root module.
fn take_state(
    folder: &mut Folder,
    request: &Request,
    workspace: Option<&str>,
    other_state: OtherState,
) -> Result<Option<PathBuf>> {
    let path = state::local_path(workspace);
    let source = request
        .state_file
        .clone()
        .unwrap_or(folder.root.join(&path));
    let mut addresses = request.state.clone();
    if addresses.is_empty() {
        // A backend leaves an empty file behind when it takes the state over.
        let exists = source.metadata().is_ok_and(|metadata| metadata.len() > 0);
        if !exists && request.state_file.is_none() {
            return Ok(None);
        }
        if other_state == OtherState::Leave {
            folder.notes.push(format!(
                "The state was left out. If the bug needs it, pass --state ADDRESS or --state {WHOLE_STATE}."
            ));
            return Ok(None);
        }
        addresses.push(WHOLE_STATE.to_owned());
    }
    folder.add(&path, File::plain(state::extract(&source, &addresses)?));
    Ok(Some(path))
}
