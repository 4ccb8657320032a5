//! The text of a snapshot: for each cell, its outcome.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;

use crate::axis::{Axes, Profile};
use crate::error::bad_input;
use crate::format::StoredFormat;
use crate::outcome::{Kind, Noise, Outcome};
use crate::scenario::Status;
use crate::text::escape_control;

const HEADING: &str = "== ";
const CELL: &str = "in ";
const FACT: &str = " |";

/// An outcome as the file shows it: a heading, then the facts. The cells of one outcome share it.
pub type Block = Rc<[String]>;

/// The contents of one snapshot file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot {
    version: u32,
    pub cells: BTreeMap<Axes, Block>,
}

impl Snapshot {
    /// A snapshot of the newest format, with no cells.
    pub fn new() -> Self {
        Self {
            version: StoredFormat::Snapshot.version(),
            cells: BTreeMap::new(),
        }
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let body = text
            .lines()
            .zip(1..)
            .skip(1)
            .skip_while(|(line, _)| line.trim_end() != "---")
            .skip(1);
        let mut snapshot = Self::new();
        let mut blocks: Vec<(Vec<Axes>, Vec<String>)> = Vec::new();
        for (line, number) in body.map(|(line, number)| (line.trim_end(), number)) {
            let fault = |reason: String| bad_input!("{}:{number}: {reason}", path.display());
            if line.starts_with(HEADING) {
                blocks.push((Vec::new(), vec![line.to_owned()]));
            } else if let (Some(axes), Some((cells, _))) =
                (line.strip_prefix(CELL), blocks.last_mut())
            {
                cells.push(axes.parse().map_err(fault)?);
            } else if let (true, Some((_, lines))) = (line.starts_with(FACT), blocks.last_mut()) {
                lines.push(line.to_owned());
            } else if let Some(Ok(version)) = line.strip_prefix("format: ").map(str::parse) {
                StoredFormat::Snapshot.check(version).map_err(fault)?;
                snapshot.version = version;
            } else if !line.is_empty() && !line.starts_with("profile: ") {
                let reason = "this line is no part of a snapshot; if it is left from a merge, `run --update` mends it";
                return Err(fault(reason.to_owned()));
            }
        }
        for (cells, lines) in blocks {
            snapshot
                .cells
                .extend(cells.into_iter().zip(std::iter::repeat(Block::from(lines))));
        }
        Ok(snapshot)
    }

    /// `outcome` with only the facts that this file's format holds. Format 1 has warnings only for a
    /// scenario that asks for them, so not if it has the `default_watch`.
    pub fn restrict(&self, outcome: &Outcome, default_watch: bool) -> Outcome {
        let is_held = |kind| match kind {
            Kind::Warning => !default_watch,
            Kind::Drift | Kind::Action | Kind::Unread => false,
            _ => true,
        };
        if self.version > 1 || outcome.facts.iter().all(|fact| is_held(fact.kind)) {
            return outcome.clone();
        }
        let facts = outcome
            .facts
            .iter()
            .filter(|fact| is_held(fact.kind))
            .cloned()
            .collect_vec();
        let mut status = outcome.status;
        if status == Status::Flaky && !facts.iter().any(|fact| fact.sometimes) {
            // Its runs disagree only on what this format does not hold.
            status = if facts.iter().any(|fact| fact.kind == Kind::Exit) {
                Status::Error
            } else {
                Status::Ok
            };
        }
        Outcome::new(status, facts)
    }

    pub fn body(&self, profile: Profile) -> String {
        let mut blocks: IndexMap<&[String], Vec<&Axes>> = IndexMap::new();
        for (axes, lines) in &self.cells {
            blocks.entry(lines).or_default().push(axes);
        }
        let blocks = blocks.iter().map(|(lines, cells)| {
            let cells = cells.iter().map(|axes| format!("{CELL}{axes}"));
            lines[..1]
                .iter()
                .cloned()
                .chain(cells)
                .chain(lines[1..].iter().cloned())
                .join("\n")
        });
        format!(
            "format: {}\nprofile: {profile}\n\n{}\n",
            self.version,
            blocks.format("\n\n")
        )
    }
}

pub fn block(outcome: &Outcome) -> Block {
    let facts = escape_control(&outcome.lines());
    let facts = facts
        .lines()
        .map(|line| format!("{FACT} {line}").trim_end().to_owned());
    [format!("{HEADING}{} {}", outcome.status, outcome.id)]
        .into_iter()
        .chain(facts)
        .collect()
}

/// Whether `recorded` is `outcome` with more values left out. A run need not see all that varies.
pub fn differs_only_by_noise(outcome: &Outcome, recorded: &Block) -> bool {
    let lines = recorded.iter().filter_map(|line| line.strip_prefix(FACT));
    let shown = lines
        .map(|line| line.strip_prefix(' ').unwrap_or(line))
        .join("\n");
    let facts = Noise::shown_in(&shown, &outcome.facts).apply(&outcome.facts);
    block(&Outcome::new(outcome.status, facts)) == *recorded
}

/// The scenario that the snapshot `text` in `folder` was written for, if that is still there.
pub fn source(text: &str, folder: &Path) -> Option<PathBuf> {
    #[derive(serde::Deserialize)]
    struct Header {
        source: PathBuf,
    }
    let header = text
        .lines()
        .skip(1)
        .take_while(|line| line.trim_end() != "---")
        .join("\n");
    let (Header { source }, _) = crate::yaml::parse(&header, "the header").ok()?;
    folder.parent()?.join(source).canonicalize().ok()
}
