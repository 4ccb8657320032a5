//! The reported error, as a pattern that the same bug will fit on another machine.

use itertools::Itertools;

use super::thread::{LineKind, Post, Section};
use crate::capture::Draft;
use crate::scenario::{Action, CommandLine, Pattern, RegexMatch, Rule, Step, TextMatch};
use crate::text::{collapse, regex, shorten};

/// More words only make a pattern brittle.
const MAX_WORDS: usize = 40;

enum Reported {
    Crash(String),
    /// The summary, and the root cause at the end of the detail.
    Error(String, Option<String>),
    Warning(String),
    /// A line of a plan.
    Plan(String),
}

pub(super) fn read(posts: &[&Post], draft: &mut Draft) {
    let Some((post, reported)) = posts.iter().find_map(|post| Some((post, reported(post)?))) else {
        return draft.notes.push(
            "Not found: an error. Nothing tells the bug from a good run until you add `match` or `expect`."
                .to_owned(),
        );
    };
    let parts = match &reported {
        Reported::Error(summary, cause) => [summary].into_iter().chain(cause).collect_vec(),
        Reported::Crash(text) | Reported::Warning(text) | Reported::Plan(text) => vec![text],
    };
    let Ok(regex) = parts
        .iter()
        .map(|part| generalise(part))
        .join(".*")
        .parse::<Pattern>()
    else {
        return;
    };
    draft.notes.push(format!(
        "Reported in {}: {}",
        post.place(),
        shorten(&parts.iter().join(" ... "), 400)
    ));
    // `match` lets a bisect follow the error. The rule makes a run that lacks it fail, as one does
    // whose configuration is incomplete.
    let wanted = Some(TextMatch::Regex(RegexMatch {
        regex: regex.clone(),
    }));
    // A crash is known by its message anyway, and is mostly fixed into an ordinary error, which
    // `match` would count as no evidence either way.
    if !matches!(reported, Reported::Crash(_)) {
        draft.scenario.symptom = Some(regex);
    }
    if matches!(reported, Reported::Plan(_)) {
        end_with_a_plan(draft);
    }
    draft.scenario.expect.push(match reported {
        Reported::Crash(_) => Rule {
            crash: wanted,
            ..Rule::default()
        },
        Reported::Error(..) => Rule {
            error: wanted.map(crate::scenario::DiagnosticRule::One),
            ..Rule::default()
        },
        Reported::Warning(_) => Rule {
            warning: wanted.map(crate::scenario::DiagnosticRule::One),
            ..Rule::default()
        },
        Reported::Plan(_) => Rule {
            stdout: "[Rr]eplace"
                .parse()
                .ok()
                .map(|regex| TextMatch::Regex(RegexMatch { regex })),
            ..Rule::default()
        },
    });
}

/// People read a plan off `apply`, but only a `plan` step says what forces a replacement.
fn end_with_a_plan(draft: &mut Draft) {
    let steps = &mut draft.scenario.steps;
    let Some((last, earlier)) = steps.split_last_mut() else {
        return;
    };
    let Action::Core(line) = &last.action else {
        return;
    };
    let (global, "apply", flags) = line.parts() else {
        return;
    };
    let plan = CommandLine::of([global, &["plan".to_owned()], flags].concat());
    if earlier.iter().any(|step| step.action.name() == "apply") {
        last.action = Action::Core(plan);
    } else {
        steps.push(Step::core(plan));
    }
    draft.notes.push(
        "The last step is a `plan`, since only that shows what forces a replacement.".to_owned(),
    );
}

fn reported(post: &Post) -> Option<Reported> {
    let order = [
        Section::Actual,
        Section::Debug,
        Section::Other,
        Section::Steps,
        Section::Versions,
        Section::Configuration,
    ];
    let sections = order.map(|section| {
        let lines = post.lines.iter().filter(|line| line.section == section);
        lines
            .map(|line| {
                if matches!(line.kind, LineKind::Rail | LineKind::Heading) {
                    "╵"
                } else {
                    &line.text
                }
            })
            .collect_vec()
    });
    let actual = &sections[0];
    let labelled = |lines: &Vec<&str>, label: &regex::Regex| {
        lines
            .iter()
            .find_map(|line| Some(collapse(&label.captures(line)?[1])))
    };
    let crash = sections
        .iter()
        .find_map(|lines| crash(lines))
        .map(Reported::Crash);
    crash
        .or_else(|| sections.iter().find_map(|lines| error(lines)))
        .or_else(|| {
            let warning = labelled(actual, regex!(r"^[│|\s]*Warning: (.+)")).map(Reported::Warning);
            let replaced = || {
                sections
                    .iter()
                    .find_map(|lines| labelled(lines, regex!("# (forces replacement)")))
                    .map(Reported::Plan)
            };
            let failure = regex!(
                r"^\W*([A-Za-z].{0,100}(?:failed|[Ee]rror|ERROR|Exception)\w*: \S.{8,300}[^:])$"
            );
            warning
                .or_else(replaced)
                .or_else(|| labelled(actual, failure).map(|line| Reported::Error(line, None)))
        })
}

fn crash(lines: &[&str]) -> Option<String> {
    let labelled = lines.iter().find_map(|line| {
        regex!(r"^(?:\S+ \[\w+\] \S+ )?\s*(?:panic|fatal error): (.+?)(?: \[recovered.*)?$")
            .captures(line)
    });
    // Some versions print the message bare, after the banner.
    let bare = || {
        let end = lines.iter().rposition(|line| line.contains("CRASH !!!"))?;
        lines[end + 1..]
            .iter()
            .map(|line| line.trim())
            .find(|line| !line.is_empty() && *line != "╵")
    };
    labelled
        .as_ref()
        .map(|found| &found[1])
        .or_else(bare)
        .map(collapse)
}

fn error(lines: &[&str]) -> Option<Reported> {
    let heading = regex!(
        r#"^(?:[0-9T:.Z-]{20,})?[│|╷\s`*]*Error: +(\S.*?)`*$|"@level":"error","@message":"Error: ((?:[^"\\]|\\.)+)""#
    );
    let (at, found) = lines
        .iter()
        .enumerate()
        .find_map(|(at, line)| Some((at, heading.captures(line)?)))?;
    if let Some(message) = found.get(2) {
        let json: serde_json::Value = serde_json::from_str(lines[at]).unwrap_or_default();
        let summary = json["diagnostic"]["summary"]
            .as_str()
            .unwrap_or(message.as_str());
        return Some(Reported::Error(
            collapse(summary),
            root_cause(json["diagnostic"]["detail"].as_str().unwrap_or_default()),
        ));
    }
    // A box says where a diagnostic ends. Without one, only a paragraph after its source belongs to it.
    let boxed = lines[at].trim_start().starts_with(['│', '|']);
    let rest = lines[at + 1..]
        .iter()
        .take(60)
        .map(|line| line.trim_start());
    let rest = rest.take_while(|line| {
        if boxed {
            line.starts_with(['│', '|'])
        } else {
            *line != "╵" && !line.starts_with("Error: ")
        }
    });
    let rest = rest
        .map(|line| line.trim_start_matches(['│', '|']).trim())
        .join("\n");
    let paragraphs = rest
        .split("\n\n")
        .map(str::trim)
        .filter(|paragraph| !paragraph.is_empty())
        .collect_vec();
    let is_source =
        |paragraph: &&str| regex!(r"^(?:with \S+,|on .+ line [0-9]+)").is_match(paragraph);
    let detail = match paragraphs.iter().position(is_source) {
        _ if boxed => paragraphs.last().filter(|last| !is_source(last)),
        Some(source) if source <= 1 => paragraphs.get(source + 1).filter(|next| {
            next.len() < 400 && !regex!(r"(?-u:\b)(?:I|[Ww]e|my)(?-u:\b)").is_match(next)
        }),
        _ => None,
    };
    // Copied from a page, a diagnostic may have lost its line breaks.
    let summary = regex!(r" *(?:│| on \S+ line [0-9]).*").replace(&found[1], "");
    // Before 0.12, the summary only counts the errors that follow.
    let listed = regex!(r"(?m)^\* (?:\S+: )?(.+)")
        .captures_iter(&rest)
        .map(|item| item[1].to_owned())
        .find(|item| !item.contains("occurred"));
    let summary = listed
        .filter(|_| summary.ends_with(':'))
        .unwrap_or(summary.into_owned());
    Some(Reported::Error(
        collapse(&summary),
        detail.and_then(|detail| root_cause(detail)),
    ))
}

/// The end of a chain of causes. A summary such as "No valid credential sources found" alone would
/// fit a cell that merely has no credentials.
fn root_cause(detail: &str) -> Option<String> {
    let detail = collapse(detail);
    let (_, cause) = detail.rsplit_once(": ")?;
    ((8..120).contains(&cause.len()) && cause.contains(' ') && !cause.contains("://"))
        .then(|| cause.to_owned())
}

/// `text` as a regex, with a wildcard for each word that belongs to one machine, account or run.
fn generalise(text: &str) -> String {
    const ANY: &str = r"\S+";
    let varies = regex!(
        r"://|^\W*(?:/|[A-Z]:\\|arn:|module\.|0x)|[0-9]{5}|[0-9a-f]{8}|[0-9]\.[0-9]+\.[0-9]|[0-9][A-Za-z]+[0-9]|(?i:redacted)|\*\*\*|[xX]{4}|^\W*<.*>\W*$"
    );
    let word = |word: &str| match word {
        _ if varies.is_match(word) => ANY.to_owned(),
        "Terraform" | "OpenTofu" => "(?:Terraform|OpenTofu)".to_owned(),
        _ => regex::escape(word).replace(r"\-", "-"),
    };
    let words = text
        .trim_end_matches(['.', ':'])
        .split_whitespace()
        .take(MAX_WORDS)
        .map(word)
        .collect_vec();
    // Wildcards alone would fit any error at all.
    if words.iter().all(|word| word == ANY) {
        regex::escape(text)
    } else {
        words.join(" ")
    }
}
