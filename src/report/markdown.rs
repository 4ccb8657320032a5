//! Markdown for an issue or a job's summary.
//!
//! Only code is safe from GitHub's mentions, references, links and HTML, so every text that is not
//! the harness's own goes into a code span or a fence.

use itertools::Itertools;

use super::answer::{self, OutcomeWords};
use super::details::Details;
use super::grid::Grid;
use super::{Report, wording};
use crate::bisect::BisectResult;
use crate::runner::CellResult;
use crate::suite::{RunResult, ScenarioResult};
use crate::text::{collapse, count, escape_control, regex, shorten};

/// GitHub takes 65,536 characters in a comment. The rest is for the person's own words.
const MAX_BYTES: usize = 60_000;
/// How many rows, facts and outcomes to show: the first of these with which it all fits.
const MAX_ITEMS: [usize; 3] = [40, 12, 4];

pub fn render(report: &Report) -> String {
    let provenance = report.provenance();
    let command = (!provenance.command.is_empty()).then(|| {
        format!(
            "To repeat it:\n\n{}",
            fence("sh", &shorten(&provenance.command, 1000))
        )
    });
    let made_by = format!(
        "tfrepro {}, {} engine",
        code(&provenance.tfrepro),
        provenance.engine
    );
    let ending = command.into_iter().chain([made_by]).join("\n\n");
    let mut blocks = Vec::new();
    for max_items in MAX_ITEMS {
        blocks = vec![format!("_{}._", wording::profile(provenance))];
        match report {
            Report::Run(result) => run(result, max_items, &mut blocks),
            Report::Bisect(result) => bisect(result, max_items, &mut blocks),
        }
        let digests = wording::digests(report.cells());
        let digests = lines(
            digests
                .iter()
                .map(|(name, digest)| format!("{name}  {digest}")),
            max_items * 3,
        );
        blocks.extend(
            (!digests.is_empty()).then(|| folded("Versions and digests", &fence("text", &digests))),
        );
        if blocks.iter().map(|block| block.len() + 2).sum::<usize>() + ending.len() <= MAX_BYTES {
            break;
        }
    }
    let (all, mut size) = (blocks.len(), ending.len());
    blocks.retain(|block| {
        size += block.len() + 2;
        size <= MAX_BYTES
    });
    blocks.extend(
        (blocks.len() < all).then(|| {
            "**The rest does not fit in a comment.** `--format html` has it all.".to_owned()
        }),
    );
    format!("{}\n\n{ending}\n", blocks.join("\n\n"))
}

fn run(result: &RunResult, max_items: usize, blocks: &mut Vec<String>) {
    let verdict = wording::verdict(result)
        .map(|verdict| format!("**{verdict}** "))
        .unwrap_or_default();
    blocks.push(format!("{verdict}{}.", wording::tally(result)));
    // If any have to be cut, let it be those that are as expected.
    let scenarios = result
        .by_scenario()
        .map(|(scenario, cells)| (wording::failures(scenario, &cells), scenario, cells));
    for (failures, scenario, cells) in scenarios.sorted_by_key(|(failures, ..)| failures.is_empty())
    {
        if cells.is_empty() && failures.is_empty() {
            continue;
        }
        heading(
            scenario.name.as_str(),
            scenario.title.as_ref(),
            scenario.issue.as_ref(),
            blocks,
        );
        if !failures.is_empty() {
            blocks.push(format!(
                "**Failed:**\n\n{}",
                fence("text", &lines(failures, max_items))
            ));
        }
        if let Some(diff) = wording::snapshot_diff(scenario) {
            blocks.push(folded(
                "How the snapshot differs",
                &fence("diff", &lines(diff.lines(), max_items * 3)),
            ));
        }
        grid(result, scenario, &cells, max_items, blocks);
    }
}

fn grid(
    result: &RunResult,
    scenario: &ScenarioResult,
    cells: &[&CellResult],
    max_items: usize,
    blocks: &mut Vec<String>,
) {
    let grid = Grid::new(cells);
    let words = OutcomeWords::new(&result.outcomes, cells.iter().copied());
    if let Some(answer) = answer::of_run(scenario, &grid, &result.outcomes) {
        blocks.push(format!("**{}**", sentence(&answer)));
    }
    if !grid.fixed.is_empty() {
        blocks.push(format!("On {}.", code(&grid.fixed)));
    }
    if cells.len() > 1 {
        let entry = |cell: &Option<&CellResult>| {
            cell.map_or("-".to_owned(), |cell| {
                let mark = if cell.mismatches.is_empty() {
                    ""
                } else {
                    " (unexpected)"
                };
                format!(
                    "**{}** {}{mark}",
                    grid.letter(&cell.outcome),
                    words.label(&cell.outcome, cell.status)
                )
            })
        };
        let rows = grid.folded(max_items.min(24));
        let shown = rows.iter().take(max_items * 3).map(|row| {
            [code(&row.label)]
                .into_iter()
                .chain(row.cells.iter().map(entry))
                .collect()
        });
        let columns = [String::new()]
            .iter()
            .chain(&grid.columns)
            .map(|column| code(column))
            .collect();
        blocks.push(table([columns].into_iter().chain(shown).collect()));
        blocks.extend(more(rows.len(), max_items * 3, "row"));
    }
    for (id, cells) in grid.groups.iter().take(max_items) {
        let place = wording::place(&scenario.conditions, id)
            .map(|place| format!(": {}", code(place)))
            .unwrap_or_default();
        blocks.push(format!(
            "**{}** {} in {}{place}",
            grid.letter(id),
            words.label(id, cells[0].status),
            count(cells.len(), "cell")
        ));
        let facts = details(
            words.details(result.outcomes.get(*id), Some(cells[0])),
            cells,
            max_items,
        );
        if !facts.is_empty() {
            blocks.push(fence("text", &facts));
        }
    }
    blocks.extend(more(grid.groups.len(), max_items, "outcome"));
}

fn bisect(result: &BisectResult, max_items: usize, blocks: &mut Vec<String>) {
    heading(
        result.scenario.as_str(),
        result.title.as_ref(),
        result.issue.as_ref(),
        blocks,
    );
    blocks.push(format!("**{}**", sentence(&answer::of_bisect(result))));
    blocks.extend(answer::symptom(result).as_deref().map(sentence));
    let rows = answer::rows(result);
    let mut table_rows = vec![vec![
        code(&result.axis.to_string()),
        "Result".to_owned(),
        "Shows".to_owned(),
    ]];
    for row in rows.iter().take(max_items * 3) {
        let ending = match row.affected {
            "" => row.label.clone(),
            affected => format!("**{affected}**: {}", row.label),
        };
        table_rows.push(vec![code(&row.versions), ending, code(&row.summary)]);
    }
    blocks.push(table(table_rows));
    blocks.extend(more(rows.len(), max_items * 3, "row"));
    if let Some((version, affected)) = answer::affected_details(result) {
        blocks.push(format!(
            "In {}:\n\n{}",
            code(&version),
            fence("text", &details(affected, &[], max_items.min(12)))
        ));
    }
    if !result.mismatches.is_empty() {
        blocks.push(format!(
            "**Failed:**\n\n{}",
            fence("text", &lines(wording::bisect_failures(result), max_items))
        ));
    }
    for boundary in result.boundaries.iter().take(max_items) {
        let compare = wording::link(boundary.compare.as_ref())
            .map(|url| format!(" ({})", link("source changes", &url)))
            .unwrap_or_default();
        let causes = fence("text", &lines(wording::causes(boundary), max_items));
        blocks.push(format!(
            "From {} to {}{compare}:\n\n{causes}",
            code(&boundary.before.to_string()),
            code(&boundary.after.to_string())
        ));
        let links = super::explanation::links(boundary);
        if !links.is_empty() {
            blocks.push(
                links
                    .iter()
                    .map(|(label, url)| link(label, url))
                    .join(" · "),
            );
        }
    }
    let remarks = [wording::scope(result)]
        .into_iter()
        .chain(wording::remarks(result));
    blocks.push(fence("text", &lines(remarks, max_items)));
    let words = OutcomeWords::new(&result.outcomes, &result.cells);
    let outcomes = result
        .segments
        .iter()
        .unique_by(|segment| &segment.outcome)
        .take(max_items)
        .map(|segment| {
            let cells = result
                .cells
                .iter()
                .filter(|cell| cell.outcome == segment.outcome)
                .collect_vec();
            let details = details(
                words.details(
                    result.outcomes.get(&segment.outcome),
                    answer::example(result, segment),
                ),
                &cells,
                max_items,
            );
            format!(
                "{} {}\n{details}",
                segment.range(),
                words.label(&segment.outcome, segment.status)
            )
            .trim_end()
            .replace('\n', "\n  ")
        });
    blocks.push(folded(
        "Each outcome in full",
        &fence("text", &outcomes.collect_vec().join("\n\n")),
    ));
}

fn heading(name: &str, title: Option<&String>, issue: Option<&String>, blocks: &mut Vec<String>) {
    let issue = wording::link(issue)
        .map(|url| format!(" ({})", link("issue", &url)))
        .unwrap_or_default();
    blocks.push(format!(
        "### {}{issue}",
        [name]
            .into_iter()
            .chain(title.map(String::as_str))
            .map(code)
            .join(": ")
    ));
}

fn details(details: Details, cells: &[&CellResult], max_items: usize) -> String {
    // Failures are cut only if the whole does not fit in a comment otherwise.
    let failures = if max_items == MAX_ITEMS[0] {
        details.failures.join("\n")
    } else {
        lines(details.failures, max_items)
    };
    let facts = format!("{failures}\n{}", lines(details.rest, max_items))
        .trim()
        .to_owned();
    let findings = lines(
        wording::findings(cells)
            .iter()
            .map(|finding| format!("Finding: {finding}")),
        max_items,
    );
    format!("{facts}\n{findings}").trim().to_owned()
}

/// The first `max_items` of `items`, each cut to a length that goes with that.
pub(super) fn lines(items: impl IntoIterator<Item = impl ToString>, max_items: usize) -> String {
    let items = items.into_iter().collect_vec();
    let shown = items
        .iter()
        .take(max_items)
        .map(|item| shorten(&item.to_string(), (max_items * 50).min(1500)));
    shown.chain(more(items.len(), max_items, "line")).join("\n")
}

fn more(all: usize, shown: usize, noun: &str) -> Option<String> {
    (all > shown).then(|| format!("({} left out)", count(all - shown, noun)))
}

/// More backticks than any run of them in `text`.
fn ticks(text: &str, least: usize) -> String {
    "`".repeat(
        text.split(|letter| letter != '`')
            .map(|run| run.len() + 1)
            .max()
            .unwrap_or(0)
            .max(least),
    )
}

pub(super) fn code(text: &str) -> String {
    code_up_to(text, 300)
}

fn code_up_to(text: &str, max_characters: usize) -> String {
    let text = shorten(&collapse(&escape_control(text)), max_characters);
    let (ticks, pad) = (ticks(&text, 1), if text.contains('`') { " " } else { "" });
    if text.is_empty() {
        text
    } else {
        format!("{ticks}{pad}{text}{pad}{ticks}")
    }
}

/// A sentence of the harness's own. It is code unless it has only words and version numbers, since
/// a saved result can hold any text in its place.
pub(super) fn sentence(text: &str) -> String {
    let is_plain = regex!(r"^(?:(?:[A-Za-z]+|[0-9]+(?:\.[0-9]+)*)[.,]?(?: |$))+$").is_match(text);
    if is_plain {
        text.to_owned()
    } else {
        code_up_to(text, 1000)
    }
}

pub(super) fn fence(language: &str, text: &str) -> String {
    let ticks = ticks(text, 3);
    format!("{ticks}{language}\n{}\n{ticks}", escape_control(text))
}

pub(super) fn link(label: &str, url: &url::Url) -> String {
    let address =
        regex!(r"[^A-Za-z0-9:/.?#=&%_~+,-]").replace_all(url.as_str(), |sign: &regex::Captures| {
            percent_encoding::utf8_percent_encode(&sign[0], percent_encoding::NON_ALPHANUMERIC)
                .to_string()
        });
    format!("[{label}]({address})")
}

pub(super) fn folded(summary: &str, body: &str) -> String {
    format!("<details><summary>{summary}</summary>\n\n{body}\n\n</details>")
}

/// The first of `rows` is the heading. A pipe ends a table's cell even inside code.
pub(super) fn table(mut rows: Vec<Vec<String>>) -> String {
    rows.insert(1, vec!["---".to_owned(); rows[0].len()]);
    rows.iter()
        .map(|row| {
            format!(
                "| {} |",
                row.iter().map(|cell| cell.replace('|', r"\|")).join(" | ")
            )
        })
        .join("\n")
}
