//! A scenario under repair, with a record of what was made up for it.

use std::collections::BTreeSet;

use hcl_edit::Span;
use hcl_edit::structure::Block;
use itertools::Itertools;

use crate::axis::ProviderId;
use crate::configuration::parse_native;
use crate::import::Reading;
use crate::outcome::StepResult;
use crate::scenario::{Action, File, FilePath, Files, Scenario, step_ids};
use crate::terraform::Diagnostic;
use crate::text::regex;

/// The file, in each module, for the declarations that the report lacks.
const ASSUMED_FILE: &str = "assumed.tf";
/// The start of the comment on each line that holds a made-up value.
pub const MARK: &str = "# assumed";

/// An argument whose value was made up.
#[derive(Debug, Clone)]
pub struct MadeUpValue {
    /// What it is the value of: `var.size`, or `length in resource "a" "b"`.
    pub subject: String,
    pub argument: String,
    /// The value that is in the scenario, and the one for the confirming run.
    pub forms: [String; 2],
}

impl MadeUpValue {
    /// The line that sets the argument to `value`. The subject makes it unlike any other line.
    pub fn line(&self, value: &str) -> String {
        format!("{} = {value} {MARK}: {}", self.argument, self.subject)
    }
}

/// A scenario, and how it came from the report.
#[derive(Debug, Clone, Default)]
pub struct Candidate {
    pub scenario: Scenario,
    /// The assumptions other than made-up values, as sentences.
    pub assumed: Vec<String>,
    pub made_up: Vec<MadeUpValue>,
    /// The addresses of the resources that were declared because the configuration refers to them.
    pub added_resources: Vec<String>,
    /// Whether parts of the reporter's configuration are known to be left out.
    pub is_excerpt: bool,
    /// The providers that were left out because they cannot be had.
    pub absent_providers: Vec<ProviderId>,
    /// The files of the remote modules that it calls, at the paths that they have in a cell.
    pub module_files: Files,
}

/// The place in a scenario that a diagnostic points at.
pub struct Source {
    pub folder: String,
    /// The line, and those after it until its brackets close if it starts an argument.
    pub code: String,
    /// Whether it is in a remote module, which is whole and is not to be edited.
    pub is_in_module: bool,
}

impl Candidate {
    pub fn of(reading: &Reading) -> Self {
        Self {
            scenario: reading.draft.scenario.clone(),
            assumed: reading.assumptions.clone(),
            ..Self::default()
        }
    }

    /// One for a report with no configuration. `origin` says where `text` comes from.
    pub fn built(reading: &Reading, text: String, origin: &str) -> Self {
        let mut candidate = Self::of(reading);
        let path = "main.tf".parse().expect("the path is valid");
        candidate.scenario.files.0.insert(path, File::plain(text));
        let assumption = format!("The issue has no configuration, so {origin}.");
        candidate.assumed.push(assumption);
        candidate.is_excerpt = true;
        candidate
    }

    /// Every assumption, as a sentence.
    pub fn assumptions(&self) -> Vec<String> {
        let values = self.made_up.iter().map(|value| {
            format!(
                "The value of {} was made up: {}.",
                value.subject, value.forms[0]
            )
        });
        self.assumed
            .iter()
            .cloned()
            .chain(values)
            .unique()
            .collect()
    }

    /// The same scenario with the second form of each made-up value.
    pub fn with_other_values(&self) -> Self {
        let mut other = self.clone();
        for at in 0..self.made_up.len() {
            let [first, second] = self.made_up[at].forms.clone();
            other.change_value(at, [second, first]);
        }
        other
    }

    pub fn change_value(&mut self, at: usize, forms: [String; 2]) {
        let value = &mut self.made_up[at];
        let (old, new) = (value.line(&value.forms[0]), value.line(&forms[0]));
        value.forms = forms;
        self.rewrite(|_, text| text.replace(&format!("{old}\n"), &format!("{new}\n")));
    }

    /// Passes each configuration file through `edit`, with the forms of it that steps write.
    pub fn rewrite(&mut self, mut edit: impl FnMut(&FilePath, &str) -> String) {
        let Scenario { files, steps, .. } = &mut self.scenario;
        let of_steps = steps.iter_mut().flat_map(|step| &mut step.files);
        let of_steps = of_steps.filter_map(|(path, file)| Some((path, file.as_mut()?)));
        for (path, file) in files.0.iter_mut().chain(of_steps) {
            if let Some(text) = file.text()
                && regex!(r"\.(?:tf|tofu)$").is_match(path.as_str())
            {
                *file = file.rewritten(edit(path, text));
            }
        }
    }

    /// Lets `edit` give the lines to add to the block with `header` in `folder`, and to its nested blocks.
    pub fn add_to_block(
        &mut self,
        folder: &str,
        header: &str,
        mut edit: impl FnMut(&Block) -> Vec<Insertion>,
    ) {
        self.rewrite(|path, text| {
            let body = parse_native(text).unwrap_or_default();
            let block = body
                .blocks()
                .find(|block| path.folder() == folder && header_of(block) == header);
            let insertions = block.map(&mut edit).unwrap_or_default();
            let mut text = text.to_owned();
            for insertion in insertions
                .into_iter()
                .sorted_by_key(|insertion| std::cmp::Reverse(insertion.block.start))
            {
                insertion.apply(&mut text);
            }
            text
        });
    }

    /// Appends `block` to the file for assumed declarations in `folder`.
    pub fn declare(&mut self, folder: &str, block: &str) {
        if let Ok(path) = format!("./{folder}/{ASSUMED_FILE}").parse() {
            let file = self.scenario.files.0.entry(path).or_insert(File::plain(""));
            *file = File::plain(format!("{}{block}\n", file.text().unwrap_or_default()));
        }
    }

    /// The scenario's files, and those of its remote modules.
    pub fn all_files(&self) -> Files {
        let mut files = self.scenario.files.clone();
        files.0.extend(self.module_files.0.clone());
        files
    }

    /// The text of all the configuration.
    pub fn code(&self) -> String {
        let files = self.scenario.files.texts().chain(self.module_files.texts());
        files
            .filter(|(path, _)| path.is_configuration())
            .map(|(_, text)| text)
            .join("\n")
    }

    /// Where `diagnostic`, which `step` gave, points.
    pub fn source(&self, step: &StepResult, diagnostic: &Diagnostic) -> Option<Source> {
        let steps = self.scenario.steps_of(None);
        let position = step_ids(&steps)
            .iter()
            .position(|id| *id == step.id)
            .unwrap_or(0);
        let mut files = self.all_files();
        for step in &steps[..=position] {
            files.apply(&step.files);
        }
        let root = match &steps[position].action {
            Action::Core(line) => line.folder(),
            Action::Shell(_) => ".",
        };
        let (name, line) = diagnostic.place.rsplit_once(':')?;
        let mut parts = Vec::new();
        for part in root.split('/').chain(name.split('/')) {
            if part == ".." {
                parts.pop();
            } else {
                parts.push(part);
            }
        }
        let path: FilePath = parts.join("/").parse().ok()?;
        let lines = files
            .0
            .get(&path)?
            .text()?
            .lines()
            .skip(line.parse::<usize>().ok()?.checked_sub(1)?);
        Some(Source {
            folder: path.folder().to_owned(),
            code: statement(lines),
            is_in_module: self.module_files.0.contains_key(&path),
        })
    }

    /// The made-up values and added resources that `code` uses, directly or through locals and the
    /// arguments of modules.
    pub fn assumptions_behind(&self, code: &str) -> BTreeSet<String> {
        let all = self.code();
        let lines = all.lines().collect_vec();
        let (mut pending, mut seen, mut found) =
            (vec![code.to_owned()], BTreeSet::new(), BTreeSet::new());
        while let Some(code) = pending.pop() {
            let marked = code
                .lines()
                .filter_map(|line| line.split_once(&format!("{MARK}: ")));
            found.extend(marked.map(|(_, subject)| subject.to_owned()));
            for reference in regex!(r"([\w-]+)\.([\w-]+)").captures_iter(&code) {
                let (whole, [kind, name]) = reference.extract();
                if !seen.insert(whole.to_owned()) || seen.len() > 200 {
                    continue;
                }
                let mut assumed = self
                    .made_up
                    .iter()
                    .map(|value| &value.subject)
                    .chain(&self.added_resources);
                if assumed.any(|subject| subject == whole) {
                    found.insert(whole.to_owned());
                }
                let name = match kind {
                    "var" | "local" => name,
                    "each" => "for_each",
                    "count" => "count",
                    _ => continue,
                };
                let defines = |line: &&str| {
                    line.split_once('=')
                        .is_some_and(|(left, _)| left.trim().rsplit(' ').next() == Some(name))
                };
                pending.extend(
                    lines
                        .iter()
                        .positions(defines)
                        .take(20)
                        .map(|at| statement(lines[at..].iter().copied())),
                );
            }
        }
        found
    }
}

/// The first of `lines`, with those that continue it if it sets an argument.
fn statement<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let mut code = String::new();
    for line in lines.take(100) {
        code.extend([line, "\n"]);
        if !code.contains('=') || closing_brackets(&code).is_empty() {
            break;
        }
    }
    code
}

/// The brackets that would close all that `code` leaves open.
pub fn closing_brackets(code: &str) -> String {
    let mut open = Vec::new();
    for token in regex!(r#""(?:[^"\\\n]|\\.)*"|(?:#|//).*|[(\[{)\]}]"#).find_iter(code) {
        match token.as_str() {
            "(" => open.push(')'),
            "[" => open.push(']'),
            "{" => open.push('}'),
            ")" | "]" | "}" => drop(open.pop()),
            _ => {}
        }
    }
    open.into_iter().rev().collect()
}

/// A block's type and labels as a diagnostic writes them: `resource "a" "b"`.
pub fn header_of(block: &Block) -> String {
    let labels = block
        .labels
        .iter()
        .map(|label| format!("\"{}\"", label.as_str()));
    [block.ident.as_str().to_owned()]
        .into_iter()
        .chain(labels)
        .join(" ")
}

/// Lines to put at the start of a block.
pub struct Insertion {
    block: std::ops::Range<usize>,
    lines: Vec<String>,
}

impl Insertion {
    pub fn at(block: &Block, lines: Vec<String>) -> Option<Self> {
        let block = block.span()?;
        (!lines.is_empty()).then_some(Self { block, lines })
    }

    fn apply(self, text: &mut String) {
        let Some(brace) = text[self.block.start..]
            .find('{')
            .map(|at| self.block.start + at + 1)
        else {
            return;
        };
        let rest_of_line = text[brace..].lines().next().unwrap_or_default().trim();
        let is_on_one_line = rest_of_line.contains('}') && !rest_of_line.starts_with(['#', '/']);
        let mut added = self.lines.iter().map(|line| format!("\n  {line}")).join("");
        if !rest_of_line.is_empty() {
            added.push('\n');
        }
        if is_on_one_line && rest_of_line != "}" {
            text.insert(self.block.end - 1, '\n');
        }
        text.insert_str(brace, &added);
    }
}
