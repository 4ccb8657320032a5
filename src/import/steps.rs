//! The commands that a thread says to run.

use itertools::Itertools;

use super::thread::{LineKind, Post, Section};
use crate::capture::Draft;
use crate::capture::words::is_subcommand;
use crate::scenario::{CommandLine, Step};
use crate::text::{regex, shorten};

const MAX_STEPS: usize = 20;

pub(super) fn read(posts: &[&Post], draft: &mut Draft) {
    let listed = |post: &&Post| {
        let lines = post.lines.iter().filter(|line| {
            line.section == Section::Steps
                && matches!(line.kind, LineKind::Prose | LineKind::Fenced)
        });
        Some(lines.map(|line| line.text.clone()).collect_vec())
            .filter(|lines| lines.iter().any(|line| !line.trim().is_empty()))
    };
    let listed = posts.iter().find_map(listed).unwrap_or_default();
    let mut found = listed
        .iter()
        .flat_map(|line| commands(line))
        .take(MAX_STEPS)
        .collect_vec();
    if found.is_empty() {
        let whole = posts.first().map(|post| post.text(&[])).unwrap_or_default();
        // "Start a plan", or a command that is mentioned somewhere else.
        let verbs = regex!(r"(?i-u)\b(?:plan|apply|destroy|validate)\b");
        found = listed
            .iter()
            .flat_map(|line| verbs.find_iter(line))
            .map(|verb| CommandLine::of([verb.as_str().to_lowercase()]))
            .take(MAX_STEPS)
            .collect();
        if found.is_empty() {
            found.extend(
                whole
                    .lines()
                    .flat_map(commands)
                    .find(|line| line.subcommand() != "init"),
            );
        }
        let guess = found.iter().map(CommandLine::subcommand).join(", ");
        draft.notes.push(format!(
            "Not found: a list of commands. Guessed: {}.",
            if guess.is_empty() { "plan" } else { &guess }
        ));
    }
    let by_hand = listed
        .iter()
        .filter(|line| commands(line).is_empty())
        .filter_map(|line| regex!(r"^\s*(?:[0-9]+[.)]|[-*•]|\$) +(.+)").captures(line));
    let by_hand = by_hand
        .map(|item| format!("\"{}\"", shorten(item[1].trim(), 80)))
        .take(6)
        .join(", ");
    if !by_hand.is_empty() {
        draft.notes.push(format!(
            "Steps that are no command of the core's were left out: {by_hand}."
        ));
    }
    // The harness runs `init` whenever it is needed.
    let only_init = found.iter().all(|line| line.subcommand() == "init");
    found.retain(|line| only_init || line.subcommand() != "init");
    draft.scenario.steps = found.into_iter().map(Step::core).collect();
}

/// The core's commands in one line, which may be a sentence.
fn commands(line: &str) -> Vec<CommandLine> {
    let command = regex!(r"(?:^|[^\w/-])(?:[Tt]erraform|tofu|tf|opentofu) +([a-z]+)");
    let pieces = line.split(['`', ';', '|', '&']).flat_map(|piece| {
        let starts = command
            .captures_iter(piece)
            .filter(|found| is_subcommand(&found[1]) && &found[1] != "version");
        starts
            .take(MAX_STEPS)
            .filter_map(move |found| arguments(&piece[found.get(1)?.start()..]))
    });
    pieces.collect()
}

/// A command from the start of `text`, up to where a sentence goes on.
fn arguments(text: &str) -> Option<CommandLine> {
    let text = &text[..text.floor_char_boundary(1000)];
    let mut words = shlex::Shlex::new(text).peekable();
    let subcommand: String = words
        .next()?
        .chars()
        .take_while(char::is_ascii_lowercase)
        .collect();
    let mut operands = match (&*subcommand, words.peek().map(String::as_str)) {
        ("state", Some("mv" | "replace-provider")) => 3,
        ("state", Some("list" | "pull"))
        | ("providers", Some("schema" | "lock"))
        | ("taint" | "untaint", _) => 1,
        ("state", Some("rm" | "show")) | ("workspace", Some("new" | "select")) | ("import", _) => 2,
        // "the terraform state is ...", "a Terraform workspace".
        ("state" | "workspace" | "providers" | "get", _) => return None,
        _ => 0,
    };
    let mut kept = vec![subcommand];
    while let Some(word) = words.next() {
        if regex!(r"^--?[a-z]").is_match(&word) {
            let takes_value =
                regex!(r"^--?(?:var|var-file|target|replace|out|exclude|filter)$").is_match(&word);
            let value = words.next_if(|_| takes_value);
            // A saved plan is not passed on, so each step plans for itself.
            if !regex!(r"^--?(?:out|auto-approve|backend-config)(?:=|$)").is_match(&word) {
                kept.extend(
                    [word.trim_end_matches([',', ')']).to_owned()]
                        .into_iter()
                        .chain(value),
                );
            }
        } else if operands > 0 {
            operands -= 1;
            kept.push(word);
        } else {
            break;
        }
    }
    CommandLine::of(kept).to_string().parse().ok()
}
