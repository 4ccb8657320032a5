//! `new`: a failing folder as one scenario. It only reads: the configuration is never run.

mod backend;
mod command;
mod folder;
mod live;
mod paths;
mod referenced_files;
mod setting;
mod state;
pub(crate) mod words;

use std::path::PathBuf;

use anyhow::Result;

use self::command::Command;
use self::folder::Folder;
pub(crate) use self::folder::tidy;
use crate::axis::Selections;
use crate::error::bad_input;
use crate::scenario::{EnvName, File, Scenario, Step};

/// What to capture.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct Request {
    /// The folder in which the command fails
    #[cfg_attr(feature = "cli", arg(value_name = "DIR", default_value = "."))]
    pub folder: PathBuf,
    /// Take this resource or module from the state, with what it depends on
    #[cfg_attr(feature = "cli", arg(long, value_name = "ADDRESS"))]
    pub state: Vec<String>,
    /// The folder's state, such as the output of `terraform state pull` [default: the local one]
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE"))]
    pub state_file: Option<PathBuf>,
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

/// Reads the folder and the surroundings that `request` names.
pub async fn capture(request: &Request) -> Result<Draft> {
    let mut command = Command::parse(&request.command)?;
    let mut folder = Folder::open(&request.folder.join(&command.chdir))?;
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
    command.take_files(&mut folder)?;
    for path in &request.include {
        folder.include(&request.folder.join(path))?;
    }
    let workspace = setting::workspace(&folder.root);
    let (state_path, mut notes) = (state::local_path(workspace.as_deref()), Vec::new());
    if !request.state.is_empty() {
        let source = request
            .state_file
            .clone()
            .unwrap_or(folder.root.join(&state_path));
        folder.add(
            &state_path,
            File::plain(state::extract(&source, &request.state)?),
        );
    } else if folder.root.join(&state_path).exists() {
        notes.push("The state was left out. If the bug needs it, pass --state ADDRESS.".to_owned());
    }

    let root = folder.root.clone();
    let (files, chdir, left_out) = folder.finish()?;
    let mut draft = Draft {
        scenario: Scenario {
            files,
            ..Scenario::default()
        },
        notes: [left_out, notes].concat(),
    };
    let has_backend = draft.remove_backends() || command.names_state;
    if let Some(live) = live::infrastructure(&root, request.state_file.as_deref(), has_backend) {
        draft.notes.push(live::note(&live));
        draft.scenario.live_infrastructure = Some(live);
    }
    draft.scenario.steps = vec![Step::core(command.line(&chdir))];
    setting::image(&mut draft);
    setting::core(&mut draft, &root, command.program.as_deref()).await;
    setting::providers(&mut draft, &root);
    draft.add_clouds();
    setting::env(&mut draft, &request.env, workspace)?;
    Ok(draft)
}
