//! An issue as posts, and a post as lines that know their section and their fence.

use itertools::Itertools;
use serde::Deserialize;

pub(super) use super::markdown::LineKind;
use super::markdown::{self, MarkdownLine};
use crate::text::{collapse, regex, shorten};

/// An issue with its comments.
#[derive(Debug, Default)]
pub struct Thread {
    pub(super) title: Option<String>,
    pub(super) url: Option<String>,
    pub(super) posts: Vec<Post>,
}

/// The issue itself, or one comment.
#[derive(Debug)]
pub(super) struct Post {
    /// 0 for the issue itself.
    pub number: usize,
    pub author: String,
    pub lines: Vec<Line>,
}

/// One line of a post.
#[derive(Debug)]
pub(super) struct Line {
    pub text: String,
    pub section: Section,
    pub kind: LineKind,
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
            let comments = Vec::deserialize(&json["comments"]).unwrap_or_default();
            let url = json["html_url"].as_str().or(json["url"].as_str());
            return Self {
                url: url
                    .filter(|url| url.parse::<super::IssueUrl>().is_ok())
                    .map(str::to_owned),
                ..Self::from_entries(issue, comments)
            };
        }
        let mut posts = vec![(String::new(), Vec::new())];
        let byline = regex!(
            r"^(?:\[([A-Za-z0-9-]+(?:\[bot\])?)\]|author:\s+(\S+)|\W*([A-Za-z0-9-]+(?:\[bot\]| bot)?)\W* (?:commented|opened)(?: this issue)?(?: on \w+ [0-9].{0,30}| .{1,20} ago.{0,20}|\W*))$"
        );
        let mut after_gap = true;
        for line in markdown::lines(text) {
            let can_be_byline =
                line.kind == LineKind::Prose && (after_gap || !line.text.starts_with('['));
            after_gap = line.text.trim().is_empty();
            let by = can_be_byline.then(|| byline.captures(&line.text)).flatten();
            match by.and_then(|by| by.iter().skip(1).flatten().next()) {
                Some(author) => posts.push((author.as_str().to_owned(), Vec::new())),
                None => {
                    if let Some((_, lines)) = posts.last_mut() {
                        lines.push(line);
                    }
                }
            }
        }
        let head = posts[0]
            .1
            .iter()
            .map(|line| line.text.trim())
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
            .map(|line| tidy_title(line.trim_start_matches("title:").trim_start_matches('#')));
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
            .map(|(number, (author, lines))| Post::new(number, author, lines));
        Self {
            title,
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
                markdown::lines(&entry.body.unwrap_or_default()),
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

/// The section that `line` starts, if it is one of the templates' headings. Copied from the page, a
/// heading has no mark, so only its words tell.
fn section_of(line: &str) -> Option<Section> {
    let words = line
        .trim()
        .trim_matches(['#', '*', '_', ':', ' ', '?'])
        .to_lowercase()
        .replace("(s)", "s")
        .replace(" [required]", "");
    if words.len() >= 90 {
        return None;
    }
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
                r"^(?:(?:sample|example|minimal|relevant) )?(?:(?:terraform|opentofu|hcl) )?(?:config|configuration|code)s?(?: files?)?$|^reproduction code$"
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
                r"^(?:(?:actual|current|observed)(?: behaviou?r| results?| output)?|what (?:actually )?happened|terminal output(?: screenshots)?|(?:relevant )?(?:error|panic|crash)(?:/panic)? (?:output|messages?|logs?)(?: snippet)?)$"
            ),
        ),
        (
            Section::Debug,
            regex!(r"^(?:debug (?:output|logs?|logging)(?:/panic output)?|logs?)$"),
        ),
        (
            Section::Other,
            regex!(
                r"^(?:community note|affected resources?.{0,30}|important (?:factoids|facts.{0,20})|additional (?:context|information)|references|description|describe the bug|summary|workarounds?|would you like to implement a fix|gen(?:erative )?ai.{0,50})$"
            ),
        ),
    ];
    headings
        .into_iter()
        .find(|(_, heading)| heading.is_match(&words))
        .map(|(section, _)| section)
}

impl Post {
    fn new(number: usize, author: String, source: Vec<MarkdownLine>) -> Self {
        let mut section = Section::Other;
        let mut lines: Vec<Line> = Vec::new();
        for MarkdownLine {
            mut text,
            mut kind,
            is_quoted,
        } in source
        {
            // A comment quotes what someone else has said.
            if is_quoted && number > 0 {
                continue;
            }
            if kind == LineKind::Prose {
                text = regex!(r"^> ?").replace(&text, "").into_owned();
                let may_be_code = text.starts_with("  ") || text.starts_with("# ");
                let after_gap = lines.last().is_none_or(|last| last.text.is_empty());
                if (after_gap || !may_be_code) && section_of(&text).is_some() {
                    kind = LineKind::Heading;
                }
            }
            if kind == LineKind::Heading {
                // A heading that names a file or a module is a part of the section that it is in.
                let names_code = regex!(r"[./]|(?i:module)").is_match(&text);
                section =
                    section_of(&text).unwrap_or(if names_code { section } else { Section::Other });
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
        before
            .filter(|line| line.kind != LineKind::Delimiter)
            .map(|line| line.text.clone())
            .unwrap_or_default()
    }

    pub fn fences(&self) -> Vec<Snippet> {
        let mut at = 0;
        let mut fences = Vec::new();
        for lines in self.lines.chunk_by(|one, next| one.kind == next.kind) {
            if lines[0].kind == LineKind::Fenced {
                let text = lines.iter().map(|line| format!("{}\n", line.text)).join("");
                fences.push(Snippet {
                    label: format!("{} {}", self.label(at - 1), self.lines[at - 1].text),
                    text,
                    section: lines[0].section,
                });
            }
            at += lines.len();
        }
        fences
    }
}
