//! The failing command, as the person typed it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::folder::Folder;
use crate::configuration::LOCK_FILE;
use crate::error::bad_input;
use crate::scenario::{CommandLine, EnvName, File};
use crate::text::regex;

pub(super) struct Command {
    /// The core, if the command names it.
    pub program: Option<String>,
    /// The variables that were typed before it.
    pub env: Vec<(EnvName, String)>,
    pub is_terragrunt: bool,
    pub chdir: PathBuf,
    pub subcommand: String,
    /// Whether a flag puts the state somewhere else than in the folder.
    pub names_state: bool,
    arguments: Vec<String>,
}

impl Command {
    pub fn parse(words: &[String]) -> Result<Self> {
        let mut words = match words {
            [] => vec!["plan".to_owned()],
            // The whole command in quotes.
            [one] => {
                shlex::split(one).ok_or_else(|| bad_input!("`{one}` has an unclosed quote"))?
            }
            several => several.to_vec(),
        };
        if words.first().is_some_and(|first| first == "env") {
            words.remove(0);
        }
        let mut env = Vec::new();
        while let Some((name, value)) = words.first().and_then(|word| word.split_once('='))
            && regex!(r"^[A-Za-z_]\w*$").is_match(name)
        {
            env.push((
                name.parse().map_err(|error| bad_input!("{error}"))?,
                value.to_owned(),
            ));
            words.remove(0);
        }
        let is_terragrunt = words
            .first()
            .is_some_and(|first| Path::new(first).ends_with("terragrunt"));
        if is_terragrunt {
            let is_its_own = |word: &String| {
                regex!(r"^(?:run|--|--non-interactive|--terragrunt-non-interactive)$")
                    .is_match(word)
            };
            words.remove(0);
            words.retain(|word| !is_its_own(word));
            if words
                .iter()
                .any(|word| matches!(&**word, "run-all" | "--all"))
            {
                return Err(bad_input!(
                    "a scenario holds one Terragrunt unit; name the folder of the unit that fails"
                ));
            }
        }
        let is_core =
            |word: &String| regex!(r"(?:^|/)(?:terraform|tofu|opentofu)[\w.-]*$").is_match(word);
        let program = words.first().is_some_and(is_core).then(|| words.remove(0));
        let line = CommandLine::of(words);
        let (global, subcommand, arguments) = line.parts();
        if !super::words::is_subcommand(subcommand) {
            return Err(bad_input!(
                "`{line}` is not a command of terraform or tofu, such as `terraform plan`"
            ));
        }
        let chdir = global
            .iter()
            .find_map(|flag| flag.strip_prefix("-chdir="))
            .unwrap_or_default()
            .into();
        Ok(Self {
            program,
            env,
            is_terragrunt,
            chdir,
            subcommand: subcommand.to_owned(),
            names_state: false,
            arguments: arguments.to_vec(),
        })
    }

    /// Takes the files that the arguments name, and drops the arguments that only mean something here.
    pub fn take_files(&mut self, folder: &mut Folder) -> Result<()> {
        if matches!(&*self.subcommand, "init" | "providers") {
            folder.take(&folder.root.join(LOCK_FILE))?;
        }
        let mut words = std::mem::take(&mut self.arguments).into_iter();
        while let Some(word) = words.next() {
            let (flag, attached) = word
                .split_once('=')
                .map_or((&*word, None), |(flag, value)| (flag, Some(value)));
            let mut value = || {
                attached
                    .map(str::to_owned)
                    .or_else(|| words.next())
                    .unwrap_or_default()
            };
            match flag.trim_start_matches('-') {
                "var-file" if flag.starts_with('-') => {
                    let path = variables(&value(), folder)?;
                    self.arguments.push(format!("-var-file={path}"));
                }
                "backend-config" | "state" | "state-out" | "backup" | "plugin-dir" | "out"
                    if flag.starts_with('-') =>
                {
                    value();
                    self.names_state |=
                        matches!(flag.trim_start_matches('-'), "state" | "backend-config");
                    folder
                        .notes
                        .push(format!("{flag} was left out of the command."));
                }
                _ if self.subcommand == "apply" && folder.root.join(&word).is_file() => {
                    folder.notes.push(format!(
                        "The saved plan {word} was left out, so the step plans anew."
                    ));
                }
                _ => self.arguments.push(word),
            }
        }
        Ok(())
    }

    /// The step, for a root module in the folder `chdir`.
    pub fn line(&self, chdir: &str) -> CommandLine {
        let global = (!chdir.is_empty()).then(|| format!("-chdir={chdir}"));
        CommandLine::of(
            global
                .iter()
                .chain([&self.subcommand])
                .chain(&self.arguments),
        )
    }
}

/// Takes a file of variables, and returns its path in the scenario. One that is missing may be the bug.
fn variables(named: &str, folder: &mut Folder) -> Result<String> {
    let (path, source) = (Path::new(named), folder.root.join(named));
    if !source.is_file() {
        folder.notes.push(format!(
            "{named} does not exist, so it is missing from the scenario too."
        ));
        return Ok(named.to_owned());
    }
    let inside = path.is_relative() && !named.contains("..");
    let mut destination = if inside {
        path.to_owned()
    } else {
        Path::new("var-files").join(path.file_name().unwrap_or_default())
    };
    while !inside && folder.has(&destination) {
        destination = Path::new("var-files").join(destination);
    }
    folder.add(&destination, File::plain(crate::disk::read(&source)?));
    Ok(destination.display().to_string())
}
