//! Makes a configuration that parses from an excerpt of one, or from none.

use itertools::Itertools;

use super::candidate::{Candidate, closing_brackets};
use crate::axis::Component;
use crate::configuration::{Requirements, syntax_error};
use crate::import::{Claim, Reading, ReportedDiagnostic};
use crate::scenario::File;
use crate::text::regex;

/// How many lines of prose may be dropped from one file.
const MAX_DROPPED_LINES: usize = 20;

/// Whether `line` stands for something that the reporter left out.
pub fn is_placeholder(line: &str) -> bool {
    regex!(r"^\s*(?:[\w-]+ *= *)?(?:[(\[<]?(?:\.{2,}|…)[^={}]*|<[^<>=]+>)\s*$").is_match(line)
}

/// Gives a candidate with no configuration one: the lines that the reported diagnostic quotes, or a
/// call of the module that the issue is about. Says whether there was either.
pub fn supply_configuration(candidate: &mut Candidate, reading: &Reading) -> bool {
    let quoted = match &reading.claim {
        Some(Claim::Diagnostic(found)) => quoted_block(found),
        _ => None,
    };
    let (text, assumption) = match (&reading.module, quoted) {
        (Some((source, version)), _) => {
            let version = version
                .iter()
                .map(|version| format!("  version = \"{version}\"\n"))
                .join("");
            let text = format!("module \"this\" {{\n  source = \"{source}\"\n{version}}}\n");
            (
                text,
                format!("The issue has no configuration, so the module {source} was called."),
            )
        }
        (None, Some(text)) => {
            let assumption = "The issue has no configuration, so one was built from the lines that its message quotes.";
            (text, assumption.to_owned())
        }
        (None, None) => return false,
    };
    let path = "main.tf".parse().expect("the path is valid");
    candidate.scenario.files.0.insert(path, File::plain(text));
    if reading.module.is_none() {
        let scenario = &mut candidate.scenario;
        let used = Requirements::of(&scenario.files).providers;
        for selections in [&mut scenario.matrix, &mut scenario.reported] {
            selections.0.retain(|axis, _| match axis.component() {
                Some(Component::Provider(id)) => used.contains(id),
                _ => true,
            });
        }
        // The clouds were those of all the listed providers.
        scenario.cloud.0.clear();
    }
    candidate.assumed.push(assumption);
    candidate.is_excerpt = true;
    true
}

fn quoted_block(found: &ReportedDiagnostic) -> Option<String> {
    let header = found.block.as_ref()?;
    // A line from a nested block would be unsupported at the top of this one, whatever the bug is.
    let is_nested = found
        .source
        .first()
        .is_some_and(|line| line.starts_with("   "));
    if header.starts_with("module ") || (is_nested && found.summary.starts_with("Unsupported")) {
        return None;
    }
    let lines = found.source.iter().map(|line| line.trim());
    let body = lines
        .filter(|line| !line.starts_with(header))
        .map(|line| format!("  {line}\n"))
        .join("");
    let text = format!("{header} {{\n{body}");
    Some(format!(
        "{text}{}\n",
        closing_brackets(&text).chars().join("\n")
    ))
}

/// Makes each file parse, if dropping `...` and prose, and closing its brackets, is enough for that.
pub fn drop_placeholders(candidate: &mut Candidate) {
    let mut changed = Vec::new();
    candidate.rewrite(|path, text| {
        if syntax_error(text).is_none() {
            return text.to_owned();
        }
        let emptied = regex!(r"([{\[,]) *(?:\.{3}|…) *([}\]])").replace_all(text, "$1$2");
        let mut lines = emptied
            .lines()
            .filter(|line| !is_placeholder(line))
            .collect_vec();
        for _ in 0..MAX_DROPPED_LINES {
            let mut mended = lines.iter().map(|line| format!("{line}\n")).join("");
            mended.extend(
                closing_brackets(&mended)
                    .chars()
                    .flat_map(|bracket| [bracket, '\n']),
            );
            let Some(error) = syntax_error(&mended) else {
                changed.push(path.to_string());
                return mended;
            };
            let at = error.line.saturating_sub(1);
            if lines
                .get(at)
                .is_none_or(|line| line.contains(['=', '{', '}', '[', ']']))
            {
                break;
            }
            lines.remove(at);
        }
        text.to_owned()
    });
    for path in changed {
        candidate.is_excerpt = true;
        candidate.assumed.push(format!(
            "In {path}, what stands for omitted code was dropped, and open brackets were closed."
        ));
    }
}
