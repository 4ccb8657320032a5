//! Says what keeps an imported configuration from running.

use std::collections::HashSet;

use itertools::Itertools;

use crate::capture::Draft;
use crate::configuration::{parse, syntax_error};
use crate::scenario::{FilePath, Files};
use crate::text::{regex, shorten};

/// The folders that the configuration calls as local modules, and that have no file.
pub(super) fn modules_without_files(files: &Files) -> Vec<String> {
    let folders: HashSet<&str> = files.0.keys().map(FilePath::folder).collect();
    let mut absent = Vec::new();
    for (path, text) in files.texts() {
        for source in regex!(r#"source\s*=\s*"\./([\w/-]*\w)/?""#).captures_iter(text) {
            let folder = format!("{}/{}", path.folder(), &source[1]);
            absent.push(folder.trim_start_matches('/').to_owned());
        }
    }
    absent
        .into_iter()
        .filter(|folder| !folders.contains(&**folder))
        .unique()
        .collect()
}

/// Notes what does not parse, and what is used and not declared.
pub(super) fn note(draft: &mut Draft) {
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
    let absent_files = files
        .texts()
        .flat_map(|(_, text)| {
            regex!(r#"file\w*\(\s*"(?:\$\{path\.\w+\}/)?([\w./-]+)""#).captures_iter(text)
        })
        .map(|found| found[1].to_owned())
        .unique()
        .take(50)
        .filter(|name| !files.0.keys().any(|path| name.ends_with(path.name())))
        .collect_vec();
    for (names, what) in [
        (modules_without_files(files), "Modules with no files"),
        (absent_files, "Files that are read and were not found"),
        (missing, "Used and not declared"),
        (unset, "Variables with no value"),
    ] {
        if !names.is_empty() {
            draft
                .notes
                .push(format!("{what}: {}.", shorten(&names.join(", "), 600)));
        }
    }
}
