//! The commands that a thread says to run.

use itertools::Itertools;

use super::thread::{LineKind, Post, Section};
use crate::capture::Draft;
use crate::capture::words::is_subcommand;
use crate::scenario::{CommandLine, Step};
use crate::text::{regex, shorten};

const MAX_STEPS: usize = 20;

/// A line that may hold commands, with its continuations joined and its quotes made plain.
struct Instruction {
    text: String,
    is_fenced: bool,
}

fn instructions(post: &Post, section: Option<Section>) -> Vec<Instruction> {
    let mut found: Vec<Instruction> = Vec::new();
    for line in &post.lines {
        let is_text = matches!(line.kind, LineKind::Prose | LineKind::Fenced);
        if !is_text
            || line.text.is_empty()
            || section.is_some_and(|section| section != line.section)
        {
            continue;
        }
        let text = line.text.replace(['“', '”'], "\"").replace(['‘', '’'], "'");
        let text = regex!(r" [–—−]([a-z])").replace_all(&text, " -$1");
        match found.last_mut() {
            // These are the continuation marks of a POSIX shell, PowerShell and cmd.
            Some(last)
                if [" \\", " `", " ^"]
                    .iter()
                    .any(|mark| last.text.ends_with(mark)) =>
            {
                last.text.pop();
                last.text += text.trim_start();
            }
            _ => found.push(Instruction {
                text: text.into_owned(),
                is_fenced: line.kind == LineKind::Fenced,
            }),
        }
    }
    found
}

/// Sets the steps, and says whether they are a guess.
pub(super) fn read(posts: &[&Post], draft: &mut Draft) -> bool {
    let mut lists = posts
        .iter()
        .map(|post| instructions(post, Some(Section::Steps)));
    let listed = lists.find(|list| !list.is_empty()).unwrap_or_default();
    let (mut found, mut by_hand, mut is_guess) = (Vec::new(), Vec::new(), true);
    for line in &listed {
        let mut commands = commands(line, found.last());
        is_guess &= commands.is_empty();
        if commands.is_empty() && !line.is_fenced {
            commands = imperatives(&line.text);
        }
        if commands.is_empty()
            && let Some(item) = regex!(r"^\s*(?:[0-9]+[.)]|[-*•]|\$) +(.+)").captures(&line.text)
        {
            by_hand.push(format!("\"{}\"", shorten(item[1].trim(), 80)));
        }
        found.extend(commands);
        for variable in
            regex!(r#"(TF_VAR_\w+)=('[^']*'|"[^"]*"|[^\s`]+)"#).captures_iter(&line.text)
        {
            if let (Ok(name), Ok(value)) = (
                variable[1].parse(),
                variable[2].trim_matches(['"', '\'']).parse(),
            ) {
                draft.scenario.env.insert(name, value);
            }
        }
    }
    found.truncate(MAX_STEPS);
    let whole = posts
        .first()
        .map(|post| instructions(post, None))
        .unwrap_or_default();
    if found.is_empty() {
        let mut mentioned = whole.iter().flat_map(|line| commands(line, None));
        found.extend(mentioned.find(|line| line.subcommand() != "init"));
    }
    if is_guess {
        let guess = found.iter().map(CommandLine::subcommand).join(", ");
        draft.notes.push(format!(
            "Not found: a list of commands. Guessed: {}.",
            if guess.is_empty() { "plan" } else { &guess }
        ));
    }
    if !by_hand.is_empty() {
        draft.notes.push(format!(
            "Steps that are no command of the core's were left out: {}.",
            by_hand.iter().take(6).join(", ")
        ));
    }
    // The harness runs `init` whenever it is needed.
    let only_init = found.iter().all(|line| line.subcommand() == "init");
    found.retain(|line| only_init || line.subcommand() != "init");
    draft.scenario.steps = found.into_iter().map(Step::core).collect();
    is_guess
}

/// The commands that a sentence gives in words, such as "Apply it, then start a plan".
fn imperatives(line: &str) -> Vec<CommandLine> {
    let verbs = regex!(
        r"(?i-u)(?:^[ \t0-9.)*-]*|[,.] |\b(?:then|and|run|start|do|execute|perform) (?:an? |the |another )?)`?(?:re-?)?(plan|apply|destroy|validate)\b( is| was| fails| shows| output)?"
    );
    let line = &line[..negation(line).unwrap_or(line.len())];
    verbs
        .captures_iter(line)
        .filter(|found| found.get(2).is_none())
        .map(|found| CommandLine::of([found[1].to_lowercase()]))
        .take(MAX_STEPS)
        .collect()
}

/// Where `line` starts to say what not to run.
fn negation(line: &str) -> Option<usize> {
    let words = regex!(
        r"(?i-u)\b(?:(?:do not|don't|never|no need to) (?:run|use|do|call|apply|destroy)|without (?:running|a|an)\b|instead of)"
    );
    Some(words.find(line)?.start())
}

/// The core's commands in one line, which may be a sentence. `previous` is the step before it.
fn commands(line: &Instruction, previous: Option<&CommandLine>) -> Vec<CommandLine> {
    let command = regex!(
        r#"(?:^|[^\w-])(?:[Tt]erraform|tofu|tf|opentofu|terragrunt)(?:\.exe)? +(?:(-chdir=\S+) +)?([a-z]+)(`? +(?:is|was|will|would|should|fails|failed|crashes|shows|errors|succeeds|works|does|outputs?)(?-u:\b))?"#
    );
    // In a fence, a command follows a prompt. Any other mention is in what a core printed.
    let prompt = regex!(
        r"^(?:.*(?:[$%>❯➜#)\]] |&& |; |\| |>)|[\s0-9.)*`-]*)(?:\w+=\S+ +)*(?:\S*[/\\]|\s)?$"
    );
    let text = &line.text[..negation(&line.text).unwrap_or(line.text.len())];
    let mut commands = Vec::new();
    for found in command.captures_iter(text).take(MAX_STEPS) {
        let (Some(whole), Some(subcommand)) = (found.get(0), found.get(2)) else {
            continue;
        };
        let start = whole.end()
            - whole
                .as_str()
                .trim_start_matches(|letter: char| !letter.is_alphabetic())
                .len();
        let describes_previous = found.get(3).is_some()
            && previous.is_some_and(|previous| previous.subcommand() == subcommand.as_str());
        if !is_subcommand(subcommand.as_str())
            || subcommand.as_str() == "version"
            || describes_previous
            || (line.is_fenced && !prompt.is_match(&text[..start]))
        {
            continue;
        }
        let rest = text[subcommand.start()..]
            .split(['`', ';', '|', '&'])
            .next()
            .unwrap_or_default();
        commands.extend(arguments(found.get(1).map(|chdir| chdir.as_str()), rest));
    }
    commands
}

/// A command from the start of `text`, up to where a sentence goes on.
fn arguments(chdir: Option<&str>, text: &str) -> Option<CommandLine> {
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
        ("output", Some(next)) if next.starts_with('-') || text.split_whitespace().count() == 2 => {
            1
        }
        ("state", Some("rm" | "show")) | ("workspace", Some("new" | "select")) | ("import", _) => 2,
        // "the terraform state is ...", "a Terraform workspace".
        ("state" | "workspace" | "providers" | "get", _) => return None,
        _ => 0,
    };
    let mut kept = chdir
        .map(str::to_owned)
        .into_iter()
        .chain([subcommand])
        .collect_vec();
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
