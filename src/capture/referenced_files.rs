//! Follows the root module to every module and file that it uses.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use serde::Deserialize;

use super::folder::{DOWNLOADED, Folder, relative, tidy};
use super::paths;
use crate::configuration::{Node, parse};
use crate::text::regex;

/// What `init` wrote down about the modules that it fetched.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    modules: Vec<Installed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Installed {
    /// The names of the calls that lead to it, joined by dots.
    key: String,
    dir: PathBuf,
}

impl Manifest {
    /// The text of each source file of the module at `key`, and of the modules that it calls.
    fn sources_of(&self, key: &str, root: &Path) -> Vec<String> {
        let mut texts = Vec::new();
        for module in &self.modules {
            if module.key == key || module.key.starts_with(&format!("{key}.")) {
                for path in sources(&root.join(&module.dir), false, false) {
                    if let Ok(bytes) = crate::disk::read(&path) {
                        texts.push(String::from_utf8_lossy(&bytes).into_owned());
                    }
                }
            }
        }
        texts
    }
}

pub(super) fn walk(folder: &mut Folder, tests: bool, remote: bool) -> Result<()> {
    let mut manifest = Manifest::default();
    if let Ok(json) = std::fs::read(folder.root.join(DOWNLOADED).join("modules.json")) {
        manifest = serde_json::from_slice(&json).unwrap_or_default();
    }
    let (mut pending, mut seen) = (vec![(folder.root.clone(), String::new())], HashSet::new());
    let mut named = Vec::new();
    while let Some((module, key)) = pending.pop() {
        // Symbolic links can make a module call itself under ever longer paths.
        if key.matches('.').count() > 32 || !seen.insert(module.clone()) {
            continue;
        }
        folder.admit(&module);
        let mut files = Vec::new();
        if key.is_empty() {
            // These were laid over the module, and may call modules too.
            let added = folder.root_sources().into_iter();
            files.extend(added.map(|(name, file)| (module.join(name.as_str()), file)));
        }
        for path in sources(&module, key.is_empty(), tests) {
            files.extend(folder.take(&path)?.map(|file| (path, file)));
        }
        for (path, file) in files {
            let Some(text) = file.text() else { continue };
            named.extend(paths::named(text, &module, folder));
            let mut edits = Vec::new();
            for (name, source, block) in calls(&path, text) {
                let key = format!("{key}.{name}");
                let installed = manifest
                    .modules
                    .iter()
                    .find(|installed| installed.key == key[1..]);
                if source.starts_with("./") || source.starts_with("../") {
                    pending.push((tidy(&module.join(&source)), key));
                } else if remote
                    && let Some((installed, block)) =
                        installed.zip(block.filter(|block| block.span.is_some()))
                {
                    let copy = tidy(&folder.root.join(&installed.dir));
                    let source_path = relative(&folder.place_of(&module), &folder.place_of(&copy));
                    let source_path = format!(
                        "source = \"{}{}\"",
                        if source_path.starts_with("..") {
                            ""
                        } else {
                            "./"
                        },
                        source_path.display()
                    );
                    edits.extend(block.named("source").filter_map(|attribute| {
                        Some((attribute.span.clone()?, source_path.clone()))
                    }));
                    edits.extend(
                        block
                            .named("version")
                            .filter_map(|attribute| Some((attribute.span.clone()?, String::new()))),
                    );
                    pending.push((copy, key));
                } else {
                    let installed = manifest.sources_of(&key[1..], &folder.root);
                    folder.keep_names_for_remote_module(&installed);
                    let advice = if remote {
                        "Run `init` first"
                    } else {
                        "--remote-modules takes the copy that `init` made"
                    };
                    folder.notes.push(format!(
                        "The module {} is remote, so whoever runs this has to be able to fetch it. {advice}.",
                        &key[1..]
                    ));
                }
            }
            folder.add(&path, file.rewritten(&*crate::text::splice(text, edits)));
        }
    }
    // Named files are taken last. Otherwise a module's file that a string also names would be
    // taken as data, and its calls would not be followed.
    named
        .iter()
        .unique()
        .try_for_each(|path| folder.take(path).map(drop))
}

/// The files that a core reads without being told to.
fn sources(module: &Path, is_root: bool, tests: bool) -> Vec<PathBuf> {
    let wanted = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let in_module = path.parent() == Some(module);
        (in_module && regex!(r"^[^.#].*\.(?:tf|tofu)(?:\.json)?$").is_match(&name))
            || (is_root
                && in_module
                && regex!(r"^(?:terraform|.*\.auto)\.tfvars(?:\.json)?$").is_match(&name))
            || (is_root
                && tests
                && regex!(r"\.(?:tf|tofu)(?:test|mock)\.(?:hcl|json)$").is_match(&name))
    };
    let entries = [module.to_owned(), module.join("tests")]
        .into_iter()
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten();
    entries
        .map(|entry| entry.path())
        .filter(wanted)
        .sorted()
        .collect()
}

/// The name, source and block of each module call. A file that does not parse has no blocks.
fn calls(path: &Path, text: &str) -> Vec<(String, String, Option<Node>)> {
    let root = path
        .file_name()
        .and_then(|name| parse(&name.to_str()?.parse().ok()?, text));
    let Some(root) = root else {
        let sources = regex!(r#"source\s*=\s*"(\.\.?/[^"]*)""#).captures_iter(text);
        return sources
            .map(|source| (String::new(), source[1].to_owned(), None))
            .collect();
    };
    let in_tests = root.under("run").flat_map(|run| run.named("module"));
    let call = |block: &Node| {
        Some((
            block.name.clone(),
            block.text_of("source")?.to_owned(),
            Some(block.clone()),
        ))
    };
    root.under("module")
        .chain(in_tests)
        .filter_map(call)
        .collect()
}
