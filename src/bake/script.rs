//! The script in a baked image. Whatever a scenario wrote enters it as one quoted word, or as a
//! file that it names.

use std::fmt::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::axis::Profile;
use crate::engine::protocol::{STAGE, Staged};
use crate::image::Recipe;
use crate::matrix::PlannedStep;
use crate::runner::{Prepared, StepPlanner, start_folder};
use crate::scenario::{Action, CommandLine};
use crate::terraform::{Core, Layout};
use crate::text::escape_control;

/// The folder of the build context that the image has as `$baked`.
pub const CONTEXT: &str = "tfrepro";

/// The script, while it is being written.
struct Script<'a> {
    prepared: &'a Prepared,
    recipe: &'a mut Recipe,
    text: String,
    /// The variables that point the core at what is staged.
    env: Vec<(String, String)>,
    planner: StepPlanner,
}

/// Adds the script, and all that it uses, to the context of `recipe`.
pub fn add(prepared: &Prepared, profile: Profile, recipe: &mut Recipe) -> Result<()> {
    for blob in prepared.blobs() {
        recipe
            .context
            .insert(format!("{CONTEXT}/programs/{}", blob.digest), blob);
    }
    let mut script = Script {
        prepared,
        recipe,
        text: include_str!("run.sh").to_owned(),
        env: Vec::new(),
        planner: StepPlanner::default(),
    };
    let cell = &prepared.cell;
    script.say(&format!(
        "{}: {} ({profile} profile)",
        cell.file.name, cell.axes
    ))?;
    if let Some(limit) = super::limit(cell) {
        script.say(&limit)?;
    }
    writeln!(script.text, "export PATH=\"{STAGE}/{}:$PATH\"", Layout::BIN)?;
    for index in 0..prepared.steps.len() {
        script.step(index)?;
    }
    let text = script.text + "exit \"$status\"\n";
    recipe
        .literals
        .insert(format!("{CONTEXT}/run"), text.into_bytes().into());
    Ok(())
}

pub(super) fn quote(word: &str) -> Result<String> {
    Ok(shlex::try_quote(word)
        .context("a step holds a NUL character")?
        .into_owned())
}

impl Script<'_> {
    fn say(&mut self, text: &str) -> Result<()> {
        Ok(writeln!(
            self.text,
            "say {}",
            quote(&escape_control(text))?
        )?)
    }

    /// Puts `content` in the image, and returns the word for its path there.
    fn add_file(&mut self, name: &str, content: Arc<[u8]>) -> Result<String> {
        self.recipe
            .literals
            .insert(format!("{CONTEXT}/{name}"), content);
        Ok(format!("\"$baked\"/{}", quote(name)?))
    }

    fn step(&mut self, index: usize) -> Result<()> {
        let (step, folder) = (&self.prepared.steps[index], format!("steps/{}", index + 1));
        let core = StepPlanner::core_of(step);
        self.text.push('\n');
        if self.planner.enter(step) {
            self.stage(index, &core, &folder)?;
        }
        self.write_files(step, &core, &folder)?;

        let action = &step.step.action;
        let mut commands = Vec::new();
        if let Some(init) = self.planner.init_before(action) {
            commands.push((
                self.core_command(index, &core, &init)?,
                "/dev/null".to_owned(),
                &[][..],
            ));
        }
        let command = match action {
            Action::Core(line) => self.core_command(index, &core, line)?,
            Action::Shell(script) => (
                script.trim().to_owned(),
                format!("/bin/sh -c {}", quote(script)?),
            ),
        };
        let stdin = match &step.step.stdin {
            Some(text) => self.add_file(&format!("{folder}/stdin"), text.as_bytes().into())?,
            None => "/dev/null".to_owned(),
        };
        commands.push((command, stdin, &step.step.ok_exit.0));

        let of_step = step
            .env
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let env = self
            .env
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .chain(of_step);
        let env = env
            .map(|pair| quote(&pair))
            .collect::<Result<Vec<_>>>()?
            .join(" ");
        writeln!(self.text, "step() {{")?;
        for ((shown, words), stdin, ok_exit) in commands {
            self.text.push_str("  ");
            self.say(&format!("$ {shown}"))?;
            let allowed = [0].iter().chain(ok_exit).join(" ");
            writeln!(
                self.text,
                "  env {env} \\\n    {words} <{stdin}\n  ended $? {allowed} || return"
            )?;
        }
        Ok(writeln!(
            self.text,
            "}}\nstep{}",
            if step.step.keep_going {
                ""
            } else {
                " || exit \"$status\""
            }
        )?)
    }

    /// The command as a user would type it, and as the script runs it.
    fn core_command(
        &self,
        index: usize,
        core: &Core,
        line: &CommandLine,
    ) -> Result<(String, String)> {
        let name = core.product.executable();
        let mut program = self.prepared.core_path(index);
        let mut arguments = self.planner.invocation(core, line).arguments;
        if let Some(folder) = start_folder(self.prepared.cell.scenario(), &mut arguments) {
            let folder = quote(&format!("./{folder}"))?;
            program = format!("/bin/sh -c 'cd \"$0\" && exec \"$@\"' {folder} {program}");
        }
        let (global, _, written) = line.parts();
        let added = global.len()..arguments.len() - written.len();
        let words = arguments
            .iter()
            .enumerate()
            .map(|(at, word)| match word.as_str() {
                "-json" if added.contains(&at) => Ok("$json".to_owned()),
                word => quote(word),
            });
        Ok((
            format!("{name} {line}"),
            format!("{program} {}", words.collect::<Result<Vec<_>>>()?.join(" ")),
        ))
    }

    fn stage(&mut self, index: usize, core: &Core, folder: &str) -> Result<()> {
        let layout = self.prepared.layout(index, core);
        writeln!(self.text, "rm -rf {STAGE}/*")?;
        for (name, entry) in layout.entries {
            let to = quote(&format!("{STAGE}/{name}"))?;
            let line = match entry {
                Staged::Folder => format!("mkdir -p {to}"),
                Staged::Blob { digest } => format!("link \"$baked\"/programs/{digest} {to}"),
                Staged::File { data } => {
                    format!(
                        "put 644 {} {to}",
                        self.add_file(&format!("{folder}/{name}"), data.into())?
                    )
                }
            };
            writeln!(self.text, "{line}")?;
        }
        self.env = layout.env;
        Ok(())
    }

    fn write_files(&mut self, step: &PlannedStep, core: &Core, folder: &str) -> Result<()> {
        for (path, file) in self
            .planner
            .files(step, core, self.prepared.cell.scenario().pins)
            .0
        {
            let to = quote(&format!("./{path}"))?;
            let line = match file {
                Some(file) => {
                    let from = self.add_file(&format!("{folder}/files/{path}"), file.content)?;
                    format!(
                        "put {} {from} {to}",
                        if file.executable { 755 } else { 644 }
                    )
                }
                None => format!("rm -rf {to}"),
            };
            writeln!(self.text, "{line}")?;
        }
        Ok(())
    }
}
