//! Puts a thread's code into files.

use std::collections::{HashMap, HashSet};

use hcl_edit::structure::Structure;
use itertools::Itertools;

use super::code::{self, file_name};
use super::gaps::modules_without_files;
use super::thread::{Post, Section, Snippet};
use crate::capture::Draft;
use crate::configuration::parse_native;
use crate::scenario::{Action, CommandLine, File, FilePath, Files};
use crate::text::{list, regex};

/// Which of a post's code is its configuration.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CodeChoice {
    /// That of its section for configuration, with the first form of a block that is given twice.
    Usual,
    /// The same, with the last form.
    LastForm,
    /// That of every section but the one for expected behaviour.
    Everywhere,
}

/// `chosen` says that the first of `posts` was picked by the person.
pub(super) fn read(posts: &[&Post], chosen: bool, choice: CodeChoice, draft: &mut Draft) {
    let offers = posts
        .iter()
        .map(|post| (*post, snippets(post, choice)))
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
    lay_out(code, choice, draft);
    add_variable_values(post, &mut draft.scenario.files);
    enter_root_module(draft);
    companions(post, &mut draft.scenario.files);
    draft.remove_backends();
}

/// Where a post has a section for its configuration, code in its other sections is output or a workaround.
fn snippets(post: &Post, choice: CodeChoice) -> Vec<Snippet> {
    let mut all = code::configuration(post);
    if choice == CodeChoice::Everywhere {
        all.retain(|snippet| snippet.section != Section::Expected);
    } else if all
        .iter()
        .any(|snippet| snippet.section == Section::Configuration)
    {
        all.retain(|snippet| matches!(snippet.section, Section::Configuration | Section::Steps));
    }
    all
}

/// A snippet that declares a block again is the configuration after a change, for the last step.
fn lay_out(snippets: &[Snippet], choice: CodeChoice, draft: &mut Draft) {
    let all_code = snippets.iter().map(|snippet| &snippet.text).join("\n");
    let mut lacking =
        modules_without_files(&Files([(path("main.tf"), File::plain(all_code))].into()));
    let named: HashSet<_> = snippets
        .iter()
        .filter_map(|snippet| Some(file_name(&snippet.label)?.folder().to_owned()))
        .collect();
    lacking.retain(|folder| !named.contains(folder));
    lacking.truncate(20);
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
            .unwrap_or_else(|| default_path(snippet, &lacking));
        let declared = code::addresses(&snippet.text)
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
    if choice == CodeChoice::LastForm {
        draft.scenario.files = files(&changed);
        return;
    }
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
    for fence in code::named_parts(post).into_iter().take(50) {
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

/// The scenario's steps run where the root module is, if that is not the top folder.
fn enter_root_module(draft: &mut Draft) {
    let files = &draft.scenario.files;
    let configuration = files.texts().filter(|(path, _)| path.is_configuration());
    let root = configuration
        .min_by_key(|(path, text)| (!path.folder().is_empty(), !text.contains("module \"")))
        .map_or("", |(path, _)| path.folder());
    let mut steps = draft.scenario.steps_of(None);
    for step in &mut steps {
        let Action::Core(line) = &step.action else {
            continue;
        };
        let named = line.folder().trim_start_matches("./").trim_end_matches('/');
        if named != "." && files.0.keys().any(|path| path.folder() == named) {
            continue;
        }
        let (_, subcommand, arguments) = line.parts();
        let chdir = (!root.is_empty()).then(|| format!("-chdir={root}"));
        let words = chdir
            .into_iter()
            .chain([subcommand.to_owned()])
            .chain(arguments.iter().cloned());
        step.action = Action::Core(CommandLine::of(words.collect_vec()));
    }
    if steps != draft.scenario.steps_of(None) {
        draft.scenario.steps = steps;
    }
}

/// Adds a fence with no name that gives values to the configuration's variables and does nothing else.
fn add_variable_values(post: &Post, files: &mut Files) {
    if files
        .0
        .keys()
        .any(|path| path.as_str().ends_with(".tfvars"))
    {
        return;
    }
    let variable = regex!(r#"(?m)(?:^variable +"?|(?-u:\b)var\.)([\w-]+)"#);
    let variables: HashSet<String> = files
        .texts()
        .flat_map(|(_, text)| variable.captures_iter(text))
        .map(|found| found[1].to_owned())
        .collect();
    let sets_variables = |fence: &Snippet| {
        let is_value = |item: &Structure| {
            let attribute = item.as_attribute();
            attribute.is_some_and(|value| variables.contains(value.key.as_str()))
        };
        matches!(fence.section, Section::Configuration | Section::Steps)
            && parse_native(&fence.text)
                .is_ok_and(|body| !body.is_empty() && body.iter().all(is_value))
    };
    if let Some(fence) = post.fences().into_iter().find(sets_variables) {
        files
            .0
            .insert(path("terraform.tfvars"), File::plain(fence.text));
    }
}

fn path(text: &str) -> FilePath {
    text.parse().expect("the path is valid")
}

/// The file for a snippet that nothing names. `lacking` are the modules that have no files yet.
fn default_path(snippet: &Snippet, lacking: &[String]) -> FilePath {
    if regex!(r#"(?m)^run +""#).is_match(&snippet.text) {
        return path("main.tftest.hcl");
    }
    let first_line = snippet
        .text
        .lines()
        .next()
        .filter(|line| line.starts_with(['#', '/']));
    let label = format!("{} {}", snippet.label, first_line.unwrap_or_default()).to_lowercase();
    let is_named = |folder: &&String| {
        folder
            .rsplit('/')
            .next()
            .is_some_and(|name| label.contains(name))
    };
    let module = match lacking {
        _ if snippet.text.contains("\"./") || label.contains("root") => None,
        [only] if label.contains("module") => Some(only),
        _ => lacking.iter().find(is_named),
    };
    let in_module = module.and_then(|folder| format!("{folder}/main.tf").parse().ok());
    in_module.unwrap_or_else(|| path("main.tf"))
}
