//! Makes a configuration that parses from an excerpt of one, or from none.

use itertools::Itertools;

use super::candidate::{Candidate, closing_brackets};
use crate::configuration::syntax_error;
use crate::import::{Claim, Reading, ReportedDiagnostic};
use crate::text::regex;

/// How many lines of prose may be dropped from one file.
const MAX_DROPPED_LINES: usize = 20;

/// Whether `line` stands for something that the reporter left out.
pub fn is_placeholder(line: &str) -> bool {
    regex!(r"^\s*(?:[\w-]+ *= *)?(?:[(\[<]?(?:\.{2,}|…)[^={}]*|<[^<>=]+>)\s*$").is_match(line)
}

/// A candidate made of the lines that the reported diagnostic quotes, if it quotes any.
pub fn from_quoted_lines(reading: &Reading) -> Option<Candidate> {
    let Some(Claim::Diagnostic(found)) = &reading.claim else {
        return None;
    };
    let origin = "one was built from the lines that its message quotes";
    Some(Candidate::built(reading, quoted_block(found)?, origin))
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
        // People point at a line with an arrow and some words.
        let without_arrows = regex!(r"(?m) +(?:<[-=]+|←) .*$").replace_all(&emptied, "");
        let mut lines = without_arrows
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
