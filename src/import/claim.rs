//! What a report says goes wrong.

use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;

use super::diagnostic::{self, ReportedDiagnostic};
use super::thread::{LineKind, Post, Section};
use super::{console, logs};
use crate::scenario::{ChangeAction, Scenario};
use crate::terraform::Severity;
use crate::text::{collapse, list, regex};

/// The symptom as a report gives it.
#[derive(Debug, Clone, PartialEq)]
pub enum Claim {
    Crash(ReportedCrash),
    Diagnostic(ReportedDiagnostic),
    Change(ReportedChange),
    /// The totals of a plan, such as `1 to add, 0 to change, 1 to destroy`.
    Counts(String),
    /// The wrong values of outputs, by name.
    Outputs(IndexMap<String, serde_json::Value>),
    /// The wrong value that `console` prints.
    Printed(String),
    /// The subcommand that accepts a configuration which it should refuse.
    Accepted(String),
}

/// A panic. A report may tell of one and not show it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReportedCrash {
    pub message: Option<String>,
    /// The innermost function in the stack that is not the runtime's or a panic handler.
    pub function: Option<String>,
}

/// An unwanted change to an object that exists, as far as the report describes it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReportedChange {
    pub action: Option<ChangeAction>,
    pub resource_type: Option<String>,
    /// The attributes that force the replacement, or that the update changes.
    pub attributes: Vec<String>,
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Crash(crash) => match &crash.message {
                Some(message) => write!(f, "panic: {message}"),
                None => write!(f, "a crash"),
            },
            Self::Diagnostic(found) => {
                if !found.summary.is_empty() {
                    write!(f, "{}: ", found.severity)?;
                }
                write!(f, "{}", found.key_parts().join(" ... "))
            }
            Self::Change(change) => {
                let action = change
                    .action
                    .map_or("change".to_owned(), |action| action.to_string());
                let object = change
                    .resource_type
                    .as_deref()
                    .unwrap_or("an existing object");
                write!(f, "a plan to {action} {object}")?;
                if !change.attributes.is_empty() {
                    write!(f, " because of {}", list(&change.attributes, "and"))?;
                }
                Ok(())
            }
            Self::Counts(counts) => write!(f, "a plan with {counts}"),
            Self::Printed(value) => write!(f, "`console` prints {value}"),
            Self::Accepted(command) => write!(f, "`{command}` succeeds, and should not"),
            Self::Outputs(outputs) => {
                let values = outputs
                    .iter()
                    .map(|(name, value)| format!("{name} = {value}"));
                write!(f, "output {}", list(values, "and"))
            }
        }
    }
}

/// A line of a section, with its log prefix removed.
pub(super) struct OutputLine {
    pub text: String,
    pub is_fenced: bool,
}

/// The lines of one section. The end of a box stands for each heading and fence delimiter, since
/// those end a diagnostic too.
fn output_lines(post: &Post, section: Section) -> Vec<OutputLine> {
    let lines = post.lines.iter().filter(|line| line.section == section);
    let texts = logs::restore(lines.clone().map(|line| match line.kind {
        LineKind::Delimiter | LineKind::Heading => "╵",
        LineKind::Prose | LineKind::Fenced => &line.text,
    }));
    let line = |(text, line): (String, &super::thread::Line)| OutputLine {
        text,
        is_fenced: line.kind == LineKind::Fenced,
    };
    texts.into_iter().zip(lines).map(line).collect()
}

fn joined(lines: &[OutputLine]) -> String {
    lines.iter().map(|line| &line.text).join("\n")
}

/// What `post` shows of the bug in `scenario`: the most telling kind of evidence first.
pub(super) fn shown_in(post: &Post, scenario: &Scenario) -> Option<Claim> {
    let sections = [
        Section::Actual,
        Section::Debug,
        Section::Other,
        Section::Steps,
        Section::Versions,
        Section::Configuration,
    ]
    .map(|section| output_lines(post, section));
    let texts = sections.each_ref().map(|lines| joined(lines));
    let (actual, expected) = (&texts[0], joined(&output_lines(post, Section::Expected)));
    let first = |severity, sections: &[Vec<OutputLine>]| {
        let found = sections
            .iter()
            .find_map(|lines| diagnostic::first(lines, severity))?;
        let is_crash =
            regex!(r"^(?:Plugin did not respond|The terraform-provider-\S+ plugin crashed)");
        Some(if is_crash.is_match(&found.summary) {
            Claim::Crash(ReportedCrash::default())
        } else {
            Claim::Diagnostic(found)
        })
    };
    let failure = regex!(
        r"(?m)^[^\w\n]*([A-Za-z].{0,100}(?:failed|[Ee]rror|ERROR|Exception)\w*: \S.{8,300}[^:\n])$"
    );
    (texts.iter().find_map(|text| crash(text)))
        .or_else(|| first(Severity::Error, &sections))
        .or_else(|| first(Severity::Warning, &sections[..1]))
        .or_else(|| {
            let found = sections
                .iter()
                .find_map(|lines| diagnostic::without_summary(lines));
            // The box of a warning further down would pass for an error's.
            found
                .filter(|_| first(Severity::Warning, &sections).is_none())
                .map(Claim::Diagnostic)
        })
        .or_else(|| printed(post, scenario))
        .or_else(|| outputs(actual, &expected, scenario))
        .or_else(|| texts.iter().find_map(|text| change(text, &expected)))
        .or_else(|| counts(actual, &expected))
        .or_else(|| first(Severity::Warning, &sections))
        .or_else(|| diagnostic::bare_detail(&sections[0]).map(Claim::Diagnostic))
        .or_else(|| {
            let quoted = regex!(r#"[`"“]Error: ([^`"”\n]{10,})[`"”]"#);
            let line = quoted
                .captures(actual)
                .or_else(|| failure.captures(actual))?;
            Some(Claim::Diagnostic(ReportedDiagnostic::new(
                Severity::Error,
                &line[1],
            )))
        })
}

/// What the title and the words of `post` say of the bug, where no output is shown.
pub(super) fn told_in(title: &str, post: &Post) -> Option<Claim> {
    let [actual, expected] = [Section::Actual, Section::Expected].map(|section| {
        let text = post.text(&[section]);
        text.split_once('\n').unwrap_or_default().1.to_owned()
    });
    let text = format!("{title}\n{actual}");
    let repeats = regex!(
        r"(?i-u)perma-?diff|(?:perpetual|permanent) (?:diff|drift)|(?:re-?created|replaced|a diff|updated) (?:on |in |with )?(?:every|each) (?:plan|apply|run|time)"
    );
    told_crash(&text)
        .or_else(|| affirms(&text, repeats).then(|| Claim::Change(ReportedChange::default())))
        .or_else(|| told_error(title, &actual))
        .or_else(|| told_success(&actual, &expected))
}

/// Whether a sentence of `text` has `words`, and no negation.
fn affirms(text: &str, words: &regex::Regex) -> bool {
    text.split(['\n', '.']).any(|sentence| {
        words.is_match(sentence)
            && !regex!(r"(?i-u)\b(?:no|not|never|without)\b|n't").is_match(sentence)
    })
}

/// The crash that `text` tells of, with its message if that is in quotes.
pub(super) fn told_crash(text: &str) -> Option<Claim> {
    if let Some(quoted) = regex!(r#"[`"“]panic: ([^`"”\n]+)[`"”]"#).captures(text) {
        return Some(Claim::Crash(ReportedCrash {
            message: Some(collapse(&quoted[1])),
            function: None,
        }));
    }
    let words = regex!(r"(?i-u)\b(?:crash(?:e[sd]|ing)?|panic(?:s|ked|king)?|segfaults?)\b");
    affirms(text, words).then(|| Claim::Crash(ReportedCrash::default()))
}

/// The words of an error that a sentence quotes, or that the title ends with.
fn told_error(title: &str, actual: &str) -> Option<Claim> {
    let quoted =
        regex!(r#"(?i)error(?: message)?(?: is| says| saying)?:? [`"“]([^`"”\n]+ [^`"”\n]+)[`"”]"#);
    let ending = regex!(r#"(?i)(?:error:|with (?:the )?error) +[`"“]?(\S+ \S+ [^`"”]+)"#);
    let found = (quoted.captures(actual))
        .or_else(|| quoted.captures(title))
        .or_else(|| ending.captures(title))?;
    let goes_on = regex!(r"^(?:when|while|if|on|in|after|for|during|with) ").is_match(&found[1]);
    (!goes_on).then(|| Claim::Diagnostic(ReportedDiagnostic::from_words(&found[1])))
}

/// The command that `actual` says succeeds, where `expected` says that it should fail.
fn told_success(actual: &str, expected: &str) -> Option<Claim> {
    let should_fail =
        regex!(r"(?i-u)\b(?:should|must|expect\w*)\b[ -~]{0,60}\b(?:fail|error|reject)");
    if !affirms(expected, should_fail) {
        return None;
    }
    if actual.contains("The configuration is valid") {
        return Some(Claim::Accepted("validate".to_owned()));
    }
    let succeeds = regex!(
        r"(?i-u)\b(validate|plan|apply)\b`?(?: (?:is|was|runs|ran|completes))? (?:succe|passe[sd]|without (?:an |any )?error|with no error)"
    );
    let found = succeeds.captures(actual)?;
    Some(Claim::Accepted(found[1].to_lowercase()))
}

/// What the console printed for the expression that `scenario` gives it.
fn printed(post: &Post, scenario: &Scenario) -> Option<Claim> {
    let exchange = console::exchange(post)?;
    let input = format!("{}\n", exchange.input);
    let is_run = scenario
        .steps
        .iter()
        .any(|step| step.stdin.as_ref() == Some(&input));
    // Where a report says what happens in another place, this only illustrates.
    let is_actual = exchange.section == Section::Actual || post.text(&[Section::Actual]).is_empty();
    (is_run && is_actual && !exchange.output.is_empty())
        .then(|| Claim::Printed(collapse(&exchange.output)))
}

fn crash(text: &str) -> Option<Claim> {
    let labelled = regex!(
        r"(?m)^(?:\S+ \[\w+\] \S+ )?[ \t│]*(?:panic|fatal error): (.+?)(?: \[recovered.*)?$|`panic: ([^`\n]+)`"
    );
    // Some versions print the message bare, after the banner.
    let bare = || {
        let (_, rest) = text.rsplit_once("CRASH !!!")?;
        rest.lines()
            .skip(1)
            .map(str::trim)
            .find(|line| !line.is_empty())
    };
    let message = match labelled.captures(text) {
        Some(found) => found.get(1).or(found.get(2))?.as_str(),
        None => bare()?,
    };
    let is_message = !regex!(r"^(?:╵|goroutine |(?:Terraform|OpenTofu) crashed)").is_match(message);
    let frames =
        regex!(r"(?m)^\s*github\.com/\S+\.([A-Za-z]\w+)(?:\.func[0-9.]+)?\(").captures_iter(text);
    let function = frames
        .filter(|frame| !regex!(r"(?i)panic|\.func[0-9]").is_match(&frame[0]))
        .map(|frame| frame[1].to_owned())
        .next();
    Some(Claim::Crash(ReportedCrash {
        message: is_message.then(|| collapse(message)),
        function,
    }))
}

/// The first change to an existing object in a printed plan, unless `expected` shows it too. A
/// replacement comes before any other change.
fn change(text: &str, expected: &str) -> Option<Claim> {
    let heading = regex!(r"# (\S+) (must be replaced|will be updated in-place|will be destroyed)");
    let found = heading
        .captures_iter(text)
        .filter(|found| &found[2] != "will be destroyed" || !text.contains("destroy`"))
        .take(50)
        .min_by_key(|found| &found[2] != "must be replaced");
    let (action, body) = match &found {
        Some(found) => {
            let rest = &text[found.get(0)?.end()..];
            let end = regex!(r"# \S+ (?:will|must) be |Plan: |╵").find(rest);
            let action = match &found[2] {
                "must be replaced" => ChangeAction::Replace,
                "will be destroyed" => ChangeAction::Delete,
                _ => ChangeAction::Update,
            };
            (action, &rest[..end.map_or(rest.len(), |end| end.start())])
        }
        None if text.contains("# forces replacement") => (ChangeAction::Replace, text),
        None => return None,
    };
    if found
        .as_ref()
        .is_some_and(|found| expected.contains(&found[0]))
    {
        return None;
    }
    // The mark of a replacement may follow the closing bracket of a value.
    let body = regex!(r"[{\[]\n(?:[^\n]*[^{\[\n]\n)*? *[}\]] # forces replacement")
        .replace_all(body, " # forces replacement");
    let changed = regex!(r#"(?m)^ *[-+~] +"?([\w-]+)"? *(?:=|\{).*"#).captures_iter(&body);
    let attributes = changed.filter(|line| match action {
        ChangeAction::Replace => line[0].contains("# forces replacement"),
        ChangeAction::Update => !line[0].ends_with("(known after apply)"),
        _ => false,
    });
    let resource_type = found.and_then(|found| {
        let address =
            regex!(r"([\w-]+)\.[\w-]+(?:\[[^\]]*\])?$").captures(found.get(1)?.as_str())?;
        Some(address[1].to_owned())
    });
    Some(Claim::Change(ReportedChange {
        action: Some(action),
        resource_type,
        attributes: attributes
            .map(|line| line[1].to_owned())
            .unique()
            .take(8)
            .collect(),
    }))
}

/// The totals of the last plan in `actual`. Any first plan only adds, so such totals are a symptom
/// only beside others that were expected.
fn counts(actual: &str, expected: &str) -> Option<Claim> {
    let totals = regex!(r"[0-9]+ to add, [0-9]+ to change, [0-9]+ to destroy");
    let seen = totals.find_iter(actual).last()?.as_str();
    let is_wrong = match totals.find_iter(expected).last() {
        Some(wanted) => wanted.as_str() != seen,
        None => !seen.ends_with(" 0 to change, 0 to destroy"),
    };
    is_wrong.then(|| Claim::Counts(seen.to_owned()))
}

/// The values of outputs in `actual` for which `expected` has another.
fn outputs(actual: &str, expected: &str, scenario: &Scenario) -> Option<Claim> {
    let declared = scenario
        .files
        .texts()
        .filter(|(path, _)| path.folder().is_empty())
        .flat_map(|(_, text)| regex!(r#"(?m)^output +"?([\w-]+)"#).captures_iter(text))
        .map(|found| found[1].to_owned())
        .take(200)
        .collect_vec();
    let (mut seen, wanted) = (values(actual, &declared), values(expected, &declared));
    let is_prose = wanted.is_empty() && expected.lines().skip(1).any(|line| line.len() > 10);
    seen.retain(|name, value| wanted.get(name).map_or(is_prose, |wanted| wanted != value));
    (!seen.is_empty()).then_some(Claim::Outputs(seen))
}

/// The values that `text` gives to `outputs`. A value with no name is that of the only output.
fn values(text: &str, outputs: &[String]) -> IndexMap<String, serde_json::Value> {
    let named = regex!(
        r#"(?m)(?:^[ +~]*|`)([\w-]+) += (?:\S+ -> )?("[^\n]*"|[\w.-]+|(?:to\w+\()?\[[^\[\]]*\]\)?)(?:`|$)"#
    );
    let parse = |value: &str| {
        let list = regex!(r"(?m)^to\w+\(|\)$|^ *[+~] ").replace_all(value, "");
        serde_json::from_str(&regex!(r",\s*\]$").replace(&list, "]")).ok()
    };
    let mut values: IndexMap<_, _> = named
        .captures_iter(text)
        .filter(|found| outputs.iter().any(|name| *name == found[1]))
        .filter_map(|found| Some((found[1].to_owned(), parse(&found[2])?)))
        .collect();
    if let ([only], true) = (outputs, values.is_empty()) {
        let bare = text
            .lines()
            .filter_map(|line| parse(line.trim().trim_matches('`')));
        if let Ok(value) = bare.exactly_one() {
            values.insert(only.clone(), value);
        }
    }
    values
}
