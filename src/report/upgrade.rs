//! The answer of `upgrade`, for a terminal and for a pull request.

use itertools::Itertools;

use super::markdown::{code, fence, folded, lines, link, table};
use super::wording;
use crate::text::{count, escape_control, list};
use crate::upgrade::{Culprit, Move, UpgradeResult, Verdict};

/// How many lines of one list are shown.
const MAX_LINES: usize = 12;
const MAX_CAUSES: usize = 4;

/// `quote` sets off the name of a provider or a module.
fn headline(result: &UpgradeResult, quote: fn(&str) -> String) -> String {
    let upgrades = count(result.upgrades.len(), "upgrade");
    match result.verdict {
        Verdict::Breaks => {
            let first_bad =
                |culprit: &Culprit| quote(&format!("{} {}", culprit.axis, culprit.first_bad));
            let names = result.culprits.iter().map(first_bad).unique();
            format!(
                "Of {upgrades}, the plan is broken by {}.",
                list(names, "and")
            )
        }
        _ if result.upgrades.is_empty() => {
            "There is nothing to upgrade: no version that the folder pins has a newer one."
                .to_owned()
        }
        Verdict::Clean => format!("The plan gets no new error and no new change from {upgrades}."),
        Verdict::Unknown => {
            format!("There is no answer for {upgrades}: the plan fails for another reason.")
        }
    }
}

fn describe(culprit: &Culprit, quote: fn(&str) -> String) -> String {
    let Culprit {
        axis,
        last_clean,
        first_bad,
        ..
    } = culprit;
    let mut text = format!(
        "{} is clean at {last_clean} and breaks at {first_bad}",
        quote(&axis.to_string())
    );
    if !culprit.together_with.is_empty() {
        let others = culprit
            .together_with
            .iter()
            .map(|axis| quote(&axis.to_string()));
        text += &format!(
            ", only together with the upgrade of {}",
            list(others, "and")
        );
    }
    if !culprit.untested.is_empty() {
        text += &format!(" ({} could not be judged)", list(&culprit.untested, "and"));
    }
    text + ":"
}

/// What goes wrong, and then what may explain it.
fn details(culprit: &Culprit) -> String {
    let causes = culprit
        .causes
        .iter()
        .filter(|cause| !cause.background)
        .take(MAX_CAUSES);
    let causes = causes.map(|cause| {
        let label = if cause.confirmed {
            "Cause (confirmed)"
        } else {
            "Also differs"
        };
        format!("{label}: {}", cause.text)
    });
    [lines(&culprit.problems, MAX_LINES)]
        .into_iter()
        .chain(causes)
        .chain(super::explanation::suspects(&culprit.history))
        .join("\n")
}

/// The upgrade's name, its two versions, and its newest clean one.
fn row(result: &UpgradeResult, one: &Move) -> [String; 4] {
    let clean = result
        .newest_clean
        .get(&one.axis)
        .map_or("unknown".to_owned(), ToString::to_string);
    [
        one.axis.to_string(),
        one.from.to_string(),
        one.to.to_string(),
        clean,
    ]
}

const HEADINGS: [&str; 4] = ["Upgrade", "From", "To", "Newest clean"];

/// The lists that follow the answer, with their titles.
fn lists(result: &UpgradeResult) -> Vec<(&'static str, String)> {
    let all = [
        ("New warnings", &result.new_warnings),
        (
            "Wrong with the old versions too, and not blamed",
            &result.already_wrong,
        ),
        ("Notes", &result.notes),
    ];
    let filled = all.into_iter().filter(|(_, items)| !items.is_empty());
    filled
        .map(|(title, items)| (title, lines(items, MAX_LINES)))
        .collect()
}

fn ending(result: &UpgradeResult) -> String {
    format!(
        "{}; {}.",
        count(result.cells.len(), "cell"),
        wording::profile(&result.provenance)
    )
}

pub fn text(result: &UpgradeResult) -> String {
    let indented = |text: &str| text.lines().map(|line| format!("  {line}")).join("\n");
    let mut blocks = vec![headline(result, str::to_owned)];
    for culprit in &result.culprits {
        let compare = culprit
            .compare
            .iter()
            .map(|link| format!("\n  Source changes: {link}"))
            .join("");
        blocks.push(format!(
            "{}\n{}{compare}",
            describe(culprit, str::to_owned),
            indented(&details(culprit))
        ));
    }
    if !result.upgrades.is_empty() {
        let mut rows = vec![HEADINGS.map(str::to_owned)];
        rows.extend(result.upgrades.iter().map(|one| row(result, one)));
        let widths =
            [0, 1, 2].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
        let [first, second, third] = widths;
        let line = |[axis, from, to, clean]: &[String; 4]| {
            format!("{axis:first$}  {from:second$}  {to:third$}  {clean}")
        };
        blocks.push(rows.iter().map(line).join("\n"));
    }
    for (title, items) in lists(result) {
        blocks.push(format!("{title}:\n{}", indented(&items)));
    }
    blocks.push(ending(result));
    escape_control(&blocks.join("\n\n")) + "\n"
}

pub fn markdown(result: &UpgradeResult) -> String {
    let mut blocks = vec![format!("**{}**", headline(result, code))];
    for culprit in &result.culprits {
        blocks.extend([describe(culprit, code), fence("text", &details(culprit))]);
        blocks.extend(
            wording::link(culprit.compare.as_ref()).map(|url| link("Source changes", &url)),
        );
    }
    if !result.upgrades.is_empty() {
        let mut rows = vec![HEADINGS.map(str::to_owned).to_vec()];
        rows.extend(
            result
                .upgrades
                .iter()
                .map(|one| row(result, one).map(|cell| code(&cell)).to_vec()),
        );
        blocks.push(table(rows));
    }
    for (title, items) in lists(result) {
        blocks.push(folded(title, &fence("text", &items)));
    }
    blocks.push(format!("_{}_", ending(result)));
    blocks.join("\n\n") + "\n"
}
