//! The files that a configuration may read. Nothing is evaluated, so any string that names a file counts.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex::Regex;

use super::folder::{Folder, tidy};
use crate::text::regex;

/// A pattern that would have more entries looked at is too wide to mean anything.
const MAX_ENTRIES: usize = 20_000;

/// The existing files that `text`, a file of the module in `module`, names.
pub(super) fn named(text: &str, module: &Path, folder: &mut Folder) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for line in text
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with('#') && !line.starts_with("//"))
    {
        if let Some(far) = regex!(r#"file\w*\((?:pathexpand\()?"([~/][^"]*)""#).captures(line) {
            folder.notes.push(format!(
                "The configuration reads {}, which is outside the project and was left out.",
                &far[1]
            ));
        }
        if regex!(r#"^"?(?:source|description)"?\s*[=:]\s*"[^$]*$"#).is_match(line)
            && !line.contains(".zip")
        {
            let file = line
                .rsplit('"')
                .nth(1)
                .map(|name| tidy(&folder.root.join(name)));
            found.extend(
                file.filter(|file| line.contains("source") && file.starts_with(&folder.root)),
            );
            continue;
        }
        let sets = regex!(r#"fileset\(\s*(?:(path\.\w+)|"([^"]*)")\s*,\s*"([^"]*)""#)
            .captures_iter(line)
            .map(|set| {
                let base = set.get(1).map_or_else(
                    || format!("./{}", &set[2]),
                    |base| format!("${{{}}}", base.as_str()),
                );
                format!("{}/{}", base.replace("./${", "${"), &set[3])
            });
        let is_set = line.contains("fileset(");
        let strings = line
            .split('"')
            .skip(1)
            .filter(|string| !is_set && (string.contains(['.', '/']) || line.contains("file")));
        let words = line.split(['"', '\'', ' ']).filter(|word| {
            !is_set
                && (word.starts_with("${path.")
                    || word.starts_with("./")
                    || (line.contains("command") && word.contains('.')))
        });
        for written in sets.chain(strings.chain(words).map(str::to_owned)).unique() {
            found.extend(resolve(&written, module, folder));
        }
    }
    found
}

fn resolve(written: &str, module: &Path, folder: &mut Folder) -> Vec<PathBuf> {
    let root = folder.root.clone();
    let (bases, rest, anchored) = match regex!(r"^\$\{path\.(module|root|cwd)\}/(.*)")
        .captures(written)
        .map(|parts| parts.extract())
    {
        Some((_, [base, rest])) => (
            vec![if base == "module" { module } else { &*root }],
            rest,
            true,
        ),
        None => (
            vec![&*root, module],
            written,
            written.starts_with("./") || written.starts_with("../"),
        ),
    };
    let pattern = regex!(r"\$\{[^}]*\}?|%[sdv]").replace_all(rest, "*");
    let says_something = pattern.contains(char::is_alphanumeric);
    if !says_something || pattern.starts_with(['/', '~']) || (pattern.starts_with('*') && !anchored)
    {
        return Vec::new();
    }
    let mut found = Vec::new();
    for base in bases.into_iter().dedup() {
        let Some(wild) = pattern.find(['*', '?', '{']) else {
            let path = tidy(&base.join(&*pattern));
            let is_data =
                path.is_dir() && (anchored || pattern.contains('/')) && !root.starts_with(&path);
            // Of a module, only what it reads is taken.
            let is_data = is_data && matching(&path, "*.{tf,tofu}", folder).is_empty();
            found.extend(if is_data {
                matching(&path, "**", folder)
            } else {
                vec![path]
            });
            continue;
        };
        let (fixed, rest) =
            pattern.split_at(pattern[..wild].rfind('/').map_or(0, |slash| slash + 1));
        found.extend(matching(&tidy(&base.join(fixed)), rest, folder));
    }
    found
}

/// The files below `top` that fit a pattern of `fileset`.
fn matching(top: &Path, pattern: &str, folder: &mut Folder) -> Vec<PathBuf> {
    let piece = |piece: regex::Match| match piece.as_str() {
        "**/" | "**" => ".*".to_owned(),
        "*" => "[^/]*".to_owned(),
        "?" => "[^/]".to_owned(),
        choice if choice.len() > 1 && choice.starts_with('{') => {
            format!(
                "(?:{})",
                choice[1..choice.len() - 1]
                    .split(',')
                    .map(regex::escape)
                    .join("|")
            )
        }
        letter => regex::escape(letter),
    };
    let pieces = regex!(r"\*\*/?|\{[^{}]*\}|.")
        .find_iter(pattern)
        .map(piece)
        .join("");
    let Some(fits) = top
        .is_dir()
        .then(|| Regex::new(&format!("^{pieces}$")).ok())
        .flatten()
    else {
        return Vec::new();
    };
    let depth = if pattern.contains("**") {
        usize::MAX
    } else {
        pattern.split('/').count()
    };
    let entries = walkdir::WalkDir::new(top)
        .max_depth(depth)
        .into_iter()
        .filter_entry(|entry| {
            let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            entry.depth() == 0
                || !(hidden || (entry.file_type().is_dir() && folder.is_ignored(entry.path())))
        });
    let paths = entries
        .take(MAX_ENTRIES)
        .flatten()
        .map(walkdir::DirEntry::into_path);
    paths
        .filter(|path| {
            path.strip_prefix(top)
                .is_ok_and(|below| fits.is_match(&below.to_string_lossy()))
        })
        .collect()
}
