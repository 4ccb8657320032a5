//! The sizes of things to remove, from whole steps down to blank lines.

use std::ops::Range;

use itertools::Itertools;
use serde_json::Value;

use super::cut::{Cut, Part, Pointer, Source, everywhere, files, sources, without};
use super::{blocks, placeholders};
use crate::configuration::{LOCK_FILE, Node, list_items, parse};
use crate::scenario::FilePath;
use crate::text::regex;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// A guess that often saves most of the search: at once, every block that the bug does not name or need.
    Unrelated,
    Providers,
    Files,
    Blocks,
    Steps,
    State,
    /// Variables of the environment, arguments, mocks and their routes.
    Settings,
    /// Attributes, nested blocks and the entries of objects, this far below the top.
    Nested(usize),
    Items,
    /// Of a file that does not parse.
    Lines,
    /// The whole text of a script or a data file, for a placeholder.
    FileTexts,
    /// The lines of a script or a short data file that cannot go whole.
    ScriptLines,
    /// Each string, for a placeholder.
    Strings,
    Comments,
    Blanks,
}

/// Providers come early, since every run pays for starting them.
pub fn levels() -> Vec<Level> {
    use Level::*;
    let large = [Unrelated, Providers, Files, Blocks, Steps, State, Settings];
    large
        .into_iter()
        .chain((0..8).map(Nested))
        .chain([Items, Lines, FileTexts, ScriptLines, Strings])
        .collect()
}

/// What can be removed from one scenario at one level.
pub struct Offer<'a> {
    document: &'a Value,
    parts: Vec<Part>,
    /// The parts to choose from. The others go only as dependents.
    offered: Vec<usize>,
}

impl<'a> Offer<'a> {
    fn all(document: &'a Value, parts: Vec<Part>) -> Self {
        Self {
            document,
            offered: (0..parts.len()).collect(),
            parts,
        }
    }

    pub fn size(&self) -> usize {
        self.offered.len()
    }

    pub fn without(&self, chosen: &[usize]) -> Value {
        without(
            self.document,
            &self.parts,
            chosen.iter().map(|index| self.offered[*index]).collect(),
        )
    }
}

pub fn is_native(path: &FilePath) -> bool {
    [".tf", ".tofu", ".tfvars", ".tftest.hcl"]
        .iter()
        .any(|end| path.as_str().ends_with(end))
}

impl Level {
    /// `clues` is what the bug shows, in words.
    pub fn offer<'a>(self, document: &'a Value, clues: &str) -> Offer<'a> {
        let entries = |found: Vec<(Pointer, String)>| {
            found
                .into_iter()
                .map(|(at, _)| Cut::Entry(at))
                .collect_vec()
        };
        let cuts = match self {
            Self::Unrelated | Self::Providers | Self::Blocks => {
                let mut blocks = blocks::of(document);
                let offered = match self {
                    Self::Blocks => 0..blocks.count,
                    Self::Providers => blocks.count..blocks.parts.len(),
                    _ => {
                        blocks.parts.push(Part {
                            cuts: Vec::new(),
                            dependents: blocks.unrelated(clues),
                        });
                        blocks.parts.len() - 1..blocks.parts.len()
                    }
                };
                return Offer {
                    document,
                    parts: blocks.parts,
                    offered: offered.collect(),
                };
            }
            Self::FileTexts => return Offer::all(document, placeholders::of_files(document)),
            Self::Strings => return Offer::all(document, placeholders::of_strings(document)),
            Self::ScriptLines => script_lines(document),
            Self::Files => entries(files(document)),
            Self::Steps => entries(everywhere(document, &["steps/*", "by_version/*"])),
            Self::Settings => {
                let paths = [
                    "env/*",
                    "steps/*/env/*",
                    "hosts/*",
                    "hosts/*/routes/*",
                    "hosts/*/recorded/*",
                    "hosts/*/faults/*",
                ];
                entries(everywhere(document, &paths))
                    .into_iter()
                    .chain(arguments(document).into_iter().map(|(cut, _)| cut))
                    .collect()
            }
            _ => sources(document)
                .iter()
                .flat_map(|source| self.within(source))
                .collect(),
        };
        let parts = match self {
            // These hardly ever matter, so those of a file go together or not at all.
            Self::Comments | Self::Blanks => {
                let by_file = cuts.chunk_by(|one, next| matches!((one, next), (Cut::Bytes(own, _), Cut::Bytes(other, _)) if own == other));
                by_file
                    .map(|cuts| Part {
                        cuts: cuts.to_vec(),
                        ..Part::default()
                    })
                    .collect()
            }
            _ => cuts.into_iter().map_into().collect_vec(),
        };
        Offer::all(document, parts)
    }

    fn within(self, source: &Source) -> Vec<Cut> {
        let (name, text) = (source.path.as_str(), source.text);
        let inner = |paths: &[&str]| {
            let document = serde_json::from_str(text).unwrap_or_default();
            let found = paths
                .iter()
                .flat_map(|path| Pointer::default().select(&document, path));
            found
                .map(|(entry, _)| Cut::Inner(source.at.clone(), entry))
                .collect()
        };
        let bytes = |spans: Vec<Range<usize>>| -> Vec<Cut> {
            spans
                .into_iter()
                .map(|span| Cut::Bytes(source.at.clone(), span))
                .collect()
        };
        let matches = |pattern: &regex::Regex| {
            let groups = pattern
                .captures_iter(text)
                .filter_map(|found| found.iter().skip(1).flatten().next());
            bytes(
                groups
                    .map(|group| group.range())
                    .filter(|span| !span.is_empty())
                    .collect(),
            )
        };
        match self {
            // An instance stays as its provider wrote it: with an attribute less, it would be a
            // state that never existed, and could show a bug that never did.
            Self::State if name.ends_with(".tfstate") => {
                inner(&["outputs/*", "resources/*", "resources/*/instances/*"])
            }
            Self::Nested(depth)
                if name.ends_with(".json")
                    && (source.path.is_configuration() || name.contains(".tfvars")) =>
            {
                inner(&[&vec!["*"; depth + 1].join("/")])
            }
            _ if !is_native(&source.path) => Vec::new(),
            Self::Nested(depth) => {
                let root = parse(&source.path, text);
                let nodes = (0..=depth).fold(root.iter().collect_vec(), |nodes, _| {
                    nodes.into_iter().flat_map(inside).collect()
                });
                // Top-level blocks have a level of their own.
                nodes
                    .iter()
                    .filter(|node| depth > 0 || node.is_attribute)
                    .filter_map(|node| Some(source.cut(node.span.clone()?)))
                    .collect()
            }
            Self::Items => list_items(text)
                .into_iter()
                .map(|span| source.cut(span))
                .collect(),
            Self::Lines if parse(&source.path, text).is_none() => {
                matches(regex!(r"(?m)^(\S.*\{\r?\n(?:[ \t].*\n|\r?\n)*\}.*\n)"))
                    .into_iter()
                    .chain(matches(regex!(r"(.*\n|.+)")))
                    .collect()
            }
            Self::Comments => matches(regex!(
                r#"(?m)^([ \t]*(?:#|//).*\n|[ \t]*/\*(?s:.*?)\*/[ \t]*\r?\n)|([ \t]+(?:#|//)[^"\r\n]*)\r?$"#
            )),
            Self::Blanks => matches(regex!(
                r"\A((?:\r?\n)+)|\{\r?\n((?:\r?\n)+)|\n((?:\r?\n)+)(?:[ \t]*\}|\z)|\n\r?\n((?:\r?\n)+)"
            )),
            _ => Vec::new(),
        }
    }
}

/// The lines of `shell` steps, and of files that are neither HCL nor JSON.
fn script_lines(document: &Value) -> Vec<Cut> {
    /// Most lines of a long file that is needed are needed too, and each would cost a run.
    const MAX_LINES: usize = 200;
    let mut texts = everywhere(document, &["steps/*/shell"])
        .into_iter()
        .map(|(at, _)| at)
        .collect_vec();
    for source in sources(document) {
        let is_json = serde_json::from_str::<Value>(source.text).is_ok();
        if !is_native(&source.path) && !is_json && source.path.name() != LOCK_FILE {
            texts.push(source.at);
        }
    }
    let mut cuts = Vec::new();
    for at in texts {
        let lines = regex!(r".*\n|.+")
            .find_iter(at.get(document).as_str().unwrap_or_default())
            .collect_vec();
        if (2..=MAX_LINES).contains(&lines.len()) {
            cuts.extend(
                lines
                    .iter()
                    .map(|line| Cut::Bytes(at.clone(), line.range())),
            );
        }
    }
    cuts
}

/// What is written inside `node`, past its labels.
fn inside(node: &Node) -> &[Node] {
    match node.children() {
        [label] if label.span == node.span => inside(label),
        children => children,
    }
}

/// The options of each core command, each with its value.
pub fn arguments(document: &Value) -> Vec<(Cut, &str)> {
    let option = regex!(
        r#" (-(?:-?(?:var|var-file|target|replace) )?(?:'[^']*'|"[^"]*"|[^\s'"])+|'-[^']*'|"-[^"]*")"#
    );
    let lines = everywhere(document, &["steps/*", "steps/*/run"])
        .into_iter()
        .filter_map(|(at, _)| Some((at.get(document).as_str()?, at)));
    let words = lines.flat_map(|(line, at)| {
        option.find_iter(line).map(move |word| {
            (
                Cut::Bytes(at.clone(), word.range()),
                word.as_str().trim_start(),
            )
        })
    });
    words.collect()
}
