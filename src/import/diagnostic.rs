//! An error or a warning as someone pasted it: boxed or not, whole or not.

use itertools::Itertools;

use super::claim::OutputLine;
use crate::terraform::{Diagnostic, Severity};
use crate::text::{collapse, regex};

/// How many lines after its first a diagnostic is read for.
const MAX_LINES: usize = 60;

/// A diagnostic in a report.
#[derive(Debug, Clone, PartialEq)]
pub struct ReportedDiagnostic {
    pub severity: Severity,
    /// It is empty if the first line was not pasted. The severity is then a guess.
    pub summary: String,
    /// The paragraphs of its detail, each on one line.
    pub detail: Vec<String>,
    /// The block that it is about, such as `resource "a" "b"`.
    pub block: Option<String>,
    pub place: Option<Place>,
    /// The lines of configuration that it quotes.
    pub source: Vec<String>,
    /// What it says of the values in those lines: `var.size`, and `3`.
    pub values: Vec<(String, String)>,
}

/// The line that a diagnostic points at, on the reporter's machine.
#[derive(Debug, Clone, PartialEq)]
pub struct Place {
    pub file: String,
    pub line: usize,
}

impl From<&Diagnostic> for ReportedDiagnostic {
    fn from(found: &Diagnostic) -> Self {
        Self {
            detail: paragraphs(&found.detail),
            ..Self::new(found.severity, &found.summary)
        }
    }
}

impl ReportedDiagnostic {
    /// One of which only some words are known.
    pub(super) fn from_words(words: &str) -> Self {
        Self {
            detail: paragraphs(words),
            ..Self::new(Severity::Error, "")
        }
    }

    pub(super) fn new(severity: Severity, summary: &str) -> Self {
        Self {
            severity,
            summary: collapse(summary),
            detail: Vec::new(),
            block: None,
            place: None,
            source: Vec::new(),
            values: Vec::new(),
        }
    }

    /// The parts that tell it from another diagnostic, in order. After the summary comes the end of
    /// a chain of causes, with the names that lead up to it, or else the detail's first sentence.
    pub fn key_parts(&self) -> Vec<&str> {
        let mut parts = Vec::new();
        if !self.summary.is_empty() {
            parts.push(self.summary.as_str());
        }
        let Some(first) = self.detail.first() else {
            return parts;
        };
        let sentence = first
            .split_once(". ")
            .map_or(&**first, |(sentence, _)| sentence);
        let is_name = |word: &&str| {
            regex!(r#"^(?:"[\w-]+"|\.[\w.\[\]]+|[a-z]+_[a-z_]+)[:,]?$"#).is_match(word)
        };
        let last = self.detail.last().filter(|_| self.detail.len() > 1);
        if let Some((chain, cause)) = root_cause(sentence) {
            parts.extend(chain.split(' ').filter(is_name).take(3));
            parts.push(cause);
        } else {
            parts.push(sentence);
            parts.extend(
                last.and_then(|last| root_cause(last))
                    .map(|(_, cause)| cause),
            );
        }
        parts
    }
}

/// A chain of causes, split before the last.
fn root_cause(text: &str) -> Option<(&str, &str)> {
    text.rsplit_once(": ").filter(|(_, cause)| {
        (8..120).contains(&cause.len()) && cause.contains(' ') && !cause.contains("://")
    })
}

/// The first diagnostic of `severity` in `lines`.
pub(super) fn first(lines: &[OutputLine], severity: Severity) -> Option<ReportedDiagnostic> {
    let heading = regex!(r"^[│|╷\s`*]*(Error|Warning): +(\S.*?)[`*]*$");
    // A wrapper says only that the core failed.
    let is_wrapper =
        regex!(r"(?i)^(?:Process completed with|(?:Terraform|OpenTofu) exited with|exit status)");
    lines.iter().enumerate().find_map(|(at, line)| {
        if line.text.contains("\"@level\"") {
            return from_json(&line.text).filter(|found| found.severity == severity);
        }
        let found = heading.captures(&line.text)?;
        (found[1] == severity.to_string() && !is_wrapper.is_match(&found[2]))
            .then(|| from_text(severity, &found[2], line, &lines[at + 1..]))
    })
}

/// The first diagnostic in `lines` that lacks its first line, and is known by its box or its place.
pub(super) fn without_summary(lines: &[OutputLine]) -> Option<ReportedDiagnostic> {
    let start = regex!(r"^\s*(?:│ [A-Z][a-z]* |[│|]? *on .+ line [0-9]+(?:, in .+)?:$)");
    let at = lines.iter().position(|line| start.is_match(&line.text))?;
    let found = from_text(Severity::Error, "", &lines[at], &lines[at..]);
    (!found.detail.is_empty()).then_some(found)
}

/// The first paragraph in the fences of `lines`, if it is a sentence that tells of a failure.
pub(super) fn bare_detail(lines: &[OutputLine]) -> Option<ReportedDiagnostic> {
    let paragraph = lines
        .iter()
        .skip_while(|line| !line.is_fenced || regex!(r"^(?:[$>❯]|$)").is_match(&line.text))
        .take_while(|line| line.is_fenced && !line.text.is_empty())
        .take(MAX_LINES)
        .map(|line| &line.text)
        .join("\n");
    let is_sentence = regex!(r"^[A-Z][a-z]* (?:\S+\s+){4}").is_match(&paragraph);
    let tells_of_failure =
        regex!(r"(?i-u)\b(?:failed|invalid|cannot|must|not|required|unsupported)\b");
    let first_sentence = paragraph.split(". ").next().unwrap_or_default();
    (is_sentence && tells_of_failure.is_match(first_sentence))
        .then(|| ReportedDiagnostic::from_words(&paragraph))
}

fn from_json(line: &str) -> Option<ReportedDiagnostic> {
    let start = regex!(r#""@level":"(error|warn)\w*","@message":"\w+: ((?:[^"\\]|\\.)+)""#)
        .captures(line)?;
    let severity = if &start[1] == "error" {
        Severity::Error
    } else {
        Severity::Warning
    };
    // The line may have been cut short.
    let json: serde_json::Value =
        serde_json::from_str(&line[line.find('{')?..]).unwrap_or_default();
    let (diagnostic, snippet) = (&json["diagnostic"], &json["diagnostic"]["snippet"]);
    Some(ReportedDiagnostic {
        detail: paragraphs(diagnostic["detail"].as_str().unwrap_or_default()),
        block: snippet["context"].as_str().map(str::to_owned),
        source: snippet["code"]
            .as_str()
            .into_iter()
            .map(str::to_owned)
            .collect(),
        ..ReportedDiagnostic::new(
            severity,
            diagnostic["summary"].as_str().unwrap_or(&start[2]),
        )
    })
}

fn paragraphs(text: &str) -> Vec<String> {
    // The stack of a function that panicked differs from build to build.
    let text = regex!(r"(?s)\sgoroutine [0-9].*").replace(text, "");
    let paragraphs = text.split("\n\n").map(collapse);
    paragraphs
        .filter(|paragraph| !paragraph.is_empty())
        .collect()
}

fn from_text(
    severity: Severity,
    summary: &str,
    first: &OutputLine,
    rest: &[OutputLine],
) -> ReportedDiagnostic {
    // Copied from a page, a diagnostic may have lost its line breaks.
    let summary = regex!(r" *(?:│| on \S+ line [0-9]).*").replace(summary, "");
    let mut found = ReportedDiagnostic::new(severity, &summary);
    // A selection often starts after the first line's edge.
    let is_boxed = [first]
        .into_iter()
        .chain(rest.first())
        .any(|line| line.text.trim_start().starts_with(['│', '|']));
    let ends = regex!(
        r"^(?:╵|╷|Error: |Warning: |[$❯➜] |\(and \w+ more similar|(?:Apply|Destroy) complete|Plan: |Success!|Releasing state|exit status|[-─]{10})"
    );
    let rest = rest
        .iter()
        .take(MAX_LINES)
        .map(|line| line.text.trim())
        .take_while(|line| {
            if is_boxed {
                line.starts_with(['│', '|'])
            } else {
                !ends.is_match(line)
            }
        })
        .map(|line| {
            if is_boxed {
                line.strip_prefix(['│', '|']).unwrap_or(line).trim()
            } else {
                line
            }
        });
    // A summary that ends in a colon is followed by the errors that it counts.
    let mut in_summary = !found.summary.is_empty() && !found.summary.ends_with(':');
    let (mut detail, mut has_source) = (String::new(), false);
    for line in rest {
        if let Some(place) = regex!(r"^on (.+) line ([0-9]+)(?:, in (.+))?:").captures(line) {
            found.block = found
                .block
                .or(place.get(3).map(|block| block.as_str().to_owned()));
            found.place.get_or_insert(Place {
                file: place[1].replace('\\', "/"),
                line: place[2].parse().unwrap_or_default(),
            });
            (has_source, in_summary) = (true, false);
        } else if let Some(code) = regex!(r"^[0-9]+:(?: (.*))?$").captures(line)
            && has_source
        {
            found
                .source
                .push(code.get(1).map_or("", |code| code.as_str()).to_owned());
        } else if has_source
            && found.source.is_empty()
            && regex!(r"^[a-z_][\w-]*(?: += |.*\{$)").is_match(line)
        {
            // HCP Terraform shows the quoted line without its number.
            found.source.push(line.to_owned());
        } else if let Some(value) = regex!(r"^[│|] +(\S+) is (.+)").captures(line) {
            found
                .values
                .push((value[1].to_owned(), value[2].to_owned()));
        } else if regex!(r"^(?:with (?:\S.*,|\S+)$|[├│|]|\(source code not)").is_match(line) {
            in_summary = false;
        } else {
            in_summary &= !line.is_empty() && is_boxed;
            if !in_summary {
                detail.extend([line, "\n"]);
            }
        }
    }
    // Cores before 0.12, and some providers, give a summary that only counts the errors.
    if found.summary.ends_with(':')
        && let Some(item) = regex!(r"(?m)^\* (?:\S+: )?(.+)")
            .captures_iter(&detail)
            .find(|item| !item[1].contains("occurred"))
    {
        found.summary = collapse(&item[1]);
        return found;
    }
    found.detail = paragraphs(&detail);
    // A box says where a diagnostic ends. Without one, what follows may be the reporter's own words.
    if !is_boxed {
        let is_detail = |paragraph: &String| {
            (has_source || first.is_fenced || paragraph.contains('"'))
                && paragraph.len() < 600
                && !regex!(r"(?-u:\b)(?:I|[Ww]e|my)(?-u:\b)").is_match(paragraph)
        };
        found.detail = found
            .detail
            .into_iter()
            .take(1)
            .filter(is_detail)
            .collect_vec();
    }
    found
}
