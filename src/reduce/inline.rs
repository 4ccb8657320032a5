//! Puts the blocks of a local module in the place of its call. The module's variables, and the
//! outputs that its caller uses, become locals.

use std::collections::HashSet;
use std::fmt::Write;

use hcl_edit::Span;
use hcl_edit::structure::{Block, Body};
use itertools::Itertools;
use serde_json::Value;

use super::cut::{Cut, Part, Source, configurations, state_resources};
use super::hcl::{uses, value_text};
use crate::configuration::join;
use crate::text::splice;

type File<'a> = (Source<'a>, Body);

/// A part for each call in the folder `root` that is the only one of its module, and is not repeated.
pub fn modules(document: &Value, root: &str) -> Vec<Part> {
    let files = configurations(document);
    let mut calls = Vec::new();
    for (source, body) in &files {
        for call in body.get_blocks("module") {
            if let Some(folder) = called_folder(source, call) {
                calls.push((source, call, folder));
            }
        }
    }
    let calls_of = calls.iter().map(|(_, _, folder)| folder).counts();
    let in_folder = |folder: &str| {
        let own = files
            .iter()
            .filter(|(source, _)| source.path.folder() == folder);
        own.collect_vec()
    };
    let callers = in_folder(root);
    // The names of the caller's locals, and those that other modules will add.
    let mut taken: HashSet<String> = local_names(&callers).into_iter().collect();
    let mut parts = Vec::new();
    for (source, call, folder) in &calls {
        let is_repeated = call.body.has_attribute("count") || call.body.has_attribute("for_each");
        if source.path.folder() != root || is_repeated || calls_of[folder] > 1 || folder == root {
            continue;
        }
        let Some(name) = call.labels.first() else {
            continue;
        };
        let inlining = Inlining {
            source,
            call,
            name: name.as_str(),
            callers: &callers,
            module: in_folder(folder),
            taken: &mut taken,
        };
        if let Some(mut cuts) = inlining.cuts(folder) {
            cuts.extend(move_in_state(document, name.as_str()));
            parts.push(cuts.into());
        }
    }
    parts
}

fn called_folder(source: &Source, call: &Block) -> Option<String> {
    let path = call.body.get_attribute("source")?.value.as_str()?;
    if !path.starts_with('.') {
        return None;
    }
    join(source.path.folder(), path)
}

fn local_names(files: &[&File]) -> Vec<String> {
    let blocks = files.iter().flat_map(|(_, body)| body.get_blocks("locals"));
    let attributes = blocks.flat_map(|block| block.body.attributes());
    attributes
        .map(|local| local.key.as_str().to_owned())
        .collect()
}

/// The way from the folder `from` to the folder `to`, as a module's `source` writes it.
fn relative_path(from: &str, to: &str) -> String {
    if from.is_empty() {
        format!("./{to}")
    } else {
        "../".repeat(from.split('/').count()) + to
    }
}

/// One call that is being inlined.
struct Inlining<'a> {
    source: &'a Source<'a>,
    call: &'a Block,
    name: &'a str,
    callers: &'a [&'a File<'a>],
    module: Vec<&'a File<'a>>,
    taken: &'a mut HashSet<String>,
}

impl Inlining<'_> {
    fn cuts(mut self, folder: &str) -> Option<Vec<Cut>> {
        let root = self.source.path.folder();
        let module = self.module.clone();
        let blocks = module
            .iter()
            .flat_map(|(source, body)| body.blocks().map(move |block| (source, block)))
            .collect_vec();

        // What each name of the module is called in its caller.
        let path = format!("{:?}", relative_path(root, folder));
        let mut renames = vec![("path.module".to_owned(), path)];
        for local in local_names(&module) {
            renames.push((format!("local.{local}"), self.new_local(&local)));
        }
        for (_, variable) in blocks
            .iter()
            .filter(|(_, block)| block.has_ident("variable"))
        {
            let name = variable.labels.first()?.as_str();
            renames.push((format!("var.{name}"), self.new_local(name)));
        }
        let renamed = |text: &str| {
            let edits = renames
                .iter()
                .flat_map(|(old, new)| uses(text, old).into_iter().map(|span| (span, new.clone())));
            splice(text, edits.collect()).into_owned()
        };

        let (mut cuts, mut locals, mut rest) = (Vec::new(), Vec::new(), String::new());
        for (source, block) in blocks {
            let text_of = |key: &str| value_text(source.text, block.body.get_attribute(key)?);
            let label = block.labels.first().map_or("", |label| label.as_str());
            match block.ident.as_str() {
                "variable" => {
                    let argument = self.call.body.get_attribute(label);
                    let given =
                        argument.and_then(|argument| value_text(self.source.text, argument));
                    let value = given.or(text_of("default"))?;
                    locals.push((renamed(&format!("var.{label}")), value.to_owned()));
                }
                "locals" => {
                    for local in block.body.attributes() {
                        let name = renamed(&format!("local.{}", local.key.as_str()));
                        locals.push((name, renamed(value_text(source.text, local)?)));
                    }
                }
                "output" if !self.uses_of_output(label).is_empty() => {
                    let local = self.new_local(label);
                    for (user, span) in self.uses_of_output(label) {
                        cuts.push(user.replace(span, &local));
                    }
                    locals.push((local, renamed(text_of("value")?)));
                }
                // A module can have only one `required_providers`.
                "terraform" if self.caller_has_terraform_block() => {}
                _ => {
                    let mut text = renamed(&source.text[block.span()?]);
                    if let Some(called) = called_folder(source, block) {
                        let path = format!("{:?}", relative_path(root, &called));
                        text = text.replacen(text_of("source")?, &path, 1);
                    }
                    writeln!(rest, "{text}").ok()?;
                }
            }
        }
        let mut text = String::new();
        if !locals.is_empty() {
            text += "locals {\n";
            for (name, value) in locals {
                writeln!(text, "  {} = {value}", name.trim_start_matches("local.")).ok()?;
            }
            text += "}\n";
        }
        cuts.push(
            self.source
                .replace(self.call.span()?, (text + &rest).trim_end()),
        );
        cuts.extend(
            module
                .iter()
                .map(|(source, _)| Cut::Entry(source.entry.clone())),
        );
        Some(cuts)
    }

    /// The address of a new local of the caller's, with a name that is like `wanted` and is free.
    fn new_local(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while !self.taken.insert(name.clone()) {
            name = format!("{}_{name}", self.name);
        }
        format!("local.{name}")
    }

    fn caller_has_terraform_block(&self) -> bool {
        self.callers
            .iter()
            .any(|(_, body)| body.has_blocks("terraform"))
    }

    fn uses_of_output(&self, output: &str) -> Vec<(&Source<'_>, std::ops::Range<usize>)> {
        let address = format!("module.{}.{output}", self.name);
        let mut found = Vec::new();
        for (source, _) in self.callers {
            found.extend(
                uses(source.text, &address)
                    .into_iter()
                    .map(|span| (source, span)),
            );
        }
        found
    }
}

/// The cuts that move the resources of the module called `name` to the top of each state.
fn move_in_state(document: &Value, name: &str) -> Vec<Cut> {
    let call = format!("module.{name}");
    let mut cuts = Vec::new();
    for (file, at, resource) in state_resources(document) {
        let module = resource["module"].as_str().unwrap_or_default();
        if module == call {
            cuts.push(Cut::Inner(file, at.join("module")));
        } else if let Some(inner) = module.strip_prefix(&format!("{call}.")) {
            cuts.push(Cut::ReplaceInner(file, at.join("module"), inner.to_owned()));
        }
    }
    cuts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::reduce::cut::without;

    #[test]
    fn names_that_clash_are_changed_and_inner_calls_still_lead_to_their_folders() {
        let document = json!({ "files": {
            "main.tf": "locals {\n  name = 1\n}\nmodule \"m\" {\n  source = \"./a/m\"\n  name = local.name\n}\noutput \"o\" { value = module.m.id }\n",
            "a/m/main.tf": "variable \"name\" {}\nvariable \"size\" { default = 2 }\nmodule \"n\" {\n  source = \"../n\"\n  x = \"${var.name}-${var.size}\"\n}\noutput \"id\" { value = module.n.id }\n",
        } });
        let parts = modules(&document, "");
        assert_eq!(
            without(&document, &parts, vec![0])["files"],
            json!({ "main.tf": "locals {\n  name = 1\n}\n\
                locals {\n  m_name = local.name\n  size = 2\n  id = module.n.id\n}\n\
                module \"n\" {\n  source = \"./a/n\"\n  x = \"${local.m_name}-${local.size}\"\n}\n\
                output \"o\" { value = local.id }\n" })
        );
    }
}
