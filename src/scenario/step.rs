//! Steps: what a cell runs.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::{Env, FileChanges, Period};
use crate::axis::{Axes, Selections, StepId};
use crate::yaml::{Shorthand, as_text, deserialize_shorthand, is_default};

/// The arguments of a core command, split as a shell would, and run without one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CommandLine(Vec<String>);

impl CommandLine {
    pub fn of(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(words.into_iter().map(Into::into).collect())
    }

    /// The options before the subcommand, such as `-chdir=DIR`; the subcommand; its arguments.
    pub fn parts(&self) -> (&[String], &str, &[String]) {
        match self.0.iter().position(|word| !word.starts_with('-')) {
            Some(at) => (&self.0[..at], &self.0[at], &self.0[at + 1..]),
            None => (&self.0, "", &[]),
        }
    }

    pub fn subcommand(&self) -> &str {
        self.parts().1
    }

    /// Where the core runs: the folder of `-chdir`, else `.`.
    pub fn folder(&self) -> &str {
        self.parts()
            .0
            .iter()
            .find_map(|option| option.strip_prefix("-chdir="))
            .unwrap_or(".")
    }
}

impl FromStr for CommandLine {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('\0') {
            return Err("a command cannot hold a NUL character".to_owned());
        }
        let mut words =
            shlex::split(text).ok_or_else(|| format!("`{text}` has an unclosed quote"))?;
        // People paste the whole command.
        if words
            .first()
            .is_some_and(|first| first == "terraform" || first == "tofu")
        {
            words.remove(0);
        }
        if let Some(word) = words
            .iter()
            .find(|word| matches!(&***word, "&&" | "||" | "|" | ">"))
        {
            return Err(format!(
                "`{word}` needs a shell: write this step as `shell:`"
            ));
        }
        let line = Self(words);
        match line.subcommand().parse::<StepId>() {
            Ok(_) => Ok(line),
            Err(_) => Err(format!(
                "`{text}` names no subcommand, such as plan or apply"
            )),
        }
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // Quoting every word with a `=` would be safe, and would make each flag unreadable.
        let plain = |word: &str| crate::text::short_regex!(r"^[\w=./:,@+-]+$").is_match(word);
        let words = self.0.iter().map(|word| match shlex::try_quote(word) {
            Ok(quoted) if !plain(word) => quoted,
            _ => word.into(),
        });
        write!(f, "{}", words.format(" "))
    }
}

as_text!(CommandLine);

/// What a step runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    Core(CommandLine),
    Shell(String),
}

impl Action {
    /// The subcommand, or `shell`.
    pub fn name(&self) -> &str {
        match self {
            Self::Core(line) => line.subcommand(),
            Self::Shell(_) => "shell",
        }
    }
}

/// One step. A string is short for `run:`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct StepKeys {
    /// A core subcommand and its arguments.
    #[serde(skip_serializing_if = "is_default")]
    run: Option<CommandLine>,
    /// A script for `sh`. The core is on PATH.
    #[serde(skip_serializing_if = "is_default")]
    shell: Option<String>,
    /// The default is the subcommand, numbered when it repeats: apply, apply-2.
    #[serde(skip_serializing_if = "is_default")]
    pub id: Option<StepId>,
    /// Versions for this step only.
    #[serde(skip_serializing_if = "is_default")]
    pub with: Selections,
    #[serde(skip_serializing_if = "is_default")]
    pub env: Env,
    /// Written before the step, and kept. Null deletes.
    #[serde(skip_serializing_if = "is_default")]
    pub files: FileChanges,
    #[serde(skip_serializing_if = "is_default")]
    pub stdin: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<Period>,
    /// Go on to the next step even if this one fails.
    #[serde(rename = "continue", skip_serializing_if = "is_default")]
    pub keep_going: bool,
    /// Exit codes that count as success, besides 0.
    #[serde(skip_serializing_if = "is_default")]
    pub ok_exit: ExitCodes,
}

/// One exit code, or a list.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ExitCodes(#[schemars(extend("type" = ["array", "integer"]))] pub Vec<i32>);

impl Shorthand for ExitCodes {
    type Long = Vec<i32>;
    const EXPECTED: &'static str = "an exit code, or a list of them";

    fn from_short(text: &str) -> Result<Self, String> {
        let code = text
            .parse()
            .map_err(|_| format!("`{text}` is not an exit code"))?;
        Ok(Self(vec![code]))
    }
    fn from_long(codes: Vec<i32>) -> Result<Self, String> {
        Ok(Self(codes))
    }
}
deserialize_shorthand!(ExitCodes);

/// A step: its action, and through `Deref` its other keys.
#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    pub action: Action,
    keys: StepKeys,
}

impl Step {
    pub fn new(action: Action) -> Self {
        Self {
            action,
            keys: StepKeys::default(),
        }
    }

    pub fn core(line: CommandLine) -> Self {
        Self::new(Action::Core(line))
    }

    /// The coordinates during this step, which is called `id`, of the cell at `axes`. A per-step
    /// axis wins over `with`, which wins over the cell.
    pub fn axes_during(&self, id: &StepId, axes: &Axes) -> Axes {
        let mut during = axes.clone();
        for (axis, selection) in &self.with.0 {
            if let Some(value) = selection.single() {
                during = during.with(axis, value.clone());
            }
        }
        for (axis, value) in axes.iter() {
            if axis.step() == Some(id) {
                during = during.with(&axis.in_every_step(), value.clone());
            }
        }
        during
    }
}

impl std::ops::Deref for Step {
    type Target = StepKeys;

    fn deref(&self) -> &StepKeys {
        &self.keys
    }
}

impl std::ops::DerefMut for Step {
    fn deref_mut(&mut self) -> &mut StepKeys {
        &mut self.keys
    }
}

impl Shorthand for Step {
    type Long = StepKeys;
    const EXPECTED: &'static str = "a subcommand, or a map with `run` or `shell`";

    fn from_short(text: &str) -> Result<Self, String> {
        text.parse().map(Self::core)
    }

    fn from_long(mut keys: StepKeys) -> Result<Self, String> {
        match (keys.run.take(), keys.shell.take()) {
            (Some(line), None) => Ok(Self {
                action: Action::Core(line),
                keys,
            }),
            (None, Some(script)) => Ok(Self {
                action: Action::Shell(script),
                keys,
            }),
            _ => Err("a step needs either `run` or `shell`".into()),
        }
    }
}
deserialize_shorthand!(Step);

impl Serialize for Step {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let keys = self.keys.clone();
        match self.action.clone() {
            Action::Core(line) if is_default(&keys) => line.serialize(out),
            Action::Core(line) => StepKeys {
                run: Some(line),
                ..keys
            }
            .serialize(out),
            Action::Shell(script) => StepKeys {
                shell: Some(script),
                ..keys
            }
            .serialize(out),
        }
    }
}

impl JsonSchema for Step {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Step".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<StepKeys>()] })
    }
}

/// The id of each step: its `id` key, else its subcommand, numbered from the second on (`apply-2`).
pub fn step_ids(steps: &[Step]) -> Vec<StepId> {
    let taken: HashSet<&StepId> = steps.iter().filter_map(|step| step.id.as_ref()).collect();
    let mut uses: HashMap<&str, usize> = HashMap::new();
    let ids = steps.iter().map(|step| {
        let name = step.action.name();
        step.id.clone().unwrap_or_else(|| {
            loop {
                let number = uses.entry(name).and_modify(|uses| *uses += 1).or_insert(1);
                let text = if *number == 1 {
                    name.to_owned()
                } else {
                    format!("{name}-{number}")
                };
                let id = text.parse().expect("a subcommand is a valid id");
                if !taken.contains(&id) {
                    break id;
                }
            }
        })
    });
    ids.collect()
}
