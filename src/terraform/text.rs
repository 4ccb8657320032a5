//! Reads what cores print for people, for the versions and commands that have no JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Change, Diagnostic, ParsedOutput, Severity};
use crate::scenario::ChangeAction;
use crate::text::regex;

/// `text` without colours.
pub fn plain(text: &str) -> Cow<'_, str> {
    if text.contains('\x1b') {
        regex!(r"\x1b\[[0-9;]*m").replace_all(text, "")
    } else {
        text.into()
    }
}

pub fn read(stdout: &str) -> ParsedOutput {
    let mut changes = planned(stdout);
    if stdout.contains("but then encountered a problem") {
        // How much of a plan that failed gets printed depends on the version, and on a race.
        changes.clear();
    } else if changes.is_empty() {
        changes = applied(stdout);
    }
    let drift = regex!(r"(?m)^  # (\S.*) has (changed|been changed|been deleted)$")
        .captures_iter(stdout)
        .map(|found| {
            let action = if &found[2] == "been deleted" {
                ChangeAction::Delete
            } else {
                ChangeAction::Update
            };
            Change::new(&found[1], action)
        });
    let actions = regex!(r"(?m)^ *# ((?:\S+\.)?action\.\S+) will be invoked").captures_iter(stdout);
    ParsedOutput {
        diagnostics: diagnostics(stdout),
        changes,
        drift: drift.collect(),
        actions: actions.map(|found| found[1].to_owned()).collect(),
        stdout: stdout.to_owned(),
        ..ParsedOutput::default()
    }
}

/// Finds the errors and warnings, boxed or not.
pub fn diagnostics(text: &str) -> Vec<Diagnostic> {
    if !text.contains("Error: ") && !text.contains("Warning: ") {
        return Vec::new();
    }
    // What a core goes on with after an unboxed diagnostic, which has no end of its own.
    let narration = regex!(
        r"^(?:(?:Apply|Destroy) complete|Plan: \d|No changes\.|Outputs:|Changes to Outputs|Success!|Initializing |Refreshing Terraform|An execution plan|(?:Terraform|OpenTofu) (?:has |used the|will perform|initialized)|\(and (?:one|\d+) more similar|[-─!]{10,}|Stack trace from|panic: |\S+: (?:Creat|Destr|Modif|Refresh|Read|Still )\w*)"
    );
    let mut found: Vec<(Severity, Vec<&str>)> = Vec::new();
    let (mut open, mut boxed) = (false, false);
    for line in text.lines() {
        if line.starts_with(['╷', '╵']) {
            (open, boxed) = (false, line.starts_with('╷'));
            continue;
        }
        let line = if boxed {
            line.strip_prefix("│ ")
                .unwrap_or(line.trim_start_matches('│'))
        } else {
            line
        };
        let heading = [
            ("Error: ", Severity::Error),
            ("Warning: ", Severity::Warning),
        ]
        .into_iter()
        .find_map(|(label, severity)| Some((severity, line.strip_prefix(label)?)));
        match (heading, found.last_mut()) {
            (Some((severity, summary)), _) if !(boxed && open) => {
                found.push((severity, vec![summary]));
                open = true;
            }
            _ if !boxed && narration.is_match(line) => open = false,
            (_, Some((_, lines))) if open => lines.push(line),
            _ => {}
        }
    }
    found
        .iter()
        .map(|(severity, lines)| diagnostic(*severity, lines))
        .collect()
}

/// Separates the summary and the detail from the quoted source between them.
fn diagnostic(severity: Severity, lines: &[&str]) -> Diagnostic {
    let source = regex!(r"^  on (.+?) line (\d+)(?:, in (.+))?:$");
    let is_quote = |line: &str| source.is_match(line) || regex!(r"^  with \S.*,$").is_match(line);
    let summary_end = lines
        .iter()
        .position(|line| line.trim().is_empty() || is_quote(line))
        .unwrap_or(lines.len());
    let (summary, mut rest) = (
        lines[..summary_end].join("\n"),
        lines[summary_end..].to_vec(),
    );
    let mut quoted = None;
    if let Some(start) = rest.iter().position(|line| is_quote(line)) {
        let is_part = |line: &&&str| line.starts_with(' ') || regex!(r"^\d{4,}: ").is_match(line);
        let end = start + rest[start..].iter().take_while(is_part).count();
        quoted = rest
            .drain(start..end)
            .find_map(|line| source.captures(line));
    }
    let part = |index| {
        quoted
            .as_ref()
            .and_then(|found| found.get(index))
            .map_or("", |part| part.as_str())
    };
    Diagnostic {
        block: part(3).to_owned(),
        place: if quoted.is_some() {
            format!("{}:{}", part(1), part(2))
        } else {
            String::new()
        },
        ..Diagnostic::new(severity, &summary, &rest.join("\n"))
    }
}

/// The changes in a printed plan. Before 0.15.4 only this says what forces a replacement.
fn planned(stdout: &str) -> Vec<Change> {
    let heading = regex!(
        r"^  # (\S.*?) (?:will be|must be|is tainted, so must be) (created|updated|replaced|destroyed|read)"
    );
    let attribute = regex!(r"^ {6}(?:[-+~]| ) (\w+)");
    let mut changes: Vec<Change> = Vec::new();
    let mut current = "";
    for line in stdout.lines() {
        if let Some(found) = heading.captures(line) {
            let action = match &found[2] {
                "created" => ChangeAction::Create,
                "updated" => ChangeAction::Update,
                "replaced" => ChangeAction::Replace,
                "destroyed" => ChangeAction::Delete,
                _ => ChangeAction::Read,
            };
            changes.push(Change::new(&found[1], action));
        }
        current = attribute
            .captures(line)
            .and_then(|found| found.get(1))
            .map_or(current, |name| name.as_str());
        if let Some(change) = changes
            .last_mut()
            .filter(|_| line.ends_with("# forces replacement"))
        {
            change.forced_by.push(current.to_owned());
        }
    }
    changes
}

/// The changes in the progress of an apply, for the versions that do not print their plan.
fn applied(stdout: &str) -> Vec<Change> {
    let mut actions: BTreeMap<&str, ChangeAction> = BTreeMap::new();
    for found in
        regex!(r"(?m)^(\S.*?): (Creating|Modifying|Destroying)\.\.\.").captures_iter(stdout)
    {
        let (_, [address, verb]) = found.extract();
        let action = match verb {
            "Creating" => ChangeAction::Create,
            "Modifying" => ChangeAction::Update,
            _ => ChangeAction::Delete,
        };
        let replaced = |earlier: &mut ChangeAction| {
            *earlier = if *earlier == action {
                action
            } else {
                ChangeAction::Replace
            }
        };
        actions
            .entry(address)
            .and_modify(replaced)
            .or_insert(action);
    }
    actions
        .into_iter()
        .map(|(address, action)| Change::new(address, action))
        .collect_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_box_keeps_an_inner_error_in_the_detail_and_drops_the_quoted_source() {
        let text = "╷\n│ Error: No luck\n│ \n│   with a.b,\n│   on main.tf line 2, in resource \"a\" \"b\":\n│    2:   x = y\n│     ├──────\n│     │ y is 1\n│ \n│ First.\n│ \n│ Error: inner\n╵\nafter\n";
        let [found] = &diagnostics(text)[..] else {
            panic!("one diagnostic")
        };
        assert_eq!(
            (&*found.summary, &*found.detail),
            ("No luck", "First.\n\nError: inner")
        );
        assert_eq!(
            (&*found.block, &*found.place),
            ("resource \"a\" \"b\"", "main.tf:2")
        );
    }

    #[test]
    fn an_unboxed_warning_ends_where_narration_resumes() {
        let found =
            diagnostics("\nWarning: Old\n\nUse the new one.\n\nApply complete! Resources: 0\n");
        assert_eq!(
            found,
            [Diagnostic::new(
                Severity::Warning,
                "Old",
                "Use the new one."
            )]
        );
    }
}
