//! Turns a Dockerfile into a list of actions. It reads and writes no files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use parse_dockerfile::{Command, Flag, Instruction, Source, UnescapedString};
use serde::{Deserialize, Serialize};

use super::unsupported::unsupported;
use super::words::{Variables, word, words};
use crate::image::DEFAULT_PATH;

/// The settings that an image passes on to images built from it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Settings {
    pub env: Variables,
    pub folder: PathBuf,
    pub user: String,
    #[serde(default)]
    pub entry_point: Vec<String>,
    /// The default arguments for the entry point.
    #[serde(default)]
    pub command: Vec<String>,
}

/// A change to the image's files.
#[derive(Debug, Clone)]
pub enum Action {
    Run(Run),
    Copy(Copy),
    Folder(PathBuf),
}

/// A `RUN` instruction, with its variables and working folder.
#[derive(Debug, Clone)]
pub struct Run {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub folder: String,
}

/// A `COPY` or `ADD` instruction.
#[derive(Debug, Clone)]
pub struct Copy {
    /// Patterns for files and folders of the context.
    pub sources: Vec<String>,
    pub target: PathBuf,
    /// Whether the target was written as a folder.
    pub into: bool,
    pub mode: Option<u32>,
    pub unpacks: bool,
}

/// A parsed Dockerfile with one stage.
pub struct Dockerfile<'a> {
    parsed: parse_dockerfile::Dockerfile<'a>,
    /// The arguments that the build is given.
    given: Variables,
    /// The arguments that are declared before `FROM`.
    global: Variables,
}

impl<'a> Dockerfile<'a> {
    pub fn parse(text: &'a str, given: Variables) -> Result<Self> {
        let parsed = parse_dockerfile::parse(text)?;
        ensure!(
            parsed.stages().len() == 1,
            unsupported("more than one FROM")
        );
        let escape = parsed.parser_directives.escape.as_ref();
        ensure!(
            escape.is_none_or(|escape| escape.value.value == '\\'),
            unsupported("another escape character")
        );
        let mut global = Variables::new();
        for argument in parsed.global_args() {
            global.extend(declared(
                &argument.arguments.value,
                &global,
                &given,
                &Variables::new(),
            )?);
        }
        Ok(Self {
            parsed,
            given,
            global,
        })
    }

    /// The image that `FROM` names.
    pub fn base(&self) -> Result<String> {
        let from = self
            .parsed
            .stages()
            .next()
            .context("there is no FROM")?
            .from;
        no_flags("FROM", &from.options)?;
        word(&from.image.value, &self.global)
    }

    /// Applies the instructions to the base's `settings`, and returns what they do to its files.
    pub fn plan(&self, settings: &mut Settings) -> Result<Vec<Action>> {
        settings
            .env
            .entry("PATH".to_owned())
            .or_insert_with(|| DEFAULT_PATH.to_owned());
        settings.folder = Path::new("/").join(&settings.folder);
        let (mut arguments, mut actions) = (Variables::new(), Vec::new());
        let mut shell = vec!["/bin/sh".to_owned(), "-c".to_owned()];
        for instruction in self.parsed.stages().flat_map(|stage| stage.instructions) {
            let variables: Variables = arguments
                .clone()
                .into_iter()
                .chain(settings.env.clone())
                .collect();
            let copy = |name, flags, sources, target| {
                copy(name, flags, sources, target, settings, &variables)
            };
            match instruction {
                Instruction::Arg(arg) => {
                    arguments.extend(declared(
                        &arg.arguments.value,
                        &variables,
                        &self.given,
                        &self.global,
                    )?);
                }
                Instruction::Env(env) => settings
                    .env
                    .extend(assigned(&env.arguments.value, &variables)?),
                Instruction::Workdir(folder) => {
                    settings
                        .folder
                        .push(word(&folder.arguments.value, &variables)?);
                    actions.push(Action::Folder(settings.folder.clone()));
                }
                Instruction::User(user) => settings.user = word(&user.arguments.value, &variables)?,
                Instruction::Shell(new_shell) => shell = texts(&new_shell.arguments),
                Instruction::Add(add) => {
                    actions.push(copy("ADD", &add.options, &add.src, &add.dest)?)
                }
                Instruction::Copy(files) => {
                    actions.push(copy("COPY", &files.options, &files.src, &files.dest)?)
                }
                Instruction::Run(run) => {
                    no_flags("RUN", &run.options)?;
                    ensure!(run.here_docs.is_empty(), unsupported("here-documents"));
                    let is_root =
                        matches!(settings.user.split(':').next(), Some("" | "0" | "root"));
                    ensure!(
                        is_root,
                        unsupported(&format!("RUN as the user {}", settings.user))
                    );
                    let argv = argv(&run.arguments, &shell)?;
                    let folder = settings.folder.to_string_lossy().into_owned();
                    actions.push(Action::Run(Run {
                        argv,
                        env: variables.into_iter().collect(),
                        folder,
                    }));
                }
                Instruction::Cmd(command) => settings.command = argv(&command.arguments, &shell)?,
                Instruction::Entrypoint(command) => {
                    settings.entry_point = argv(&command.arguments, &shell)?;
                    settings.command.clear();
                }
                // These concern how a container starts, and the agent replaces that on every engine.
                Instruction::Expose(_)
                | Instruction::Healthcheck(_)
                | Instruction::Label(_)
                | Instruction::Maintainer(_)
                | Instruction::Stopsignal(_) => {}
                Instruction::Volume(_) => return Err(unsupported("VOLUME")),
                Instruction::Onbuild(_) => return Err(unsupported("ONBUILD")),
                _ => return Err(unsupported("one of its instructions")),
            }
        }
        Ok(actions)
    }
}

fn argv(command: &Command, shell: &[String]) -> Result<Vec<String>> {
    match command {
        Command::Exec(argv) => Ok(texts(&argv.value)),
        Command::Shell(script) => Ok([shell, &[joined(script.value)]].concat()),
        _ => Err(unsupported("this form of command")),
    }
}

fn texts(strings: &[UnescapedString]) -> Vec<String> {
    strings
        .iter()
        .map(|string| string.value.to_string())
        .collect()
}

/// A command on one line, without the comments between its continued lines.
fn joined(script: &str) -> String {
    let lines = script
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    lines
        .map(|line| line.trim_end().strip_suffix('\\').unwrap_or(line))
        .collect()
}

fn no_flags(instruction: &str, flags: &[Flag]) -> Result<()> {
    match flags.first() {
        Some(flag) => Err(unsupported(&format!("{instruction} --{}", flag.name.value))),
        None => Ok(()),
    }
}

/// The values of an `ARG`.
fn declared(
    text: &str,
    variables: &Variables,
    given: &Variables,
    global: &Variables,
) -> Result<Variables> {
    let value = |word: String| {
        let (name, default) = word
            .split_once('=')
            .map_or((&*word, None), |(name, default)| (name, Some(default)));
        let value = given
            .get(name)
            .map(String::as_str)
            .or(default)
            .or(global.get(name).map(String::as_str));
        Some((name.to_owned(), value?.to_owned()))
    };
    Ok(words(text, variables)?
        .into_iter()
        .filter_map(value)
        .collect())
}

/// The values of an `ENV`: `A=1 B=2`, or `A the rest of the line`.
fn assigned(text: &str, variables: &Variables) -> Result<Variables> {
    if let Some((name, rest)) = text
        .split_once(char::is_whitespace)
        .filter(|(name, _)| !name.contains('='))
    {
        return Ok([(name.to_owned(), word(rest.trim(), variables)?)].into());
    }
    let pair = |word: String| {
        let (name, value) = word
            .split_once('=')
            .with_context(|| format!("ENV {word} has no value"))?;
        Ok((name.to_owned(), value.to_owned()))
    };
    words(text, variables)?.into_iter().map(pair).collect()
}

fn copy(
    instruction: &str,
    flags: &[Flag],
    sources: &[Source],
    target: &UnescapedString,
    settings: &Settings,
    variables: &Variables,
) -> Result<Action> {
    let mut mode = None;
    for flag in flags {
        match (&*flag.name.value, &flag.value) {
            ("chmod", Some(octal)) => {
                mode = Some(u32::from_str_radix(&octal.value, 8).context("--chmod is not octal")?)
            }
            // Every file of the context can be read by all, and a cell can write to none.
            ("chown" | "link", _) => {}
            _ => no_flags(instruction, std::slice::from_ref(flag))?,
        }
    }
    let source = |source: &Source| match source {
        Source::Path(url) if url.value.contains("://") => Err(unsupported("ADD from a URL")),
        Source::Path(path) => word(&path.value, variables),
        _ => Err(unsupported("here-documents")),
    };
    let target = word(&target.value, variables)?;
    Ok(Action::Copy(Copy {
        sources: sources.iter().map(source).collect::<Result<_>>()?,
        into: target.ends_with('/') || target == "." || sources.len() > 1,
        target: settings.folder.join(target),
        mode,
        unpacks: instruction == "ADD",
    }))
}
