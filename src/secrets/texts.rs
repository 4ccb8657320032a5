//! Every text of a scenario, one at a time.

use anyhow::{Context, Result};

use super::each_string;
use super::packed::edit_bytes;
use crate::scenario::{Action, CommandLine, Env, File, FileChanges, FilePath, Scenario, Step};

/// What a text is to its scenario.
#[derive(Clone, Copy)]
pub(super) enum Role<'a> {
    File(&'a FilePath),
    /// The value of the variable with this name.
    Setting(&'a str),
    /// A secret with this name, from its start to its end.
    Secret(&'a str),
    Other,
}

/// The variable and the value in an argument such as `-var=name=value`, or the one after `-var`.
pub(super) fn setting(word: &str) -> Option<(&str, &str)> {
    word.trim_start_matches('-')
        .strip_prefix("var=")
        .unwrap_or(word)
        .split_once('=')
}

fn steps(scenario: &mut Scenario) -> impl Iterator<Item = &mut Step> {
    scenario.steps.iter_mut().chain(
        scenario
            .variants
            .values_mut()
            .flat_map(|variant| &mut variant.steps),
    )
}

/// The files of `scenario`, and those that its steps, variants and versions put in their place.
fn files(scenario: &mut Scenario) -> Vec<(&FilePath, &mut File)> {
    let mut changes: Vec<&mut FileChanges> = Vec::new();
    changes.extend(scenario.steps.iter_mut().map(|step| &mut step.files));
    for variant in scenario.variants.values_mut() {
        changes.extend(variant.steps.iter_mut().map(|step| &mut step.files));
        changes.push(&mut variant.files);
    }
    changes.extend(
        scenario
            .by_version
            .iter_mut()
            .map(|overlay| &mut overlay.files),
    );
    let written = changes
        .into_iter()
        .flatten()
        .filter_map(|(path, file)| Some((path, file.as_mut()?)));
    scenario.files.0.iter_mut().chain(written).collect()
}

/// Replaces each text of `scenario` with what `edit` makes of it, given its place and its role.
pub(super) fn each_text(
    scenario: &mut Scenario,
    edit: &mut impl FnMut(&str, Role, &str) -> String,
) -> Result<()> {
    for (path, file) in files(scenario) {
        let edited = edit_bytes(&file.content, &mut |text| {
            edit(path.as_str(), Role::File(path), text)
        });
        *file = file.rewritten(edited);
    }
    let mut edit_env = |env: &mut Env| {
        for (name, value) in env {
            *value = edit("env", Role::Setting(name.as_str()), value.as_str())
                .parse()
                .expect("a made-up value adds no NUL");
        }
    };
    edit_env(&mut scenario.env);
    for variant in scenario.variants.values_mut() {
        edit_env(&mut variant.env);
    }
    for step in steps(scenario) {
        edit_env(&mut step.env);
    }
    for step in steps(scenario) {
        step.stdin = step
            .stdin
            .as_ref()
            .map(|stdin| edit("steps", Role::Other, stdin));
        step.action = match &step.action {
            Action::Shell(script) => Action::Shell(edit("steps", Role::Other, script)),
            Action::Core(line) => {
                let (global, subcommand, arguments) = line.parts();
                let arguments = arguments.iter().map(|word| match setting(word) {
                    Some((name, value)) => {
                        word[..word.len() - value.len()].to_owned()
                            + &edit("steps", Role::Setting(name), value)
                    }
                    None => edit("steps", Role::Other, word),
                });
                Action::Core(CommandLine::of(
                    global
                        .iter()
                        .cloned()
                        .chain([subcommand.to_owned()])
                        .chain(arguments),
                ))
            }
        };
    }
    edit_strings(&mut scenario.title, "title", edit)?;
    edit_strings(&mut scenario.hosts, "hosts", edit)?;
    // A format such as protobuf has its strings between bytes that are not text.
    let replies = scenario
        .hosts
        .values_mut()
        .flat_map(|host| &mut host.recorded);
    for body in replies
        .filter_map(|reply| reply.body.as_mut())
        .filter(|body| body.text().is_none())
    {
        *body = body.rewritten(edit_bytes(&body.content, &mut |text| {
            edit("hosts", Role::Other, text)
        }));
    }
    for variant in scenario.variants.values_mut() {
        edit_strings(&mut variant.hosts, "hosts", edit)?;
    }
    edit_strings(&mut scenario.services, "services", edit)?;
    edit_strings(&mut scenario.symptom, "match", edit)?;
    edit_strings(&mut scenario.expect, "expect", edit)
}

fn edit_strings<T>(
    part: &mut T,
    place: &str,
    edit: &mut impl FnMut(&str, Role, &str) -> String,
) -> Result<()>
where
    T: serde::Serialize + serde::de::DeserializeOwned,
{
    let original = serde_json::to_value(&*part)?;
    let mut json = original.clone();
    each_string(&mut json, "", &mut |key, text| {
        // This key holds the bytes of a body that is not text.
        if key != "base64" {
            *text = edit(place, Role::Setting(key), text);
        }
    });
    if json != original {
        *part = serde_json::from_value(json)
            .with_context(|| format!("cannot replace the secrets in `{place}`"))?;
    }
    Ok(())
}
