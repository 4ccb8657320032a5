//! Puts a thread's code into files, and says what keeps them from running.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::code::{self, file_name};
use super::thread::{Post, Section, Snippet};
use crate::capture::Draft;
use crate::configuration::{parse, syntax_error};
use crate::scenario::{File, FilePath, Files};
use crate::text::{list, regex, shorten};

/// `chosen` says that the first of `posts` was picked by the person.
pub(super) fn read(posts: &[&Post], chosen: bool, draft: &mut Draft) {
    let offers = posts
        .iter()
        .map(|post| (*post, snippets(post)))
        .filter(|(_, code)| !code.is_empty())
        .collect_vec();
    let has = |code: &[Snippet], block: &regex::Regex| {
        code.iter().any(|snippet| block.is_match(&snippet.text))
    };
    let does_something = |code: &[Snippet]| {
        has(
            code,
            regex!(r"(?m)^(?:resource|data|ephemeral|module|output|import)\s"),
        )
    };
    let Some(first) = offers.first() else { return };
    // A provider that nothing uses is never configured, so such a block is an excerpt.
    let is_excerpt =
        !chosen && has(&first.1, regex!(r"(?m)^provider\s")) && !does_something(&first.1);
    let fuller = offers.iter().find(|(post, code)| {
        does_something(code)
            && (post.author == first.0.author || post.text(&[]).contains("reproduc"))
    });
    let (post, code) = fuller.filter(|_| is_excerpt).unwrap_or(first);
    if post.number != 0 {
        draft
            .notes
            .push(format!("The configuration is that of {}.", post.place()));
    }
    let others = offers
        .iter()
        .map(|(other, _)| other)
        .filter(|other| other.number != post.number)
        .take(8)
        .collect_vec();
    if let Some(other) = others.first() {
        let places = list(others.iter().map(|other| other.place()), "and");
        draft.notes.push(format!(
            "There is other configuration in {places}; --comment {} takes that.",
            other.number
        ));
    }
    lay_out(code, draft);
    companions(post, &mut draft.scenario.files);
    draft.remove_backends();
}

/// Where a post has a section for its configuration, code in its other sections is output or a workaround.
fn snippets(post: &Post) -> Vec<Snippet> {
    let mut all = code::configuration(post);
    if all
        .iter()
        .any(|snippet| snippet.section == Section::Configuration)
    {
        all.retain(|snippet| matches!(snippet.section, Section::Configuration | Section::Steps));
    }
    all
}

/// The blocks that a module can have only once.
fn addresses(text: &str) -> Vec<String> {
    let headers = regex!(r"(?m)^(?:resource|data|module|output|variable)\s[^{\n]*").find_iter(text);
    headers
        .map(|header| {
            header
                .as_str()
                .replace('"', " ")
                .split_whitespace()
                .join(" ")
        })
        .collect()
}

/// A snippet that declares a block again is the configuration after a change, for the last step.
fn lay_out(snippets: &[Snippet], draft: &mut Draft) {
    let mut first: Vec<(FilePath, &str)> = Vec::new();
    let (mut owners, mut changed) = (HashMap::new(), HashMap::new());
    for snippet in snippets {
        let is_hcl = |path: &FilePath| {
            [".tf", ".tofu", ".tfvars", ".hcl"]
                .iter()
                .any(|end| path.as_str().ends_with(end))
        };
        let path = file_name(&snippet.label)
            .filter(is_hcl)
            .unwrap_or_else(|| "main.tf".parse().expect("a valid path"));
        let declared = addresses(&snippet.text)
            .into_iter()
            .map(|address| (path.folder().to_owned(), address))
            .collect_vec();
        match declared.iter().find_map(|address| owners.get(address)) {
            Some(earlier) => drop(changed.insert(*earlier, &*snippet.text)),
            None => {
                owners.extend(declared.into_iter().map(|address| (address, first.len())));
                first.push((path, &snippet.text));
            }
        }
    }
    let files = |changed: &HashMap<usize, &str>| {
        let mut texts = indexmap::IndexMap::<_, Vec<_>>::new();
        for (index, (path, text)) in first.iter().enumerate() {
            texts
                .entry(path)
                .or_default()
                .push(*changed.get(&index).unwrap_or(text));
        }
        Files(
            texts
                .into_iter()
                .map(|(path, texts)| (path.clone(), File::plain(texts.join("\n"))))
                .collect(),
        )
    };
    draft.scenario.files = files(&HashMap::new());
    let changes = files(&changed).changes_since(&draft.scenario.files);
    match &mut draft.scenario.steps[..] {
        _ if changes.is_empty() => {}
        [_, .., last] => {
            last.files = changes;
            draft.notes.push(
                "Some blocks are given twice. The second form is written before the last step."
                    .to_owned(),
            );
        }
        _ => draft
            .notes
            .push("Some blocks are given twice. Only the first form was taken.".to_owned()),
    }
}

/// Adds the scripts and data files that the configuration names.
fn companions(post: &Post, files: &mut Files) {
    let configuration = files.texts().map(|(_, text)| text).join("\n");
    for fence in post.fences().into_iter().take(50) {
        let named = file_name(&fence.label).filter(|path| {
            path.as_str().ends_with(".tf.json")
                || (!path.is_configuration() && configuration.contains(path.name()))
        });
        if let Some(path) = named {
            files.0.entry(path).or_insert(File {
                executable: fence.text.starts_with("#!"),
                ..File::plain(fence.text)
            });
        }
    }
    let called =
        regex!(r"(?:\$\{path\.\w+\}|\.)/([\w./-]+\.(?:sh|py))").captures_iter(&configuration);
    let missing = called
        .filter_map(|name| name[1].parse::<FilePath>().ok())
        .filter(|path| !files.0.contains_key(path))
        .unique();
    if let (Ok(path), Ok(script)) = (
        missing.exactly_one(),
        code::scripts(post).into_iter().exactly_one(),
    ) {
        files.0.insert(
            path,
            File {
                executable: true,
                ..File::plain(script.text)
            },
        );
    }
}

/// Notes what does not parse, and what is used and not declared.
pub(super) fn check(draft: &mut Draft) {
    let files = &draft.scenario.files;
    if files.0.is_empty() {
        return draft
            .notes
            .push("Not found: the configuration. Put it under `files`.".to_owned());
    }
    let (mut declared, mut used) = (HashSet::new(), Vec::new());
    let given = format!("{:?}", draft.scenario.steps)
        + &files
            .texts()
            .filter(|(path, _)| path.as_str().ends_with(".tfvars"))
            .map(|(_, text)| text)
            .join("\n");
    let given: HashSet<&str> = regex!(r"[\w-]+")
        .find_iter(&given)
        .map(|word| word.as_str())
        .collect();
    let mut unset = Vec::new();
    for (path, text) in files
        .texts()
        .filter(|(path, _)| path.is_configuration() && !path.as_str().ends_with(".json"))
    {
        if let Some(error) = syntax_error(text) {
            let line = shorten(
                text.lines()
                    .nth(error.line.saturating_sub(1))
                    .unwrap_or_default()
                    .trim(),
                80,
            );
            draft.notes.push(format!(
                "{path}:{} is not valid HCL, and was kept as it is: `{line}` ({}).",
                error.line, error.message
            ));
        }
        let Some(root) = parse(path, text) else {
            continue;
        };
        for (block, prefix) in [
            ("variable", "var"),
            ("locals", "local"),
            ("module", "module"),
        ] {
            declared.extend(
                root.under(block)
                    .map(|block| format!("{prefix}.{}", block.name)),
            );
        }
        for (block, prefix) in [("resource", ""), ("data", "data."), ("ephemeral", "")] {
            declared.extend(root.under(block).flat_map(|kind| {
                kind.children()
                    .iter()
                    .map(move |block| format!("{prefix}{}.{}", kind.name, block.name))
            }));
        }
        let required = root
            .under("variable")
            .filter(|block| path.folder().is_empty() && block.named("default").next().is_none());
        unset.extend(
            required
                .map(|block| block.name.clone())
                .filter(|name| !given.contains(name.as_str())),
        );
        // Of a string, only its interpolations are code.
        let code =
            regex!(r#"(?m)"[^"$\n]*"|#.*|^\s*(?:from|provider)\s*=.*"#).replace_all(text, "");
        let references =
            regex!(r"[\s(\[{,=!]((?:var|local|module|(?:data\.)?[a-z0-9]+_\w+)\.[A-Za-z_][\w-]*)");
        used.extend(
            references
                .captures_iter(&code)
                .map(|found| found[1].to_owned()),
        );
    }
    let missing = used
        .into_iter()
        .filter(|name| !declared.contains(name))
        .unique()
        .collect_vec();
    for (names, what) in [
        (missing, "Used and not declared"),
        (unset, "Variables with no value"),
    ] {
        draft.notes.extend(
            (!names.is_empty()).then(|| format!("{what}: {}.", shorten(&names.join(", "), 600))),
        );
    }
}
