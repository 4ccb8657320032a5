//! Finds code in a post, with or without fences.

use itertools::Itertools;

use super::thread::{LineKind, Post, Snippet};
use crate::configuration::syntax_error;
use crate::scenario::FilePath;
use crate::text::regex;

fn starts_block(line: &str) -> bool {
    regex!(
        r#"^\s*(?:(?:terraform|locals|moved|import|removed)|(?:provider|variable|output|module|check|run)\s+["“]?[\w-]+["”]?|(?:resource|data|ephemeral|action)(?:\s+["“]?[\w-]+["”]?){2})\s*\{"#
    )
    .is_match(line)
}

/// The last file name in `label`, if the label is there to name what follows.
pub(super) fn file_name(label: &str) -> Option<FilePath> {
    let names = regex!(
        r"(?:^|[\s`*'\x22(:=])((?:[\w.-]+/)*[\w.-]*\w\.(?:tfvars|tftpl|tofu|tf|hcl|json|ya?ml|tpl|tmpl|txt|sh|py))(?-u:\b)"
    );
    names.captures_iter(label).exactly_one().ok()?[1]
        .parse()
        .ok()
}

/// Whether `line` is nothing but a file's name, as a comment or after `cat`.
fn names_file(line: &str) -> bool {
    regex!(r"^(?:#+|//|\$ cat|==>)[ =-]*(?:[Ff]ile: *)?[\w./-]+\.(?:tf|tofu|tfvars|tftest\.hcl)[ :=<#-]*$")
        .is_match(line)
}

/// The pieces of HCL in `post`, fenced ones first.
pub(super) fn configuration(post: &Post) -> Vec<Snippet> {
    let mut found = Vec::new();
    for fence in post
        .fences()
        .into_iter()
        .filter(|fence| !regex!(r"(?m)^files:|^ *# \S+ (?:will|must) be ").is_match(&fence.text))
    {
        let lines = fence.text.lines().collect_vec();
        for part in lines.chunk_by(|_, next| !names_file(next)) {
            let label = if names_file(part[0]) {
                part[0]
            } else {
                &fence.label
            };
            let text = part[usize::from(part[0].starts_with(['$', '=']))..]
                .iter()
                .map(|line| format!("{line}\n"))
                .join("");
            let is_hcl = syntax_error(&text).is_none();
            let is_variables = is_hcl && label.contains(".tfvars");
            let text = if is_variables || (is_hcl && part.iter().any(|line| starts_block(line))) {
                text
            } else {
                blocks(part).into_iter().map(|(_, block)| block).join("\n")
            };
            found.extend((!text.is_empty()).then(|| Snippet {
                label: label.to_owned(),
                text,
                section: fence.section,
            }));
        }
    }
    let mut at = 0;
    for run in post.lines.chunk_by(|one, next| one.kind == next.kind) {
        let lines = run
            .iter()
            .map(|line| line.text.as_str())
            .filter(|_| run[0].kind == LineKind::Prose)
            .collect_vec();
        for (index, (start, text)) in blocks(&lines).into_iter().enumerate() {
            let label = post.label(at + start);
            match found.last_mut().filter(|_| {
                index > 0
                    && (label.trim_end().ends_with('}')
                        || (label.starts_with('#') && !names_file(&label)))
            }) {
                Some(last) => last.text += &format!("\n{text}"),
                None => found.push(Snippet {
                    label,
                    text,
                    section: run[0].section,
                }),
            }
        }
        at += run.len();
    }
    found
}

/// Each top-level block among `lines`, with the index of its first line. It goes by braces alone,
/// since the code may not parse.
fn blocks(lines: &[&str]) -> Vec<(usize, String)> {
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(first) = lines.get(at) {
        let start = at;
        at += 1;
        if !starts_block(first) {
            continue;
        }
        let margin = &first[..first.len() - first.trim_start().len()];
        let (mut depth, mut heredoc, mut end) = (0_isize, None, start);
        for line in &lines[start..] {
            if let Some(word) = heredoc {
                heredoc = (line.trim() != word).then_some(word);
            } else if end > start
                && line
                    .strip_prefix(margin)
                    .is_some_and(|line| line.starts_with(char::is_alphabetic) && starts_block(line))
            {
                break;
            } else {
                let code = regex!(r#""(?:[^"\\]|\\.)*"|(?:#|//).*"#).replace_all(line, "");
                depth += code.matches('{').count().cast_signed()
                    - code.matches('}').count().cast_signed();
                heredoc = regex!(r"<<-?(\w+)\s*$")
                    .captures(line)
                    .and_then(|word| Some(word.get(1)?.as_str()));
            }
            end += 1;
            if depth <= 0 && heredoc.is_none() {
                break;
            }
        }
        at = end;
        let block = lines[start..end]
            .iter()
            .map(|line| line.strip_prefix(margin).unwrap_or(line))
            .join("\n");
        found.push((start, format!("{}\n", block.trim_end())));
    }
    found
}

/// The scripts in `post`. One with no fence ends at the next heading or sentence.
pub(super) fn scripts(post: &Post) -> Vec<Snippet> {
    let mut found = post
        .fences()
        .into_iter()
        .filter(|fence| fence.text.starts_with("#!"))
        .collect_vec();
    let starts = post
        .lines
        .iter()
        .positions(|line| line.kind == LineKind::Prose && line.text.starts_with("#!/"));
    found.extend(starts.take(8).map(|at| {
        let script = post.lines[at..].iter().take_while(|line| {
            line.kind == LineKind::Prose && !regex!(r"^[A-Z][a-z]* \w+ ").is_match(&line.text)
        });
        let text = format!("{}\n", script.map(|line| &line.text).join("\n").trim_end());
        Snippet {
            label: post.label(at),
            text,
            section: post.lines[at].section,
        }
    }));
    found
}
