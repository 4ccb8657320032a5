//! The kinds of thing that `reduce` tries to remove, from whole providers down to blank lines.

use std::ops::Range;

use itertools::Itertools;
use serde_json::Value;

use super::blocks::Blocks;
use super::cut::{
    Cut, Part, Pointer, Source, arguments, everywhere, files, is_native, sources, without,
};
use super::instances::{self, Instance};
use super::trace::Trace;
use super::{inline, leftovers, placeholders};
use crate::configuration::{LOCK_FILE, Node, list_items, operands, parse};
use crate::text::regex;

/// One kind of removable thing. The search tries each level in turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// Every block that the bug does not name or need, all at once. This guess often saves most of
    /// the search.
    Unrelated,
    /// The files and the resources in a state that nothing refers to.
    UnusedFiles,
    /// The recorded replies that were not served, and the hosts that answer nothing.
    UnusedReplies,
    /// `count`, `for_each` and `dynamic`, of which one instance stays.
    Repetitions(Instance),
    /// The calls of local modules, which are replaced by the modules' blocks.
    Modules,
    /// Expressions, which are replaced by their values. It takes a run to learn those.
    Values,
    Providers,
    Files,
    Blocks,
    Steps,
    /// The outputs, resources and instances of a state file.
    State,
    /// Environment variables, command-line arguments, mocks and their routes.
    Settings,
    /// Attributes, nested blocks and the entries of objects, at this nesting depth.
    Nested(usize),
    /// The items of lists, the entries of objects and the arguments of functions, at any depth.
    Items,
    /// Calls, conditionals, operations and templates, which are replaced by one of their operands.
    Operands,
    /// The lines of a configuration file that does not parse.
    Lines,
    /// The whole text of a script or a data file, which is replaced by a placeholder.
    FileTexts,
    /// The lines of a script or a short data file that is needed.
    ScriptLines,
    /// Each string, which is replaced by a placeholder.
    Strings,
    Comments,
    Blanks,
}

/// The levels that remove much in few tries. They are repeated until none removes anything.
pub const COARSE: [Level; 6] = [
    Level::Unrelated,
    Level::UnusedFiles,
    Level::UnusedReplies,
    Level::Repetitions(Instance::Named),
    Level::Modules,
    Level::Values,
];

/// The levels whose parts hardly ever matter. They go last, and even when time has run out.
pub const TIDY: [Level; 3] = [Level::UnusedReplies, Level::Comments, Level::Blanks];

/// The other levels, in the order of search. Providers come early, since starting one slows every run.
pub fn fine() -> Vec<Level> {
    use Level::*;
    let large = [Providers, Files, Blocks, Steps, State, Settings];
    let small = [
        Repetitions(Instance::Last),
        Items,
        Operands,
        Lines,
        FileTexts,
        ScriptLines,
        Strings,
    ];
    large
        .into_iter()
        .chain((0..8).map(Nested))
        .chain(small)
        .collect()
}

/// What is known of the bug in the scenario that is being reduced.
pub struct Hints<'a> {
    /// The text of the facts that must stay.
    pub clues: &'a str,
    pub trace: &'a Trace,
    /// The folder that the core runs in.
    pub root: &'a str,
}

/// What can be removed from one scenario at one level.
pub struct Offer<'a> {
    document: &'a Value,
    parts: Vec<Part>,
    /// The indexes of the parts to choose from. The others are removed only as dependents.
    offered: Vec<usize>,
}

impl<'a> Offer<'a> {
    pub fn all(document: &'a Value, parts: Vec<Part>) -> Self {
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

impl Level {
    /// What this level can remove from `document`, as far as that is known without a run.
    pub fn offer<'a>(self, document: &'a Value, hints: &Hints) -> Offer<'a> {
        let Hints { clues, trace, root } = hints;
        let entries = |found: Vec<(Pointer, String)>| {
            found
                .into_iter()
                .map(|(at, _)| Cut::Entry(at))
                .collect_vec()
        };
        let cuts = match self {
            Self::Unrelated | Self::Providers | Self::Blocks => {
                let mut blocks = Blocks::of(document);
                let named = blocks.named(clues, &trace.places);
                let offered = match self {
                    Self::Blocks => blocks.dispensable(&named),
                    Self::Providers => (blocks.first_provider..blocks.parts.len()).collect(),
                    _ => {
                        blocks.parts.push(Part {
                            cuts: Vec::new(),
                            dependents: blocks.unrelated(named),
                        });
                        vec![blocks.parts.len() - 1]
                    }
                };
                return Offer {
                    document,
                    parts: blocks.parts,
                    offered,
                };
            }
            Self::UnusedFiles => return Offer::all(document, leftovers::of_files(document, clues)),
            Self::UnusedReplies => {
                return Offer::all(document, leftovers::of_hosts(document, trace));
            }
            Self::Repetitions(instance) => {
                return Offer::all(
                    document,
                    instances::collapse(document, instance, &trace.instances),
                );
            }
            Self::Modules => return Offer::all(document, inline::modules(document, root)),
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
            // Comments and blank lines hardly ever matter, so each file's are one part.
            Self::Comments | Self::Blanks => {
                let by_file = cuts.chunk_by(|one, next| one.target() == next.target());
                by_file.map(|cuts| cuts.to_vec().into()).collect()
            }
            _ => cuts.into_iter().map_into().collect_vec(),
        };
        Offer::all(document, parts)
    }

    /// The cuts that this level can make inside one file.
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
            // An instance keeps all its attributes. Without one it would be a state that no
            // provider wrote, and could show a different bug.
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
            Self::Operands => operands(text)
                .into_iter()
                .map(|(whole, operand)| source.replace(whole, &text[operand]))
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
    /// Longer files are left whole: most of their lines are needed, and each would cost a run.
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

/// The attributes and nested blocks of `node`, skipping its labels.
fn inside(node: &Node) -> &[Node] {
    match node.children() {
        [label] if label.span == node.span => inside(label),
        children => children,
    }
}
