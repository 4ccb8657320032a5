//! Sorts the lines of a Markdown text into prose, headings and code.
//!
//! Prose keeps its source form, since much of it is code or output that was pasted with no fence.

use itertools::Itertools;
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Parser, Tag};

use crate::text::regex;

/// How many lines a code span in single backticks may cover and still be read as a fence.
const MAX_SPAN_LINES: usize = 300;

/// What a line is to Markdown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum LineKind {
    Prose,
    Heading,
    /// The line that opens or closes a fence.
    Delimiter,
    Fenced,
}

/// One line. The code in a fence has lost the indent or quote marks of what contains it.
#[derive(Debug, Clone)]
pub(super) struct MarkdownLine {
    pub text: String,
    pub kind: LineKind,
    pub is_quoted: bool,
}

/// The lines of `text`, without HTML comments, in which templates keep examples of everything.
pub(super) fn lines(text: &str) -> Vec<MarkdownLine> {
    let text = mend_fences(&clean(text));
    let (mut lines, mut copied) = (Vec::new(), 0);
    let mut push = |part: &str, kind: LineKind, in_quote: bool| {
        lines.extend(part.lines().map(|line| MarkdownLine {
            text: line.to_owned(),
            kind,
            is_quoted: in_quote || (kind == LineKind::Prose && line.trim_start().starts_with('>')),
        }));
    };
    let mut events = Parser::new(&text).into_offset_iter();
    while let Some((event, span)) = events.next() {
        let Event::Start(tag) = event else { continue };
        let matters = match &tag {
            Tag::CodeBlock(CodeBlockKind::Fenced(_)) => true,
            // A single `#` more often starts a comment in code that has no fence.
            Tag::Heading { level, .. } => {
                matches!(level, HeadingLevel::H2 | HeadingLevel::H3)
                    && text[span.clone()].starts_with('#')
            }
            Tag::HtmlBlock => text[span.clone()].trim_start().starts_with("<!--"),
            _ => false,
        };
        if !matters || span.start < copied {
            continue;
        }
        let start = text[copied..span.start]
            .rfind('\n')
            .map_or(copied, |at| copied + at + 1);
        let in_quote = text[start..span.start].contains('>');
        push(&text[copied..start], LineKind::Prose, false);
        match tag {
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                let code: String = events
                    .by_ref()
                    .map_while(|(event, _)| match event {
                        Event::Text(code) => Some(code.into_string()),
                        _ => None,
                    })
                    .collect();
                push(&format!("``` {info}"), LineKind::Delimiter, in_quote);
                push(&code, LineKind::Fenced, in_quote);
                push("```", LineKind::Delimiter, in_quote);
            }
            Tag::Heading { .. } => push(&text[span.clone()], LineKind::Heading, in_quote),
            _ => {}
        }
        copied = span.end
            + usize::from(!text[..span.end].ends_with('\n') && text[span.end..].starts_with('\n'));
    }
    push(&text[copied..], LineKind::Prose, false);
    lines
}

/// `text` without what an editor, a browser or a terminal added.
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

/// Rewrites what people mean as a fence into what Markdown takes for one: each delimiter alone on
/// its line, after a blank line, and not indented.
fn mend_fences(text: &str) -> String {
    let lines = text.lines().collect_vec();
    let mut mended = String::with_capacity(text.len());
    // The margin and the delimiter of the open fence.
    let mut open: Option<(&str, &str)> = None;
    for (at, line) in lines.iter().enumerate() {
        let mut rest = *line;
        if open.is_none() {
            let Some(opening) = opening(line, &lines[at + 1..]) else {
                mended += &regex!(r"</?(?:details|summary|pre|code|p|b)>").replace_all(line, "");
                mended.push('\n');
                continue;
            };
            let (before, delimiter, after) = opening;
            let margin = &before[..before.len() - before.trim_start().len()];
            let is_info = delimiter != "`"
                && regex!(r#"^\s*[\w+#-]*(?:[ :]+(?:\w+=)?"?[\w./-]+\.[a-z]+"?)?$"#)
                    .is_match(after);
            let info = if is_info { after } else { "" };
            mended += &format!("{}\n\n{}{info}\n", before.trim(), fence_for(delimiter));
            open = Some((margin, delimiter));
            if is_info {
                continue;
            }
            rest = regex!(
                r"^(?:(?:hcl|terraform|tf) +(?:resource|variable|provider|data|module|output) )"
            )
            .find(after)
            .and_then(|_| after.split_once(' '))
            .map_or(after, |(_, code)| code);
        }
        let Some((margin, delimiter)) = open else {
            continue;
        };
        let rest = rest.strip_prefix(margin).unwrap_or(rest);
        let closes = if delimiter == "`" {
            closes_span(rest)
        } else {
            rest.ends_with(delimiter)
        };
        if closes {
            let code = rest.trim_end_matches(&delimiter[..1]);
            if !code.trim().is_empty() {
                mended.extend([code, "\n"]);
            }
            mended.extend([fence_for(delimiter), "\n"]);
            open = None;
        } else {
            mended.extend([rest, "\n"]);
        }
    }
    mended
}

fn fence_for(delimiter: &str) -> &str {
    if delimiter.len() < 3 {
        "```"
    } else {
        delimiter
    }
}

fn closes_span(line: &str) -> bool {
    line.ends_with('`') && line.matches('`').count() % 2 == 1
}

/// If `line` opens a fence: what is before the delimiter, the delimiter, and what is after it.
fn opening<'a>(line: &'a str, later: &[&str]) -> Option<(&'a str, &'a str, &'a str)> {
    let found = regex!(r"`{3,}|^\s*~{3,}|^`").find(line)?;
    let delimiter = found.as_str().trim_start();
    let (before, after) = (&line[..found.end() - delimiter.len()], &line[found.end()..]);
    let opens = if delimiter == "`" {
        let mut later = later.iter().take(MAX_SPAN_LINES).take_while(|line| {
            !line.starts_with("### ") && !line.starts_with('`') || **line == "`"
        });
        !after.contains('`') && later.any(|line| closes_span(line))
    } else if before.trim().is_empty() {
        !after.contains(delimiter) || after.ends_with(delimiter)
    } else {
        // The parser reads a quoted fence by itself.
        !before.trim_start().starts_with('>') && regex!(r"^\w*$").is_match(after)
    };
    opens.then_some((before, delimiter, after))
}
