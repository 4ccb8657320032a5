//! Reduces one commit to what the ranking needs, as its diff streams past. This is pure.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::clues::{Clues, Query};
use super::terms::visit_terms;
use crate::source::{ChangedLine, LoggedCommit};
use crate::text::regex;

/// The files whose changes are read, as git pathspecs.
pub const PATHSPECS: [&str; 13] = [
    "*.go",
    "go.mod",
    "*.tf",
    "*.tftest.hcl",
    "CHANGELOG.md",
    ".changelog/*",
    ".changes/*.yaml",
    ":(exclude)vendor/",
    ":(exclude)tools/",
    ":(exclude)examples/",
    ":(exclude)website/",
    ":(exclude)*.pb.go",
    ":(exclude)*_gen.go",
];
/// Past this many terms in one field of a commit, further lines are not searched for words.
const MAX_FIELD_LENGTH: u32 = 30_000;
/// A commit that adds more lines to CHANGELOG.md is writing up other commits.
const MAX_OWN_CHANGELOG_LINES: usize = 8;
/// A shorter part of a string literal could be in a message by chance.
const MIN_QUOTE: usize = 14;

/// What a file is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum FileKind {
    Code,
    Test,
    ModuleList,
    /// One commit's own changelog entry.
    ChangelogEntry,
    /// The changelog, whose lines may be about other commits.
    Changelog,
}

impl FileKind {
    fn of(path: &str) -> Self {
        if path == "go.mod" {
            Self::ModuleList
        } else if path == "CHANGELOG.md" {
            Self::Changelog
        } else if path.starts_with(".change") {
            Self::ChangelogEntry
        } else if path.ends_with(".go")
            && !path.ends_with("_test.go")
            && !path.contains("testdata/")
        {
            Self::Code
        } else {
            Self::Test
        }
    }
}

/// The parts of a commit that are searched separately.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Message,
    Changelog,
    /// The paths and the function names of the code that it changes.
    Places,
    Code,
    Tests,
}

impl Field {
    pub const ALL: [Self; 5] = [
        Self::Message,
        Self::Changelog,
        Self::Places,
        Self::Code,
        Self::Tests,
    ];
}

/// How often one field has each term of the query.
#[derive(Debug, Default)]
pub struct TermCounts {
    /// By the term's position in the query.
    pub counts: BTreeMap<usize, u32>,
    /// The number of all its terms, in the query or not.
    pub length: u32,
}

impl TermCounts {
    fn add(&mut self, text: &str, query: &Query) {
        if self.length > MAX_FIELD_LENGTH {
            return;
        }
        visit_terms(text, |term, _| {
            self.length += 1;
            if let Some(position) = query.position(term) {
                *self.counts.entry(position).or_default() += 1;
            }
        });
    }
}

/// What one commit has in common with the clues.
#[derive(Debug, Default)]
pub struct CommitDigest {
    fields: [TermCounts; Field::ALL.len()],
    /// The Go files that it changes, apart from tests.
    pub code_files: BTreeSet<String>,
    pub changes_modules: bool,
    /// The positions in the clues' stack of the functions that it changes.
    pub stack_entries: BTreeSet<usize>,
    /// Parts of the symptom's messages that its code has: how many more it adds than it removes.
    pub quotes: BTreeMap<String, i32>,
    /// Parts of the symptom's messages that its tests add.
    pub quotes_in_tests: BTreeSet<String>,
    /// The changed names of the schema that its code adds or removes as a string.
    pub schema_names: BTreeMap<String, i32>,
    /// The version that it moves each implicated dependency to.
    pub upgrades: BTreeMap<String, String>,
    /// The lines of CHANGELOG.md that it changes: how many more it adds than it removes.
    changelog_lines: BTreeMap<String, i32>,
    last_heading: String,
}

impl CommitDigest {
    pub fn new(commit: &LoggedCommit, title: &str, clues: &Clues) -> Self {
        let mut digest = Self::default();
        // The title says most, and for a backport it is not in the message.
        digest.add_text(Field::Message, title, clues);
        let merged = commit.merged.iter().map(|(_, message)| message);
        for line in [&commit.message]
            .into_iter()
            .chain(merged)
            .flat_map(|text| text.lines())
        {
            if !regex!(r"(?i)^(?:co-authored|signed-off)-by:").is_match(line) {
                digest.add_text(Field::Message, line, clues);
            }
        }
        digest
    }

    pub fn field(&self, field: Field) -> &TermCounts {
        &self.fields[field as usize]
    }

    /// Whether it can change what the program does.
    pub fn changes_program(&self) -> bool {
        self.changes_modules || !self.code_files.is_empty()
    }

    pub fn add_file(&mut self, path: &str, clues: &Clues) {
        match FileKind::of(path) {
            FileKind::Code => {
                self.add_text(Field::Places, path, clues);
                self.code_files.insert(path.to_owned());
            }
            FileKind::ModuleList => self.changes_modules = true,
            FileKind::Test => self.add_text(Field::Tests, path, clues),
            FileKind::Changelog | FileKind::ChangelogEntry => {}
        }
    }

    pub fn add_line(&mut self, line: ChangedLine, clues: &Clues) {
        match FileKind::of(line.path) {
            FileKind::Code => self.add_code(line, clues),
            FileKind::Changelog => {
                let sign = if line.is_added { 1 } else { -1 };
                *self
                    .changelog_lines
                    .entry(line.text.trim().to_owned())
                    .or_default() += sign;
            }
            _ if !line.is_added => {}
            FileKind::Test => {
                self.add_text(Field::Tests, line.text, clues);
                self.quotes_in_tests.extend(quotes(line.text, clues));
            }
            FileKind::ModuleList => {
                let mut words = line
                    .text
                    .split_whitespace()
                    .skip_while(|word| *word == "require");
                if let (Some(module), Some(version)) = (words.next(), words.next())
                    && clues.dependencies.iter().any(|(path, _)| path == module)
                {
                    self.upgrades.insert(module.to_owned(), version.to_owned());
                }
            }
            FileKind::ChangelogEntry => self.add_text(Field::Changelog, line.text, clues),
        }
    }

    fn add_code(&mut self, line: ChangedLine, clues: &Clues) {
        self.add_text(Field::Code, line.text, clues);
        if line.heading != self.last_heading {
            line.heading.clone_into(&mut self.last_heading);
            let declaration = regex!(r"^(?:func (?:\([^)]*\) )?|var |type )(\w+)");
            if let Some(name) = declaration.captures(line.heading) {
                self.add_text(Field::Places, &name[1], clues);
                for (position, entry) in clues.stack.iter().enumerate() {
                    if entry.file == line.path && entry.function == name[1] {
                        self.stack_entries.insert(position);
                    }
                }
            }
        }
        let sign = if line.is_added { 1 } else { -1 };
        for quote in quotes(line.text, clues) {
            *self.quotes.entry(quote).or_default() += sign;
        }
        for (name, _) in &clues.schema_names {
            if line
                .text
                .split('"')
                .skip(1)
                .step_by(2)
                .any(|literal| literal == name)
            {
                *self.schema_names.entry(name.clone()).or_default() += sign;
            }
        }
    }

    fn add_text(&mut self, field: Field, text: &str, clues: &Clues) {
        self.fields[field as usize].add(text, &clues.query);
    }
}

/// The fixed parts of the string literals in a line of Go that only one side's messages have.
fn quotes(line: &str, clues: &Clues) -> Vec<String> {
    let [older, newer] = &clues.messages;
    if older == newer || !line.contains(['"', '`']) {
        return Vec::new();
    }
    let quotes_verbs_and_escapes = regex!(r#"["`]|%[-+#0-9.\[\]]*[a-zA-Z]|\\."#);
    quotes_verbs_and_escapes
        .split(line)
        .map(str::trim)
        .filter(|part| part.len() >= MIN_QUOTE && part.contains(' '))
        .filter(|part| older.contains(part) != newer.contains(part))
        .map(str::to_owned)
        .collect()
}

/// Gives each line of CHANGELOG.md to the commit that it is about. Often a later commit writes the
/// line, and only the number of a pull request or issue connects the two.
pub fn assign_changelog(digests: &mut [CommitDigest], commits: &[LoggedCommit], clues: &Clues) {
    let numbers = |text: &str| -> BTreeSet<String> {
        let references = regex!(r"(?:#|GH-|/pull/|/issues/)([0-9]+)").captures_iter(text);
        references
            .map(|reference| reference[1].to_owned())
            .collect()
    };
    let mut commits_by_number: HashMap<String, Vec<usize>> = HashMap::new();
    for (position, commit) in commits.iter().enumerate() {
        for number in numbers(&commit.message) {
            commits_by_number.entry(number).or_default().push(position);
        }
    }
    let mut assigned = BTreeSet::new();
    for writer in 0..digests.len() {
        let mut lines = std::mem::take(&mut digests[writer].changelog_lines);
        lines.retain(|line, added| *added > 0 && !line.is_empty());
        let is_about_itself = lines.len() <= MAX_OWN_CHANGELOG_LINES;
        for line in lines.into_keys() {
            let mut subjects: Vec<usize> = numbers(&line)
                .iter()
                .filter_map(|number| commits_by_number.get(number))
                .flatten()
                .copied()
                .collect();
            if subjects.is_empty() && is_about_itself {
                subjects.push(writer);
            }
            for subject in subjects {
                if assigned.insert((subject, line.clone())) {
                    digests[subject].add_text(Field::Changelog, &line, clues);
                }
            }
        }
    }
}
