//! Finds code in a post, with or without fences.

use std::collections::HashSet;

use itertools::Itertools;

use super::thread::{LineKind, Post, Snippet};
use crate::configuration::{parse_native, syntax_error};
use crate::scenario::FilePath;
use crate::text::regex;

pub(super) fn starts_block(line: &str) -> bool {
    regex!(
        r#"^\s*(?:(?:terraform|locals|moved|import|removed|variables)|(?:provider|variable|output|module|check|run|mock_provider)\s+["“]?[\w-]+["”]?|(?:resource|data|ephemeral|action)(?:\s+["“]?[\w-]+["”]?){2})\s*\{"#
    )
    .is_match(line)
}

/// The last file name in `label`, if the label is there to name what follows.
pub(super) fn file_name(label: &str) -> Option<FilePath> {
    let names = regex!(
        r"(?:^|[\s`*'\x22(:=\[#])/?((?:[\w.-]+/)*[\w.-]*\w\.(?:tfvars|tftpl|tofu|tf|hcl|json|ya?ml|tpl|tmpl|txt|sh|py))(?-u:\b)"
    );
    let label = label.replace('\\', "/").replace("../", "");
    let names = names.captures_iter(&label).map(|found| found[1].to_owned());
    names.unique().exactly_one().ok()?.parse().ok()
}

/// Whether `line` is nothing but a file's name: bare, as a comment, in a banner, or after `cat`.
fn names_file(line: &str) -> bool {
    regex!(
        r"^(?:[#/*=>\[ -]*|(?:\S*[$%❯] )?cat +)(?:(?i:file(?:name)?|in|contents of):? +)?`?[\w./\\-]+\.(?:tf|tofu|tfvars|hcl|tf\.json|tftpl|tpl|tmpl)`?(?: \([\w ]+\))?[ :=<#*/\]-]*$|^(?:\S*[$%❯] cat +[\w./-]+\.\w+|[\w./-]+\.(?:json|ya?ml|txt|sh|py):)$"
    )
    .is_match(line)
}

/// Whether `snippet` configures Terragrunt, whose files no core reads.
pub(super) fn is_terragrunt(snippet: &Snippet) -> bool {
    snippet.label.contains("terragrunt.hcl")
        || regex!(
            r#"(?m)^(?:(?:dependency|generate|include|unit) +"[^"]*" *\{|(?:include|remote_state|dependencies) *\{|inputs *= *\{|terraform *\{\s*source *=)"#
        )
        .is_match(&snippet.text)
}

/// The fences of `post`, each split where a line in it names a file.
pub(super) fn named_parts(post: &Post) -> Vec<Snippet> {
    let mut parts = Vec::new();
    for fence in post.fences() {
        let lines = fence.text.lines().collect_vec();
        for mut part in lines.chunk_by(|_, next| !names_file(next)) {
            let mut label = fence.label.as_str();
            if names_file(part[0]) {
                label = part[0];
                let is_hcl_comment = label.starts_with('#')
                    && regex!(r"\.(?:tf|tofu|tfvars|hcl)\W*$").is_match(label);
                part = &part[usize::from(!is_hcl_comment)..];
            }
            let text = part.iter().join("\n");
            parts.push(Snippet {
                label: label.to_owned(),
                text: format!("{}\n", text.trim_matches('\n')),
                section: fence.section,
            });
        }
    }
    parts
}

/// `text` with plain quotes, if an editor's typographic ones keep it from parsing.
fn with_plain_quotes(text: String) -> String {
    if text.contains(['“', '”']) && syntax_error(&text).is_some() {
        text.replace(['“', '”'], "\"")
    } else {
        text
    }
}

/// The blocks and the locals in `text` that a module can have only once.
pub(super) fn addresses(text: &str) -> Vec<String> {
    let headers =
        regex!(r"(?m)^(?:(?:resource|data|module|output|variable)\s[^{\n]*|\s+required_providers)");
    let address = |header: regex::Match| {
        header
            .as_str()
            .replace('"', " ")
            .split_whitespace()
            .join(" ")
    };
    let mut addresses = headers.find_iter(text).map(address).collect_vec();
    let body = parse_native(text).unwrap_or_default();
    for locals in body.get_blocks("locals") {
        let names = locals.body.attributes().map(|local| local.key.as_str());
        addresses.extend(names.map(|name| format!("local {name}")));
    }
    for provider in body.get_blocks("provider") {
        if let ([name], false) = (&provider.labels[..], provider.body.has_attribute("alias")) {
            addresses.push(format!("provider {}", name.as_str()));
        }
    }
    addresses
}

/// Joins `blocks` into texts, and starts a new text where a block is given again.
fn alternatives(blocks: Vec<(usize, String)>) -> Vec<String> {
    let (mut texts, mut declared) = (Vec::<String>::new(), HashSet::new());
    for (_, block) in blocks {
        let addresses = addresses(&block);
        match texts.last_mut() {
            Some(text) if !addresses.iter().any(|address| declared.contains(address)) => {
                text.extend(["\n", &block]);
            }
            _ => {
                declared.clear();
                texts.push(block);
            }
        }
        declared.extend(addresses);
    }
    texts
}

/// The pieces of HCL in `post`, fenced ones first.
pub(super) fn configuration(post: &Post) -> Vec<Snippet> {
    let is_about_duplicates = post.text(&[]).contains("Error: Duplicate ");
    let mut found = Vec::new();
    for part in named_parts(post) {
        let is_other_file = file_name(&part.label)
            .is_some_and(|path| regex!(r"\.(?:tftpl|tpl|tmpl)$").is_match(path.as_str()));
        if is_other_file
            || is_terragrunt(&part)
            || regex!(r"(?m)^files:|^ *# \S+ (?:will|must) be ").is_match(&part.text)
        {
            continue;
        }
        let text = with_plain_quotes(part.text.clone());
        let lines = text.lines().collect_vec();
        let mut texts = alternatives(blocks(&lines));
        let is_whole = match texts.len() {
            0 => part.label.contains("tfvars"),
            1 => true,
            _ => is_about_duplicates,
        };
        if is_whole && syntax_error(&text).is_none() {
            texts = vec![text];
        }
        found.extend(texts.into_iter().map(|text| Snippet {
            text,
            ..part.clone()
        }));
    }
    let mut at = 0;
    for run in post.lines.chunk_by(|one, next| one.kind == next.kind) {
        let prose = run.iter().filter(|line| line.kind == LineKind::Prose);
        let lines = prose.map(|line| line.text.as_str()).collect_vec();
        for (index, (start, text)) in blocks(&lines).into_iter().enumerate() {
            let (label, text) = (post.label(at + start), with_plain_quotes(text));
            let continues = index > 0
                && (label.trim_end().ends_with('}')
                    || (label.starts_with('#') && !names_file(&label)));
            match found.last_mut() {
                Some(last) if continues => last.text += &format!("\n{text}"),
                _ => found.push(Snippet {
                    label,
                    text,
                    section: run[0].section,
                }),
            }
        }
        at += run.len();
    }
    found.retain(|snippet| !is_terragrunt(snippet));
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
