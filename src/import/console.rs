//! Finds the expression that a report gives to `console`, and what was printed for it.

use itertools::Itertools;

use super::code::starts_block;
use super::thread::{LineKind, Post, Section};
use crate::capture::Draft;
use crate::configuration::syntax_error;
use crate::scenario::{CommandLine, File, Step};
use crate::text::regex;

/// A longer line is not parsed as an expression.
const MAX_EXPRESSION_BYTES: usize = 2000;

/// An expression that someone typed.
pub(super) struct Exchange {
    pub input: String,
    /// What the console printed. It is empty if the report does not show that.
    pub output: String,
    pub section: Section,
}

/// Whether `text` is an expression, and more than a word that could be a shell command.
fn is_expression(text: &str) -> bool {
    text.len() <= MAX_EXPRESSION_BYTES
        && text.contains(['(', '[', '{', '.', '?', '"', '+', '*', '/', '='])
        && syntax_error(&format!("a = {text}\n")).is_none()
}

/// The expressions after a `>` prompt in the fences of `post`.
fn prompted(post: &Post) -> Vec<Exchange> {
    let mut found = Vec::new();
    for fence in post.fences() {
        let lines = fence.text.lines().collect_vec();
        // Before an error, older versions print a prompt with nothing after it.
        let starts_exchange = |line: &str| line.starts_with("> ") || line.starts_with("$ ");
        for part in lines.chunk_by(|_, next| !starts_exchange(next)) {
            if let Some(input) = part[0].strip_prefix("> ")
                && is_expression(input.trim())
            {
                let output = part[1..].iter().filter(|line| **line != ">").join("\n");
                found.push(Exchange {
                    input: input.trim().to_owned(),
                    output: output.trim().to_owned(),
                    section: fence.section,
                });
            }
        }
    }
    found
}

/// The expressions that are piped to the console, and the function calls that stand by themselves.
fn unprompted(post: &Post) -> Vec<Exchange> {
    let piped = regex!(
        r#"echo +(?:'(.+)'|"(.+)") *\| *\S+ console|console +<<< *(?:'(.+)'|"(.+)")|^\W*[0-9]*\W*`([^`]*\([^`]*)`\W*$"#
    );
    let mut found = Vec::new();
    let mut add = |input: &str, section| {
        if section != Section::Expected && is_expression(input) {
            found.push(Exchange {
                input: input.to_owned(),
                output: String::new(),
                section,
            });
        }
    };
    for fence in post.fences() {
        if !fence.text.lines().any(starts_block) {
            let calls = fence.text.lines();
            for call in calls.filter(|line| regex!(r"^[a-z][\w:]*\(").is_match(line)) {
                add(call, fence.section);
            }
        }
    }
    for line in &post.lines {
        if line.kind != LineKind::Heading
            && let Some(parts) = piped.captures(&line.text)
            && let Some(input) = parts.iter().skip(1).flatten().next()
        {
            add(&input.as_str().replace("\\\"", "\""), line.section);
        }
    }
    found
}

/// The exchange that is likeliest to be the bug. A console that reads a pipe stops at the first
/// error and prints only the last value, so one expression has to be chosen.
pub(super) fn exchange(post: &Post) -> Option<Exchange> {
    let mut exchanges = prompted(post);
    exchanges.retain(|exchange| exchange.section != Section::Expected);
    if exchanges.is_empty()
        && regex!(r"(?i)(?:terraform|tofu|the) console|<console-input>").is_match(&post.text(&[]))
    {
        exchanges = unprompted(post);
    }
    exchanges.into_iter().max_by_key(|exchange| {
        (
            exchange.output.contains("panic"),
            exchange.output.contains("Error"),
            exchange.section == Section::Actual,
        )
    })
}

/// Gives the expression of `post` to a `console` step. That step replaces steps that are a guess,
/// unless the report is about a configuration and only mentions the console in passing.
pub(super) fn read(post: &Post, steps_are_guessed: bool, draft: &mut Draft) {
    let Some(exchange) = exchange(post) else {
        return;
    };
    let scenario = &mut draft.scenario;
    let is_console = |step: &Step| step.action.name() == "console";
    if !scenario.steps.iter().any(is_console) {
        let shows_bug =
            exchange.section == Section::Actual || regex!("panic|Error").is_match(&exchange.output);
        let has_other_subject = !scenario.files.0.is_empty()
            || regex!(r"on \S+\.tf line [0-9]").is_match(&post.text(&[]));
        if has_other_subject && !(steps_are_guessed && shows_bug) {
            return;
        }
        scenario.steps = vec![Step::core(CommandLine::of(["console"]))];
        draft
            .notes
            .retain(|note| !note.starts_with("Not found: a list of commands"));
    }
    if let Some(step) = scenario.steps.iter_mut().rfind(|step| is_console(step)) {
        step.stdin = Some(format!("{}\n", exchange.input));
    }
    let as_left_out = format!(": \"`{}`\".", exchange.input);
    draft.notes.retain(|note| !note.ends_with(&as_left_out));
    if scenario.files.0.is_empty() {
        scenario.files.0.insert(
            "main.tf".parse().expect("the path is valid"),
            File::plain("# The expression is given to `console`.\n"),
        );
    }
}
