//! The answer to an issue. It is Markdown to paste, or the same parts as text.

use std::io::Write;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::markdown::{self, code, fence, folded, sentence};
use super::{Format, Report, answer, text};
use crate::axis::Profile;
use crate::outcome::Presence;
use crate::text::{collapse, escape_control, shorten};
use crate::triage::{TriageResult, Verdict};

/// The most items of one list, and the most bytes of a scenario or a bisect, in a comment. Together
/// they stay below the 65,536 characters that GitHub takes.
const MAX_ITEMS: usize = 15;
const MAX_PART_BYTES: usize = 15_000;

impl TriageResult {
    /// Whether [`Self::write`] has this format.
    pub fn has_format(format: Format) -> bool {
        matches!(format, Format::Text | Format::Markdown | Format::Json)
    }

    /// `colour` applies to text only.
    pub fn write(&self, format: Format, colour: bool, out: &mut dyn Write) -> Result<()> {
        match format {
            Format::Text => out.write_all(self.as_text(colour).as_bytes())?,
            Format::Markdown => out.write_all(self.as_markdown().as_bytes())?,
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(self)?)?,
            Format::Html | Format::Junit => bail!("a triage has no such format"),
        }
        Ok(out.flush()?)
    }

    /// The verdict and the newest release, in sentences. `quote` marks what is not tfrepro's own text.
    fn headline(&self, quote: fn(&str) -> String) -> String {
        let verdict = match (self.verdict, &self.cell) {
            (Verdict::Reproduced, Some(cell)) => {
                format!("Reproduced with {}.", quote(&cell.to_string()))
            }
            (Verdict::Reproduced, None) => "Reproduced.".to_owned(),
            (Verdict::NotReproduced, _) => {
                "Not reproduced: the configuration ran, and did not show what is reported."
                    .to_owned()
            }
            (Verdict::Incomplete, _) => {
                "Incomplete: this could be neither reproduced nor ruled out.".to_owned()
            }
        };
        let Some(newest) = &self.newest else {
            return verdict;
        };
        let state = match newest.symptom {
            Presence::Present => "still has it",
            Presence::Absent => "does not have it",
            Presence::Unknown => "fails in another way",
        };
        format!(
            "{verdict} The newest release, {}, {state}.",
            quote(&format!("{} {}", newest.axis, newest.version))
        )
    }

    /// The reported symptom, or the one that was seen, under its heading.
    fn symptom(&self) -> Option<(&'static str, &String)> {
        let observed = self.observed.as_ref().map(|text| ("Seen", text));
        observed.or(self.claim.as_ref().map(|text| ("Reported", text)))
    }

    /// The lists that have items, each under its heading.
    fn lists(&self) -> Vec<(&'static str, &[String])> {
        let tried = if self.verdict == Verdict::Reproduced {
            &[][..]
        } else {
            &self.tried
        };
        let lists = [
            ("Please add", &self.missing[..]),
            ("Tried", tried),
            ("Assumed", &self.assumed),
            ("Notes", &self.notes),
        ];
        lists
            .into_iter()
            .filter(|(_, items)| !items.is_empty())
            .collect()
    }

    fn shown_scenario(&self) -> Option<&String> {
        self.scenario
            .as_ref()
            .filter(|yaml| self.verdict == Verdict::Reproduced && yaml.len() <= MAX_PART_BYTES)
    }

    fn as_text(&self, colour: bool) -> String {
        let indented = |heading: &str, text: &str| {
            let lines = text
                .lines()
                .map(|line| format!("  {line}").trim_end().to_owned());
            escape_control(&format!("{heading}:\n{}", lines.format("\n")))
        };
        let mut parts = vec![escape_control(&format!(
            "{} ({} profile)",
            self.headline(str::to_owned),
            self.profile
        ))];
        match &self.bisect {
            Some(bisect) => parts.push(
                text::render(&Report::Bisect(bisect.clone()), colour)
                    .trim_end()
                    .to_owned(),
            ),
            None => parts.extend(
                self.symptom()
                    .map(|(heading, text)| indented(heading, text)),
            ),
        }
        for (heading, items) in self.lists() {
            parts.push(indented(
                heading,
                &items
                    .iter()
                    .map(|item| format!("- {}", collapse(item)))
                    .join("\n"),
            ));
        }
        parts.extend(self.shown_scenario().map(|yaml| indented("Scenario", yaml)));
        format!("{}\n", parts.join("\n\n"))
    }

    fn as_markdown(&self) -> String {
        let mut blocks = vec![format!("**{}**", self.headline(code))];
        blocks.extend(
            self.bisect
                .as_ref()
                .map(|bisect| sentence(&answer::of_bisect(bisect))),
        );
        if let Some((heading, text)) = self.symptom() {
            blocks.push(format!("{heading}:\n\n{}", fence("text", text)));
        }
        if let Some(bisect) = &self.bisect {
            let timeline = markdown::render(&Report::Bisect(bisect.clone()));
            if timeline.len() <= MAX_PART_BYTES {
                blocks.push(format!(
                    "<details open><summary>Versions and causes</summary>\n\n{timeline}\n</details>"
                ));
            }
        }
        for (heading, items) in self.lists() {
            let shown = items
                .iter()
                .take(MAX_ITEMS)
                .map(|item| format!("- {}", shorten(&collapse(item), 400)));
            let left_out =
                (items.len() > MAX_ITEMS).then(|| format!("({} more)", items.len() - MAX_ITEMS));
            blocks.push(format!(
                "{heading}:\n\n{}",
                fence("text", &shown.chain(left_out).join("\n"))
            ));
        }
        if let Some(yaml) = self.shown_scenario() {
            blocks.push(folded(
                "The scenario, for <code>tfrepro run</code>",
                &fence("yaml", yaml.trim_end()),
            ));
        }
        if self.profile == Profile::StandIn {
            blocks.push("_This ran on stand-ins: rebuilt binaries and look-alike images, not the vendors' own._".to_owned());
        }
        format!("{}\n", blocks.join("\n\n"))
    }
}
