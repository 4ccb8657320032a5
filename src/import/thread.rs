//! An issue as posts, and a post as lines that know their section and their fence.

use itertools::Itertools;
use serde::Deserialize;

use crate::text::{collapse, regex, shorten};

/// An issue with its comments.
#[derive(Debug, Default)]
pub struct Thread {
    pub(super) title: Option<String>,
    pub(super) url: Option<String>,
    pub(super) posts: Vec<Post>,
}

#[derive(Debug)]
pub(super) struct Post {
    /// 0 for the issue itself.
    pub number: usize,
    pub author: String,
    pub lines: Vec<Line>,
}

#[derive(Debug)]
pub(super) struct Line {
    pub text: String,
    pub section: Section,
    pub kind: LineKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum LineKind {
    Prose,
    Heading,
    /// The line that opens or closes a fence.
    Rail,
    Fenced,
}

/// The parts of the templates, whatever each template calls them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    Versions,
    Configuration,
    Steps,
    Expected,
    Actual,
    Debug,
    Other,
}

/// A piece of code, with the line before it, which often names it.
#[derive(Debug, Clone)]
pub(super) struct Snippet {
    pub label: String,
    pub text: String,
    pub section: Section,
}

/// An issue or a comment, as GitHub's API and `gh issue view --json` give it.
#[derive(Debug, Default, Deserialize)]
pub(super) struct Entry {
    pub title: Option<String>,
    pub body: Option<String>,
    #[serde(alias = "author")]
    pub user: Option<User>,
    pub comments_url: Option<url::Url>,
}

#[derive(Debug, Deserialize)]
pub(super) struct User {
    login: String,
}

impl Thread {
    /// Reads Markdown, text copied from the page, or what `gh issue view` prints.
    pub fn from_text(text: &str) -> Self {
        if let Ok(json) = serde_json::from_str::<serde_json::Value>(text)
            && let Ok(issue @ Entry { body: Some(_), .. }) = Entry::deserialize(&json)
        {
            return Self::from_entries(
                issue,
                Vec::deserialize(&json["comments"]).unwrap_or_default(),
            );
        }
        let text = clean(text);
        let (mut posts, mut fence) = (vec![(String::new(), Vec::new())], Fence::default());
        let byline = regex!(
            r"^(?:\[([A-Za-z0-9-]+(?:\[bot\])?)\]|author:\s+(\S+)|\W*([A-Za-z0-9-]+(?:\[bot\]| bot)?)\W* (?:commented|opened)(?: this issue)?(?: on \w+ [0-9].{0,30}| .{1,20} ago.{0,20}|\W*))$"
        );
        let mut after_gap = true;
        for line in text.lines() {
            let outside = fence.step(line) == LineKind::Prose;
            let by = byline
                .captures(line.trim_end())
                .filter(|_| outside && (after_gap || !line.starts_with('[')));
            match by.and_then(|by| by.iter().skip(1).flatten().next()) {
                Some(author) => posts.push((author.as_str().to_owned(), Vec::new())),
                None => {
                    if let Some((_, lines)) = posts.last_mut() {
                        lines.push(line);
                    }
                }
            }
            after_gap = line.trim().is_empty();
        }
        let head = posts[0]
            .1
            .iter()
            .map(|line| line.trim())
            .filter(|line| !line.is_empty())
            .collect_vec();
        let is_title = |line: &&&str| {
            section_of(line).is_none()
                && !regex!(r"^(?:```|~~~|[╷│$>]|Error:|(?:Terraform|OpenTofu) v[0-9])|[{:]$")
                    .is_match(line)
        };
        let title = head
            .first()
            .filter(is_title)
            .map(|line| line.trim_start_matches("title:").trim_start_matches('#'));
        // What stands before the first name is the issue's own heading, unless there is more to it.
        let url = head
            .iter()
            .take(4)
            .find(|line| line.parse::<super::IssueUrl>().is_ok())
            .map(|line| (*line).to_owned());
        if posts.len() > 1 && head.len() <= 3 {
            posts.remove(0);
        }
        let posts = posts
            .into_iter()
            .enumerate()
            .map(|(number, (author, lines))| Post::new(number, author, &lines));
        Self {
            title: title.map(tidy_title),
            url,
            posts: posts.collect(),
        }
    }

    pub(super) fn from_entries(issue: Entry, comments: Vec<Entry>) -> Self {
        let title = issue.title.as_deref().map(tidy_title);
        let post = |(number, entry): (usize, Entry)| {
            let author = entry.user.map(|user| user.login).unwrap_or_default();
            Post::new(
                number,
                author,
                &clean(&entry.body.unwrap_or_default()).lines().collect_vec(),
            )
        };
        Self {
            title,
            url: None,
            posts: [issue]
                .into_iter()
                .chain(comments)
                .enumerate()
                .map(post)
                .collect(),
        }
    }
}

fn tidy_title(title: &str) -> String {
    shorten(
        &collapse(&regex!(r"(?i)^\s*\[bug\]:?| #[0-9]+$").replace_all(title, "")),
        200,
    )
}

/// Without what an editor, a browser or a terminal added.
fn clean(text: &str) -> String {
    let text = regex!(r"\r\n?")
        .replace_all(text, "\n")
        .replace(['\u{a0}', '\u{202f}'], " ");
    let text = regex!(r"\x1b\[[0-9;]*m|[\x00\u{feff}\u{200b}]").replace_all(&text, "");
    // A terminal pads what is copied from it, and a heredoc's marker then no longer parses.
    text.split('\n')
        .map(|line| line.trim_end_matches([' ', '\t']))
        .join("\n")
}

/// The fence that is open, if any: its character and length.
#[derive(Default)]
struct Fence(Option<(char, usize)>);

impl Fence {
    fn step(&mut self, line: &str) -> LineKind {
        let line = line.trim();
        let mark = line.chars().next().filter(|mark| "`~".contains(*mark));
        let rail = mark
            .map(|mark| {
                (
                    mark,
                    line.chars().take_while(|letter| *letter == mark).count(),
                )
            })
            .filter(|(_, length)| *length >= 3);
        match (self.0, rail) {
            (None, Some((mark, length))) if !line[length..].contains(mark) => self.0 = rail,
            (None, _) => return LineKind::Prose,
            (Some(open), Some(found))
                if open.0 == found.0 && found.1 >= open.1 && found.1 == line.len() =>
            {
                self.0 = None
            }
            (Some(_), _) => return LineKind::Fenced,
        }
        LineKind::Rail
    }
}

/// The section that `line` starts, if it is one of the templates' headings. Copied from the page, a
/// heading has no mark, so only its words tell.
fn section_of(line: &str) -> Option<Section> {
    let words = line
        .trim()
        .trim_matches(['#', '*', '_', ':', ' ', '?'])
        .to_lowercase()
        .replace("(s)", "s");
    let headings = [
        (
            Section::Versions,
            regex!(
                r"^(?:(?:[\w/-]+ ){0,2}(?:terraform|opentofu|tofu|provider|cli|core)[a-z &/,-]{0,50} )?versions?(?: info\w*| used)?$|^environment$"
            ),
        ),
        (
            Section::Configuration,
            regex!(
                r"^(?:(?:sample|example|minimal|relevant) )?(?:(?:terraform|opentofu|hcl) )?(?:config|configuration|code)s?(?: files?)?$"
            ),
        ),
        (
            Section::Steps,
            regex!(
                r"^(?:(?:steps|how) to reproduce|to reproduce|repro(?:duction)?(?: steps)?|steps)(?: the \w+)?$"
            ),
        ),
        (
            Section::Expected,
            regex!(r"^(?:expected(?: behaviou?r| results?| output)?|what did you expect.{0,20})$"),
        ),
        (
            Section::Actual,
            regex!(
                r"^(?:(?:actual|current|observed)(?: behaviou?r| results?| output)?|what happened|(?:relevant )?(?:error|panic|crash)(?:/panic)? (?:output|messages?|logs?)(?: snippet)?)$"
            ),
        ),
        (
            Section::Debug,
            regex!(r"^(?:debug (?:output|logs?|logging)(?:/panic output)?|logs?)$"),
        ),
        (
            Section::Other,
            regex!(
                r"^(?:community note|affected resources?.{0,30}|important (?:factoids|facts.{0,20})|additional (?:context|information)|references|description|summary|workarounds?|would you like to implement a fix|gen(?:erative )?ai.{0,50})$"
            ),
        ),
    ];
    headings
        .into_iter()
        .find(|(_, heading)| words.len() < 90 && heading.is_match(&words))
        .map(|(section, _)| section)
}

impl Post {
    fn new(number: usize, author: String, raw: &[&str]) -> Self {
        let (mut section, mut fence, mut hidden) = (Section::Other, Fence::default(), false);
        let mut lines = Vec::new();
        for line in raw {
            // The templates' instructions are HTML comments, and hold examples of everything.
            let start = line.trim_start();
            hidden |= fence.0.is_none() && start.starts_with("<!--");
            if hidden {
                hidden = !line.contains("-->");
                continue;
            }
            let mut kind = fence.step(line);
            let mut text = (*line).to_owned();
            if kind == LineKind::Prose {
                if number > 0 && start.starts_with('>') {
                    continue;
                }
                text = regex!(r"</?(?:details|summary|pre|code|p|b)>|^> ?")
                    .replace_all(line, "")
                    .into_owned();
                // A single `#` more often starts a comment in code that has no fence.
                let known = section_of(&text).filter(|_| {
                    !line.starts_with("  ") && !start.starts_with("# ")
                        || lines.last().is_none_or(|last: &Line| last.text.is_empty())
                });
                if known.is_some() || line.starts_with("## ") || line.starts_with("### ") {
                    (section, kind) = (
                        known.unwrap_or(if line.contains('.') {
                            section
                        } else {
                            Section::Other
                        }),
                        LineKind::Heading,
                    );
                }
            }
            lines.push(Line {
                text,
                section,
                kind,
            });
        }
        Self {
            number,
            author,
            lines,
        }
    }

    pub fn is_by_bot(&self) -> bool {
        self.number > 0
            && ["[bot]", " bot", "github-actions"]
                .iter()
                .any(|end| self.author.ends_with(end))
    }

    /// "the issue", or "comment 3".
    pub fn place(&self) -> String {
        if self.number == 0 {
            "the issue".to_owned()
        } else {
            format!("comment {}", self.number)
        }
    }

    /// The lines of some sections, or of all if `sections` is empty.
    pub fn text(&self, sections: &[Section]) -> String {
        let lines = self
            .lines
            .iter()
            .filter(|line| sections.is_empty() || sections.contains(&line.section));
        lines.map(|line| &line.text).join("\n")
    }

    /// The last line with words in it before line `at`.
    pub fn label(&self, at: usize) -> String {
        let before = self.lines[..at]
            .iter()
            .rev()
            .take(4)
            .find(|line| !line.text.trim().is_empty());
        before.map(|line| line.text.clone()).unwrap_or_default()
    }

    pub fn fences(&self) -> Vec<Snippet> {
        let mut at = 0;
        let mut fences = Vec::new();
        for lines in self.lines.chunk_by(|one, next| one.kind == next.kind) {
            if lines[0].kind == LineKind::Fenced {
                let rail = &self.lines[at - 1].text;
                let margin = &rail[..rail.len() - rail.trim_start().len()];
                let text = lines
                    .iter()
                    .map(|line| {
                        format!("{}\n", line.text.strip_prefix(margin).unwrap_or(&line.text))
                    })
                    .join("");
                fences.push(Snippet {
                    label: format!("{} {}", self.label(at - 1), rail.trim()),
                    text,
                    section: lines[0].section,
                });
            }
            at += lines.len();
        }
        fences
    }
}
